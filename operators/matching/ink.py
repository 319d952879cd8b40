"""A pen signature's ink: its path by distance travelled, which no change of timing alters."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.pen.dots import without_end_dots
from mmsign.operators.pen.track import PEN_TRACK
from mmsign.operators.series import cubic, doubles, evenly_to, smooth
from mmsign.operators.simd import inlined, kernel

Floats = NDArray[np.float64]
Track = NDArray[np.float32]
LONGEST_SKIP_ROWS = 5
"""A lift no longer than this is taken for points left out of a stroke."""
STEADYING_ROWS = 1.5
"""Distance is measured on a path smoothed by this much, so that jitter adds little to it."""
LEAST_INKED = 0.2
"""Where less of the path than this is on the paper, as in a row of dots, the air counts as ink too."""
EVENING_ROUNDS = 4
LEAST_SPREAD = 1e-4
"""Of the strokes' main direction, credited to the other, so that a straight line has a frame too."""


class InkPoints(NamedTuple):
    """At even distances along a path of length one."""

    path: Floats
    """[axis, point], in a frame where strokes run equally in every direction. Linear maps only turn or mirror it."""
    inked: NDArray[np.bool_]
    rows: Floats
    """When the pen was there, in rows of the track."""


def without_dots(track: Track) -> Track:
    """With no dot left at either end, so that dots added to a signature's own change nothing."""
    while len(shortest := min(without_end_dots(track), key=len)) < len(track):
        track = shortest
    return track


def written_path(track: Track) -> tuple[Floats, NDArray[np.bool_]]:
    """[row, axis], straight through the air, and which rows are on the paper."""
    path, down = doubles(track[:, :2]), track[:, PEN_TRACK["pen_down"]] > 0
    down[0] = down[-1] = True
    _straighten_lifts(path, down)
    return path, down


@kernel
def _straighten_lifts(path: Floats, down: NDArray[np.bool_]) -> None:
    """How a track is drawn through the air depends on how long the pen stayed there."""
    left = 0
    for landed in range(1, len(path)):
        if not down[landed]:
            continue
        for row in range(left + 1, landed):
            down[row] = landed - left - 1 <= LONGEST_SKIP_ROWS
            if not down[row]:
                share = (row - left) / (landed - left)
                for axis in range(2):
                    path[row, axis] = path[left, axis] + share * (path[landed, axis] - path[left, axis])
        left = landed


def ink_points(track: Track, count: int) -> InkPoints:
    """So many points of a pen's track."""
    path, down = written_path(track)
    steadied, rows = smooth(path, STEADYING_ROWS), np.arange(len(path), dtype=float)
    frame, travelled = _even_frame(steadied[1:] - steadied[:-1])
    at = np.interp(evenly_to(travelled[-1], count), travelled, rows)
    points = cubic(rows, path @ (frame / travelled[-1]), at, reach=1).T.copy()
    inked = np.interp(at, rows, down) == 1
    is_mostly_air = np.count_nonzero(inked) / count < LEAST_INKED
    return InkPoints(points - points.sum(axis=1, keepdims=True) / count, inked | is_mostly_air, at)


@kernel
def _even_frame(steps: Floats) -> tuple[Floats, Floats]:
    """The frame, and the distance travelled in it up to each row. The `steps` are put into it.

    Each round turns the strokes' main direction onto the second axis, and stretches the first to match it.
    """
    frame, travelled = np.zeros((2, 2)), np.zeros(len(steps) + 1)
    frame[0, 0] = frame[1, 1] = 1
    for _ in range(EVENING_ROUNDS):
        xx, xy, yy = _scatter(steps)
        mean, apart, angle = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy), math.atan2(2 * xy, xx - yy) / 2
        across = ((mean - apart) / (mean + apart + 1e-30) + LEAST_SPREAD) ** -0.5
        along = ((mean + apart) / (mean + apart + 1e-30) + LEAST_SPREAD) ** -0.5
        cos, sin = math.cos(angle), math.sin(angle)
        for vectors in (frame, steps):
            for row in range(len(vectors)):
                x, y = vectors[row, 0], vectors[row, 1]
                vectors[row, 0], vectors[row, 1] = across * (cos * y - sin * x), along * (cos * x + sin * y)
    for row in range(len(steps)):
        travelled[row + 1] = travelled[row] + (math.sqrt(steps[row, 0] ** 2 + steps[row, 1] ** 2) + 1e-12)
    return frame, travelled


@inlined
def _scatter(steps: Floats) -> tuple[float, float, float]:
    """Of the steps' directions, each weighted by its length."""
    xx = xy = yy = 0.0
    for row in range(len(steps)):
        x, y = steps[row, 0], steps[row, 1]
        length = math.sqrt(x * x + y * y) + 1e-30
        xx, xy, yy = xx + x * x / length, xy + x * y / length, yy + y * y / length
    return xx, xy, yy
