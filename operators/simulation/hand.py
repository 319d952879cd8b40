"""A hand carries out a stroke plan, after the sigma-lognormal model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from mmsign.operators.simulation.distributions import Floats, Random
from mmsign.operators.simulation.habits import StrokePlan

RATE_HZ = 200
RIPPLE_TONES = 8
SURGE_HZ, MOST_HALTING = (2.5, 9), 0.5
"""A hand that is guided by eye advances in small surges."""
LONGEST_SPREAD = 2.5
"""A stroke's speed profile spreads as if it took at most so many usual strokes' time. The rest is a pause."""
LEAST_BEND_RAD, MOST_BEND_RAD = 1e-3, 4
TREMOR_HZ, TREMOR, TREMOR_BY_HALTING = (6, 14), 0.005, 3
"""In letter heights; a halting hand trembles more."""
PRESSURE_RIPPLE_HZ, PRESSURE_RIPPLE = (3, 12), 0.025
TOUCHING_DOWN = np.hanning(21) / 10
"""Weights over the 0.1 s in which a pen meets or leaves the paper."""
LEAN_DEG = ((-14, 20, 1.5), (-5, -18, 1))
"""How azimuth and altitude follow x and y across the signature, and how much they wobble."""
WOBBLE_HZ = (0.3, 4)


class PenMotion(NamedTuple):
    """At RATE_HZ."""

    path: NDArray[np.complex128]
    """The tip, as x + iy. The longer side is one."""
    pressure: Floats
    """Up to one, and zero in the air."""
    angles_deg: Floats
    """[time, azimuth or altitude]."""


def perform(plan: StrokePlan, halting: float, random: Random) -> PenMotion:
    edges = np.r_[0, plan.seconds.cumsum()]
    count, middles = int(edges[-1] * RATE_HZ), edges[:-1] + plan.seconds / 2

    def ripple(band_hz: tuple[float, float]) -> Floats:
        """Unit noise within a band."""
        turns = np.arange(count)[:, None] / RATE_HZ * random.uniform(*band_hz, RIPPLE_TONES) + random.random(
            RIPPLE_TONES
        )
        return np.sin(2 * np.pi * turns).sum(axis=1) / np.sqrt(RIPPLE_TONES / 2)

    clock = np.exp(min(halting, MOST_HALTING) * ripple(SURGE_HZ)).cumsum()
    clock *= edges[-1] / clock[-1]
    median = plan.overlaps * np.minimum(plan.seconds, LONGEST_SPREAD * np.median(plan.seconds)) / plan.skews
    since = clock[:, None] - (middles - median)
    done = ndtr(np.log(np.maximum(since, 1e-9) / median) / plan.skews)
    bends = np.where(
        np.abs(plan.bends) < LEAST_BEND_RAD, LEAST_BEND_RAD, plan.bends.clip(-MOST_BEND_RAD, MOST_BEND_RAD)
    )
    path = (plan.steps * np.expm1(1j * bends * done) / np.expm1(1j * bends)).sum(axis=1)
    path += TREMOR * (1 + TREMOR_BY_HALTING * halting) * (ripple(TREMOR_HZ) + 1j * ripple(TREMOR_HZ))
    down = ~plan.in_air[np.minimum(np.searchsorted(edges, clock) - 1, len(plan.steps) - 1)]
    rise = np.gradient(path.imag)
    level = np.interp(clock, middles, plan.pressures) + PRESSURE_RIPPLE * ripple(PRESSURE_RIPPLE_HZ)
    contact = np.convolve(down, TOUCHING_DOWN, "same")
    pressure = np.exp(level - plan.downstroke_pressure * np.tanh(rise / rise.std())) * contact**2 * down
    path = (path - path.mean()) / max(np.ptp(path.real), np.ptp(path.imag))
    lean = [by_x * path.real + by_y * path.imag + wobble * ripple(WOBBLE_HZ) for by_x, by_y, wobble in LEAN_DEG]
    return PenMotion(path, np.minimum(pressure, 1), plan.grip_deg + np.column_stack(lean))
