"""Measures models on signers that took no part in their training, tuning or thresholds."""

import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.models.evaluation.spreading import Runner, in_process, spread_modes
from mmsign.models.evaluation.summary import summarise
from mmsign.models.evaluation.trials import Protocol, Signer, Trials
from mmsign.models.model import Model
from mmsign.models.training.settings import Training
from mmsign.operators.device import why_no_training_gpu
from mmsign.operators.features import Recipe
from mmsign.pipelines.desk_trials import desk_rows
from mmsign.pipelines.runtime.cluster import ray_running, use_gpus
from mmsign.pipelines.runtime.jobs import run_jobs
from mmsign.pipelines.runtime.local_jobs import keeping_helpers, run_on_cores
from mmsign.pipelines.runtime.progress import ProgressCallback, silent
from mmsign.pipelines.samples import Samples

REPORT_VERSION = 1


@dataclass(frozen=True)
class Candidate:
    name: str
    source: Model | Training
    """A finished model, or how to train one in each fold."""
    with_forgeries: bool = False


@dataclass(frozen=True)
class Scored:
    trials: Trials
    """With calibrated scores."""
    accepted: NDArray[np.bool_]
    model: Model
    """The first fold's."""
    tested: list[int]
    """The signers that this model had not seen."""
    signers: int
    """How many were tested in all."""
    unusable: int
    """Their signatures that gave this model no features, and so are in no trial."""


@dataclass(frozen=True)
class Evaluation:
    samples: Samples
    signers: list[Signer]
    scored: dict[str, Scored]
    figures: dict[str, Any]

    def signers_for(self, model: Model) -> list[Signer]:
        """With the features that this model takes, and so numbered as in its trials."""
        return _signers_for(model, self.samples, self.signers)


def candidates_of(sources: Mapping[str, Model | Training]) -> list[Candidate]:
    """A method that learns from forgeries is measured twice: as a bank could enrol, and with forgeries."""
    found = []
    for name, source in sources.items():
        found.append(Candidate(name, source))
        if (source.verifier if isinstance(source, Model) else source.verifier_class).learns_from_forgeries:
            found.append(Candidate(f"{name}, given forgeries", source, with_forgeries=True))
    return found


def fold_members(signers: Sequence[Signer], folds: int) -> list[list[int]]:
    """Zero folds leaves one signer out at a time."""
    if folds == 1 or not 0 <= folds <= len(signers):
        raise InputError("bad_setting", f"there can be 2 to {len(signers)} folds, or 0 to leave one signer out")
    order = sorted(range(len(signers)), key=lambda index: crc32(f"fold/{signers[index].name}".encode()))
    return [sorted(order[fold :: folds or len(order)]) for fold in range(folds or len(order))]


def score_signers(
    model: Model,
    signers: Sequence[Signer],
    tested: list[int],
    protocol: Protocol,
    questioned: Sequence[Signer] | None = None,
) -> Scored:
    return score_each(model, signers, tested, [protocol], questioned)[0]


def score_each(
    model: Model,
    signers: Sequence[Signer],
    tested: list[int],
    protocols: Sequence[Protocol],
    questioned: Sequence[Signer] | None = None,
    run: Runner = in_process,
    stage: str = "",
) -> list[Scored]:
    """Random forgeries come from the other tested signers. A lone one is given everyone else's."""
    pool = tested if len(tested) > 1 else [*tested, *(index for index in range(len(signers)) if index not in tested)]
    asked = questioned and [questioned[index] for index in pool]
    modes = [(model.calibrated_verifier(protocol.with_forgeries), protocol) for protocol in protocols]
    found, unusable = [], sum(signers[index].unusable for index in tested)
    each = spread_modes(modes, [signers[index] for index in pool], run, stage, asked, len(tested))
    for protocol, trials in zip(protocols, each):
        for column in ("signer", "author"):
            trials[column] = np.array(pool)[trials[column]]
        calibration = model.calibration_for(protocol.with_forgeries)
        accepted = np.zeros(len(trials), bool)
        for count in protocol.references:
            own = trials["references"] == count
            trials["score"][own] = scores = calibration.apply(trials["score"][own], count)
            accepted[own] = scores >= calibration.level(count).threshold
        found.append(Scored(trials, accepted, model, tested, len(tested), unusable))
    return found


@keeping_helpers()
def evaluate(
    samples: Samples,
    candidates: Sequence[Candidate],
    protocol: Protocol = Protocol(),
    *,
    folds: int = 5,
    most_folds: int | None = None,
    extra: Samples | None = None,
    at_desk: Collection[str] = (),
    device: str = "auto",
    address: str | None = None,
    progress: ProgressCallback = silent,
) -> Evaluation:
    """Error rates of each candidate, which `write_report` draws. `extra` signers join every fold's training only.

    The pen candidates named in `at_desk` are also tried on changed signatures, a trained one in its first fold.
    """
    signers, scored = samples.signers(), dict[str, Scored]()
    if not any(len(signer.samples[0]) > min(protocol.references) for signer in signers):
        raise InputError("too_few_signatures", f"no signer has more than {min(protocol.references)} genuine signatures")
    if len(signers) == 1 and len(signers[0].every()) == len(signers[0].samples[0]):
        raise InputError("too_few_signers", "error rates need forgeries, or a second signer")
    if extra and extra.sensor != samples.sensor:
        raise InputError("wrong_sensor", f"the extra training signatures are {extra.sensor}, not {samples.sensor}")
    run = partial(run_on_cores, progress=progress)
    for model in dict.fromkeys(c.source for c in candidates if isinstance(c.source, Model)):
        own, tested = [c for c in candidates if c.source is model], _unseen(model, signers, samples)
        scored |= _scored_by_name(model, own, _signers_for(model, samples, signers), tested, protocol, run)
    trainings = list(dict.fromkeys(c.source for c in candidates if isinstance(c.source, Training)))
    if trainings:
        jobs = [(training, members) for training in trainings for members in fold_members(signers, folds)[:most_folds]]
        with ray_running(address):
            gpu = use_gpus(device, why_no_training_gpu)
            work = partial(_fold, samples, extra, candidates, protocol, "cuda" if gpu else "cpu")
            results = run_jobs(work, jobs, "folds", progress, gpu=gpu)
        for name in {name for result in results for name in result}:
            parts = sorted((result[name] for result in results if name in result), key=lambda part: part.tested)
            trials, accepted = (
                np.concatenate([getattr(part, field) for part in parts]) for field in ("trials", "accepted")
            )
            count, unusable = sum(part.signers for part in parts), sum(part.unusable for part in parts)
            scored[name] = replace(parts[0], trials=trials, accepted=accepted, signers=count, unusable=unusable)
    scored = {candidate.name: scored[candidate.name] for candidate in candidates}
    figures = _figures(samples, signers, candidates, scored, protocol, folds, run)
    for name in at_desk if samples.sensor == "pen" else ():
        enrolled = _signers_for(model := scored[name].model, samples, signers)
        unseen = [enrolled[index] for index in scored[name].tested]
        figures["methods"][name]["desk"] = desk_rows(model, samples, unseen, run, f"{name}, at a desk")
    return Evaluation(samples, signers, scored, figures)


def _signers_for(model: Model, samples: Samples, usual: list[Signer]) -> list[Signer]:
    return usual if model.recipe == Recipe() else samples.signers(recipe=model.recipe)


def _scored_by_name(
    model: Model,
    candidates: Sequence[Candidate],
    signers: Sequence[Signer],
    tested: list[int],
    protocol: Protocol,
    run: Runner = in_process,
) -> dict[str, Scored]:
    """The candidates are this one model, enrolled in different ways."""
    protocols = [replace(protocol, with_forgeries=one.with_forgeries) for one in candidates]
    scored = score_each(model, signers, tested, protocols, None, run, candidates[0].name)
    return dict(zip((one.name for one in candidates), scored))


def _unseen(model: Model, signers: Sequence[Signer], samples: Samples) -> list[int]:
    if model.sensor != samples.sensor:
        raise InputError("wrong_sensor", f"these are {samples.sensor} signatures, and the model is for {model.sensor}")
    if not (unseen := [index for index, signer in enumerate(signers) if not model.has_seen(signer.name)]):
        raise InputError(
            "all_seen", "the model was trained or calibrated on all of these signers; use --method for folds"
        )
    return unseen


def _fold(
    samples: Samples,
    extra: Samples | None,
    candidates: Sequence[Candidate],
    protocol: Protocol,
    device: str,
    job: tuple[Training, list[int]],
) -> dict[str, Scored]:
    from mmsign.models.training.fitting import fit  # With its simulator, it takes half a second to import.

    training, tested = job
    signers = samples.signers(recipe=(recipe := Recipe(operators=training.verifier_class.operators)))
    known = {signer.name for signer in signers}
    others = [signer for index, signer in enumerate(signers) if index not in tested]
    others += [signer for signer in (extra.signers(recipe=recipe) if extra else ()) if signer.name not in known]
    model = fit(others, samples.sensor, training, device=device)
    return _scored_by_name(model, [one for one in candidates if one.source == training], signers, tested, protocol)


def _figures(
    samples: Samples,
    signers: Sequence[Signer],
    candidates: Sequence[Candidate],
    scored: dict[str, Scored],
    protocol: Protocol,
    folds: int,
    run: Runner,
) -> dict[str, Any]:
    methods, jobs = {}, [partial(summarise, one.trials, one.accepted, one.signers) for one in scored.values()]
    for candidate, results in zip(candidates, run(operator.call, jobs, "error rates")):
        one, is_trained = scored[candidate.name], isinstance(candidate.source, Training)
        methods[candidate.name] = {
            "method": one.model.verifier.method,
            "trained": (f"in {folds} signer-disjoint folds" if folds else "leaving one signer out")
            if is_trained
            else "beforehand",
            "enrolled_with_forgeries": candidate.with_forgeries,
            "signers": one.signers,
            "failures_to_acquire": one.unusable,
            "threshold_rests_on": one.model.calibration.basis,
            "results": results,
        }
    return {
        "version": REPORT_VERSION,
        "data": samples.store.folder.root.rpartition("/")[2],
        "sensor": samples.sensor,
        "simulated": any(labels.simulated for labels in samples.labels()),
        "signers": len(signers),
        "signatures": sum(len(signer.every()) + signer.unusable for signer in signers),
        "failures_to_acquire": sum(signer.unusable for signer in signers),
        "random_draws": protocol.draws,
        "methods": methods,
    }
