"""The range stage on the CPU: sub-signals, range FFT, static removal and first-peak voting, one frame at a time.

Sixteen chirps go through each step side by side, one in each lane; those sixteen are a tile. The FFT is pruned: one
radix-8 pass, then only the near bins. Work arrays of `VECTOR` hold one value for each chirp of a tile.
"""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.radar.capture import Frames
from mmsign.operators.radar.range_plan import (
    EDGE_WORDS,
    LOST,
    MOVING_OVER_STATIC,
    NO_PEAK,
    PEAK_OVER_STRONGEST,
    ZERO_FILL_WORDS,
    RangeBlock,
    RangePlan,
)
from mmsign.operators.simd import (
    COMPLEX_VECTOR,
    LANES,
    VECTOR,
    aligned_zeros,
    inlined,
    kernel,
    load,
    load_complex,
    maximum,
    signed_field,
    splat,
    store,
    store_complex,
    total,
    transpose,
)

Floats = NDArray[np.float32]
Vectors = NDArray[np.void]
Vector = Any
"""Sixteen floats as one value, which exists only inside kernels."""
RADIX = 8
BLOCK_BYTES = 4 << 20


class CpuRangeStage:
    def __init__(self, plan: RangePlan) -> None:
        self.plan = plan
        profile, steps = plan.profile, plan.fft_size // RADIX
        angle = -2 * np.pi * np.outer(np.arange(plan.bins), np.arange(steps)) / plan.fft_size
        self._twiddles = np.stack([np.cos(angle), np.sin(angle)], axis=-1).astype(np.float32)
        self._tiles = -(-profile.loops // LANES)
        self._word_pairs = aligned_zeros((profile.loop_words // 2,), VECTOR)
        self._residues = aligned_zeros((steps, RADIX), COMPLEX_VECTOR)
        self._subs = aligned_zeros(
            (profile.channels, plan.bins, self._tiles, plan.settings.sub_signals), COMPLEX_VECTOR
        )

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
        work = (self._twiddles, self._word_pairs, self._residues, self._subs, peaks)
        for index, words in enumerate(frames):
            _sub_spectra(words, plan.offsets, plan.weights, profile.bits, *work)
            block.clipped[index] = peaks[: profile.loops] >= plan.clipped_from**2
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

    def last_sub_spectra(self) -> NDArray[np.complex64]:
        """[sub-signal, channel, bin, loop] of the last frame. They add up to the full band's spectrum."""
        spectra = (self._subs["real"] + np.complex64(1j) * self._subs["imag"]).transpose(3, 0, 1, 2, 4)
        return spectra.reshape(*spectra.shape[:3], -1)[..., : self.plan.profile.loops]


def block_frames(plan: RangePlan) -> int:
    """So many of the radar's frames are best given at once."""
    return max(BLOCK_BYTES // plan.profile.frame_bytes, 1) * plan.joined_frames


def cpu_range_stage(plan: RangePlan) -> CpuRangeStage:
    """A stage owns work buffers, so each thread has its own."""
    return _stage_of(plan, threading.get_ident())


@lru_cache(maxsize=64)
def _stage_of(plan: RangePlan, _thread: int) -> CpuRangeStage:
    return CpuRangeStage(plan)


@kernel
def _intact_loops(words: NDArray[np.int16]) -> Floats:
    """One for each loop that lost nothing, else zero, padded with zeros to whole tiles."""
    loops, width = words.shape
    intact = np.zeros(-(-loops // LANES) * LANES, np.float32)
    intact[:loops] = 1
    flat = words.ravel()
    for run in range(0, flat.size - ZERO_FILL_WORDS + 1, ZERO_FILL_WORDS):
        if flat[run] == 0 and not flat[run : run + ZERO_FILL_WORDS].any():
            # The fill may begin or end in the neighbouring loop, short of a whole run.
            first, last = run, run + ZERO_FILL_WORDS - 1
            if first >= EDGE_WORDS and not flat[first - EDGE_WORDS : first].any():
                first = max(first - ZERO_FILL_WORDS, 0)
            if last + EDGE_WORDS < flat.size and not flat[last + 1 : last + 1 + EDGE_WORDS].any():
                last = min(last + ZERO_FILL_WORDS, flat.size - 1)
            intact[first // width : last // width + 1] = 0
    return intact


@inlined
def _word(word_pairs: Vectors, offset: int, bits: int) -> Vector:
    """One word of each chirp in the tile, as a number. A lane holds two words, the odd one in its upper half."""
    return signed_field(load(word_pairs, (offset >> 1,)), 32 - bits - 16 * (offset & 1), bits)


@inlined
def _sample(word_pairs: Vectors, offsets: NDArray[np.int32], weights: Floats, bits: int, channel: int, n: int) -> tuple:
    """Sample n of each chirp in the tile: its windowed I and Q, and the larger of their squares."""
    i, q = _word(word_pairs, offsets[0, channel, n], bits), _word(word_pairs, offsets[1, channel, n], bits)
    return i * splat(weights[0, n]), q * splat(weights[1, n]), maximum(i * i, q * q)


@inlined
def _radix_4(a: tuple, b: tuple, c: tuple, d: tuple) -> tuple:
    """The four bins of four samples' DFT, and last the largest of their squares."""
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
def _butterfly(residues: Vectors, q: int, r: int, even: tuple, odd: tuple) -> None:
    store_complex(residues, (q, r), even[0] + odd[0], even[1] + odd[1])
    store_complex(residues, (q, r + RADIX // 2), even[0] - odd[0], even[1] - odd[1])


@kernel
def _radix_8(
    pairs: Vectors, offsets: NDArray[np.int32], weights: Floats, bits: int, c: int, residues: Vectors, peaks: Floats
) -> None:
    """For channel c, residues[q, r] is bin r of the 8-point DFT over samples q, q + step, q + 2 step and so on."""
    step = len(residues)
    root, zero, peak = splat(np.sqrt(0.5)), splat(0.0), load(peaks, (0,))
    for q in range(step):
        even = _radix_4(
            _sample(pairs, offsets, weights, bits, c, q),
            _sample(pairs, offsets, weights, bits, c, q + 2 * step),
            _sample(pairs, offsets, weights, bits, c, q + 4 * step),
            _sample(pairs, offsets, weights, bits, c, q + 6 * step),
        )
        odd = _radix_4(
            _sample(pairs, offsets, weights, bits, c, q + step),
            _sample(pairs, offsets, weights, bits, c, q + 3 * step),
            _sample(pairs, offsets, weights, bits, c, q + 5 * step),
            _sample(pairs, offsets, weights, bits, c, q + 7 * step),
        )
        peak = maximum(peak, maximum(even[4], odd[4]))
        (re1, im1), (re2, im2), (re3, im3) = odd[1], odd[2], odd[3]
        _butterfly(residues, q, 0, even[0], odd[0])
        _butterfly(residues, q, 1, even[1], ((re1 + im1) * root, (im1 - re1) * root))
        _butterfly(residues, q, 2, even[2], (im2, zero - re2))
        _butterfly(residues, q, 3, even[3], ((im3 - re3) * root, zero - (re3 + im3) * root))
    store(peaks, (0,), peak)


@kernel
def _sub_spectra(
    words: NDArray[np.int16],
    offsets: NDArray[np.int32],
    weights: Floats,
    bits: int,
    twiddles: Floats,
    word_pairs: Vectors,
    residues: Vectors,
    subs: Vectors,
    peaks: Floats,
) -> None:
    """subs[channel, bin, tile, i] is the spectrum of sub-signal i, phased so that they add up to the full band's."""
    loops, width = words.shape
    channels, bins, tiles, sub_signals = subs.shape
    terms = len(residues) // sub_signals
    tile_loops = np.empty(LANES, np.intp)
    peaks[:] = 0
    for tile in range(tiles):
        for lane in range(LANES):
            tile_loops[lane] = min(tile * LANES + lane, loops - 1)
        for word in range(0, width, 2 * LANES):
            first_word = min(word, width - 2 * LANES)
            transpose(words, tile_loops, first_word, word_pairs, first_word // 2)
        for channel in range(channels):
            _radix_8(word_pairs, offsets, weights, bits, channel, residues, peaks[tile * LANES :])
            for k in range(bins):
                for i in range(sub_signals):
                    cos_re = cos_im = sin_re = sin_im = splat(0.0)
                    for term in range(terms):
                        q = np.uintp(term * sub_signals + i)
                        re, im = load_complex(residues, (q, k & (RADIX - 1)))
                        cos, sin = splat(twiddles[k, q, 0]), splat(twiddles[k, q, 1])
                        cos_re, cos_im = cos_re + cos * re, cos_im + cos * im
                        sin_re, sin_im = sin_re + sin * re, sin_im + sin * im
                    store_complex(subs, (channel, k, tile, i), cos_re - sin_im, cos_im + sin_re)


@inlined
def _add(array: Floats, index: tuple, values: Vector) -> None:
    store(array, index, load(array, index) + values)


@kernel
def _vote(
    subs: Vectors,
    intact: Floats,
    first_bin: int,
    least_coherence: float,
    near: Floats,
    votes: NDArray[np.int16],
    turns: Floats,
) -> None:
    """Takes each bin's static echo away (Algorithm 1), finds the bins that hold a mover, and votes among them."""
    channels, bins, tiles, sub_signals = subs.shape
    padded, count = len(intact), max(intact.sum(), np.float32(1))
    sub_powers = np.zeros((bins, sub_signals, padded), np.float32)
    full_powers = np.zeros((bins, padded), np.float32)
    full_re, full_im = np.empty(padded, np.float32), np.empty(padded, np.float32)
    # A tile longer, since each loop is also multiplied with the next.
    moving_re, moving_im = np.zeros(padded + LANES, np.float32), np.zeros(padded + LANES, np.float32)
    has_mover = np.zeros(bins, np.bool_)
    for k in range(bins):
        static_power = np.float32(0)
        lag_re = lag_im = splat(0.0)
        for channel in range(channels):
            full_re[:] = full_im[:] = 0
            static_re = static_im = np.float32(0)
            for i in range(sub_signals):
                sum_re = sum_im = splat(0.0)
                for tile in range(tiles):
                    (re, im), kept = load_complex(subs, (channel, k, tile, i)), load(intact, (tile * LANES,))
                    sum_re, sum_im = sum_re + re * kept, sum_im + im * kept
                mean_re, mean_im = total(sum_re) / count, total(sum_im) / count
                static_re, static_im = static_re + mean_re, static_im + mean_im
                for tile in range(tiles):
                    (re, im), loop = load_complex(subs, (channel, k, tile, i)), tile * LANES
                    change_re, change_im = re - splat(mean_re), im - splat(mean_im)
                    _add(sub_powers, (k, i, loop), change_re * change_re + change_im * change_im)
                    _add(full_re, (loop,), re)
                    _add(full_im, (loop,), im)
            static_power += static_re * static_re + static_im * static_im
            for loop in range(0, padded, LANES):
                store(moving_re, (loop,), (load(full_re, (loop,)) - splat(static_re)) * load(intact, (loop,)))
                store(moving_im, (loop,), (load(full_im, (loop,)) - splat(static_im)) * load(intact, (loop,)))
            for loop in range(0, padded, LANES):
                re, im = load(moving_re, (loop,)), load(moving_im, (loop,))
                next_re, next_im = load(moving_re, (loop + 1,)), load(moving_im, (loop + 1,))
                lag_re, lag_im = lag_re + next_re * re + next_im * im, lag_im + next_im * re - next_re * im
                _add(full_powers, (k, loop), re * re + im * im)
            for loop in range(len(votes)):
                near[channel, k, 2 * loop], near[channel, k, 2 * loop + 1] = full_re[loop], full_im[loop]
        carried, power = np.hypot(total(lag_re), total(lag_im)), full_powers[k].sum()
        has_mover[k] = carried > least_coherence * power and carried > MOVING_OVER_STATIC * static_power * count
        turns[k] = np.arctan2(total(lag_im), total(lag_re))
    _majority_of_first_peaks(sub_powers, full_powers, has_mover, intact, first_bin, votes)


@kernel
def _majority_of_first_peaks(
    powers: Floats, full: Floats, has_mover: NDArray[np.bool_], intact: Floats, first_bin: int, votes: NDArray[np.int16]
) -> None:
    """`powers` is [bin, sub-signal, loop], and `full` the full band's [bin, loop]."""
    bins, sub_signals, padded = powers.shape
    least = np.zeros(padded, np.float32)
    for k in range(bins):
        for loop in range(padded):
            least[loop] = max(least[loop], full[k, loop] * np.float32(PEAK_OVER_STRONGEST))
        # A sub-signal folds far movers onto near bins, so it may claim no more than the full band shows there.
        for i in range(sub_signals):
            for loop in range(padded):
                powers[k, i, loop] = min(powers[k, i, loop] * np.float32(sub_signals**2), full[k, loop])
    firsts = np.full((sub_signals, padded), NO_PEAK, np.int32)
    for k in range(bins - 2, first_bin - 1, -1):
        for i in range(sub_signals if has_mover[k] else 0):
            for loop in range(padded):
                here = powers[k, i, loop]
                is_peak = (here > least[loop]) & (here >= powers[k - 1, i, loop]) & (here > powers[k + 1, i, loop])
                firsts[i, loop] = np.int32(k) if is_peak else firsts[i, loop]
    for loop in range(len(votes)):
        winner, most = NO_PEAK, 0
        for i in range(sub_signals):
            choice, agreeing = firsts[i, loop], 0
            for other in range(sub_signals):
                agreeing += firsts[other, loop] == choice
            if choice != NO_PEAK and (agreeing > most or (agreeing == most and choice < winner)):
                winner, most = choice, agreeing
        votes[loop] = LOST if intact[loop] == 0 else winner if 2 * most >= sub_signals else NO_PEAK
