"""Trains any `NetworkVerifier` by its own loss, on batches of a few signatures from each of many signers."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mmsign.formats.errors import InputError
from mmsign.models.evaluation.trials import GENUINE, Signer
from mmsign.models.training.cuda_graph import Replayed
from mmsign.models.training.learner import Learner
from mmsign.models.training.tasks import SampleIndex
from mmsign.models.verifiers.network import Batch, NetworkVerifier
from mmsign.operators.features import Features

SIGNERS_A_BATCH = 6
"""From each group."""
GENUINE_EACH, FORGED_EACH = 4, 2


class NetworkLearner(Learner):
    def __post_init__(self) -> None:
        self._method = cast(type[NetworkVerifier], self.training.verifier_class)
        super().__post_init__()
        self._replayed = Replayed(self._gradient, self.device)

    def hold(self, groups: Mapping[int, Sequence[Signer]]) -> None:
        super().hold(groups)
        if len(shapes := {one.shape for one in self.inputs}) > 1:
            first, second, *_ = sorted(shapes)
            raise InputError("bad_plugin", f"model_input must give one shape, and gave {first} and {second}")

    def new_module(self) -> nn.Module:
        return self._method.new_module(self.sensor, self.sizes)

    def model_input(self, features: Features) -> NDArray[np.float32]:
        return self._method.model_input(features)

    def gradient(self, step: int) -> tuple[Tensor, Sequence[Tensor]]:
        randoms = {group: self.random(step, group) for group in self.indexes}
        drawn = [np.stack(parts) for parts in zip(*(self.draw(step, *one) for one in randoms.items()))]
        if self._method.replays_as_graph:
            return self._replayed(*drawn)
        seeds = [int(random.integers(2**62)) for random in randoms.values()]
        return self._gradient(*map(self.tensor, drawn), seeds=seeds)

    def draw(self, step: int, group: int, random: np.random.Generator) -> Sequence[NDArray]:
        """One group's arrays, which `batch` gets on the device. Their shapes never change."""
        return draw_batch(self.indexes[group], self.inputs, random)

    def batch(self, *drawn: Tensor) -> Batch:
        return Batch(*drawn)

    def _gradient(self, *drawn: Tensor, seeds: Sequence[int] = ()) -> tuple[Tensor, Sequence[Tensor]]:
        """Dropout follows each group's seed, and buffers such as BatchNorm's follow the first group alone.

        So neither depends on how many workers share the groups.
        """
        losses, buffers = [], []
        for number, own in enumerate(zip(*drawn)):
            if seeds:
                torch.manual_seed(seeds[number])
            losses.append(self._method.loss(self.module, self.batch(*own)))
            if not number:
                buffers = [buffer.clone() for buffer in self.module.buffers()]
        found = self.differentiated(torch.stack(losses).sum())
        for buffer, kept in zip(self.module.buffers(), buffers):
            buffer.copy_(kept)
        return found


def draw_batch(index: SampleIndex, inputs: Sequence[NDArray], random: np.random.Generator) -> tuple[NDArray, ...]:
    """The fields of a `Batch`. Signers and signatures come twice where there are too few, so its size is fixed."""
    slots = []
    for signer in np.resize(random.permutation(index.eligible), SIGNERS_A_BATCH):
        forged = random.permutation(index.forgeries(signer))[:FORGED_EACH]
        genuine = np.resize(random.permutation(index.rows[signer][GENUINE]), GENUINE_EACH + FORGED_EACH - len(forged))
        slots += [(row, signer, True) for row in genuine] + [(row, signer, False) for row in forged]
    rows, signers, is_genuine = np.array(slots, np.int64).T
    return np.stack([inputs[row] for row in rows], dtype=np.float32), signers, is_genuine.astype(bool), rows
