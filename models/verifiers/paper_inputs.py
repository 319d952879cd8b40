"""The fixed-size inputs of the two papers' networks, from either sensor."""

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.features import Features
from mmsign.operators.pen.track import PEN_TRACK
from mmsign.operators.radar.doppler import MAP_RATE_HZ, MAP_VELOCITIES_M_PER_S
from mmsign.operators.series import TRACK_RATE_HZ, stretch

CANVAS_ROWS = 80
WRITING_VELOCITIES = np.abs(MAP_VELOCITIES_M_PER_S) < 0.33
CANVAS_COLUMNS = int(WRITING_VELOCITIES.sum())
PEN_POINTS, PEN_VALUES = 512, 9
FULL_SCALES = {"ax": 2.0, "gx": 2000.0}
"""The paper's pen reads up to 2 g and 2,000 degrees a second."""
ASSUMED_SIDE_M = 0.04


def map_canvas(features: Features) -> NDArray[np.float32]:
    """The time-velocity map scaled to [0, 1], at the top of an 8 s canvas. A longer one is compressed to fit."""
    rows = (features.time_velocity if features.time_velocity is not None else _pen_map(features))[:, WRITING_VELOCITIES]
    rows = stretch(rows, CANVAS_ROWS) if len(rows) > CANVAS_ROWS else rows
    canvas = np.zeros((CANVAS_ROWS, CANVAS_COLUMNS), np.float32)
    # The floor marks the rows that belong to the signature, pauses included.
    canvas[: len(rows)] = np.maximum(rows / (rows.max() + 1e-30), 1e-3)
    return canvas


def pen_sample(features: Features) -> NDArray[np.float32]:
    """[512, 9]: polar position, spherical acceleration and rotation, and pressure, all in [0, 1].

    A channel that the device lacks is zero. A radar gives its bearing and its displacement as the position.
    """
    track = features.track
    sample = np.zeros((PEN_POINTS, PEN_VALUES), np.float32)
    if features.sensor == "radar":
        position = np.c_[track[:, 1] * 0.3, -track[:, 0].cumsum() / TRACK_RATE_HZ]
    else:
        position = track[:, :2]
        for at, (first, full_scale) in zip((2, 5), FULL_SCALES.items()):
            x, y, z = stretch(np.nan_to_num(track[:, PEN_TRACK[first] : PEN_TRACK[first] + 3]), PEN_POINTS).T
            if (size := np.sqrt(x * x + y * y + z * z)).any():
                polar = np.arccos(np.clip(z / (size + 1e-9), -1, 1))
                sample[:, at : at + 3] = np.c_[np.minimum(size / full_scale, 1), _turns(x, y), polar / np.pi]
        pressure = np.nan_to_num(track[:, PEN_TRACK["pressure"]], nan=1) * track[:, PEN_TRACK["pen_down"]]
        sample[:, 8] = stretch(pressure / (np.abs(pressure).max() + 1e-9), PEN_POINTS).clip(0)
    x, y = stretch(position - position.mean(axis=0), PEN_POINTS).T
    sample[:, :2] = np.c_[np.hypot(x, y) / (np.hypot(x, y).max() + 1e-9), _turns(x, y)]
    return sample


def _turns(x: NDArray, y: NDArray) -> NDArray:
    return np.arctan2(y, x) / (2 * np.pi) + 0.5


def _pen_map(features: Features) -> NDArray[np.float32]:
    """How long the pen spends at each up-down velocity in every 100 ms: what an ideal radar would show."""
    velocity = -np.gradient(features.track[:, 1]) * TRACK_RATE_HZ * ASSUMED_SIDE_M
    nearness = np.exp(-0.5 * ((velocity[:, None] - MAP_VELOCITIES_M_PER_S) / 0.015) ** 2)
    return np.add.reduceat(nearness, np.arange(0, len(velocity), TRACK_RATE_HZ // MAP_RATE_HZ)).astype(np.float32)
