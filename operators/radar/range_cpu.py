"""The range stage on the CPU: sub-signals, range FFT, static removal and first-peak voting, one frame at a time.

Sixteen chirps go through each step side by side. The FFT is pruned: one radix-8 pass, then only the near bins.
"""

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.radar.capture import Frames
from mmsign.operators.radar.range_plan import (
    LOST,
    MOVING_OVER_STATIC,
    NO_PEAK,
    PEAK_OVER_STRONGEST,
    SUB_SIGNALS,
    ZERO_FILL_WORDS,
    RangeBlock,
    RangePlan,
)
from mmsign.operators.simd import (
    LANES,
    inlined,
    kernel,
    load,
    maximum,
    signed_field,
    splat,
    store,
    total,
    transpose,
)

Floats = NDArray[np.float32]
PAIR = 2 * LANES
"""A complex value in the work arrays: 16 real parts, then 16 imaginary ones."""


class CpuRangeStage:
    def __init__(self, plan: RangePlan) -> None:
        self.plan = plan
        profile = plan.profile
        self.block_frames = max((4 << 20) // profile.frame_bytes, 1)
        angle = -2 * np.pi * np.outer(np.arange(plan.bins), np.arange(plan.fft_size // 8)) / plan.fft_size
        self._twiddles = np.stack([np.cos(angle), np.sin(angle)], axis=-1).astype(np.float32)
        self._tiles = -(-profile.loops // LANES)
        self._columns = _aligned(profile.loop_words // 2 * LANES)
        self._residues = _aligned(plan.fft_size * PAIR)
        self._subs = _aligned(profile.channels * plan.bins * self._tiles * SUB_SIGNALS * PAIR)

    def __call__(self, frames: Frames) -> RangeBlock:
        plan, profile = self.plan, self.plan.profile
        block = RangeBlock(
            np.empty((len(frames), profile.channels, plan.bins, profile.loops), np.complex64),
            np.empty((len(frames), profile.loops), np.int16),
            np.empty((len(frames), plan.bins), np.float32),
            np.empty((len(frames), profile.loops), bool),
        )
        peaks = np.empty(self._tiles * LANES, np.float32)
        # One numba signature serves files, which are read-only, and arrays.
        frames = np.ascontiguousarray(frames).view()
        frames.flags.writeable = False
        work = (self._twiddles, self._columns, self._residues, self._subs, peaks)
        for index, words in enumerate(frames):
            _sub_spectra(words, plan.offsets, plan.weights, profile.bits, *work)
            block.clipped[index] = peaks[: profile.loops] >= plan.clipped_squared
            _vote(
                self._subs,
                _intact_loops(words),
                plan.first_peak_bin,
                plan.least_coherence,
                block.near[index].view(np.float32),
                block.votes[index],
                block.turns[index],
            )
        return block


def _aligned(size: int) -> Floats:
    spare = np.zeros(size + LANES, np.float32)
    skip = -spare.ctypes.data % 64 // 4
    return spare[skip : skip + size]


@kernel
def _intact_loops(words: NDArray[np.int16]) -> Floats:
    """One for each loop that lost nothing, else zero, padded with zeros to whole lanes."""
    loops, width = words.shape
    intact = np.zeros(-(-loops // LANES) * LANES, np.float32)
    intact[:loops] = 1
    flat = words.ravel()
    for run in range(0, flat.size - ZERO_FILL_WORDS + 1, ZERO_FILL_WORDS):
        if flat[run] == 0 and not flat[run : run + ZERO_FILL_WORDS].any():
            # The fill may begin or end in the neighbouring loop, short of a whole run.
            first, last = run, run + ZERO_FILL_WORDS - 1
            if first >= 8 and not flat[first - 8 : first].any():
                first = max(first - ZERO_FILL_WORDS, 0)
            if last + 9 <= flat.size and not flat[last + 1 : last + 9].any():
                last = min(last + ZERO_FILL_WORDS, flat.size - 1)
            intact[first // width : last // width + 1] = 0
    return intact


@inlined
def _sample(columns: Floats, offsets: NDArray[np.int32], weights: Floats, bits: int, channel: int, n: int) -> tuple:
    """One windowed sample of sixteen chirps, and its larger part squared."""
    i_at, q_at = offsets[0, channel, n], offsets[1, channel, n]
    i = signed_field(load(columns, (i_at >> 1) * LANES), 32 - bits - 16 * (i_at & 1), bits)
    q = signed_field(load(columns, (q_at >> 1) * LANES), 32 - bits - 16 * (q_at & 1), bits)
    return i * splat(weights[0, n]), q * splat(weights[1, n]), maximum(i * i, q * q)


@inlined
def _radix_4(a: tuple, b: tuple, c: tuple, d: tuple) -> tuple:
    sum_re, sum_im, gap_re, gap_im = a[0] + c[0], a[1] + c[1], a[0] - c[0], a[1] - c[1]
    odd_re, odd_im, turn_re, turn_im = b[0] + d[0], b[1] + d[1], b[1] - d[1], d[0] - b[0]
    return (
        (sum_re + odd_re, sum_im + odd_im),
        (gap_re + turn_re, gap_im + turn_im),
        (sum_re - odd_re, sum_im - odd_im),
        (gap_re - turn_re, gap_im - turn_im),
        maximum(maximum(a[2], b[2]), maximum(c[2], d[2])),
    )


@inlined
def _butterfly(residues: Floats, at: int, half: int, even: tuple, odd: tuple) -> None:
    store(residues, at, even[0] + odd[0])
    store(residues, at + LANES, even[1] + odd[1])
    store(residues, at + half, even[0] - odd[0])
    store(residues, at + half + LANES, even[1] - odd[1])


@kernel
def _radix_8(
    columns: Floats, offsets: NDArray[np.int32], weights: Floats, bits: int, c: int, residues: Floats, peaks: Floats
) -> None:
    """residues[q, r] is bin r of the 8-point DFT over samples q, q + Q, q + 2Q and so on."""
    step = weights.shape[1] // 8
    root, zero, peak = splat(np.sqrt(0.5)), splat(0.0), load(peaks, 0)
    for q in range(step):
        even = _radix_4(
            _sample(columns, offsets, weights, bits, c, q),
            _sample(columns, offsets, weights, bits, c, q + 2 * step),
            _sample(columns, offsets, weights, bits, c, q + 4 * step),
            _sample(columns, offsets, weights, bits, c, q + 6 * step),
        )
        odd = _radix_4(
            _sample(columns, offsets, weights, bits, c, q + step),
            _sample(columns, offsets, weights, bits, c, q + 3 * step),
            _sample(columns, offsets, weights, bits, c, q + 5 * step),
            _sample(columns, offsets, weights, bits, c, q + 7 * step),
        )
        peak = maximum(peak, maximum(even[4], odd[4]))
        at, half = q * 8 * PAIR, 4 * PAIR
        (re1, im1), (re2, im2), (re3, im3) = odd[1], odd[2], odd[3]
        _butterfly(residues, at, half, even[0], odd[0])
        _butterfly(residues, at + PAIR, half, even[1], ((re1 + im1) * root, (im1 - re1) * root))
        _butterfly(residues, at + 2 * PAIR, half, even[2], (im2, zero - re2))
        _butterfly(residues, at + 3 * PAIR, half, even[3], ((im3 - re3) * root, zero - (re3 + im3) * root))
    store(peaks, 0, peak)


@kernel
def _sub_spectra(
    words: NDArray[np.int16],
    offsets: NDArray[np.int32],
    weights: Floats,
    bits: int,
    twiddles: Floats,
    columns: Floats,
    residues: Floats,
    subs: Floats,
    peaks: Floats,
) -> None:
    """subs[channel, bin, tile, i] is the spectrum of sub-signal i, phased so that they add up to the full band's."""
    loops, width = words.shape
    bins, step, _ = twiddles.shape
    tiles = len(peaks) // LANES
    starts = np.empty(LANES, np.intp)
    peaks[:] = 0
    for tile in range(tiles):
        for lane in range(LANES):
            starts[lane] = min(tile * LANES + lane, loops - 1) * width
        for word in range(0, width, 2 * LANES):
            shift = min(word, width - 2 * LANES)
            transpose(words, starts, shift, columns, shift // 2 * LANES)
        for channel in range(offsets.shape[1]):
            _radix_8(columns, offsets, weights, bits, channel, residues, peaks[tile * LANES :])
            for k in range(bins):
                for i in range(SUB_SIGNALS):
                    cos_re = cos_im = sin_re = sin_im = splat(0.0)
                    for q in range(i, step, SUB_SIGNALS):
                        at = (q * 8 + (k & 7)) * PAIR
                        re, im = load(residues, at), load(residues, at + LANES)
                        cos, sin = splat(twiddles[k, np.uintp(q), 0]), splat(twiddles[k, np.uintp(q), 1])
                        cos_re, cos_im = cos_re + cos * re, cos_im + cos * im
                        sin_re, sin_im = sin_re + sin * re, sin_im + sin * im
                    at = (((channel * bins + k) * tiles + tile) * SUB_SIGNALS + i) * PAIR
                    store(subs, at, cos_re - sin_im)
                    store(subs, at + LANES, cos_im + sin_re)


@kernel
def _vote(
    subs: Floats,
    intact: Floats,
    first_bin: int,
    least_coherence: float,
    near: Floats,
    votes: NDArray[np.int16],
    turns: Floats,
) -> None:
    channels, bins, loops = near.shape[0], near.shape[1], len(votes)
    padded, count = len(intact), max(intact.sum(), np.float32(1))
    # powers[bin, i] holds sub-signal i's power, and powers[bin, SUB_SIGNALS] the full band's.
    powers = np.zeros((bins, SUB_SIGNALS + 1, padded), np.float32)
    full = np.empty((2, padded), np.float32)
    moving = np.zeros((2, padded + LANES), np.float32)
    live = np.zeros(bins, np.bool_)
    for k in range(bins):
        static_power = np.float32(0)
        lag_re = lag_im = splat(0.0)
        for channel in range(channels):
            base = (channel * bins + k) * padded // LANES * SUB_SIGNALS * PAIR
            for part in range(2):
                full[part] = 0
                static = np.float32(0)
                for i in range(SUB_SIGNALS):
                    at, summed = base + i * PAIR + part * LANES, splat(0.0)
                    for loop in range(0, padded, LANES):
                        summed += load(subs, at + loop * 2 * SUB_SIGNALS) * load(intact, loop)
                    mean = total(summed) / count
                    static += mean
                    for loop in range(0, padded, LANES):
                        value = load(subs, at + loop * 2 * SUB_SIGNALS)
                        change, to = value - splat(mean), (k * (SUB_SIGNALS + 1) + i) * padded + loop
                        store(powers, to, load(powers, to) + change * change)
                        store(full, part * padded + loop, load(full, part * padded + loop) + value)
                static_power += static * static
                for loop in range(0, padded, LANES):
                    change = (load(full, part * padded + loop) - splat(static)) * load(intact, loop)
                    store(moving, part * (padded + LANES) + loop, change)
            for loop in range(0, padded, LANES):
                re, im = load(moving, loop), load(moving, padded + LANES + loop)
                next_re, next_im = load(moving, loop + 1), load(moving, padded + LANES + loop + 1)
                lag_re, lag_im = lag_re + next_re * re + next_im * im, lag_im + next_im * re - next_re * im
                to = (k * (SUB_SIGNALS + 1) + SUB_SIGNALS) * padded + loop
                store(powers, to, load(powers, to) + re * re + im * im)
            for loop in range(loops):
                near[channel, k, 2 * loop], near[channel, k, 2 * loop + 1] = full[0, loop], full[1, loop]
        carried, power = np.hypot(total(lag_re), total(lag_im)), powers[k, SUB_SIGNALS].sum()
        live[k] = carried > least_coherence * power and carried > MOVING_OVER_STATIC * static_power * count
        turns[k] = np.arctan2(total(lag_im), total(lag_re))
    _majority_of_first_peaks(powers, live, intact, first_bin, votes)


@kernel
def _majority_of_first_peaks(
    powers: Floats, live: NDArray[np.bool_], intact: Floats, first_bin: int, votes: NDArray[np.int16]
) -> None:
    bins, _, padded = powers.shape
    least = np.zeros(padded, np.float32)
    for k in range(bins):
        for loop in range(padded):
            least[loop] = max(least[loop], powers[k, SUB_SIGNALS, loop] * np.float32(PEAK_OVER_STRONGEST))
        # A sub-signal folds far movers onto near bins, so it may claim no more than the full band shows there.
        for i in range(SUB_SIGNALS):
            for loop in range(padded):
                powers[k, i, loop] = min(powers[k, i, loop] * np.float32(SUB_SIGNALS**2), powers[k, SUB_SIGNALS, loop])
    firsts = np.full((SUB_SIGNALS, padded), NO_PEAK, np.int32)
    for k in range(bins - 2, first_bin - 1, -1):
        for i in range(SUB_SIGNALS if live[k] else 0):
            for loop in range(padded):
                here = powers[k, i, loop]
                is_peak = (here > least[loop]) & (here >= powers[k - 1, i, loop]) & (here > powers[k + 1, i, loop])
                firsts[i, loop] = np.int32(k) if is_peak else firsts[i, loop]
    for loop in range(len(votes)):
        winner, most = NO_PEAK, 0
        for i in range(SUB_SIGNALS):
            choice, agreeing = firsts[i, loop], 0
            for other in range(SUB_SIGNALS):
                agreeing += firsts[other, loop] == choice
            if choice != NO_PEAK and (agreeing > most or (agreeing == most and choice < winner)):
                winner, most = choice, agreeing
        votes[loop] = LOST if intact[loop] == 0 else winner if 2 * most >= SUB_SIGNALS else NO_PEAK
