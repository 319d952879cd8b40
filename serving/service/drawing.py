"""A signature beside its references, and where it departs from them, for the console to draw."""

from collections.abc import Sequence

import numpy as np

from mmsign.models.model import installed_model
from mmsign.models.verifiers.aligned import AlignedVerifier
from mmsign.operators.features import Features
from mmsign.operators.matching.motion import without_long_pauses
from mmsign.operators.matching.time_functions import bounded
from mmsign.operators.series import TRACK_RATE_HZ, smooth
from mmsign.serving.schemas import Drawing

MOST_DRAWN = 5
ALIKE, UNLIKE = 0.25, 0.6
"""Distances between encoded moments."""


def drawing(questioned: Features, references: Sequence[Features]) -> Drawing:
    """The installed model aligns them, whichever model gave the verdict."""
    verifier = AlignedVerifier(questioned.sensor, installed_model(questioned.sensor).verifier.weights)
    asked = verifier.prepare(questioned)
    nearest = np.full(len(asked.encoded), UNLIKE)
    for reference in map(verifier.prepare, references[:MOST_DRAWN]):
        theirs, ours = verifier.align(reference, asked)
        gaps = np.linalg.norm(reference.encoded[theirs] - asked.encoded[ours], axis=1)
        nearest = np.minimum(nearest, smooth(np.bincount(ours, gaps) / np.bincount(ours), 3.0))
    return Drawing(
        sensor=questioned.sensor,
        questioned=_points(questioned),
        departure=np.clip((nearest - ALIKE) / (UNLIKE - ALIKE), 0, 1).round(2).tolist(),
        references=[_points(features) for features in references[:MOST_DRAWN]],
    )


def _points(features: Features) -> list[list[float]]:
    track = bounded(without_long_pauses(features)).astype(float)
    if features.sensor == "radar":
        track = np.c_[np.arange(len(track)) / TRACK_RATE_HZ, track[:, 0], np.ones(len(track))]
    return track[:, :3].round(4).tolist()
