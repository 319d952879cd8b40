"""A method that is a torch module and a loss. mmsign draws its batches, trains it on Ray, and calibrates it."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mmsign.formats.signature import Sensor
from mmsign.models.verifier import Arrays, Prepared, Verifier
from mmsign.operators.features import Features

if TYPE_CHECKING:
    from mmsign.models.training.learner import Learner


class Batch(NamedTuple):
    """A few genuine signatures and forgeries of each of some signers, on the module's device."""

    inputs: Tensor
    """[signature, ...], each as `model_input` gave it."""
    signers: Tensor
    """[signature]: a number for whom it is, or claims to be."""
    is_genuine: Tensor
    """[signature]."""
    ids: Tensor
    """[signature]: equal where a signer has so few that one was drawn twice."""


class NetworkVerifier(Verifier):
    """As it stands, the module gives embeddings, and a signature scores by its distance from the references'.

    For anything else, override `prepare`, `enrol` and `score`, and use `self.module` there.
    """

    default_steps = 1000
    replays_as_graph: ClassVar[bool] = False
    """Lets a GPU replay a step as one CUDA graph. The loss must then never ask for a tensor's value."""

    @classmethod
    @abstractmethod
    def new_module(cls, sensor: Sensor, sizes: Mapping[str, int]) -> nn.Module:
        """With fresh weights. `sizes` is `default_sizes`, as the training's options changed them."""

    @staticmethod
    @abstractmethod
    def model_input(features: Features) -> NDArray[np.float32]:
        """What the module sees of one signature. It has the same shape for all."""

    @staticmethod
    @abstractmethod
    def loss(module: nn.Module, batch: Batch) -> Tensor:
        """One number, which training makes small."""

    @classmethod
    def learner(cls) -> "type[Learner]":
        from mmsign.models.training.network_learner import NetworkLearner

        return NetworkLearner

    @cached_property
    def module(self) -> nn.Module:
        """With the trained weights, on the CPU."""
        return self._loaded(self.new_module(self.sensor, self.sizes))

    def _loaded(self, module: nn.Module) -> nn.Module:
        module.load_state_dict({name: torch.tensor(values) for name, values in self.weights.items()})
        return module.eval().requires_grad_(False)

    def prepare(self, features: Features) -> Prepared:
        return self._embedded(self.model_input(features))

    def _embedded(self, model_input: NDArray[np.float32]) -> NDArray[np.float32]:
        return self.module(torch.tensor(model_input, dtype=torch.float32)[None])[0].flatten().numpy()

    def enrol(self, references: Sequence[Prepared], forgeries: Sequence[Prepared] = ()) -> Arrays:
        return {"embeddings": np.stack(references)}

    def score(self, template: Arrays, questioned: Sequence[Prepared]) -> NDArray[np.float64]:
        distances = np.linalg.norm(np.stack(questioned)[:, None] - template["embeddings"], axis=2).astype(float)
        return -(distances.mean(axis=1) + distances.min(axis=1)) / 2
