"""Dynamic time warping of [time, channel] sequences.

The table of costs is filled in stripes of 64 rows. Each of sixteen lanes has four of them, and runs one column behind
the lane above, whose results it needs. So a stripe stays in the nearest cache, and only its last row is kept.
"""

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.simd import (
    LANES,
    Vector,
    inlined,
    kernel,
    lanes_at_most,
    load,
    maximum,
    minimum,
    root,
    splat,
    store,
)

Floats = NDArray[np.float32]
Ways = NDArray[np.uint16]
"""[stripe, step, row of a lane, DIAGONAL or ABOVE]: a bit for each lane, set if its cell is best reached from there."""
DIAGONAL, ABOVE = range(2)
LANE_ROWS = 4
STRIPE = LANES * LANE_ROWS
LEAD = 2
"""A stripe starts so many steps early, which clears from the lanes what the one above left."""
FAR = np.float32(2**60)
"""A power of two, so that its multiples are exact."""


@kernel
def _fill(first: Floats, second: Floats, rooted: bool, step_cost: float, band: float, ways: Ways) -> float:
    """The least cost of reaching the last pair. Lane l is at column `step - l`. `ways` may have no stripes."""
    (n, channels), m = first.shape, len(second)
    columns = np.zeros((channels, m + 2 * LANES + LEAD), np.float32)
    last = m + LANES - 1  # Columns are kept in reverse, so that the lanes find theirs side by side from `last - step`.
    for j in range(m):
        for channel in range(channels):
            columns[channel, last - j] = second[j, channel]
    edge = np.full(columns.shape[1], FAR)
    edge[last + 1] = 0
    rows, limits = np.empty((channels, LANE_ROWS, LANES), np.float32), np.empty((LANE_ROWS, 2, LANES), np.float32)
    aside, ends = splat(np.float32(step_cost)), np.empty((LANE_ROWS, LANES), np.float32)
    for stripe in range(-(-n // STRIPE)):
        start, stop = _load_stripe(first, stripe * STRIPE, m, band, rows, limits)
        corner = cell0 = cell1 = cell2 = cell3 = splat(FAR)
        for step in range(start - LEAD, stop):
            cost0 = cost1 = cost2 = cost3 = splat(np.float32(0))
            for channel in range(channels):
                column = load(columns, (channel, last - step))
                gap0, gap1 = load(rows, (channel, 0, 0)) - column, load(rows, (channel, 1, 0)) - column
                gap2, gap3 = load(rows, (channel, 2, 0)) - column, load(rows, (channel, 3, 0)) - column
                cost0, cost1 = cost0 + gap0 * gap0, cost1 + gap1 * gap1
                cost2, cost3 = cost2 + gap2 * gap2, cost3 + gap3 * gap3
            if rooted:
                cost0, cost1, cost2, cost3 = root(cost0), root(cost1), root(cost2), root(cost3)
            above, now = load(edge, (last - step,)), splat(np.float32(step) * FAR)
            new0, way0 = _cell(_in_band(cost0, now, limits, 0), corner, above, cell0, aside)
            new1, way1 = _cell(_in_band(cost1, now, limits, 1), cell0, new0, cell1, aside)
            new2, way2 = _cell(_in_band(cost2, now, limits, 2), cell1, new1, cell2, aside)
            new3, way3 = _cell(_in_band(cost3, now, limits, 3), cell2, new2, cell3, aside)
            corner, cell0, cell1, cell2, cell3 = above, new0, new1, new2, new3
            store(edge, (last - step,), cell3)
            if len(ways) and step >= 0:
                for row, way in enumerate((way0, way1, way2, way3)):
                    ways[stripe, step, row, DIAGONAL], ways[stripe, step, row, ABOVE] = way
        for row, cell in enumerate((cell0, cell1, cell2, cell3)):
            store(ends, (row, 0), cell)
    return ends[(n - 1) % LANE_ROWS, (n - 1) % STRIPE // LANE_ROWS]


@inlined
def _load_stripe(first: Floats, top: int, m: int, band: float, rows: Floats, limits: Floats) -> tuple[int, int]:
    """Writes each row and, in multiples of FAR, its first and last step in the band. Gives the stripe's steps."""
    n, start, stop = len(first), m, 0
    reach = int(band * n * m / (n + m)) + 2
    for at in range(STRIPE):
        i, lane, row = min(top + at, n - 1), at // LANE_ROWS, at % LANE_ROWS
        for channel in range(first.shape[1]):
            rows[channel, row, lane] = first[i, channel]
        # In the band, row i is within reach of (i + j) * n // (n + m).
        low = lane + max(-((reach - i) * (n + m) // n) - i, 0)
        high = lane + min(((i + reach + 1) * (n + m) - 1) // n - i, m - 1)
        limits[row, 0, lane], limits[row, 1, lane] = low * FAR, high * FAR
        if top + at < n:
            start, stop = min(start, low), high + 1
    return start, stop


@inlined
def _in_band(cost: Vector, now: Vector, limits: Floats, row: int) -> Vector:
    return maximum(maximum(load(limits, (row, 0, 0)) - now, now - load(limits, (row, 1, 0))), cost)


@inlined
def _cell(cost: Vector, corner: Vector, above: Vector, left: Vector, aside: Vector) -> tuple[Vector, tuple[int, int]]:
    straight = minimum(above, left)
    way = lanes_at_most(corner - straight, aside), lanes_at_most(above, left)  # A difference rounds less than a sum.
    return cost + minimum(straight + aside, corner), way


@kernel
def warp_cost(first: Floats, second: Floats, rooted: bool) -> float:
    """The least sum along a path of Euclidean distances, or of their squares."""
    return _fill(first, second, rooted, 0.0, 1.0, np.empty((0, 0, 0, 0), np.uint16))


@kernel
def warp_path(first: Floats, second: Floats, step_cost: float, band: float = 1.0) -> NDArray[np.intp]:
    """[2, step]: the pairs on the path of least Euclidean distance, where standing still in either costs extra.

    Neither gets ahead of the other by more than the `band`, as a share of its own length.
    """
    i, j = len(first) - 1, len(second) - 1
    ways = np.empty((i // STRIPE + 1, j + LANES, LANE_ROWS, 2), np.uint16)
    _fill(first, second, np.bool_(True), step_cost, band, ways)
    path = np.empty((2, i + j + 1), np.intp)
    at = i + j
    while i or j:
        path[0, at], path[1, at] = i, j
        at -= 1
        stripe, lane, row = i // STRIPE, i % STRIPE // LANE_ROWS, i % LANE_ROWS
        if i == 0 or j == 0 or ways[stripe, j + lane, row, DIAGONAL] >> lane & 1:
            i, j = max(i - 1, 0), max(j - 1, 0)
        elif ways[stripe, j + lane, row, ABOVE] >> lane & 1:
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
