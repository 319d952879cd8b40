"""Reads the marks that release 0.1.0 stored, which hold a path's timing and no ink.

The whole path is on an even clock, and three pieces of it are looked for at every moment. Practised signers repeat
their timing, so only a copy that keeps it almost exactly can be told from them.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mmsign.operators.features import Features
from mmsign.operators.pen.track import PEN_TRACK
from mmsign.operators.series import smooth

POINTS, EDGE = 90, 3
PIECE_ROWS, PIECES = 64, 3
MARK_WIDTH = POINTS + PIECE_ROWS * PIECES
WHOLE_BANDS = {"pen": (2.0, 5.0), "radar": (1.5, 2.0)}
PIECE_BAND = (2.0, 10.0)
"""The first smoothing takes out added noise, and the second, subtracted, the overall shape."""
COPY_RESIDUALS = {"pen": (0.04, 0.045), "radar": (0.07, 0.045)}
"""Of the whole and of pieces: just under the least that a very steady signer's signatures leave of each other."""


def copied_from(features: Features, earlier: Sequence[bytes]) -> int | None:
    """The index of the mark that these features, of recipe r1, are a copy of, if any."""
    track, rows = features.track.astype(float), np.arange(len(features.track))
    if features.sensor == "pen":
        inked = track[:, PEN_TRACK["pen_down"]] > 0
        axes = np.array([np.interp(rows, rows[inked], track[inked, axis]) for axis in range(2)])
    else:
        axes = track[:, :1].T.cumsum(axis=1)
    whole, windows = _whole(axes, *WHOLE_BANDS[features.sensor]), _windows(axes)
    # These span every linear map of the path, and small shifts and stretches in time.
    slopes = np.gradient(whole, axis=1)
    basis = np.linalg.qr(np.vstack([whole, slopes, slopes * np.linspace(-1, 1, POINTS)]).T)[0]
    windows /= np.linalg.norm(windows, axis=1, keepdims=True) + 1e-30
    marks = np.frombuffer(b"".join(earlier), "<f2").reshape(len(earlier), len(axes), MARK_WIDTH)
    wholes, pieces = np.split(marks.astype(np.float32), [POINTS], axis=2)
    pieces = pieces.reshape(*pieces.shape[:2], PIECES, PIECE_ROWS).swapaxes(1, 2).reshape(-1, windows.shape[1])
    by_piece = np.median((pieces @ windows.T).max(axis=1).reshape(-1, PIECES), axis=1)
    likeness = np.c_[np.linalg.norm(wholes @ basis, axis=(1, 2)), by_piece]
    excess = (likeness - np.sqrt(1 - np.square(COPY_RESIDUALS[features.sensor]))).max(axis=1)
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
