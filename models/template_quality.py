"""How well a signer's references vouch for each other under a model, which foretells their false rejects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mmsign.models.model import Model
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

    @property
    def grade(self) -> Grade:
        if self.margin is None:
            return "unknown"
        return "good" if self.margin >= GOOD_MARGIN else "fair" if self.margin >= FAIR_MARGIN else "weak"

    @property
    def add_signature(self) -> bool:
        return self.references < (ADVISED_REFERENCES if self.grade == "good" else MOST_ADVISED)

    @property
    def advice(self) -> str:
        if (missing := ADVISED_REFERENCES - self.references) > 0:
            return f"add {missing} more signature{'s' if missing > 1 else ''}"
        if self.add_signature:
            return "the references vary; add a signature on another day"
        if self.grade == "weak":
            return "the references vary too much for more to help; enrol anew with a more practised signature"
        return "no more signatures are needed"


def template_quality(model: Model, references: Sequence[Features], threshold_shift: float = 0) -> TemplateQuality:
    """`references` are genuine, oldest first, and of the model's recipe."""
    if len(references) < FEWEST_TO_GRADE:
        return TemplateQuality(len(references), None)
    prepared, margins = [model.prepare(one) for one in references[-MOST_ADVISED:]], []
    for fold in range(min(FOLDS, len(prepared))):
        template = model.enrol([one for at, one in enumerate(prepared) if at % FOLDS != fold])
        decisions = [model.decide(template, one) for one in prepared[fold::FOLDS]]
        margins += [decision.score - decision.threshold - threshold_shift for decision in decisions]
    return TemplateQuality(len(references), float(np.log(len(margins)) - np.logaddexp.reduce(-np.array(margins))))
