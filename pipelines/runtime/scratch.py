"""A private scratch folder that outlives its process in no case, not even a kill.

Run as a program, this file is the watcher: it waits for its parent to end, and then cleans up after it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

LONGEST_WAIT_S = 10


@contextmanager
def scratch_folder(within: str | None = None) -> Iterator[Path]:
    """At the end, the processes that were started to work in this folder are ended too."""
    folder = os.path.realpath(tempfile.mkdtemp(prefix="mms", dir=within))
    # In a session of its own, a signal to the whole job does not reach it.
    command = [sys.executable, "-P", __file__, folder, str(os.getpid())]
    watcher = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        yield Path(folder)
    finally:
        watcher.communicate(b"\n")


def _works_in(folder: str, process: psutil.Process) -> bool:
    """Ray's processes start with the folder as their home. Some overwrite that with a title, but by then log there."""
    if process.environ().get("HOME") == folder:
        return True
    return any(
        file.path.startswith(folder + os.sep) and getattr(file, "mode", "r") != "r" for file in process.open_files()
    )


def _workers(folder: str, parent: int) -> list[psutil.Process]:
    found, since = [], psutil.Process().create_time()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != parent and process.create_time() >= since and _works_in(folder, process):
                found += [process, *process.children(recursive=True)]
    return found


def _clean_up(folder: str, parent: int) -> None:
    deadline = time.monotonic() + LONGEST_WAIT_S
    # One that was starting may have started another meanwhile.
    while (workers := _workers(folder, parent)) and time.monotonic() < deadline:
        for process in workers:
            with suppress(psutil.Error):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.readline()  # A line at an orderly end, and the pipe's end at any other.
    _clean_up(sys.argv[1], int(sys.argv[2]))
