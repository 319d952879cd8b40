"""`python -m benchmarks [PART...]` times mmsign beside its baselines, all in one run. It prints Markdown."""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

PARTS = (
    "front_end",
    "learning",
    "interfaces",
    "service",
    "load",
    "tenants",
    "archive",
    "ingestion",
    "bulk",
    "batches",
    "records",
)
ON_SVC2004 = ("decisions", "enrolment", "copies", "adaptation", "review", "radar", "placement", "profiles", "waits")
ON_REQUEST = ("scaling", "convergence", "memory", *ON_SVC2004)
"""The first takes minutes, the second needs a GPU, the third 25 GB of disk, and the rest a data set."""

if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    if unknown := set(sys.argv[1:]) - {*PARTS, *ON_REQUEST}:
        sys.exit(f"unknown part {unknown.pop()}; there are {', '.join(PARTS + ON_REQUEST)}")
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["MMSIGN_HOME"] = f"{scratch}/home"
            import_module(f"benchmarks.{part}").run(Path(scratch))
