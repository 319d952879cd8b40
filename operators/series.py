"""Resampling and smoothing of [time, ...] arrays."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

TRACK_RATE_HZ = 100


def cubic(t: NDArray, values: NDArray, at: NDArray, reach: float, spline_rounds: int = 0) -> NDArray[np.float64]:
    """A Hermite curve through [time, channel] values. A slope carries at most `reach` into a gap.

    Each round brings the slopes nearer to a cubic spline's, which follows fast motion between few samples better.
    """
    values = np.ascontiguousarray(values.T)  # NumPy is slow where the last axis is short.
    spans = np.diff(t)
    chords = np.diff(values) / spans
    weighted = chords / spans
    means = (weighted[:, 1:] + weighted[:, :-1]) / (1 / spans[1:] + 1 / spans[:-1])
    slopes, earlier = np.hstack([chords[:, :1], means, chords[:, -1:]]), spans[1:] / (spans[1:] + spans[:-1])
    for _ in range(spline_rounds):
        slopes[:, 1:-1] = (3 * means - earlier * slopes[:, :-2] - (1 - earlier) * slopes[:, 2:]) / 2
    left = t[1:-1].searchsorted(at)
    start, chord, leaving, arriving = (
        part.take(left, axis=1) for part in (values, chords, slopes[:, :-1] - chords, slopes[:, 1:] - chords)
    )
    span = spans[left]
    share = np.minimum(np.maximum((at - t[left]) / span, 0), 1)
    bow = (1 - share) * leaving - share * arriving
    return (start + share * (chord * span + (1 - share) * bow * np.minimum(span, reach))).T


def smooth(values: NDArray, sigma: float, *, long_tails: bool = False) -> NDArray[np.float64]:
    """A Gaussian average along the first axis, with `sigma` in rows and the ends held.

    It reaches three sigmas, or four with `long_tails`. The choice is part of what features and models were made with.
    """
    if values.ndim > 1:
        return np.column_stack([smooth(column, sigma, long_tails=long_tails) for column in values.T])
    half = int(4 * sigma + 0.5) if long_tails else int(3 * sigma + 1)
    held = np.concatenate([values[:1].repeat(half), values, values[-1:].repeat(half)])
    return np.convolve(held, _gaussian(sigma, half), "valid")


def runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """Where each run of true values starts and stops."""
    padded = np.concatenate([[False], flags, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2).tolist()


def stretch(values: NDArray, length: int) -> NDArray:
    """Linear resampling to so many rows."""
    at = np.linspace(0, len(values) - 1, length)
    left = at.astype(int)
    share = (at - left).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
    return values[left] * (1 - share) + values[np.minimum(left + 1, len(values) - 1)] * share


@lru_cache(maxsize=64)
def _gaussian(sigma: float, half: int) -> NDArray[np.float64]:
    weights = np.exp(-0.5 * (np.arange(-half, half + 1) / sigma) ** 2)
    return weights / weights.sum()
