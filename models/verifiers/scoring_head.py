"""The aligned verifier's scoring head: from the distances along alignments to the log odds of a genuine signature.

It has one linear output each against forgeries, other people's signatures and unfinished ones, and all must be met.
Its weights are [band of references, without or with pressure, output, input].
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.matching.motion import OVERALL

Floats = NDArray[np.float64]
MOTION_DISTANCES = (
    *("encoded", "position", "velocity", "speed", "direction", "acceleration", "jerk"),
    *("uneven pace", "other pace", "off the diagonal", "slower"),
)
PRESSURE_DISTANCES = ("pressure", "change of pressure")
SUMMARIES = ("mean over the references", "least", "mean among the references")
REFERENCE_BANDS = (1, 3)
"""One reference, up to three, and more each have their own weights: their spread is unknown, rough or fair."""
LEAST_SPREAD = np.array([0.05, 0.05, 0.05, 0.03, 0.02, 0.03])
"""Of each OVERALL measure between one signer's signatures."""
CHANGE_SPREADS = (-6, 20)
"""A change far beyond any seen in training must not buy acceptance through a linear term."""
COMPLEXITY_RANGES = {"duration": (0, 2.3), "surges": (1.5, 5)}
"""The OVERALL measures that say how much of a signature there is to forge, and their ranges in training."""
L2_PENALTY = 0.001
OWN, FORGED, STRANGERS, UNFINISHED = range(-1, 3)
"""What a questioned signature is. All but the first also number an output."""
OUTPUTS = (FORGED, STRANGERS, UNFINISHED)
WITHOUT_PRESSURE, WITH_PRESSURE = range(2)


class Evidence(NamedTuple):
    """Some questioned signatures against one signer's references. The distances are of motion, then of pressure."""

    distances: Floats
    """[questioned, reference, distance]."""
    among_references: Floats
    """[pair, distance]."""
    reference_overall: Floats
    """[reference, OVERALL]."""
    questioned_overall: Floats
    """[questioned, OVERALL]."""

    @property
    def band(self) -> int:
        return int(np.searchsorted(REFERENCE_BANDS, len(self.reference_overall)))


class HeadInputs(NamedTuple):
    """Each field is [questioned, ...]. Their order is that of the weights in a model file."""

    constant: Floats
    change: Floats
    """Of each OVERALL measure, from the references' mean."""
    surprise: Floats
    """The same, against the references' spread."""
    complexity: Floats
    motion: Floats
    """[questioned, MOTION_DISTANCES, SUMMARIES]."""
    pressure: Floats
    """[questioned, PRESSURE_DISTANCES, SUMMARIES], with NaN unless every signature has pressure."""

    @staticmethod
    def of(evidence: Evidence) -> "HeadInputs":
        distances, among, own, asked = evidence
        usual = among.mean(axis=0) if len(among) else np.zeros(distances.shape[2])
        summaries = np.stack(np.broadcast_arrays(distances.mean(axis=1), distances.min(axis=1), usual), axis=2)
        change, means = asked - own.mean(axis=0), dict(zip(OVERALL, own.mean(axis=0)))
        complexity = [np.clip(means[name], *limits) for name, limits in COMPLEXITY_RANGES.items()]
        return HeadInputs(
            constant=np.ones((len(asked), 1)),
            change=np.clip(change, *np.outer(CHANGE_SPREADS, LEAST_SPREAD)),
            surprise=np.log1p(np.abs(change) / np.hypot(own.std(axis=0), LEAST_SPREAD)),
            complexity=np.tile(complexity, (len(asked), 1)),
            motion=summaries[:, : len(MOTION_DISTANCES)],
            pressure=summaries[:, len(MOTION_DISTANCES) :],
        )

    @property
    def has_pressure(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.pressure.sum(axis=(1, 2)))

    def matrix(self) -> Floats:
        """[questioned, input], with zero for missing pressure."""
        return np.nan_to_num(np.hstack([field.reshape(len(field), -1) for field in self]))


def head_scores(weights: Floats, evidence: Evidence, *, trust_pressure: bool) -> Floats:
    """One for each questioned signature. Untrusted pressure can only lower it."""
    inputs = HeadInputs.of(evidence)
    matrix, band = inputs.matrix(), weights[evidence.band]
    without, with_pressure = (_all_met(matrix @ band[kind].T) for kind in (WITHOUT_PRESSURE, WITH_PRESSURE))
    return np.where(
        inputs.has_pressure, with_pressure if trust_pressure else np.minimum(with_pressure, without), without
    )


def _all_met(outputs: Floats) -> Floats:
    """A soft minimum of [questioned, output]."""
    forged, stranger, unfinished = outputs.T
    # However unlike its references a signature's timing is, one of another shape is farther off still.
    forged = np.where(forged < -1, -1 - np.log(np.maximum(-forged, 1)), forged)
    return -np.logaddexp.reduce([-forged, -2 * stranger, -2 * unfinished])


def untrained_head() -> Floats:
    """Goes by the encoder's mean distance alone."""
    motion = np.zeros((1, len(MOTION_DISTANCES), len(SUMMARIES)))
    motion[0, MOTION_DISTANCES.index("encoded"), SUMMARIES.index("mean over the references")] = -1
    overall = np.zeros((1, len(OVERALL)))
    pressure = np.zeros((1, len(PRESSURE_DISTANCES), len(SUMMARIES)))
    row = HeadInputs(np.zeros((1, 1)), overall, overall, np.zeros((1, len(COMPLEXITY_RANGES))), motion, pressure)
    return np.tile(row.matrix(), (len(REFERENCE_BANDS) + 1, 2, len(OUTPUTS), 1))


def fit_head(cases: Iterable[tuple[Evidence, NDArray[np.intp]]], prior: Floats) -> Floats:
    """Each case says what each of its questioned signatures is. Where the cases say nothing, the `prior` stays."""
    bands = defaultdict(list)
    for evidence, kinds in cases:
        bands[evidence.band].append((*HeadInputs.of(evidence), kinds))
    weights = prior.copy()
    for band, rows in bands.items():
        *fields, kinds = map(np.concatenate, zip(*rows))
        inputs = HeadInputs(*fields)
        variants = {
            WITHOUT_PRESSURE: (inputs._replace(pressure=np.zeros_like(inputs.pressure)).matrix(), kinds),
            WITH_PRESSURE: (inputs.matrix()[inputs.has_pressure], kinds[inputs.has_pressure]),
        }
        for variant, (matrix, labels) in variants.items():
            for output in OUTPUTS:
                if (labels == OWN).any() and (labels == output).any():
                    chosen, at = np.isin(labels, (OWN, output)), (band, variant, output)
                    weights[at] = _logistic_regression(matrix[chosen], labels[chosen] == OWN, weights[at])
    return weights


def _logistic_regression(inputs: Floats, is_genuine: NDArray[np.bool_], prior: Floats) -> Floats:
    """Both classes weigh alike. The penalty draws towards the prior, which scikit-learn's cannot do."""
    from scipy.optimize import minimize
    from scipy.special import expit

    row_weights = 0.5 / np.where(is_genuine, is_genuine.sum(), (~is_genuine).sum())
    penalty = L2_PENALTY * inputs.var(axis=0) + 1e-6

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logits, moved = inputs @ weights, weights - prior
        loss = row_weights @ np.logaddexp(0, np.where(is_genuine, -logits, logits)) + penalty @ moved**2 / 2
        return loss, inputs.T @ (row_weights * (expit(logits) - is_genuine)) + penalty * moved

    def hessian(weights: Floats) -> Floats:
        chance = expit(inputs @ weights)
        return (inputs.T * (row_weights * chance * (1 - chance))) @ inputs + np.diag(penalty)

    return minimize(loss_and_gradient, prior, method="trust-exact", jac=True, hess=hessian, tol=1e-10).x
