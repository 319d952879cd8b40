"""Fills in gated loops that lost packets. Left as zeros, they would look like sudden motion."""

from numba import prange

from mmsign.operators.portable import Array, portable
from mmsign.operators.radar.batch import Batch
from mmsign.operators.radar.gate import GatedBlock


def bridge_losses(block: GatedBlock, batch: Batch) -> None:
    _bridge_loops(block.samples, block.lost, block.lost_loops)
    _fill_frames(block.samples, block.lost_loops, block.centres, batch.edges, batch.owners)


@portable
def _bridge_loops(samples: Array, lost: Array, lost_loops: Array) -> None:
    """Draws a line between the intact loops on either side, or holds the only one."""
    frames, channels, bins, loops = samples.shape
    for frame in prange(frames):
        for loop in prange(loops):
            if not lost[frame, loop] or lost_loops[frame] == loops:
                continue
            left, right = loop, loop
            while left >= 0 and lost[frame, left]:
                left -= 1
            while right < loops and lost[frame, right]:
                right += 1
            left, right = right if left < 0 else left, left if right == loops else right
            share = (loop - left) / max(right - left, 1) if right > left else 0.0
            for channel in range(channels):
                for k in range(bins):
                    before, after = samples[frame, channel, k, left], samples[frame, channel, k, right]
                    samples[frame, channel, k, loop] = before * (1 - share) + after * share


@portable
def _fill_frames(samples: Array, lost_loops: Array, centres: Array, edges: Array, owners: Array) -> None:
    """A frame that was lost whole holds the means of the nearest that was not, and that has the same bins."""
    frames, channels, bins, loops = samples.shape
    for frame in prange(frames):
        if lost_loops[frame] < loops:
            continue
        start, stop = edges[owners[frame]], edges[owners[frame] + 1]
        nearest, distance = frame, 1
        while nearest == frame and distance < stop - start:
            for other in range(frame + distance, frame - distance - 1, -2 * distance):
                if start <= other < stop and lost_loops[other] < loops and centres[other] == centres[frame]:
                    nearest = other
            distance += 1
        for channel in range(channels):
            for k in range(bins):
                total = 0j
                for loop in range(loops):
                    total += samples[nearest, channel, k, loop]
                for loop in range(loops):
                    samples[frame, channel, k, loop] = total * (1 / loops)
