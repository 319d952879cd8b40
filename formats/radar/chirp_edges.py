"""Tells from the samples whether a loop is cut into chirps at the right words. The card's stream marks no edge."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.radar.profile import RadarProfile

GROUP_WORDS = 8
"""A shift by whole groups keeps every lane, I and Q in its place. A packet holds whole groups."""
EDGE_SHIFTS = (0.25, 0.5, 0.75)
"""Of a chirp. One of these puts a chirp's edge within an eighth of the window's, where it does little harm."""
PLAINLY_CLEANER_DB = 3.0
"""By so much a chirp's edge within the window raises the spectrum's floor."""
ZERO_FILL_WORDS = 16
"""Thermal noise never leaves such a run of zeros."""
PREDICTED_FROM_WORDS = 32
BREAK_OVER_START, BREAK_OVER_USUAL = 4.0, 8.0
"""In the error's power. Rightly cut chirps stay under 1.5 times the first; the second is out of noise's reach."""
LEAST_BREAK_SHARE = 0.01
"""Of the samples' power. Where there is no noise, smaller errors come from rounding."""

Words = NDArray[np.int16]
"""One loop."""


def chirp_words(profile: RadarProfile) -> int:
    """From one edge to the next. Two lanes carry one receiver's chirp after another's, and four side by side."""
    return profile.loop_words // (profile.channels if profile.lanes == 2 else profile.chirps_per_loop)


def has_zero_fill(loops: NDArray[np.int16]) -> NDArray[np.bool_]:
    """[..., word] to [...]."""
    whole = loops[..., : loops.shape[-1] - loops.shape[-1] % ZERO_FILL_WORDS]
    return np.logical_not(whole.reshape(*loops.shape[:-1], -1, ZERO_FILL_WORDS).any(axis=-1).all(axis=-1))


def mean_loop(loops: NDArray[np.int16]) -> Words:
    return np.rint(loops.mean(axis=0)).astype(np.int16)


@lru_cache(maxsize=16)
def hann_window(samples: int) -> NDArray[np.float64]:
    return np.hanning(samples)


def without_offsets(samples: NDArray[np.complex64]) -> NDArray[np.complex64]:
    return samples - samples.sum(axis=-1, keepdims=True) / samples.shape[-1]


def chirp_spectra(samples: NDArray[np.complex64], window: NDArray[np.float64]) -> NDArray[np.complex128]:
    return np.fft.fft(without_offsets(samples) * window)


def range_spectra(profile: RadarProfile, loops: Words, window: NDArray[np.float64]) -> NDArray[np.complex128]:
    """[..., channel, range bin], without each channel's offset or the mirror image of real samples."""
    spectra = chirp_spectra(profile.decode(loops), window)
    return spectra if profile.is_complex else spectra[..., : profile.samples // 2]


def cleaning_db(profile: RadarProfile, words: Words, rotations: Sequence[int]) -> float:
    """How much the floor of the chirps' spectra falls, at best, if the loop is rotated by one of these."""
    if has_zero_fill(words):
        return 0
    if profile.lanes == 4:  # Samples that are rotated into an idle lane must still count.
        profile = replace(profile, rx_mask=0b1111, lane_mask=0b1111)
    cuts = words.take(np.arange(len(words)) - np.array([0, *rotations])[:, None], mode="wrap")
    power = (np.abs(range_spectra(profile, cuts, hann_window(profile.samples))) ** 2).sum(axis=1) / profile.channels
    floors_db = np.log10(power + 1).sum(axis=-1) * (10 / power.shape[-1])
    return float(floors_db[0] - floors_db[1:].min())


def is_cleaner_elsewhere(profile: RadarProfile, words: Words, *, within_groups: bool = False) -> bool:
    """Whether the chirps' edges plainly lie elsewhere: by whole groups of words, or by any number."""
    groups = [round(share * chirp_words(profile) / GROUP_WORDS) for share in (0, *EDGE_SHIFTS)]
    within = range(2 * profile.lanes if within_groups else 1)
    rotations = [group * GROUP_WORDS + word for group in groups for word in within]
    return cleaning_db(profile, words, rotations[1:]) > PLAINLY_CLEANER_DB


def begins_within_chirp(profile: RadarProfile, loops: NDArray[np.int16]) -> bool:
    """The strict test, for a live stream, which can be started again. It takes the first frame's [loop, word]."""
    if not len(intact := loops[~has_zero_fill(loops)]):
        return False
    spare = 16 - profile.bits  # Short samples may come without their sign in the spare bits.
    words = mean_loop(intact << spare >> spare)
    return is_cleaner_elsewhere(profile, words, within_groups=True) or _has_break(profile, words)


def _has_break(profile: RadarProfile, words: Words) -> bool:
    """A chirp is a sum of tones, so each word follows from those before it, except where a chirp begins.

    This needs a long loop, but sees an edge near the window's too.
    """
    group, loop = 2 * profile.lanes, words - words.mean()
    if len(loop) < 2 * PREDICTED_FROM_WORDS * group:
        return False
    errors = np.empty_like(loop)
    for first in range(group):  # I and Q lie in groups of words, and each place in one has its own rule.
        at = np.arange(first, len(loop), group)
        earlier = loop[at[:, None] - np.arange(1, PREDICTED_FROM_WORDS + 1)]
        errors[at] = loop[at] - earlier @ np.linalg.lstsq(earlier, loop[at])[0]
    by_word = (errors**2).reshape(-1, chirp_words(profile)).mean(axis=0)
    powers = np.convolve(by_word, np.ones(group) / group, "valid")
    least = max(BREAK_OVER_START * powers[0], BREAK_OVER_USUAL * np.median(powers), LEAST_BREAK_SHARE * loop.var())
    return bool(powers.max() > least)
