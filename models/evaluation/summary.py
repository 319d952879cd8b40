"""The figures of an evaluation, from its trials."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmsign.models.evaluation.metrics import RankedScores
from mmsign.models.evaluation.trials import GENUINE, IMITATIVE, KINDS, RANDOM, SKILLED, Trials, ranked

SUBSETS, SUBSET_ROUNDS = 5, 20


def cells(trials: Trials) -> Iterator[tuple[int, str, NDArray[np.bool_]]]:
    """Each number of references, chosen as the `first` or at `random`, with the mask of its trials."""
    for count in np.unique(trials["references"]).tolist():
        for choice, drawn in (("first", trials["draw"] == 0), ("random", trials["draw"] > 0)):
            if (mask := (trials["references"] == count) & drawn).any():
                yield count, choice, mask


def summarise(trials: Trials, accepted: NDArray[np.bool_], signers: int) -> list[dict[str, Any]]:
    """One row for each cell and kind of forgery. `accepted` is by thresholds that were set on other signers."""
    rows = []
    for count, choice, mask in cells(trials):
        own, passed = trials[mask], accepted[mask]
        for kind in (SKILLED, IMITATIVE, RANDOM):
            if not (found := ranked(own, kind)):
                continue
            scores, chosen = found
            curve = scores.curve()
            genuine, forged = passed[own["kind"] == GENUINE], passed[own["kind"] == kind]
            resampled = [one.equal_error_rate for one in scores.resampled(chosen["signer"])]
            by_signer = np.split(np.argsort(chosen["signer"], kind="stable"), _starts(chosen["signer"]))
            rows.append(
                {
                    "references": count,
                    "chosen": choice,
                    "forgery": KINDS[kind],
                    "eer": curve.equal_error_rate,
                    "eer_interval": np.quantile(resampled, [0.025, 0.975]).tolist(),
                    "eer_per_signer": float(np.mean(_rates(chosen, by_signer) or [curve.equal_error_rate])),
                    "accuracy": float(genuine.mean() + 1 - forged.mean()) / 2,
                    "accuracy_at_even_odds": float(np.mean([right.mean() for right in _by_odds(own, kind)])),
                    "false_accepts": float(forged.mean()),
                    "false_rejects": float(1 - genuine.mean()),
                    "false_rejects_at_1pct": curve.false_rejects_at(0.01),
                    "false_rejects_at_0_1pct": curve.false_rejects_at(0.001),
                    "genuine_trials": len(genuine),
                    "forgery_trials": len(forged),
                    "failures_to_enrol": signers - len(np.unique(own["signer"])),
                    "subsets": _subset_test(chosen, by_signer),
                }
            )
    return rows


def _by_odds(trials: Trials, kind: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which trials are right when both errors weigh alike, as they do in the radar paper's accuracies."""
    return trials["score"][trials["kind"] == GENUINE] >= 0, trials["score"][trials["kind"] == kind] < 0


def _starts(signers: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.unique(signers, return_counts=True)[1].cumsum()[:-1]


def _rates(trials: Trials, groups: list[NDArray[np.intp]]) -> list[float]:
    """The equal error rate of each group of these rows that has both genuine and forged ones."""
    scores, is_genuine = trials["score"].copy(), trials["kind"] == GENUINE
    both = (rows for rows in groups if 0 < np.count_nonzero(is_genuine[rows]) < len(rows))
    return [RankedScores(scores[rows], is_genuine[rows]).curve().equal_error_rate for rows in both]


def _subset_test(trials: Trials, by_signer: list[NDArray[np.intp]]) -> dict[str, float] | None:
    """The pen paper's check that a rate does not hang on who was tested: five disjoint subsets, twenty times."""
    if len(by_signer) < SUBSETS:
        return None
    random = np.random.default_rng(0)
    subsets = (
        part for _ in range(SUBSET_ROUNDS) for part in np.array_split(random.permutation(len(by_signer)), SUBSETS)
    )
    rates = _rates(trials, [np.concatenate([by_signer[signer] for signer in subset]) for subset in subsets])
    return {name: float(getattr(np, name)(rates)) for name in ("mean", "std", "min", "max")}
