"""Tells a copy of a radar recording by its strokes: the runs towards or away from the radar.

No change of timing alters how far each goes, a smooth one hardly alters how its speed swells on the way, and a
copy of the samples also keeps the chance wobble of the bearing. Scale and sign count for nothing.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.features import Features
from mmsign.operators.matching.warping import warp_path
from mmsign.operators.series import cubic
from mmsign.operators.simd import kernel

Floats = NDArray[np.float32]
SUBSTEPS = 4
"""Of a row, so that a stroke's ends do not depend on where the rows happen to fall."""
LEAST_STROKE = 0.1
"""Of a typical stroke's length."""
MOST_STROKES = 64
"""Only the longest are kept, which bounds a mark and its cost."""
SPEEDS, BEARINGS = 10, 2
"""Taken at even distances along each stroke."""
MATCHED = 1 + SPEEDS
COLUMNS = MATCHED + BEARINGS
"""The logarithm of its length; those of its speeds, less their straight line; and its bearings."""
SPEED_FLOOR = 0.5
"""Of the stroke's mean speed, added so that a halt on the way counts for little."""
STEP_COST = 0.05
GAP_FLOORS = (0.01, 0.004, 0.03)
"""Of lengths, speeds and bearings: added before the logarithm, so that no lucky stroke outweighs the rest."""
TESTS = np.array([[1, 1, 0, -6.3, 3], [1, 1, 1.5, -8.05, 4], [0, 1, 0, -3.62, 1]])
"""A copy passes any one. Each has weights for those three mean log gaps, a limit for their sum, and how much lower that
is by chance, over the root of the number of strokes."""


class StrokePrint:
    def __init__(self, features: Features) -> None:
        self.stored = _strokes(features.track.astype(float)).astype("<f2").tobytes()

    def copied_from(self, earlier: Sequence[bytes]) -> int | None:
        """The index of the `stored` strokes that this is a copy of, if any."""
        own = _parsed(self.stored)
        counts = np.array([len(one) for one in earlier]) // (2 * COLUMNS)
        gaps = _log_gaps(own, _parsed(b"".join(earlier)), np.r_[0, counts.cumsum()])
        limits = TESTS[:, 3] - TESTS[:, 4] / np.sqrt(np.minimum(counts, len(own)))[:, None]
        excess = (gaps @ TESTS[:, :3].T - limits).min(axis=1)
        return int(excess.argmin()) if excess.min() < 0 else None


def _parsed(stored: bytes) -> Floats:
    return np.frombuffer(stored, "<f2").reshape(-1, COLUMNS).astype(np.float32)


def _strokes(track: NDArray[np.float64]) -> NDArray[np.float64]:
    """[stroke, COLUMNS]."""
    rows = np.arange(len(track))
    velocity, bearing = cubic(rows, track[:, :2], np.arange(0, rows[-1], 1 / SUBSTEPS), reach=1).T
    speed = np.abs(velocity) + 1e-12
    travelled = np.r_[0, speed.cumsum()]
    ends = travelled[np.r_[0, np.flatnonzero(np.diff(velocity > 0)) + 1, len(velocity)]]
    lengths = np.diff(ends)
    typical = lengths @ lengths / lengths.sum()
    kept = np.sort(np.argsort(-lengths)[: min(MOST_STROKES, np.sum(lengths > LEAST_STROKE * typical))])

    def along(values: NDArray[np.float64], count: int) -> NDArray[np.float64]:
        at = ends[kept, None] + lengths[kept, None] * (np.arange(count) + 0.5) / count
        return np.interp(at, travelled[1:] - speed / 2, values)

    speeds, line = along(speed, SPEEDS), np.vander(np.arange(SPEEDS), 2)
    swell = np.log(speeds / speeds.mean(axis=1, keepdims=True) + SPEED_FLOOR)
    return np.c_[np.log(lengths[kept] / typical), swell - swell @ line @ np.linalg.pinv(line), along(bearing, BEARINGS)]


@kernel
def _log_gaps(own: Floats, others: Floats, starts: NDArray[np.intp]) -> NDArray[np.float64]:
    """[other, lengths or speeds or bearings]: the mean log gap between strokes that belong together."""
    found, matched = np.zeros((len(starts) - 1, len(GAP_FLOORS))), own[:, :MATCHED].copy()
    for n in range(len(found)):
        other = others[starts[n] : starts[n + 1]]
        path = warp_path(matched, other[:, :MATCHED].copy(), STEP_COST)
        ours, theirs = own[path[0]], other[path[1]]
        scale = np.median(ours[:, 0] - theirs[:, 0])
        our_bearings, their_bearings = _standard(ours[:, MATCHED:]), _standard(theirs[:, MATCHED:])
        sign = np.float32(1 if (our_bearings * their_bearings).sum() > 0 else -1)
        # Long strokes are measured best.
        weights = np.exp(np.minimum(ours[:, 0], theirs[:, 0]) / np.float32(2))
        for pair, weight in enumerate(weights / weights.sum()):
            speeds = bearings = 0.0
            for column in range(1, MATCHED):
                speeds += (ours[pair, column] - theirs[pair, column]) ** 2 / SPEEDS
            for column in range(BEARINGS):
                bearings += (our_bearings[pair, column] - sign * their_bearings[pair, column]) ** 2 / BEARINGS
            gaps = (abs(np.float64(ours[pair, 0] - theirs[pair, 0] - scale)), np.sqrt(speeds), np.sqrt(bearings))
            for kind in range(len(gaps)):
                found[n, kind] += weight * np.log(gaps[kind] + GAP_FLOORS[kind])
        if not (our_bearings.any() and their_bearings.any()):  # One receiver gives none, which is no likeness.
            found[n, 2] = 0
    return found


@kernel
def _standard(values: Floats) -> Floats:
    return (values - np.float32(values.mean())) / np.float32(values.std() + 1e-12)
