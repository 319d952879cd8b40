"""The radar paper's tables (sections 4.3 to 4.9), on real pen motion in the simulated scene."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from mmsign.formats.errors import InputError
from mmsign.formats.files import write_file
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.radar.settings import read_profile
from mmsign.models.evaluation.summary import summarise
from mmsign.models.evaluation.trials import Protocol
from mmsign.models.model import Model
from mmsign.models.training.settings import AUGMENTATIONS, Training
from mmsign.operators.simulation.scene import Scene
from mmsign.operators.simulation.signers import generated_set
from mmsign.pipelines.evaluate import Candidate, evaluate, score_signers
from mmsign.pipelines.runtime.cluster import ray_running
from mmsign.pipelines.runtime.jobs import run_jobs
from mmsign.pipelines.runtime.progress import ProgressCallback, silent
from mmsign.pipelines.samples import Samples
from mmsign.pipelines.simulate import Motion, Recorder, motions, simulate_features

SHOTS = (1, 3, 5, 10)
PUBLISHED = (0.8407, 0.8731, 0.9112, 0.9654)
PAPER, DEFAULT = "MAML", "default method, genuine only"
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
Rows = dict[str, list[dict[str, Any]]]


def paper_tables(
    source: str | Path,
    out: Path,
    budget_name: str,
    *,
    extra: str | Path | None = None,
    device: str = "auto",
    address: str | None = None,
    progress: ProgressCallback = silent,
) -> str:
    """Writes tables.json and tables.md, and returns the latter. Simulated features are kept, so a rerun skips them."""
    if budget_name not in BUDGETS:
        raise InputError("bad_setting", f"the budget is one of {', '.join(BUDGETS)}, not {budget_name!r}")
    budget, chosen = BUDGETS[budget_name], motions(source)
    protocol = Protocol(SHOTS, budget.draws)

    def simulated(name: str, some: Sequence[Motion], recorder: Recorder) -> Samples:
        simulate_features(some, place := out / "features" / name, recorder, progress=progress)
        return Samples(place)

    with ray_running(address):
        samples = simulated("reference", chosen, Recorder())
        more = simulated("extra", motions(extra), Recorder()) if extra else None
        candidates = _candidates(budget.steps)
        evaluation = evaluate(
            samples,
            candidates,
            protocol,
            most_folds=budget.folds,
            extra=more,
            device=device,
            address=address,
            progress=progress,
        )
        rows: Rows = {name: method["results"] for name, method in evaluation.figures["methods"].items()}
        models = {name: evaluation.scored[name].model for name in (PAPER, DEFAULT)}
        names = {evaluation.signers[index].name for index in evaluation.scored[PAPER].tested[: budget.scene_signers]}
        few = [motion for motion in chosen if motion[0].claimed in names]
        jobs = [("as trained", samples, samples, names)]
        for number, (name, recorder) in enumerate(_conditions().items()):
            other = simulated(f"condition-{number}", few, recorder)
            # As in the paper, a changed scene meets references from the usual one, and a changed radar its own.
            jobs.append((name, samples if recorder.scene != Scene() else other, other, names))
        imitated = simulated(
            "generated", motions(generated_set(2 * budget.scene_signers, 14, 10, 10, IMITATED_SEED)), Recorder()
        )
        jobs.append(("generated signers", imitated, imitated, {labels.claimed for labels in imitated.labels()}))
        for found in run_jobs(partial(_under_condition, models, protocol), jobs, "scenes", progress):
            rows |= found
    about = {"source": Path(source).name, "budget": {"name": budget_name, **asdict(budget)}}
    about["signers"] = evaluation.scored[PAPER].signers  # type: ignore[assignment]
    write_file(out / "tables.json", json.dumps({"version": 1, **about, "rows": rows}, indent=1).encode())
    text = _markdown(rows, [c.name for c in candidates], [job[0] for job in jobs[:-1]], about)
    write_file(out / "tables.md", text.encode())
    return text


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
    return [
        *(Candidate(name, training, with_forgeries=True) for name, training in changed.items()),
        Candidate("MAML, genuine only", paper),
        Candidate("plain DTW, genuine only", Training("dtw")),
        Candidate(DEFAULT, Training(steps=min(steps, Training().total_steps))),
    ]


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


def _under_condition(models: dict[str, Model], protocol: Protocol, job: tuple[str, Samples, Samples, set[str]]) -> Rows:
    condition, enrolled, asked, names = job
    signers, questioned, rows = enrolled.signers(names), asked.signers(names), {}
    for name, model in models.items():
        own = replace(protocol, with_forgeries=name == PAPER)
        scored = score_signers(model, signers, list(range(len(signers))), own, questioned)
        lost = {"failures_to_acquire": sum(signer.unusable for signer in questioned)}
        rows[f"{name}: {condition}"] = [row | lost for row in summarise(scored.trials, scored.accepted, len(signers))]
    return rows


def _markdown(rows: Rows, methods: list[str], conditions: list[str], about: dict[str, Any]) -> str:
    def cells(name: str, figure: str, forgery: str = "skilled") -> list[str]:
        """One for each number of references."""
        drawn = [row for row in rows[name] if (row["chosen"], row["forgery"]) == ("random", forgery)]
        found = {row["references"]: f"{100 * row[figure]:.1f}" for row in drawn}
        return [found.get(count, "-") for count in SHOTS]

    def columns(figure: str) -> list[str]:
        return [f"{figure}, {SHOTS[0]}", *map(str, SHOTS[1:])]

    def table(heading: str, header: list[str], lines: list[list[str]]) -> str:
        body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        return f"### {heading}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}\n{body}\n"

    by_method = [[name, *cells(name, "eer"), *cells(name, "accuracy_at_even_odds")] for name in methods]
    published = [f"{100 * accuracy:.2f}" for accuracy in PUBLISHED]
    by_method.append(["the paper's own figures, from other data", *[""] * len(SHOTS), *published])
    by_condition = []
    for name in conditions:
        lost = next(iter(rows[f"{PAPER}: {name}"]), {}).get("failures_to_acquire", "all")
        by_condition.append([name, *cells(f"{PAPER}: {name}", "eer"), *cells(f"{DEFAULT}: {name}", "eer"), str(lost)])
    forged = [(PAPER, "random"), (PAPER, "skilled"), (DEFAULT, "random"), (DEFAULT, "skilled")]
    forged += [(f"{name}: generated signers", kind) for name in (PAPER, DEFAULT) for kind in ("skilled", "imitative")]
    by_forgery = [
        [name, kind, *cells(name, "false_accepts", kind), *cells(name, "false_rejects", kind)] for name, kind in forged
    ]
    return (
        f"Simulated radar on the motion of {about['source']}, {about['signers']} unseen signers, "
        f"budget `{about['budget']['name']}`. "
        "Cells are percent, against skilled forgeries unless they say otherwise. A column's number is that of the "
        "randomly drawn references. MAML is given as many forgeries as references. "
        "Accuracy is at even odds, calibrated on other signers.\n\n"
        + table(
            "Methods, augmentation and task generation", ["method", *columns("EER"), *columns("accuracy")], by_method
        )
        + table(
            f"Radar settings and scenes ({about['budget']['scene_signers']} signers)",
            ["condition", *columns("MAML's EER"), *columns("default's EER"), "not acquired"],
            by_condition,
        )
        + table(
            "False accepts by kind of forgery",
            ["method", "forgery", *columns("false accepts"), *columns("false rejects")],
            by_forgery,
        )
    )
