"""The dots and small strokes at a pen signature's ends. Only earlier ones can tell the signer's own from strays."""

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.pen.track import PEN_TRACK, SHORTEST_S
from mmsign.operators.series import TRACK_RATE_HZ, Doubles, doubles, runs
from mmsign.operators.simd import kernel

LARGEST_DOT = 0.08
"""Of the signature's longer side."""
MAIN_STROKE = 0.25
"""Strokes of this share of the largest one say how large the signature is, however far off a tap lies."""
MOST_DOTS = 3
"""At each end."""
LARGEST_ADDED, MOST_ADDED = 0.3, 2
"""Of the longer side, and at both ends together. With more added than that, a signature seldom matches."""


def without_end_dots(track: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """The whole track, and then the track for each way to leave out dots at its ends."""
    strokes, sizes, side = _measured_strokes(track)
    is_dot = (sizes < LARGEST_DOT * side) & (sizes < MAIN_STROKE * sizes.max())
    return [track, *_trimmed(track, strokes, is_dot, MOST_DOTS, 2 * MOST_DOTS)]


def without_end_strokes(track: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """The track for each way to leave out small strokes at its ends, such as could be added to disguise a copy."""
    strokes, sizes, side = _measured_strokes(track)
    return _trimmed(track, strokes, (sizes < LARGEST_ADDED * side) & (sizes < sizes.max()), MOST_ADDED, MOST_ADDED)


def _measured_strokes(track: NDArray[np.float32]) -> tuple[list[list[int]], NDArray[np.float64], float]:
    """Where each stroke starts and stops, its longer side, and the signature's longer side."""
    down = track[:, PEN_TRACK["pen_down"]] > 0.5
    down[0] = down[-1] = True  # A tap of one point can fall between two rows.
    sizes, side = _longer_sides(doubles(track[:, :2]), np.array(strokes := runs(down)))
    return strokes, sizes, side


@kernel
def _longer_sides(path: Doubles, strokes: NDArray[np.intp]) -> tuple[Doubles, float]:
    least, most, sizes = np.empty(strokes.shape), np.empty(strokes.shape), np.zeros(len(strokes))
    largest = side = 0.0
    for at in range(len(strokes)):
        for axis in range(2):
            low, high = np.inf, -np.inf
            for row in range(strokes[at, 0], strokes[at, 1]):
                low, high = min(low, path[row, axis]), max(high, path[row, axis])
            least[at, axis], most[at, axis], sizes[at] = low, high, max(sizes[at], high - low)
        largest = max(largest, sizes[at])
    for axis in range(2):
        low, high = np.inf, -np.inf
        for at in range(len(strokes)):
            if sizes[at] >= MAIN_STROKE * largest:
                low, high = min(low, least[at, axis]), max(high, most[at, axis])
        side = max(side, high - low)
    return sizes, side


def _trimmed(
    track: NDArray[np.float32], strokes: list[list[int]], may_go: NDArray[np.bool_], each_end: int, in_all: int
) -> list[NDArray[np.float32]]:
    before, after = (min(int(ends.argmin()), each_end) for ends in (may_go, may_go[::-1]))
    trimmed = (
        track[strokes[first][0] : strokes[-1 - last][1]]
        for first in range(before + 1)
        for last in range(after + 1)
        if 0 < first + last <= in_all
    )
    return [one for one in trimmed if len(one) >= SHORTEST_S * TRACK_RATE_HZ]
