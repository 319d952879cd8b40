"""The track's cells of 10 ms, and which of a capture's steps fall into each."""

from typing import NamedTuple

import numpy as np
from numba import prange
from numpy.typing import NDArray

from mmsign.operators.portable import Array, portable, table
from mmsign.operators.radar.batch import Batch
from mmsign.operators.series import TRACK_RATE_HZ, smooth


class Clock(NamedTuple):
    """When each step of each frame was."""

    frame_period_s: float
    steps: int
    step_s: float
    early_s: float
    """Before the step's start."""

    def cells(self, frames: int) -> NDArray[np.intp]:
        """[frame, step]."""
        times = np.arange(frames)[:, None] * self.frame_period_s + np.arange(self.steps) * self.step_s
        return np.rint((times - self.early_s) * TRACK_RATE_HZ).astype(np.intp)


def cell_bounds(clock: Clock, batch: Batch, cells: int) -> Array:
    """[capture, cell + 1]: where each cell's steps begin, through all frames. A capture's last takes the rest."""
    bounds = batch.xp.empty((len(batch.frames), cells + 1), np.intp)
    _bound(table(batch.xp, _first_steps, clock, batch.table_frames), batch.edges, batch.rows, clock.steps, bounds)
    return bounds


def _first_steps(clock: Clock, frames: int) -> NDArray[np.intp]:
    cells = np.arange(int(frames * clock.frame_period_s * TRACK_RATE_HZ) + 1)
    return np.searchsorted(clock.cells(frames).ravel(), cells)


@portable
def _bound(first_steps: Array, edges: Array, rows: Array, steps: int, bounds: Array) -> None:
    for capture in prange(len(bounds)):
        end = (edges[capture + 1] - edges[capture]) * steps
        for cell in prange(bounds.shape[1]):
            bounds[capture, cell] = min(first_steps[cell], end) if cell < rows[capture] else end


def smoothed(sums: Array, batch: Batch, sigma: float) -> Array:
    """[capture, column, cell], as `smooth` makes each capture's own cells. The rest are zero."""
    result = batch.xp.empty(sums.shape, np.float64)
    _convolve(sums, table(batch.xp, _weights, sigma), batch.rows, result)
    return result


def _weights(sigma: float) -> NDArray[np.float64]:
    return np.trim_zeros(smooth(np.pad([1.0], int(10 * sigma)), sigma))


@portable
def _convolve(values: Array, weights: Array, rows: Array, result: Array) -> None:
    captures, columns, cells = values.shape
    for capture in prange(captures):
        last = rows[capture] - 1
        for column in prange(columns):
            for cell in prange(cells):
                total = 0.0
                for tap in range(len(weights)):
                    total += weights[tap] * values[capture, column, min(max(cell + tap - len(weights) // 2, 0), last)]
                result[capture, column, cell] = total if cell <= last else 0.0
