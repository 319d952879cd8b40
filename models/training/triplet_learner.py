"""Triplet loss with semi-hard negatives. They are mined inside the batch, so a step costs the same to the end."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mmsign.models.evaluation.trials import GENUINE, IMITATIVE, SKILLED
from mmsign.models.training.cuda_graph import Replayed
from mmsign.models.training.learner import Learner, Weights
from mmsign.models.training.tasks import SampleIndex
from mmsign.models.verifiers.paper_inputs import pen_sample
from mmsign.models.verifiers.triplet import embed, fresh_network
from mmsign.operators.features import Features

MARGIN = 0.25
MOST_SIGNERS = 32
GENUINE_EACH, FORGED_EACH = 4, 2
FORGED = -1


def semi_hard_loss(embeddings: Tensor, authors: Tensor, rows: Tensor) -> Tensor:
    """The mean loss over triplets whose negative is farther than the positive, but by less than the margin.

    Forgeries have no author and serve only as negatives. Equal `rows` are one signature, and no pair.
    """
    distances = (2 - 2 * embeddings @ embeddings.T).clamp(min=0)
    same = (authors[:, None] == authors) & (authors != FORGED)[:, None]
    positive, negative = same & (rows[:, None] != rows), ~same & (authors != FORGED)[:, None]
    shortfall = distances[:, :, None] - distances[:, None, :] + MARGIN
    semi_hard = positive[:, :, None] & negative[:, None, :] & (shortfall > 0) & (shortfall < MARGIN)
    return (shortfall * semi_hard).sum() / semi_hard.sum().clamp(min=1)


class TripletLearner(Learner):
    learning_rate = 3e-3

    def fresh_weights(self, generator: torch.Generator) -> Weights:
        return fresh_network(generator)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.samples = self.tensor(np.stack(self.inputs))
        self._replayed = Replayed(self._triplet_gradient, self.device)

    def model_input(self, features: Features) -> np.ndarray:
        return pen_sample(features)

    def gradient(self, step: int) -> tuple[Tensor, Sequence[Tensor]]:
        return self._replayed(*(_draw(bank, self.random(step, group)) for group, bank in self.banks.items()))

    def _triplet_gradient(self, *batches: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        losses = [semi_hard_loss(embed(self.weights, self.samples[batch[0]]), batch[1], batch[0]) for batch in batches]
        loss = torch.stack(losses).sum()
        return loss.detach(), torch.autograd.grad(loss, list(self.weights.values()))


def _draw(bank: SampleIndex, random: np.random.Generator) -> np.ndarray:
    """[rows or authors, slot], with the same number of slots at every step."""
    has_forgeries = any(len(rows[SKILLED]) + len(rows[IMITATIVE]) for rows in bank.rows)
    rows, authors = [], []
    for signer in random.choice(bank.eligible, min(len(bank.eligible), MOST_SIGNERS), replace=False):
        forged = random.permutation(np.concatenate(bank.rows[signer][SKILLED:]))[:FORGED_EACH]
        count = GENUINE_EACH + FORGED_EACH * has_forgeries - len(forged)
        rows += [np.resize(random.permutation(bank.rows[signer][GENUINE]), count), forged]
        authors += [signer] * count + [FORGED] * len(forged)
    return np.stack([np.concatenate(rows), authors])
