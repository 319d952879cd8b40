"""Puts real or generated pen motion through the radar scene, into capture files or straight into features."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath

from mmsign.formats.errors import InputError
from mmsign.formats.files import make_folder
from mmsign.formats.pen.files import write_pen
from mmsign.formats.pen.trace import PenTrace
from mmsign.formats.radar.capture import Capture, write_capture
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.radar.settings import read_profile
from mmsign.formats.recording import Recording
from mmsign.formats.signature import Sensor
from mmsign.formats.stores.dataset import MANIFEST, Entry, Labels, read_dataset, write_manifest
from mmsign.formats.stores.feature_store import FeatureStore, feature_table
from mmsign.formats.stores.records import Record, SetAside, digest
from mmsign.operators.features import Recipe
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.operators.simulation.devices import varied_recording
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.operators.simulation.signers import Generated
from mmsign.pipelines.feature_rows import feature_cells
from mmsign.pipelines.features import missing
from mmsign.pipelines.outcome import Outcome
from mmsign.pipelines.runtime.cluster import ray_running
from mmsign.pipelines.runtime.jobs import batched, run_jobs
from mmsign.pipelines.runtime.local_jobs import run_on_cores
from mmsign.pipelines.runtime.progress import ProgressCallback, silent

Motion = tuple[Labels, Entry | Generated]
FILES_A_JOB = {"pen": 32, "radar": 2}


@dataclass(frozen=True)
class Recorder:
    sensor: Sensor = "radar"
    profile: RadarProfile = field(default_factory=lambda: read_profile("reference"))
    scene: Scene = field(default_factory=Scene)
    seed: int = 0
    varied: bool = False
    """Gives each generated signer a device of their own, in place of the profile and scene."""

    def record(self, labels: Labels, source: Entry | Generated) -> Recording:
        if isinstance(source, Generated) and self.varied:
            return varied_recording(source, self.sensor)
        trace = source.trace() if isinstance(source, Generated) else source.read()
        if not isinstance(trace, PenTrace):
            raise InputError("wrong_sensor", f"{labels.name} is a radar recording; simulation starts from pen motion")
        if self.sensor == "pen":
            return trace
        return simulate(trace, self.profile, self.scene, [self.seed, int(digest(*_as_typed(labels)), 16)]).capture

    def labelled(self, labels: Labels) -> Labels:
        return replace(labels, simulated=labels.simulated or self.sensor == "radar")


def motions(source: str | Path | Sequence[Generated]) -> list[Motion]:
    if isinstance(source, str | Path):
        return [(entry.labels, entry) for entry in read_dataset(source)]
    return [(signature.labels(position), signature) for position, signature in enumerate(source)]


def simulate_files(
    chosen: Sequence[Motion], out: Path, recorder: Recorder, progress: ProgressCallback = silent
) -> Outcome:
    """Writes a data set: DCA1000 files with their settings, or pen files, and a manifest."""
    if (out / MANIFEST).exists():
        raise InputError("wrong_folder", f"{out} already holds a data set; choose an empty folder")
    outcome, written = Outcome(), []
    jobs = batched(list(zip(_file_stems(chosen), chosen)), lambda _: 1 / FILES_A_JOB[recorder.sensor])

    def shown(stage: str, done: float, _jobs: float) -> None:
        progress(stage, min(done * len(jobs[0]), len(chosen)), len(chosen))

    for part, listed in run_on_cores(partial(_write_files, out, recorder), jobs, "simulating", shown):
        outcome.add(part)
        written += listed
    make_folder(out)
    write_manifest(out, written)
    return outcome


def _file_stems(chosen: Sequence[Motion]) -> Iterator[str]:
    """Each in its signer's folder. They differ in more than letter case, which some disks cannot tell."""
    taken = set()
    for number, (labels, _) in enumerate(chosen, 1):
        stem = "/".join(re.sub(r"[^\w-]+", "_", part)[:80] for part in (labels.signer, PurePosixPath(labels.name).stem))
        if stem.lower() in taken:
            stem += f"-{number}"
        taken.add(stem.lower())
        yield stem


def _write_files(out: Path, recorder: Recorder, job: list[tuple[str, Motion]]) -> tuple[Outcome, list[Labels]]:
    outcome, written = Outcome(), []
    for stem, (labels, source) in job:
        try:
            recording = recorder.record(labels, source)
        except InputError as error:
            outcome.set_aside.append(SetAside.of(labels, error.code, error.message))
            continue
        path = out / (stem + (".bin" if isinstance(recording, Capture) else ".csv"))
        make_folder(path.parent)
        if isinstance(recording, Capture):
            write_capture(path, recording)
        elif isinstance(recording, PenTrace):
            write_pen(path, recording)
        written.append(replace(recorder.labelled(labels), name=stem + path.suffix))
        outcome.add(Outcome(done=1, size=path.stat().st_size))
    return outcome, written


def simulate_features(
    chosen: Sequence[Motion],
    location: str | Path,
    recorder: Recorder,
    *,
    address: str | None = None,
    progress: ProgressCallback = silent,
) -> Outcome:
    """Raw frames exist only a few at a time, inside each actor."""
    settings = digest(asdict(recorder))
    records = [Record(digest(*_as_typed(labels), settings), recorder.labelled(labels)) for labels, _ in chosen]
    names = {(record.labels.claimed, record.labels.name): record.content for record in records}
    with FeatureStore(location, create=True).locked() as store:
        for held in (record for part in store.parts() for record in store.records(part)):
            # The same motion twice would let a signature be tested against itself.
            if names.get((held.labels.claimed, held.labels.name), held.content) != held.content:
                message = f"{location} holds these signatures in another scene; choose a new folder"
                raise InputError("wrong_folder", message)
        lacking = missing(store, records, erased := store.erased())
        waiting = [(record, source) for record, (_, source) in zip(records, chosen) if record.id in lacking]
        left_out = sum(record.recording in erased for record in records)
        outcome = Outcome(already=len(records) - len(waiting) - left_out, erased=left_out)
        each_job = 400 if recorder.sensor == "pen" else 100 if recorder.varied else 20
        if jobs := batched(waiting, lambda _: 1 / each_job):
            with ray_running(address):
                for part in run_jobs(partial(_simulate_part, store, recorder), jobs, "simulating", progress):
                    outcome.add(part)
        store.list_set_aside(outcome.set_aside)
    return outcome


def _simulate_part(store: FeatureStore, recorder: Recorder, job: list[tuple[Record, Entry | Generated]]) -> Outcome:
    outcome, rows, recipe = Outcome(), [], Recipe(front_end=FrontEndSettings(**store.front_end()))
    for record, source in job:
        try:
            rows.append(record.row() | feature_cells(recorder.record(record.labels, source), recipe))
        except InputError as error:
            outcome.set_aside.append(SetAside.of(record.labels, error.code, error.message))
    store.write(recipe.name, feature_table(rows, {}))
    return replace(outcome, done=len(rows), poor=sum("problem" in row for row in rows))


def _as_typed(labels: Labels) -> tuple[str, str]:
    """What a simulated signature's scene and id are drawn from. They must stay as they were in stores made before."""
    return f"{labels.tenant}/{labels.signer}" if labels.tenant else labels.signer, labels.name
