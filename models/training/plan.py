"""All of a training run but its gradient steps: where it starts, and how its weights become a calibrated model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.signature import Sensor
from mmsign.formats.stores.dataset import Labels
from mmsign.models.evaluation.calibration import Calibration, rate_is_measurable
from mmsign.models.evaluation.spreading import Runner, in_process
from mmsign.models.evaluation.thresholds import calibrations, chosen_rate
from mmsign.models.evaluation.trials import Signer
from mmsign.models.methods import INSTALLED_METHODS
from mmsign.models.model import Model, installed_model, signer_mark
from mmsign.models.training.settings import Training
from mmsign.models.training.shards import Turn, turns
from mmsign.models.training.split import MOST_CALIBRATING, Split, split_signers
from mmsign.models.verifier import Arrays, Verifier
from mmsign.operators.features import Recipe

if TYPE_CHECKING:
    import torch

    from mmsign.models.training.learner import Learner

MOST_COMPLETING = 300
"""Of the training signers are read again for what a method fits after its steps."""
ReadSigners = Callable[[list[str]], list[Signer]]
"""Gives the signers of some names, under the plan's recipe."""


class CurvePoint(NamedTuple):
    step: int
    loss: float | None
    """The mean since the point before."""
    validation_error: float | None


@dataclass(frozen=True)
class TrainingPlan:
    training: Training
    sensor: Sensor
    split: Split
    start: Model | None
    recipe: Recipe

    @staticmethod
    def make(
        labels: Iterable[Labels], sensor: Sensor, training: Training, start: Model | None = None
    ) -> "TrainingPlan":
        """A method that has an installed model goes on from it, unless it is asked for other sizes."""
        method = training.verifier_class
        sizes = method.checked_sizes(dict(training.sizes))
        if start and (start.verifier.method, start.sensor) != (method.method, sensor):
            raise InputError(
                "wrong_model", f"a {start.sensor} {start.verifier.method} model cannot start this training"
            )
        if start and start.verifier.sizes | dict(training.sizes) != start.verifier.sizes:
            raise InputError("wrong_model", f"the starting model's sizes are {start.verifier.sizes}, and cannot change")
        if method.method in INSTALLED_METHODS and not training.from_scratch and sizes == method.default_sizes:
            start = start or installed_model(sensor, method.method)
        if training.learns and not (start or training.total_steps):
            raise InputError("bad_setting", "training needs a step, or a model to go on from")
        training = replace(training, false_accept_rate=chosen_rate(training.false_accept_rate, start))
        split = split_signers(labels, training.seed, training.hold_out, start.has_seen if start else lambda _: False)
        if not start:
            return TrainingPlan(training, sensor, split, None, Recipe(operators=method.operators))
        if not split.has_forgeries and training.needs_forgeries:
            training = replace(training, steps=0)
        # Trained weights hold only for the features that they were trained on.
        return TrainingPlan(
            replace(training, sizes=tuple(start.verifier.sizes.items())), sensor, split, start, start.recipe
        )

    @property
    def turns(self) -> list[Turn]:
        return turns(len(self.split.shards), self.training.total_steps)

    @property
    def start_weights(self) -> Arrays:
        return self.start.verifier.weights if self.start else {}

    @property
    def can_set_threshold(self) -> bool:
        """Whether the calibrating signers that are new to the starting model have forgeries enough for the rate."""
        return rate_is_measurable(
            [self.split.skilled[name] for name in self._unseen(self.split.calibrating)], self._rate
        )

    def learner(self, groups: Mapping[int, Sequence[Signer]], device: "torch.device") -> "Learner":
        learner_class = self.training.verifier_class.learner()
        assert learner_class is not None
        return learner_class(self.training, self.sensor, groups, device, self.start_weights or None)

    def model(self, weights: Arrays, curve: Sequence[CurvePoint], read: ReadSigners, run: Runner = in_process) -> Model:
        """Completes and calibrates the trained weights."""
        verifier, split = self.verifier(weights, read), self.split
        # Where no weights were fitted to the training signers, they too may set the threshold.
        is_fitted = self.training.learns and not (self.start and verifier is self.start.verifier)
        names = self._unseen(split.calibrating if is_fitted else split.used)[:MOST_CALIBRATING]
        found = calibrations(verifier, self.recipe, _in_order(read, names), self._rate, self.start, run)
        return self.assembled(verifier, *found, curve)

    def assembled(
        self, verifier: Verifier, plain: Calibration, with_forgeries: Calibration | None, curve: Sequence[CurvePoint]
    ) -> Model:
        """The model, with what made it and whom it has seen."""
        seen = frozenset(map(signer_mark, self.split.used)) | (self.start.seen if self.start else frozenset())
        made_by = self.training.as_json() | {"curve": [point._asdict() for point in curve]}
        return Model(verifier, plain, with_forgeries, seen, made_by, self.recipe)

    def verifier(self, weights: Arrays, read: ReadSigners) -> Verifier:
        """The trained weights, with what the method fits after its steps."""
        if self.start and not (self.training.learns and self.can_set_threshold):
            # What is fitted after the steps stays: refitted on a few forgeries, it rejects more and lets more through.
            if all(np.array_equal(values, self.start_weights[name]) for name, values in weights.items()):
                return self.start.verifier
            return self.start.verifier.with_weights(self.start_weights | weights)
        verifier = self.training.verifier_class(self.sensor, weights, dict(self.training.sizes))
        if not (learner_class := verifier.learner()):
            return verifier
        signers = _in_order(read, self.split.training[:MOST_COMPLETING])
        return verifier.with_weights(learner_class.completed(verifier, self.start_weights or None, signers))

    @property
    def _rate(self) -> float:
        return chosen_rate(self.training.false_accept_rate, self.start)

    def _unseen(self, names: list[str]) -> list[str]:
        return [name for name in names if not (self.start and self.start.has_seen(name))]


def _in_order(read: ReadSigners, names: list[str]) -> list[Signer]:
    """The order decides whose signatures meet whose, and must not depend on where they were read."""
    return sorted(read(names), key=lambda signer: signer.name)
