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
from mmsign.models.training.augmentation import as_another_signer, augment, draw_choices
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
"""Further slots: in each support set for the cohort, and in each query set for the other signers."""
STRANGERS_QUERY_WEIGHT = 0.25
GENUINE_ONLY_SHARE = 0.5
"""Of the tasks enrol with no forgeries, as most signers do."""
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
        self._cohort = cohort_canvases(self.sensor)
        super().__post_init__()
        self._pretraining = Pretraining(self, genuine=6, forged=4)
        self._replayed = Replayed(self._meta_gradient, self.device)

    def new_module(self) -> nn.Module:
        module = Transformer(**self.sizes)
        module.usual_row.data = torch.from_numpy(self._cohort[..., :-1].mean(axis=(0, 1)))
        return module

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
            canvases = np.pad(canvases, [(0, 0), (0, 0), (0, STRANGERS), (0, 0), (0, 0)])
            signed_weights = np.pad(signed_weights, [(0, 0), (0, 0), (0, STRANGERS)])
            for own, weights, reference in zip(canvases, signed_weights, rows[:, SUPPORT, 0]):
                others = np.resize(index.strangers(index.owner(reference), STRANGERS, random), STRANGERS)
                own[QUERY, -STRANGERS:] = [inputs[row] for row in others.tolist()]
                weights[QUERY, SLOTS:] *= 1 - STRANGERS_QUERY_WEIGHT / 0.5
                weights[QUERY, -STRANGERS:] = -STRANGERS_QUERY_WEIGHT / STRANGERS
                self._as_enrolment(own[SUPPORT], weights[SUPPORT], random)
        for own in canvases:
            own[:] = as_another_signer(own, random, training.augmentations)
        return canvases, signed_weights, draw_choices(random, signed_weights.shape, training.augmentations)

    def _as_enrolment(self, canvases: NDArray, signed_weights: NDArray, random: np.random.Generator) -> None:
        """Changes a support set in place: it may lose its forgeries, and the cohort takes every slot after them."""
        shots = int(np.count_nonzero(signed_weights[:SLOTS]))
        forgeries = 0 if random.random() < GENUINE_ONLY_SHARE else shots
        strangers = SLOTS - forgeries + STRANGERS
        canvases[-strangers:] = random.choice(self._cohort, strangers, replace=False)
        signed_weights[np.r_[:shots, SLOTS : len(canvases)]] = ADAPTATION.signed_weights(shots, forgeries, strangers)

    def _meta_gradient(
        self, canvases: Tensor, signed_weights: Tensor, choices: Tensor
    ) -> tuple[Tensor, Sequence[Tensor]]:
        each_task = vmap(partial(task_loss, self.module, variant=self.training.variant))
        losses = each_task(augment(canvases, choices), signed_weights)
        return self.differentiated(losses.sum() / self.training.tasks)
