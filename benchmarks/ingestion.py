"""What compression costs, and how ingest grows with many small files."""

from functools import partial

from benchmarks.archive import CAPTURE_GB, linked_set, read_shard
from benchmarks.inputs import capture, pen
from benchmarks.timing import heading, once, row
from mmsign.formats import write_capture, write_pen
from mmsign.pipelines.ingest import ingest


def run(scratch):
    write_capture(scratch / "a.bin", capture())
    heading("Compression, simulated captures", "", "size", "ingest", "reading a shard")
    source = linked_set(scratch / "few", 6, scratch / "a.bin")
    for compress in (False, True):
        seconds = once(partial(ingest, source, folder := scratch / f"compress-{compress}", compress=compress))
        reading = once(partial(read_shard, shard := next(folder.glob("*.parquet"))))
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
