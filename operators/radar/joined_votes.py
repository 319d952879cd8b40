"""Finds the nearest mover in joined frames.

The range stage knows a mover by how its phase carries over from chirp to chirp, and across the gaps of a joined
frame it does not. So here a mover is known by its power over the noise.
"""

import numpy as np
from numba import prange
from numpy.typing import NDArray

from mmsign.operators.device import array_module
from mmsign.operators.portable import Array, portable, power_of, sort_between, table
from mmsign.operators.radar.joining import Joining
from mmsign.operators.radar.range_plan import LOST, MOVING_OVER_STATIC, NO_PEAK, PEAK_OVER_STRONGEST, RangeBlock

QUIET_SHARE = 0.25
"""At least this share of the near bins holds only noise."""
OVER_NOISE = 6
"""Noise alone stays well under this, even in eight chirps of one receiver."""


def vote_as_joined(block: RangeBlock, joining: Joining, first_peak_bin: int) -> None:
    """Replaces the block's votes and turns. Every loop of a frame votes for the first peak of its moving power."""
    xp = array_module(block.near)
    moving, still = (xp.empty(block.turns.shape, np.float64) for _ in range(2))
    loops_a_moment = joining.packed.frame_period_s / len(joining.times_s) / joining.source.loop_s
    _measure(block.near, block.votes, table(xp, _first_loops, joining), loops_a_moment, moving, still, block.turns)
    _vote(moving, still, first_peak_bin, xp.empty(moving.size, np.float64), block.votes)


def _first_loops(joining: Joining) -> NDArray[np.intp]:
    """Of each moment, and then the end of the last."""
    return np.r_[0, np.count_nonzero(joining.averaging, axis=0).cumsum()]


@portable
def _measure(
    near: Array, votes: Array, first_loops: Array, loops_a_moment: float, moving: Array, still: Array, turns: Array
) -> None:
    frames, channels, bins, loops = near.shape
    moments = len(first_loops) - 1
    for frame in prange(frames):
        for k in prange(bins):
            moving_power, static_power, carried = 0.0, 0.0, 0j
            for channel in range(channels):
                total, intact, before = 0j, 0, 0j
                for loop in range(loops):
                    if votes[frame, loop] != LOST:
                        total, intact = total + near[frame, channel, k, loop], intact + 1
                static = total * (1 / max(intact, 1))
                static_power += power_of(static)
                for moment in range(moments):
                    now = 0j
                    for loop in range(first_loops[moment], first_loops[moment + 1]):
                        if votes[frame, loop] != LOST:
                            now += near[frame, channel, k, loop] - static
                    now *= 1 / (first_loops[moment + 1] - first_loops[moment])
                    moving_power, carried, before = (
                        moving_power + power_of(now),
                        carried + now * before.conjugate(),
                        now,
                    )
            moving[frame, k], still[frame, k] = moving_power / (channels * moments), static_power / channels
            turns[frame, k] = np.arctan2(carried.imag, carried.real) / loops_a_moment


@portable
def _vote(moving: Array, still: Array, first_bin: int, ordered: Array, votes: Array) -> None:
    frames, bins = moving.shape
    for frame in prange(frames):
        start, first = frame * bins, NO_PEAK
        for k in range(bins):
            ordered[start + k] = moving[frame, k]
        sort_between(ordered, start, start + bins)
        quiet, strongest = ordered[start + int(QUIET_SHARE * bins)], ordered[start + bins - 1]
        for k in range(bins - 2, first_bin - 1, -1):
            least = max(OVER_NOISE * (quiet + MOVING_OVER_STATIC * still[frame, k]), PEAK_OVER_STRONGEST * strongest)
            if moving[frame, k] > least and moving[frame, k - 1] <= moving[frame, k] > moving[frame, k + 1]:
                first = k
        for loop in range(votes.shape[1]):
            if votes[frame, loop] != LOST:
                votes[frame, loop] = first
