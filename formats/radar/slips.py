"""Finds where a recorder dropped packets and left no zeros in their place, which shifts every later sample.

Such a file has no counters. But a room's static echoes repeat in every loop, so loops on either side of a slip are
alike only when one is rotated. A slip lasts to the file's end, so a few loops show it and bisection finds it.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.radar.profile import RadarProfile

PACKET_BYTES = 1456
"""The card's usual payload."""
FEW_PACKETS = 16
"""A size is tested for up to a frame of missing packets, or for so many where frames are shorter."""
PROBES = 5
"""Loops spread over every file. More than two, since several slips may add up to whole loops."""
AVERAGED_LOOPS = 128
"""Are read only of a suspect file. Their mean brings out static echoes that movers or noise would hide."""
MOST_AVERAGED_WORDS = 1 << 22
"""Fewer loops are averaged where they are very long, which bounds the memory."""
SUSPECT_CORRELATION, SUSPECT_GAIN = 0.5, 0.15
"""Two probes that reach this correlation by rotation, and gain this by it, are looked into. Movers seldom do."""
PLAINLY_CLOSER = 4.0
"""A slip leaves loops this many times as unlike as they are when rotated, and as their neighbours in time are."""
ROUNDING_SHARE = 1e-4
"""Of a loop's power. Loops that differ by less are equal."""
ZERO_FILL_WORDS = 32
EDGE_SHIFTS = (0.25, 0.5, 0.75)
"""Of a chirp. One of these puts a chirp's edge within an eighth of the window's, where it does little harm."""
PLAINLY_CLEANER_DB, CLEANER_DB = 3.0, 0.3
"""By so much a chirp's edge within the window raises the spectrum's floor. Less will do where the size agrees."""

Words = NDArray[np.int16]
"""One loop."""


def find_slip(profile: RadarProfile, loops: int, read_loop: Callable[[int], Words], missing_words: int) -> int | None:
    """The first loop after a slip, or 0 if the recording begins within a chirp. Of a sound file it reads a few loops.

    `missing_words` is what the file's size says was dropped, or zero.
    """
    if loops < PROBES:
        return None
    stream, probes = _Loops(profile, loops, read_loop), _spread(PROBES, loops)
    rotations = {pair: stream.rotation(*pair) for pair in pairwise(probes)}
    suspects = {pair: rotation.words for pair, rotation in rotations.items() if rotation.is_suspect}
    for before, after in suspects:
        if slip := stream.sudden_slip(before, after):
            return slip
    if missing_words and (slip := stream.slip_of_known_size(missing_words)) is not None:
        return slip
    # Averaging takes time, and finds nothing unless some probes agree, as they do where static echoes prevail.
    has_static_echoes = any(rotation.words == 0 for rotation in rotations.values())
    likely = {PACKET_BYTES // 2, *suspects.values()}
    if suspects and has_static_echoes and (slip := stream.slip_in_static_echoes(likely)):
        return slip
    chirp_words = profile.loop_words // (profile.channels if profile.lanes == 2 else profile.chirps_per_loop)
    # Whole groups of eight words keep every lane, I and Q in its place.
    shifts = [round(share * chirp_words / 8) * 8 for share in EDGE_SHIFTS]
    starts_late = all(stream.cleaning_db(stream.words(number), shifts) > PLAINLY_CLEANER_DB for number in probes)
    return 0 if starts_late else None


def missing_packet_bytes(size: int, frame_bytes: int) -> int:
    """What a file lacks of whole frames, if that is whole packets. A recorder that was stopped holds whole packets."""
    if size % PACKET_BYTES == 0 or size % frame_bytes == 0:
        return 0
    lacks = range(-size % frame_bytes, max(frame_bytes, FEW_PACKETS * PACKET_BYTES) + 1, frame_bytes)
    return next((lack for lack in lacks if lack % PACKET_BYTES == 0), 0)


def _spread(count: int, loops: int) -> list[int]:
    return sorted({round(number * (loops - 1) / (count - 1)) for number in range(count)})


class _Rotation(NamedTuple):
    words: int
    correlation: float
    gain: float
    """Over the correlation without it."""

    @property
    def is_suspect(self) -> bool:
        return self.correlation > SUSPECT_CORRELATION and self.gain > SUSPECT_GAIN


class _Loops:
    def __init__(self, profile: RadarProfile, count: int, read_loop: Callable[[int], Words]) -> None:
        self.profile, self.count = profile, count
        spare = 16 - profile.bits  # Short samples may come without their sign in the spare bits.
        self.words: Callable[[int], Words] = cache(lambda number: read_loop(number) << spare >> spare)

    def rotation(self, before: int, after: int) -> _Rotation:
        """What brings the later loop closest to the earlier one."""
        pair = np.array([self.words(before), self.words(after)], float)
        first, second = np.fft.rfft(pair - pair.mean())
        correlations = np.fft.irfft(first * second.conj(), pair.shape[1]) / (pair.var() * pair.shape[1] + 1e-9)
        return _Rotation(int(correlations.argmax()), correlations.max(), correlations.max() - correlations[0])

    def sudden_slip(self, before: int, after: int) -> int | None:
        """A slip of any size, where nothing else could explain the change."""
        while after - before > 1:
            middle = (before + after) // 2
            words = self.words(middle).astype(np.float32)
            if np.linalg.norm(words - self.words(before)) > np.linalg.norm(words - self.words(after)):
                after = middle
            else:
                before = middle
        # Either of the two may hold the slip itself, and so be half in place.
        return after if self._is_slip(max(before - 1, 0), min(after + 1, self.count - 1)) else None

    def _is_slip(self, before: int, after: int) -> bool:
        """Motion, a jump in phase, interference and zero fill also make loops differ."""
        if not self._is_rotated(before, after):
            return False
        # The same places some frames away are as far apart in time, even across the pause between frames.
        step = self.profile.loops if self.count > self.profile.loops else 1
        step *= -(-(after - before) // step)
        shifts = [times * step for times in (-2, -1, 1, 2) if -before <= times * step < self.count - after]
        change = self._unlikeness(self.words(before), self.words(after))
        usual = (self._unlikeness(self.words(before + shift), self.words(after + shift)) for shift in shifts)
        if len(shifts) < 2 or change <= PLAINLY_CLOSER * max(usual):
            return False
        # A lone mover may look rotated once, but hardly again over a longer time.
        return self._is_rotated(before + min(*shifts, 0), after + max(*shifts, 0))

    def _is_rotated(self, before: int, after: int) -> bool:
        first, second = self.words(before), self.words(after)
        if _has_zero_fill(first) or _has_zero_fill(second):
            return False
        when_rotated = self._unlikeness(first, np.roll(second, self.rotation(before, after).words))
        return self._unlikeness(first, second) > PLAINLY_CLOSER * max(when_rotated, ROUNDING_SHARE)

    def slip_of_known_size(self, words: int) -> int | None:
        """The file's size points to a slip, so there is one unless the static echoes are best aligned as they are."""
        numbers, loops = self._sampled()
        gain, split = _best_split(loops, words)
        if gain >= 0:
            return numbers[split]
        return 0 if self.cleaning_db(_mean(loops), [words]) > CLEANER_DB else None

    def slip_in_static_echoes(self, rotations: set[int]) -> int | None:
        """The echoes hold still before it and after it, and differ by one of these rotations between."""
        numbers, loops = self._sampled()
        (_, split), words = max((_best_split(loops, words), words) for words in rotations)
        # Within two frames even a mover may hold still.
        margin = max(2 * self.profile.loops, 2 * numbers[1])
        if self.count < AVERAGED_LOOPS or not margin < numbers[split] < self.count - margin:
            return None
        before, after = loops[:split], loops[split:]
        drifts = [self._unlikeness(*map(_mean, np.array_split(side, 2))) for side in (before, after)]
        # A half's mean is twice as noisy as the whole's.
        usual = max(self._unlikeness(_mean(before), np.roll(_mean(after), words)), max(drifts) / 2, ROUNDING_SHARE)
        return numbers[split] if self._unlikeness(_mean(before), _mean(after)) > PLAINLY_CLOSER * usual else None

    def _sampled(self) -> tuple[list[int], NDArray[np.int16]]:
        numbers = _spread(min(AVERAGED_LOOPS, MOST_AVERAGED_WORDS // self.profile.loop_words), self.count)
        return numbers, np.stack([self.words(number) for number in numbers])

    def cleaning_db(self, words: Words, rotations: Sequence[int]) -> float:
        """How much the floor of the chirps' spectra falls if the loop is cut into chirps elsewhere."""
        if _has_zero_fill(words):
            return 0
        cuts = np.stack([np.roll(words, rotation) for rotation in (0, *rotations)])
        power = (np.abs(self._spectra(cuts, np.hanning(self.profile.samples))) ** 2).mean(axis=1)
        floors_db = 10 * np.log10(power + 1).mean(axis=-1)
        return float(floors_db[0] - floors_db[1:].min())

    def _unlikeness(self, *pair: Words) -> float:
        """From 0 for loops that differ only in gain and phase, to 1 for unrelated ones."""
        first, second = self._spectra(np.stack(pair), np.ones(self.profile.samples))
        return float(1 - abs(np.vdot(first, second)) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))

    def _spectra(self, loops: Words, window: NDArray[np.float64]) -> NDArray[np.complex128]:
        """[..., channel, range bin], without each channel's offset or the mirror image of real samples."""
        samples = self.profile.decode(loops)
        spectra = np.fft.fft((samples - samples.mean(axis=-1, keepdims=True)) * window)
        return spectra if self.profile.is_complex else spectra[..., : self.profile.samples // 2]


def _best_split(loops: NDArray[np.int16], words: int) -> tuple[float, int]:
    """The most that the loops' sum gains in power if those from some place on are rotated, and that place."""
    sums = np.cumsum(loops, axis=0, dtype=np.float32)
    before, after = sums[:-1], sums[-1] - sums[:-1]
    gains = np.einsum("ij,ij->i", before, np.roll(after, words, axis=1) - after)
    return float(gains.max()), int(gains.argmax()) + 1


def _mean(loops: NDArray[np.int16]) -> Words:
    return np.rint(loops.mean(axis=0)).astype(np.int16)


def _has_zero_fill(words: Words) -> bool:
    runs = words[: len(words) - len(words) % ZERO_FILL_WORDS].reshape(-1, ZERO_FILL_WORDS)
    return not runs.any(axis=1).all()
