"""A capture's whole range span at a glance, which the front end never computes."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.radar.capture import Capture
from mmsign.formats.radar.profile import RadarProfile
from mmsign.operators.radar.joining import joining_for

FRAMES_SHOWN = 8
LEAKAGE_BINS = 2
"""The transmitter leaks straight into these first bins."""


@dataclass(frozen=True)
class Overview:
    ranges_m: NDArray[np.float64]
    velocities_m_per_s: NDArray[np.float64]
    power: NDArray[np.float64]
    moving_power: NDArray[np.float64]
    range_doppler: NDArray[np.float64]
    """[velocity, range], without static echoes."""

    @property
    def strongest_range_m(self) -> float:
        return float(self.ranges_m[LEAKAGE_BINS + self.power[LEAKAGE_BINS:].argmax()])

    @property
    def strongest_mover(self) -> tuple[float, float]:
        """Its range and velocity."""
        velocity, at = np.unravel_index(self.range_doppler.argmax(), self.range_doppler.shape)
        return float(self.ranges_m[at]), float(self.velocities_m_per_s[velocity])


def overview(capture: Capture) -> Overview:
    """Averaged over a few frames from all through the capture."""
    profile, joined = _slow_clock(capture)
    bins = profile.samples if profile.is_complex else profile.samples // 2
    window = np.hanning(profile.samples + 2)[1:-1].astype(np.float32)
    power, range_doppler = np.zeros(bins), np.zeros((profile.loops, bins))
    count = capture.frames // joined
    every = -(-count // FRAMES_SHOWN)
    for number, frames in enumerate(capture.blocks(joined)):
        if number % every or len(frames) < joined:
            continue
        samples = profile.decode(frames[0] if joined == 1 else frames[:, 0])[
            ..., :: int(np.sign(profile.slope_hz_per_s))
        ]
        samples -= samples.mean(axis=-1, keepdims=True)
        spectra = np.fft.fft(samples * (window / window.sum()))[..., :bins]
        power += (np.abs(spectra) ** 2).mean(axis=(0, 1))
        range_doppler += (np.abs(np.fft.fft(spectra - spectra.mean(axis=0), axis=0, norm="forward")) ** 2).mean(axis=1)
    shown = -(-count // every)
    return Overview(
        np.arange(bins, dtype=np.float64) * profile.range_resolution_m,
        np.fft.fftshift(np.fft.fftfreq(profile.loops)) * 2 * profile.max_velocity_m_per_s,
        power / shown,
        range_doppler.sum(axis=0) / shown,
        np.fft.fftshift(range_doppler, axes=0) / shown,
    )


def _slow_clock(capture: Capture) -> tuple[RadarProfile, int]:
    """The profile of a frame that is shown, and how many it joins. Short frames each give it their first loop."""
    profile, joining = capture.profile, joining_for(capture.profile)
    if not joining or capture.frames < joining.frames:
        return profile, 1
    idle_s = max(profile.frame_period_s / profile.chirps_per_loop - profile.ramp_s, 0)
    return replace(joining.packed, loops=joining.frames, idle_s=idle_s), joining.frames
