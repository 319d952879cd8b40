"""A pen signature's ink: its path by distance travelled, which no change of timing alters."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.pen.dots import without_end_dots
from mmsign.operators.pen.track import PEN_TRACK
from mmsign.operators.series import cubic, runs, smooth
from mmsign.operators.simd import kernel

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
    path, down = track[:, :2].astype(float), track[:, PEN_TRACK["pen_down"]] > 0
    down[[0, -1]] = True
    for start, stop in runs(~down):
        down[start:stop] = stop - start <= LONGEST_SKIP_ROWS
    rows = np.arange(len(path))
    # How a track is drawn through the air depends on how long the pen stayed there.
    return np.column_stack([np.interp(rows, rows[down], axis) for axis in path[down].T]), down


def ink_points(track: Track, count: int) -> InkPoints:
    """So many points of a pen's track."""
    path, down = written_path(track)
    steps, rows = np.diff(smooth(path, STEADYING_ROWS), axis=0), np.arange(len(path))
    frame = _even_frame(steps)
    travelled = np.append(0, (np.hypot(*(steps @ frame).T) + 1e-12).cumsum())
    at = np.interp(np.linspace(0, travelled[-1], count), travelled, rows)
    points = cubic(rows, path @ frame / travelled[-1], at, reach=1)
    inked = np.interp(at, rows, down) == 1
    return InkPoints((points - points.mean(axis=0)).T, inked | (inked.mean() < LEAST_INKED), at)


def _even_frame(steps: Floats) -> Floats:
    """Each round turns the strokes' main direction onto the second axis, and stretches the first to match it."""
    frame = np.eye(2)
    for _ in range(EVENING_ROUNDS):
        xx, xy, yy = _scatter(steps @ frame)
        # The eigenvalues and axes in closed form, since `eigh` on two by two is mostly overhead.
        mean, apart, angle = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy), math.atan2(2 * xy, xx - yy) / 2
        across, along = (
            (spread / (mean + apart + 1e-30) + LEAST_SPREAD) ** -0.5 for spread in (mean - apart, mean + apart)
        )
        cos, sin = math.cos(angle), math.sin(angle)
        frame = frame @ np.array([[-sin * across, cos * along], [cos * across, sin * along]])
    return frame


@kernel
def _scatter(steps: Floats) -> tuple[float, float, float]:
    """Of the steps' directions, each weighted by its length."""
    xx = xy = yy = 0.0
    for row in range(len(steps)):
        x, y = steps[row, 0], steps[row, 1]
        length = math.sqrt(x * x + y * y) + 1e-30
        xx, xy, yy = xx + x * x / length, xy + x * y / length, yy + y * y / length
    return xx, xy, yy
