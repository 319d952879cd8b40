"""The time functions that alignment compares. None depends on a signature's size, place or units."""

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.features import Features
from mmsign.operators.pen.track import PEN_TRACK
from mmsign.operators.series import Doubles, doubles, stretch
from mmsign.operators.simd import kernel

LONGEST_ROWS = 2000
"""A longer track is compressed to this, never cut: alignment costs the product of two lengths."""


def plain_functions(features: Features) -> NDArray[np.float32]:
    """Velocity, direction, acceleration and, last, a pen's pressure where it has one; each with unit variance."""
    track = bounded(features.track)
    if features.sensor == "radar":
        return standardised(np.c_[track[:, 0], np.gradient(track[:, 0])])
    velocity = np.gradient(track[:, :2], axis=0)
    speed = np.hypot(*velocity.T)[:, None]
    columns = [velocity, speed, velocity / (speed + 1e-9), np.gradient(velocity, axis=0)]
    if has_pressure(track):
        columns.append(track[:, [PEN_TRACK["pressure"]]] * track[:, [PEN_TRACK["pen_down"]]])
    return standardised(np.hstack(columns))


def has_pressure(track: NDArray[np.float32]) -> bool:
    return not np.isnan(track[0, PEN_TRACK["pressure"]])


def bounded(track: NDArray[np.float32]) -> NDArray[np.float32]:
    return track if len(track) <= LONGEST_ROWS else stretch(track, LONGEST_ROWS)


def standardised(columns: NDArray) -> NDArray[np.float32]:
    """Each column with no mean and unit variance."""
    return _standardised(doubles(columns))


@kernel
def _standardised(columns: Doubles) -> NDArray[np.float32]:
    result, rows = np.empty(columns.shape, np.float32), len(columns)
    for column in range(columns.shape[1]):
        total = squares = 0.0
        for row in range(rows):
            total += columns[row, column]
        mean = total / rows
        for row in range(rows):
            squares += (columns[row, column] - mean) ** 2
        for row in range(rows):
            result[row, column] = (columns[row, column] - mean) / (np.sqrt(squares / rows) + 1e-9)
    return result
