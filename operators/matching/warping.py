"""Dynamic time warping of [time, channel] sequences.

The cells of one anti-diagonal do not depend on each other, so sixteen are filled at a time.
"""

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.simd import LANES, kernel, load, minimum, root, splat, store

Floats = NDArray[np.float32]
FAR = np.float32(1e30)


@kernel
def _fill(first: Floats, second: Floats, rooted: bool, step_cost: float, band: float, kept: int) -> Floats:
    """table[(i + j + 2) % kept, i + 1] is the least cost of reaching the pair (i, j)."""
    (n, channels), m = first.shape, len(second)
    rows, columns = np.zeros((channels, n + LANES), np.float32), np.zeros((channels, m + LANES), np.float32)
    for channel in range(channels):
        rows[channel, :n], columns[channel, :m] = first[:, channel], second[::-1, channel]
    table = np.empty((kept, n + 2 + LANES), np.float32)
    table[:2] = FAR
    table[0, 0] = 0
    aside, reach = splat(step_cost), int(band * n * m / (n + m)) + 2
    for diagonal in range(n + m - 1):
        middle = diagonal * n // (n + m)
        low, high = max(diagonal - m + 1, middle - reach, 0), min(diagonal + 1, middle + reach + 1, n)
        older, old, new = diagonal % kept, (diagonal + 1) % kept, (diagonal + 2) % kept
        for i in range(low, high, LANES):
            cost = splat(0.0)
            for channel in range(channels):
                gap = load(rows, (channel, i)) - load(columns, (channel, m - 1 - diagonal + i))
                cost += gap * gap
            best = minimum(minimum(load(table, (old, i)), load(table, (old, i + 1))) + aside, load(table, (older, i)))
            store(table, (new, i + 1), (root(cost) if rooted else cost) + best)
        table[new, low] = table[new, high + 1] = FAR
    return table


@kernel
def warp_cost(first: Floats, second: Floats, rooted: bool) -> float:
    """The least sum along a path of Euclidean distances, or of their squares."""
    return _fill(first, second, rooted, 0.0, 1.0, 3)[(len(first) + len(second)) % 3, len(first)]


@kernel
def warp_path(first: Floats, second: Floats, step_cost: float, band: float = 1.0) -> NDArray[np.intp]:
    """[2, step]: the pairs on the path of least Euclidean distance, where standing still in either costs extra.

    Neither gets ahead of the other by more than the `band`, as a share of its own length.
    """
    i, j = len(first) - 1, len(second) - 1
    table = _fill(first, second, True, step_cost, band, i + j + 3)
    path = np.empty((2, i + j + 1), np.intp)
    at = i + j
    while i or j:
        path[0, at], path[1, at] = i, j
        at -= 1
        if i == 0 or j == 0:
            i, j = max(i - 1, 0), max(j - 1, 0)
            continue
        both, back_i, back_j = table[i + j, i], table[i + j + 1, i] + step_cost, table[i + j + 1, i + 1] + step_cost
        if both <= back_i and both <= back_j:
            i, j = i - 1, j - 1
        elif back_i <= back_j:
            i -= 1
        else:
            j -= 1
    path[:, at] = 0
    return path[:, at:].copy()


@kernel
def path_gaps(first: Floats, second: Floats, path: NDArray[np.intp], widths: tuple[int, ...]) -> NDArray[np.float64]:
    """The mean Euclidean distance along a path, for each of consecutive groups of channels with these widths."""
    gaps = np.zeros(len(widths))
    for step in range(path.shape[1]):
        one, other = first[path[0, step]], second[path[1, step]]
        start = 0
        for group, width in enumerate(widths):
            squared = np.float32(0)
            for channel in range(start, start + width):
                squared += (one[channel] - other[channel]) ** 2
            gaps[group] += np.sqrt(squared)
            start += width
    return gaps / path.shape[1]


@kernel
def path_timing(path: NDArray[np.intp], window: int) -> NDArray[np.float64]:
    """How unevenly a path runs: its mean change of pace over a window, around its own mean and around none;
    its mean distance from the straight line; and the share of it where the second is the slower."""
    steps = path.shape[1]
    window = min(window, steps - 1)
    ends = path[:, -1] + 1.0
    usual = np.log(ends[1] / ends[0])
    timing = np.zeros(4)
    for at in range(steps - window):
        pace = np.log((path[1, at + window] - path[1, at] + 1.0) / (path[0, at + window] - path[0, at] + 1.0))
        timing[0] += abs(pace - usual)
        timing[1] += abs(pace)
        timing[2] += abs(path[0, at] / ends[0] - path[1, at] / ends[1])
        timing[3] += max(pace, 0.0)
    return timing / (steps - window)
