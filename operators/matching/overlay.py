"""Lays the points of one ink over the curve of another, by the best linear map and any advance along the curve.

Points and curves are [axis, place], at even distances along a path of length one. A curve has STRIDE places to a point.
"""

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.simd import LANES, kernel, load, minimum, root, splat, store

Floats = NDArray[np.float32]
Places = NDArray[np.intp]
STRIDE = 4
MOST_SLIP = 2
"""From one point to the next, the places advance by STRIDE, give or take this."""
MARGIN = 256
"""Places added before and after a curve, far from everything, for the points that a trimmed copy lacks."""
FAR = np.float32(1e6)
SEARCH_PLACES = 128
"""The first alignment looks half this far either way, which is a quarter of the ink."""
BEND_REACHES = (5, 12)
"""Places either side, over which straightness is measured: within a stroke, and across one or two."""
BEND_SLIP_COST, MOST_BEND_COST, BEND_COST_OUTSIDE = 0.04, 0.3, 0.08
"""In straightness: for each place slipped, the most for one point, and for a point past the curve's ends."""
SLIP_COST, MOST_COST, COST_OUTSIDE = 0.05, 3.0, 1.5
"""The same, in the distance between two places."""
ALONG_WEIGHT = 0.1
"""Of a gap along the curve, against one across it. It mostly shows that places are whole numbers."""
LEAST_SCALE = 0.2
"""In the even frame, a copy's map is nearly a turn. One that shrinks a direction to this can lay any ink on a dash."""


def _with_margins(curve: NDArray, most_cost: float, cost_outside: float) -> Floats:
    """[axis or cost, place]: the last row is the most that a point can cost there."""
    padded = np.full((3, curve.shape[1] + 2 * MARGIN), FAR)
    padded[2] = cost_outside
    padded[:2, MARGIN:-MARGIN], padded[2, MARGIN:-MARGIN] = curve, most_cost
    return padded


def path_curve(path: NDArray) -> Floats:
    """A path as `overlay` takes it."""
    return _with_margins(path, *np.array([MOST_COST, COST_OUTSIDE]) / (path.shape[1] - 1))


def first_places(paths: Floats, path: Floats) -> Places:
    """[path, point]: where on the `path_curve` of this path every STRIDE-th point of the others lies, roughly."""
    return _places_by_bends(paths, _with_margins(_straightness(path, 1), MOST_BEND_COST, BEND_COST_OUTSIDE))


@kernel
def _straightness(path: Floats, stride: int) -> Floats:
    """[reach, point]: the chord over the arc around every so many places. Turning and mirroring leave it alone."""
    last = path.shape[1] - 1
    found = np.empty((2, last // stride + 1), np.float32)
    for row, reach in enumerate(BEND_REACHES):
        for point in range(found.shape[1]):
            before, after = max(point * stride - reach, 0), min(point * stride + reach, last)
            dx, dy = path[0, after] - path[0, before], path[1, after] - path[1, before]
            found[row, point] = np.sqrt(dx * dx + dy * dy) * np.float32(last) / np.float32(after - before)
    return found


@kernel
def _places_by_bends(paths: Floats, bends: Floats) -> Places:
    count = (paths.shape[2] - 1) // STRIDE + 1
    places = np.empty((len(paths), count), np.intp)
    starts = MARGIN + STRIDE * np.arange(count) - SEARCH_PLACES // 2
    for n in range(len(paths)):
        places[n] = _follow(_straightness(paths[n], STRIDE), bends, starts, SEARCH_PLACES, BEND_SLIP_COST)
    return places


@kernel
def overlay(paths: Floats, inked: NDArray[np.bool_], curve: Floats, places: Places, width: int, rounds: int) -> Floats:
    """[path, point]: the gaps across the curve, or NaN in the air, past its ends, and under a map that collapses.

    Each round moves the `places`, in place, by up to half the `width`, and then fits the map anew.
    """
    place_distance = np.float32(1 / (curve.shape[1] - 2 * MARGIN - 1))
    gaps = np.empty(places.shape, np.float32)
    for n in range(len(paths)):
        points, own, weights = paths[n], places[n], inked[n].astype(np.float32)
        laid = _fitted(points, weights, curve, own, np.float32(1), gaps[n])
        for _ in range(rounds):
            starts = np.minimum(np.maximum(own - width // 2, 0), curve.shape[1] - width)
            own[:] = _follow(laid, curve, starts, width, SLIP_COST * place_distance)
            for i in range(len(own)):
                dx, dy = curve[0, own[i]] - laid[0, i], curve[1, own[i]] - laid[1, i]
                weights[i] = inked[n, i] * place_distance / np.sqrt(dx * dx + dy * dy + place_distance**2)
            laid = _fitted(points, weights, curve, own, np.float32(ALONG_WEIGHT), gaps[n])
    return gaps


@kernel
def _follow(points: Floats, curve: Floats, starts: Places, width: int, slip_cost: float) -> Places:
    """Each point's place on the curve, among the `width` from its start on, for the least sum of distances."""
    count = points.shape[1]
    table = np.empty((count + 1, width + 2 * MOST_SLIP), np.float32)
    table[0] = 0
    table[:, :MOST_SLIP] = table[:, -MOST_SLIP:] = FAR
    slip = splat(np.float32(slip_cost))
    for i in range(count):
        x, y, start = splat(points[0, i]), splat(points[1, i]), starts[i]
        for k in range(0, width, LANES):
            dx, dy = load(curve, (0, start + k)) - x, load(curve, (1, start + k)) - y
            by_two = minimum(load(table, (i, k)), load(table, (i, k + 4))) + slip
            by_one = minimum(minimum(load(table, (i, k + 1)), load(table, (i, k + 3))), by_two) + slip
            cost = minimum(root(dx * dx + dy * dy), load(curve, (2, start + k)))
            store(table, (i + 1, k + 2), cost + minimum(by_one, load(table, (i, k + 2))))
    places, at = np.empty(count, np.intp), np.argmin(table[count])
    for i in range(count - 1, -1, -1):
        places[i] = starts[i] + at - MOST_SLIP
        best, least = 0, FAR
        for slipped in range(-MOST_SLIP, MOST_SLIP + 1):
            way = table[i, np.uintp(at + slipped)] + np.float32(slip_cost * abs(slipped))
            best = slipped if way < least else best
            least = min(way, least)
        at += best
    return places


@kernel
def _fitted(
    points: Floats, weights: Floats, curve: Floats, places: Places, along_weight: np.float32, gaps: Floats
) -> Floats:
    """The points under the affine map that takes them nearest their places. Writes their `gaps` across the curve."""
    count = len(places)
    headings, rows = np.zeros((2, count), np.float32), np.zeros((7, 2 * count), np.float32)
    for i, place in enumerate(places):
        if weights[i] and MARGIN < place < curve.shape[1] - MARGIN - 1:
            dx, dy = curve[0, place + 1] - curve[0, place - 1], curve[1, place + 1] - curve[1, place - 1]
            size = np.sqrt(dx * dx + dy * dy) + np.float32(1e-12)
            headings[0, i], headings[1, i] = dx, dy = dx / size, dy / size
            dx, dy = dx * weights[i], dy * weights[i]
            for row, u, v in ((i, -dy, dx), (count + i, along_weight * dx, along_weight * dy)):
                rows[0, row], rows[1, row], rows[2, row] = u * points[0, i], u * points[1, i], u
                rows[3, row], rows[4, row], rows[5, row] = v * points[0, i], v * points[1, i], v
                rows[6, row] = u * curve[0, place] + v * curve[1, place]
    a, b, c, d, e, f = _least_squares(rows)
    is_flat = abs(a * e - b * d) < LEAST_SCALE * np.sqrt(a * a + b * b + d * d + e * e)
    laid = np.empty_like(points)
    for i, place in enumerate(places):
        laid[0, i], laid[1, i] = a * points[0, i] + b * points[1, i] + c, d * points[0, i] + e * points[1, i] + f
        gaps[i] = np.nan
        if (headings[0, i] or headings[1, i]) and not is_flat:  # With no heading, its place may be off the curve.
            gaps[i] = headings[0, i] * (laid[1, i] - curve[1, place]) - headings[1, i] * (laid[0, i] - curve[0, place])
    return laid


@kernel
def _least_squares(rows: Floats) -> Floats:
    """The mix of the other rows that is nearest the last. At this size, LAPACK's call would cost more than the work."""
    size = len(rows) - 1
    system = np.empty((size, size + 1))
    for i in range(size):
        for j in range(i, size + 1):
            product = np.float32(0)
            for k in range(rows.shape[1]):
                product += rows[i, k] * rows[j, k]
            system[i, j] = product
        system[i, :i] = system[:i, i]
        system[i, i] += 1e-9
    for i in range(size):
        for j in range(size):
            factor = system[j, i] / system[i, i] if j != i else 0.0
            for k in range(i, size + 1):
                system[j, k] -= factor * system[i, k]
    return (system[:, size] / np.diag(system)).astype(np.float32)
