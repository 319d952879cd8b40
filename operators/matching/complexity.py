"""Refuses a mark so plain that anybody could make it."""

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import PoorSignature
from mmsign.operators.features import Features
from mmsign.operators.matching.ink import STEADYING_ROWS, without_dots, written_path
from mmsign.operators.series import TRACK_RATE_HZ, smooth
from mmsign.operators.simd import kernel

FEWEST_STROKES = {"pen": 6, "radar": 5}
"""A dash, a tick, a circle or a cross has four at most. SVC2004 Task 1's have eight or more; six by radar."""
DIRECTIONS = 12
LEAST_STROKE = 0.05
"""Of the extent in its direction."""
WOBBLE_OF_LONGER_SIDE, WOBBLE_M = 0.02, 5e-4
"""What a hand strays from a dash, by pen and by radar, is no stroke."""


def stroke_count(features: Features) -> int:
    """How often the hand goes to and fro: for a pen, along the direction in which it does so most."""
    if features.sensor == "pen":
        angles = np.pi * np.arange(DIRECTIONS) / DIRECTIONS
        path = smooth(written_path(without_dots(features.track))[0], STEADYING_ROWS)
        positions = np.c_[np.cos(angles), np.sin(angles)] @ path.T
        extents = np.ptp(positions, axis=1)
        wobble = WOBBLE_OF_LONGER_SIDE * extents.max()
    else:
        positions = features.track[:, :1].T.cumsum(axis=1) / TRACK_RATE_HZ
        extents, wobble = np.ptp(positions, axis=1), WOBBLE_M
    least = np.maximum(LEAST_STROKE * extents, wobble)
    return max(map(_runs, np.ascontiguousarray(positions, float), least.tolist()))


def require_protectable(name: str, features: Features) -> None:
    """Raises PoorSignature for a dash, a tick, a circle, a cross and their like."""
    if (count := stroke_count(features)) < (fewest := FEWEST_STROKES[features.sensor]):
        seen = " towards and away from the radar" if features.sensor == "radar" else ""
        raise PoorSignature(
            "too_simple",
            f"{name} is so simple that a stranger could make it: it has {count} of the {fewest} strokes{seen} "
            "that a reference needs; sign with the full name",
        )


@kernel
def _runs(positions: NDArray[np.float64], least: float) -> int:
    """The rises and falls by more than `least`."""
    count, heading, lowest, highest = 0, 0, positions[0], positions[0]
    for position in positions:
        lowest, highest = min(lowest, position), max(highest, position)
        if heading <= 0 and position - lowest > least:
            count, heading, highest = count + 1, 1, position
        elif heading >= 0 and highest - position > least:
            count, heading, lowest = count + 1, -1, position
    return count
