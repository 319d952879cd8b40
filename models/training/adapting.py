"""Adapts a served model to a site: the plan, and whether its result may take the served model's place."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.stores.dataset import Labels
from mmsign.models.evaluation import comparison
from mmsign.models.evaluation.spreading import Runner, in_process
from mmsign.models.evaluation.strictness import FEWEST_JUDGED, as_strict_as, objections
from mmsign.models.evaluation.thresholds import CARRIED
from mmsign.models.model import Model
from mmsign.models.training.plan import CurvePoint, ReadSigners, TrainingPlan
from mmsign.models.training.settings import Training
from mmsign.models.training.split import FEWEST_SIGNERS, MOST_CALIBRATING
from mmsign.models.verifier import Arrays

HELD_OUT_SHARE = 0.3
SHARE_WITHOUT_FORGERIES = 0.5
"""Of the way from the served weights to those trained on synthetic forgeries alone. That keeps what they learned of
the site's device, and less of what is peculiar to those forgeries."""


class Adaptation(NamedTuple):
    model: Model
    """The served model itself, where nothing was learned."""
    objections: list[str]
    """Why it must not be served. With none, it may."""
    is_new: bool = True


def adaptation_plan(labels: Sequence[Labels], served: Model, steps: int | None = None) -> TrainingPlan:
    counts = Counter(one.claimed for one in labels if one.label == "genuine")
    if (usable := sum(count >= 2 for count in counts.values())) < (needed := FEWEST_SIGNERS + FEWEST_JUDGED):
        signers = f"{needed} signers with two or more genuine {served.sensor} signatures"
        raise InputError("too_few_signers", f"adapting needs {signers}, and there are {usable}")
    held = min(max(round(usable * HELD_OUT_SHARE), FEWEST_JUDGED), MOST_CALIBRATING)
    if (unseen := sum(count >= 2 and not served.has_seen(name) for name, count in counts.items())) < FEWEST_JUDGED:
        signers = f"{FEWEST_JUDGED} signers that the served model was not trained or calibrated on"
        raise InputError("all_seen", f"judging an adapted model needs {signers}, and there are {unseen}")
    return TrainingPlan.make(labels, served.sensor, Training(type(served.verifier), steps, hold_out=held), served)


def adapted(
    plan: TrainingPlan, weights: Arrays, curve: Sequence[CurvePoint], read: ReadSigners, run: Runner = in_process
) -> Adaptation:
    """Sets the trained weights as strict as the served model on some signers, and judges them on the held-out ones."""
    served = plan.start
    assert served is not None
    if not plan.training.total_steps:
        lacking = plan.training.needs_forgeries and not plan.split.has_forgeries
        reason = "learns only where forgeries are enrolled" if lacking else "took no training step"
        return Adaptation(served, [f"{served.verifier.method} {reason}"], is_new=False)
    if all(np.array_equal(values, plan.start_weights[name]) for name, values in weights.items()):
        reason = f"no checkpoint beat the served weights on {len(plan.split.checked)} signers"
        return Adaptation(served, [reason], is_new=False)
    if not plan.split.has_forgeries:
        weights = _part_way(plan.start_weights, weights)
    modes, calibrations = comparison.enrolment_modes(served), []
    model = plan.assembled(plan.verifier(weights, read), served.calibration, served.calibration_with_forgeries, curve)
    signers = read(plan.split.calibrating)
    generated = comparison.generated_signers(served, signers, run)[0]
    for mode in modes:
        old, new = (comparison.margins(one, signers, generated, mode, run, "calibrating") for one in (served, model))
        calibration = as_strict_as(served.calibration_for(mode), old, new)
        calibrations.append(replace(calibration, basis=calibration.basis.removesuffix(CARRIED) + CARRIED))
    model = replace(
        model, calibration=calibrations[0], calibration_with_forgeries=calibrations[1] if modes[-1] else None
    )
    signers, rows, found = read(plan.split.held_out), [], []
    for mode in modes:
        old, new = (comparison.judging_margins(one, signers, mode, run) for one in (served, model))
        rows += (own := comparison.table_rows(old, new, mode))
        found += [f"with forgeries enrolled, {one}" if mode else one for one in objections(old, new, own)]
    return Adaptation(comparison.with_comparison(model, served, len(signers), rows), found)


def _part_way(start: Arrays, trained: Arrays) -> Arrays:
    return {
        name: (start[name] + SHARE_WITHOUT_FORGERIES * (values - start[name])).astype(values.dtype)
        for name, values in trained.items()
    }
