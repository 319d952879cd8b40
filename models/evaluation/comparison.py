"""Tries an old and a new model on the same signers, each at its own threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mmsign.models.evaluation.calibration import CALIBRATED_REFERENCES, FALSE_ACCEPT_RATE, rate_is_measurable
from mmsign.models.evaluation.metrics import error_curve
from mmsign.models.evaluation.spreading import Runner, spread_trials
from mmsign.models.evaluation.synthetic import fair_trials, forged
from mmsign.models.evaluation.thresholds import generated_stand_ins
from mmsign.models.evaluation.trials import GENUINE, IMITATIVE, KINDS, RANDOM, SKILLED, Protocol, Signer, Trials
from mmsign.models.model import Model

SYNTHETIC, GENERATED = "synthetic", "generated"
GENERATED_SIGNERS = 20
"""So many may help to set a threshold, and as many others judge it."""
DRAWS, STRANGERS = 2, 12
MOST_SHOWN_REFERENCES = 5
Margins = dict[str, Trials]
"""For each kind of forgery, its trials with the genuine ones. Their scores are how far each clears the threshold."""


class ErrorRates(NamedTuple):
    equal_error_rate: float
    false_accepts: float
    false_rejects: float


@dataclass(frozen=True)
class Row:
    with_forgeries: bool
    """Whether they were enrolled too."""
    references: int
    forgeries: str
    forgery_trials: int
    old: ErrorRates
    new: ErrorRates


def has_enough_forgeries(signers: Sequence[Signer]) -> bool:
    return rate_is_measurable([len(signer.samples[SKILLED]) for signer in signers], FALSE_ACCEPT_RATE)


def enrolment_modes(*models: Model) -> list[bool]:
    """Without forgeries, and with them if every model can use them."""
    return [False, True] if all(model.calibration_with_forgeries for model in models) else [False]


def generated_signers(model: Model, signers: Sequence[Signer], run: Runner) -> tuple[list[Signer], list[Signer]]:
    """Those that may help to set a threshold, and those that judge one."""
    radars = (sample.features.profile for signer in signers for sample in signer.every() if model.recipe.operators)
    every = generated_stand_ins(model.sensor, model.recipe, 2 * GENERATED_SIGNERS, next(radars, None), run)
    return every[:GENERATED_SIGNERS], every[GENERATED_SIGNERS:]


def margins(
    model: Model, signers: Sequence[Signer], generated: Sequence[Signer], with_forgeries: bool, run: Runner, stage: str
) -> Margins:
    """Against the signers' own forgeries and each other, synthetic ones where those are too few, and `generated`."""
    verifier, calibration = model.calibrated_verifier(with_forgeries), model.calibration_for(with_forgeries)
    signers = sorted(signers, key=lambda signer: signer.name)

    def tried(some: Sequence[Signer], draws: int, strangers: int, note: str) -> Trials:
        protocol = Protocol(CALIBRATED_REFERENCES, draws, strangers, with_forgeries)
        trials = fair_trials(spread_trials(verifier, some, protocol, run, f"{stage}\t{model.version}, {note}"), some)
        for count in CALIBRATED_REFERENCES:
            own = trials["references"] == count
            trials["score"][own] = calibration.apply(trials["score"][own], count) - calibration.level(count).threshold
        return trials

    enrolled = [one for one in signers if not with_forgeries or one.samples[SKILLED] or one.samples[IMITATIVE]]
    real = tried(enrolled, DRAWS, STRANGERS, "real signatures")
    found = {KINDS[kind]: (real, kind) for kind in (SKILLED, IMITATIVE, RANDOM)}
    if not has_enough_forgeries(signers):
        found[SYNTHETIC] = tried([forged(signer) for signer in signers], DRAWS, 0, "synthetic forgeries"), SKILLED
    found[GENERATED] = tried(generated, 0, 0, "generated signers"), SKILLED
    return {
        name: trials[np.isin(trials["kind"], (GENUINE, kind))]
        for name, (trials, kind) in found.items()
        if (trials["kind"] == kind).any()
    }


def judging_margins(model: Model, signers: Sequence[Signer], with_forgeries: bool, run: Runner) -> Margins:
    """Generated signers take part only where the real ones have too few forgeries."""
    generated = [] if has_enough_forgeries(signers) else generated_signers(model, signers, run)[1]
    return margins(model, signers, generated, with_forgeries, run, "comparing")


def table_rows(old: Margins, new: Margins, with_forgeries: bool) -> list[Row]:
    """For one reference, and for the most that the signatures allow, up to the usual five."""
    rows = []
    for name in [name for name in new if name in old]:
        before, after = (set(one[name]["references"][one[name]["kind"] != GENUINE].tolist()) for one in (old, new))
        counts = sorted(count for count in before & after if count <= MOST_SHOWN_REFERENCES)
        for count in sorted({*counts[:1], *counts[-1:]}):
            old_trials, new_trials = (one[name][one[name]["references"] == count] for one in (old, new))
            tried = int((new_trials["kind"] != GENUINE).sum())
            rows.append(Row(with_forgeries, count, name, tried, _error_rates(old_trials), _error_rates(new_trials)))
    return sorted(rows, key=lambda row: row.references)


def compared(
    old: Model, signers_for_old: Sequence[Signer], new: Model, signers: Sequence[Signer], run: Runner
) -> list[Row]:
    """Both lists hold the same signers, with the features of each model's recipe."""
    return [
        row
        for mode in enrolment_modes(old, new)
        for row in table_rows(
            judging_margins(old, signers_for_old, mode, run), judging_margins(new, signers, mode, run), mode
        )
    ]


def with_comparison(new: Model, old: Model, signers: int, rows: Sequence[Row]) -> Model:
    """The model, with the comparison among what its file says of its training."""
    listed = [vars(row) | {"old": row.old._asdict(), "new": row.new._asdict()} for row in rows]
    return replace(new, training=new.training | {"held_out": {"old": old.version, "signers": signers, "rows": listed}})


def _error_rates(trials: Trials) -> ErrorRates:
    genuine, forgeries = (trials["score"][(trials["kind"] == GENUINE) == wanted] for wanted in (True, False))
    equal_error_rate = error_curve(genuine, forgeries).equal_error_rate
    return ErrorRates(equal_error_rate, float(np.mean(forgeries >= 0)), float(np.mean(genuine < 0)))
