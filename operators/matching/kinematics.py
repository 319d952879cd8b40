"""What the default verifier reads from a track. None of it depends on size or place, and `pose` undoes a turn."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.features import Features
from mmsign.operators.matching.motion import without_long_pauses
from mmsign.operators.matching.time_functions import bounded, has_pressure, standardised
from mmsign.operators.pen.track import PEN_TRACK, SLOPE_REACH_S
from mmsign.operators.series import TRACK_RATE_HZ, cubic, sizes, slope, smooth

Floats = NDArray[np.float32]
VECTORS = ("position", "jerk", "local shape", "velocity", "direction", "acceleration")
SCALARS = ("speed", "change of speed", "pressure", "change of pressure")
ENCODER_INPUTS = 6
OVERALL = ("duration", "sharpness", "roughness", "surges", "evenness")
SMOOTHING_ROWS = {"pen": 1.0, "radar": 0.6}
LOCAL_SHARE = 0.05
"""The local shape is what an average over this share of the signature leaves of the path."""
RESTING_SPEED = 0.1
"""Of the RMS speed. Slower motion has hardly any direction."""
FINE_RATE_HZ = 80
ENVELOPE_ROWS = 10.0
"""A radar's gain wavers by a tenth over about this time, as the hand's echoes interfere."""
FEWEST_ROWS = 4


class Kinematics(NamedTuple):
    vectors: Floats
    """[time, VECTORS with two columns each]. A radar's are the one axis, and the same over its local envelope."""
    scalars: Floats
    """[time, SCALARS]. A radar's bearing stands in for pressure. NaN where the device has neither."""
    inputs: Floats
    """[time, ENCODER_INPUTS], none of which changes with a turn or a mirror image."""
    overall: Floats
    """OVERALL, as logarithms."""


def kinematics(features: Features) -> Kinematics:
    """With long pauses shortened, so it may have fewer rows than the track."""
    is_pen, without_pauses = features.sensor == "pen", without_long_pauses(features)
    track = bounded(without_pauses)
    path, pressure = _pen_path(track) if is_pen else (track[:, :1].cumsum(axis=0, dtype=float), track[:, 1])
    path = smooth(path, SMOOTHING_ROWS[features.sensor])
    velocity = _unit_rms(slope(path))
    acceleration = slope(velocity)
    jerk = slope(acceleration)
    speed, acceleration_size, jerk_size = map(sizes, (velocity, acceleration, jerk))
    direction = velocity / (speed[:, None] + RESTING_SPEED)
    along = sum((acceleration * direction).T)
    local = path - smooth(path, max(round(LOCAL_SHARE * len(path)), 1))
    vectors = [path - np.ones(len(path)) @ path / len(path), jerk, local, velocity, direction, acceleration]
    if is_pen:
        across = np.abs(acceleration[:, 0] * direction[:, 1] - acceleration[:, 1] * direction[:, 0])
        inputs = [speed, np.sqrt(speed), along, across, acceleration_size, jerk_size]
    else:
        inputs = [speed, along, *(vector[:, 0] for vector in (velocity, direction, acceleration, jerk))]
        envelope = np.sqrt(smooth(speed**2, ENVELOPE_ROWS))[:, None] + RESTING_SPEED
        vectors = [np.hstack([_unit_rms(vector), _unit_rms(vector / envelope)]) for vector in vectors]
    pressure = smooth(pressure, 1.5) if np.ptp(pressure) else np.full(len(path), np.nan)
    mean_speed, mean_acceleration, mean_jerk, mean_root = np.sum(
        [speed, acceleration_size, jerk_size, np.sqrt(speed)], axis=1
    ) / len(speed)
    overall = [
        len(without_pauses) / TRACK_RATE_HZ,
        mean_acceleration / (mean_speed + 1e-9),
        mean_jerk / (mean_acceleration + 1e-9),
        (np.abs(along) / (speed + 3 * RESTING_SPEED)).sum(),
        mean_root**2 / (mean_speed + 1e-9),
    ]
    return Kinematics(
        np.concatenate([_unit_rms(vector) for vector in vectors], axis=1, dtype=np.float32),
        standardised(np.transpose([speed, along, pressure, slope(pressure)])),
        standardised(np.transpose(inputs)),
        np.log(np.array(overall, np.float32) + 1e-3),
    )


def _pen_path(track: Floats) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The path and the pressure, both drawn anew through each lift."""
    inked = down = track[:, PEN_TRACK["pen_down"]] > 0.5
    if track[0, PEN_TRACK["rate_hz"]] >= FINE_RATE_HZ:
        # A slower device misses the hook with which a stroke lands and leaves, so it must not count on a fast one.
        inner = np.convolve(down, np.ones(3), "same") == 3
        inked = inner | (down & (np.convolve(inner, np.ones(3), "same") == 0))
    rows = np.flatnonzero(inked) if inked.sum() >= FEWEST_ROWS else np.arange(len(track))
    every = np.arange(rows[0], rows[-1] + 1)
    path = cubic(rows, track[:, :2].take(rows, 0), every, reach=SLOPE_REACH_S * TRACK_RATE_HZ)
    pressure = (
        np.interp(every, rows, track[rows, PEN_TRACK["pressure"]]) if has_pressure(track) else np.zeros(len(path))
    )
    return path, pressure


def _unit_rms(vectors: NDArray) -> NDArray[np.float64]:
    return vectors * (float(np.vdot(vectors, vectors)) / len(vectors) + 1e-30) ** -0.5
