"""Trains on Ray Train. Each worker gets only its own signers, from the feature store through Ray Data."""

import logging
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from mmsign.formats.errors import MmsignError, Unavailable
from mmsign.formats.files import make_folder
from mmsign.formats.stores.columns import to_rows
from mmsign.formats.stores.records import Record, digest
from mmsign.models.evaluation.trials import Signer, group_by_signer
from mmsign.models.model import Model
from mmsign.models.training.plan import CurvePoint, TrainingPlan
from mmsign.models.training.settings import Training
from mmsign.models.verifier import Arrays
from mmsign.operators import plugins
from mmsign.operators.device import why_no_training_gpu
from mmsign.pipelines.feature_dataset import read_features
from mmsign.pipelines.feature_rows import features_of
from mmsign.pipelines.runtime.cluster import arrow_location, is_own_cluster, quiet_ray_data, ray_running, use_gpus
from mmsign.pipelines.runtime.progress import ProgressCallback, silent
from mmsign.pipelines.runtime.ray_internals import file_rendezvous
from mmsign.pipelines.runtime.scratch import scratch_folder
from mmsign.pipelines.samples import Samples
from mmsign.pipelines.training_log import training_log

if TYPE_CHECKING:
    from ray.data import Dataset

MOST_FAILURES = 3
LOGGED_STEPS = 10
"""Every so many steps are logged, since reading the loss makes a GPU wait."""
STATE, VALIDATION = "state.safetensors", "validation"
Workers = int | tuple[int, int]
"""A number, or the fewest and the most."""


def train(
    samples: Samples,
    training: Training,
    storage: str | Path,
    *,
    start: Model | None = None,
    workers: int = 1,
    device: str = "auto",
    address: str | None = None,
    logs: Path | None = None,
    progress: ProgressCallback = silent,
) -> Model:
    """A trained and calibrated model. TensorBoard's `logs` are written on this machine.

    Checkpoints go under `storage`, which every node must reach. The same call again resumes from them.
    """
    plan = TrainingPlan.make(samples.labels(), samples.sensor, training, start, max(workers, 2))
    plan = replace(plan, recipe=samples.as_gated_here(plan.recipe))
    name = run_name(plan, samples)
    weights: Arrays = plan.start_weights
    curve: list[CurvePoint] = []
    if steps := plan.training.total_steps:
        if "://" not in str(storage):
            make_folder(Path(storage, name))
        with ray_running(address), training_log(steps, progress, logs and logs / name[:12]) as log:
            gpu = use_gpus(device, why_no_training_gpu)
            weights, curve = _fit(plan, samples, log, storage, name, _workers_that_fit(workers, gpu), gpu)
    progress("calibrating", 0, 1)
    model = plan.model(weights, curve, partial(samples.signers, recipe=plan.recipe))
    progress("calibrating", 1, 1)
    system, root = arrow_location(storage)
    with suppress(OSError):
        system.delete_dir(f"{root}/{name}")
    return model


def run_name(plan: TrainingPlan, samples: Samples) -> str:
    """Covers all that decides the weights, a user's own code too, so that only the same run is ever resumed."""
    ids, start_version = sorted(map(sorted, samples.parts.values())), plan.start and plan.start.version
    code = plugins.source_of(plan.training.verifier_class)
    settings = (plan.training.as_json(), plan.recipe.operator_versions, plan.split.groups)
    return "run-" + digest(*settings, ids, start_version, code)


def _workers_that_fit(asked: int, gpu: bool) -> Workers:
    """Ray waits for ever for workers that it has no room for. Fewer take the same groups, and make the same update."""
    import ray

    kind = "GPU" if gpu else "CPU"
    if (room := int(ray.cluster_resources().get(kind, 0))) >= asked or asked == 1:
        return asked
    logging.getLogger(__name__).warning(f"there are {kind}s for {room} of the {asked} workers; the result is the same")
    # A cluster's autoscaler may bring the rest, which then join at a checkpoint.
    return max(room, 1) if is_own_cluster() else (max(room, 1), asked)


def _fit(
    plan: TrainingPlan, samples: Samples, log: Any, storage: str | Path, name: str, workers: Workers, gpu: bool
) -> tuple[Arrays, list[CurvePoint]]:
    from ray.train import CheckpointConfig, DataConfig, FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
    from ray.train.torch import TorchConfig, TorchTrainer

    from mmsign.models.training.loop import saved_result

    system, root = arrow_location(storage)
    with scratch_folder() as meeting_place:
        trainer = TorchTrainer(
            partial(_train_worker, plan, log),
            scaling_config=ScalingConfig(num_workers=workers, use_gpu=gpu),  # type: ignore[arg-type]
            torch_config=file_rendezvous(str(meeting_place)) if is_own_cluster() else TorchConfig(timeout_s=180),
            run_config=RunConfig(
                name=name,
                storage_path=root,
                storage_filesystem=system,
                failure_config=FailureConfig(max_failures=MOST_FAILURES),
                checkpoint_config=CheckpointConfig(num_to_keep=2),
            ),
            datasets=_datasets(plan, samples),  # type: ignore[arg-type]
            dataset_config=DataConfig(datasets_to_split=[]),
        )
        try:
            result = trainer.fit()
        except TrainingFailedError as error:
            raise _cause_of(error) from None
    assert result.checkpoint is not None
    with result.checkpoint.as_directory() as folder:
        return saved_result((Path(folder) / STATE).read_bytes())


def _cause_of(error: Exception) -> Exception:
    """A fault in a method's own code keeps its traceback."""
    import ray

    causes = list(getattr(error, "worker_failures", {}).values())
    if own := [cause for cause in causes if isinstance(cause, MmsignError)]:
        return own[0]
    if any(isinstance(getattr(cause, "health_check_failure", cause), ray.exceptions.RayError) for cause in causes):
        return Unavailable("worker_lost", "training lost its workers again and again; the same command resumes it")
    return error


def _datasets(plan: TrainingPlan, samples: Samples) -> dict[str, "Dataset"]:
    """One for each group, and one for validation. They are read now, or the workers would hold the CPUs for that."""
    quiet_ray_data()
    rows = read_features(samples.store.location, plan.recipe).materialize()
    signers = {str(number): set(group) for number, group in enumerate(plan.split.groups)} | {
        VALIDATION: set(plan.checked)
    }
    labelled = [(one, labels.claimed) for part in samples.parts.values() for one, labels in part.items()]
    return {
        key: rows.map_batches(
            partial(_with_ids, pa.array([one for one, signer in labelled if signer in names])),
            batch_size=None,
            batch_format="pyarrow",
        ).materialize()
        for key, names in signers.items()
    }


def _with_ids(ids: pa.Array, batch: pa.Table) -> pa.Table:
    import pyarrow.compute as pc

    return batch.filter(pc.is_in(batch["id"], ids))


def _signers(plan: TrainingPlan, key: str) -> list[Signer]:
    import ray.train

    shard = ray.train.get_dataset_shard(key)
    assert shard is not None
    rows = (row for batch in shard.iter_batches(batch_size=None, batch_format="pyarrow") for row in to_rows(batch))
    return group_by_signer((Record.from_row(row).labels, features_of(row, plan.recipe)) for row in rows)


def _train_worker(plan: TrainingPlan, log: Any) -> None:
    import ray.train.torch
    import torch.distributed

    from mmsign.models.training.loop import TrainingLoop

    context, group_count = ray.train.get_context(), len(plan.split.groups)
    rank, size = context.get_world_rank(), context.get_world_size()
    groups = {number: _signers(plan, str(number)) for number in range(rank, group_count, size)}
    # DistributedDataParallel misses gradients taken through adapted weights, so they are summed by hand.
    all_reduce = torch.distributed.all_reduce if size > 1 else lambda _: None
    learner, validation = plan.learner(groups, ray.train.torch.get_device()), [] if rank else _signers(plan, VALIDATION)
    loop = TrainingLoop(learner, group_count, validation, all_reduce)
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            loop.restore((Path(folder) / STATE).read_bytes())

    def on_step(step: int, loss: torch.Tensor) -> None:
        if not rank and (step % LOGGED_STEPS == 0 or step == plan.training.total_steps):
            log.post.remote(step, {"loss": float(loss), "learning_rate": float(loop.schedule.get_last_lr()[0])})

    for point in loop.run(on_step):
        if point.validation_error is not None:
            log.post.remote(point.step, {"validation_error": point.validation_error})
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / STATE).write_bytes(loop.to_bytes())
            ray.train.report(point._asdict(), None if rank else ray.train.Checkpoint.from_directory(folder))
