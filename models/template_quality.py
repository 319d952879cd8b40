"""How well a signer's references vouch for each other under a model, which foretells their false rejects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mmsign.models.model import Model
from mmsign.models.places import group_by_place, place_of
from mmsign.operators.features import Features

Grade = Literal["unknown", "weak", "fair", "good"]
FEWEST_TO_GRADE, ADVISED_REFERENCES = 3, 5
MOST_ADVISED = 10
"""Thresholds are calibrated up to here. Only the latest so many are graded, which also bounds the cost."""
FOLDS = 5
FAIR_MARGIN, GOOD_MARGIN = 1.0, 3.0
"""In log-likelihood ratio, so that they mean the same for every method."""


@dataclass(frozen=True)
class TemplateQuality:
    references: int
    margin: float | None
    """By how much a reference clears the threshold when judged by the others: a mean that leans to the worst."""
    places: tuple[int, ...] = ()
    """How many were signed in each place before the radar, the most first. The margin is that place's."""

    @property
    def _is_scattered(self) -> bool:
        return len(self.places) > 1 and min(self.places) < ADVISED_REFERENCES

    @property
    def grade(self) -> Grade:
        if self.margin is None:
            return "unknown"
        return "good" if self.margin >= GOOD_MARGIN else "fair" if self.margin >= FAIR_MARGIN else "weak"

    @property
    def add_signature(self) -> bool:
        return self._is_scattered or self.references < (ADVISED_REFERENCES if self.grade == "good" else MOST_ADVISED)

    @property
    def advice(self) -> str:
        if self._is_scattered:
            counts = " + ".join(map(str, self.places))
            return (
                f"the references were signed in {len(self.places)} places before the radar ({counts}), and count only "
                f"in their own; add signatures until each place in use has {ADVISED_REFERENCES}"
            )
        if (missing := ADVISED_REFERENCES - self.references) > 0:
            return f"add {missing} more signature{'s' if missing > 1 else ''}"
        if self.add_signature:
            return "the references vary; add a signature on another day"
        if self.grade == "weak":
            return "the references vary too much for more to help; enrol anew with a more practised signature"
        return "no more signatures are needed"


def template_quality(model: Model, references: Sequence[Features], threshold_shift: float = 0) -> TemplateQuality:
    """`references` are genuine, oldest first, and of the model's recipe."""
    groups = group_by_place([place_of(one) for one in references])
    places = tuple(map(len, groups))
    if places[0] < FEWEST_TO_GRADE:
        return TemplateQuality(len(references), None, places)
    # They are of one place, though a few of them alone might put it elsewhere.
    prepared, margins = [model.prepare(replace(references[at], placement=None)) for at in groups[0][-MOST_ADVISED:]], []
    for fold in range(min(FOLDS, len(prepared))):
        template = model.enrol([one for at, one in enumerate(prepared) if at % FOLDS != fold])
        decisions = [model.decide(template, one) for one in prepared[fold::FOLDS]]
        margins += [decision.score - decision.threshold - threshold_shift for decision in decisions]
    margin = float(np.log(len(margins)) - np.logaddexp.reduce(-np.array(margins)))
    return TemplateQuality(len(references), margin, places)
