"""The pictures of an evaluation's report, as data URLs. Each is given only the signatures that it shows."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

from mmsign.models.evaluation.trials import (
    GENUINE,
    IMITATIVE,
    KINDS,
    RANDOM,
    SKILLED,
    Sample,
    Signer,
    Trials,
    ranked,
    sample_at,
)
from mmsign.models.verifier import Verifier
from mmsign.pipelines.reports.plots import draw_signature, grid, title

DET_TICKS = np.array([0.1, 0.5, 2, 5, 10, 20, 40])
EMBEDDED_SIGNERS, EMBEDDED_GENUINE, EMBEDDED_FORGED = 8, 7, 3
WORST = 4


class Dot(NamedTuple):
    x: float
    y: float
    marker: str
    colour: str


class Case(NamedTuple):
    reference: Sample
    questioned: Sample
    kind: int
    score: float


def _png(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=90)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def curves(shown: dict[str, Trials]) -> str:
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
    return _png(figure)


def spreads(candidates: Sequence[Trials], verifier: Verifier, embedded: list[tuple[int, Sample]]) -> list[str]:
    """For each candidate of one model."""
    dots = _embedding(verifier, embedded)
    return [_png(_spread(trials, dots)) for trials in candidates]


def _spread(trials: Trials, dots: list[Dot]) -> Figure:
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
    embedded.set(title="t-SNE: a colour a signer, x forged", xticks=[], yticks=[])
    for dot in dots:
        embedded.plot(dot.x, dot.y, dot.marker, color=dot.colour, markersize=5)
    return figure


def embedded_samples(signers: Sequence[Signer], tested: Sequence[int]) -> list[tuple[int, Sample]]:
    """Each with its colour's number."""
    return [
        (number, sample)
        for number, index in enumerate(tested[:EMBEDDED_SIGNERS])
        for kind, most in ((GENUINE, EMBEDDED_GENUINE), (SKILLED, EMBEDDED_FORGED))
        for sample in signers[index].samples[kind][:most]
    ]


def _embedding(verifier: Verifier, chosen: list[tuple[int, Sample]]) -> list[Dot]:
    """Of the verifier's own scores between signatures, so that it shows any method."""
    if len(chosen) < 4:
        return []
    from sklearn.manifold import TSNE

    prepared = [verifier.prepare(sample.features) for _, sample in chosen]
    ranks = np.array([(-verifier.score(verifier.enrol([one]), prepared)).argsort().argsort() for one in prepared])
    tsne = TSNE(metric="precomputed", init="random", perplexity=min(10, len(chosen) / 3), random_state=0)
    return [
        Dot(x, y, "o" if sample.labels.label == "genuine" else "x", f"C{number}")
        for (number, sample), (x, y) in zip(chosen, tsne.fit_transform((ranks + ranks.T).astype(float)))
    ]


def worst_cases(signers: Sequence[Signer], trials: Trials) -> list[list[Case]]:
    """The genuine signatures with the lowest scores, and the forgeries with the highest."""
    ordered = np.sort(trials, order="score")[["signer", "kind", "author", "number", "score"]]
    return [
        [
            Case(signers[signer].samples[GENUINE][0], sample_at(signers, (kind, author, number)), kind, score)
            for signer, kind, author, number, score in some[:WORST].tolist()
        ]
        for some in (ordered[ordered["kind"] == GENUINE], ordered[ordered["kind"] != GENUINE][::-1])
    ]


def worst(cases: list[list[Case]]) -> str:
    figure, rows = grid(2, WORST, 3, 2.3)
    for row, some in zip(rows, cases):
        for axes, case in zip(row, some):
            draw_signature(axes, case.reference.features, color="0.7")
            draw_signature(axes, case.questioned.features, color="C0" if case.kind == GENUINE else "C3", linewidth=1)
            title(axes, f"{KINDS[case.kind]}, score {case.score:.1f}\n{case.questioned.labels.name[-30:]}")
    return _png(figure)
