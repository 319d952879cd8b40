"""Where in a radar's track the signature starts and ends."""

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.series import smooth

SPEED_SMOOTHING_ROWS, STROKE_SMOOTHING_ROWS = 1.5, 3.0
PEAK_ROWS = 10
"""The fastest tenth of a second says how fast this hand writes, whatever share of the recording is rest."""
RESTING_PARTS = 20
"""The slowest twentieth of the recording shows the noise at rest."""
SLOWEST_WRITING_M_PER_S = 0.004
MOVING_OVER_REST = 4
MOVING_OF_PEAK = (0.05, 0.2)
"""The least and the most of the peak speed that still counts as rest."""
STROKE_OVER_MOVING, STROKE_OF_PEAK = 1.1, 0.07
"""What a stroke keeps of its speed when smoothed over its own length, over which noise averages out."""


def signature_span(velocity: NDArray[np.float32]) -> slice:
    """From the first motion to the last, however long the pauses between."""
    speed = smooth(np.abs(velocity), SPEED_SMOOTHING_ROWS)
    ordered = np.sort(speed)
    peak_speed, resting_speed = ordered[-min(PEAK_ROWS, len(speed))], ordered[len(speed) // RESTING_PARTS]
    least, most = (share * peak_speed for share in MOVING_OF_PEAK)
    level = max(SLOWEST_WRITING_M_PER_S, least, min(MOVING_OVER_REST * resting_speed, most))
    stroke_level = max(STROKE_OVER_MOVING * level, STROKE_OF_PEAK * peak_speed)
    clear = np.flatnonzero((speed > level) & (np.abs(smooth(velocity, STROKE_SMOOTHING_ROWS)) > stroke_level))
    if not len(clear):
        return slice(0, 0)
    still = np.concatenate([[-1], np.flatnonzero(speed <= level), [len(speed)]])
    return slice(int(still[still < clear[0]][-1]) + 1, int(still[still > clear[-1]][0]))
