"""Tells a copy of a recording from a new signature by the same hand, which never repeats its own timing.

The whole path is compared on an even clock, which sees through scaling, turning and a change of pace. Three pieces
of it are also looked for at every moment, which sees through trimmed ends and edited pauses.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mmsign.operators.features import Features
from mmsign.operators.pen.track import PEN_TRACK
from mmsign.operators.series import smooth

POINTS, EDGE = 90, 3
PIECE_ROWS, PIECES_AT = 64, (0.2, 0.5, 0.8)
MARK_WIDTH = POINTS + PIECE_ROWS * len(PIECES_AT)
WHOLE_BANDS = {"pen": (2.0, 5.0), "radar": (1.5, 2.0)}
PIECE_BAND = (2.0, 10.0)
"""The first smoothing takes out added noise, and the second, subtracted, the overall shape."""
COPY_RESIDUALS = {"pen": (0.085, 0.1), "radar": (0.1, 0.08)}
"""Of the whole and of pieces: just under the least that one of a signer's signatures leaves of another."""
Mark = NDArray[np.float16]


class Fingerprint:
    """Only `mark`, [axis, MARK_WIDTH], is kept for later."""

    def __init__(self, features: Features) -> None:
        track, rows = features.track.astype(float), np.arange(len(features.track))
        if features.sensor == "pen":
            inked = track[:, PEN_TRACK["pen_down"]] > 0
            axes = np.array([np.interp(rows, rows[inked], track[inked, axis]) for axis in range(2)])
        else:
            axes = track[:, :1].T.cumsum(axis=1)
        whole, self._windows = _whole(axes, *WHOLE_BANDS[features.sensor]), _windows(axes)
        # These span every scaling and turning of the path, and small shifts and stretches in time.
        slopes = np.gradient(whole, axis=1)
        self._basis = np.linalg.qr(np.vstack([whole, slopes, slopes * np.linspace(-1, 1, POINTS)]).T)[0]
        sizes = np.linalg.norm(self._windows, axis=1)
        self._windows /= sizes[:, None] + 1e-30
        pieces = self._windows[
            np.searchsorted(sizes.cumsum(), sizes.sum() * np.array(PIECES_AT)).clip(max=len(sizes) - 1)
        ]
        # In a very short signature the pieces would all be the same one, which could recur by chance.
        pieces = pieces.reshape(len(PIECES_AT), len(axes), -1) * (len(rows) > 1.5 * PIECE_ROWS)
        self.mark: Mark = np.hstack([whole / (np.linalg.norm(whole) + 1e-30), *pieces]).astype(np.float16)
        self._least_likeness = np.sqrt(1 - np.square(COPY_RESIDUALS[features.sensor]))

    def copied_from(self, earlier: Sequence[Mark]) -> int | None:
        """The index of the mark that this is a copy of, if any."""
        if not earlier:
            return None
        wholes, pieces = np.split(np.array(earlier, np.float32), [POINTS], axis=2)
        whole = np.linalg.norm(wholes @ self._basis, axis=(1, 2))
        pieces = pieces.reshape(*pieces.shape[:2], -1, PIECE_ROWS).swapaxes(1, 2).reshape(-1, self._windows.shape[1])
        by_piece = np.sort((pieces @ self._windows.T).max(axis=1).reshape(len(earlier), -1))[:, len(PIECES_AT) // 2]
        excess = (np.c_[whole, by_piece] - self._least_likeness).max(axis=1)
        return int(excess.argmax()) if excess.max() > 0 else None


def _smoothed(axes: NDArray[np.float64], sigma: float) -> NDArray[np.float64]:
    return smooth(axes.T, sigma, long_tails=True).T


def _whole(axes: NDArray[np.float64], fine_rows: float, coarse_points: float) -> NDArray[np.float64]:
    length = axes.shape[1]
    clock = np.linspace(0, length - 1, POINTS + 2 * EDGE)
    smoothed = _smoothed(axes, max(length / POINTS / 2, fine_rows))
    path = np.array([np.interp(clock, np.arange(length), axis) for axis in smoothed])
    return (path - _smoothed(path, coarse_points))[:, EDGE:-EDGE]


def _windows(axes: NDArray[np.float64]) -> NDArray[np.float32]:
    """[moment, axis and row]."""
    fine, coarse = (_smoothed(axes, rows) for rows in PIECE_BAND)
    detail = np.pad(fine - coarse, ((0, 0), (0, max(PIECE_ROWS - axes.shape[1], 0))))
    return (
        sliding_window_view(detail, PIECE_ROWS, axis=1)
        .swapaxes(0, 1)
        .reshape(-1, len(axes) * PIECE_ROWS)
        .astype(np.float32)
    )
