"""Resampling and smoothing of [time, ...] arrays.

Signatures are short and have few columns, where NumPy's calls cost more than their work. So the loops are kernels.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.simd import kernel

Doubles = NDArray[np.float64]
TRACK_RATE_HZ = 100


def doubles(values: NDArray) -> Doubles:
    """A copy of the one type and layout that kernels take, since each other would be compiled anew."""
    return np.array(values, float, order="C")


def cubic(t: NDArray, values: NDArray, at: NDArray, reach: float, spline_rounds: int = 0) -> Doubles:
    """A Hermite curve through [time, channel] values. A slope carries at most `reach` into a gap.

    Each round brings the slopes nearer to a cubic spline's, which follows fast motion between few samples better.
    """
    if not 2 <= len(t) == len(values):
        raise ValueError(f"a curve needs two points or more, and has {len(t)} times and {len(values)} values")
    t, at = doubles(t), doubles(at)
    return _hermite(t, doubles(values), at, t[1:-1].searchsorted(at), float(reach), spline_rounds)


@kernel
def _hermite(t: Doubles, values: Doubles, at: Doubles, left: NDArray[np.intp], reach: float, rounds: int) -> Doubles:
    last = len(t) - 1
    curve = np.empty((len(at), values.shape[1]))
    chords, means, slopes = np.empty(last), np.empty(last), np.empty(last + 1)
    for channel in range(values.shape[1]):
        for i in range(last):
            chords[i] = (values[i + 1, channel] - values[i, channel]) / (t[i + 1] - t[i])
        slopes[0], slopes[last] = chords[0], chords[last - 1]
        for i in range(1, last):
            earlier = (t[i + 1] - t[i]) / (t[i + 1] - t[i - 1])
            slopes[i] = means[i] = earlier * chords[i - 1] + (1 - earlier) * chords[i]
        for _ in range(rounds):
            before = slopes[0]
            for i in range(1, last):
                earlier = (t[i + 1] - t[i]) / (t[i + 1] - t[i - 1])
                before, slopes[i] = slopes[i], (3 * means[i] - earlier * before - (1 - earlier) * slopes[i + 1]) / 2
        for row, i in enumerate(left):
            span = t[i + 1] - t[i]
            share = min(max((at[row] - t[i]) / span, 0.0), 1.0)
            bow = (1 - share) * (slopes[i] - chords[i]) - share * (slopes[i + 1] - chords[i])
            curve[row, channel] = values[i, channel] + share * (chords[i] * span + (1 - share) * bow * min(span, reach))
    return curve


def smooth(values: NDArray, sigma: float, *, long_tails: bool = False) -> Doubles:
    """A Gaussian average along the first axis, with `sigma` in rows and the ends held.

    It reaches three sigmas, or four with `long_tails`. The choice is part of what features and models were made with.
    """
    half = int(4 * sigma + 0.5) if long_tails else int(3 * sigma + 1)
    return _convolved(doubles(values).reshape(len(values), -1), _gaussian(sigma, half)).reshape(values.shape)


@kernel
def _convolved(values: Doubles, weights: Doubles) -> Doubles:
    """Flat, so that a tap is one long run through every column."""
    (rows, columns), half = values.shape, len(weights) // 2
    held, sums = np.empty((rows + 2 * half) * columns), np.zeros(values.size)
    for row in range(rows + 2 * half):
        for column in range(columns):
            held[row * columns + column] = values[min(max(row - half, 0), rows - 1), column]
    for tap, weight in enumerate(weights):
        shifted = held[tap * columns :]
        for at in range(len(sums)):
            sums[at] += weight * shifted[at]
    return sums


def slope(values: NDArray) -> Doubles:
    """As `np.gradient` along the first axis, at a fraction of its cost."""
    change = np.zeros(values.shape)
    np.subtract(values[2:], values[:-2], change[1:-1])
    change *= 0.5
    change[0], change[-1] = values[1] - values[0], values[-1] - values[-2]
    return change


@kernel
def sizes(vectors: Doubles) -> Doubles:
    """The length of each of [time, axis] vectors."""
    squares = np.zeros(len(vectors))
    for row in range(len(vectors)):
        for axis in range(vectors.shape[1]):
            squares[row] += vectors[row, axis] ** 2
        squares[row] = np.sqrt(squares[row])
    return squares


def quantile(values: NDArray, share: float = 0.5) -> float:
    """As `np.quantile` of finite values, at a fraction of its cost."""
    ordered, at = np.sort(values), share * (len(values) - 1)
    below, above = ordered[math.floor(at)].item(), ordered[math.ceil(at)].item()
    return below + (above - below) * (at % 1)


def runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """Where each run of true values starts and stops."""
    padded = np.zeros(len(flags) + 2, bool)
    padded[1:-1] = flags
    return (padded[1:] != padded[:-1]).nonzero()[0].reshape(-1, 2).tolist()


def evenly_to(last: float, count: int) -> Doubles:
    """As `np.linspace` from zero, at a fraction of its cost."""
    spread = np.arange(count, dtype=float) * (last / max(count - 1, 1))
    spread[max(count - 1, 1) :] = last
    return spread


def stretch(values: NDArray, length: int) -> NDArray:
    """Linear resampling to so many rows."""
    at = evenly_to(len(values) - 1, length)
    left = at.astype(int)
    share = (at - left).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
    return values.take(left, 0) * (1 - share) + values.take(left + 1, 0, mode="clip") * share


@lru_cache(maxsize=256)
def _gaussian(sigma: float, half: int) -> Doubles:
    weights = np.exp(-0.5 * (np.arange(-half, half + 1) / sigma) ** 2)
    return weights / weights.sum()
