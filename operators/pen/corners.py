"""The corners left in a pen track by drawing straight lines between a slower recording's points."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import PoorSignature
from mmsign.operators.pen.track import SLOWEST_RATE_HZ
from mmsign.operators.series import TRACK_RATE_HZ, doubles, smooth

ROWS_APART = (2.2, 10.0)
"""From 45 down to 10 points a second."""
LEVELLING_ROWS, LEAST_LEVEL = 3.0, 0.05
"""Each bend is measured against those around it, and at rest against this share of the mean."""
FINER_SPECTRUM = 8
LEAST_BEAT = 3.5
"""Over the root of the number of rows. A hand's own bends seldom reach it."""
BEAT_OF_STRONGEST = 0.8
"""Overtones can be as strong as the beat itself, which is the slowest."""
ROUNDING = 0.4
"""Of the rows between corners: a smoothing that leaves none."""


def corner_spacing(track: NDArray[np.float32]) -> float | None:
    """The rows from one corner to the next, if the path bends at a steady beat."""
    across, up = np.diff(doubles(track[:, :2].T), 2)
    bends = np.sqrt(across * across + up * up)
    bends /= smooth(bends, LEVELLING_ROWS) + LEAST_LEVEL * bends.sum() / len(bends) + 1e-30
    least_beat = LEAST_BEAT * (total := bends.sum()) / math.sqrt(len(bends))
    bends -= total / len(bends)
    if _most_beat(bends) <= least_beat:
        return None
    rates = np.fft.rfftfreq(size := FINER_SPECTRUM * len(bends))
    beats = np.abs(np.fft.rfft(bends, size))
    beats[(rates * ROWS_APART[0] > 1) | (rates * ROWS_APART[1] < 1)] = 0
    if beats.max() <= least_beat:
        return None
    return float(1 / rates[np.argmax(beats >= BEAT_OF_STRONGEST * beats.max())])


def _most_beat(bends: NDArray[np.float64]) -> float:
    """None within ROWS_APART is stronger. This clears most hands, at a size that the FFT is fast at."""
    size = 4 << len(bends).bit_length()
    beats, angle = np.abs(np.fft.rfft(bends, size)), math.pi * len(bends) / size
    within = beats[math.floor(size / ROWS_APART[1]) : math.ceil(size / ROWS_APART[0]) + 1]
    # By Bernstein's inequality, a spectrum rises no further than this between its samples.
    return within.max() + angle**2 / 8 * beats.max() / math.cos(angle / 2)


def without_corners(track: NDArray[np.float32], spacing: float) -> NDArray[np.float32]:
    """Rounded, with the bends given back what the lines and the rounding cut off them."""
    path = smooth(track[:, :2], ROUNDING * spacing)
    # Lines between points blur as a triangle does, whose variance is a sixth of the spacing's square.
    path[1:-1] -= np.diff(path, 2, axis=0) * spacing**2 * (1 / 6 + ROUNDING**2) / 2
    return np.column_stack([path.astype(np.float32), track[:, 2:]])


@dataclass(eq=False)
class Corners:
    """Of one track, looked for once however many ask."""

    track: NDArray[np.float32]

    @cached_property
    def spacing(self) -> float | None:
        return corner_spacing(self.track)

    def refuse_coarse_origin(self) -> None:
        """Drawn up from so few points, a copy no longer shows whose ink it is."""
        # A lone corner, as in a tick, shows at every rate, and so comes out as the slowest.
        if self.spacing and TRACK_RATE_HZ / SLOWEST_RATE_HZ < self.spacing < ROWS_APART[1] - 1:
            rate = f"{TRACK_RATE_HZ / self.spacing:.0f} a second"
            raise PoorSignature("too_coarse", f"the points lie on lines between {rate}, which are too few to judge")
