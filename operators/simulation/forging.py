"""Forges a recorded signature, for signers of whom no forgery is known.

The amounts were tuned so that models score these like the real skilled forgeries of SVC2004 Task 1.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.features import Features
from mmsign.operators.pen.track import PEN_TRACK
from mmsign.operators.radar.doppler import MAP_RATE_HZ, MAP_VELOCITIES_M_PER_S
from mmsign.operators.series import TRACK_RATE_HZ, cubic, smooth
from mmsign.operators.simulation.distributions import Floats, LogNormal, Normal, Random, Uniform

CLUMSINESS = {"pen": LogNormal(0.97, 0.22), "radar": LogNormal(0.8, 0.27)}
"""One forgery's factor on the spreads of shape and rhythm below. One axis shows the same error more."""
STROKE_ROWS = 12
"""A stroke takes about an eighth of a second, and a forger's errors change from one to the next."""
SHAPE_ERROR, STROKE_SIZE_SPREAD = 0.42, 0.28
"""A stroke ends off its target by this share of a usual stroke's size, and its own size's logarithm spreads so far."""
WHOLE_SHAPE_SPREAD = 0.09
"""Of each entry of the matrix that stretches, slants and turns the whole."""
LOG_SLOWNESS, FASTEST_LOG_SLOWNESS, SLOWNESS_IN_AIR = Normal(0.23, 0.18), -0.15, 1.4
LOG_PACE_BY_WORD, LOG_PACE_BY_STROKE, LOG_PACE_HALTING = 0.12, 0.23, 0.08
WORD_ROWS, HALTING_ROWS = 60, 4
EVENNESS = Uniform(-0.05, 0.2)
"""A forger draws more than writes. At one, the pen would keep one speed along the whole line."""
PRESSURE_COPIED, PRESSURE_SPREAD, LOG_FIRMNESS = Uniform(0.4, 1), 0.15, Normal(0, 0.2)
"""The share of the pressure's course that the shape dictates, and the spread of the logarithm of the forger's own."""
GRIP_SPREAD = 2.0
"""A forger holds the pen at other angles, by so many of their standard deviations within the signature."""
JITTER_SMOOTHING_ROWS, JITTER_RUN_ROWS = 1.0, 8


def synthetic_forgery(features: Features, random: Random) -> Features:
    """This pen or radar signature as another hand might copy it: in another rhythm, less exactly, and mostly slower.

    Never try it against references that include the signature it was made from. An operator's output is left as it was.
    """
    track, is_pen, clumsiness = features.track, features.sensor == "pen", CLUMSINESS[features.sensor].draw(random)
    path, jitter = _without_jitter(track[:, :2] if is_pen else track[:, :1].cumsum(axis=0, dtype=float))
    path = _misshapen(path, clumsiness, random)
    in_air = track[:, PEN_TRACK["pen_down"]] == 0 if is_pen else np.zeros(len(track), bool)
    source = _retimed(path, in_air, clumsiness, random)
    # The device's jitter keeps its own pace, or a model would learn to know these forgeries by its slowness.
    run, within = np.divmod(np.arange(len(source)), JITTER_RUN_ROWS)
    jitter = jitter[np.minimum(source[run * JITTER_RUN_ROWS].astype(int) + within, len(track) - 1)]
    path = cubic(np.arange(len(track)), path, source, reach=1) + jitter
    forged = _resampled(track, source)
    if not is_pen:
        forged[:, 0] = np.diff(path[:, 0], prepend=path[0, 0] - track[0, 0])
        rows = features.time_velocity
        return replace(features, track=forged, time_velocity=None if rows is None else _retimed_map(rows, source))
    forged[:, :2] = (path - (path.max(axis=0) + path.min(axis=0)) / 2) / np.ptp(path, axis=0).max()
    forged[:, PEN_TRACK["pen_down"]] = ~in_air[source.round().astype(int)]
    forged[:, PEN_TRACK["pressure"]] = _pressed(forged[:, PEN_TRACK["pressure"]], random)
    for angle in (PEN_TRACK["azimuth"], PEN_TRACK["altitude"]):
        forged[:, angle] += random.normal(0, GRIP_SPREAD) * forged[:, angle].std()
    return replace(features, track=forged)


def _wander(count: int, rows: float, random: Random, columns: int = 1) -> Floats:
    """[count, columns] of smooth noise, of about unit spread, that takes a new value every so many rows."""
    knot, share = np.divmod(np.arange(count) / rows + random.random(), 1)
    knot, eased = knot.astype(int), (0.5 - 0.5 * np.cos(np.pi * share))[:, None]
    values = random.normal(size=(knot[-1] + 2, columns))
    return values[knot] * (1 - eased) + values[knot + 1] * eased


def _without_jitter(path: NDArray) -> tuple[Floats, Floats]:
    rough = path - smooth(path, JITTER_SMOOTHING_ROWS)
    jitter = rough - smooth(rough, JITTER_SMOOTHING_ROWS)
    return path - jitter, jitter


def _misshapen(path: Floats, clumsiness: float, random: Random) -> Floats:
    """The errors advance with the line, so that a hand at rest stays at rest."""
    count, axes = path.shape
    strokes = path - smooth(path, STROKE_ROWS)
    travelled = np.r_[0, np.sqrt(np.linalg.norm(np.diff(path, axis=0), axis=1)).cumsum()]
    errors = _resampled(
        _wander(count, STROKE_ROWS, random, 2 * axes), travelled * (count - 1) / (travelled[-1] + 1e-12)
    )
    misses, log_sizes = np.hsplit(clumsiness * errors, 2)
    path = path + SHAPE_ERROR * strokes.std() * misses + strokes * np.expm1(STROKE_SIZE_SPREAD * log_sizes)
    return path @ (np.eye(axes) + random.normal(0, WHOLE_SHAPE_SPREAD, (axes, axes)))


def _retimed(path: Floats, in_air: NDArray[np.bool_], clumsiness: float, random: Random) -> Floats:
    """For each row of the forgery, the place among the original's rows that it has reached."""
    speed = np.linalg.norm(np.diff(path, axis=0), axis=1)
    paces = ((LOG_PACE_BY_WORD, WORD_ROWS), (LOG_PACE_BY_STROKE, STROKE_ROWS), (LOG_PACE_HALTING, HALTING_ROWS))
    log_rows = clumsiness * sum(spread * _wander(len(speed), rows, random)[:, 0] for spread, rows in paces)
    log_rows += EVENNESS.draw(random) * np.log(speed / (speed.mean() + 1e-12) + 0.2)
    log_rows -= np.log(np.exp(log_rows).mean())
    log_rows += max(LOG_SLOWNESS.draw(random), FASTEST_LOG_SLOWNESS) * np.where(in_air[1:], SLOWNESS_IN_AIR, 1)
    reached = np.r_[0, np.exp(log_rows).cumsum()]
    return np.interp(np.linspace(0, reached[-1], round(reached[-1]) + 1), reached, np.arange(len(path)))


def _resampled(values: NDArray, source: Floats) -> NDArray:
    left = np.minimum(source.astype(int), len(values) - 2)
    share = (source - left).astype(values.dtype)[:, None]
    return values[left] * (1 - share) + values[left + 1] * share


def _pressed(pressure: NDArray[np.float32], random: Random) -> Floats:
    """A device without pressure keeps its NaNs."""
    usual, own = (
        np.abs(pressure).mean() + 1e-12,
        PRESSURE_SPREAD * _wander(len(pressure), 2 * STROKE_ROWS, random)[:, 0],
    )
    return usual * (np.abs(pressure) / usual) ** PRESSURE_COPIED.draw(random) * np.exp(own + LOG_FIRMNESS.draw(random))


def _retimed_map(rows: NDArray[np.float32], source: Floats) -> NDArray[np.float32]:
    """Each row is the original's at that moment, with its velocities scaled by the forger's pace."""
    each = TRACK_RATE_HZ // MAP_RATE_HZ
    middles = np.minimum(np.arange(0, len(source), each) + each // 2, len(source) - 1)
    taken = rows[np.minimum(source[middles] // each, len(rows) - 1).astype(int)]
    paces, velocities = np.gradient(source)[middles], MAP_VELOCITIES_M_PER_S
    return np.array([np.interp(velocities / pace, velocities, row) for row, pace in zip(taken, paces)], np.float32)
