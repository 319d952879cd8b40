"""Tries the front end on a GPU before it is trusted, since drivers and compilers differ."""

from dataclasses import replace
from functools import cache

import numpy as np

from mmsign.formats.pen.trace import PenTrace
from mmsign.operators.radar.front_end import extract
from mmsign.operators.radar.gpu_batches import extract_in_batches
from mmsign.operators.radar.outputs import RadarFeatures
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.operators.simulation.devices import short_chirps
from mmsign.operators.simulation.scene import Scene, simulate

LARGEST_DIFFERENCE = 0.01
"""Of the peak. Rounding makes a hundredth of this."""


@cache
def gpu_agrees_with_cpu() -> bool:
    """On simulated captures: two in one batch, and one of short frames, which have kernels of their own."""
    t = np.arange(0, 1, 0.01)
    loops = PenTrace(t, {"x": t + 0.1 * np.cos(25 * t), "y": 0.3 * np.sin(25 * t)})
    usual = short_chirps(64)
    profiles = usual, usual, replace(usual, loops=4, frame_period_s=0.01, idle_s=12e-6)
    captures = [simulate(loops, one, Scene(noise_db=-15, crowd=0), seed).capture for seed, one in enumerate(profiles)]
    on_gpu = extract_in_batches(captures, FrontEndSettings())
    return all(
        isinstance(found, RadarFeatures) and _are_alike(found, extract(capture, "cpu"))
        for found, capture in zip(on_gpu, captures, strict=True)
    )


def _are_alike(found: RadarFeatures, expected: RadarFeatures) -> bool:
    pairs = (
        (found.gated.samples, expected.gated.samples),
        (found.time_velocity, expected.time_velocity),
        *zip(found.track.T, expected.track.T),
    )
    return all(
        ours.shape == right.shape and np.abs(ours - right).max() <= LARGEST_DIFFERENCE * np.abs(right).max()
        for ours, right in pairs
    )
