"""Follows the hand from frame to frame, and keeps only the range bins around it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.signature import GatedSamples
from mmsign.operators.device import array_module, to_host
from mmsign.operators.radar.range_plan import LOST, RangeBlock, RangePlan
from mmsign.operators.radar.resampling import on_even_clock
from mmsign.operators.simd import kernel

USUAL_HAND_M = 0.3
"""Where the gate waits for a first hand."""
FASTER_THAN_TORSO_M_PER_S = 0.045
"""Where a torso may be, only a mover this fast counts as a hand; breathing and sway stay under half of it."""
VOTES_FOR_A_HAND = 0.25
HAND_REACH_M = 0.16
"""A gate this far from where the hand mostly was had followed something else."""
MOST_JUMP_M = 0.075
"""On average, from one sighting to the next. Across the gaps of joined frames, only this tells a body from a hand."""


class GatedBlock(NamedTuple):
    samples: Any
    """[frame, channel, bin, loop], each frame around its own centre."""
    centres: NDArray[np.intp]
    """[frame]."""
    seen: NDArray[np.float64]
    """[frame]: the hand's mean voted bin, or NaN."""
    windows: NDArray[np.intp]
    """[frame, 2]: the least and greatest bin voted for the hand."""
    lost: NDArray[np.bool_]
    clipped: NDArray[np.bool_]


class Gate:
    """Stays where it is while no hand is seen, so a pause does not hand it to the torso."""

    def __init__(self, plan: RangePlan) -> None:
        self._plan = plan
        self._state = np.array(
            [np.clip(round(USUAL_HAND_M / plan.bin_m), plan.gate_half, plan.bins - 1 - plan.gate_half), 0], np.intp
        )

    def __call__(self, block: RangeBlock) -> GatedBlock:
        plan, frames = self._plan, len(block.votes)
        distances_m = np.arange(plan.bins) * plan.bin_m
        fast = np.abs(block.turns) * (plan.profile.max_velocity_m_per_s / np.pi) > FASTER_THAN_TORSO_M_PER_S
        may_be_hand = (distances_m <= plan.settings.reach_m) & (fast | (distances_m <= plan.settings.torso_from_m))
        slack = plan.gate_half - plan.settings.window_half_bins
        centres, seen, windows = _follow(block.votes, may_be_hand, plan.gate_half, slack, self._state)
        xp = array_module(block.near)
        samples = xp.empty((frames, plan.profile.channels, 2 * plan.gate_half + 1, plan.profile.loops), np.complex64)
        for run in _runs(centres):
            first = centres[run.start] - plan.gate_half
            samples[run] = block.near[run, :, first : first + samples.shape[2]]
        return GatedBlock(samples, centres, seen, windows, block.votes == LOST, block.clipped)


@kernel
def _follow(
    votes: NDArray[np.int16], may_be_hand: NDArray[np.bool_], gate_half: int, slack: int, state: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.intp]]:
    """Each frame's centre, sighting and window. The gate moves once the hand is over `slack` bins from its centre.

    `state` is the gate's centre, and whether a hand has put it there.
    """
    frames, bins = may_be_hand.shape
    centres, seen, windows = np.empty(frames, np.intp), np.full(frames, np.nan), np.empty((frames, 2), np.intp)
    counts = np.empty(bins, np.intp)
    for frame in range(frames):
        counts[:] = 0
        for vote in votes[frame]:
            if vote >= 0 and may_be_hand[frame, vote]:
                counts[vote] += 1
        total, median, below = counts.sum(), 0, counts[0]
        while 2 * below < total:
            median += 1
            below += counts[median]
        is_found = total >= VOTES_FOR_A_HAND * votes.shape[1]
        if is_found and (not state[1] or abs(median - state[0]) > slack):
            state[0], state[1] = min(max(median, gate_half), bins - 1 - gate_half), 1
        centres[frame] = windows[frame, 0] = windows[frame, 1] = state[0]
        weight = moment = 0
        for k in range(bins if is_found else 0):
            if counts[k] and abs(k - state[0]) <= max(slack, 1):
                windows[frame, 0], windows[frame, 1] = windows[frame, 0] if weight else k, k
                weight, moment = weight + counts[k], moment + k * counts[k]
                seen[frame] = moment / weight
    return centres, seen, windows


def assemble(plan: RangePlan, blocks: Sequence[GatedBlock]) -> GatedSamples:
    """Joins gated frames on one range axis. The samples stay on their device, unless they must be resampled."""
    xp = array_module(blocks[0].samples)
    moving = blocks[0].samples if len(blocks) == 1 else xp.concatenate([block.samples for block in blocks])
    centres, seen, windows, lost, clipped = (np.concatenate(parts) for parts in list(zip(*blocks))[1:])
    hand_bin = _nearest_lasting(seen[~np.isnan(seen)], HAND_REACH_M / plan.bin_m)
    kept = np.abs(centres - (centres[0] if hand_bin is None else hand_bin)) <= max(HAND_REACH_M / plan.bin_m, 2)
    signing = slice(None)
    if hand_bin is not None:  # Before the hand was first seen, the gate was only waiting.
        sighted = np.flatnonzero(kept & ~np.isnan(seen))
        kept &= (centres >= centres[sighted].min()) & (centres <= centres[sighted].max())
        signing = slice(sighted[0], sighted[-1] + 1)
    if lost.any():
        _bridge_losses(moving, lost, centres)
    first_bin, last_bin = centres[kept].min() - plan.gate_half, centres[kept].max() + plan.gate_half
    samples = moving
    if (centres != centres[0]).any():
        samples = _on_one_axis(moving, centres - plan.gate_half - first_bin, last_bin - first_bin + 1)
    windows = np.where(kept[:, None], windows, round(hand_bin or centres[0]))
    windows = np.clip(windows + plan.settings.window_half_bins * np.array([-1, 1]), first_bin, last_bin) - first_bin
    profile = plan.profile
    if plan.joining:
        profile, (samples, is_followed) = plan.joining.even, on_even_clock(to_host(samples), plan.joining)
        jumps_m = np.abs(np.diff(seen[~np.isnan(seen)])) * plan.bin_m
        if not is_followed or jumps_m.sum() > MOST_JUMP_M * len(jumps_m):
            hand_bin = None
    return GatedSamples(
        profile,
        samples,
        int(first_bin),
        plan.bin_m,
        windows.astype(np.int16),
        None if hand_bin is None else hand_bin * plan.bin_m,
        float(max(lost.mean(), lost[signing].mean())),
        float(max(clipped.mean(), clipped[signing].mean())),
    )


def _runs(values: NDArray) -> list[slice]:
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _nearest_lasting(seen: NDArray[np.float64], reach_bins: float) -> float | None:
    """The hand is the nearest mover, but a glimpse of something nearer is not the hand."""
    if not len(seen):
        return None
    ordered = np.sort(seen)
    company = np.searchsorted(ordered, ordered + 1.5) - np.arange(len(ordered))
    nearest = ordered[np.argmax(company >= 0.2 * company.max())]
    hand = ordered[(ordered >= nearest) & (ordered <= nearest + reach_bins)]
    return float(hand[len(hand) // 2])


def _bridge_losses(samples: Any, lost: NDArray[np.bool_], centres: NDArray[np.intp]) -> None:
    """Draws a line across lost loops: left as zeros, they would look like sudden motion."""
    xp = array_module(samples)
    loops = lost.shape[1]
    before = np.maximum.accumulate(np.where(lost, -1, np.arange(loops)), axis=1)
    after = np.minimum.accumulate(np.where(lost, loops, np.arange(loops))[:, ::-1], axis=1)[:, ::-1]
    whole = np.asarray(lost.all(axis=1))
    frame, loop = np.nonzero(lost & ~whole[:, None])
    left, right = before[frame, loop], after[frame, loop]
    left, right = np.where(left < 0, right, left), np.where(right == loops, left, right)
    share = xp.asarray(((loop - left) / np.maximum(right - left, 1)).astype(np.float32))[:, None, None]
    frame, loop, left, right = map(xp.asarray, (frame, loop, left, right))
    samples[frame, :, :, loop] = samples[frame, :, :, left] * (1 - share) + samples[frame, :, :, right] * share
    for index in np.flatnonzero(whole).tolist():
        alike = np.flatnonzero(~whole & (centres == centres[index]))
        nearest = int(alike[np.abs(alike - index).argmin()]) if len(alike) else index
        samples[index] = samples[nearest].mean(axis=-1, keepdims=True)


def _on_one_axis(moving: Any, starts: NDArray[np.intp], width: int) -> Any:
    """A bin that a frame's gate left out takes its mean over the other frames, so it shows no motion."""
    xp = array_module(moving)
    frames, channels, gate, loops = moving.shape
    pieces = [
        (run, slice(max(start, 0), min(start + gate, width)), slice(max(-start, 0), min(width - start, gate)))
        for run in _runs(starts)
        if -gate < (start := int(starts[run.start])) < width
    ]
    sums, counts = xp.zeros((channels, width), np.complex64), np.zeros(width, np.float32)
    for run, to, source in pieces:
        sums[:, to] += moving[run, :, source].sum(axis=(0, 3))
        counts[to] += (run.stop - run.start) * loops
    samples = xp.empty((frames, channels, width, loops), np.complex64)
    samples[:] = (sums / xp.asarray(np.maximum(counts, 1)))[:, :, None]
    for run, to, source in pieces:
        samples[run, :, to] = moving[run, :, source]
    return samples
