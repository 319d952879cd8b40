"""The paper's time-velocity map (equation 8), on axes that no chirp setting changes."""

import numpy as np
from numba import prange
from numpy.typing import NDArray

from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.signature import GatedSamples
from mmsign.operators.portable import Array, for_kernels, portable, power_of, table
from mmsign.operators.radar.batch import Batch

MAP_RATE_HZ = 10
MAP_VELOCITIES_M_PER_S = np.arange(-50, 51) * 0.02
"""Positive recedes from the radar."""
CACHED_BYTES = 1 << 19
"""The CPU takes so many samples at a time, which keeps its work in the cache."""


def time_velocity_map(gated: GatedSamples) -> NDArray[np.float32]:
    """[time, velocity]: range-Doppler magnitudes within each frame's window, weighted by range and summed over it.

    Equation 8 weights by bin number and divides by the bin count. Metres in their place change it by one factor,
    which makes it the same for every range resolution.
    """
    samples, windows = for_kernels(gated.samples, np.complex64), for_kernels(gated.windows, np.int16)
    batch = Batch.of([len(samples)], gated.profile)
    rows = frame_rows(samples, windows, np.array([gated.first_bin]), batch, gated.profile, gated.bin_m)
    return at_map_rate(rows, gated.profile.frame_period_s)


def frame_rows(
    samples: Array, windows: Array, first_bins: Array, batch: Batch, profile: RadarProfile, bin_m: float
) -> Array:
    """[frame, velocity]: the map at the rate of the frames.

    Seen from a frame's middle, the transform is a cosine of each pair of loops' sum and a sine of their difference.
    Opposite velocities share both, so it takes a quarter of the products.
    """
    xp, (frames, channels, bins, _) = batch.xp, samples.shape
    waves = table(xp, _cosines_and_sines, profile.unplanned())
    rows = xp.empty((frames, len(MAP_VELOCITIES_M_PER_S)), np.float32)
    at_once = max(CACHED_BYTES * frames // samples.nbytes, 1) if xp is np else frames
    for some in (slice(first, first + at_once) for first in range(0, frames, at_once)):
        folded = xp.empty((2, len(samples[some]), channels, bins, 2, waves.shape[1]), np.float32)
        _fold(samples[some], folded)
        spectra = (folded.reshape(2, -1, waves.shape[1]) @ waves).reshape(*folded.shape[:-1], -1)
        _sum_windows(spectra, windows[some], batch.owners[some], first_bins, bin_m**2 / channels, rows[some])
    return rows


def doppler_spectra(samples: NDArray[np.complex64], profile: RadarProfile) -> NDArray[np.complex64]:
    """[..., loop] to [..., velocity], at MAP_VELOCITIES_M_PER_S and without static echoes."""
    return samples @ _doppler_matrix(profile, origin=0).astype(np.complex64)


def _doppler_matrix(profile: RadarProfile, origin: float) -> NDArray[np.complex128]:
    """The Doppler transform at the map's velocities, after taking away the frame's mean (Algorithm 1)."""
    turns = np.pi * MAP_VELOCITIES_M_PER_S / profile.max_velocity_m_per_s
    matrix = np.exp(-1j * np.outer(np.arange(profile.loops) - origin, turns)) * (np.abs(turns) <= np.pi) / profile.loops
    return matrix - matrix.mean(axis=0)


def _cosines_and_sines(profile: RadarProfile) -> NDArray[np.float32]:
    """[cosine or sine, pair of loops, speed]."""
    pairs = _doppler_matrix(profile, (profile.loops - 1) / 2)[: (profile.loops + 1) // 2, MAP_VELOCITIES_M_PER_S >= 0]
    if profile.loops % 2:  # The middle loop is paired with itself.
        pairs[-1] /= 2
    return np.array([pairs.real, pairs.imag], np.float32)


@portable
def _fold(samples: Array, folded: Array) -> None:
    """To [sum or difference, frame, channel, bin, real or imaginary, pair of loops]."""
    frames, channels, bins, loops = samples.shape
    for frame in prange(frames):
        for channel in prange(channels):
            for k in prange(bins):
                for pair in prange(folded.shape[5]):
                    early, late = samples[frame, channel, k, pair], samples[frame, channel, k, loops - 1 - pair]
                    folded[0, frame, channel, k, 0, pair] = early.real + late.real
                    folded[0, frame, channel, k, 1, pair] = early.imag + late.imag
                    folded[1, frame, channel, k, 0, pair] = early.real - late.real
                    folded[1, frame, channel, k, 1, pair] = early.imag - late.imag


@portable
def _sum_windows(spectra: Array, windows: Array, owners: Array, first_bins: Array, scale: float, rows: Array) -> None:
    _, frames, channels, bins, _, speeds = spectra.shape
    for frame in prange(frames):
        for speed in prange(speeds):
            receding, approaching = 0.0, 0.0
            for k in range(max(windows[frame, 0], 0), min(windows[frame, 1] + 1, bins)):
                weight = (first_bins[owners[frame]] + k) * scale
                for channel in range(channels):
                    even = complex(spectra[0, frame, channel, k, 0, speed], spectra[0, frame, channel, k, 1, speed])
                    odd = complex(-spectra[1, frame, channel, k, 1, speed], spectra[1, frame, channel, k, 0, speed])
                    receding += weight * np.sqrt(power_of(even + odd))
                    approaching += weight * np.sqrt(power_of(even - odd))
            rows[frame, speeds - 1 - speed], rows[frame, speeds - 1 + speed] = approaching, receding


def at_map_rate(rows: NDArray[np.float32], frame_period_s: float) -> NDArray[np.float32]:
    """Averages frames over each 100 ms, or repeats them."""
    frames_per_row = 1 / (MAP_RATE_HZ * frame_period_s)
    if abs(frames_per_row - 1) < 1e-6:
        return rows
    edges = np.minimum(np.arange(max(round(len(rows) / frames_per_row), 1) + 1) * frames_per_row, len(rows))
    whole = np.minimum(edges.astype(int), len(rows) - 1)
    running = (rows.cumsum(axis=0, dtype=float) - rows)[whole] + rows[whole] * (edges - whole)[:, None]
    return (np.diff(running, axis=0) / np.diff(edges)[:, None]).astype(np.float32)
