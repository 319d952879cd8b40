"""The range stage on the CPU: sub-signals, range FFT, static removal and first-peak voting, one frame at a time.

Sixteen chirps go through each step side by side, one in each lane; those sixteen are a tile. The FFT is pruned: one
radix-8 pass, then only the near bins. Work arrays of `VECTOR` hold one value for each chirp of a tile.
"""

import threading
from functools import lru_cache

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
    Vector,
    aligned_zeros,
    inlined,
    kernel,
    load,
    load_complex,
    maximum,
    prefetch,
    signed_field,
    splat,
    store,
    store_complex,
    store_interleaved,
    total,
    transpose,
)

Floats = NDArray[np.float32]
Vectors = NDArray[np.void]
RADIX = 8
LINE_BYTES = 64
BLOCK_BYTES, SPECTRA_BYTES = 4 << 20, 700 << 10
"""The most of a block's words, and of its near spectra, which the gate should still find in the cache."""


class CpuRangeStage:
    def __init__(self, plan: RangePlan) -> None:
        self.plan = plan
        profile, steps = plan.profile, plan.fft_size // RADIX
        angle = -2 * np.pi * np.outer(np.arange(plan.bins), np.arange(steps)) / plan.fft_size
        self._twiddles = np.stack([np.cos(angle), np.sin(angle)], axis=-1).astype(np.float32)
        tiles = -(-profile.loops // LANES)
        self._word_pairs = aligned_zeros((profile.loop_words // 2,), VECTOR)
        self._residues = aligned_zeros((steps, RADIX), COMPLEX_VECTOR)
        self._subs = aligned_zeros((profile.channels, plan.bins, tiles, plan.settings.sub_signals), COMPLEX_VECTOR)

    def __call__(self, frames: Frames) -> RangeBlock:
        plan, profile = self.plan, self.plan.profile
        block = RangeBlock(
            np.empty((len(frames), profile.channels, plan.bins, profile.loops), np.complex64),
            np.empty((len(frames), profile.loops), np.int16),
            np.empty((len(frames), plan.bins), np.float32),
            np.empty((len(frames), profile.loops), bool),
        )
        # One numba signature serves files, which are read-only, and arrays.
        frames = np.ascontiguousarray(frames).view()
        frames.flags.writeable = False
        tables, work = (plan.offsets, plan.weights, self._twiddles), (self._word_pairs, self._residues, self._subs)
        limits = profile.bits, plan.clipped_from, plan.first_peak_bin, plan.least_coherence
        _range_frames(frames, *tables, *limits, *work, block.near.view(np.float32), *block[1:])
        return block

    def last_sub_spectra(self) -> NDArray[np.complex64]:
        """[sub-signal, channel, bin, loop] of the last frame. They add up to the full band's spectrum."""
        spectra = (self._subs["real"] + np.complex64(1j) * self._subs["imag"]).transpose(3, 0, 1, 2, 4)
        return spectra.reshape(*spectra.shape[:3], -1)[..., : self.plan.profile.loops]


def block_frames(plan: RangePlan) -> int:
    """So many of the radar's frames are best given at once."""
    profile = plan.profile
    spectra_bytes = profile.channels * plan.bins * profile.loops * np.dtype(np.complex64).itemsize
    return max(min(BLOCK_BYTES // profile.frame_bytes, SPECTRA_BYTES // spectra_bytes), 1) * plan.joined_frames


def cpu_range_stage(plan: RangePlan) -> CpuRangeStage:
    """A stage owns work buffers, so each thread has its own."""
    return _stage_of(plan, threading.get_ident())


@lru_cache(maxsize=64)
def _stage_of(plan: RangePlan, _thread: int) -> CpuRangeStage:
    return CpuRangeStage(plan)


@kernel
def _range_frames(
    frames: Frames,
    offsets: NDArray[np.int32],
    weights: Floats,
    twiddles: Floats,
    bits: int,
    clipped_from: float,
    first_bin: int,
    least_coherence: float,
    word_pairs: Vectors,
    residues: Vectors,
    subs: Vectors,
    near: Floats,
    votes: NDArray[np.int16],
    turns: Floats,
    clipped: NDArray[np.bool_],
) -> None:
    _, bins, tiles, sub_signals = subs.shape
    peaks, intact = np.empty(tiles * LANES, np.float32), np.zeros(tiles * LANES, np.float32)
    powers, has_mover = np.empty((bins, sub_signals + 1, tiles * LANES), np.float32), np.empty(bins, np.bool_)
    for frame in range(len(frames)):
        _sub_spectra(frames[frame], offsets, weights, bits, twiddles, word_pairs, residues, subs, peaks, intact)
        for loop in range(clipped.shape[1]):
            clipped[frame, loop] = peaks[loop] >= clipped_from * clipped_from
        _find_movers(subs, intact, least_coherence, near[frame], powers, has_mover, turns[frame])
        _sub_powers(subs, intact, has_mover, powers)
        _majority_of_first_peaks(powers, has_mover, intact, first_bin, votes[frame])


@kernel
def _mark_lost(flat: NDArray[np.int16], width: int, start: int, stop: int, intact: Floats) -> None:
    """Zeroes each loop that lost something, by the runs that begin between these words of a frame."""
    aligned = -(-start // ZERO_FILL_WORDS) * ZERO_FILL_WORDS
    for run in range(aligned, min(stop, flat.size - ZERO_FILL_WORDS + 1), ZERO_FILL_WORDS):
        if flat[np.uintp(run)] == 0 and not flat[run : run + ZERO_FILL_WORDS].any():
            # The fill may begin or end in the neighbouring loop, short of a whole run.
            first, last = run, run + ZERO_FILL_WORDS - 1
            if first >= EDGE_WORDS and not flat[first - EDGE_WORDS : first].any():
                first = max(first - ZERO_FILL_WORDS, 0)
            if last + EDGE_WORDS < flat.size and not flat[last + 1 : last + 1 + EDGE_WORDS].any():
                last = min(last + ZERO_FILL_WORDS, flat.size - 1)
            intact[first // width : last // width + 1] = 0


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


@inlined
def _ask_for(words: NDArray[np.int16], first_byte: int, lines: int) -> None:
    for line in range(lines):
        prefetch(words, first_byte + line * LINE_BYTES)


@kernel
def _radix_8(
    pairs: Vectors,
    offsets: NDArray[np.int32],
    weights: Floats,
    bits: int,
    c: int,
    residues: Vectors,
    peaks: Floats,
    coming: NDArray[np.int16],
    first_byte: int,
    lines: int,
) -> None:
    """For channel c, residues[q, r] is bin r of the 8-point DFT over samples q, q + step, q + 2 step and so on.

    Each q also asks for so many `lines` of the words that are `coming`, so that memory works while the core does.
    """
    step = len(residues)
    root, zero, peak = splat(np.sqrt(0.5)), splat(0.0), load(peaks, (0,))
    for q in range(step):
        _ask_for(coming, first_byte + q * lines * LINE_BYTES, lines)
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
    intact: Floats,
) -> None:
    """subs[channel, bin, tile, i] is the spectrum of sub-signal i, phased so that they add up to the full band's."""
    loops, width = words.shape
    channels, bins, tiles, sub_signals = subs.shape
    terms = len(residues) // sub_signals
    tile_loops = np.empty(LANES, np.intp)
    tile_bytes = 2 * LANES * width
    lines = -(-tile_bytes // (LINE_BYTES * channels * len(residues)))
    peaks[:], intact[:loops] = 0, 1
    for tile in range(tiles):
        for lane in range(LANES):
            tile_loops[lane] = min(tile * LANES + lane, loops - 1)
        for word in range(0, width, 2 * LANES):
            first_word = min(word, width - 2 * LANES)
            transpose(words, tile_loops, first_word, word_pairs, first_word // 2)
        _mark_lost(words.ravel(), width, tile * LANES * width, (tile + 1) * LANES * width, intact)
        for channel in range(channels):
            coming = words, 2 * width * min((tile + 1) * LANES, loops) + channel * tile_bytes // channels, lines
            _radix_8(word_pairs, offsets, weights, bits, channel, residues, peaks[tile * LANES :], *coming)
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
def _find_movers(
    subs: Vectors,
    intact: Floats,
    least_coherence: float,
    near: Floats,
    powers: Floats,
    has_mover: NDArray[np.bool_],
    turns: Floats,
) -> None:
    """Takes each bin's static echo away (Algorithm 1), and finds the bins that hold a mover.

    `powers` is what moves, as [bin, each sub-signal and then the full band, loop]. This fills in the full band's.
    """
    channels, bins, tiles, sub_signals = subs.shape
    padded, count = len(intact), max(intact.sum(), np.float32(1))
    full = np.empty((2, padded), np.float32)
    moving = np.zeros((2, padded + LANES), np.float32)  # A tile longer, since each loop is multiplied with the next.
    for k in range(bins):
        powers[k, sub_signals].fill(0)
        static_power = np.float32(0)
        lag_re = lag_im = moving_power = splat(0.0)
        for channel in range(channels):
            sum_re = sum_im = splat(0.0)
            for tile in range(tiles):
                full_re, full_im = load_complex(subs, (channel, k, tile, 0))
                for i in range(1, sub_signals):
                    re, im = load_complex(subs, (channel, k, tile, i))
                    full_re, full_im = full_re + re, full_im + im
                store(full, (0, tile * LANES), full_re)
                store(full, (1, tile * LANES), full_im)
                kept = load(intact, (tile * LANES,))
                sum_re, sum_im = sum_re + full_re * kept, sum_im + full_im * kept
            static_re, static_im = total(sum_re) / count, total(sum_im) / count
            static_power += static_re * static_re + static_im * static_im
            for loop in range(0, padded, LANES):
                store(moving, (0, loop), (load(full, (0, loop)) - splat(static_re)) * load(intact, (loop,)))
                store(moving, (1, loop), (load(full, (1, loop)) - splat(static_im)) * load(intact, (loop,)))
            _interleave(full, near[channel, k])
            for loop in range(0, padded, LANES):
                re, im = load(moving, (0, loop)), load(moving, (1, loop))
                next_re, next_im = load(moving, (0, loop + 1)), load(moving, (1, loop + 1))
                lag_re, lag_im = lag_re + (next_re * re + next_im * im), lag_im + (next_im * re - next_re * im)
                power = re * re + im * im
                _add(powers, (k, sub_signals, loop), power)
                moving_power += power
        carried_re, carried_im = np.float64(total(lag_re)), np.float64(total(lag_im))
        carried, least = np.sqrt(carried_re**2 + carried_im**2), least_coherence * total(moving_power)
        has_mover[k] = carried > least and carried > MOVING_OVER_STATIC * static_power * count
        turns[k] = np.arctan2(carried_im, carried_re) if has_mover[k] else 0


@inlined
def _interleave(parts: Floats, values: Floats) -> None:
    """[real or imaginary, loop] to complex values. The last vector overlaps the one before, to end with the row."""
    loops = len(values) // 2
    if loops < LANES:
        for loop in range(loops):
            values[2 * loop], values[2 * loop + 1] = parts[0, loop], parts[1, loop]
    else:
        for start in range(0, loops, LANES):
            first = min(start, loops - LANES)
            store_interleaved(values, (2 * first,), load(parts, (0, first)), load(parts, (1, first)))


@kernel
def _sub_powers(subs: Vectors, intact: Floats, has_mover: NDArray[np.bool_], powers: Floats) -> None:
    """Fills in the sub-signals' moving powers, but only at and beside the movers, where peaks are looked for."""
    channels, bins, tiles, sub_signals = subs.shape
    count = max(intact.sum(), np.float32(1))
    for k in range(bins):
        if not (has_mover[max(k - 1, 0)] or has_mover[k] or has_mover[min(k + 1, bins - 1)]):
            continue
        powers[k, :sub_signals].fill(0)
        for channel in range(channels):
            for i in range(sub_signals):
                sum_re = sum_im = splat(0.0)
                for tile in range(tiles):
                    (re, im), kept = load_complex(subs, (channel, k, tile, i)), load(intact, (tile * LANES,))
                    sum_re, sum_im = sum_re + re * kept, sum_im + im * kept
                static_re, static_im = splat(total(sum_re) / count), splat(total(sum_im) / count)
                for tile in range(tiles):
                    re, im = load_complex(subs, (channel, k, tile, i))
                    change_re, change_im = re - static_re, im - static_im
                    _add(powers, (k, i, tile * LANES), change_re * change_re + change_im * change_im)


@inlined
def _claimed(powers: Floats, k: int, i: int, loop: int) -> np.float32:
    """A sub-signal folds far movers onto near bins, so it may claim no more than the full band shows there."""
    sub_signals = powers.shape[1] - 1
    return min(powers[np.uintp(k), i, loop] * np.float32(sub_signals**2), powers[np.uintp(k), sub_signals, loop])


@kernel
def _majority_of_first_peaks(
    powers: Floats, has_mover: NDArray[np.bool_], intact: Floats, first_bin: int, votes: NDArray[np.int16]
) -> None:
    bins, sub_signals, padded = len(powers), powers.shape[1] - 1, powers.shape[2]
    least = np.zeros(padded, np.float32)
    for k in range(bins):
        for loop in range(0, padded, LANES):
            share = load(powers, (k, sub_signals, loop)) * splat(PEAK_OVER_STRONGEST)
            store(least, (loop,), maximum(load(least, (loop,)), share))
    firsts = np.full((sub_signals, padded), NO_PEAK, np.int32)
    for k in range(bins - 2, first_bin - 1, -1):
        for i in range(sub_signals if has_mover[k] else 0):
            for loop in range(padded):
                before, here, after = (
                    _claimed(powers, k - 1, i, loop),
                    _claimed(powers, k, i, loop),
                    _claimed(powers, k + 1, i, loop),
                )
                is_peak = (here > least[loop]) & (here >= before) & (here > after)
                firsts[i, loop] = np.int32(k) if is_peak else firsts[i, loop]
    winners, most, agreeing = np.full(padded, NO_PEAK, np.int32), np.zeros(padded, np.int32), np.empty(padded, np.int32)
    for i in range(sub_signals):
        agreeing.fill(0)
        for other in range(sub_signals):
            for loop in range(padded):
                agreeing[loop] += firsts[other, loop] == firsts[i, loop]
        for loop in range(padded):
            choice, count = firsts[i, loop], agreeing[loop]
            wins = (choice != NO_PEAK) & ((count > most[loop]) | ((count == most[loop]) & (choice < winners[loop])))
            winners[loop], most[loop] = choice if wins else winners[loop], count if wins else most[loop]
    for loop in range(len(votes)):
        votes[loop] = LOST if intact[loop] == 0 else winners[loop] if 2 * most[loop] >= sub_signals else NO_PEAK
