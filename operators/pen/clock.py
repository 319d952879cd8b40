"""When a pen's points were really taken. Clocks slip back, stamp points in bursts, jitter, and are rounded."""

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import PoorSignature
from mmsign.operators.series import quantile, smooth

Times = NDArray[np.float64]
LIFT_STEPS = 2.6
"""A gap of more sample steps than this is time in the air."""
EVEN_OVER_POINTS = 3.0
"""The sigma of the average that finds a stroke's even pace."""
LARGEST_SHIFT_STEPS = 0.75
"""Rounding moves a time by half a step at most. More than this is a real gap, and stays."""
CLEARLY_SMOOTHER = 0.9


def mended_clock(t: Times) -> Times:
    """Times that rise from each point to the next."""
    steps = np.diff(t)
    if not (steps > 0).any():
        raise PoorSignature("no_time", "every point has the same time")
    usual = quantile(steps[steps > 0])
    slipped = steps < 0.35 * usual
    if np.count_nonzero(slipped) / len(slipped) < 0.1:  # A clock that was set back: the device itself kept its pace.
        return t[0] + np.concatenate([[0], np.where(slipped, usual, steps).cumsum()])
    # Points that came in bursts, stamped with their burst's time, are spread up to the next burst.
    highest = np.maximum.accumulate(t)
    burst = np.r_[0, np.diff(highest) > 0].cumsum()
    starts, sizes = np.flatnonzero(np.r_[True, np.diff(burst)]), np.bincount(burst)
    room = np.minimum(np.r_[np.diff(highest[starts]), usual], 1.5 * usual)
    return highest + (np.arange(len(t)) - starts[burst]) * (room / sizes)[burst]


def evened_clock(t: Times, xy: NDArray[np.float64]) -> Times:
    """Most devices sample evenly and stamp unevenly, but some really drop points. The smoother path tells which."""
    steps = np.diff(t)
    usual = quantile(steps, 0.7)
    in_stroke = steps <= LIFT_STEPS * usual
    if np.ptp(own := steps[in_stroke]) < 0.2 * usual:
        return t
    # A weighted mean, so that a lift lends nothing to the steps around it.
    paces = smooth(steps * in_stroke, EVEN_OVER_POINTS) / np.maximum(smooth(1.0 * in_stroke, EVEN_OVER_POINTS), 1e-9)
    shifts = np.r_[0, np.where(in_stroke, paces - steps, 0).cumsum()]
    shifts -= smooth(shifts, 2 * EVEN_OVER_POINTS)
    even = t + shifts.clip(-LARGEST_SHIFT_STEPS * usual, LARGEST_SHIFT_STEPS * usual)
    if np.diff(even).min() < 0.1 * own.min():
        return t
    return even if _roughness(even, xy, in_stroke) < CLEARLY_SMOOTHER * _roughness(t, xy, in_stroke) else t


def _roughness(t: Times, xy: NDArray[np.float64], in_stroke: NDArray[np.bool_]) -> float:
    """How much the velocity changes from step to step within strokes."""
    changes = np.diff(np.diff(xy, axis=0) / np.diff(t)[:, None], axis=0)
    return float(np.hypot(*changes[in_stroke[1:] & in_stroke[:-1]].T).sum())
