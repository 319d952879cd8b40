"""From signers to a calibrated model: who trains and who validates, and what follows the gradient steps."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING
from zlib import crc32

import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.signature import Sensor
from mmsign.formats.stores.dataset import Labels
from mmsign.models.evaluation.calibration import FEWEST_FORGED_SIGNERS, rate_is_measurable
from mmsign.models.evaluation.thresholds import calibrations, chosen_rate
from mmsign.models.evaluation.trials import Signer
from mmsign.models.model import INSTALLED_METHODS, Model, installed_model, make_verifier, signer_mark
from mmsign.models.training.settings import Training
from mmsign.models.verifier import Arrays
from mmsign.operators.features import RECIPE

if TYPE_CHECKING:
    from mmsign.models.training.loop import Point

VALIDATION_SHARE = 0.25
MOST_VALIDATED, MOST_CALIBRATED, MOST_JUDGED = 40, 200, 300
FEWEST_SIGNERS = 6


@dataclass(frozen=True)
class Split:
    groups: list[list[str]]
    validation: list[str]
    has_forgeries: bool
    """Among the training signers."""
    skilled: Counter[str]
    """Each signer's number of skilled forgeries."""

    @property
    def training(self) -> list[str]:
        return [name for group in self.groups for name in group]


def split_signers(labels: Iterable[Labels], seed: int, group_count: int = 2) -> Split:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for one in labels:
        counts[one.label][one.claimed] += 1
    names = [name for name, count in counts["genuine"].items() if count >= 2]
    if len(names) < (needed := max(FEWEST_SIGNERS, 3 * group_count)):
        message = f"training needs {needed} signers with two or more genuine signatures, and there are {len(names)}"
        raise InputError("too_few_signers", message)
    names.sort(key=lambda name: (crc32(f"{seed}/{name}".encode()), name))
    held = max(round(len(names) * VALIDATION_SHARE), FEWEST_FORGED_SIGNERS if len(names) >= 25 else 2)
    validation, training = names[: min(held, MOST_CALIBRATED)], names[min(held, MOST_CALIBRATED) :]
    groups = [training[group::group_count] for group in range(group_count)]
    has_forgeries = any(counts["skilled"][name] or counts["imitative"][name] for name in training)
    return Split(groups, validation, has_forgeries, counts["skilled"])


def starting_point(
    training: Training, sensor: Sensor, split: Split, start: Model | None
) -> tuple[Training, Model | None]:
    """A method that has an installed model goes on from it."""
    if start and (start.verifier.method, start.sensor) != (training.method, sensor):
        raise InputError("wrong_model", f"a {start.sensor} {start.verifier.method} model cannot start this training")
    if training.method in INSTALLED_METHODS and not training.from_scratch:
        start = start or installed_model(sensor, training.method)
    if not (start or training.total_steps or training.method == "dtw"):
        raise InputError("bad_setting", "training needs a step, or a model to go on from")
    # With only strangers to tell apart, the encoder would unlearn what it knows of forgers.
    if start and training.method == "aligned" and not split.has_forgeries:
        training = replace(training, steps=0)
    return replace(training, false_accept_rate=chosen_rate(training.false_accept_rate, start)), start


def can_set_threshold(split: Split, rate: float, start: Model) -> bool:
    """Whether the validation signers that are new to the starting model have forgeries enough for this rate."""
    return rate_is_measurable([split.skilled[name] for name in split.validation if not start.has_seen(name)], rate)


def recipe_of(start: Model | None) -> str:
    """Trained weights hold only for the features that they were trained on."""
    return start.recipe if start else RECIPE


def fit(
    signers: Sequence[Signer],
    sensor: Sensor,
    training: Training,
    start: Model | None = None,
    device: str = "cpu",
    stepped: Callable[[int], None] = lambda _: None,
) -> Model:
    """Trains in this process, with the updates that one or two Ray Train workers would make."""
    named = {signer.name: signer for signer in signers}
    split = split_signers((sample.labels for signer in signers for sample in signer.every()), training.seed)
    training, start = starting_point(training, sensor, split, start)
    validation = [named[name] for name in split.validation]
    weights, curve = start.verifier.weights if start else {}, []
    if training.total_steps:
        import torch

        from mmsign.models.training.loop import Optimisation, learner_class

        groups = {number: [named[name] for name in group] for number, group in enumerate(split.groups)}
        learner = learner_class(training.method)(training, sensor, groups, torch.device(device), weights or None)
        optimisation = Optimisation(learner, len(groups), validation[:MOST_VALIDATED])
        list(optimisation.run(stepped))
        weights, curve = optimisation.best, optimisation.curve
    return finished(training, sensor, split, weights, curve, start, lambda names: [named[name] for name in names])


def finished(
    training: Training,
    sensor: Sensor,
    split: Split,
    weights: Arrays,
    curve: Sequence["Point"],
    start: Model | None,
    read: Callable[[list[str]], list[Signer]],
) -> Model:
    """Completes and calibrates the trained weights. `read` gives the signers of some names."""
    rate, recipe = chosen_rate(training.false_accept_rate, start), recipe_of(start)
    if start and not can_set_threshold(split, rate, start):
        # Refitted on a few forgeries, the default method's judge both rejects more and lets more through.
        verifier = start.verifier
        if not all(np.array_equal(values, verifier.weights[name]) for name, values in weights.items()):
            verifier = make_verifier(training.method, sensor, verifier.weights | weights)
    elif training.method == "dtw":
        verifier = start.verifier if start else make_verifier("dtw", sensor, {})
    else:
        from mmsign.models.training.loop import learner_class

        before, trained_on = start.verifier.weights if start else None, read(split.training[:MOST_JUDGED])
        completed = learner_class(training.method).completed(sensor, weights, before, trained_on)
        verifier = make_verifier(training.method, sensor, completed)
    # Where no weights were fitted to the training signers, they too may set the threshold.
    is_fitted = bool(weights) and not (start and verifier is start.verifier)
    names = split.validation if is_fitted else split.validation + split.training
    unseen = [name for name in names if not (start and start.has_seen(name))][:MOST_CALIBRATED]
    return Model(
        verifier,
        *calibrations(verifier, recipe, read(unseen), rate, start),
        frozenset(map(signer_mark, split.training + split.validation)) | (start.seen if start else frozenset()),
        asdict(training) | {"curve": [vars(point) for point in curve]},
        recipe,
    )
