"""The settings of a training run."""

from dataclasses import dataclass, fields
from typing import Any

from mmsign.formats.errors import InputError
from mmsign.models.evaluation.calibration import check_rate
from mmsign.models.methods import DEFAULT_METHOD, find_method
from mmsign.models.verifier import Verifier

AUGMENTATIONS = ("velocity", "time", "magnitude")
MAML_VARIANTS = ("second-order", "first-order", "multi-step", "transfer")


@dataclass(frozen=True)
class Training:
    method: str | type[Verifier] = DEFAULT_METHOD
    """As `find_method` takes it."""
    steps: int | None = None
    seed: int = 0
    from_scratch: bool = False
    """A method with an installed model otherwise goes on from that."""
    false_accept_rate: float | None = None
    """By default, that of the model that training goes on from."""
    variant: str = "second-order"
    """How MAML's weights are learned. `transfer` is the paper's baseline, with no meta-learning."""
    augmentations: tuple[str, ...] = AUGMENTATIONS
    random_tasks: bool = False
    """The paper's other baseline: tasks that mix the kinds of forgery."""
    tasks: int = 2
    """Meta-learning tasks from each of a step's eight groups of signers."""
    learning_rate: float | None = None
    """At its peak. By default the method's own, or a quarter of that when going on from trained weights."""
    sizes: tuple[tuple[str, int], ...] = ()
    """Names and values in place of the method's `default_sizes`."""
    hold_out: float = 0
    """A share under 1 or a count of signers that take no part, and on whom the old and the new model are compared."""

    def __post_init__(self) -> None:
        # As a class, it reaches workers that know nothing of the name.
        object.__setattr__(self, "method", find_method(self.method))
        self.verifier_class.checked_sizes(dict(self.sizes))
        choices = (("variant", [self.variant], MAML_VARIANTS), ("augmentation", self.augmentations, AUGMENTATIONS))
        for name, given, known in choices:
            if unknown := [value for value in given if value not in known]:
                raise InputError("bad_setting", f"the {name} is one of {', '.join(known)}, not {unknown[0]!r}")
        if self.false_accept_rate is not None:
            check_rate(self.false_accept_rate)
        if self.learning_rate is not None and not 0 < self.learning_rate <= 1:
            raise InputError("bad_setting", f"the learning rate is over 0 and up to 1, not {self.learning_rate:g}")
        if not (0 <= self.hold_out < 1 or (self.hold_out > 1 and float(self.hold_out).is_integer())):
            raise InputError("bad_setting", f"hold out a share under 1, or 2 or more signers, not {self.hold_out:g}")
        if (self.steps or 0) < 0 or self.tasks < 1 or self.seed < 0:
            raise InputError("bad_setting", "a step needs a task, and neither the steps nor the seed can be negative")

    @property
    def verifier_class(self) -> type[Verifier]:
        assert not isinstance(self.method, str)
        return self.method

    @property
    def learns(self) -> bool:
        return self.verifier_class.default_steps > 0

    @property
    def needs_forgeries(self) -> bool:
        """To go on from trained weights."""
        learner_class = self.verifier_class.learner()
        return learner_class is not None and learner_class.needs_forgeries

    @property
    def total_steps(self) -> int:
        return self.steps if self.learns and self.steps is not None else self.verifier_class.default_steps

    def as_json(self) -> dict[str, Any]:
        """For a model file, to say what made it."""
        return {one.name: getattr(self, one.name) for one in fields(self)} | {"method": self.verifier_class.method}
