"""Turns a verifier's raw scores into log-likelihood ratios, and sets the threshold by a false-accept rate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.models.evaluation.trials import GENUINE, IMITATIVE, RANDOM, RETIMED, SKILLED, Trials, ranked

FALSE_ACCEPT_RATE, LOWEST_RATE = 0.02, 0.001
CALIBRATED_REFERENCES = (1, 2, 3, 5, 10)
RANDOM_SHARE = 0.05
"""Other people's signatures may pass at only this share of the rate allowed to forgeries."""
IMITATIVE_FACTOR = 4
"""Forgers who copy the timing too may pass at no more than this multiple of it."""
FEWEST_FORGED_SIGNERS = 10
FEWEST_EXPECTED_ACCEPTS = 4
"""A rate is only measurable with enough forgeries for this many to pass at it."""
CONFIDENCE = 0.8
"""The threshold meets its rate in this share of resamplings of the signers, since it must hold on others."""
CHECKED = "; checked on "


@dataclass(frozen=True)
class Level:
    references: int
    slope: float
    offset: float
    threshold: float
    false_rejects: float
    """On the signers it was set on."""


@dataclass(frozen=True)
class Calibration:
    levels: tuple[Level, ...]
    false_accept_rate: float
    basis: str
    """What the figures rest on, in words for a verdict."""

    @property
    def most_references(self) -> int:
        return self.levels[-1].references

    def level(self, references: int) -> Level:
        """Between calibrated counts, the raw score's threshold and scale are interpolated."""
        counts = [level.references for level in self.levels]
        rows = [(level.slope, level.offset, level.threshold, level.false_rejects) for level in self.levels]
        return Level(references, *(float(np.interp(references, counts, column)) for column in zip(*rows)))

    def apply(self, raw: NDArray[np.float64], references: int) -> NDArray[np.float64]:
        level = self.level(references)
        return raw * level.slope + level.offset


def check_rate(false_accept_rate: float) -> None:
    if not LOWEST_RATE <= false_accept_rate < 0.5:
        raise InputError("bad_rate", f"the false-accept rate is from {LOWEST_RATE} to 0.5, not {false_accept_rate:g}")


def rate_is_measurable(forgeries_by_signer: Sequence[int], false_accept_rate: float) -> bool:
    return (
        sum(map(bool, forgeries_by_signer)) >= FEWEST_FORGED_SIGNERS
        and sum(forgeries_by_signer) * false_accept_rate >= FEWEST_EXPECTED_ACCEPTS
    )


def enough_forgeries(trials: Trials, false_accept_rate: float) -> bool:
    forgeries = np.unique(trials[trials["kind"] == SKILLED][["signer", "number"]])
    return rate_is_measurable(np.bincount(forgeries["signer"]).tolist(), false_accept_rate)


def fit_calibration(
    trials: Trials, false_accept_rate: float, basis: str, prior: Calibration | None = None, only_tighten: bool = False
) -> Calibration:
    """From raw-score trials. With too few skilled forgeries, the `prior` is kept and can only be tightened."""
    from sklearn.linear_model import LogisticRegression

    levels, refitted = {}, False
    tried = set(trials["references"].tolist())
    for count in sorted(tried | {level.references for level in (prior.levels if prior else ())}):
        own = trials[trials["references"] == count]
        if enough_forgeries(own, false_accept_rate) and not (prior and only_tighten):
            fitted = own[np.isin(own["kind"], (GENUINE, SKILLED, IMITATIVE))]
            line = LogisticRegression(class_weight="balanced").fit(fitted["score"][:, None], fitted["kind"] == GENUINE)
            # A verifier no better than chance must not be turned upside down.
            level = Level(count, max(float(line.coef_[0, 0]), 1e-3), float(line.intercept_[0]), -np.inf, 0)
            refitted = True
        elif prior:
            level = prior.level(count)
        else:
            continue
        levels[count] = _tightened(level, own, false_accept_rate)
    if not levels:
        raise InputError("too_few_forgeries", "there are too few skilled forgeries to set a threshold")
    if prior and not refitted:
        basis = f"{prior.basis.partition(CHECKED)[0]}{CHECKED}{basis}, which could only tighten it"
        false_accept_rate = min(prior.false_accept_rate, false_accept_rate if only_tighten else 1)
    elif prior and len(levels) > len(tried):
        basis = f"{basis}; for more references than those have, {prior.basis}"
    return Calibration(tuple(levels.values()), false_accept_rate, basis)


def no_looser_than(new: Calibration, new_trials: Trials, old: Calibration, old_trials: Trials) -> Calibration:
    """Raises a new model's thresholds to where the old ones stand among the same trials' scores.

    It then accepts no more of each kind of forgery. Nor does it accept more of all the signatures together, since a
    few forgeries say little about a threshold that hardly any of them reach.
    """
    levels = []
    for level in new.levels:
        count, threshold = level.references, level.threshold
        own, old_threshold = new_trials["references"] == count, old.level(count).threshold
        now, before = new.apply(new_trials["score"][own], count), old.apply(old_trials["score"][own], count)
        kinds = new_trials["kind"][own]
        for chosen in (kinds == SKILLED, kinds == IMITATIVE, kinds == RETIMED, kinds != RANDOM):
            if chosen.any():
                ranked_before = np.sort(before[chosen])
                shift = np.interp(old_threshold, ranked_before, np.sort(now[chosen]) - ranked_before)
                threshold = max(threshold, old_threshold + float(shift))
        levels.append(replace(level, threshold=threshold))
    return replace(new, levels=tuple(levels))


def _tightened(level: Level, raw: Trials, false_accept_rate: float) -> Level:
    trials = raw.copy()
    trials["score"] = raw["score"] * level.slope + level.offset
    threshold = level.threshold
    # The first K references are the real case, and random draws are many more; each must meet the rate.
    for own in (trials[trials["draw"] == 0], trials[trials["draw"] > 0]):
        for kind, factor in ((SKILLED, 1), (IMITATIVE, IMITATIVE_FACTOR), (RANDOM, RANDOM_SHARE), (RETIMED, 1)):
            if found := ranked(own, kind):
                (scores, chosen), rate = found, min(factor * false_accept_rate, 0.5)
                needed = [curve.threshold_for(rate) for curve in scores.resampled(chosen["signer"], rounds=50)]
                threshold = max(threshold, float(np.quantile(needed, CONFIDENCE, method="higher")))
    genuine = trials["score"][(trials["kind"] == GENUINE) & (trials["draw"] == 0)]
    false_rejects = float(np.mean(genuine < threshold)) if len(genuine) else level.false_rejects
    return replace(level, threshold=threshold, false_rejects=false_rejects)
