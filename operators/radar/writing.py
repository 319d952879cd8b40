"""Tells writing from the other things that move before a radar, by the strokes of the velocity track.

A stroke is the motion between two reversals. Writing is several strokes of millimetres to centimetres, each of a
tenth of a second or so and no two alike, with rest before and after. The limits stand well outside that: they are
to find scenes with no signature, and leave odd signatures to the verifier.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.series import TRACK_RATE_HZ, smooth

STROKE_SMOOTHING_ROWS = 2.0
"""Keeps a writing hand's few hertz, and takes out the noise that would split its strokes."""
REST_ROWS = 25
"""A quarter of a second: longer than a reversal, and shorter than the wait before a signature."""
LEAST_RETURN_SHARE = 0.05
"""Of the distance travelled. A pen comes back, so about half of its way is in each direction."""
SMALLEST_STROKE_M = 5e-4
"""The longest stroke of a flat signature, 2 cm wide, is about a millimetre."""
SHORTEST_WAY_M = 0.004
"""All strokes together. A few spikes of noise add up to less."""
SWEEPS_M = {6: 0.035, 9: 0.075}
"""A body passes in fewer strokes than these, of which one is longer than this. Writing as tall has more of them."""
BREATH_STROKES = 2.5
"""In and out. The turn of a single breath is so slow that it passes for rest."""
MACHINE_STROKES = 12
"""A short signature may repeat itself by chance, but not over so many strokes."""
MOST_REST_SPEED = 0.15
"""Of the speed while moving. Noise and a breathing torso stay under this."""


@dataclass(frozen=True)
class Limits:
    least_smoothness: float
    longest_stroke_m: float
    slowest_stroke_s: float
    most_repetition: float


AFTER_REST = Limits(least_smoothness=0.38, longest_stroke_m=0.2, slowest_stroke_s=0.7, most_repetition=0.8)
WITHOUT_REST = Limits(least_smoothness=0.55, longest_stroke_m=0.08, slowest_stroke_s=0.4, most_repetition=0.55)
"""Machines, noise and breathing never stop. Nor does a signature that was cut out closely, so it may still pass."""
SMOOTHNESS_PER_GAP_S = 4.0
"""The track is drawn across the silence between frames, which makes noise smoother."""


@dataclass(frozen=True)
class Strokes:
    longest_m: float
    travelled_m: float
    count: float
    """Small strokes count for less."""
    duration_s: float
    """Of the strokes that hold most of the motion. Pauses do not add to it."""
    return_share: float
    smoothness: float
    """The share of the velocity's power that smoothing leaves."""
    repetition: float
    """The velocity's highest correlation with itself, a cycle or more later."""
    rest_speed: float
    """In the stillest part of the whole recording, as a share of the speed while moving."""


def measure_strokes(velocity: NDArray[np.float32], span: slice) -> Strokes:
    """Of the whole recording's velocity in m/s, of which `span` is the part that moves."""
    moving = velocity[span].astype(float)
    smoothed = smooth(moving, STROKE_SMOOTHING_ROWS)
    reversals = np.flatnonzero(np.diff(smoothed > 0)) + 1
    lengths_m = np.add.reduceat(moving, np.r_[0, reversals]) / TRACK_RATE_HZ
    travelled_m, squares = np.abs(lengths_m).sum(), lengths_m @ lengths_m
    power = moving @ moving / len(moving)
    # While the gate is elsewhere the track is exactly zero, which is not rest: rest has noise.
    heard = velocity[velocity != 0]
    rest_power = np.convolve(np.square(heard, dtype=float), np.full(REST_ROWS, 1 / REST_ROWS), "valid").min()
    return Strokes(
        longest_m=np.abs(lengths_m).max(),
        travelled_m=travelled_m,
        count=travelled_m**2 / squares,
        duration_s=float(squares / (smoothed @ smoothed / TRACK_RATE_HZ)),
        return_share=(1 - abs(lengths_m.sum()) / travelled_m) / 2,
        smoothness=np.mean(smoothed**2) / power,
        repetition=_repetition(moving),
        rest_speed=np.sqrt(rest_power / power),
    )


def why_not_writing(velocity: NDArray[np.float32], span: slice, gap_s: float) -> str | None:
    """What the motion looks like instead, if it is not writing. `gap_s` is the silence between two frames."""
    strokes = measure_strokes(velocity, span)
    rests = strokes.rest_speed < MOST_REST_SPEED
    limits = AFTER_REST if rests else WITHOUT_REST
    least_smoothness = limits.least_smoothness + (0 if rests else SMOOTHNESS_PER_GAP_S * gap_s)
    if strokes.return_share < LEAST_RETURN_SHARE:
        return "goes one way only, like the steady tone of a fan"
    sweeps_m = [length_m for few, length_m in SWEEPS_M.items() if strokes.count < few]
    if strokes.longest_m > min([limits.longest_stroke_m, *sweeps_m]):
        return f"sweeps {strokes.longest_m * 100:.0f} cm at once, like a passing body or a reaching arm"
    if strokes.duration_s > (WITHOUT_REST if strokes.count < BREATH_STROKES else limits).slowest_stroke_s:
        return "is as slow as breathing"
    if strokes.repetition > limits.most_repetition and (strokes.count > MACHINE_STROKES or not rests):
        return "repeats itself, like a fan or a vibration"
    is_tiny = strokes.longest_m < SMALLEST_STROKE_M or strokes.travelled_m < SHORTEST_WAY_M
    if is_tiny or strokes.smoothness < least_smoothness:
        return "is only jitter, as of still objects or a vibration"
    return None


def _repetition(velocity: NDArray[np.float64]) -> float:
    spectrum = np.fft.rfft(velocity - velocity.mean(), 2 << len(velocity).bit_length())
    correlation = np.fft.irfft(np.abs(spectrum) ** 2)[: len(velocity)]
    return float(correlation[np.argmax(correlation < 0) :].max() / (correlation[0] + 1e-30))
