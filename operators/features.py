"""What every verifier sees of a signature, whichever sensor recorded it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.formats.pen.trace import PenTrace
from mmsign.formats.recording import Recording
from mmsign.formats.signature import Sensor, Signature
from mmsign.operators.pen.track import pen_track
from mmsign.operators.radar.doppler import MAP_RATE_HZ
from mmsign.operators.radar.front_end import extract
from mmsign.operators.series import TRACK_RATE_HZ

RECIPE = "r1"
"""Names how features are derived now. Any change to their values is a new entry in RECIPES, named here."""


@dataclass(frozen=True, eq=False)
class Features:
    sensor: Sensor
    track: NDArray[np.float32]
    """100 Hz, from the signature's start to its end. The columns are PEN_TRACK or RADAR_TRACK."""
    time_velocity: NDArray[np.float32] | None = None
    """The radar's map over the same time."""
    recipe: str = RECIPE


def derive(recording: Recording, device: str = "cpu", recipe: str = RECIPE) -> tuple[Signature, Features]:
    """What is kept of a recording, and its features. Raises PoorSignature if it cannot be judged."""
    require_recipe(recipe)
    return RECIPES[recipe](recording, device)


def require_recipe(recipe: str) -> None:
    if recipe not in RECIPES:
        raise InputError("newer_format", f"feature recipe {recipe} is of a later release; upgrade mmsign to use it")


def _derive_r1(recording: Recording, device: str) -> tuple[Signature, Features]:
    if isinstance(recording, PenTrace):
        return recording, Features("pen", pen_track(recording), recipe="r1")
    radar = extract(recording, device)
    if problems := radar.problems:
        raise problems[0]
    per_row = TRACK_RATE_HZ // MAP_RATE_HZ
    rows = slice(radar.span.start // per_row, -(-radar.span.stop // per_row))
    return radar.gated, Features("radar", radar.track[radar.span], radar.time_velocity[rows], "r1")


RECIPES: dict[str, Callable[[Recording, str], tuple[Signature, Features]]] = {"r1": _derive_r1}
"""Every released recipe stays, since a model and its thresholds hold only for the features that it was made on."""
