"""What a method supplies to the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmsign.formats.signature import Sensor
from mmsign.models.evaluation.trials import Signer
from mmsign.models.training.settings import Training
from mmsign.models.training.tasks import SampleIndex
from mmsign.models.verifier import Arrays
from mmsign.operators.features import Features

Weights = dict[str, Tensor]


@dataclass
class Learner(ABC):
    """Signers come in fixed groups, and each step draws from every group by the seed, the step and the group's number.

    A worker holds some of the groups, so the sum of the workers' gradients is the same however many there are.
    """

    training: Training
    sensor: Sensor
    groups: Mapping[int, Sequence[Signer]]
    device: torch.device
    start: Arrays | None = None
    """Weights to go on from."""

    learning_rate: ClassVar[float]

    def __post_init__(self) -> None:
        fresh = self.fresh_weights(torch.Generator().manual_seed(self.training.seed))
        chosen = {name: torch.tensor(self.start[name]) for name in fresh} if self.start else fresh
        self.weights = {name: values.to(self.device).requires_grad_() for name, values in chosen.items()}
        self.banks: dict[int, SampleIndex] = {}
        self.inputs: list[NDArray[np.float32]] = []
        for group, signers in self.groups.items():
            self.banks[group] = SampleIndex(sorted(signers, key=lambda signer: signer.name), first=len(self.inputs))
            self.inputs += [self.model_input(sample.features) for sample in self.banks[group].samples]

    @abstractmethod
    def fresh_weights(self, generator: torch.Generator) -> Weights: ...

    @abstractmethod
    def model_input(self, features: Features) -> NDArray[np.float32]: ...

    @abstractmethod
    def gradient(self, step: int) -> tuple[Tensor, Sequence[Tensor]]:
        """The loss and its gradient for each weight, both summed over this worker's groups."""

    @staticmethod
    def completed(sensor: Sensor, weights: Arrays, start: Arrays | None, signers: Sequence[Signer]) -> Arrays:
        """Adds what the verifier needs beside the weights learned by gradient."""
        return weights

    def tensor(self, array: NDArray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def random(self, step: int, group: int) -> np.random.Generator:
        return np.random.default_rng([self.training.seed, step, group])

    def arrays(self) -> Arrays:
        """The weights as the method's verifier takes them."""
        return {name: values.detach().cpu().numpy().copy() for name, values in self.weights.items()}


def dense(generator: torch.Generator, inputs: int, outputs: int, gain: float = 1.0) -> Tensor:
    return torch.randn(inputs, outputs, generator=generator) * (gain / inputs) ** 0.5
