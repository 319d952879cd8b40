"""Makes a new model as strict as an old one, and says whether it is surely no looser and no worse.

A few signers make few errors, too few to tell two models apart. So a near miss counts as part of an error, and every
difference is held against how much it varies from signer to signer.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, stdtrit

from mmsign.models.evaluation.calibration import FEWEST_FORGED_SIGNERS, LOWEST_RATE, Calibration
from mmsign.models.evaluation.comparison import GENERATED, SYNTHETIC, Margins, Row
from mmsign.models.evaluation.trials import GENUINE, Trials

NEAR_MISS = 0.5
"""In log-likelihood ratio. A score at the threshold is half an error, and one this far on the right side a quarter."""
CONFIDENCE = 0.95
"""That each of the judged error rates is no higher."""
RESERVES = (1.0, 3.0)
"""A threshold is set from so many to so many standard errors too strict, since it has yet to pass on other signers."""
SYNTHETIC_RESERVE = 0.35
"""Added to the shift that synthetic forgeries need, which about halves their accepts. A model that was trained on
them gains more against them than against real ones."""
FEWEST_JUDGED = 5
"""Fewer signers say too little of how signers differ."""
FORGERIES = {
    "skilled": "skilled forgeries",
    "imitative": "imitative forgeries",
    "random": "other people's signatures",
    SYNTHETIC: "synthetic forgeries",
    GENERATED: "forgeries of generated signers",
}


class Shift(NamedTuple):
    """How far the new threshold must move against some errors, for no more of them than the old model makes."""

    estimate: float
    standard_error: float
    signers: int

    @property
    def is_surely_unneeded(self) -> bool:
        if self.signers < FEWEST_JUDGED:
            return False
        return bool(self.estimate + stdtrit(self.signers - 1, CONFIDENCE) * self.standard_error <= 1e-9)


def needed_shift(old: Trials, new: Trials, *, genuine: bool = False) -> Shift:
    """Up against false accepts or, for the `genuine` trials, down against false rejects. Both are the same trials."""
    chosen, sign = (new["kind"] == GENUINE) == genuine, -1 if genuine else 1
    before, after = expit(sign * old["score"][chosen] / NEAR_MISS), sign * new["score"][chosen] / NEAR_MISS
    before += max(LOWEST_RATE - before.mean(), 0)  # Rates under the lowest that can be asked for are all alike.
    allowed, reach = min(before.mean(), 1 - LOWEST_RATE), np.abs(after).max() + 20
    shift = brentq(lambda by: expit(after - by).mean() - allowed, -reach, reach)
    errors, signers = expit(after - shift), np.unique(new["signer"][chosen], return_inverse=True)[1]
    each = np.bincount(signers, errors - before)
    spread = np.sqrt((each**2).sum() * len(each) / max(len(each) - 1, 1))
    # However far the scores lie from it, a threshold's place among them is known to within their range.
    standard_error = min(spread / ((errors * (1 - errors)).sum() + 1e-12), reach)
    return Shift(float(shift * NEAR_MISS), float(standard_error * NEAR_MISS), len(each))


def as_strict_as(calibration: Calibration, old: Margins, new: Margins) -> Calibration:
    """For the new weights, from both models' margins under the old `calibration`.

    The thresholds keep their values. Scores get the old spread, and are shifted until no more forgeries pass.
    """
    levels, by_site = [], -np.inf
    for level in calibration.levels:
        before, after = (_with_references(one, level.references) for one in (old, new))
        scale = _spread(before) / _spread(after)
        for trials in after.values():
            trials["score"] *= scale
        main = _main_forgeries(after)
        room = needed_shift(before[main], after[main], genuine=True) if main else None
        shifts = {name: _with_reserve(name, needed_shift(before[name], after[name]), room) for name in after}
        by_generated = shifts.pop(GENERATED, -np.inf)
        # With more references than the site's signers have, what they needed with fewer still holds.
        by_site = max(shifts.values(), default=by_site)
        has_enough_real = "skilled" in shifts and SYNTHETIC not in new
        shift = by_site if has_enough_real else max(by_site, by_generated)
        offset = (level.offset - level.threshold) * scale + level.threshold - shift
        rejects = level.false_rejects
        if main:
            rejects = float(np.mean(after[main]["score"][after[main]["kind"] == GENUINE] < shift))
        levels.append(replace(level, slope=level.slope * scale, offset=offset, false_rejects=rejects))
    return replace(calibration, levels=tuple(levels))


def objections(old: Margins, new: Margins, rows: Sequence[Row]) -> list[str]:
    """Why the new model must not replace the old one, in words. `rows` is the table of the same margins."""
    found = []
    for name, trials in new.items():
        shift = needed_shift(old[name], trials)
        if looser := [row for row in rows if row.forgeries == name and row.new.false_accepts > row.old.false_accepts]:
            rates = f"{looser[0].new.false_accepts:.1%} against {looser[0].old.false_accepts:.1%}"
            found.append(f"it accepts more {FORGERIES[name]}: {rates}")
        elif _is_measured(name, shift) and not shift.is_surely_unneeded:
            found.append(f"{shift.signers} signers do not show that it accepts no more {FORGERIES[name]}")
    if not (main := _main_forgeries(new)):
        return [*found, "the held-out signers gave no trials"]
    own = [row for row in rows if row.forgeries == main]
    # Rejections count as the signers are enrolled, and not with one reference, which few of them have.
    fullest = max(own, key=lambda row: row.references)
    shift = needed_shift(*(_with_references(one, fullest.references)[main] for one in (old, new)), genuine=True)
    if fullest.new.false_rejects > fullest.old.false_rejects:
        rates = f"{fullest.new.false_rejects:.1%} against {fullest.old.false_rejects:.1%}"
        found.append(f"it rejects more genuine signatures: {rates}")
    elif not shift.is_surely_unneeded:
        found.append(f"{shift.signers} signers do not show that it rejects no more genuine signatures")
    before, after = np.mean([(row.old.equal_error_rate, row.new.equal_error_rate) for row in own], axis=0)
    if after > before:
        found.append(f"its equal error rate against {FORGERIES[main]} is higher: {after:.1%} against {before:.1%}")
    return found


def _main_forgeries(margins: Margins) -> str | None:
    """Those by which a model is better or worse for a site. Generated signers cannot say that."""
    return next((name for name in (SYNTHETIC, "skilled", "random") if name in margins), None)


def _with_reserve(name: str, shift: Shift, room: Shift | None) -> float:
    """As many standard errors clear of more false accepts as of more false rejects, which begin at `room`."""
    if not _is_measured(name, shift):
        return shift.estimate
    needed = shift.estimate + (SYNTHETIC_RESERVE if name == SYNTHETIC else 0)
    even = (-room.estimate - needed) / (shift.standard_error + room.standard_error + 1e-12) if room else np.inf
    return needed + float(np.clip(even, *RESERVES)) * shift.standard_error


def _is_measured(name: str, shift: Shift) -> bool:
    """The real forgeries of a handful of signers only count as they fell. Synthetic ones then carry the burden."""
    return name not in ("skilled", "imitative") or shift.signers >= FEWEST_FORGED_SIGNERS


def _spread(margins: Margins) -> float:
    return float(margins[GENERATED]["score"].std()) + 1e-12 if GENERATED in margins else 1.0


def _with_references(margins: Margins, count: int) -> Margins:
    own = {name: trials[trials["references"] == count] for name, trials in margins.items()}
    return {name: trials for name, trials in own.items() if (trials["kind"] != GENUINE).any()}
