"""An evaluation as JSON and as one self-contained page."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from mmsign.formats.files import make_folder, write_file
from mmsign.models.evaluation.trials import Trials
from mmsign.pipelines.evaluate import Evaluation
from mmsign.pipelines.reports import evaluation_plots as plots
from mmsign.pipelines.runtime.local_jobs import run_on_cores
from mmsign.pipelines.runtime.progress import ProgressCallback, silent

USUAL_REFERENCES = 5


def write_report(evaluation: Evaluation, folder: Path, progress: ProgressCallback = silent) -> None:
    """Writes report.json and report.html."""
    make_folder(folder)
    write_file(folder / "report.json", json.dumps(evaluation.figures, indent=1).encode())
    shown = {name: _shown(scored.trials) for name, scored in evaluation.scored.items() if len(scored.trials)}
    models = {name: evaluation.scored[name].model for name in shown}
    spread_jobs: dict[tuple[str, ...], Callable[[], Any]] = {}
    worst_jobs: list[Callable[[], Any]] = []
    for model in dict.fromkeys(models.values()):
        signers, own = evaluation.signers_for(model), {name: shown[name] for name in shown if models[name] is model}
        embedded = plots.embedded_samples(signers, evaluation.scored[next(iter(own))].tested)
        spread_jobs[tuple(own)] = partial(plots.spreads, list(own.values()), model.verifier, embedded)
        worst_jobs += [partial(plots.worst, plots.worst_cases(signers, trials)) for trials in own.values()]
    jobs: list[Callable[[], Any]] = [*spread_jobs.values(), *worst_jobs, partial(plots.curves, shown)]
    *drawn, curves = run_on_cores(lambda job: job(), jobs, "drawing", progress)
    spreads = {name: one for names, some in zip(spread_jobs, drawn) for name, one in zip(names, some)}
    pictures = {name: [spread, worst] for (name, spread), worst in zip(spreads.items(), drawn[len(spread_jobs) :])}
    counts = {name: int(trials["references"][0]) for name, trials in shown.items()}
    page = render("report.html", figures=evaluation.figures, curves=curves, pictures=pictures, counts=counts)
    write_file(folder / "report.html", page.encode())


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(autoescape=True, loader=jinja2.FileSystemLoader(Path(__file__).parent))
    environment.filters["percent"] = lambda share: f"{100 * share:.2f}"
    return environment.get_template(template).render(values)


def _shown(trials: Trials) -> Trials:
    """The pictures are of the first five references, or as near to five as was tried."""
    count = min(np.unique(trials["references"]), key=lambda tried: abs(tried - USUAL_REFERENCES))
    return trials[(trials["references"] == count) & (trials["draw"] == 0)]
