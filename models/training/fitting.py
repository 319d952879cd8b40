"""Trains in this process, with the updates that any number of Ray Train workers would make."""

from collections.abc import Iterator, Sequence

from mmsign.formats.signature import Sensor
from mmsign.models.evaluation.trials import Signer
from mmsign.models.model import Model
from mmsign.models.training.plan import CurvePoint, ReadSigners, TrainingPlan
from mmsign.models.training.settings import Training
from mmsign.models.training.shards import GROUPS
from mmsign.models.verifier import Arrays


def fit(
    signers: Sequence[Signer], sensor: Sensor, training: Training, start: Model | None = None, device: str = "cpu"
) -> Model:
    """The signers' features must be those of the method, or of the `start` model's recipe."""
    labels = (sample.labels for signer in signers for sample in signer.every())
    plan, named = TrainingPlan.make(labels, sensor, training, start), {signer.name: signer for signer in signers}

    def read(names: list[str]) -> list[Signer]:
        return [named[name] for name in names]

    return plan.model(*steps_in_process(plan, read, device), read)


def steps_in_process(plan: TrainingPlan, read: ReadSigners, device: str = "cpu") -> tuple[Arrays, list[CurvePoint]]:
    """The best weights, and the curve."""
    if not plan.training.total_steps:
        return plan.start_weights, []
    import torch

    from mmsign.models.training.loop import start_loop

    def stream(turns: list[list[int]]) -> Iterator[dict[int, list[Signer]]]:
        return ({shard: read(plan.split.shards[shard]) for shard in turn} for turn in turns)

    loop = start_loop(plan, range(GROUPS), stream, read(plan.split.checked), torch.device(device))
    list(loop.run())
    return loop.best, loop.curve
