"""Starts a run on generated signers, and hands it over to the real ones, whom a network alone would learn by heart."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.signature import Sensor
from mmsign.models.evaluation.trials import Signer, group_by_signer
from mmsign.models.training.learner import Learner
from mmsign.models.training.tasks import SampleIndex
from mmsign.operators.simulation.devices import usable_features
from mmsign.operators.simulation.signers import Generated

FIRST_SEED = 910
"""Of the first group's generated signers. The cohort's and the thresholds' have lower ones."""
STEPS_A_SIGNATURE, MOST_SIGNATURES = 3, 600
"""For each group. Generating them then takes a fixed share of a run's time, however short that is."""
FEWEST_SIGNERS = 6
"""A run too short for so many in each group takes none."""
GROUPS_KEPT = 8
"""Folds and variants in one process share their generated signers."""
Source = tuple[SampleIndex, Sequence[NDArray[np.float32]]]
"""Signers, and the module's input for each row of their index."""


class Pretraining:
    def __init__(self, learner: Learner, genuine: int, forged: int) -> None:
        """Each generated signer has so many signatures. A run that goes on from trained weights needs none."""
        self._learner, self._genuine, self._forged = learner, genuine, forged
        signatures = min(learner.training.total_steps // STEPS_A_SIGNATURE, MOST_SIGNATURES)
        self._signers = 0 if learner.start else signatures // (genuine + forged)
        self._generated: dict[int, Source] = {}

    def source(self, step: int, group: int, random: np.random.Generator) -> Source:
        """What a group draws from in a step. The chance that it is the real signers rises evenly through the run."""
        learner = self._learner
        if self._signers < FEWEST_SIGNERS or random.random() < step / learner.training.total_steps:
            return learner.indexes[group], learner.inputs
        if group not in self._generated:
            index = SampleIndex(
                _generate(learner.sensor, FIRST_SEED + group, self._signers, self._genuine, self._forged)
            )
            self._generated[group] = index, [learner.model_input(sample.features) for sample in index.samples]
        return self._generated[group]


@lru_cache(maxsize=GROUPS_KEPT)
def _generate(sensor: Sensor, seed: int, signers: int, genuine: int, forged: int) -> list[Signer]:
    """Every other signer's forgers are imitative."""
    signatures = [
        Generated(seed, signer, label, number)
        for signer in range(signers)
        for label, count in (("genuine", genuine), ("imitative" if signer % 2 else "skilled", forged))
        for number in range(count)
    ]
    return group_by_signer((one.labels(place), usable_features(one, sensor)) for place, one in enumerate(signatures))
