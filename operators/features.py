"""What every verifier sees of a signature, whichever sensor recorded it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.pen import PenTrace
from mmsign.formats.recording import Recording
from mmsign.formats.signature import Sensor, Signature
from mmsign.operators.doppler import MAP_RATE_HZ
from mmsign.operators.front_end import extract
from mmsign.operators.pen_track import pen_track
from mmsign.operators.series import TRACK_RATE_HZ

RECIPE = "r1"
"""Names how features are derived. Change it with any change to their values: models and stores then know."""


@dataclass(frozen=True, eq=False)
class Features:
    sensor: Sensor
    track: NDArray[np.float32]
    """100 Hz, from the signature's start to its end. The columns are PEN_TRACK or RADAR_TRACK."""
    time_velocity: NDArray[np.float32] | None = None
    """The radar's map over the same time."""


def derive(recording: Recording, device: str = "cpu") -> tuple[Signature, Features]:
    """What is kept of a recording, and its features. Raises PoorSignature if it cannot be judged."""
    if isinstance(recording, PenTrace):
        return recording, Features("pen", pen_track(recording))
    radar = extract(recording, device)
    if problems := radar.problems:
        raise problems[0]
    per_row = TRACK_RATE_HZ // MAP_RATE_HZ
    rows = slice(radar.span.start // per_row, -(-radar.span.stop // per_row))
    return radar.gated, Features("radar", radar.track[radar.span], radar.time_velocity[rows])
