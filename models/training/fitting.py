"""Trains in this process, with the updates that one or two Ray Train workers would make."""

from collections.abc import Callable, Sequence

from mmsign.formats.signature import Sensor
from mmsign.models.evaluation.trials import Signer
from mmsign.models.model import Model
from mmsign.models.training.plan import TrainingPlan
from mmsign.models.training.settings import Training


def fit(
    signers: Sequence[Signer], sensor: Sensor, training: Training, start: Model | None = None, device: str = "cpu"
) -> Model:
    """The signers' features must be those of the method, or of the `start` model's recipe."""
    labels = (sample.labels for signer in signers for sample in signer.every())
    return fit_plan(TrainingPlan.make(labels, sensor, training, start), signers, device)


def fit_plan(
    plan: TrainingPlan, signers: Sequence[Signer], device: str = "cpu", on_step: Callable[[int], None] = lambda _: None
) -> Model:
    named = {signer.name: signer for signer in signers}

    def read(names: list[str]) -> list[Signer]:
        return [named[name] for name in names]

    if not plan.training.total_steps:
        return plan.model(plan.start_weights, [], read)
    import torch

    from mmsign.models.training.loop import TrainingLoop

    learner = plan.learner(dict(enumerate(map(read, plan.split.groups))), torch.device(device))
    loop = TrainingLoop(learner, len(plan.split.groups), read(plan.checked))
    list(loop.run(lambda step, _: on_step(step)))
    return plan.model(loop.best, loop.curve, read)
