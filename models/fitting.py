"""From signers to a calibrated model: who trains and who validates, and what follows the gradient steps."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import TYPE_CHECKING
from zlib import crc32

from mmsign.formats.dataset import LABELS, Labels
from mmsign.formats.errors import InputError
from mmsign.formats.signature import Sensor
from mmsign.models.calibration import (
    CALIBRATED_REFERENCES,
    FEWEST_EXPECTED_ACCEPTS,
    FEWEST_FORGED_SIGNERS,
    Calibration,
    check_rate,
    enough_forgeries,
    fit_calibration,
)
from mmsign.models.model import Model, installed_model, make_verifier, signer_mark
from mmsign.models.training import Training
from mmsign.models.trials import Protocol, Signer, group_by_signer, run_trials
from mmsign.models.verifier import Arrays, Verifier
from mmsign.operators.generated import usable_features
from mmsign.operators.signers import generated_set

if TYPE_CHECKING:
    from mmsign.models.optimising import Point

VALIDATION_SHARE = 0.25
MOST_VALIDATED, MOST_CALIBRATED, MOST_JUDGED = 40, 200, 300
FEWEST_SIGNERS = 6
STAND_IN_SEED = 901


@dataclass(frozen=True)
class Split:
    groups: list[list[str]]
    validation: list[str]
    has_forgeries: bool

    @property
    def training(self) -> list[str]:
        return [name for group in self.groups for name in group]


def split_signers(labels: Iterable[Labels], seed: int, group_count: int = 2) -> Split:
    counts = Counter((one.claimed, one.label == "genuine") for one in labels if one.label in LABELS)
    names = [name for (name, is_genuine), count in counts.items() if is_genuine and count >= 2]
    if len(names) < (needed := max(FEWEST_SIGNERS, 3 * group_count)):
        message = f"training needs {needed} signers with two or more genuine signatures, and there are {len(names)}"
        raise InputError("too_few_signers", message)
    names.sort(key=lambda name: (crc32(f"{seed}/{name}".encode()), name))
    held = max(round(len(names) * VALIDATION_SHARE), FEWEST_FORGED_SIGNERS if len(names) >= 25 else 2)
    validation, training = names[: min(held, MOST_CALIBRATED)], names[min(held, MOST_CALIBRATED) :]
    groups = [training[group::group_count] for group in range(group_count)]
    return Split(groups, validation, any(counts[name, False] for name in training))


def starting_point(
    training: Training, sensor: Sensor, split: Split, start: Model | None
) -> tuple[Training, Model | None]:
    """The default method goes on from its installed weights."""
    if start and (start.verifier.method, start.sensor) != (training.method, sensor):
        raise InputError("wrong_model", f"a {start.sensor} {start.verifier.method} model cannot start this training")
    if training.method == "aligned" and not training.from_scratch:
        start = start or installed_model(sensor)
    # With only strangers to tell apart, the encoder would unlearn what it knows of forgers.
    if start and training.method == "aligned" and not split.has_forgeries:
        training = replace(training, steps=0)
    return training, start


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

        from mmsign.models.optimising import Optimisation, learner_class

        groups = {number: [named[name] for name in group] for number, group in enumerate(split.groups)}
        learner = learner_class(training.method)(training, sensor, groups, torch.device(device), weights or None)
        optimisation = Optimisation(learner, len(groups), validation[:MOST_VALIDATED])
        list(optimisation.run(stepped))
        weights, curve = optimisation.best, optimisation.curve
    return finished(
        training, sensor, weights, curve, start, [named[name] for name in split.training], validation, named
    )


def finished(
    training: Training,
    sensor: Sensor,
    weights: Arrays,
    curve: Sequence["Point"],
    start: Model | None,
    trained_on: Sequence[Signer],
    validation: Sequence[Signer],
    seen: Iterable[str],
) -> Model:
    if training.method != "dtw":
        from mmsign.models.optimising import learner_class

        before = start.verifier.weights if start else None
        weights = learner_class(training.method).completed(sensor, weights, before, trained_on[:MOST_JUDGED])
    verifier = make_verifier(training.method, sensor, weights)
    # Without learned weights, no signer has been fitted to, and all may set the threshold.
    calibrating = validation if weights else [*validation, *trained_on][:MOST_CALIBRATED]
    modes = (False, True) if verifier.learns_from_forgeries else (False,)
    calibrations = [_calibration(verifier, calibrating, training.false_accept_rate, mode, None) for mode in modes]
    return Model(
        verifier,
        calibrations[0],
        calibrations[1] if len(modes) > 1 else None,
        frozenset(map(signer_mark, seen)) | (start.seen if start else frozenset()),
        asdict(training) | {"curve": [vars(point) for point in curve]},
    )


def recalibrated(model: Model, signers: Sequence[Signer], false_accept_rate: float) -> Model:
    """Refits on a site's own signers. Those that the model has seen would flatter it, and are left out."""
    check_rate(false_accept_rate)
    unseen = [signer for signer in signers if signer_mark(signer.name) not in model.seen]
    if not any(len(signer.samples[0]) > 1 for signer in unseen):
        raise InputError("too_few_signers", "calibration needs signers that the model has not seen, with 2+ signatures")
    with_forgeries = model.calibration_with_forgeries
    return replace(
        model,
        calibration=_calibration(model.verifier, unseen, false_accept_rate, False, model.calibration),
        calibration_with_forgeries=with_forgeries
        and _calibration(model.verifier, unseen, false_accept_rate, True, with_forgeries),
        seen=model.seen | {signer_mark(signer.name) for signer in unseen},
    )


def _calibration(
    verifier: Verifier, signers: Sequence[Signer], rate: float, with_forgeries: bool, prior: Calibration | None
) -> Calibration:
    # Adapting a network to every draw is what calibrating it costs.
    draws = 1 if verifier.learns_from_forgeries else 2
    protocol = Protocol(CALIBRATED_REFERENCES, draws, random_forgeries=12, with_forgeries=with_forgeries)
    trials = run_trials(verifier, signers, protocol)
    too_few = not enough_forgeries(trials[trials["references"] == 1], rate)
    if too_few and (prior is None or rate < prior.false_accept_rate):
        stand_ins = _stand_ins(verifier.sensor, max(round(FEWEST_EXPECTED_ACCEPTS / rate / 10), 20))
        prior = fit_calibration(
            run_trials(verifier, stand_ins, protocol), rate, _basis(stand_ins), prior, only_tighten=True
        )
    return fit_calibration(trials, rate, _basis(signers), prior)


def _basis(signers: Sequence[Signer]) -> str:
    samples = [sample for signer in signers for sample in signer.every()]
    skilled = sum(sample.labels.label == "skilled" for sample in samples)
    generated = all(signer.name.startswith("generated-") for signer in signers)
    simulated = " in simulation" * (not generated and any(sample.labels.simulated for sample in samples))
    return f"{len(signers)} {'generated ' * generated}signers with {skilled:,} skilled forgeries{simulated}"


@cache
def _stand_ins(sensor: Sensor, count: int) -> list[Signer]:
    """Generated signers and their forgers, for a threshold where a site has too few forgeries of its own."""
    signatures = generated_set(count, 12, 12, 0, STAND_IN_SEED)
    return group_by_signer((one.labels(place), usable_features(one, sensor)) for place, one in enumerate(signatures))
