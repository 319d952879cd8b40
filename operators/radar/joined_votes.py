"""Finds the nearest mover in joined frames.

The range stage knows a mover by how its phase carries over from chirp to chirp, and across the gaps of a joined
frame it does not. So here a mover is known by its power over the noise.
"""

import numpy as np

from mmsign.operators.device import array_module, to_host
from mmsign.operators.radar.joining import Joining
from mmsign.operators.radar.range_plan import LOST, MOVING_OVER_STATIC, NO_PEAK, PEAK_OVER_STRONGEST, RangeBlock

FEWEST_BINS, QUIET_SHARE = 16, 0.25
"""So many near bins are computed, of which at least this share holds only noise."""
OVER_NOISE = 6
"""Noise alone stays well under this, even in eight chirps of one receiver."""


def with_joined_votes(block: RangeBlock, joining: Joining, first_peak_bin: int) -> RangeBlock:
    """Every loop of a frame votes for the first peak of the frame's moving power."""
    xp, lost = array_module(block.near), block.votes == LOST
    intact = xp.asarray((~lost).astype(np.float32))[:, None, None]
    static = (block.near * intact).sum(axis=3, keepdims=True) / xp.maximum(intact.sum(axis=3, keepdims=True), 1)
    moments = ((block.near - static) * intact) @ xp.asarray(joining.averaging)
    moving, still = (to_host((xp.abs(part) ** 2).mean(axis=(1, 3))) for part in (moments, static))
    noise = np.sort(moving)[:, [int(QUIET_SHARE * moving.shape[1])]] + MOVING_OVER_STATIC * still
    is_peak = (moving > OVER_NOISE * noise) & (moving > PEAK_OVER_STRONGEST * moving.max(axis=1, keepdims=True))
    is_peak[:, 1:-1] &= (moving[:, 1:-1] >= moving[:, :-2]) & (moving[:, 1:-1] > moving[:, 2:])
    is_peak[:, :first_peak_bin] = is_peak[:, -1] = False
    first = np.where(is_peak.any(axis=1), is_peak.argmax(axis=1), NO_PEAK)
    carried = to_host((moments[..., 1:] * moments[..., :-1].conj()).sum(axis=(1, 3)))
    loops_a_moment = joining.packed.frame_period_s / len(joining.times_s) / joining.source.loop_s
    return block._replace(
        votes=np.where(lost, LOST, first[:, None]).astype(np.int16), turns=np.angle(carried) / loops_a_moment
    )
