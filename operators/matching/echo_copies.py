"""Tells the very samples of an earlier radar recording, whichever of its receivers and chirps are left.

An echo's phase turns once in 2 mm, so no hand repeats a second of it. Static echoes, which a room does repeat, and
gain, phase and the sign of the velocity count for nothing.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mmsign.formats.signature import GatedSamples
from mmsign.operators.device import to_host
from mmsign.operators.matching.warping import Floats
from mmsign.operators.simd import LANES, Vector, inlined, kernel, load, maximum, minimum, splat, store

Echoes = NDArray[np.complex64]
TICK_S = 1.6e-3
"""Roughly. A frame has a power of two of them, so that another frame period in the settings changes nothing."""
VALUES, TICKS_A_VALUE = 96, 7
SPAN = (VALUES - 1) * TICKS_A_VALUE + 1
MOST_CHANNELS = 12
"""Three transmitters by four receivers."""
BINS_TRIED = 2
"""One antenna's strongest bin need not be that of all together."""
FULL_SCALE, SILENT = 127, -128
FEWEST_SHARED = 20
"""Values that both radars heard. Fewer may agree by chance."""
LEAST_LIKENESS = 0.98
"""The squared correlation of a copy. A practised hand reaches 0.9 if its every scatterer is where it was before."""
SHORTLIST, ROUGH_STRIDE = 8, 4
"""So many pieces are kept, by a rough search at every so many ticks."""
LEAST_SPREAD = 1e-3
"""Of a piece's step sizes, credited to the part that was heard, so that none divides by zero."""


class EchoPrint:
    def __init__(self, gated: GatedSamples) -> None:
        profile, samples = gated.profile, to_host(gated.samples)[:, :MOST_CHANNELS]
        ticks = 2 ** max(round(np.log2(profile.frame_period_s / TICK_S)), 0)
        tick_loops, last = profile.frame_period_s / ticks / profile.loop_s, profile.loops - 1
        heard = np.arange(ticks) * tick_loops <= last
        # Where a frame's first chirps are left out, the marked values can fall halfway between this recording's ticks.
        loops, halfway = (((np.arange(ticks) + shift) * tick_loops).clip(max=last) for shift in (0, 0.5))
        motion = samples[..., :: -(-profile.loops // 16)].var(axis=3)
        channel, hand = motion.sum(axis=(0, 2)).argmax(), motion.sum(axis=(0, 1)).argmax()
        bins = np.argsort(-motion[:, channel].sum(axis=0))[:BINS_TRIED]
        self._ticks, self._heard = ticks, np.tile(heard, len(samples))
        self._echoes, self._halfway = (
            _at_ticks(samples[:, channel, bins], at) * self._heard for at in (loops, halfway)
        )
        moving = np.convolve(np.sqrt(motion[..., hand].sum(axis=1)).repeat(ticks), np.ones(SPAN), "valid")
        piece = moving.argmax() + np.arange(0, SPAN, TICKS_A_VALUE)
        self.stored = b""
        if len(self._heard) >= SPAN and self._heard[piece].sum() >= FEWEST_SHARED:
            self.stored = _packed(_at_ticks(samples[:, :, hand], loops)[:, piece], self._heard[piece])

    def copied_from(self, earlier: Sequence[bytes]) -> int | None:
        """The index of the `stored` echoes that this has the samples of, if any."""
        if len(self._heard) < SPAN or not any(earlier):
            return None
        owners = np.repeat(np.arange(len(earlier)), [len(one) // (2 * VALUES) for one in earlier])
        parts = np.frombuffer(b"".join(earlier), np.int8).reshape(-1, VALUES, 2)
        marked = parts[..., 0] != SILENT
        pieces = parts.astype(np.float32).view(np.complex64)[..., 0] * marked
        nearest = np.argsort(-self._rough_likeness(pieces, marked))[:SHORTLIST]
        likeness = _likeness(np.r_[self._echoes, self._halfway], self._heard, pieces[nearest], marked[nearest])
        return int(owners[nearest[likeness.argmax()]]) if likeness.max() >= LEAST_LIKENESS else None

    def _rough_likeness(self, pieces: Echoes, marked: NDArray[np.bool_]) -> NDArray[np.float32]:
        """Each [piece, value]'s best correlation by step sizes alone, at a small part of the cost of `_likeness`."""
        theirs, their_known = (part.T for part in _step_sizes(pieces, marked))
        echoes = np.array([_stretches(echo) for echo in self._echoes])
        own, known = _step_sizes(echoes, _stretches(self._heard))
        # Stretches that start a whole frame apart are silent at the same values.
        known = known[: max(self._ticks // ROUGH_STRIDE, 1)]
        counts = np.maximum(known @ their_known, 1)
        spreads = np.maximum(known @ theirs**2 - (known @ theirs) ** 2 / counts, LEAST_SPREAD)
        products = [
            (own[:, at :: len(known)].reshape(-1, len(theirs)) @ theirs).max(axis=0) for at in range(len(known))
        ]
        return (products / np.sqrt(spreads)).max(axis=0)


def _at_ticks(samples: Echoes, loops: NDArray[np.float64]) -> Echoes:
    """[frame, series, loop] to [series, tick], about its mean. The ticks of each frame fall at these `loops`."""
    before, share = loops.astype(int), (loops % 1).astype(np.float32)
    ticked = samples[..., before] * (1 - share) + samples[..., np.ceil(loops).astype(int)] * share
    return (ticked - samples.mean(axis=(0, 2))[:, None]).swapaxes(0, 1).reshape(samples.shape[1], -1)


def _packed(pieces: Echoes, heard: NDArray[np.bool_]) -> bytes:
    """[channel, value, real or imaginary], a byte each."""
    parts = np.stack([pieces.real, pieces.imag], axis=2)
    parts *= FULL_SCALE / (np.abs(parts).max(axis=(1, 2), keepdims=True) + 1e-30)
    return np.where(heard[:, None], np.rint(parts), SILENT).astype(np.int8).tobytes()


def _stretches(series: NDArray) -> NDArray:
    """[start, value]: what a piece would hold, from every few ticks on."""
    return sliding_window_view(series, SPAN)[::ROUGH_STRIDE, ::TICKS_A_VALUE].copy()


def _step_sizes(values: Echoes, heard: NDArray[np.bool_]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """[..., step]: the echo's moves from value to value, about their mean and of norm one; and which are known.

    Roots keep one large move from matching any other.
    """
    known = (heard[:, 1:] & heard[:, :-1]).astype(np.float32)
    sizes = np.sqrt(np.abs(np.diff(values))) * known
    sizes -= known * sizes.sum(axis=-1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    return sizes / (np.linalg.norm(sizes, axis=-1, keepdims=True) + 1e-30), known


def _likeness(echoes: Echoes, heard: NDArray[np.bool_], pieces: Echoes, marked: NDArray[np.bool_]) -> Floats:
    """Each [piece, value]'s best squared correlation with any stretch of any echo, over the values that both have."""
    echoes = echoes * (FULL_SCALE / (np.abs(echoes).max() + 1e-30))
    series = np.zeros((len(echoes), 3, len(heard) + LANES), np.float32)
    series[..., : len(heard)] = np.stack(np.broadcast_arrays(echoes.real, echoes.imag, heard), axis=1)
    found = np.zeros((len(pieces), series.shape[2]), np.float32)
    for piece, known, best in zip(pieces, marked, found):
        _raise_to_likeness(series, piece[known], np.flatnonzero(known) * TICKS_A_VALUE, best)
    return found[:, : len(heard) - SPAN + 1].max(axis=1)


@kernel
def _raise_to_likeness(series: Floats, piece: Echoes, ticks: NDArray[np.intp], best: Floats) -> None:
    """`best` is by the stretch's start, one in each lane. `series` is [echo, real or imaginary or heard, tick]."""
    for echo in series:
        for start in range(0, echo.shape[1] - LANES - SPAN + 1, LANES):
            count = own_re = own_im = own_power = their_re = their_im = their_power = splat(0.0)
            re_re = re_im = im_re = im_im = splat(0.0)
            for value in range(len(piece)):
                at, real, imag = start + ticks[value], splat(piece[value].real), splat(piece[value].imag)
                re, im, heard = load(echo, (0, at)), load(echo, (1, at)), load(echo, (2, at))
                count, own_re, own_im, own_power = count + heard, own_re + re, own_im + im, own_power + _power(re, im)
                their_re, their_im = their_re + heard * real, their_im + heard * imag
                their_power += heard * _power(real, imag)
                re_re, re_im, im_re, im_im = re_re + re * real, re_im + re * imag, im_re + im * real, im_im + im * imag
            shared = maximum(count, splat(1.0))
            mean_re, mean_im = their_re / shared, their_im / shared
            re_re, re_im = re_re - own_re * mean_re, re_im - own_re * mean_im
            im_re, im_im = im_re - own_im * mean_re, im_im - own_im * mean_im
            # As it is, and with the velocity's sign changed.
            product = maximum(_power(re_re + im_im, im_re - re_im), _power(re_re - im_im, im_re + re_im))
            # The added count is the rounding of the stored values, which keeps a still piece from being like anything.
            own_spread = own_power - _power(own_re, own_im) / shared + shared
            their_spread = their_power - _power(their_re, their_im) / shared + shared
            most = count - splat(FEWEST_SHARED - 1)  # Zero or less where too few are shared, and else no limit.
            likeness = minimum(product / (own_spread * their_spread), most)
            store(best, (start,), maximum(load(best, (start,)), likeness))


@inlined
def _power(real: Vector, imag: Vector) -> Vector:
    return real * real + imag * imag
