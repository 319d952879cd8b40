"""Sets a model's thresholds from signers. They loosen only where enough forgeries show that the rate still holds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from mmsign.formats.errors import InputError
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.signature import Sensor
from mmsign.models.evaluation.calibration import (
    CALIBRATED_REFERENCES,
    CHECKED,
    FALSE_ACCEPT_RATE,
    FEWEST_EXPECTED_ACCEPTS,
    Calibration,
    check_rate,
    enough_forgeries,
    fit_calibration,
    no_looser_than,
)
from mmsign.models.evaluation.spreading import Runner, in_process, runs_of, spread_modes
from mmsign.models.evaluation.trials import GENUINE, Protocol, Signer, Trials, group_by_signer
from mmsign.models.model import Model, signer_mark
from mmsign.models.verifier import Verifier
from mmsign.operators.features import Features, Recipe
from mmsign.operators.simulation.devices import usable_features
from mmsign.operators.simulation.signers import Generated, generated_set

STAND_IN_SEED = 901
STRANGERS = 12
CARRIED = "; carried over to new weights"
FEWEST_GENERATED_A_JOB = 24
_generated: dict[tuple[object, ...], list[Signer]] = {}
"""The stand-ins made so far, by what they were made for."""


def chosen_rate(asked: float | None, start: Model | None) -> float:
    """A site's own rate stays unless another is asked for."""
    if asked is None:
        return start.calibration.false_accept_rate if start else FALSE_ACCEPT_RATE
    check_rate(asked)
    return asked


def recalibrated(
    model: Model, signers: Sequence[Signer], false_accept_rate: float | None = None, run: Runner = in_process
) -> Model:
    """Refits on a site's own signers. Those that the model has seen would flatter it, and are left out."""
    rate = chosen_rate(false_accept_rate, model)
    unseen = [signer for signer in signers if not model.has_seen(signer.name)]
    if not any(len(signer.samples[GENUINE]) > 1 for signer in unseen):
        raise InputError("too_few_signers", "calibration needs signers that the model has not seen, with 2+ signatures")
    plain, with_forgeries = calibrations(model.verifier, model.recipe, unseen, rate, model, run)
    seen = model.seen | {signer_mark(signer.name) for signer in unseen}
    return replace(model, calibration=plain, calibration_with_forgeries=with_forgeries, seen=seen)


def calibrations(
    verifier: Verifier,
    recipe: Recipe,
    signers: Sequence[Signer],
    rate: float,
    start: Model | None,
    run: Runner = in_process,
) -> tuple[Calibration, Calibration | None]:
    """For enrolment without forgeries, and with them where the verifier learns from them."""
    # Adapting a network to every draw is what calibrating it costs.
    draws, ways = (1, (False, True)) if verifier.learns_from_forgeries else (2, (False,))
    protocols = [
        Protocol(CALIBRATED_REFERENCES, draws, STRANGERS, with_forgeries, retimed=True) for with_forgeries in ways
    ]
    tried: dict[tuple[bool, bool], list[Trials]] = {}

    def trials_of(with_forgeries: bool, some: Sequence[Signer], stage: str, earlier: Model | None) -> Trials:
        """Both ways are tried at once, since they compare the same pairs."""
        if (key := (some is signers, earlier is None)) not in tried:
            modes = [
                (earlier.calibrated_verifier(one.with_forgeries) if earlier else verifier, one) for one in protocols
            ]
            tried[key] = spread_modes(modes, some, run, stage)
        return tried[key][with_forgeries]

    plain, *adapted = (
        _calibration(verifier, recipe, signers, rate, start, run, partial(trials_of, way), with_forgeries=way)
        for way in ways
    )
    return plain, adapted[0] if adapted else None


def _calibration(
    verifier: Verifier,
    recipe: Recipe,
    signers: Sequence[Signer],
    rate: float,
    start: Model | None,
    run: Runner,
    trials_of: Callable[[Sequence[Signer], str, Model | None], Trials],
    *,
    with_forgeries: bool,
) -> Calibration:
    trials = trials_of(signers, "calibrating", None)
    prior = start.calibration_for(with_forgeries) if start and start.verifier is verifier else None
    is_measurable = enough_forgeries(trials[trials["references"] == 1], rate)
    if not is_measurable and (prior is None or rate < prior.false_accept_rate):
        # The track and the map are alike on every radar. What a user's operator gives need not be.
        radars = (sample.features.profile for signer in signers for sample in signer.every() if recipe.operators)
        count = max(round(FEWEST_EXPECTED_ACCEPTS / rate / 10), 20)
        stand_ins = generated_stand_ins(verifier.sensor, recipe, count, next(radars, None), run)
        generated = trials_of(stand_ins, "calibrating\ton generated signers", None)
        if recipe.operators and not enough_forgeries(generated[generated["references"] == 1], rate):
            refused = sum(signer.unusable for signer in stand_ins)
            message = f"the method's operators refused {refused} of the generated signatures that would stand in"
            raise InputError("too_few_forgeries", f"there are too few forgeries to set a threshold, and {message}")
        prior = fit_calibration(generated, rate, _basis(stand_ins), prior, only_tighten=True)
        if start and start.verifier is not verifier:
            old = start.calibration_for(with_forgeries)
            for tried, new_trials in ((stand_ins, generated), (signers, trials)):
                old_trials = trials_of(tried, "calibrating\tagainst the earlier model", start)
                prior = no_looser_than(prior, new_trials, old, old_trials)
            basis = old.basis.partition(CHECKED)[0].removesuffix(CARRIED) + CARRIED
            prior = replace(prior, basis=basis, false_accept_rate=min(rate, old.false_accept_rate))
    return prior if prior and not signers else fit_calibration(trials, rate, _basis(signers), prior)


def _basis(signers: Sequence[Signer]) -> str:
    samples = [sample for signer in signers for sample in signer.every()]
    skilled = sum(sample.labels.label == "skilled" for sample in samples)
    if all(signer.name.startswith("generated-") for signer in signers):
        return f"{len(signers)} generated signers with {skilled:,} skilled forgeries"
    simulated = " in simulation" if any(sample.labels.simulated for sample in samples) else ""
    return f"{len(signers)} signers with {skilled:,} skilled forgeries{simulated}"


def generated_stand_ins(
    sensor: Sensor, recipe: Recipe, count: int, radar: RadarProfile | None, run: Runner
) -> list[Signer]:
    """Generated signers and their forgers, for a threshold where a site has too few forgeries of its own."""
    if (purpose := (sensor, recipe, count, radar)) not in _generated:
        signatures = generated_set(count, 12, 12, 0, STAND_IN_SEED)
        jobs = [signatures[some.start : some.stop] for some in runs_of(len(signatures), FEWEST_GENERATED_A_JOB)]
        found = run(partial(_recorded, sensor, recipe, radar), jobs, "generating signers")
        labels = (one.labels(place) for place, one in enumerate(signatures))
        _generated[purpose] = group_by_signer(zip(labels, (features for some in found for features in some)))
    return _generated[purpose]


def _recorded(
    sensor: Sensor, recipe: Recipe, radar: RadarProfile | None, signatures: Sequence[Generated]
) -> list[Features | None]:
    return [usable_features(one, sensor, recipe, radar) for one in signatures]
