"""What a new user waits for: the first compiling, and then the data set that SVC2004 names, from files to a report."""

import os
from functools import partial

from benchmarks.inputs import capture, pen
from benchmarks.timing import command, heading, once, row
from mmsign.formats import read_dataset, write_capture, write_pen


def first_commands(scratch):
    for number in range(5):
        write_pen(scratch / f"{number}.csv", pen(number))
    write_capture(scratch / "a.bin", capture())
    lines = {
        "`inspect` of a pen file": lambda _: ["inspect", scratch / "0.csv"],
        "`inspect` of a capture": lambda _: ["inspect", scratch / "a.bin"],
        "`enroll` from five pen files": lambda signer: ["enroll", signer, *scratch.glob("?.csv")],
        "`compile`": lambda _: ["compile"],
    }
    heading("After an install", "", "with nothing compiled", "again")
    for number, (name, line) in enumerate(lines.items()):
        kernels = {"NUMBA_CACHE_DIR": str(scratch / f"kernels-{number}")}
        row(name, *(f"{once(partial(command, *line(signer), environment=kernels)):.1f} s" for signer in "AB"))


def run(scratch):
    first_commands(scratch)
    command("compile")
    source, archive, features = os.environ["SVC2004"], scratch / "archive", scratch / "features"
    evaluate = ["evaluate", features, "--out", scratch / "report"]
    heading(f"{len(read_dataset(source)):,} real pen files", "command", "time")
    for name, line in {
        "`ingest`": ["ingest", source, archive],
        "`features`": ["features", archive, features],
        "`evaluate --model aligned --model dtw --no-desk`": [*evaluate, "--model=aligned", "--model=dtw", "--no-desk"],
        "`evaluate --no-desk`": [*evaluate, "--no-desk"],
        "`evaluate`": evaluate,
    }.items():
        row(name, f"{once(partial(command, *line)):.1f} s")
