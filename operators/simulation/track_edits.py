"""Plain edits of a track, for training and thresholds. The map and any operator's output stay as they are."""

from dataclasses import replace

import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.pen.trace import PenTrace
from mmsign.operators.features import Features
from mmsign.operators.pen.track import PEN_TRACK, pen_track
from mmsign.operators.series import TRACK_RATE_HZ, stretch
from mmsign.operators.simulation import desk
from mmsign.operators.simulation.distributions import Random, Uniform

FEWEST_ROWS = 8
FINISHED, ENDS_EARLY_SHARE = Uniform(0.5, 0.75), 0.7


def retimed(features: Features, rows: float) -> Features:
    """Evenly sped up or slowed down to so many rows."""
    track = stretch(features.track, max(round(rows), FEWEST_ROWS))
    if features.sensor == "pen":
        track[:, PEN_TRACK["pen_down"]] = track[:, PEN_TRACK["pen_down"]].round()
    return replace(features, track=track)


def without_pressure(features: Features) -> Features:
    track = features.track.copy()
    track[:, PEN_TRACK["pressure"]] = np.nan
    return replace(features, track=track)


def at_rate(features: Features, random: Random, rate_hz: float) -> Features:
    """A pen signature as a slower tablet would have recorded it. One that would be left too short stays as it is."""
    rows = np.flatnonzero(features.track[:, PEN_TRACK["pen_down"]])
    channels = {name: features.track[rows, PEN_TRACK[name]].astype(float) for name in ("x", "y", "pressure")}
    try:
        return replace(
            features, track=pen_track(desk.at_rate(PenTrace(rows / TRACK_RATE_HZ, channels), random, rate_hz))
        )
    except InputError:
        return features


def unfinished(features: Features, random: Random) -> Features:
    """A signature that ends early, or begins late."""
    rows = max(round(len(features.track) * FINISHED.draw(random)), FEWEST_ROWS)
    return replace(
        features, track=features.track[:rows] if random.random() < ENDS_EARLY_SHARE else features.track[-rows:]
    )
