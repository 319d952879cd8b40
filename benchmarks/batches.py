"""Each batch feature through the library and the command line, on pen data sets of three sizes."""

import os
import shutil
import subprocess
import sys
from functools import partial

from benchmarks.timing import command, heading, once, row
from mmsign.formats import read_dataset
from mmsign.models.evaluation.thresholds import recalibrated
from mmsign.models.model import ModelChoice, installed_model
from mmsign.operators.simulation.signers import generated_set
from mmsign.pipelines.check import check_signers
from mmsign.pipelines.features import build_features
from mmsign.pipelines.ingest import ingest
from mmsign.pipelines.rescore import rescore
from mmsign.pipelines.runtime.progress import silent
from mmsign.pipelines.runtime.sealing import sealed_runner
from mmsign.pipelines.samples import Samples
from mmsign.pipelines.score import score_trials
from mmsign.pipelines.simulate import Recorder, motions, simulate_files
from mmsign.serving.export import export
from mmsign.serving.local_client import LocalClient
from mmsign.serving.service.bulk_enrolment import enrol_from
from mmsign.serving.service.erasure import erase_signer
from mmsign.serving.store.store import Store

SIGNERS = [int(count) for count in os.environ.get("SIGNERS", "4 40 400").split()]
GENUINE, SKILLED, SEED = 20, 20, 4242
READ_FEATURES = "import sys, mmsign.pipelines as p; p.read_features(sys.argv[1]).materialize()"


def data_set(folder, signers):
    """With a list for `score`: every signature but a signer's first five, against those."""
    simulate_files(motions(generated_set(signers, GENUINE, SKILLED, 0, SEED)), folder, Recorder("pen"))
    names = [entry.labels.name for entry in read_dataset(folder)]
    each = (names[first : first + GENUINE + SKILLED] for first in range(0, len(names), GENUINE + SKILLED))
    lines = (f"{'|'.join(own[:5])},{name}\n" for own in each for name in own[5:])
    (folder / "trials.csv").write_text("references,questioned\n" + "".join(lines))
    return folder


def ways(data, one, two):
    """Each feature as a call that works in the folder `one`, and as a command that works in `two`."""
    model, signer = installed_model("pen"), read_dataset(data)[-1].labels.signer
    samples, run = partial(Samples, one / "features"), sealed_runner(silent)
    return {
        "ingest": (lambda: ingest(data, one / "archive"), f"ingest {data} {two}/archive"),
        "features": (
            lambda: build_features(one / "archive", one / "features"),
            f"features {two}/archive {two}/features",
        ),
        "check": (lambda: check_signers(samples().signers(), model), f"check {two}/features"),
        "rescore": (
            lambda: list(rescore(samples(), model, installed_model("pen", "aligned"), 5)),
            f"rescore {two}/features --model aligned --out {two}/changed.csv",
        ),
        "calibrate": (lambda: recalibrated(model, samples().signers(), None, run), f"calibrate {two}/features"),
        "score": (
            lambda: score_trials(data / "trials.csv", one / "scores.csv", ModelChoice()),
            f"score {data}/trials.csv --out {two}/scores.csv",
        ),
        "erase": (
            lambda: list(erase_signer("default", signer, [str(one / "archive")], [str(one / "features")], [])),
            f"erase {signer} --archive {two}/archive --features {two}/features",
        ),
        "enroll --from": (
            lambda: enrol_from(data, one.name),
            f"enroll --from {data} --tenant {two.name} --left-out {two}/left-out.csv",
        ),
        "export": (
            lambda: export(LocalClient(Store(), one.name), one / "export"),
            f"export {two}/export --tenant {two.name}",
        ),
    }


def run(scratch):
    command("compile")
    table = {}
    for signers in SIGNERS:
        data, one, two = (scratch / f"{name}-{signers}" for name in ("data", "library", "command"))
        for name, (call, line) in ways(data_set(data, signers), one, two).items():
            table.setdefault(name, []).append(f"{once(call):.2f} / {once(partial(command, *line.split())):.2f}")
        reading = partial(subprocess.run, [sys.executable, "-c", READ_FEATURES, one / "features"], check=True)
        table.setdefault("read_features", []).append(f"{once(reading):.2f}")
        shutil.rmtree(data)
    sizes = (f"{signers * (GENUINE + SKILLED):,} signatures" for signers in SIGNERS)
    heading("Seconds through the library / the command. `read_features` is a program, with Ray's start", "", *sizes)
    for name, cells in table.items():
        row(f"`{name}`", *cells)
