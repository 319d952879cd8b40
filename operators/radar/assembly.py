"""Joins a capture's gated frames on one range axis, around where the hand mostly was."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import prange

from mmsign.formats.signature import MAX_RANGE_BINS, GatedSamples
from mmsign.operators.device import array_module, to_host
from mmsign.operators.portable import Array, first_from, portable, sort_between
from mmsign.operators.radar.batch import Batch
from mmsign.operators.radar.gate import GatedBlock
from mmsign.operators.radar.losses import bridge_losses
from mmsign.operators.radar.range_plan import RangePlan
from mmsign.operators.radar.resampling import on_even_clock
from mmsign.operators.simd import kernel

HAND_REACH_M, LEAST_REACH_BINS = 0.16, 2.0
"""A gate this far from where the hand mostly was had followed something else."""
MOST_JUMP_M = 0.075
"""On average, from one sighting to the next. Across the gaps of joined frames, only this tells a body from a hand."""
COMPANY_BINS, LEAST_COMPANY = 1.5, 0.2
"""A sighting lasts if, within so many bins behind it, lie this share of the most that lie behind any."""


class Assembled(NamedTuple):
    """The fields of `GatedSamples` for a whole batch, on its device."""

    samples: Array
    """[frame, channel, bin, loop]. The bins past a capture's width are zero."""
    windows: Array
    first_bins: Array
    """[capture], as are the rest."""
    widths: Array
    hand_bins: Array
    """NaN where there is no hand."""
    lost_shares: Array
    clipped_shares: Array

    def capture(self, plan: RangePlan, number: int, frames: slice) -> GatedSamples:
        """From arrays on the host, of which it holds views."""
        hand_bin = float(self.hand_bins[number])
        return GatedSamples(
            plan.kept_profile,
            self.samples[frames, :, : self.widths[number]],
            int(self.first_bins[number]),
            plan.bin_m,
            self.windows[frames],
            None if np.isnan(hand_bin) else hand_bin * plan.bin_m,
            float(self.lost_shares[number]),
            float(self.clipped_shares[number]),
        )


def assemble(plan: RangePlan, blocks: Sequence[GatedBlock]) -> GatedSamples:
    """Of one capture, on the host."""
    block = GatedBlock(*map(to_host, joined_blocks(blocks)))
    return assemble_batch(plan, block, Batch.of([len(block.centres)], plan.profile)).capture(plan, 0, slice(None))


def joined_blocks(blocks: Sequence[GatedBlock]) -> GatedBlock:
    if len(blocks) == 1:
        return blocks[0]
    return GatedBlock(*map(array_module(blocks[0].samples).concatenate, zip(*blocks)))


def assemble_batch(plan: RangePlan, block: GatedBlock, batch: Batch) -> Assembled:
    xp, captures, frames = batch.xp, len(batch.frames), len(block.centres)
    samples, centres, seen, edges = block.samples, block.centres, block.seen, batch.edges
    hand_bins, reach = xp.empty(captures, np.float64), HAND_REACH_M / plan.bin_m
    _find_hands(seen, edges, reach, xp.empty(frames, np.float64), hand_bins)
    reach, halves = max(reach, LEAST_REACH_BINS), (plan.gate_half, plan.settings.window_half_bins)
    first_bins, widths = xp.empty(captures, np.intp), xp.empty(captures, np.intp)
    windows = xp.empty((frames, 2), np.int16)
    _choose_bins(centres, seen, block.windows, edges, hand_bins, reach, *halves, first_bins, widths, windows)
    faults = block.lost_loops, block.clipped_loops
    lost_shares, clipped_shares = xp.empty(captures, np.float64), xp.empty(captures, np.float64)
    _share_faults(centres, seen, edges, hand_bins, reach, *faults, plan.profile.loops, lost_shares, clipped_shares)
    # Only the host sees values without a wait. A GPU skips nothing, and makes room for the widest that could be.
    if xp is not np or block.lost_loops.any():
        bridge_losses(block, batch)
    if xp is not np or (centres != centres[0]).any():
        bins = widths.max() if xp is np else min(2 * plan.gate_half + 1 + int(2 * reach), plan.bins)
        samples = _on_one_axis(block, batch, first_bins, widths, bins)
    if plan.joining:
        _drop_jumping(seen, edges, MOST_JUMP_M / plan.bin_m, hand_bins)
        samples = on_even_clock(samples, widths, batch, plan.joining, hand_bins)
    return Assembled(samples, windows, first_bins, widths, hand_bins, lost_shares, clipped_shares)


@portable
def _find_hands(seen: Array, edges: Array, reach: float, ordered: Array, hand_bins: Array) -> None:
    """The hand is the nearest mover, but a glimpse of something nearer is not the hand."""
    for capture in prange(len(hand_bins)):
        start, stop = edges[capture], edges[capture]
        for frame in range(start, edges[capture + 1]):
            if not np.isnan(seen[frame]):
                ordered[stop] = seen[frame]
                stop += 1
        sort_between(ordered, start, stop)
        most = 0
        for one in range(start, stop):
            most = max(most, _company(ordered, one, stop))
        nearest = start
        while nearest < stop and _company(ordered, nearest, stop) < LEAST_COMPANY * most:
            nearest += 1
        beyond = nearest
        while beyond < stop and ordered[beyond] <= ordered[nearest] + reach:
            beyond += 1
        hand_bins[capture] = ordered[(nearest + beyond) // 2] if stop > start else np.nan


@kernel
def _company(ordered: Array, one: int, stop: int) -> int:
    return first_from(ordered, one, stop, ordered[one] + COMPANY_BINS) - one


@kernel
def _is_sighting(centres: Array, seen: Array, frame: int, hand_bin: float, reach: float) -> bool:
    return not np.isnan(seen[frame]) and abs(centres[frame] - hand_bin) <= reach


@portable
def _choose_bins(
    centres: Array,
    seen: Array,
    voted: Array,
    edges: Array,
    hand_bins: Array,
    reach: float,
    gate_half: int,
    window_half: int,
    first_bins: Array,
    widths: Array,
    windows: Array,
) -> None:
    """Those that the gate held while it saw the hand. Before the hand was first seen, it was only waiting."""
    for capture in prange(len(hand_bins)):
        start, stop, has_hand = edges[capture], edges[capture + 1], not np.isnan(hand_bins[capture])
        middle = hand_bins[capture] if has_hand else centres[start] * 1.0
        least, greatest = MAX_RANGE_BINS, 0
        for frame in range(start, stop):
            if _is_sighting(centres, seen, frame, middle, reach) if has_hand else abs(centres[frame] - middle) <= reach:
                least, greatest = min(least, centres[frame]), max(greatest, centres[frame])
        first, width = least - gate_half, greatest - least + 2 * gate_half + 1
        first_bins[capture], widths[capture] = first, width
        for frame in range(start, stop):
            for side in range(2):
                edge = voted[frame, side] if least <= centres[frame] <= greatest else int(np.rint(middle))
                windows[frame, side] = min(max(edge + (2 * side - 1) * window_half - first, 0), width - 1)


@portable
def _share_faults(
    centres: Array,
    seen: Array,
    edges: Array,
    hand_bins: Array,
    reach: float,
    lost_loops: Array,
    clipped_loops: Array,
    loops: int,
    lost_shares: Array,
    clipped_shares: Array,
) -> None:
    """Over the whole capture, or from the hand's first sighting to its last, whichever is worse."""
    for capture in prange(len(hand_bins)):
        start, stop = edges[capture], edges[capture + 1]
        first, last = stop, start
        for frame in range(start, stop):
            if _is_sighting(centres, seen, frame, hand_bins[capture], reach):
                first, last = min(first, frame), frame + 1
        lost_shares[capture] = max(_share(lost_loops, start, stop, loops), _share(lost_loops, first, last, loops))
        clipped_shares[capture] = max(
            _share(clipped_loops, start, stop, loops), _share(clipped_loops, first, last, loops)
        )


@kernel
def _share(counts: Array, start: int, stop: int, loops: int) -> float:
    total = 0
    for frame in range(start, stop):
        total += counts[frame]
    return total / max((stop - start) * loops, 1)


@portable
def _drop_jumping(seen: Array, edges: Array, most_jump: float, hand_bins: Array) -> None:
    for capture in prange(len(hand_bins)):
        before, way, jumps = np.nan, 0.0, 0
        for frame in range(edges[capture], edges[capture + 1]):
            if not np.isnan(seen[frame]):
                if not np.isnan(before):
                    way, jumps = way + abs(seen[frame] - before), jumps + 1
                before = seen[frame]
        if way > most_jump * jumps:
            hand_bins[capture] = np.nan


def _on_one_axis(block: GatedBlock, batch: Batch, first_bins: Array, widths: Array, bins: int) -> Array:
    """A bin that a frame's gate left out takes its mean over the other frames, so it shows no motion."""
    frames, channels, _, loops = block.samples.shape
    means = batch.xp.empty((len(batch.frames), channels, bins), np.complex64)
    samples = batch.xp.empty((frames, channels, bins, loops), np.complex64)
    _bin_means(block.samples.mean(axis=3), block.centres, batch.edges, first_bins, widths, means)
    _place(block.samples, block.centres, batch.owners, first_bins, widths, means, samples)
    return samples


@portable
def _bin_means(by_frame: Array, centres: Array, edges: Array, first_bins: Array, widths: Array, means: Array) -> None:
    captures, channels, bins = means.shape
    gate = by_frame.shape[2]
    for capture in prange(captures):
        for channel in prange(channels):
            for k in prange(bins):
                total, count = 0j, 0
                for frame in range(edges[capture], edges[capture + 1]):
                    source = first_bins[capture] + k - centres[frame] + gate // 2
                    if 0 <= source < gate and k < widths[capture]:
                        total, count = total + by_frame[frame, channel, source], count + 1
                means[capture, channel, k] = total * (1 / max(count, 1))


@portable
def _place(
    gated: Array, centres: Array, owners: Array, first_bins: Array, widths: Array, means: Array, samples: Array
) -> None:
    frames, channels, bins, loops = samples.shape
    gate = gated.shape[2]
    for frame in prange(frames):
        capture = owners[frame]
        for channel in prange(channels):
            for k in prange(bins):
                source, mean = first_bins[capture] + k - centres[frame] + gate // 2, means[capture, channel, k]
                is_gated = 0 <= source < gate and k < widths[capture]
                for loop in prange(loops):
                    samples[frame, channel, k, loop] = gated[frame, channel, source, loop] if is_gated else mean
