"""What the range stage computes for one chirp shape, shared by its CPU and GPU forms."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.signature import MAX_RANGE_BINS
from mmsign.operators.portable import Array
from mmsign.operators.radar.joining import FEWEST_BINS, Joining, joining_for
from mmsign.operators.radar.settings import FrontEndSettings

GATE_HALF_M, MOST_GATE_HALF_BINS = 0.09, 3
"""How much is kept on either side of the hand."""
PEAK_OVER_STRONGEST = 3e-3
"""A first peak is within 25 dB of the chirp's strongest near mover; the Hann window's side lobes are not."""
MOVING_OVER_STATIC = 1e-4
"""Anything weaker beside a static echo is that echo's own phase drift."""
ZERO_FILL_WORDS = 64
"""An aligned run of this many zero words is a lost packet: thermal noise never leaves one."""
EDGE_WORDS = 8
"""So many zeros just beside a zero run show that the fill goes on there."""
LOST, NO_PEAK = -2, -1


@dataclass(frozen=True, eq=False)
class RangePlan:
    profile: RadarProfile
    settings: FrontEndSettings
    fft_size: int
    bin_m: float
    bins: int
    """Only these first range bins are computed."""
    first_peak_bin: int
    gate_half: int
    offsets: NDArray[np.int32]
    """[I or Q, channel, FFT point]: the word of a loop that each input is."""
    weights: NDArray[np.float32]
    """[I or Q, FFT point]: the window, with zero for padding and for the Q of real samples."""
    least_coherence: float
    """A bin holds a mover if this share of its changing power carries over from chirp to chirp."""
    joining: Joining | None = None
    """If there is one, `profile` is its packed frame."""

    @property
    def joined_frames(self) -> int:
        """So many of the radar's frames make one gated frame."""
        return self.joining.frames if self.joining else 1

    @property
    def kept_profile(self) -> RadarProfile:
        """That of the gated samples."""
        return self.joining.even if self.joining else self.profile

    @property
    def clipped_from(self) -> float:
        """A sample of this size is at full scale."""
        return (1 << self.profile.bits - 1) - 1.5


class RangeBlock(NamedTuple):
    """The range stage's result for some frames. It stays on the device that made it."""

    near: Array
    """complex64 [frame, channel, bin, loop]: the full-band spectrum, static echoes included."""
    votes: Array
    """int16 [frame, loop]: the first peak by the sub-signals' majority, or NO_PEAK, or LOST."""
    turns: Array
    """float32 [frame, bin]: the movers' mean phase step from loop to loop, in radians, where there are any."""
    clipped: Array
    """bool [frame, loop]."""


@lru_cache(maxsize=32)
def range_plan(profile: RadarProfile, settings: FrontEndSettings = FrontEndSettings()) -> RangePlan:
    samples = profile.samples
    multiple = 8 * max(settings.sub_signals, 4)  # Each sub-signal takes whole radix-8 passes.
    fft_size = -(-samples // multiple) * multiple
    bin_m = profile.range_resolution_m * samples / fft_size
    gate_half = max(min(round(GATE_HALF_M / bin_m), MOST_GATE_HALF_BINS), settings.window_half_bins, 1)
    found = profile.word_offsets()
    if profile.slope_hz_per_s < 0:  # A falling ramp read backwards is a rising one.
        found = found[..., ::-1]
    offsets = np.zeros((2, profile.channels, fft_size), np.int32)
    offsets[: len(found), :, :samples] = found
    window = np.hanning(samples + 2)[1:-1]
    weights = np.zeros((2, fft_size), np.float32)
    weights[: len(found), :samples] = window / window.sum() * (1 if profile.is_complex else 2)
    return RangePlan(
        profile,
        settings,
        fft_size,
        bin_m,
        bins=min(
            max(int(settings.reach_m / bin_m) + gate_half + 2, 2 * gate_half + 2), fft_size // 2 + 8, MAX_RANGE_BINS
        ),
        first_peak_bin=max(math.ceil(settings.nearest_m / bin_m), 1),
        gate_half=gate_half,
        offsets=offsets,
        weights=weights,
        least_coherence=least_coherence(profile),
    )


def plan_for(profile: RadarProfile, settings: FrontEndSettings) -> RangePlan:
    """For a radar's frames as they are, or joined if they are short. Captures of any length share it."""
    return _plan_for(profile.unplanned(), settings)


@lru_cache(maxsize=32)
def _plan_for(profile: RadarProfile, settings: FrontEndSettings) -> RangePlan:
    if not (joining := joining_for(profile)):
        return range_plan(profile, settings)
    plan = range_plan(joining.packed, settings)
    return replace(plan, bins=max(plan.bins, FEWEST_BINS), joining=joining)


def least_coherence(profile: RadarProfile) -> float:
    """Fewer samples agree more by chance. From one on, no mover can be found."""
    return max(0.5, 5 / math.sqrt(max(profile.loops - 1, 1) * profile.channels), 3 / profile.loops)
