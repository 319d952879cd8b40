"""Puts the chirps of joined frames on an even clock, so that the later stages see an ordinary recording.

Between two frames a fast hand turns the echo's phase by more than half a circle, and a straight line from one sample
to the next would go the wrong way round. So the samples are drawn along the turn that the hand most likely made.
"""

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.radar.profile import RadarProfile
from mmsign.operators.radar.joining import Joining
from mmsign.operators.radar.track import AVERAGED_S, mode_mixing, static_echo
from mmsign.operators.simd import kernel

Echoes = NDArray[np.complex64]
WHOLE_TURNS = np.arange(-2, 3)
"""That a gap may hide. Two are 0.4 m/s at 77 GHz and 100 frames a second."""
USUAL_SPEED_M_PER_S, USUAL_ACCELERATION_M_PER_S2 = 0.15, 4.0
"""Of a writing hand. A motion costs the square of its own, in these units."""
LEAST_DOUBT_M_PER_S = 0.04
"""By which the speed within a frame may differ from that across the gap beside it, however clear the echo."""
LEAST_STEADINESS = 0.5
"""The mean cosine of the change from one turn to the next. It is about 0.9 for writing, and zero for noise."""


def on_even_clock(samples: Echoes, joining: Joining) -> tuple[Echoes, bool]:
    """[frame, channel, bin, loop], from the loops of `joining.packed` to those of `joining.even`.

    And whether the motion could be followed. If not, as with noise or a fan, what was drawn only looks like motion.
    """
    frames, channels, bins, _ = samples.shape
    chirps = samples.reshape(frames, channels * bins, -1).transpose(1, 0, 2)
    moments = chirps @ joining.averaging
    static = static_echo(moments)[:, None]
    moments = moments.reshape(len(moments), -1) - static
    times = (np.arange(frames)[:, None] * joining.packed.frame_period_s + joining.times_s).ravel()
    mixing = mode_mixing(np.diff(moments))
    modes, spans_s = mixing @ moments, np.diff(times)
    carried = (modes[:, 1:] * modes[:, :-1].conj()).sum(axis=0, dtype=complex)
    turns, moments_a_frame = np.angle(carried), len(joining.times_s) // joining.frames or 1
    changes = carried[moments_a_frame:] * carried[:-moments_a_frame].conj()  # Between spans of one length.
    is_followed = bool(changes.real.sum() > LEAST_STEADINESS * np.abs(changes).sum())
    if (source := joining.source).frame_period_s > AVERAGED_S:
        lag = min(source.loops // 2, int(AVERAGED_S / source.loop_s))
        # Loops that lie close together hide no turn between them, and tell the speed beside the frame's gap.
        each = moments_a_frame if lag else 1
        gaps, within = slice(each - 1, None, each), None
        if lag:
            by_frame = (mixing @ (chirps.reshape(len(chirps), -1) - static)).reshape(len(mixing), -1, source.loops)
            within = _speeds_within(by_frame, lag, source)
        turns[gaps] = _unwrapped(turns[gaps], spans_s[gaps], each * spans_s.mean(), within, source)
    drawn = static + _along_turns(moments, times, turns, np.arange(frames * joining.even.loops) * joining.even.loop_s)
    return np.ascontiguousarray(drawn.reshape(channels, bins, frames, -1).transpose(2, 0, 1, 3)), is_followed


def _along_turns(moments: Echoes, times: NDArray, turns: NDArray, wanted: NDArray) -> Echoes:
    """[echo, wanted time]: a line between each two moments, drawn as seen while turning with the echo."""
    before = np.clip(np.searchsorted(times, wanted) - 1, 0, len(times) - 2)
    share, turn = np.clip((wanted - times[before]) / np.diff(times)[before], 0, 1), turns[before]
    earlier, later = (1 - share) * np.exp(1j * turn * share), share * np.exp(1j * turn * (share - 1))
    return moments[:, before] * earlier.astype(np.complex64) + moments[:, before + 1] * later.astype(np.complex64)


def _speeds(turns: NDArray, span_s: NDArray | float, profile: RadarProfile) -> NDArray[np.float64]:
    return turns * profile.wavelength_m / (4 * np.pi * span_s)


def _speeds_within(modes: Echoes, lag: int, profile: RadarProfile) -> NDArray[np.float64]:
    """Of each two neighbouring frames, from [mode, frame, loop]. They are noisy, but not ambiguous."""
    carried = (modes[..., lag:] * modes[..., :-lag].conj()).sum(axis=(0, 2))
    return _speeds(np.angle(carried[1:] + carried[:-1]), lag * profile.loop_s, profile)


def _unwrapped(
    turns: NDArray, gaps_s: NDArray, apart_s: float, within: NDArray | None, profile: RadarProfile
) -> NDArray[np.float64]:
    """The turns across gaps that lie `apart_s` apart, with the whole circles that make the likeliest motion."""
    choices = turns[:, None] + 2 * np.pi * WHOLE_TURNS
    speeds = _speeds(choices, gaps_s[:, None], profile)
    costs = (speeds / USUAL_SPEED_M_PER_S) ** 2
    if within is not None:
        doubt = LEAST_DOUBT_M_PER_S + np.median(np.abs(np.diff(within, 2)))
        costs += ((speeds - within[:, None]) / doubt) ** 2
    return choices[np.arange(len(choices)), _smoothest(speeds / (USUAL_ACCELERATION_M_PER_S2 * apart_s), costs)]


@kernel
def _smoothest(values: NDArray[np.float64], costs: NDArray[np.float64]) -> NDArray[np.intp]:
    """Viterbi over [step, choice]: the choices with the least sum of costs and of squared changes in value."""
    steps, choices = values.shape
    totals, came_from = costs.copy(), np.zeros((steps, choices), np.intp)
    for step in range(1, steps):
        for choice in range(choices):
            least = np.inf
            for earlier in range(choices):
                total = totals[step - 1, earlier] + (values[step, choice] - values[step - 1, earlier]) ** 2
                if total < least:
                    least, came_from[step, choice] = total, earlier
            totals[step, choice] += least
    chosen = np.full(steps, totals[-1].argmin())
    for step in range(steps - 1, 0, -1):
        chosen[step - 1] = came_from[step, chosen[step]]
    return chosen
