"""Invents a signer's stroke plan. The constants were tuned until the signatures measured like SVC2004 Task 1's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.simulation.distributions import Floats, LogNormal, Normal, Random, Uniform, correlated_noise

# Lengths are in letter heights, angles in radians, and pressures are logarithms of a share of full scale.
STROKES, FEWEST_STROKES, MOST_STROKES = LogNormal(25, 0.42), 7, 70
PRINTED_SHARE = 0.35
"""Of signers write characters of short separate strokes. The rest join their letters up."""
STROKES_BETWEEN_LIFTS = {"printed": Uniform(1.5, 4), "joined": Uniform(4, 16)}
ADVANCE = Uniform(0.12, 0.5)
"""To the right, for each stroke."""
ADVANCE_IN_AIR, ADVANCE_PRINTED = 2, 0.6
"""Factors on it."""
SLANT, BASELINE_TILT = Normal(0.25, 0.25), Normal(0.05, 0.08)
FIRST_HEIGHT = Uniform(0, 2.5)
PRINTED_ASIDE, PRINTED_HEIGHT, PRINTED_LIFT_RISE = Normal(0, 0.7), Uniform(-0.3, 2.4), 0.4
TURN_SHARE = 0.88
"""Of joined strokes go the other way than the last, up or down."""
CAPITAL_POINTS, TALL_IN_CAPITAL, TALL_ELSEWHERE = 4, 0.6, 0.22
ASCENDER, DESCENDER, DESCENDER_SHARE = 1.5, -1.3, 0.6
JOINED_HEIGHT_MISS, JOINED_ASIDE, TALL_ASIDE = Normal(0, 0.22), 0.3, 0.4
FLOURISH_SHARE, FLOURISH_ENDS = 0.4, [0.2, 1.4]
"""A closing flourish goes back under the name or on beyond it, by these shares of its width."""
FLOURISH_MISS, LAST_TOUCH = (Normal(0, 1), Normal(0, 0.8)), Normal(0, 0.6)
CURL, BEND_SPREAD, BEND_IN_AIR = Normal(0.2, 0.5), 0.9, 0.4

STROKE_S = LogNormal(0.098, 0.17)
LENGTH_EXPONENT, LEAST_LENGTH = 0.3, 0.15
"""Longer strokes take only a little longer."""
LOG_TIME_IN_AIR, LOG_TIME_ON_PAPER = Normal(0.25, 0.4), Normal(0, 0.2)
LOG_OVERLAP, OVERLAP_SPREAD = Normal(np.log(0.4), 0.12), 0.12
SKEW = Uniform(0.15, 0.35)
PRESSURE, PRESSURE_SPREAD, PRESSURE_TREND = Normal(-0.5, 0.25), 0.16, Normal(0.08, 0.1)
DOWNSTROKE_PRESSURE = Normal(0.1, 0.08)
GRIP_DEG = Normal([130, 56], [18, 7])


@dataclass(frozen=True)
class StrokePlan:
    """Overlapping arcs, each travelled with a lognormal speed profile. Each array has one value a stroke."""

    steps: NDArray[np.complex128]
    """From a stroke's start to its end, as x + iy."""
    bends: Floats
    seconds: Floats
    overlaps: Floats
    """How far a stroke's speed profile spreads, as a share of its time."""
    skews: Floats
    in_air: NDArray[np.bool_]
    pressures: Floats
    downstroke_pressure: float
    grip_deg: Floats
    """Azimuth and altitude."""


def invent_plan(random: Random) -> StrokePlan:
    strokes = int(np.clip(STROKES.draw(random), FEWEST_STROKES, MOST_STROKES))
    is_printed = random.random() < PRINTED_SHARE
    between_lifts = STROKES_BETWEEN_LIFTS["printed" if is_printed else "joined"].draw(random)
    advance, slant, curl = ADVANCE.draw(random), SLANT.draw(random), CURL.draw(random)
    points, in_air = _targets(strokes, is_printed, between_lifts, advance, random)
    steps, count = np.diff(points), len(in_air)
    steps = (steps + slant * steps.imag) * np.exp(1j * BASELINE_TILT.draw(random))
    return StrokePlan(
        steps=steps,
        bends=random.normal(curl, BEND_SPREAD, count) * np.where(in_air, BEND_IN_AIR, 1),
        seconds=own_timing(steps, in_air, random) * STROKE_S.draw(random),
        overlaps=np.exp(random.normal(LOG_OVERLAP.draw(random), OVERLAP_SPREAD, count)),
        skews=SKEW.draw(random, count),
        in_air=in_air,
        pressures=own_pressures(count, random),
        downstroke_pressure=DOWNSTROKE_PRESSURE.draw(random),
        grip_deg=GRIP_DEG.draw(random),
    )


def _targets(
    strokes: int, is_printed: bool, between_lifts: float, advance: float, random: Random
) -> tuple[list[complex], NDArray[np.bool_]]:
    """The points that the strokes join, and which strokes are made in the air."""
    points, in_air = [complex(0, FIRST_HEIGHT.draw(random))], []
    until_lift, cursor, is_rising = 1 + random.poisson(between_lifts), 0.0, False
    for _ in range(strokes):
        in_air.append(is_lift := until_lift == 0)
        until_lift = 1 + random.poisson(between_lifts - 1) if is_lift else until_lift - 1
        cursor += advance * (ADVANCE_IN_AIR if is_lift else 1) * (ADVANCE_PRINTED if is_printed else 1)
        if is_printed:
            aside, height = PRINTED_ASIDE.draw(random), PRINTED_HEIGHT.draw(random)
            points.append(complex(cursor + aside, height + (PRINTED_LIFT_RISE if is_lift else 0)))
        else:
            is_rising ^= random.random() < TURN_SHARE
            points.append(cursor + _joined_target(is_rising, len(points) < CAPITAL_POINTS, random))
    if random.random() < FLOURISH_SHARE:
        across, up = FLOURISH_MISS
        points.append(complex(cursor * random.choice(FLOURISH_ENDS) + across.draw(random), up.draw(random)))
        in_air.append(False)
    if in_air[-1]:  # A signature ends on the paper.
        points.append(points[-1] + complex(*LAST_TOUCH.draw(random, 2)))
        in_air.append(False)
    return points, np.array(in_air)


def _joined_target(is_rising: bool, in_capital: bool, random: Random) -> complex:
    is_tall = random.random() < (TALL_IN_CAPITAL if in_capital else TALL_ELSEWHERE)
    if is_rising:
        height = 1 + (ASCENDER if is_tall else 0)
    else:
        height = DESCENDER if is_tall and random.random() < DESCENDER_SHARE else 0
    height += JOINED_HEIGHT_MISS.draw(random)
    return complex(random.normal(0, JOINED_ASIDE + (TALL_ASIDE if is_tall else 0)), height)


def own_timing(steps: NDArray[np.complex128], in_air: NDArray[np.bool_], random: Random) -> Floats:
    """One hand's relative time for each stroke."""
    lengths = np.abs(steps) / np.abs(steps).mean() + LEAST_LENGTH
    mean, spread = (np.where(in_air, *both) for both in zip(LOG_TIME_IN_AIR, LOG_TIME_ON_PAPER))
    return lengths**LENGTH_EXPONENT * np.exp(random.normal(mean, spread))


def own_pressures(count: int, random: Random) -> Floats:
    level, changes = PRESSURE.draw(random), correlated_noise(count, random) * PRESSURE_SPREAD
    return level + changes + np.linspace(-1, 1, count) * PRESSURE_TREND.draw(random)
