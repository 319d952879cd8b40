"""Meta-training (Algorithm 2), with all of a step's tasks in one batch."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import grad, vmap

from mmsign.models.evaluation.trials import Signer
from mmsign.models.training.augmentation import augment, draw_choices
from mmsign.models.training.cuda_graph import Replayed
from mmsign.models.training.learner import Learner
from mmsign.models.training.tasks import draw_tasks
from mmsign.models.verifier import Arrays, Verifier
from mmsign.models.verifiers.maml import COHORT, Parameters, cross_entropy, inner_loop
from mmsign.models.verifiers.paper_inputs import map_canvas
from mmsign.models.verifiers.transformer import Transformer
from mmsign.operators.features import Features
from mmsign.operators.simulation.devices import cohort

INNER_STEPS = 2
COHORT_SIZE = 16
SUPPORT, QUERY = range(2)


def task_loss(module: nn.Module, canvases: Tensor, signed_weights: Tensor, variant: str) -> Tensor:
    """One task's term of equation 15. Both tensors hold the support set, then the query set."""
    start: Parameters = dict(module.named_parameters())
    if variant == "transfer":
        return cross_entropy(start, module, canvases.flatten(0, 1), signed_weights.flatten() / 2)

    def support_gradient(parameters: Parameters) -> Parameters:
        if variant == "first-order":
            parameters = {name: values.detach() for name, values in parameters.items()}
        return grad(cross_entropy)(parameters, module, canvases[SUPPORT], signed_weights[SUPPORT])

    path = list(inner_loop(start, support_gradient, INNER_STEPS))
    judged = path if variant == "multi-step" else path[-1:]
    return torch.stack([cross_entropy(one, module, canvases[QUERY], signed_weights[QUERY]) for one in judged]).mean()


class MamlLearner(Learner):
    def hold(self, groups: Mapping[int, Sequence[Signer]]) -> None:
        super().hold(groups)
        self.canvases = self.tensor(np.stack(self.inputs))
        self._replayed = Replayed(self._meta_gradient, self.device)

    def new_module(self) -> nn.Module:
        return Transformer(**self.sizes)

    def model_input(self, features: Features) -> NDArray[np.float32]:
        return map_canvas(features)

    @staticmethod
    def completed(verifier: Verifier, start: Arrays | None, signers: Sequence[Signer]) -> Arrays:
        canvases = [map_canvas(features) for features in cohort(verifier.sensor, COHORT_SIZE)]
        return verifier.weights | {COHORT: np.stack(canvases)}

    def gradient(self, step: int) -> tuple[Tensor, Sequence[Tensor]]:
        return self._replayed(*self.draw(step))

    def draw(self, step: int) -> list[np.ndarray]:
        """Rows, signed weights and augmentation choices for every task of a step."""
        training, drawn = self.training, []
        kinds = "skilled" if training.variant == "transfer" else "mixed" if training.random_tasks else "apart"
        for group, index in self.indexes.items():
            tasks = draw_tasks(index, training.tasks, random := self.random(step, group), kinds=kinds)
            drawn.append((*tasks, draw_choices(random, tasks.rows.shape, training.augmentations)))
        return [np.concatenate(parts) for parts in zip(*drawn)]

    def _meta_gradient(self, rows: Tensor, signed_weights: Tensor, choices: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        each_task = vmap(partial(task_loss, self.module, variant=self.training.variant))
        losses = each_task(augment(self.canvases[rows], choices), signed_weights)
        return self.differentiated(losses.sum() / self.training.tasks)
