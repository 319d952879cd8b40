"""An evaluation as JSON and as one self-contained page."""

import base64
import io
import json
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

from mmsign.formats.files import make_folder, write_file
from mmsign.models.evaluation.trials import (
    GENUINE,
    IMITATIVE,
    KINDS,
    RANDOM,
    SKILLED,
    Signer,
    Trials,
    ranked,
    sample_at,
)
from mmsign.pipelines.evaluate import Evaluation, Scored
from mmsign.pipelines.reports.plots import draw_signature, grid, title

USUAL_REFERENCES = 5
DET_TICKS = np.array([0.1, 0.5, 2, 5, 10, 20, 40])
EMBEDDED_SIGNERS, EMBEDDED_GENUINE, EMBEDDED_FORGED = 8, 7, 3
WORST = 4


def write_report(evaluation: Evaluation, folder: Path) -> None:
    make_folder(folder)
    write_file(folder / "report.json", json.dumps(evaluation.figures, indent=1).encode())
    shown = {name: _shown(scored.trials) for name, scored in evaluation.scored.items() if len(scored.trials)}
    pictures = {}
    for name, trials in shown.items():
        signers = evaluation.signers_for((scored := evaluation.scored[name]).model)
        pictures[name] = [_png(_spread(signers, scored, trials)), _png(_worst(signers, trials))]
    counts = {name: int(trials["references"][0]) for name, trials in shown.items()}
    page = render(
        "report.html", figures=evaluation.figures, curves=_png(_curves(shown)), pictures=pictures, counts=counts
    )
    write_file(folder / "report.html", page.encode())


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(autoescape=True, loader=jinja2.FileSystemLoader(Path(__file__).parent))
    environment.filters["percent"] = lambda share: f"{100 * share:.2f}"
    return environment.get_template(template).render(values)


def _shown(trials: Trials) -> Trials:
    """The pictures are of the first five references, or as near to five as was tried."""
    count = min(np.unique(trials["references"]), key=lambda tried: abs(tried - USUAL_REFERENCES))
    return trials[(trials["references"] == count) & (trials["draw"] == 0)]


def _png(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=90)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _curves(shown: dict[str, Trials]) -> Figure:
    figure, ((roc, det),) = grid(1, 2, 6, 4.6)
    for number, (name, trials) in enumerate(shown.items()):
        for kind, dashes in ((SKILLED, "-"), (IMITATIVE, "--"), (RANDOM, ":")):
            if found := ranked(trials, kind):
                _, accepts, rejects = found[0].curve()
                style = {
                    "color": f"C{number}",
                    "linestyle": dashes,
                    "label": f"{name}, {KINDS[kind]}".replace("$", r"\$"),
                }
                roc.plot(100 * accepts, 100 * (1 - rejects), **style)
                det.plot(*ndtri(np.clip([accepts, rejects], 5e-4, 0.999)), **style)
    roc.set(title="ROC", xlabel="forgeries accepted (%)", ylabel="genuine accepted (%)")
    roc.legend(fontsize=8, loc="lower right")
    limits = ndtri([6e-4, 0.55])
    det.set(title="DET", xlabel="forgeries accepted (%)", ylabel="genuine rejected (%)", xlim=limits, ylim=limits)
    for axis in (det.xaxis, det.yaxis):
        axis.set_ticks(ndtri(DET_TICKS / 100), [f"{tick:g}" for tick in DET_TICKS])
    det.grid(alpha=0.3)
    return figure


def _spread(signers: list[Signer], scored: Scored, trials: Trials) -> Figure:
    figure, ((histogram, boxes, embedded),) = grid(1, 3, 4, 3.6)
    scores = {KINDS[kind]: trials["score"][trials["kind"] == kind] for kind in np.unique(trials["kind"])}
    low = min(np.quantile(values, 0.02) for kind, values in scores.items() if kind != "random" or len(scores) < 3) - 3
    edges = np.linspace(low, trials["score"].max() + 1e-6, 50)
    for kind, values in scores.items():
        histogram.hist(values.clip(low), edges, alpha=0.55, weights=np.full(len(values), 100 / len(values)), label=kind)
    histogram.set(
        title="Scores (lower ones in the first bar)", xlabel="log-likelihood ratio", ylabel="share (%)", ylim=(0, 25)
    )
    histogram.legend()
    boxes.boxplot(list(scores.values()), tick_labels=list(scores))
    boxes.set(title="Scores by kind", yscale="symlog")
    _embedding(embedded, signers, scored)
    return figure


def _embedding(axes: Any, signers: list[Signer], scored: Scored) -> None:
    """Of the verifier's own scores between signatures, so that it shows any method."""
    from sklearn.manifold import TSNE

    chosen = [
        (number, sample)
        for number, index in enumerate(scored.tested[:EMBEDDED_SIGNERS])
        for kind, most in ((GENUINE, EMBEDDED_GENUINE), (SKILLED, EMBEDDED_FORGED))
        for sample in signers[index].samples[kind][:most]
    ]
    axes.set(title="t-SNE: a colour a signer, x forged", xticks=[], yticks=[])
    if len(chosen) < 4:
        return
    verifier = scored.model.verifier
    prepared = [verifier.prepare(sample.features) for _, sample in chosen]
    ranks = np.array([(-verifier.score(verifier.enrol([one]), prepared)).argsort().argsort() for one in prepared])
    tsne = TSNE(metric="precomputed", init="random", perplexity=min(10, len(chosen) / 3), random_state=0)
    for (number, sample), point in zip(chosen, tsne.fit_transform((ranks + ranks.T).astype(float))):
        axes.plot(*point, "o" if sample.labels.label == "genuine" else "x", color=f"C{number}", markersize=5)


def _worst(signers: list[Signer], trials: Trials) -> Figure:
    figure, rows = grid(2, WORST, 3, 2.3)
    ordered = np.sort(trials, order="score")
    worst = (ordered[ordered["kind"] == GENUINE], ordered[ordered["kind"] != GENUINE][::-1])
    for row, cases in zip(rows, worst):
        for axes, trial in zip(row, cases):
            sample = sample_at(signers, (trial["kind"], trial["author"], trial["number"]))
            draw_signature(axes, signers[trial["signer"]].samples[GENUINE][0].features, color="0.7")
            draw_signature(axes, sample.features, color="C0" if trial["kind"] == GENUINE else "C3", linewidth=1)
            title(axes, f"{KINDS[trial['kind']]}, score {trial['score']:.1f}\n{sample.labels.name[-30:]}")
    return figure
