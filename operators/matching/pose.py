"""Finds how a tablet lay: the turn, mirror image and stretch that take one pen signature onto another.

Arrays are [time, column], and their first columns are vectors of two each.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.matching.warping import Floats, path_gaps, warp_path
from mmsign.operators.simd import kernel

Path = NDArray[np.intp]
STEP_COST = 0.1
BAND = 0.25
"""No genuine signature falls so far behind its reference, and leaving out the rest halves the work."""
THINNEST = 1e-3
"""Added to each axis's share of the variance, since a straight line says nothing about the other axis."""


class Pose(NamedTuple):
    sign: float
    """Of y, which is applied first."""
    turn: complex
    distance: float
    """The mean that is left after those."""
    log_stretch: float
    """How much larger the questioned signature's own y units are than its x units. This is not undone."""


def best_pose(reference: Floats, questioned: Floats) -> Pose:
    """All columns are vectors. The first is the position and the second the velocity."""
    return Pose(*_best_pose(reference, questioned))


@kernel
def _best_pose(reference: Floats, questioned: Floats) -> tuple[float, complex, float, float]:
    columns, steps = reference.shape[1], np.arange(len(reference))
    even = np.stack((steps, steps * len(questioned) // len(reference)))
    best = (1.0, 1 + 0j, np.inf, 0.0)
    for sign in (1.0, -1.0):
        # Where the pen is at the same share of the time says enough to start from.
        guess = posed(questioned, _fitted_turn(reference, questioned, even, 2, sign), sign, columns)
        path = warp_path(reference, guess, STEP_COST, BAND)
        turn = _fitted_turn(reference, questioned, path, columns, sign)
        distance = path_gaps(reference, posed(questioned, turn, sign, columns), path, (columns,))[0]
        if distance < best[2]:
            best = (sign, turn, distance, _log_stretch(reference[:, 2:4], questioned[:, 2:4], path))
    return best


@kernel
def posed(values: Floats, turn: complex, sign: float, columns: int) -> Floats:
    """With the vectors in the first `columns` mirrored and turned."""
    result = values.copy()
    for row in range(len(values)):
        for column in range(0, columns, 2):
            vector = complex(values[row, column], sign * values[row, column + 1]) * turn
            result[row, column], result[row, column + 1] = vector.real, vector.imag
    return result


@kernel
def _fitted_turn(reference: Floats, questioned: Floats, path: Path, columns: int, sign: float) -> complex:
    """By least squares along a path."""
    product = 0j
    for step in range(path.shape[1]):
        theirs, ours = reference[path[0, step]], questioned[path[1, step]]
        for column in range(0, columns, 2):
            product += complex(theirs[column], theirs[column + 1]) * complex(ours[column], -sign * ours[column + 1])
    return product / abs(product) if abs(product) > 0 else 1 + 0j


@kernel
def _log_stretch(reference: Floats, questioned: Floats, path: Path) -> float:
    """Each questioned axis follows some direction in the reference. This compares how much larger each is than that."""
    xx = xy = yy = 0.0
    with_x, with_y, own = np.zeros(2), np.zeros(2), np.full(2, 1e-12)
    for step in range(path.shape[1]):
        x, y = reference[path[0, step]]
        xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
        for axis in range(2):
            value = questioned[path[1, step], axis]
            with_x[axis] += value * x
            with_y[axis] += value * y
            own[axis] += value * value
    xx, yy = xx + THINNEST * (xx + yy), yy + THINNEST * (xx + yy)
    along_x, along_y = yy * with_x - xy * with_y, xx * with_y - xy * with_x
    theirs = (xx * along_x**2 + 2 * xy * along_x * along_y + yy * along_y**2 + 1e-30) / (
        along_x**2 + along_y**2 + 1e-30
    )
    return float(np.log(own[1] / theirs[1] * theirs[0] / own[0]) / 2)
