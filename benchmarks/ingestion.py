"""What compression costs, and how ingest grows with many small files."""

from functools import partial

from benchmarks.archive import CAPTURE_GB, linked_set, read_shard
from benchmarks.inputs import capture, pen
from benchmarks.pen_formats import FORMATS
from benchmarks.timing import command, heading, median, ms, once, row
from mmsign.formats import read_recording, write_capture, write_pen
from mmsign.pipelines.ingest import ingest

LENGTHS_S, FILES = (0.8, 2.5, 25), 20_000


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
    heading("Ingesting small pen files", "files", "seconds", "a second", "again, with nothing new", "shards")
    write_pen(scratch / "p.csv", pen(0))
    for count in (1000, 10_000, 100_000):
        work = partial(
            ingest,
            linked_set(scratch / f"pen-{count}", count, scratch / "p.csv"),
            folder := scratch / f"shards-{count}",
        )
        seconds, again = once(work), once(work)
        row(
            f"{count:,}",
            f"{seconds:.1f}",
            f"{count / seconds:,.0f}",
            f"{again:.1f}",
            len(list(folder.glob("*.parquet"))),
        )
    each_format(scratch)


def each_format(scratch):
    reading = (f"reading {seconds} s of signing" for seconds in LENGTHS_S)
    heading("Pen formats", "", *reading, f"the `ingest` command on {FILES:,} files, a second")
    for number, (name, (ending, write)) in enumerate(FORMATS.items()):
        cells, path = [], scratch / f"one{ending}"
        for seconds in LENGTHS_S:
            write(path, pen(1, seconds))
            cells.append(ms(median(partial(read_recording, path), 101)))
        write(path, pen(1))
        source = linked_set(scratch / f"format-{number}", FILES, path)
        row(name, *cells, f"{FILES / once(partial(command, 'ingest', source, scratch / f'archive-{number}')):,.0f}")
