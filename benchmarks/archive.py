"""Reprocessing beside the plain Ray pipeline and its two limits; compression; many small files."""

import os
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.inputs import REFERENCE, capture, pen
from benchmarks.plain import plain_map
from benchmarks.timing import heading, once, row
from mmsign.formats import Labels, read_capture, write_capture, write_pen
from mmsign.formats.dataset import write_manifest
from mmsign.operators import extract
from mmsign.operators.device import resolve_device
from mmsign.pipelines.cluster import cores, ray_running
from mmsign.pipelines.features import build_features
from mmsign.pipelines.ingest import ingest
from mmsign.pipelines.jobs import WORKERS_A_GPU, quiet_ray_data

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


def _read_shard(path):
    file = pq.ParquetFile(path, memory_map=True)
    return sum(file.read_row_group(group, ["data"], use_threads=False).nbytes for group in range(file.num_row_groups))


def _front_end(device, path):
    extract(read_capture(path), device)


def bare(work, items, workers):
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        list(pool.map(work, items[: 2 * workers]))
        return once(lambda: list(pool.map(work, items)))


def reprocessing(scratch, device, count):
    workers = cores() if device == "cpu" else min(cores(), WORKERS_A_GPU)
    source, marks = linked_set(scratch / "raw", count, scratch / "a.bin"), []
    copying = once(lambda: ingest(source, scratch / "archive"))
    reading = bare(_read_shard, sorted((scratch / "archive").glob("*.parquet")), workers)
    computing = bare(partial(_front_end, device), sorted(source.glob("*.bin")), workers)
    with ray_running():
        note = {"advance": lambda _, done, __: marks.append((time.perf_counter(), done))}
        whole = once(lambda: build_features(scratch / "archive", scratch / "features", device=device, **note))
        plain = plain_ray(scratch, 12 if device == "cpu" else 200, device, workers)
    size, ours = count * CAPTURE_GB, steady_rate(marks, workers)
    heading(
        f"Reprocessing {size:.1f} GB from the page cache, {workers} {device} workers",
        "what",
        "GB/s",
        "`features` over it",
    )
    for name, rate in (
        ("`features`, once its actors run", ours),
        ("`features`, with their start", size / whole),
        ("`read_parquet`, then plain `map_batches`, once its actors run", plain),
        ("bare shard reading", size / reading),
        ("bare front end", size / computing),
    ):
        row(name, f"{rate:.2f}", f"{ours / rate:.2f}x")
    row("`ingest`, to disk", f"{size / copying:.2f}", "")


def run(scratch):
    write_capture(scratch / "a.bin", capture())
    reprocessing(scratch, device := resolve_device("auto"), 140 if device == "cpu" else 420)
    if device == "cuda":
        return
    heading("Compression, simulated captures", "", "size", "ingest", "reading a shard")
    source = linked_set(scratch / "few", 6, scratch / "a.bin")
    for compress in (False, True):
        seconds = once(partial(ingest, source, folder := scratch / f"compress-{compress}", compress=compress))
        reading = once(partial(_read_shard, shard := next(folder.glob("*.parquet"))))
        share = shard.stat().st_size / 6e9 / CAPTURE_GB
        row(
            "zstd" if compress else "none",
            f"{share:.0%}",
            *(f"{6 * CAPTURE_GB / took:.2f} GB/s" for took in (seconds, reading)),
        )
    heading("Ingesting small pen files", "files", "seconds", "again, with nothing new", "shards")
    write_pen(scratch / "p.csv", pen(0))
    for count in (1000, 10_000, 100_000):
        work = partial(
            ingest,
            linked_set(scratch / f"pen-{count}", count, scratch / "p.csv"),
            folder := scratch / f"shards-{count}",
        )
        row(f"{count:,}", f"{once(work):.1f}", f"{once(work):.1f}", len(list(folder.glob("*.parquet"))))
