"""Adds to the turns between joined frames the whole circles that make the likeliest motion."""

import numpy as np
from numba import prange

from mmsign.formats.radar.profile import RadarProfile
from mmsign.operators.device import array_module
from mmsign.operators.portable import Array, portable, sort_between

MOST_CIRCLES = 2
"""That a gap may hide, either way. Two are 0.4 m/s at 77 GHz and 100 frames a second."""
USUAL_SPEED_M_PER_S, USUAL_ACCELERATION_M_PER_S2 = 0.15, 4.0
"""Of a writing hand. A motion costs the square of its own, in these units."""
LEAST_DOUBT_M_PER_S = 0.04
"""By which the speed within a frame may differ from that across the gap beside it, however clear the echo."""


def unwrap_gaps(
    turns: Array, lengths: Array, times: Array, each: int, within: Array | None, lag_s: float, profile: RadarProfile
) -> None:
    """Changes every `each`th of the [capture, span] turns between a capture's `lengths` moments.

    `within` is [capture, frame]: what each of the radar's frames carries over `lag_s`. It is noisy, but unambiguous.
    """
    xp, metres_a_radian = array_module(turns), profile.wavelength_m / (4 * np.pi)
    shape = (len(turns), turns.shape[1] // each, 2 * MOST_CIRCLES + 1)
    hints, trusts = xp.zeros(shape[:2], np.float64), xp.zeros(len(turns), np.float64)
    if within is not None:
        _hint_speeds(within, lengths, each, metres_a_radian / lag_s, xp.empty(hints.size, np.float64), hints, trusts)
    speeds, costs, came_from = xp.empty(shape, np.float64), xp.empty(shape, np.float64), xp.empty(shape, np.intp)
    _price_choices(turns, lengths, times, each, metres_a_radian, hints, trusts, speeds, costs)
    _choose_smoothest(speeds, costs, came_from, lengths, times, each, turns)


@portable
def _hint_speeds(
    within: Array, lengths: Array, each: int, scale: float, bends: Array, hints: Array, trusts: Array
) -> None:
    """The speed in the frames on either side of each gap, and one over how far it may be off."""
    for capture in prange(len(hints)):
        gaps, start = lengths[capture] // each - 1, capture * hints.shape[1]
        for gap in range(gaps):
            carried = within[capture, gap] + within[capture, gap + 1]
            hints[capture, gap] = np.arctan2(carried.imag, carried.real) * scale
        for gap in range(gaps - 2):
            bends[start + gap] = abs(hints[capture, gap] - 2 * hints[capture, gap + 1] + hints[capture, gap + 2])
        sort_between(bends, start, start + gaps - 2)
        median = (bends[start + (gaps - 3) // 2] + bends[start + (gaps - 2) // 2]) / 2
        trusts[capture] = 1 / (LEAST_DOUBT_M_PER_S + median)


@portable
def _price_choices(
    turns: Array,
    lengths: Array,
    times: Array,
    each: int,
    metres_a_radian: float,
    hints: Array,
    trusts: Array,
    speeds: Array,
    costs: Array,
) -> None:
    captures, gaps, choices = speeds.shape
    for capture in prange(captures):
        for gap in prange(gaps):
            at = (gap + 1) * each - 1
            for choice in range(choices if at < lengths[capture] - 1 else 0):
                turn = turns[capture, at] + 2 * np.pi * (choice - MOST_CIRCLES)
                speed = turn * metres_a_radian / (times[at + 1] - times[at])
                haste, surprise = speed / USUAL_SPEED_M_PER_S, (speed - hints[capture, gap]) * trusts[capture]
                speeds[capture, gap, choice], costs[capture, gap, choice] = speed, haste * haste + surprise * surprise


@portable
def _choose_smoothest(
    speeds: Array, totals: Array, came_from: Array, lengths: Array, times: Array, each: int, turns: Array
) -> None:
    """Viterbi: the choices with the least sum of costs and of squared accelerations. `totals` begins as the costs."""
    captures, _, choices = speeds.shape
    for capture in prange(captures):
        spans = lengths[capture] - 1
        gaps, usual_change = spans // each, USUAL_ACCELERATION_M_PER_S2 * each * (times[spans] - times[0]) / spans
        for gap in range(1, gaps):
            for choice in range(choices):
                least = 0.0
                for earlier in range(choices):
                    change = (speeds[capture, gap, choice] - speeds[capture, gap - 1, earlier]) / usual_change
                    total = totals[capture, gap - 1, earlier] + change * change
                    if earlier == 0 or total < least:
                        least, came_from[capture, gap, choice] = total, earlier
                totals[capture, gap, choice] += least
        chosen = 0
        for choice in range(choices):
            if totals[capture, gaps - 1, choice] < totals[capture, gaps - 1, chosen]:
                chosen = choice
        for gap in range(gaps - 1, -1, -1):
            turns[capture, (gap + 1) * each - 1] += 2 * np.pi * (chosen - MOST_CIRCLES)
            chosen = came_from[capture, gap, chosen] if gap else chosen
