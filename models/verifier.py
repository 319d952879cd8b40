"""The one interface that evaluation, the command line and the service all go through."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.signature import Sensor
from mmsign.operators.features import Features

Arrays = dict[str, NDArray]
"""Weights and templates are named arrays, so that safetensors can keep them."""
Prepared = NDArray[np.float32]


class Verifier(ABC):
    method: ClassVar[str]
    learns_from_forgeries: ClassVar[bool] = False

    def __init__(self, sensor: Sensor, weights: Arrays) -> None:
        self.sensor, self.weights = sensor, weights

    @abstractmethod
    def prepare(self, features: Features) -> Prepared:
        """The work that depends on one signature alone, so that it is done once."""

    @abstractmethod
    def enrol(self, references: Sequence[Prepared], forgeries: Sequence[Prepared] = ()) -> Arrays:
        """One signer's template."""

    @abstractmethod
    def score(self, template: Arrays, questioned: Sequence[Prepared]) -> NDArray[np.float64]:
        """Uncalibrated; higher is more genuine."""

    def remembering(self) -> AbstractContextManager[None]:
        """Within this, the same signatures come back in many draws, and work on them may be kept."""
        return nullcontext()
