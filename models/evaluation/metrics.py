"""Error rates from scores, where higher is more genuine and a score at the threshold is accepted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]


class ErrorCurve(NamedTuple):
    """Both rates at every threshold where either changes, from accepting everything to accepting nothing."""

    thresholds: Scores
    false_accepts: Scores
    false_rejects: Scores

    @property
    def equal_error_rate(self) -> float:
        gap = self.false_accepts - self.false_rejects
        after = int(np.argmax(gap <= 0))
        share = gap[after - 1] / (gap[after - 1] - gap[after])
        return float(self.false_rejects[after - 1] * (1 - share) + self.false_rejects[after] * share)

    def false_rejects_at(self, false_accepts: float) -> float:
        return float(self.false_rejects[np.argmax(self.false_accepts <= false_accepts + 1e-12)])

    def threshold_for(self, false_accepts: float) -> float:
        """Just above the highest score that must still be refused."""
        last_refused = np.argmax(self.false_accepts <= false_accepts + 1e-12) - 1
        return float(np.nextafter(self.thresholds[last_refused], np.inf))


class RankedScores:
    """Scores sorted once, so that a curve under any weighting of them costs one pass."""

    def __init__(self, scores: Scores, is_genuine: NDArray[np.bool_]) -> None:
        thresholds, self._rank = np.unique(scores, return_inverse=True)
        self._thresholds, self._is_genuine = np.r_[thresholds, np.inf], is_genuine

    def curve(self, weights: Scores | float = 1.0) -> ErrorCurve:
        genuine, forged = (
            np.r_[0, np.bincount(self._rank, weights * chosen, len(self._thresholds) - 1).cumsum()]
            for chosen in (self._is_genuine, ~self._is_genuine)
        )
        return ErrorCurve(self._thresholds, 1 - forged / forged[-1], genuine / genuine[-1])

    def resampled(self, signers: NDArray[np.intp], rounds: int = 200) -> Iterator[ErrorCurve]:
        """Curves over signers drawn with replacement: one signer's trials are far from independent."""
        _, index = np.unique(signers, return_inverse=True)
        count, random = index.max() + 1, np.random.default_rng(0)
        for _ in range(rounds):
            weights = np.bincount(random.integers(count, size=count), minlength=count)[index].astype(float)
            if weights[self._is_genuine].any() and weights[~self._is_genuine].any():
                yield self.curve(weights)


def error_curve(genuine: Scores, forged: Scores) -> ErrorCurve:
    return RankedScores(np.r_[genuine, forged], np.arange(len(genuine) + len(forged)) < len(genuine)).curve()
