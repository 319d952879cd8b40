"""The one interface that evaluation, the command line and the service all go through."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.formats.signature import Sensor
from mmsign.operators.features import FeatureOperator, Features

if TYPE_CHECKING:
    from mmsign.models.training.learner import Learner

Arrays = dict[str, NDArray]
"""Weights and templates are named arrays, so that safetensors can keep them."""
Prepared = Any
"""Whatever a method's `prepare` gives. Only that method looks into it."""
LARGEST_SIZE = 4096


class Verifier(ABC):
    """A method. One that learns from a module and a loss is most easily a `NetworkVerifier`."""

    method: ClassVar[str]
    """The name that its model files hold."""
    operators: ClassVar[tuple[FeatureOperator, ...]] = ()
    """Whose output it needs in `Features.extra`."""
    learns_from_forgeries: ClassVar[bool] = False
    """Whether `enrol` makes use of a signer's known forgeries."""
    default_steps: ClassVar[int] = 0
    """Zero for a method that does not learn."""
    learning_rate: ClassVar[float] = 1e-3
    default_sizes: ClassVar[Mapping[str, int]] = {}
    """What `train --size` can change about its network."""

    def __init__(self, sensor: Sensor, weights: Arrays, sizes: Mapping[str, int] | None = None) -> None:
        self.sensor, self.weights, self.sizes = sensor, weights, self.checked_sizes(sizes or {})

    @abstractmethod
    def prepare(self, features: Features) -> Prepared:
        """The work that depends on one signature alone, so that it is done once."""

    @abstractmethod
    def enrol(self, references: Sequence[Prepared], forgeries: Sequence[Prepared] = ()) -> Arrays:
        """One signer's template."""

    @abstractmethod
    def score(self, template: Arrays, questioned: Sequence[Prepared]) -> NDArray[np.float64]:
        """One for each questioned signature, on any scale where higher is more genuine. Calibration does the rest."""

    def device_doubt(self, questioned: Prepared) -> float:
        """How much of its score this signature may have lost to a coarse device. A miss by less is "sign again"."""
        return 0.0

    def worth_adapting_to(self, references: Sequence[Prepared], forgeries: Sequence[Prepared]) -> Sequence[Prepared]:
        """Those of a signer's known forgeries that enrolment should be given."""
        return forgeries

    @classmethod
    def learner(cls) -> "type[Learner] | None":
        """What trains it. With None, training only sets its thresholds."""
        return None

    @classmethod
    def checked_sizes(cls, given: Mapping[str, int]) -> dict[str, int]:
        """The default sizes, with these in their place."""
        for name, value in given.items():
            if name not in cls.default_sizes:
                known = ", ".join(cls.default_sizes) or "none"
                raise InputError("bad_setting", f"{cls.method} has no size {name!r}; it has {known}")
            if not 1 <= value <= LARGEST_SIZE:
                raise InputError("bad_setting", f"a size is from 1 to {LARGEST_SIZE}, and {name} is {value}")
        return {**cls.default_sizes, **given}

    def with_weights(self, weights: Arrays) -> Self:
        return type(self)(self.sensor, weights, self.sizes)

    def remembering(self) -> AbstractContextManager[None]:
        """Within this, the same signatures come back in many draws, and work on them may be kept."""
        return nullcontext()
