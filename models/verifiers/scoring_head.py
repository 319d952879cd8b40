"""The default verifier's judge: from the measures of an alignment to the log odds that a signature is genuine.

It has a head each against forgeries, other people's signatures and unfinished ones, and all must be satisfied.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.matching.motion import OVERALL

Floats = NDArray[np.float64]
REFERENCE_BANDS = (1, 3)
"""One reference, up to three, and more each have their own weights: their spread is unknown, rough or fair."""
DISTANCES, PRESSURE_MEASURES = 13, 2
SUMMARIES_FROM = 3 + 2 * OVERALL
LEAST_SPREAD = np.array([0.05, 0.05, 0.05, 0.03, 0.02, 0.03])
"""Of each overall measure between one signer's signatures."""
L2_PENALTY = 0.001
OWN, FORGED, STRANGERS, UNFINISHED = range(-1, 3)
"""All but the first number a head."""
Case = tuple[Floats, Floats, NDArray[np.intp]]
"""One enrolment's measures, those among its references, and what each questioned signature is."""


def judged(weights: Floats, measures: Floats, among: Floats, *, trust_pressure: bool) -> Floats:
    """`weights` is [band, with pressure, head, input]. Untrusted pressure can only lower a score."""
    inputs, has_pressure = _inputs(measures, among)
    band, known = weights[_band(measures)], np.nan_to_num(inputs)
    scores = _agreed(np.einsum("qhi,qi->qh", band[has_pressure.astype(int)], known))
    return scores if trust_pressure else np.minimum(scores, _agreed(np.einsum("hi,qi->qh", band[0], known)))


def _agreed(heads: Floats) -> Floats:
    skilled, stranger, unfinished = heads.T
    # However unlike its references a signature's timing is, one of another shape is farther off still.
    skilled = np.where(skilled < -1, -1 - np.log(np.maximum(-skilled, 1)), skilled)
    return -np.logaddexp.reduce([-skilled, -2 * stranger, -2 * unfinished])


def plain_judge() -> Floats:
    """Goes by the encoder's mean distance alone."""
    weights = np.zeros((len(REFERENCE_BANDS) + 1, 2, 3, SUMMARIES_FROM + 3 * DISTANCES))
    weights[..., SUMMARIES_FROM] = -1
    return weights


def fit_judge(cases: Iterable[Case], prior: Floats) -> Floats:
    """Logistic regression, held towards the `prior`, whose weights stay wherever the cases have nothing to say."""
    bands = defaultdict(list)
    for measures, among, kinds in cases:
        bands[_band(measures)].append((*_inputs(measures, among), kinds))
    weights = prior.copy()
    for band, rows in bands.items():
        inputs, has_pressure, kinds = map(np.concatenate, zip(*rows))
        without = inputs.copy()
        without[:, -3 * PRESSURE_MEASURES :] = 0
        for pressed, (values, usable) in enumerate(
            ((without, np.ones_like(has_pressure)), (np.nan_to_num(inputs), has_pressure))
        ):
            for head in (FORGED, STRANGERS, UNFINISHED):
                if {OWN, head} <= set(kinds[usable].tolist()):
                    chosen, start = np.isin(kinds, (OWN, head)) & usable, weights[band, pressed, head]
                    weights[band, pressed, head] = _logistic(values[chosen], kinds[chosen] == OWN, start)
    return weights


def _band(measures: Floats) -> int:
    return int(np.searchsorted(REFERENCE_BANDS, measures.shape[1]))


def _inputs(measures: Floats, among: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Pressure counts only if every signature has it, and comes last."""
    count = len(measures)
    distances, own, asked = np.split(measures, [-2 * OVERALL, -OVERALL], axis=2)
    usual = among[:, : -2 * OVERALL].mean(axis=0) if len(among) else np.zeros(distances.shape[2])
    summaries = np.stack([distances.mean(axis=1), distances.min(axis=1), np.tile(usual, (count, 1))], axis=2)
    change = (asked - own).mean(axis=1)
    # A change far beyond any seen in training must not buy acceptance through a linear term.
    slower = np.clip(change, -6 * LEAST_SPREAD, 20 * LEAST_SPREAD)
    surprise = np.log1p(np.abs(change) / np.hypot(own.std(axis=1), LEAST_SPREAD))
    sizes = np.clip(own.mean(axis=1)[:, [0, -1]], [0, 1.5], [2.3, 5])
    inputs = np.hstack([np.ones((count, 1)), slower, surprise, sizes, summaries.reshape(count, -1)])
    return inputs, ~np.isnan(inputs.sum(axis=1))


def _logistic(inputs: Floats, is_genuine: NDArray[np.bool_], start: Floats) -> Floats:
    """Newton's method, with both classes weighted alike. The first input is the constant, and is left free."""
    shares = 0.5 / np.where(is_genuine, is_genuine.sum(), (~is_genuine).sum())
    restraint = np.diag(L2_PENALTY * inputs.var(axis=0) + 1e-6)

    def loss(weights: Floats) -> float:
        misses = np.logaddexp(0, (inputs @ weights) * np.where(is_genuine, -1, 1))
        return float(shares @ misses + (weights - start) @ restraint @ (weights - start) / 2)

    weights = start
    for _ in range(20):
        odds = 0.5 + 0.5 * np.tanh(inputs @ weights / 2)
        slope = inputs.T @ (shares * (odds - is_genuine)) + restraint @ (weights - start)
        step = np.linalg.solve((inputs.T * (shares * odds * (1 - odds))) @ inputs + restraint, slope)
        weights = min((weights - step * size for size in (1, 0.3, 0.03, 0)), key=loss)
    return weights
