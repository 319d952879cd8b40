"""Tells a copy of a recording from a new signature by the same hand, which never repeats its own timing."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from mmsign.operators.features import Features
from mmsign.operators.pen_track import PEN_TRACK

POINTS, EDGE = 90, 3
BANDS = {"pen": (2.0, 5.0), "radar": (1.5, 2.0)}
"""Smoothing in track rows, which takes out added noise; and in points, which takes out the overall shape."""
COPY_RESIDUAL = {"pen": 0.085, "radar": 0.1}
"""Just under the least that one of a signer's signatures leaves unexplained of another."""
END_SHIFTS_ROWS = (0, -3, 3)
Mark = NDArray[np.float16]


class Fingerprint:
    """The path's detail on an even clock. Only `mark`, [axis, point], is kept for later."""

    def __init__(self, features: Features) -> None:
        track, (fine, coarse) = features.track.astype(float), BANDS[features.sensor]
        rows = np.arange(len(track))
        if features.sensor == "pen":
            inked = track[:, PEN_TRACK["pen_down"]] > 0
            axes = np.array([np.interp(rows, rows[inked], track[inked, axis]) for axis in range(2)])
        else:
            axes = track[:, :1].T.cumsum(axis=1)
        axes = gaussian_filter1d(axes, max(len(rows) / POINTS / 2, fine), mode="nearest")
        # A copy may have lost or gained a little at either end.
        starts, ends = np.array(list(product(END_SHIFTS_ROWS, repeat=2))).T
        clocks = np.linspace(starts, rows[-1] + ends, POINTS + 2 * EDGE, axis=1)
        paths = np.stack([np.interp(clocks, rows, axis) for axis in axes], axis=1)
        details = (paths - gaussian_filter1d(paths, coarse, mode="nearest"))[..., EDGE:-EDGE]
        self.mark: Mark = (details[0] / (np.abs(details[0]).max() + 1e-30)).astype(np.float16)
        # These span every scaling and turning of the path, and small shifts and stretches in time.
        slopes = np.gradient(details, axis=2)
        spanning = np.concatenate([details, slopes, slopes * np.linspace(-1, 1, POINTS)], axis=1)
        self._bases, self._limit = np.linalg.qr(spanning.swapaxes(1, 2))[0], COPY_RESIDUAL[features.sensor]

    def copied_from(self, earlier: Sequence[Mark]) -> int | None:
        """The index of the mark that this is a copy of, if any."""
        if not earlier:
            return None
        marks = np.array(earlier, float)
        explained = (marks.reshape(-1, POINTS) @ self._bases).reshape(len(self._bases), len(marks), -1) ** 2
        left = 1 - explained.sum(axis=2).max(axis=0) / ((marks**2).sum(axis=(1, 2)) + 1e-30)
        return int(left.argmin()) if left.min() < self._limit**2 else None
