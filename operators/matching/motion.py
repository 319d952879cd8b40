"""What the aligned verifier reads from a track: time functions for its encoder and for comparing along an
alignment, and a few measures of the whole signature. None depends on size, place or units."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.features import Features
from mmsign.operators.matching.time_functions import bounded, has_pressure, standardised
from mmsign.operators.pen.track import PEN_TRACK
from mmsign.operators.series import TRACK_RATE_HZ, runs, sizes, slope, smooth, stretch

ENCODER_INPUTS = {"pen": 10, "radar": 5}
COMPARED_WIDTHS = {"pen": (2, 2, 1, 2, 2, 2), "radar": (1, 1, 1, 1, 1, 1)}
"""Position, velocity, speed, direction (a radar's bearing), acceleration and jerk."""
OVERALL = ("duration", "time moving or on paper", "aspect", "sharpness", "roughness", "surges")
SMOOTHING_ROWS = 1.0
"""Takes out what differs between a coarse tablet and a fine one."""
LONGEST_PAUSE_ROWS = 20
REST_ROWS = 4
"""What is left of a longer rest with the pen down."""


class Motion(NamedTuple):
    inputs: NDArray[np.float32]
    """[time, ENCODER_INPUTS], each with unit variance."""
    compared: NDArray[np.float32]
    """[time, column], in the groups of COMPARED_WIDTHS."""
    pressure: NDArray[np.float32]
    """[time, level or change], or NaN where the device has none."""
    overall: NDArray[np.float64]
    """The logarithms of OVERALL."""


def motion(features: Features) -> Motion:
    """With long pauses shortened, so it may have fewer rows than the track."""
    is_pen = features.sensor == "pen"
    without_pauses = without_long_pauses(features)
    track = bounded(without_pauses)
    place = track[:, :2] if is_pen else track[:, :1].cumsum(axis=0)
    place = smooth(place, SMOOTHING_ROWS, long_tails=True)
    velocity = np.gradient(place, axis=0)
    velocity /= np.sqrt((velocity**2).sum(axis=1).mean()) + 1e-12
    acceleration = np.gradient(velocity, axis=0)
    jerk = np.gradient(acceleration, axis=0)
    speed = np.linalg.norm(velocity, axis=1, keepdims=True)
    direction = velocity / (speed + 0.1)
    along = (acceleration * direction).sum(axis=1, keepdims=True)
    pressure = np.full((len(track), 2), np.nan, np.float32)
    if is_pen:
        down = track[:, [PEN_TRACK["pen_down"]]]
        across = acceleration[:, :1] * direction[:, 1:] - acceleration[:, 1:] * direction[:, :1]
        inputs = np.hstack(
            [standardised(np.hstack([velocity, speed, direction, acceleration, along, across])), 1 - down]
        )
        if has_pressure(track):
            level = smooth(track[:, PEN_TRACK["pressure"]] * down[:, 0], SMOOTHING_ROWS, long_tails=True)
            pressure = standardised(np.c_[level, np.gradient(level)])
    else:
        down = speed > 0.15
        inputs = standardised(np.hstack([velocity, speed, direction, acceleration, along]))
        direction = track[:, 1:]
    compared = standardised(np.hstack([place, velocity, speed, direction, acceleration, jerk]))
    acceleration_size = np.linalg.norm(acceleration, axis=1)
    seconds = len(without_pauses) / TRACK_RATE_HZ
    overall = [
        seconds,
        seconds * down.mean(),
        np.divide(*velocity.std(axis=0) + 1e-4) if is_pen else np.sqrt(speed).mean() ** 2 / speed.mean(),
        acceleration_size.mean() / speed.mean(),
        np.linalg.norm(jerk, axis=1).mean() / (acceleration_size.mean() + 1e-9),
        (np.abs(along) / (speed + 0.3)).sum(),
    ]
    return Motion(inputs.astype(np.float32), compared, pressure, np.log(np.nan_to_num(overall) + 1e-3))


def without_long_pauses(features: Features) -> NDArray[np.float32]:
    """Anyone may stop to think between two words, so how long a pause lasts beyond a moment says nothing."""
    track = features.track
    if features.sensor == "radar":
        return _shortened(track, _slow(smooth(np.abs(track[:, 0]), 2.0), 0.15), LONGEST_PAUSE_ROWS)
    track = _shortened(track, track[:, PEN_TRACK["pen_down"]] == 0, LONGEST_PAUSE_ROWS)
    resting = _slow(sizes(slope(smooth(track[:, :2], 2.0))), 0.04)
    return _shortened(track, resting & (track[:, PEN_TRACK["pen_down"]] == 1), REST_ROWS)


def _slow(speed: NDArray, share: float) -> NDArray[np.bool_]:
    """Against the mean speed along the path, which no pause dilutes."""
    return speed < share * (speed @ speed) / (speed.sum() + 1e-12)


def _shortened(track: NDArray[np.float32], paused: NDArray[np.bool_], rows: int) -> NDArray[np.float32]:
    pieces, last = [], 0
    for start, stop in runs(paused):
        if stop - start > LONGEST_PAUSE_ROWS:
            pieces += [track[last:start], stretch(track[start:stop], rows)]
            last = stop
    return np.concatenate([*pieces, track[last:]]) if pieces else track
