"""Reprocessing beside the plain Ray pipeline and its two limits."""

import mmap
import os
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.inputs import REFERENCE, capture
from benchmarks.plain import plain_map
from benchmarks.timing import heading, once, row
from mmsign.formats import Labels, read_capture, write_capture
from mmsign.formats.stores.dataset import write_manifest
from mmsign.operators import extract_each
from mmsign.operators.device import resolve_device
from mmsign.pipelines.features import build_features
from mmsign.pipelines.front_end import GPU_BATCH_ROWS
from mmsign.pipelines.ingest import ingest
from mmsign.pipelines.runtime.cluster import cores, quiet_ray_data, ray_running
from mmsign.pipelines.runtime.jobs import WORKERS_A_GPU

CAPTURE_GB = 80 * REFERENCE.frame_bytes / 1e9


def linked_set(folder, count, original):
    folder.mkdir()
    for number in range(count):
        # A file takes only so many hard links.
        (os.link if number % 50_000 else shutil.copy)(
            original if not number % 50_000 else folder / f"{number - 1}{original.suffix}",
            folder / f"{number}{original.suffix}",
        )
    if original.suffix == ".bin":
        shutil.copy(original.with_suffix(".cfg"), folder)
    write_manifest(
        folder, [Labels(f"{number}{original.suffix}", f"s{number // 10}", "genuine") for number in range(count)]
    )
    return folder


def steady_rate(marks, workers):
    """GB/s from (time, captures done), once every worker has started and answered."""
    first = marks[min(workers, len(marks) - 2)]
    return (marks[-1][1] - first[1]) * CAPTURE_GB / (marks[-1][0] - first[0])


def plain_ray(scratch, count, device, workers):
    import ray.data

    class Plain:
        def __call__(self, batch):
            xp = np if device == "cpu" else __import__("cupy")
            return {
                "sum": [
                    float(plain_map(xp.asarray(np.frombuffer(data, "<i2")), REFERENCE, xp).sum())
                    for data in batch["data"]
                ]
            }

    (folder := scratch / "plain").mkdir()
    table = pa.table({"data": pa.array([(scratch / "a.bin").read_bytes()], pa.large_binary())})
    pq.write_table(table, scratch / "one.parquet", compression="none", use_dictionary=False, write_statistics=False)
    for number in range(count):
        os.link(scratch / "one.parquet", folder / f"{number}.parquet")
    quiet_ray_data()
    pool, gpus = ray.data.ActorPoolStrategy(size=workers), 1 / workers if device == "cuda" else None
    maps = ray.data.read_parquet(str(folder)).map_batches(Plain, batch_size=1, compute=pool, num_gpus=gpus)
    return steady_rate(
        [(time.perf_counter(), done) for done, _ in enumerate(maps.iter_batches(batch_size=1, prefetch_batches=0))],
        workers,
    )


def read_shard(path):
    file = pq.ParquetFile(path, memory_map=True)
    return sum(file.read_row_group(group, ["data"], use_threads=False).nbytes for group in range(file.num_row_groups))


def read_past_the_cache(path):
    with open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        chunk = mmap.mmap(-1, 8 << 20, mmap.MAP_PRIVATE)
        chunk.madvise(mmap.MADV_HUGEPAGE)
        while file.readinto(chunk) == len(chunk):
            pass


def _front_end(device, paths):
    assert all(found.span.stop for found in extract_each(map(read_capture, paths), device))


def bare(work, items, workers, prepare=lambda: None):
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        list(pool.map(work, items[: 2 * workers]))
        prepare()
        return once(lambda: list(pool.map(work, items)))


def place(shards, where):
    """Puts the shards in the page cache, or takes them out of it."""
    for shard in shards:
        with shard.open("rb") as file:
            if where == "disk":
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while where != "disk" and file.read(1 << 24):
                pass


def reprocessing(scratch, device, count):
    workers = cores() if device == "cpu" else min(cores(), WORKERS_A_GPU)
    source, size = linked_set(scratch / "raw", count, scratch / "a.bin"), count * CAPTURE_GB
    ingest(source, scratch / "archive")
    shards = sorted((scratch / "archive").glob("*.parquet"))
    files, each = sorted(source.glob("*.bin")), 1 if device == "cpu" else GPU_BATCH_ROWS
    jobs = [files[first : first + each] for first in range(0, count, each)]
    front_end = size / bare(partial(_front_end, device), jobs, workers)
    columns = (
        "`features`",
        "with its actors' start",
        "bare shard reading",
        "bare front end",
        "of the reading",
        "of the slower",
        "plain Ray",
        "ratio",
    )
    heading(f"Reprocessing {size:.1f} GB with {workers} {device} workers, in GB/s", "from", *columns)
    with ray_running():
        plain = plain_ray(scratch, 12 if device == "cpu" else 200, device, workers)
        for where in ("page cache", "disk")[: 1 + (device == "cpu")]:
            # The better of two, since a machine may reclaim its cache, and a disk may be quicker without one.
            readers, marks = (read_shard, read_past_the_cache if where == "disk" else read_shard), []
            reading = size / min(bare(read, shards, workers, partial(place, shards, where)) for read in readers)
            place(shards, where)

            def note(_stage, done, _total, marks=marks):
                marks.append((time.perf_counter(), done))

            whole = size / once(
                partial(build_features, scratch / "archive", scratch / where, device=device, progress=note)
            )
            ours = steady_rate(marks, workers)
            rates = (f"{rate:.2f}" for rate in (ours, whole, reading, front_end))
            shares = (f"{ours / limit:.0%}" for limit in (reading, min(reading, front_end)))
            row(where, *rates, *shares, f"{plain:.2f}", f"{ours / plain:.1f}x")


def run(scratch):
    write_capture(scratch / "a.bin", capture())
    reprocessing(scratch, device := resolve_device("auto"), 140 if device == "cpu" else 420)
