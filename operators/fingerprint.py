"""Tells a copy of a recording from a new signature by the same hand, which never repeats its own timing."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from mmsign.operators.features import Features

POINTS = 96
COPY_RESIDUAL = {"pen": 0.1, "radar": 0.1}
"""The share of a fingerprint's size that a copy may leave unexplained."""


def fingerprint(features: Features) -> NDArray[np.float16]:
    """[axis, point]: smoothed steps on an even clock."""
    track = features.track.astype(float)
    place = track[:, :2] if features.sensor == "pen" else track[:, :1].cumsum(axis=0)
    rows = np.arange(len(place))
    place = gaussian_filter1d(place, max(len(place) / POINTS, 2.0), axis=0, mode="nearest")
    at = rows[-1] * np.linspace(0, 1, POINTS + 1)
    if features.sensor == "radar":
        # Noise moves a radar signature's faint ends, and not the middle or spread of its motion.
        weights = np.abs(np.gradient(place[:, 0])) + 1e-12
        middle = np.average(rows, weights=weights)
        at = middle + np.sqrt(np.average((rows - middle) ** 2, weights=weights)) * np.linspace(-1.8, 1.8, POINTS + 1)
    steps = np.diff([np.interp(at, rows, axis) for axis in place.T])
    return (steps / (np.abs(steps).max() + 1e-12)).astype(np.float16)


def residuals(questioned: NDArray[np.float16], earlier: NDArray[np.float16]) -> NDArray[np.float64]:
    """What is left of each of [earlier, axis, point] after scaling, turning, shifting or stretching `questioned` to it."""
    steps = questioned.astype(float)
    slopes = np.gradient(steps, axis=1)
    basis = np.linalg.qr(np.vstack([steps, slopes, slopes * np.linspace(-1, 1, POINTS), np.ones(POINTS)]).T)[0]
    targets = earlier.astype(float)
    targets -= targets.mean(axis=2, keepdims=True)
    explained = ((targets @ basis) ** 2).sum(axis=(1, 2)) / ((targets**2).sum(axis=(1, 2)) + 1e-12)
    return np.sqrt(np.maximum(1 - explained, 0))


def copied_from(questioned: NDArray[np.float16], earlier: list[NDArray[np.float16]]) -> int | None:
    """The index of the fingerprint that this one copies, if any."""
    if not earlier:
        return None
    left = residuals(questioned, np.stack(earlier))
    return int(left.argmin()) if left.min() < COPY_RESIDUAL["pen" if len(questioned) == 2 else "radar"] else None
