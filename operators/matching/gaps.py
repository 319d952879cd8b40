"""How two signatures differ along their alignment, in a fixed number of bins on the reference's clock."""

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.matching.kinematics import SCALARS, VECTORS
from mmsign.operators.matching.warping import Floats
from mmsign.operators.simd import kernel

BINS = 48
DISTANCES = (*VECTORS, *SCALARS, "encoded")
GAPS = (*DISTANCES, "faster", "pressed harder", "turned", "slower pace", "stalled")
"""The logarithm of each mean distance, and then signed differences."""
PRESSURE_GAPS = [GAPS.index(name) for name in ("pressure", "change of pressure", "pressed harder")]
LEAST_DISTANCE = 0.03
"""Added before the logarithm, so that a near copy is not infinitely alike."""
VECTOR_COLUMNS = 2 * len(VECTORS)
FIRST_ENCODED = VECTOR_COLUMNS + len(SCALARS)
FIRST_ALIGNED, VELOCITY, DIRECTION = (2 * VECTORS.index(name) for name in ("local shape", "velocity", "direction"))
SPEED, PRESSURE = (VECTOR_COLUMNS + SCALARS.index(name) for name in ("speed", "pressure"))
ENCODED, FASTER, PRESSED, TURNED, PACE, STALLED = range(len(DISTANCES) - 1, len(GAPS))


@kernel
def binned_gaps(reference: Floats, questioned: Floats, path: NDArray[np.intp]) -> Floats:
    """[BINS, GAPS], from two [time, column] arrays whose columns are the vectors, the scalars and the encoding."""
    n, m = len(reference), len(questioned)
    gaps, gap = np.zeros((BINS, STALLED + 1), np.float32), np.empty(reference.shape[1], np.float32)
    steps, advanced = np.zeros(BINS), np.zeros((BINS, 2))
    for step in range(path.shape[1]):
        i, j = path[0, step], path[1, step]
        _gap_between_rows(reference[i], questioned[max(j - 1, 0)], questioned[j], questioned[min(j + 1, m - 1)], gap)
        at = i * BINS // n
        sums = gaps[at]
        for vector in range(VECTOR_COLUMNS // 2):
            sums[vector] += np.sqrt(gap[2 * vector] ** 2 + gap[2 * vector + 1] ** 2)
        for column in range(VECTOR_COLUMNS, FIRST_ENCODED):
            sums[column - VECTOR_COLUMNS // 2] += abs(gap[column])
        squared = np.float32(0)
        for column in range(FIRST_ENCODED, len(gap)):
            squared += gap[column] ** 2
        sums[ENCODED] += np.sqrt(squared)
        sums[FASTER] += gap[SPEED]
        sums[PRESSED] += gap[PRESSURE]
        sums[TURNED] += gap[DIRECTION + 1] * reference[i, DIRECTION] - gap[DIRECTION] * reference[i, DIRECTION + 1]
        steps[at] += 1
        if step:
            advanced[at, 0] += i - path[0, step - 1]
            advanced[at, 1] += j - path[1, step - 1]
    for at in range(BINS):
        if not steps[at]:  # A reference of fewer rows than bins.
            gaps[at] = gaps[at - 1]
            continue
        for column in range(PACE):
            mean = gaps[at, column] / steps[at]
            gaps[at, column] = np.log(mean + LEAST_DISTANCE) + 1 if column <= ENCODED else mean
        gaps[at, PACE] = np.log((advanced[at, 1] + 1) / (advanced[at, 0] + 1) * n / m)
        gaps[at, STALLED] = np.log((steps[at] + 1) / (advanced[at, 0] + 1))
    return gaps


@kernel
def _gap_between_rows(theirs: Floats, before: Floats, ours: Floats, after: Floats, gap: Floats) -> None:
    """Ours may slide by half a row, or where the samples happened to fall would count as a difference."""
    towards, slope_squared = np.float32(0), np.float32(1e-6)
    for column in range(VELOCITY, VECTOR_COLUMNS):
        slope = after[column] - before[column]
        towards += (theirs[column] - ours[column]) * slope
        slope_squared += slope * slope
    slide = min(max(towards / slope_squared, np.float32(-0.25)), np.float32(0.25))  # The slope spans two rows.
    for column in range(len(gap)):
        gap[column] = ours[column] + slide * (after[column] - before[column]) - theirs[column]
