"""Loads every kernel and installed model, compiling what is new. A replica does so before its first request."""

from dataclasses import replace
from typing import get_args

from mmsign.formats.signature import Sensor, Signature
from mmsign.models.methods import INSTALLED_METHODS
from mmsign.models.model import Model, installed_model
from mmsign.operators.features import Features, Recipe, derive
from mmsign.operators.matching.complexity import stroke_count
from mmsign.operators.matching.fingerprint import Fingerprint
from mmsign.operators.radar.warm_up import warm_up_front_end
from mmsign.operators.simulation.devices import varied_recording
from mmsign.operators.simulation.signers import Generated

Signed = tuple[Signature, Features]


def warm_up() -> None:
    """A test names any kernel that this does not reach, and any other types that a command gives one."""
    for sensor in get_args(Sensor):
        (kept, features), (_, other) = signed = _signed(sensor, Recipe())
        for method in INSTALLED_METHODS:
            _judge(installed_model(sensor, method), signed)
        stroke_count(features)
        # An exact copy is known at once. Another motion and a near copy, between them, reach every stage of the check.
        marks = [Fingerprint(one, kept).mark for one in (other, replace(features, track=features.track[1:]))]
        for mark in marks:
            Fingerprint(features, kept).copied_from([mark])
    warm_up_front_end()


def try_out(model: Model) -> None:
    """Has a model judge a generated signature."""
    _judge(model, _signed(model.sensor, model.recipe))


def _signed(sensor: Sensor, recipe: Recipe) -> list[Signed]:
    return [derive(varied_recording(Generated(0, 0, "genuine", number), sensor), recipe=recipe) for number in (0, 1)]


def _judge(model: Model, signed: list[Signed]) -> None:
    reference, questioned = (model.prepare(features) for _, features in signed)
    model.decide(model.enrol([reference]), questioned)
