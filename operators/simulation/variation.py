"""How a stroke plan changes: from one signing to the next, by a slip, and in a forger's hand.

An `amount` of one is a usual signer's variation. The spreads are standard deviations at that amount.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.simulation.distributions import Normal, Random, Uniform, correlated_noise
from mmsign.operators.simulation.habits import GRIP_DEG, LOG_OVERLAP, SKEW, StrokePlan, own_pressures, own_timing

MISS, MISS_BY_LENGTH, LAST_MISS = 0.04, 0.045, 2.5
"""How far a stroke ends off its target: in letter heights, as a share of its length, and a factor for the last."""
MISS_CORRECTED = 0.8
"""The next stroke makes good this share of a miss, as the eye keeps the writing on its line."""
LOG_SIZE_SPREAD, BEND_SPREAD, LOG_OVERLAP_SPREAD = 0.06, 0.2, 0.07
WIDTH_SHEAR_TURN_SPREADS = np.array([0.06, 0.04, 0.025])
LOG_PACE_WHOLE, LOG_PACE_LOCAL, LOG_PACE_IN_AIR, LOG_PACE_ON_PAPER = 0.05, 0.04, 0.17, 0.06
PRESSURE_SPREAD, GRIP_SPREAD_DEG = 0.07, [4, 2]

SLIPPED_LIFTS = (0.12, 0.012)
"""The shares of lifts that are left out, and of strokes that become one."""
PAUSE_SHARE, MEAN_PAUSE_S = 0.03, 0.3
MISCOUNT_SHARE, MISCOUNT_FROM_STROKES = 0.3, 10
"""Of longer signatures have a pair of strokes too few or too many."""

HALTING = Uniform(0.03, 0.13)
"""How unevenly a hand advances: the spread of the logarithm of its pace."""
HALTING_BY_SLOWNESS = 0.15
FORGED_LIFTS = (0.08, 0.015)
FASTEST_LOG_SLOWNESS, SLOWNESS_IN_AIR = -0.3, 1.4
UNEVEN_SLOWNESS, LEAST_UNEVEN = 0.3, 0.1
PRESSURE_COPIED = Uniform(0, 0.9)
"""The share of the signer's pressure that a forger has too, since the shape dictates it and the ink shows it."""
FORGER_OVERLAP_SPREAD, FORGER_DOWNSTROKE_PRESSURE = 0.2, Normal(0.08, 0.08)


class Skill(NamedTuple):
    timing_copied: Uniform
    """The share of the signer's rhythm. The shape alone dictates some of it."""
    log_slowness: Normal
    shape_error: Uniform
    """As an `amount`."""


SKILLS = {
    "skilled": Skill(Uniform(0, 0.5), Normal(0.23, 0.22), Uniform(1.5, 2.85)),
    "imitative": Skill(Uniform(0.4, 0.85), Normal(0.1, 0.17), Uniform(1.0, 2.4)),
}


def varied(plan: StrokePlan, random: Random, amount: float) -> StrokePlan:
    count = len(plan.steps)
    pace = random.normal(0, LOG_PACE_WHOLE) + LOG_PACE_LOCAL * correlated_noise(count, random)
    pace += random.normal(0, np.where(plan.in_air, LOG_PACE_IN_AIR, LOG_PACE_ON_PAPER))
    reshaped = _reshaped(plan, random, amount)
    pressed = random.normal(0, PRESSURE_SPREAD) + PRESSURE_SPREAD * correlated_noise(count, random)
    return replace(
        reshaped,
        seconds=plan.seconds * np.exp(amount * pace),
        pressures=plan.pressures + amount * pressed,
        grip_deg=plan.grip_deg + amount * random.normal(0, GRIP_SPREAD_DEG),
    )


def forged(plan: StrokePlan, random: Random, skill: Skill) -> tuple[StrokePlan, float]:
    """A forger's plan for this signature, and how haltingly they write it."""
    count = len(plan.steps)
    own = own_timing(plan.steps, plan.in_air, random)
    copied, slowness = skill.timing_copied.draw(random), max(skill.log_slowness.draw(random), FASTEST_LOG_SLOWNESS)
    rhythm = plan.seconds**copied * (own * plan.seconds.sum() / own.sum()) ** (1 - copied)
    in_air = _changed_lifts(plan, random, *FORGED_LIFTS)
    reshaped = _reshaped(plan, random, skill.shape_error.draw(random))
    uneven = max(slowness, LEAST_UNEVEN) * UNEVEN_SLOWNESS * correlated_noise(count, random)
    copy = replace(
        reshaped,
        seconds=rhythm * np.exp(slowness * np.where(in_air, SLOWNESS_IN_AIR, 1) + uneven),
        in_air=in_air,
        # How strokes swell and blend is a habit of the hand, which the ink hardly shows.
        skews=SKEW.draw(random, count),
        overlaps=np.sqrt(plan.overlaps * np.exp(random.normal(LOG_OVERLAP.draw(random), FORGER_OVERLAP_SPREAD, count))),
        pressures=own_pressures(count, random),
        downstroke_pressure=FORGER_DOWNSTROKE_PRESSURE.draw(random),
        grip_deg=GRIP_DEG.draw(random),
    )
    halting, pressed = (
        HALTING.draw(random) + HALTING_BY_SLOWNESS * max(slowness, 0) * random.random(),
        PRESSURE_COPIED.draw(random),
    )
    return replace(copy, pressures=pressed * plan.pressures + (1 - pressed) * copy.pressures), halting


def with_slips(plan: StrokePlan, random: Random) -> StrokePlan:
    """What happens to anyone now and then: a lift left out or added, a pause, a stroke too few or too many."""
    count = len(plan.steps)
    in_air = _changed_lifts(plan, random, *SLIPPED_LIFTS)
    is_pause = plan.in_air & (random.random(count) < PAUSE_SHARE)
    seconds = plan.seconds + np.where(is_pause, random.exponential(MEAN_PAUSE_S, count), 0)
    order = np.arange(count)
    if count > MISCOUNT_FROM_STROKES and random.random() < MISCOUNT_SHARE:
        at = int(random.integers(1, count - 3))
        order = np.r_[order[:at], order[at + 2 :]] if random.random() < 0.5 else np.r_[order[: at + 2], order[at:]]
    plan = replace(plan, in_air=in_air, seconds=seconds)
    return replace(plan, **{name: rows[order] for name, rows in vars(plan).items() if np.shape(rows) == (count,)})


def _changed_lifts(plan: StrokePlan, random: Random, dropped: float, added: float) -> NDArray[np.bool_]:
    in_air = plan.in_air.copy()
    in_air[1:-1] ^= random.random(len(in_air) - 2) < np.where(plan.in_air[1:-1], dropped, added)
    return in_air


def _reshaped(plan: StrokePlan, random: Random, amount: float) -> StrokePlan:
    count = len(plan.steps)
    misses = (random.normal(size=count) + 1j * random.normal(size=count)) * (MISS + MISS_BY_LENGTH * np.abs(plan.steps))
    misses[-1] *= LAST_MISS
    misses[1:] -= MISS_CORRECTED * misses[:-1].copy()
    steps = plan.steps * np.exp(LOG_SIZE_SPREAD * amount * correlated_noise(count, random)) + amount * misses
    wide, shear, turn = random.normal(0, amount * WIDTH_SHEAR_TURN_SPREADS)
    return replace(
        plan,
        steps=(steps.real * np.exp(wide) + shear * steps.imag + 1j * steps.imag) * np.exp(1j * turn),
        bends=plan.bends + random.normal(0, BEND_SPREAD * amount, count),
        overlaps=plan.overlaps * np.exp(random.normal(0, LOG_OVERLAP_SPREAD * amount, count)),
    )
