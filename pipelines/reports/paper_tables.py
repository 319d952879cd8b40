"""The radar paper's tables (sections 4.3 to 4.9), on radar captures, or on pen motion in the simulated scene."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mmsign.formats.errors import InputError
from mmsign.formats.files import write_file
from mmsign.formats.radar.capture import CAPTURE_ENDINGS
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.radar.settings import read_profile
from mmsign.formats.recording import sensor_of
from mmsign.formats.signature import SIGNATURE_ENDING
from mmsign.formats.stores.dataset import Entry, read_dataset
from mmsign.formats.stores.records import SetAside, digest
from mmsign.models.evaluation.summary import cells, summarise
from mmsign.models.evaluation.trials import GENUINE, KINDS, Protocol
from mmsign.models.model import Model
from mmsign.models.training.settings import AUGMENTATIONS, Training
from mmsign.operators.simulation.scene import Scene
from mmsign.operators.simulation.signers import generated_set
from mmsign.pipelines.evaluate import Candidate, Evaluation, Scored, evaluate, score_signers
from mmsign.pipelines.features import build_features
from mmsign.pipelines.ingest import ingest
from mmsign.pipelines.reports.paper_markdown import SHOTS, Rows, markdown
from mmsign.pipelines.runtime.cluster import ray_running
from mmsign.pipelines.runtime.jobs import run_jobs
from mmsign.pipelines.runtime.progress import ProgressCallback, silent
from mmsign.pipelines.samples import Samples
from mmsign.pipelines.simulate import Motion, Recorder, motions, simulate_features

PAPER, DEFAULT, DEFAULT_WITH_FORGERIES = "MAML", "default method, genuine only", "default method, given forgeries"
COMPARED = (PAPER, DEFAULT, DEFAULT_WITH_FORGERIES)
"""These are also tried in other scenes, and against each kind of attack."""
IMITATED_SEED = 700


@dataclass(frozen=True)
class Budget:
    steps: int
    folds: int
    """Of five."""
    draws: int
    scene_signers: int


BUDGETS = {
    "trial": Budget(10, 1, 1, 2),
    "quick": Budget(600, 1, 3, 4),
    "standard": Budget(1500, 5, 5, 8),
    "full": Budget(6000, 5, 10, 8),
}


def paper_tables(
    source: str | Path,
    out: Path,
    budget_name: str,
    *,
    extra: str | Path | None = None,
    config: Path | None = None,
    device: str = "auto",
    address: str | None = None,
    progress: ProgressCallback = silent,
) -> str:
    """Writes tables.json and tables.md, and returns the latter. Features are kept, so a rerun skips them.

    `source` and `extra` are data sets of radar captures, or of pen motion, which is put through the simulated scene.
    """
    if budget_name not in BUDGETS:
        raise InputError("bad_setting", f"the budget is one of {', '.join(BUDGETS)}, not {budget_name!r}")
    budget, are_captures = BUDGETS[budget_name], _holds_captures(source)
    protocol, candidates = Protocol(SHOTS, budget.draws), _candidates(budget.steps)
    compared = [candidate for candidate in candidates if candidate.name in COMPARED]
    stores = _Stores(out, config, device, progress)
    with ray_running(address):
        samples, set_aside = stores.of_dataset("reference", source)
        evaluation = evaluate(
            samples,
            candidates,
            protocol,
            most_folds=budget.folds,
            extra=stores.of_dataset("extra", extra)[0] if extra else None,
            device=device,
            address=address,
            progress=progress,
        )
        rows: Rows = {
            name: _with_even_odds(method["results"], evaluation.scored[name])
            for name, method in evaluation.figures["methods"].items()
        }
        # Captures cannot be made again in another scene, and no simulated row may stand among theirs.
        jobs = [] if are_captures else _simulated_jobs(motions(source), evaluation, stores, budget.scene_signers)
        trained = [replace(candidate, source=evaluation.scored[candidate.name].model) for candidate in compared]
        for found in run_jobs(partial(_under_condition, trained, protocol), jobs, "scenes", progress):
            rows |= found
    about = {
        "source": Path(source).name,
        "budget": {"name": budget_name, **asdict(budget)},
        "signers": evaluation.scored[PAPER].signers,
        "captures": are_captures,
        "simulated": evaluation.figures["simulated"],
        "set_aside": len(set_aside),
        "failures_to_acquire": evaluation.figures["failures_to_acquire"],
    }
    write_file(out / "tables.json", json.dumps({"version": 1, **about, "rows": rows}, indent=1).encode())
    conditions = [job.condition for job in jobs[:-1]]
    text = markdown(rows, about, [one.name for one in candidates], [one.name for one in compared], conditions)
    write_file(out / "tables.md", text.encode())
    return text


@dataclass(frozen=True)
class _Stores:
    """Makes radar feature stores under the tables' folder."""

    out: Path
    config: Path | None
    device: str
    progress: ProgressCallback

    def of_dataset(self, name: str, source: str | Path) -> tuple[Samples, list[SetAside]]:
        # A store only grows, so another data set's signers would stay in it.
        name = f"{name}-{digest(str(Path(source).resolve()))}"
        place = self.out / "features" / name
        if _holds_captures(source):
            outcome = ingest(
                source, archive := self.out / "archives" / name, config=self.config, progress=self.progress
            )
            outcome.add(build_features(archive, place, device=self.device, progress=self.progress))
        else:
            outcome = simulate_features(motions(source), place, Recorder(), progress=self.progress)
        if outcome.set_aside and not (outcome.done or outcome.already):
            fault = outcome.set_aside[0]
            raise InputError(fault.code, f"nothing in {source} can be read, such as {fault.name}: {fault.reason}")
        return Samples(place, "radar"), outcome.set_aside

    def simulated(self, name: str, chosen: Sequence[Motion], recorder: Recorder) -> Samples:
        simulate_features(chosen, place := self.out / "features" / name, recorder, progress=self.progress)
        return Samples(place)


class _Job(NamedTuple):
    condition: str
    enrolled: Samples
    asked: Samples
    signers: set[str]


def _holds_captures(source: str | Path) -> bool:
    return any(map(_is_capture, read_dataset(source)))


def _is_capture(entry: Entry) -> bool:
    """Raw, or gated as a station keeps it."""
    if (ending := entry.path.suffix.lower()) == SIGNATURE_ENDING:
        with suppress(InputError):  # It is set aside later, with its cause.
            return sensor_of(entry.read()) == "radar"
    return ending in CAPTURE_ENDINGS


def _simulated_jobs(chosen: Sequence[Motion], evaluation: Evaluation, stores: _Stores, signers: int) -> list[_Job]:
    """Some unseen signers under each condition; and last, generated ones, who also have imitative forgers."""
    names = {evaluation.signers[index].name for index in evaluation.scored[PAPER].tested[:signers]}
    few, usual = [motion for motion in chosen if motion[0].claimed in names], evaluation.samples
    jobs = [_Job("as trained", usual, usual, names)]
    for number, (name, recorder) in enumerate(_conditions().items()):
        other = stores.simulated(f"condition-{number}", few, recorder)
        # As in the paper, a changed scene meets references from the usual one, and a changed radar its own.
        jobs.append(_Job(name, usual if recorder.scene != Scene() else other, other, names))
    imitated = stores.simulated("generated", motions(generated_set(2 * signers, 14, 10, 10, IMITATED_SEED)), Recorder())
    return [*jobs, _Job("generated signers", imitated, imitated, {labels.claimed for labels in imitated.labels()})]


def _candidates(steps: int) -> list[Candidate]:
    paper = Training("maml", steps)
    changed = {
        PAPER: paper,
        "transfer learning": replace(paper, variant="transfer"),
        "MAML, first order": replace(paper, variant="first-order"),
        "MAML, multi-step loss": replace(paper, variant="multi-step"),
        "MAML, random tasks": replace(paper, random_tasks=True),
        "MAML, no augmentation": replace(paper, augmentations=()),
    } | {f"MAML, {kind} augmentation only": replace(paper, augmentations=(kind,)) for kind in AUGMENTATIONS}
    default = Training(steps=min(steps, Training().total_steps))
    candidates = [
        *(Candidate(name, training, with_forgeries=True) for name, training in changed.items()),
        Candidate("MAML, genuine only", paper),
        Candidate("plain DTW, genuine only", Training("dtw")),
        Candidate(DEFAULT, default),
    ]
    if default.verifier_class.learns_from_forgeries:
        candidates.append(Candidate(DEFAULT_WITH_FORGERIES, default, with_forgeries=True))
    return candidates


def _conditions() -> dict[str, Recorder]:
    usual = Recorder().profile

    def radar(loops: int, period_s: float) -> RadarProfile:
        return replace(usual, loops=loops, frame_period_s=period_s, idle_s=0.97 * period_s / loops - usual.ramp_s)

    radars = {"5 frames a second": radar(255, 0.2), "20 frames a second": radar(255, 0.05)}
    radars |= {f"{loops} chirps": radar(loops, 0.1) for loops in (64, 128)}
    radars["demo-firmware profile"] = read_profile("demo-firmware")
    scenes = {f"{size * 100:.0f} cm wide": Scene(size_m=size) for size in (0.02, 0.08)}
    scenes |= {
        "15 cm nearer": Scene(distance_m=0.15),
        "15 cm farther": Scene(distance_m=0.45),
        "15 cm aside": Scene(sideways_m=0.15),
    }
    scenes |= {
        "7 cm pen": Scene(pen_length_m=0.07),
        "17.6 cm pen": Scene(pen_length_m=0.176),
        "10 passers-by": Scene(crowd=10),
    }
    recorders = {name: Recorder(profile=profile, seed=1) for name, profile in radars.items()}
    return recorders | {name: Recorder(scene=scene, seed=1) for name, scene in scenes.items()}


def _under_condition(trained: Sequence[Candidate], protocol: Protocol, job: _Job) -> Rows:
    signers, questioned, rows = job.enrolled.signers(job.signers), job.asked.signers(job.signers), {}
    lost = {"failures_to_acquire": sum(signer.unusable for signer in questioned)}
    for candidate in trained:
        assert isinstance(candidate.source, Model)
        own = replace(protocol, with_forgeries=candidate.with_forgeries)
        scored = score_signers(candidate.source, signers, list(range(len(signers))), own, questioned)
        found = _with_even_odds(summarise(scored.trials, scored.accepted, len(signers)), scored)
        rows[f"{candidate.name}: {job.condition}"] = [row | lost for row in found]
    return rows


def _with_even_odds(rows: Sequence[dict[str, Any]], scored: Scored) -> list[dict[str, Any]]:
    """Adds both errors at the paper's operating point, where a signature goes to its likelier class."""
    by_cell = {(count, choice): scored.trials[mask] for count, choice, mask in cells(scored.trials)}
    found = []
    for row in rows:
        trials = by_cell[row["references"], row["chosen"]]
        passed, kinds = trials["score"] >= 0, trials["kind"]
        errors = {
            "false_accepts_at_even_odds": float(passed[kinds == KINDS.index(row["forgery"])].mean()),
            "false_rejects_at_even_odds": float(1 - passed[kinds == GENUINE].mean()),
        }
        found.append(row | errors)
    return found
