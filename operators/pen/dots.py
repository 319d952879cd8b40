"""The dots at a pen signature's ends. Only the references can tell the signer's own from a stray tap."""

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


def without_end_dots(track: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """The whole track, and then the track for each way to leave out dots at its ends."""
    down = track[:, PEN_TRACK["pen_down"]] > 0.5
    down[[0, -1]] = True  # A tap of one point can fall between two rows.
    strokes = [slice(*rows) for rows in runs(down)]
    starts, inked = [stroke.start for stroke in strokes], np.where(down[:, None], track[:, :2], np.nan)
    least, most = np.fmin.reduceat(inked, starts), np.fmax.reduceat(inked, starts)
    sizes = (most - least).max(axis=1)
    main = sizes >= MAIN_STROKE * sizes.max()
    is_small = sizes < LARGEST_DOT * (most[main].max(axis=0) - least[main].min(axis=0)).max()
    is_dot = is_small & ~main
    before, after = (min(int(np.argmin(dots)), MOST_DOTS) for dots in (is_dot, is_dot[::-1]))
    whole, *trimmed = (
        track[strokes[first].start : strokes[-1 - last].stop]
        for first in range(before + 1)
        for last in range(after + 1)
    )
    return [whole, *(one for one in trimmed if len(one) >= SHORTEST_S * TRACK_RATE_HZ)]
