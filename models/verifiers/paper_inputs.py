"""The fixed-size inputs of the two papers' networks, from either sensor."""

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.features import Features
from mmsign.operators.pen.track import PEN_TRACK
from mmsign.operators.radar.doppler import MAP_RATE_HZ, MAP_VELOCITIES_M_PER_S
from mmsign.operators.series import TRACK_RATE_HZ, smooth, stretch

CANVAS_ROWS, PADDED_ROWS = 32, 80
WRITING_VELOCITIES = np.abs(MAP_VELOCITIES_M_PER_S) < 0.33
CANVAS_COLUMNS = int(WRITING_VELOCITIES.sum())
PEN_POINTS, PEN_VALUES = 512, 9
PAUSE_SHARE = 0.1
"""Of the mean row's strength. A weaker row is a pause, whose noise must not be amplified."""
VELOCITY_SMOOTHING_COLUMNS = 1.0
"""Which velocities a hand's echoes show is partly chance."""
USUAL_DURATION_S = 3.0
FULL_SCALES = {"ax": 2.0, "gx": 2000.0}
"""The paper's pen reads up to 2 g and 2,000 degrees a second."""
ASSUMED_SIDE_M = 0.04
BEARING_M_PER_RAD, FIRST_BEARING_M_PER_RAD = 0.01, 0.3
"""A radar's bearing is so coarse that at its true scale, which the first revision used, it drowns the displacement."""


def map_canvas(features: Features) -> NDArray[np.float32]:
    """[row, velocity and duration]: the time-velocity map, stretched to fill the rows, with a mean square of one.

    Each row is brought to one strength, since an echo fades and swells with no regard to who signs.
    """
    rows = _writing_map(features)
    rows = np.maximum(rows - np.median(rows), 0)  # Most cells hold only noise.
    rows = smooth(rows.T, VELOCITY_SMOOTHING_COLUMNS).T.astype(np.float32)
    strengths = rows.sum(axis=1, keepdims=True)
    canvas = stretch(rows / (strengths + PAUSE_SHARE * strengths.mean() + 1e-30), CANVAS_ROWS)
    return with_duration(canvas / (np.sqrt(np.square(canvas).mean()) + 1e-30), features)


def with_duration(resampled: NDArray, features: Features) -> NDArray[np.float32]:
    """Adds a last channel for what resampling drops: the log of the duration over the usual one."""
    log_duration = np.log(len(features.track) / TRACK_RATE_HZ / USUAL_DURATION_S)
    return np.c_[resampled, np.full(len(resampled), log_duration)].astype(np.float32)


def padded_canvas(features: Features) -> NDArray[np.float32]:
    """What MAML's first revision reads: the map in [0, 1] at the top of 8 s, or compressed to fit them."""
    rows = _writing_map(features)
    rows = stretch(rows, PADDED_ROWS) if len(rows) > PADDED_ROWS else rows
    canvas = np.zeros((PADDED_ROWS, CANVAS_COLUMNS), np.float32)
    # The floor marks the rows that belong to the signature, pauses included.
    canvas[: len(rows)] = np.maximum(rows / (rows.max() + 1e-30), 1e-3)
    return canvas


def pen_sample(features: Features, bearing_m_per_rad: float = BEARING_M_PER_RAD) -> NDArray[np.float32]:
    """[512, 9]: polar position, spherical acceleration and rotation, and pressure, all in [0, 1].

    A channel that the device lacks is zero. A radar gives its bearing and its displacement as the position.
    """
    track = features.track
    sample = np.zeros((PEN_POINTS, PEN_VALUES), np.float32)
    if features.sensor == "radar":
        position = np.c_[track[:, 1] * bearing_m_per_rad, -track[:, 0].cumsum() / TRACK_RATE_HZ]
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


def _writing_map(features: Features) -> NDArray[np.float32]:
    return (features.time_velocity if features.time_velocity is not None else _pen_map(features))[:, WRITING_VELOCITIES]


def _pen_map(features: Features) -> NDArray[np.float32]:
    """How long the pen spends at each up-down velocity in every 100 ms: what an ideal radar would show."""
    velocity = -np.gradient(features.track[:, 1]) * TRACK_RATE_HZ * ASSUMED_SIDE_M
    nearness = np.exp(-0.5 * ((velocity[:, None] - MAP_VELOCITIES_M_PER_S) / 0.015) ** 2)
    return np.add.reduceat(nearness, np.arange(0, len(velocity), TRACK_RATE_HZ // MAP_RATE_HZ)).astype(np.float32)
