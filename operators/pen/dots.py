"""The dots and small strokes at a pen signature's ends. Only earlier ones can tell the signer's own from strays."""

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.pen.track import PEN_TRACK, SHORTEST_S
from mmsign.operators.series import TRACK_RATE_HZ, runs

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
    return [track[strokes[0].start : strokes[-1].stop], *_trimmed(track, strokes, is_dot, MOST_DOTS, 2 * MOST_DOTS)]


def without_end_strokes(track: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """The track for each way to leave out small strokes at its ends, such as could be added to disguise a copy."""
    strokes, sizes, side = _measured_strokes(track)
    return _trimmed(track, strokes, (sizes < LARGEST_ADDED * side) & (sizes < sizes.max()), MOST_ADDED, MOST_ADDED)


def _measured_strokes(track: NDArray[np.float32]) -> tuple[list[slice], NDArray[np.float32], float]:
    """Each stroke's rows and longer side, and the signature's longer side."""
    down = track[:, PEN_TRACK["pen_down"]] > 0.5
    down[[0, -1]] = True  # A tap of one point can fall between two rows.
    strokes = [slice(*rows) for rows in runs(down)]
    starts, inked = [stroke.start for stroke in strokes], np.where(down[:, None], track[:, :2], np.nan)
    least, most = np.fmin.reduceat(inked, starts), np.fmax.reduceat(inked, starts)
    sizes = (most - least).max(axis=1)
    main = sizes >= MAIN_STROKE * sizes.max()
    return strokes, sizes, (most[main].max(axis=0) - least[main].min(axis=0)).max()


def _trimmed(
    track: NDArray[np.float32], strokes: list[slice], may_go: NDArray[np.bool_], each_end: int, in_all: int
) -> list[NDArray[np.float32]]:
    before, after = (min(int(np.argmin(ends)), each_end) for ends in (may_go, may_go[::-1]))
    trimmed = (
        track[strokes[first].start : strokes[-1 - last].stop]
        for first in range(before + 1)
        for last in range(after + 1)
        if 0 < first + last <= in_all
    )
    return [one for one in trimmed if len(one) >= SHORTEST_S * TRACK_RATE_HZ]
