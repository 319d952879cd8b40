"""Judges against more references than a model was calibrated for.

The nearest of many references is nearer to a forgery too, so a threshold set for ten is too loose for twenty. The
references are therefore cut into groups of the calibrated size, and the groups' scores are averaged.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import NDArray

from mmsign.models.verifier import Arrays, Prepared, Verifier
from mmsign.operators.features import Features


class GroupedVerifier(Verifier):
    def __init__(self, verifier: Verifier, group_size: int) -> None:
        super().__init__(verifier.sensor, {})
        self._verifier, self._group_size = verifier, group_size

    def prepare(self, features: Features) -> Prepared:
        return self._verifier.prepare(features)

    def enrol(self, references: Sequence[Prepared], forgeries: Sequence[Prepared] = ()) -> Arrays:
        """Each group is a run of consecutive references. Runs overlap where that is needed to fill them."""
        size = min(self._group_size, len(references))
        starts = np.linspace(0, len(references) - size, math.ceil(len(references) / size)).round().astype(int)
        return {
            f"{group}/{name}": np.asarray(values)
            for group, start in enumerate(starts)
            for name, values in self._verifier.enrol(references[start : start + size], forgeries).items()
        }

    def score(self, template: Arrays, questioned: Sequence[Prepared]) -> NDArray[np.float64]:
        groups: dict[str, Arrays] = defaultdict(dict)
        for key, values in template.items():
            group, _, name = key.partition("/")
            groups[group][name] = values
        return np.mean([self._verifier.score(groups[group], questioned) for group in sorted(groups)], axis=0)

    def remembering(self) -> AbstractContextManager[None]:
        return self._verifier.remembering()
