"""Meta-training (Algorithm 2), with all of a step's tasks in one batch."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import grad, vmap

from mmsign.formats.signature import Sensor
from mmsign.models.evaluation.trials import Signer
from mmsign.models.training.augmentation import augment, draw_choices
from mmsign.models.training.cuda_graph import Replayed
from mmsign.models.training.learner import Learner
from mmsign.models.training.pretraining import Pretraining
from mmsign.models.training.tasks import SLOTS, draw_tasks
from mmsign.models.verifier import Arrays, Verifier
from mmsign.models.verifiers.maml import ADAPTATION, COHORT, Parameters, cross_entropy, inner_loop
from mmsign.models.verifiers.paper_inputs import map_canvas
from mmsign.models.verifiers.revision import check_trainable
from mmsign.models.verifiers.transformer import Transformer
from mmsign.operators.features import Features
from mmsign.operators.simulation.devices import cohort

COHORT_SIZE = 32
STRANGERS = 3
"""In each support set, of the cohort, and in each query set, of the other signers."""
STRANGERS_QUERY_WEIGHT = 0.25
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

    path = list(inner_loop(start, support_gradient, ADAPTATION))
    judged = path if variant == "multi-step" else path[-1:]
    return torch.stack([cross_entropy(one, module, canvases[QUERY], signed_weights[QUERY]) for one in judged]).mean()


def cohort_canvases(sensor: Sensor) -> NDArray[np.float32]:
    return np.stack([map_canvas(features) for features in cohort(sensor, COHORT_SIZE)])


class MamlLearner(Learner):
    def __post_init__(self) -> None:
        check_trainable(self.start)
        super().__post_init__()
        self._cohort = cohort_canvases(self.sensor)
        self._pretraining = Pretraining(self, genuine=6, forged=4)
        self._replayed = Replayed(self._meta_gradient, self.device)

    def new_module(self) -> nn.Module:
        return Transformer(**self.sizes)

    def model_input(self, features: Features) -> NDArray[np.float32]:
        return map_canvas(features)

    @staticmethod
    def completed(verifier: Verifier, start: Arrays | None, signers: Sequence[Signer]) -> Arrays:
        return verifier.weights | {COHORT: cohort_canvases(verifier.sensor)}

    def gradient(self, step: int) -> tuple[Tensor, Sequence[Tensor]]:
        return self._replayed(*self.draw(step))

    def draw(self, step: int) -> list[NDArray[np.float32]]:
        """Canvases, signed weights and augmentation choices, as [task, support or query, slot, ...]."""
        return [np.concatenate(parts) for parts in zip(*(self._draw_group(step, group) for group in self.indexes))]

    def _draw_group(self, step: int, group: int) -> tuple[NDArray[np.float32], ...]:
        training, random = self.training, self.random(step, group)
        index, inputs = self._pretraining.source(step, group, random)
        kinds = "skilled" if training.variant == "transfer" else "mixed" if training.random_tasks else "apart"
        rows, signed_weights = draw_tasks(index, training.tasks, random, kinds=kinds)
        canvases = np.array([[[inputs[row] for row in part] for part in task] for task in rows])
        # To one classifier for all signers, a stranger's signature is a genuine one.
        if training.variant != "transfer":
            strangers = []
            for reference in rows[:, SUPPORT, 0]:
                others = np.resize(index.strangers(index.owner(reference), STRANGERS, random), STRANGERS)
                strangers.append(
                    [random.choice(self._cohort, STRANGERS, replace=False), [inputs[row] for row in others.tolist()]]
                )
            canvases, signed_weights = (
                np.concatenate([canvases, np.array(strangers)], axis=2),
                _with_strangers(signed_weights),
            )
        return canvases, signed_weights, draw_choices(random, signed_weights.shape, training.augmentations)

    def _meta_gradient(
        self, canvases: Tensor, signed_weights: Tensor, choices: Tensor
    ) -> tuple[Tensor, Sequence[Tensor]]:
        each_task = vmap(partial(task_loss, self.module, variant=self.training.variant))
        losses = each_task(augment(canvases, choices), signed_weights)
        return self.differentiated(losses.sum() / self.training.tasks)


def _with_strangers(signed_weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """Shares the forgeries' half of the loss with the strangers. In the support set, it does so as enrolment does."""
    genuine, forged = np.split(signed_weights, [SLOTS], axis=-1)
    strangers_weight = np.array([[0.5 - ADAPTATION.forgeries_weight], [STRANGERS_QUERY_WEIGHT]])
    strangers = np.broadcast_to(-strangers_weight / STRANGERS, (len(genuine), 2, STRANGERS))
    return np.concatenate([genuine, forged * (1 - 2 * strangers_weight), strangers], axis=-1, dtype=np.float32)
