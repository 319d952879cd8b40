"""Finds where a recorder dropped packets and left no zeros in their place, which shifts every later sample.

Such a file has no counters. But a room's static echoes repeat in every loop, so loops on either side of a slip are
alike only when one is rotated. A slip lasts to the file's end, so a few loops show it and bisection finds it.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.radar.chirp_edges import (
    GROUP_WORDS,
    Words,
    chirp_words,
    cleaning_db,
    has_zero_fill,
    is_cleaner_elsewhere,
    mean_loop,
    range_spectra,
)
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
CLEANER_DB = 0.3
"""Undoing a slip lowers the spectrum's floor by at least so much. Undoing a bump or a motion raises it."""
CLEANER_THROUGHOUT_DB = 1.5
"""More than noise gives, since no loop before a slip at the very start can bear it out."""
HIDDEN_SHARE = 1 / 8
"""Of a chirp. An edge so near the window's leaves the floor as it is."""


def find_slip(profile: RadarProfile, loops: int, read_loop: Callable[[int], Words], missing_words: int) -> int | None:
    """The first loop after a slip, or 0 if the recording begins within a chirp. Of a sound file it reads a few loops.

    `missing_words` is what the file's size says was dropped, or zero.
    """
    if loops < PROBES:
        return None
    stream, probes = _Loops(profile, loops, read_loop), _spread(PROBES, loops)
    rotations = dict(zip(pairwise(probes), stream.rotations(probes)))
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
    return 0 if all(is_cleaner_elsewhere(profile, stream.words(number)) for number in probes) else None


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

    def rotations(self, numbers: list[int]) -> list[_Rotation]:
        """What brings each of these loops closest to the one before it, once the two have lost their common mean."""
        loops, size = np.array([self.words(number) for number in numbers], float), self.profile.loop_words
        spectra, energies = np.fft.rfft(loops), np.vecdot(loops, loops)
        common = (spectra[:-1, 0].real + spectra[1:, 0].real) ** 2 / (4 * size)
        products = spectra[:-1] * spectra[1:].conj()
        products[:, 0] = -((spectra[:-1, 0] - spectra[1:, 0]) ** 2) / 4
        scales = np.maximum((energies[:-1] + energies[1:]) / 2 - common, 0) + 1e-9
        correlations = np.fft.irfft(products, size) / scales[:, None]
        found = zip(correlations.argmax(axis=1).tolist(), correlations.max(axis=1).tolist(), correlations[:, 0])
        return [_Rotation(words, best, best - unrotated) for words, best, unrotated in found]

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
        if has_zero_fill(first) or has_zero_fill(second):
            return False
        words = self.rotations([before, after])[0].words
        return self._is_closer(first, second, words) and self._mends(first, second, words)

    def _is_closer(self, first: Words, second: Words, rotation: int, usual: float = 0.0) -> bool:
        when_rotated = self._unlikeness(first, np.roll(second, rotation))
        return self._unlikeness(first, second) > PLAINLY_CLOSER * max(when_rotated, usual, ROUNDING_SHARE)

    def _mends(self, first: Words, second: Words, rotation: int) -> bool:
        """A few tones look rotated when their phases change, but only a slip cuts the later chirps in two."""
        if (cleaned_db := cleaning_db(self.profile, second, [rotation])) > CLEANER_DB:
            return True
        chirps = rotation / chirp_words(self.profile)
        is_hidden = abs(chirps - round(chirps)) <= HIDDEN_SHARE and rotation % GROUP_WORDS == 0
        return is_hidden and cleaned_db > -CLEANER_DB and self._is_closer(first, second, rotation)

    def slip_of_known_size(self, words: int) -> int | None:
        """The file's size points to a slip, so less proof will do. A file that was only cut may have that size too."""
        numbers, loops = self._sampled()
        gain, split = _best_split(loops, words)
        if gain > 0 and self._mends(mean_loop(loops[:split]), mean_loop(loops[split:]), words):
            return numbers[split]
        return 0 if cleaning_db(self.profile, mean_loop(loops), [words]) > CLEANER_THROUGHOUT_DB else None

    def slip_in_static_echoes(self, rotations: set[int]) -> int | None:
        """The echoes hold still before it and after it, and differ by one of these rotations between."""
        numbers, loops = self._sampled()
        (_, split), words = max((_best_split(loops, words), words) for words in rotations)
        # Within two frames even a mover may hold still.
        margin = max(2 * self.profile.loops, 2 * numbers[1])
        if self.count < AVERAGED_LOOPS or not margin < numbers[split] < self.count - margin:
            return None
        sides = loops[:split], loops[split:]
        drifts = [self._unlikeness(*map(mean_loop, np.array_split(side, 2))) for side in sides]
        before, after = map(mean_loop, sides)
        # A half's mean is twice as noisy as the whole's.
        is_slip = self._is_closer(before, after, words, max(drifts) / 2) and self._mends(before, after, words)
        return numbers[split] if is_slip else None

    def _sampled(self) -> tuple[list[int], NDArray[np.int16]]:
        numbers = _spread(min(AVERAGED_LOOPS, MOST_AVERAGED_WORDS // self.profile.loop_words), self.count)
        return numbers, np.stack([self.words(number) for number in numbers])

    def _unlikeness(self, *pair: Words) -> float:
        """From 0 for loops that differ only in gain and phase, to 1 for unrelated ones."""
        first, second = range_spectra(self.profile, np.stack(pair), np.ones(self.profile.samples))
        return float(1 - abs(np.vdot(first, second)) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))


def _best_split(loops: NDArray[np.int16], words: int) -> tuple[float, int]:
    """The most that the loops' sum gains in power if those from some place on are rotated, and that place."""
    sums = np.cumsum(loops, axis=0, dtype=np.float32)
    before, after = sums[:-1], sums[-1] - sums[:-1]
    gains = np.einsum("ij,ij->i", before, np.roll(after, words, axis=1) - after)
    return float(gains.max()), int(gains.argmax()) + 1
