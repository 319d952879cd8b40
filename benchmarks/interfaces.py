"""Each single-signature feature through the library and the command line, cold start included."""

import itertools
import sys

from benchmarks.inputs import capture, pen
from benchmarks.timing import command, heading, median, ms, once, row
from mmsign.formats import read_recording, write_capture, write_pen
from mmsign.models.model import ModelChoice
from mmsign.pipelines.inspection import inspect
from mmsign.pipelines.score import score_trials
from mmsign.serving.service.access import local_caller
from mmsign.serving.service.attempts import Attempt
from mmsign.serving.service.service import VerificationService
from mmsign.serving.service.signers import lift_delay

IMPORTS = "import numpy, numba, sqlalchemy, pydantic, typer, cryptography.hazmat.primitives.ciphers.aead"


def one_size(service, label, save):
    caller, names = local_caller("default"), (f"{label} {number}" for number in itertools.count())
    *references, questioned = (save(number) for number in range(6))

    def attempts(*paths):
        return [Attempt.of(path.name, read_recording(path)) for path in paths]

    def lifted(work):
        lift_delay(service.store, caller, f"{label} 0")
        return once(work)

    times = [median(lambda: inspect(questioned), 3), median(lambda: command("inspect", questioned), 1)]
    times += [
        median(lambda: service.enrol(caller, next(names), [(one, "genuine") for one in attempts(*references)]), 3)
    ]
    times += [once(lambda: command("enroll", next(names), *references))]
    times += [
        sorted(lifted(lambda: service.verify(caller, f"{label} 0", lambda: attempts(questioned))) for _ in range(5))[2]
    ]
    times += [sorted(lifted(lambda: command("verify", f"{label} 0", questioned)) for _ in range(3))[1]]
    row(label, *map(ms, times))


def run(scratch):
    command("compile")
    heading("Cold start", "what", "time")
    row("`mmsign --help`", ms(median(lambda: command("--help"), 5)))
    row(
        "the imports that `verify` cannot avoid",
        ms(median(lambda: command("-c", IMPORTS, program=[sys.executable]), 3)),
    )
    columns = [f"{feature}, {way}" for feature in ("inspect", "enrol five", "verify") for way in ("library", "command")]
    heading("One signature at a time, from its file", "input", *columns)
    service = VerificationService()
    for seconds in (0.8, 2.5, 25):

        def save_pen(number, seconds=seconds):
            write_pen(path := scratch / f"{seconds}-{number}.csv", pen(number + 10, seconds))
            return path

        one_size(service, f"pen, {seconds} s", save_pen)
    for frames in (35, 80, 800):

        def save_capture(number, frames=frames):
            write_capture(path := scratch / f"{number}.bin", capture(number, frames))
            return path

        one_size(service, f"radar, {frames} frames", save_capture)
    heading("`score`, five references a row", "rows", "library", "command")
    for number in range(300):
        write_pen(scratch / f"p{number}.csv", pen(number))
    for count in (30, 300, 3000):
        lines = [f"{'|'.join(f'p{n // 30 + k}.csv' for k in range(5))},p{n % 300}.csv" for n in range(count)]
        (trials := scratch / "trials.csv").write_text("references,questioned\n" + "\n".join(lines))
        library = once(lambda trials=trials: score_trials(trials, scratch / "out.csv", ModelChoice()))
        row(count, ms(library), ms(once(lambda trials=trials: command("score", trials, "--out", scratch / "out.csv"))))
