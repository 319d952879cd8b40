"""Loads the kernels and installed models before a replica takes its first request."""

from dataclasses import replace
from typing import get_args

from mmsign.formats.signature import Sensor
from mmsign.models.model import Model, installed_model
from mmsign.operators.features import Features, derive
from mmsign.operators.matching.fingerprint import Fingerprint
from mmsign.operators.simulation.devices import varied_recording
from mmsign.operators.simulation.signers import Generated


def warm_up() -> None:
    for sensor in get_args(Sensor):
        features = try_out(installed_model(sensor))
        # A mark of its own would be known without the kernels.
        Fingerprint(features).copied_from([Fingerprint(replace(features, track=features.track[1:])).mark])


def try_out(model: Model) -> Features:
    """Has a model judge a generated signature, and gives that signature's features."""
    features = derive(varied_recording(Generated(0, 0, "genuine", 0), model.sensor), recipe=model.recipe)[1]
    model.decide(model.enrol([prepared := model.prepare(features)]), prepared)
    return features
