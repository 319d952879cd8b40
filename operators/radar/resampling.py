"""Puts the chirps of joined frames on an even clock, so that the later stages see an ordinary recording.

Between two frames a fast hand turns the echo's phase by more than half a circle, and a straight line from one sample
to the next would go the wrong way round. So the samples are drawn along the turn that the hand most likely made.
"""

import numpy as np
from numba import prange
from numpy.typing import NDArray

from mmsign.operators.portable import Array, first_from, portable, power_of, table
from mmsign.operators.radar.batch import Batch
from mmsign.operators.radar.echoes import echoes_and_static, mode_mixing
from mmsign.operators.radar.joining import Joining
from mmsign.operators.radar.track import AVERAGED_S
from mmsign.operators.radar.unwrapping import unwrap_gaps

LEAST_STEADINESS = 0.5
"""The mean cosine of the change from one turn to the next. It is about 0.9 for writing, and zero for noise."""


def on_even_clock(samples: Array, widths: Array, batch: Batch, joining: Joining, hand_bins: Array) -> Array:
    """[frame, channel, bin, loop], from the loops of `joining.packed` to those of `joining.even`.

    Where the motion cannot be followed, as with noise or a fan, what is drawn only looks like motion. Such a capture's
    hand bin becomes NaN.
    """
    xp, source, (frames, channels, bins, loops) = batch.xp, joining.source, samples.shape
    by_frame = (samples.reshape(-1, loops) @ joining.averaging_on(xp)).reshape(frames, channels, bins, -1)
    moments, static = echoes_and_static(by_frame, widths, batch, 1)
    moments = moments.reshape(*static.shape, -1) - static[:, :, None]
    lengths = (batch.edges[1:] - batch.edges[:-1]) * len(joining.times_s)
    times = table(xp, _times, joining, batch.table_frames)
    changes = xp.empty(moments.shape, np.complex64)
    _subtract_neighbours(moments, lengths, changes)
    mixing = mode_mixing(changes, widths * channels)
    carried, turns = _carried(mixing @ moments, 1, 1, batch), xp.empty(moments[:, 0].shape, np.float64)
    moments_a_frame = len(joining.times_s) // joining.frames or 1
    _judge_turns(carried, lengths, moments_a_frame, turns, hand_bins)
    if source.frame_period_s > AVERAGED_S:
        # Loops that lie close together hide no turn between them, and tell the speed beside the frame's gap.
        within = None
        if lag := min(source.loops // 2, int(AVERAGED_S / source.loop_s)):
            chirps = echoes_and_static(samples, widths, batch, 1)[0].reshape(*static.shape, -1) - static[:, :, None]
            within = _carried(mixing @ chirps, lag, source.loops, batch)
        unwrap_gaps(turns, lengths, times, moments_a_frame if lag else 1, within, lag * source.loop_s, source)
    drawn = xp.empty((frames, channels, bins, joining.even.loops), np.complex64)
    _draw(moments, static, turns, times, lengths, widths, batch.edges, batch.owners, joining.even.loop_s, drawn)
    return drawn


def _times(joining: Joining, frames: int) -> NDArray[np.float64]:
    """Of each moment, through all frames."""
    return (np.arange(frames)[:, None] * joining.packed.frame_period_s + joining.times_s).ravel()


@portable
def _subtract_neighbours(moments: Array, lengths: Array, changes: Array) -> None:
    captures, echoes, longest = moments.shape
    for capture in prange(captures):
        for echo in prange(echoes):
            for at in prange(longest):
                following = at + 1 if at + 1 < lengths[capture] else at
                changes[capture, echo, at] = moments[capture, echo, following] - moments[capture, echo, at]


def _carried(modes: Array, lag: int, stride: int, batch: Batch) -> Array:
    """[capture, piece], from [capture, mode, time]: how each piece's values carry over to those `lag` later."""
    carried = batch.xp.zeros((len(modes), modes.shape[2] // stride), np.complex128)
    _sum_lagged(modes, lag, stride, carried)
    return carried


@portable
def _sum_lagged(modes: Array, lag: int, stride: int, carried: Array) -> None:
    """A piece of several values is paired within itself, and one of a single value with the next."""
    captures, count, longest = modes.shape
    for capture in prange(captures):
        for piece in prange(carried.shape[1]):
            for at in range(piece * stride, min(piece * stride + max(stride - lag, 1), longest - lag)):
                for mode in range(count):
                    carried[capture, piece] += modes[capture, mode, at + lag] * modes[capture, mode, at].conjugate()


@portable
def _judge_turns(carried: Array, lengths: Array, moments_a_frame: int, turns: Array, hand_bins: Array) -> None:
    for capture in prange(len(lengths)):
        steady, whole = 0.0, 0.0
        for at in range(lengths[capture] - 1):
            turns[capture, at] = np.arctan2(carried[capture, at].imag, carried[capture, at].real)
            if at >= moments_a_frame:  # Between spans of one length.
                change = carried[capture, at] * carried[capture, at - moments_a_frame].conjugate()
                steady, whole = steady + change.real, whole + np.sqrt(power_of(change))
        if steady <= LEAST_STEADINESS * whole:
            hand_bins[capture] = np.nan


@portable
def _draw(
    moments: Array,
    static: Array,
    turns: Array,
    times: Array,
    lengths: Array,
    widths: Array,
    edges: Array,
    owners: Array,
    loop_s: float,
    drawn: Array,
) -> None:
    """A line between each two moments, as seen while turning with the echo."""
    frames, channels, bins, loops = drawn.shape
    for frame in prange(frames):
        capture = owners[frame]
        for loop in prange(loops):
            wanted = ((frame - edges[capture]) * loops + loop) * loop_s
            before = min(max(first_from(times, 0, lengths[capture], wanted) - 1, 0), lengths[capture] - 2)
            share = min(max((wanted - times[before]) / (times[before + 1] - times[before]), 0.0), 1.0)
            ahead, behind = turns[capture, before] * share, turns[capture, before] * (share - 1)
            earlier = complex(np.cos(ahead), np.sin(ahead)) * (1 - share)
            later = complex(np.cos(behind), np.sin(behind)) * share
            for channel in range(channels):
                for k in range(bins):
                    echo, value = channel * widths[capture] + k, 0j
                    if k < widths[capture]:
                        value = moments[capture, echo, before] * earlier + moments[capture, echo, before + 1] * later
                        value += static[capture, echo]
                    drawn[frame, channel, k, loop] = value
