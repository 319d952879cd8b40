"""The settings of a training run."""

from dataclasses import dataclass

from mmsign.formats.errors import InputError
from mmsign.models.evaluation.calibration import check_rate

AUGMENTATIONS = ("velocity", "time", "magnitude")
MAML_VARIANTS = ("second-order", "first-order", "multi-step", "transfer")
DEFAULT_STEPS = {"aligned": 600, "dtw": 0, "maml": 3000, "triplet": 1000}


@dataclass(frozen=True)
class Training:
    method: str = "aligned"
    steps: int | None = None
    seed: int = 0
    from_scratch: bool = False
    """The default method otherwise goes on from its installed weights."""
    false_accept_rate: float | None = None
    """By default, that of the model that training goes on from."""
    variant: str = "second-order"
    """How MAML's weights are learned. `transfer` is the paper's baseline, with no meta-learning."""
    augmentations: tuple[str, ...] = AUGMENTATIONS
    random_tasks: bool = False
    """The paper's other baseline: tasks that mix the kinds of forgery."""
    tasks: int = 6
    """MAML tasks from each group of signers in a step."""

    def __post_init__(self) -> None:
        choices = (
            ("method", [self.method], DEFAULT_STEPS),
            ("variant", [self.variant], MAML_VARIANTS),
            ("augmentation", self.augmentations, AUGMENTATIONS),
        )
        for name, given, known in choices:
            if unknown := [value for value in given if value not in known]:
                raise InputError("bad_setting", f"the {name} is one of {', '.join(known)}, not {unknown[0]!r}")
        if self.false_accept_rate is not None:
            check_rate(self.false_accept_rate)
        if (self.steps or 0) < 0 or self.tasks < 1 or self.seed < 0:
            raise InputError("bad_setting", "a step needs a task, and neither the steps nor the seed can be negative")

    @property
    def total_steps(self) -> int:
        return DEFAULT_STEPS[self.method] if self.steps is None or self.method == "dtw" else self.steps
