"""The peak memory of `mmsign features`, Ray included, for 2 GB and 20 GB of captures."""

import shutil
import time
from contextlib import suppress
from subprocess import DEVNULL

import psutil

from benchmarks.archive import linked_set
from benchmarks.inputs import capture
from benchmarks.timing import MMSIGN, heading, row
from mmsign.formats import write_capture
from mmsign.pipelines.ingest import ingest


def private_bytes(command):
    """Mapped shards are the page cache's, and are left out."""
    total = 0
    with suppress(psutil.Error):
        for process in (command, *command.children(recursive=True)):
            total += (memory := process.memory_info()).rss - memory.shared
    return total


def run(scratch):
    write_capture(scratch / "a.bin", capture())
    heading("`mmsign features`", "captures", "whole command", "peak memory of all its processes")
    for count in (24, 240):
        ingest(linked_set(scratch / f"raw-{count}", count, scratch / "a.bin"), scratch / "archive")
        started, peak = time.perf_counter(), 0
        command = psutil.Popen(
            [*MMSIGN, "features", "archive", f"features-{count}"], cwd=scratch, stdout=DEVNULL, stderr=DEVNULL
        )
        while command.poll() is None:
            peak = max(peak, private_bytes(command))
            time.sleep(0.25)
        assert command.returncode == 0
        row(f"{count * 0.08356:.0f} GB", f"{time.perf_counter() - started:.0f} s", f"{peak >> 20:,} MB")
        shutil.rmtree(scratch / "archive")
