"""Trains any `NetworkVerifier` by its own loss, on batches of a few signatures from each of many signers."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mmsign.formats.errors import InputError
from mmsign.models.evaluation.trials import GENUINE, IMITATIVE, SKILLED, Signer
from mmsign.models.training.cuda_graph import Replayed
from mmsign.models.training.learner import Learner
from mmsign.models.training.tasks import SampleIndex
from mmsign.models.verifiers.network import Batch, NetworkVerifier
from mmsign.operators.features import Features

MOST_SIGNERS = 32
GENUINE_EACH, FORGED_EACH = 4, 2


class NetworkLearner(Learner):
    def __post_init__(self) -> None:
        self._method = cast(type[NetworkVerifier], self.training.verifier_class)
        super().__post_init__()

    def hold(self, groups: Mapping[int, Sequence[Signer]]) -> None:
        super().hold(groups)
        if len(shapes := {one.shape for one in self.inputs}) > 1:
            first, second, *_ = sorted(shapes)
            raise InputError("bad_plugin", f"model_input must give one shape, and gave {first} and {second}")
        self._samples = self.tensor(np.stack(self.inputs, dtype=np.float32))
        self._replayed = Replayed(self._gradient, self.device)

    def new_module(self) -> nn.Module:
        return self._method.new_module(self.sensor, self.sizes)

    def model_input(self, features: Features) -> NDArray[np.float32]:
        return self._method.model_input(features)

    def gradient(self, step: int) -> tuple[Tensor, Sequence[Tensor]]:
        randoms = {group: self.random(step, group) for group in self.indexes}
        drawn = {group: draw_batch(index, randoms[group]) for group, index in self.indexes.items()}
        if self._method.replays_as_graph:
            return self._replayed(*drawn.values())
        seeds = [int(random.integers(2**62)) for random in randoms.values()]
        return self._gradient(*map(self.tensor, drawn.values()), seeds=seeds)

    def _gradient(self, *drawn: Tensor, seeds: Sequence[int] = ()) -> tuple[Tensor, Sequence[Tensor]]:
        """Dropout follows each group's seed, and buffers such as BatchNorm's follow the first group alone.

        So neither depends on how many workers share the groups.
        """
        losses, buffers = [], []
        for number, batch in enumerate(drawn):
            if seeds:
                torch.manual_seed(seeds[number])
            losses.append(self._loss(batch))
            if not number:
                buffers = [buffer.clone() for buffer in self.module.buffers()]
        found = self.differentiated(torch.stack(losses).sum())
        for buffer, kept in zip(self.module.buffers(), buffers):
            buffer.copy_(kept)
        return found

    def _loss(self, drawn: Tensor) -> Tensor:
        rows, signers, is_genuine = drawn
        return self._method.loss(self.module, Batch(self._samples[rows], signers, is_genuine.bool(), rows))


def draw_batch(index: SampleIndex, random: np.random.Generator) -> NDArray[np.int64]:
    """The rows, their signers and which are genuine, as [3, slot]. Every step has the same number of slots."""
    has_forgeries = any(len(rows[SKILLED]) + len(rows[IMITATIVE]) for rows in index.rows)
    each = GENUINE_EACH + (FORGED_EACH if has_forgeries else 0)
    slots = []
    for signer in random.choice(index.eligible, min(len(index.eligible), MOST_SIGNERS), replace=False):
        forged = random.permutation(index.forgeries(signer))[:FORGED_EACH]
        genuine = np.resize(random.permutation(index.rows[signer][GENUINE]), each - len(forged))
        slots += [(row, signer, True) for row in genuine] + [(row, signer, False) for row in forged]
    return np.array(slots, np.int64).T.copy()
