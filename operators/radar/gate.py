"""Follows the hand from frame to frame, and keeps only the range bins around it."""

from types import ModuleType
from typing import NamedTuple

import numpy as np
from numba import prange
from numpy.typing import NDArray

from mmsign.operators.portable import Array, portable, table
from mmsign.operators.radar.joined_votes import vote_as_joined
from mmsign.operators.radar.range_plan import LOST, NO_PEAK, RangeBlock, RangePlan

USUAL_HAND_M = 0.3
"""Where the gate waits for a first hand."""
FASTER_THAN_TORSO_M_PER_S = 0.045
"""Where a torso may be, only a mover this fast counts as a hand; breathing and sway stay under half of it."""
VOTES_FOR_A_HAND = 0.25


class GatedBlock(NamedTuple):
    """On the device that gated it."""

    samples: Array
    """complex64 [frame, channel, bin, loop], each frame around its own centre."""
    centres: Array
    """[frame]."""
    seen: Array
    """[frame]: the hand's mean voted bin, or NaN."""
    windows: Array
    """[frame, 2]: the least and greatest bin voted for the hand."""
    lost: Array
    """[frame, loop]."""
    lost_loops: Array
    """[frame]: how many."""
    clipped_loops: Array

    @staticmethod
    def empty(plan: RangePlan, frames: int, xp: ModuleType = np) -> "GatedBlock":
        channels, loops = plan.profile.channels, plan.profile.loops
        return GatedBlock(
            samples=xp.empty((frames, channels, 2 * plan.gate_half + 1, loops), np.complex64),
            centres=xp.empty(frames, np.intp),
            seen=xp.empty(frames, np.float64),
            windows=xp.empty((frames, 2), np.intp),
            lost=xp.empty((frames, loops), bool),
            lost_loops=xp.empty(frames, np.intp),
            clipped_loops=xp.empty(frames, np.intp),
        )

    def frames(self, first: int, stop: int) -> "GatedBlock":
        return GatedBlock(*(values[first:stop] for values in self))


class Gate:
    """Stays where it is while no hand is seen, so a pause does not hand it to the torso."""

    def __init__(self, plan: RangePlan, xp: ModuleType = np, captures: int = 1) -> None:
        self._plan, self._xp = plan, xp
        self._waiting = min(max(round(USUAL_HAND_M / plan.bin_m), plan.gate_half), plan.bins - 1 - plan.gate_half)
        self._held = xp.zeros(captures, np.intp)

    def __call__(self, block: RangeBlock, edges: Array, into: GatedBlock | None = None) -> GatedBlock:
        """`edges` says where in the block each capture's next frames lie."""
        plan, xp, (frames, bins) = self._plan, self._xp, block.turns.shape
        if plan.joining:
            vote_as_joined(block, plan.joining, plan.first_peak_bin)
        counts, medians = xp.empty((frames, bins), np.intp), xp.empty(frames, np.intp)
        gated = into or GatedBlock.empty(plan, frames, xp)
        faults = gated.lost, gated.lost_loops, gated.clipped_loops
        _count(block.votes, block.clipped, block.turns, table(xp, _least_turns, plan), counts, medians, *faults)
        rules = self._waiting, plan.gate_half, plan.gate_half - plan.settings.window_half_bins
        _follow(counts, medians, edges, *rules, self._held, gated.centres, gated.seen, gated.windows)
        _cut(block.near.view(np.float32), gated.centres, gated.samples.view(np.float32))
        return gated


def _least_turns(plan: RangePlan) -> NDArray[np.float64]:
    """For each bin, the phase step that a mover there must exceed to be the hand."""
    distances_m = np.arange(plan.bins) * plan.bin_m
    fast = np.pi * FASTER_THAN_TORSO_M_PER_S / plan.profile.max_velocity_m_per_s
    return np.select(
        [distances_m > plan.settings.reach_m, distances_m > plan.settings.torso_from_m], [np.inf, fast], -1
    )


@portable
def _count(
    votes: Array,
    clipped: Array,
    turns: Array,
    least_turns: Array,
    counts: Array,
    medians: Array,
    lost: Array,
    lost_loops: Array,
    clipped_loops: Array,
) -> None:
    """Each frame's votes for what may be the hand, and their median if there are enough."""
    frames, loops = votes.shape
    bins = counts.shape[1]
    for frame in prange(frames):
        for k in range(bins):
            counts[frame, k] = 0
        total, losses, clippings = 0, 0, 0
        for loop in range(loops):
            vote = votes[frame, loop]
            lost[frame, loop] = vote == LOST
            losses += vote == LOST
            clippings += clipped[frame, loop]
            if vote >= 0 and abs(turns[frame, vote]) > least_turns[vote]:
                counts[frame, vote] += 1
                total += 1
        median, below = 0, counts[frame, 0]
        while 2 * below < total:
            median += 1
            below += counts[frame, median]
        medians[frame] = median if total >= VOTES_FOR_A_HAND * loops else NO_PEAK
        lost_loops[frame], clipped_loops[frame] = losses, clippings


@portable
def _follow(
    counts: Array,
    medians: Array,
    edges: Array,
    waiting: int,
    gate_half: int,
    slack: int,
    held: Array,
    centres: Array,
    seen: Array,
    windows: Array,
) -> None:
    """The gate moves once the hand is over `slack` bins from its centre, which is `held`, or zero before any hand."""
    bins, reach = counts.shape[1], max(slack, 1)
    for capture in prange(len(held)):
        for frame in range(edges[capture], edges[capture + 1]):
            is_found = medians[frame] != NO_PEAK
            if is_found and (held[capture] == 0 or abs(medians[frame] - held[capture]) > slack):
                held[capture] = min(max(medians[frame], gate_half), bins - 1 - gate_half)
            centre = held[capture] if held[capture] else waiting
            least, greatest, weight, moment = centre, centre, 0, 0
            for k in range(max(centre - reach, 0), min(centre + reach + 1, bins)):
                if is_found and counts[frame, k]:
                    least, greatest = least if weight else k, k
                    weight, moment = weight + counts[frame, k], moment + k * counts[frame, k]
            centres[frame], seen[frame] = centre, moment / weight if weight else np.nan
            windows[frame, 0], windows[frame, 1] = least, greatest


@portable
def _cut(near: Array, centres: Array, samples: Array) -> None:
    frames, channels, bins, parts = samples.shape
    for frame in prange(frames):
        for channel in prange(channels):
            for k in prange(bins):
                source = centres[frame] - bins // 2 + k
                for part in prange(parts):
                    samples[frame, channel, k, part] = near[frame, channel, source, part]
