"""Refuses samples that plainly contradict their settings. A wrong layout has the right size, so only content tells."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.formats.radar.chirp_edges import chirp_spectra, hann_window, without_offsets
from mmsign.formats.radar.profile import RadarProfile

LOOPS_CHECKED, LOOPS_PASSED_OVER = 8, 64
"""So many loops are checked, after at most so many that were lost."""
FIRST_LOOPS = LOOPS_CHECKED + LOOPS_PASSED_OVER
# Real, correctly read scenes range from +2 dB to +33 dB of echoes over their mirror images.
PLAINLY_RIGHT_DB = 15.0
PLAINLY_BETTER_DB = 12.0
NEAR_FULL_SCALE = 24576
OFFSET_BINARY_SHARE = 0.6
"""Of the samples lie near full scale when zero is stored as 32,768. A tone that fills the range has 46% there."""
LEAST_TELLING_SHARE = 0.1
"""Of all words. One receiver on a TSW1400's four lanes fills a quarter of them."""
IDLE_SHARE = 0.5
"""An idle lane also holds some stale values."""


def check_samples(profile: RadarProfile, frame: NDArray[np.int16]) -> RadarProfile:
    """Returns the profile, with its lanes in use filled in from the data."""
    first = next((number for number, loop in enumerate(frame[:LOOPS_PASSED_OVER]) if loop.any()), len(frame))
    words = frame[first:][:LOOPS_CHECKED]
    if not words.size:
        return profile
    _check_values(profile, words)
    if profile.lanes == 4 and not profile.reordered:
        used = sum(1 << lane for lane in range(4) if words.reshape(-1, 4)[:, lane].any())
        if used.bit_count() == profile.receivers:
            profile = replace(profile, lane_mask=used)
    _check_period(profile, words)
    if profile.is_complex:
        _check_layout(profile, words)
    return profile


def idle_columns(words: NDArray[np.int16]) -> list[int]:
    """Which of every eight words hold only an idle lane's zeros or ones, while the others hold samples."""
    columns = words.ravel()[: words.size - words.size % 8].reshape(-1, 8)
    columns = columns[columns.any(axis=1)]
    filler = ((columns == 0) | (columns == -1)).sum(axis=0)
    return np.flatnonzero(filler - filler.min() > IDLE_SHARE * len(columns)).tolist()


def _check_values(profile: RadarProfile, words: NDArray[np.int16]) -> None:
    size = np.abs(words.astype(np.int32))
    # Idle lanes, zero fill and clipping are at zero or full scale in either coding, and so tell nothing.
    telling = size[(size > 0) & (size < 32767)]
    near_full_scale = np.count_nonzero(telling > min(NEAR_FULL_SCALE, (1 << profile.bits) - 1))
    if near_full_scale > max(OFFSET_BINARY_SHARE * telling.size, LEAST_TELLING_SHARE * size.size):
        raise InputError(
            "contradiction",
            "the samples are offset binary: this is a TSW1400 file, which is not read, or MSBToggle was on; "
            "record on a DCA1000 with MSBToggle 0, or put the capture tool's JSON beside the file",
        )
    if profile.lanes == 2 and len(idle_columns(words)) >= 4:
        raise InputError(
            "contradiction",
            "the card stored four lanes, some of them idle, but the settings give two; "
            "record with the card set to two lanes, or for a radar that has four use --layout four-lane",
        )
    if words.max() >= 1 << profile.bits or words.min() < -(1 << profile.bits - 1):
        raise InputError("contradiction", f"the samples do not fit the {profile.bits} bits that the settings name")


def _check_period(profile: RadarProfile, words: NDArray[np.int16]) -> None:
    """A scene barely changes from one loop to the next, so the stream repeats with the true loop's length."""
    samples = without_offsets(profile.decode(words))
    if len(words) < 4 or abs(np.vdot(samples[:-1], samples[1:])) >= 0.5 * np.vdot(samples[1:], samples[1:]).real:
        return
    stream = words.ravel() - words.mean()
    lags = np.arange(128, stream.size // 2)
    products = np.fft.irfft(np.abs(np.fft.rfft(stream, 2 * stream.size)) ** 2)
    likeness = products[lags] / (stream.size - lags) / (products[0] / stream.size + 1e-9)
    if likeness.max(initial=0) > 0.95 and products[profile.loop_words] < 0.5 * products[0]:
        raise InputError(
            "contradiction",
            f"the samples repeat every {lags[np.argmax(likeness > 0.95)]:,} words, but the settings give loops of "
            f"{profile.loop_words:,}; check their samples, receivers and chirps against the recording's",
        )


def _check_layout(profile: RadarProfile, words: NDArray[np.int16]) -> None:
    (own,) = _echo_over_image_db([profile], words)
    if own > PLAINLY_RIGHT_DB:
        return
    layouts = _layouts_of_one_size(profile.unplanned())
    others = dict(zip(layouts, _echo_over_image_db(list(layouts.values()), words)))
    best = max(others, key=others.__getitem__)
    if others[best] > max(PLAINLY_RIGHT_DB, own + PLAINLY_BETTER_DB):
        raise InputError(
            "contradiction",
            f"read with these settings the echoes are mirrored in range, and as {best} they are not; "
            f"mend the settings, or use --layout {best}",
        )


@lru_cache(maxsize=16)
def _layouts_of_one_size(profile: RadarProfile) -> dict[str, RadarProfile]:
    found = {}
    for layout in map(",".join, product(("two-lane", "four-lane"), ("plain", "reordered"), ("i-first", "q-first"))):
        with suppress(InputError):
            (other := profile.with_layout(layout)).require_decodable()
            if other.loop_words == profile.loop_words:
                found[layout] = other
    return found


def _echo_over_image_db(layouts: Sequence[RadarProfile], words: NDArray[np.int16]) -> list[float]:
    """Of the same words, read in each layout."""
    profile, samples = layouts[0], np.array([layout.decode(words[:2]) for layout in layouts])
    power = (np.abs(chirp_spectra(samples, hann_window(profile.samples))) ** 2).sum(axis=(1, 2))
    half = (profile.samples - 1) // 2
    rising, falling = power[:, 2 : half + 1].sum(axis=1) + 1e-9, power[:, -half:-1].sum(axis=1) + 1e-9
    return (math.copysign(10, profile.slope_hz_per_s) * np.log10(rising / falling)).tolist()
