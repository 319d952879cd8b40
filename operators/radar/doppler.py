"""The paper's time-velocity map (equation 8), on axes that no chirp setting changes."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.signature import GatedSamples
from mmsign.operators.device import array_module, to_host

MAP_RATE_HZ = 10
MAP_VELOCITIES_M_PER_S = np.arange(-50, 51) * 0.02
"""Positive recedes from the radar."""


def time_velocity_map(gated: GatedSamples) -> NDArray[np.float32]:
    """[time, velocity]: range-Doppler magnitudes within each frame's window, weighted by range and summed over it.

    Equation 8 weights by bin number and divides by the bin count. Metres in their place change it by one factor,
    which makes it the same for every range resolution.
    """
    xp = array_module(gated.samples)
    frames, channels, bins, _ = gated.samples.shape
    spectra = doppler_spectra(gated.samples, gated.profile)
    numbers = np.arange(bins)
    inside = (numbers >= gated.windows[:, :1]) & (numbers <= gated.windows[:, 1:])
    weights = (inside * (gated.first_bin + numbers) * (gated.bin_m**2 / channels)).astype(np.float32)
    weights = xp.asarray(np.tile(weights, channels)[:, None])
    rows = to_host(weights @ xp.abs(spectra).reshape(frames, channels * bins, -1))[:, 0]
    return _at_map_rate(rows, gated.profile.frame_period_s)


def doppler_spectra(samples: Any, profile: RadarProfile) -> Any:
    """[..., loop] to [..., velocity], at MAP_VELOCITIES_M_PER_S and without static echoes."""
    spectra = samples.reshape(-1, profile.loops) @ _doppler_matrix(profile, array_module(samples))
    return spectra.reshape(*samples.shape[:-1], -1)


@lru_cache(maxsize=32)
def _doppler_matrix(profile: RadarProfile, xp: Any) -> Any:
    """The Doppler transform at the map's velocities, after taking away the frame's mean (Algorithm 1)."""
    turns = np.pi * MAP_VELOCITIES_M_PER_S / profile.max_velocity_m_per_s
    matrix = np.exp(-1j * np.outer(np.arange(profile.loops), turns)) * (np.abs(turns) <= np.pi) / profile.loops
    return xp.asarray((matrix - matrix.mean(axis=0)).astype(np.complex64))


def _at_map_rate(rows: NDArray[np.float32], frame_period_s: float) -> NDArray[np.float32]:
    """Averages frames over each 100 ms, or repeats them."""
    frames_per_row = 1 / (MAP_RATE_HZ * frame_period_s)
    if abs(frames_per_row - 1) < 1e-6:
        return rows
    edges = np.minimum(np.arange(max(round(len(rows) / frames_per_row), 1) + 1) * frames_per_row, len(rows))
    whole = np.minimum(edges.astype(int), len(rows) - 1)
    running = (rows.cumsum(axis=0, dtype=float) - rows)[whole] + rows[whole] * (edges - whole)[:, None]
    return (np.diff(running, axis=0) / np.diff(edges)[:, None]).astype(np.float32)
