"""Trains the triplet network as any other, but from generated signers on, and with every signature varied."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from mmsign.models.training.network_learner import FORGED_EACH, GENUINE_EACH, NetworkLearner, draw_batch
from mmsign.models.training.pen_augmentation import augment, draw_choices
from mmsign.models.training.pretraining import Pretraining
from mmsign.models.verifiers.network import Batch
from mmsign.models.verifiers.revision import check_trainable


class TripletLearner(NetworkLearner):
    def __post_init__(self) -> None:
        check_trainable(self.start)
        super().__post_init__()
        self._pretraining = Pretraining(self, GENUINE_EACH, FORGED_EACH)

    def draw(self, step: int, group: int, random: np.random.Generator) -> Sequence[NDArray]:
        samples, signers, is_genuine, rows = draw_batch(*self._pretraining.source(step, group, random), random)
        return samples, signers, is_genuine, rows, *draw_choices(random, signers)

    def batch(self, *drawn: Tensor) -> Batch:
        samples, signers, is_genuine, rows, *choices = drawn
        return Batch(augment(samples, *choices), signers, is_genuine, rows)
