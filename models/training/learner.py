"""What a method supplies to the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mmsign.formats.signature import Sensor
from mmsign.models.evaluation.trials import Signer
from mmsign.models.training.settings import Training
from mmsign.models.training.tasks import SampleIndex
from mmsign.models.verifier import Arrays, Verifier
from mmsign.operators.features import Features


@dataclass
class Learner(ABC):
    """Signers come in groups, and each step draws from every group by the seed, the step and the group's number.

    A worker holds some of the groups, so the sum of the workers' gradients is the same however many there are.
    """

    training: Training
    sensor: Sensor
    groups: Mapping[int, Sequence[Signer]]
    device: torch.device
    start: Arrays | None = None
    """Weights to go on from."""
    needs_forgeries: ClassVar[bool] = False
    """Whether steps without any would spoil trained weights. None are then taken."""

    def __post_init__(self) -> None:
        self.sizes = self.training.verifier_class.checked_sizes(dict(self.training.sizes))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.training.seed)
            self.module = self.new_module()
        if self.start:
            self.module.load_state_dict({name: torch.tensor(self.start[name]) for name in self.module.state_dict()})
        self.module.to(self.device)
        self.parameters = {name: values for name, values in self.module.named_parameters() if values.requires_grad}
        self.hold(self.groups)

    def hold(self, groups: Mapping[int, Sequence[Signer]]) -> None:
        """Takes the signers that the next steps draw from, in place of the earlier ones."""
        self.groups = groups
        self.indexes: dict[int, SampleIndex] = {}
        self.inputs: list[Any] = []
        """Of every group's signatures, in the rows that the indexes give."""
        shared: dict[int, SampleIndex] = {}  # With few signers, several groups are given the same list.
        for group, signers in self.groups.items():
            if id(signers) not in shared:
                index = SampleIndex(sorted(signers, key=lambda signer: signer.name), first=len(self.inputs))
                self.inputs += [self.model_input(sample.features) for sample in index.samples]
                shared[id(signers)] = index
            self.indexes[group] = shared[id(signers)]

    @abstractmethod
    def new_module(self) -> nn.Module:
        """With fresh weights, of `self.sizes`."""

    @abstractmethod
    def model_input(self, features: Features) -> Any: ...

    @abstractmethod
    def gradient(self, step: int) -> tuple[Tensor, Sequence[Tensor]]:
        """The loss and its gradient for each parameter, both summed over this worker's groups."""

    @staticmethod
    def completed(verifier: Verifier, start: Arrays | None, signers: Sequence[Signer]) -> Arrays:
        """The verifier's weights so far, with whatever else it needs beside those learned by gradient."""
        return verifier.weights

    def differentiated(self, loss: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        return loss.detach(), torch.autograd.grad(loss, list(self.parameters.values()), materialize_grads=True)

    def tensor(self, array: NDArray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def random(self, step: int, group: int) -> np.random.Generator:
        return np.random.default_rng([self.training.seed, step, group])

    def arrays(self) -> Arrays:
        """The module's state, as the method's verifier takes it."""
        return {name: values.cpu().numpy().copy() for name, values in self.module.state_dict().items()}
