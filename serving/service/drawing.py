"""A signature beside its references, and where it departs from them, for the console to draw."""

from collections.abc import Sequence

import numpy as np

from mmsign.models.model import installed_model
from mmsign.models.verifiers.meta import MetaVerifier, aligned
from mmsign.operators.features import Features
from mmsign.operators.matching.gaps import VECTOR_COLUMNS, VELOCITY
from mmsign.operators.matching.motion import without_long_pauses
from mmsign.operators.matching.time_functions import bounded
from mmsign.operators.series import TRACK_RATE_HZ, smooth, stretch
from mmsign.serving.schemas import Drawing

MOST_DRAWN = 5
ALIKE, UNLIKE = 0.55, 1.3
"""Distances in velocity, direction and acceleration together."""


def drawing(questioned: Features, references: Sequence[Features]) -> Drawing:
    """The installed model aligns them, whichever model gave the verdict."""
    verifier = MetaVerifier(questioned.sensor, installed_model(questioned.sensor).verifier.weights)
    own = verifier.reference_readings([verifier.prepare(features) for features in references[:MOST_DRAWN]])
    asked = verifier.best_reading(readings := verifier.prepare(questioned), own)
    nearest = np.full(len(asked.columns), UNLIKE)
    for reference in own:
        columns, (theirs, ours) = aligned(reference, asked)
        gaps = np.linalg.norm((reference.columns[theirs] - columns[ours])[:, VELOCITY:VECTOR_COLUMNS], axis=1)
        nearest = np.minimum(nearest, smooth(np.bincount(ours, gaps) / np.bincount(ours), 3.0))
    points, times_s = drawn_points(Features(questioned.sensor, readings.tracks[verifier.best_track(readings, own)]))
    others = [drawn_points(features) for features in references[:MOST_DRAWN]]
    return Drawing(
        sensor=questioned.sensor,
        questioned=points,
        departure=np.clip((stretch(nearest, len(points)) - ALIKE) / (UNLIKE - ALIKE), 0, 1).round(2).tolist(),
        references=[own_points for own_points, _ in others],
        questioned_times_s=times_s,
        reference_times_s=[own_times_s for _, own_times_s in others],
    )


def drawn_points(features: Features) -> tuple[list[list[float]], list[float]]:
    """The rows that the verifier compares, and the time of each."""
    clock = np.arange(len(features.track), dtype=np.float32) / TRACK_RATE_HZ
    timed = Features(features.sensor, np.column_stack([features.track, clock]))
    track = bounded(without_long_pauses(timed)).astype(float).round(4)
    times_s = track[:, -1]
    if features.sensor == "radar":
        track = np.c_[times_s, track[:, 0], np.ones(len(track))]
    return track[:, :3].tolist(), times_s.tolist()
