"""What every verifier sees of a signature, whichever sensor recorded it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmsign.formats.errors import InputError
from mmsign.formats.pen.trace import PenTrace
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.recording import Recording, sensor_of
from mmsign.formats.signature import Sensor, Signature
from mmsign.formats.stores.dataset import RESERVED_COLUMNS
from mmsign.operators import plugins
from mmsign.operators.pen.track import pen_track
from mmsign.operators.radar.doppler import MAP_RATE_HZ
from mmsign.operators.radar.front_end import extract
from mmsign.operators.radar.outputs import RadarFeatures
from mmsign.operators.radar.placement import Placement, placement_of
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.operators.series import TRACK_RATE_HZ

RECIPE = "r2"
"""Names how the track and the map are derived now. Any change to their values is a new entry in RECIPES."""


@dataclass(frozen=True, eq=False)
class Features:
    sensor: Sensor
    track: NDArray[np.float32]
    """[time, column] at 100 Hz, from the signature's start to its end. The columns are PEN_TRACK or RADAR_TRACK."""
    time_velocity: NDArray[np.float32] | None = None
    """[time, velocity]: the radar's map over the same time, at 10 Hz."""
    recipe: str = RECIPE
    extra: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    """What each `FeatureOperator` gave, by its name."""
    profile: RadarProfile | None = None
    """The radar that an operator's output is particular to. Known wherever there is such output."""
    placement: Placement | None = None
    """Where the hand was before the radar. A feature store does not keep it."""


class FeatureOperator(ABC):
    """A feature of your own. It sees what is kept of a signature, so it can be added to any store or signer later."""

    name: ClassVar[str]
    """Of its column in a feature store, and its key in `Features.extra`."""
    version: ClassVar[int] = 1
    """Raise it when the values change. Stored ones are then computed again, and older models are refused."""
    sensor: ClassVar[Sensor] = "radar"

    @abstractmethod
    def __call__(self, signature: Any) -> ArrayLike:
        """Finite numbers, from a radar's `GatedSamples` or a `PenTrace`. Raise PoorSignature to ask for another."""

    def values(self, signature: Signature) -> NDArray[np.float32]:
        found = np.atleast_1d(self(deepcopy(signature)))  # It may work in place, and others need the signature too.
        if found.dtype.kind not in "biuf" or not found.size:
            raise TypeError(f"{type(self).__name__} must give real numbers, not {found.size} of {found.dtype}")
        if not np.isfinite(found := found.astype(np.float32)).all():
            raise InputError("bad_plugin", f"{type(self).__name__} gave NaN or an infinity")
        return found


def find_operator(name: str) -> FeatureOperator:
    """By its entry point in `mmsign.operators`, or as `package.module:Class`."""
    return plugins.load_class(name, FeatureOperator, "mmsign.operators")()  # type: ignore[type-abstract]


@dataclass(frozen=True)
class Recipe:
    """All that decides a signature's features."""

    name: str = RECIPE
    front_end: FrontEndSettings = field(default_factory=FrontEndSettings)
    """For raw captures. A kept signature was gated when it was made."""
    operators: tuple[FeatureOperator, ...] = ()

    def __post_init__(self) -> None:
        if self.name not in RECIPES:
            message = f"feature recipe {self.name} is of a later release; upgrade mmsign to use it"
            raise InputError("newer_format", message)
        names = [getattr(operator, "name", "") for operator in self.operators]
        for name, operator in zip(names, self.operators):
            if not isinstance(operator, FeatureOperator):
                raise InputError("bad_plugin", f"{operator!r} is no instance of a FeatureOperator; add () to a class")
            if not name.isidentifier() or name in RESERVED_COLUMNS or names.count(name) > 1:
                message = f"{type(operator).__name__} needs a `name` of its own for its column, not {name!r}"
                raise InputError("bad_plugin", message)
            plugins.note_in_use(type(operator))

    @property
    def operator_versions(self) -> dict[str, int]:
        return {operator.name: operator.version for operator in self.operators}

    def is_met_by(self, features: Features) -> bool:
        return features.recipe == self.name and all(
            one.name in features.extra for one in self.operators_for(features.sensor)
        )

    def operators_for(self, sensor: Sensor) -> list[FeatureOperator]:
        return [operator for operator in self.operators if operator.sensor == sensor]


def derive(
    recording: Recording | RadarFeatures, device: str = "cpu", recipe: Recipe | None = None
) -> tuple[Signature, Features]:
    """What is kept of a recording, and its features. Raises PoorSignature if it cannot be judged.

    A capture may have been through `extract` already, with the recipe's settings.
    """
    recipe = recipe or Recipe()
    signature, features = RECIPES[recipe.name](recording, device, recipe.front_end)
    extra = {operator.name: operator.values(signature) for operator in recipe.operators_for(sensor_of(signature))}
    return signature, replace(features, recipe=recipe.name, extra=extra)


def _derive(
    recording: Recording | RadarFeatures, device: str, front_end: FrontEndSettings, *, any_device: bool
) -> tuple[Signature, Features]:
    if isinstance(recording, PenTrace):
        return recording, Features("pen", pen_track(recording, any_device=any_device))
    radar = recording if isinstance(recording, RadarFeatures) else extract(recording, device, front_end)
    if problems := radar.problems:
        raise problems[0]
    per_row = TRACK_RATE_HZ // MAP_RATE_HZ
    rows = slice(radar.span.start // per_row, -(-radar.span.stop // per_row))
    gated, track, time_velocity = radar.gated, radar.track[radar.span], radar.time_velocity[rows]
    return gated, Features("radar", track, time_velocity, profile=gated.profile, placement=placement_of(gated))


RECIPES: dict[str, Callable[[Recording | RadarFeatures, str, FrontEndSettings], tuple[Signature, Features]]] = {
    "r1": partial(_derive, any_device=False),
    "r2": partial(_derive, any_device=True),
}
"""Every released recipe stays, since a model and its thresholds hold only for the features that it was made on."""
