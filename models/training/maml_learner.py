"""Meta-training (Algorithm 2), with all of a step's tasks in one batch."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.func import vmap

from mmsign.formats.signature import Sensor
from mmsign.models.evaluation.trials import Signer
from mmsign.models.training.augmentation import augment, draw_choices
from mmsign.models.training.cuda_graph import Replayed
from mmsign.models.training.learner import Learner, Weights
from mmsign.models.training.tasks import draw_tasks
from mmsign.models.verifier import Arrays
from mmsign.models.verifiers.maml import COHORT, INNER_STEPS, adaptation, cross_entropy
from mmsign.models.verifiers.paper_inputs import map_canvas
from mmsign.models.verifiers.transformer import fresh_transformer
from mmsign.operators.features import Features
from mmsign.operators.simulation.devices import cohort

COHORT_SIZE = 16


def task_loss(weights: Weights, canvases: Tensor, shares: Tensor, variant: str) -> Tensor:
    """One task's term of equation 15. Both tensors hold the support set, then the query set."""
    if variant == "transfer":
        return cross_entropy(weights, canvases.flatten(0, 1), shares.flatten() / 2)
    path = list(adaptation(weights, canvases[0], shares[0], INNER_STEPS, first_order=variant == "first-order"))
    judged = path if variant == "multi-step" else path[-1:]
    return torch.stack([cross_entropy(adapted, canvases[1], shares[1]) for adapted in judged]).mean()


class MamlLearner(Learner):
    learning_rate = 2e-3

    def fresh_weights(self, generator: torch.Generator) -> Weights:
        return fresh_transformer(generator)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.canvases = self.tensor(np.stack(self.inputs))
        self._replayed = Replayed(self._meta_gradient, self.device)

    def model_input(self, features: Features) -> np.ndarray:
        return map_canvas(features)

    @staticmethod
    def completed(sensor: Sensor, weights: Arrays, start: Arrays | None, signers: Sequence[Signer]) -> Arrays:
        return weights | {COHORT: np.stack([map_canvas(features) for features in cohort(sensor, COHORT_SIZE)])}

    def gradient(self, step: int) -> tuple[Tensor, Sequence[Tensor]]:
        return self._replayed(*self.draw(step))

    def draw(self, step: int) -> list[np.ndarray]:
        """Rows, shares and augmentation choices for every task of a step."""
        training, drawn = self.training, []
        kinds = "skilled" if training.variant == "transfer" else "mixed" if training.random_tasks else "apart"
        for group, bank in self.banks.items():
            tasks = draw_tasks(bank, training.tasks, random := self.random(step, group), kinds=kinds)
            drawn.append((*tasks, draw_choices(random, tasks.rows.shape, training.augmentations)))
        return [np.concatenate(parts) for parts in zip(*drawn)]

    def _meta_gradient(self, rows: Tensor, shares: Tensor, choices: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        each = vmap(partial(task_loss, variant=self.training.variant), in_dims=(None, 0, 0))
        loss = each(self.weights, augment(self.canvases[rows], choices), shares).sum() / self.training.tasks
        return loss.detach(), torch.autograd.grad(loss, list(self.weights.values()))
