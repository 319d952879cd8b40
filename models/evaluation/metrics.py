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
        thresholds, rank = np.unique(scores, return_inverse=True)
        self._thresholds, self._is_genuine = np.append(thresholds, np.inf), is_genuine
        # One count serves both classes. Each begins with an empty bin, for the threshold that accepts everything.
        self._bins = rank + 1 + np.where(is_genuine, 0, len(self._thresholds))

    def curve(self, weights: Scores | None = None) -> ErrorCurve:
        genuine, forged = np.bincount(self._bins, weights, 2 * len(self._thresholds)).reshape(2, -1).cumsum(axis=1)
        return ErrorCurve(self._thresholds, 1 - forged / forged[-1], genuine / genuine[-1])

    def resampled(self, signers: NDArray[np.intp], rounds: int = 200) -> Iterator[ErrorCurve]:
        """Curves over signers drawn with replacement: one signer's trials are far from independent."""
        _, index = np.unique(signers, return_inverse=True)
        count, random = index.max() + 1, np.random.default_rng(0)
        with_genuine, with_forged = np.unique(index[self._is_genuine]), np.unique(index[~self._is_genuine])
        for _ in range(rounds):
            drawn = np.bincount(random.integers(count, size=count), minlength=count)
            if drawn[with_genuine].any() and drawn[with_forged].any():
                yield self.curve(drawn.astype(float)[index])


def error_curve(genuine: Scores, forged: Scores) -> ErrorCurve:
    return RankedScores(np.r_[genuine, forged], np.arange(len(genuine) + len(forged)) < len(genuine)).curve()
