"""Trains on Ray Train. Each worker holds only its groups' task shards, which stream to it through Ray Data."""

import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from mmsign.formats.errors import MmsignError, Unavailable
from mmsign.formats.files import make_folder
from mmsign.formats.stores.records import digest
from mmsign.models.evaluation.comparison import compared, with_comparison
from mmsign.models.evaluation.spreading import Runner
from mmsign.models.model import Model, installed_model
from mmsign.models.training.plan import CurvePoint, TrainingPlan
from mmsign.models.training.settings import Training
from mmsign.models.training.shards import GROUPS
from mmsign.models.verifier import Arrays
from mmsign.operators import plugins
from mmsign.operators.device import why_no_training_gpu
from mmsign.operators.features import Recipe
from mmsign.pipelines.runtime.cluster import arrow_location, is_own_cluster, ray_running, use_gpus
from mmsign.pipelines.runtime.jobs import batched, ray_for, run_jobs
from mmsign.pipelines.runtime.progress import ProgressCallback, silent
from mmsign.pipelines.runtime.ray_internals import file_rendezvous
from mmsign.pipelines.runtime.scratch import scratch_folder
from mmsign.pipelines.runtime.sealing import RunKey, sealed_runner
from mmsign.pipelines.samples import Samples
from mmsign.pipelines.shard_files import ShardFiles, shard_files
from mmsign.pipelines.training_log import training_log

CONTROLLER_POLL_S = 0.25
"""Ray Train takes one checkpoint at each poll, and workers wait for that. Its own interval is 2 s."""
MOST_FAILURES = 3
LOGGED_STEPS = 10
"""Every so many steps are logged, since reading the loss makes a GPU wait."""
STATE = "state.safetensors"
CHECKED_SHARD = -1
"""Holds the signers that pick the checkpoint."""
ROWS_A_JOB = 2000
"""Are dealt into shards at a time: some 30 MB."""
Workers = int | tuple[int, int]
"""A number, or the fewest and the most."""
WriteShards = Callable[[ShardFiles, dict[str, int]], None]
"""Writes the rows of these signers, each to the shard of that number."""


@dataclass(frozen=True)
class Run:
    """Where and how a plan is carried out. None of it changes the model."""

    storage: str | Path
    """For shards and checkpoints. Every node must reach it."""
    name: str
    """Of the run's folder there. A run that finds checkpoints in it resumes."""
    workers: int = 1
    device: str = "auto"
    logs: Path | None = None
    seals_checkpoints: bool = False
    """Under the run's key. It then outlives a lost worker, but not its own end."""

    def remove_folder(self) -> None:
        system, root = arrow_location(self.storage)
        with suppress(OSError):
            system.delete_dir(f"{root}/{self.name}")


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
    With `training.hold_out`, the model's `training["held_out"]` has its error rates beside the earlier model's.
    """
    plan = TrainingPlan.make(samples.usable_labels(), samples.sensor, training, start)
    plan = replace(plan, recipe=samples.as_gated_here(plan.recipe))

    def write_shards(files: ShardFiles, shard_of: dict[str, int]) -> None:
        parts = [name for name, part in samples.parts.items() if not shard_of.keys().isdisjoint(part.signers)]
        jobs = list(enumerate(batched(parts, lambda name: len(samples.parts[name].ids) / ROWS_A_JOB)))
        run_jobs(partial(_write_piece, samples, plan.recipe, files, shard_of), jobs, "sharding", progress)

    run, runner = Run(storage, run_name(plan, samples), workers, device, logs), sealed_runner(progress)
    steps = plan.training.total_steps
    with ray_running(address) if steps else ray_for(len(plan.split.used), address):
        weights, curve = take_steps(plan, write_shards, run, progress) if steps else (plan.start_weights, [])
        model = plan.model(weights, curve, partial(samples.signers, recipe=plan.recipe), runner)
        if plan.split.held_out:
            model = _compared(model, plan, samples, runner)
    run.remove_folder()
    return model


def take_steps(
    plan: TrainingPlan, write_shards: WriteShards, run: Run, progress: ProgressCallback = silent
) -> tuple[Arrays, list[CurvePoint]]:
    """The best weights and the curve, on a running Ray. No signature reaches it or the storage unencrypted."""
    if "://" not in str(run.storage):
        make_folder(Path(run.storage, run.name))
    gpu, (system, root) = use_gpus(run.device, why_no_training_gpu), arrow_location(run.storage)
    with shard_files(system, f"{root}/{run.name}/shards") as files:
        write_shards(files, _shard_of(plan))
        with training_log(plan.training.total_steps, progress, run.logs and run.logs / run.name[:12]) as log:
            return _fit(plan, files, log, run, gpu)


def _compared(model: Model, plan: TrainingPlan, samples: Samples, runner: Runner) -> Model:
    """With the model that it went on from or, if there is none, the one that is served by default."""
    old = plan.start or installed_model(plan.sensor)
    names = [name for name in plan.split.held_out if not old.has_seen(name)]
    rows = compared(old, samples.signers(names, old.recipe), model, samples.signers(names, model.recipe), runner)
    return with_comparison(model, old, len(names), rows)


def run_name(plan: TrainingPlan, samples: Samples) -> str:
    """Covers all that decides the weights, a user's own code too, so that only the same run is ever resumed."""
    code = plugins.source_of(plan.training.verifier_class)
    settings = (plan.training.as_json(), plan.recipe.name, plan.recipe.operator_versions, plan.split.shards)
    return "run-" + digest(*settings, samples.fingerprint, plan.start and plan.start.version, code)


def _shard_of(plan: TrainingPlan) -> dict[str, int]:
    """For the signers that the workers will need."""
    reached = {shard for turn in plan.turns for shard in turn.shards}
    shard_of = {name: shard for shard in reached for name in plan.split.shards[shard]}
    if len(shard_of) < len(plan.split.training):
        share = f"{len(shard_of):,} of the {len(plan.split.training):,} training signers"
        logging.getLogger(__name__).warning(f"{plan.training.total_steps:,} steps reach only {share}")
    return shard_of | dict.fromkeys(plan.split.checked, CHECKED_SHARD)


def _write_piece(
    samples: Samples, recipe: Recipe, files: ShardFiles, shard_of: dict[str, int], job: tuple[int, list[str]]
) -> None:
    number, parts = job
    files.write(str(number), samples.rows(shard_of, recipe, parts), shard_of)


def _workers_that_fit(asked: int, gpu: bool) -> Workers:
    """Ray waits for ever for workers that it has no room for. Fewer take the same groups, and make the same update."""
    import ray

    if asked > GROUPS:
        logging.getLogger(__name__).warning(
            f"a step has work for {GROUPS} of the {asked} workers; the result is the same"
        )
    kind, asked = "GPU" if gpu else "CPU", min(asked, GROUPS)
    if (room := int(ray.cluster_resources().get(kind, 0))) >= asked or asked == 1:
        return asked
    logging.getLogger(__name__).warning(f"there are {kind}s for {room} of the {asked} workers; the result is the same")
    # A cluster's autoscaler may bring the rest, which then join at a checkpoint.
    return max(room, 1) if is_own_cluster() else (max(room, 1), asked)


def _fit(plan: TrainingPlan, files: ShardFiles, log: Any, run: Run, gpu: bool) -> tuple[Arrays, list[CurvePoint]]:
    from ray.train import CheckpointConfig, FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
    from ray.train.torch import TorchConfig, TorchTrainer

    from mmsign.models.training.loop import saved_result

    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", str(CONTROLLER_POLL_S))
    system, root = arrow_location(run.storage)
    workers, key = _workers_that_fit(run.workers, gpu), files.key if run.seals_checkpoints else None
    with scratch_folder() as meeting_place:
        trainer = TorchTrainer(
            partial(_train_worker, plan, files, key, log),
            scaling_config=ScalingConfig(num_workers=workers, use_gpu=gpu),  # type: ignore[arg-type]
            torch_config=file_rendezvous(str(meeting_place)) if is_own_cluster() else TorchConfig(timeout_s=180),
            run_config=RunConfig(
                name=run.name,
                storage_path=root,
                storage_filesystem=system,
                failure_config=FailureConfig(max_failures=MOST_FAILURES),
                checkpoint_config=CheckpointConfig(num_to_keep=2),
            ),
        )
        try:
            result = trainer.fit()
        except TrainingFailedError as error:
            raise _cause_of(error) from None
    assert result.checkpoint is not None
    return saved_result(_state_in(result.checkpoint, key))


def _state_in(checkpoint: Any, key: RunKey | None) -> bytes:
    with checkpoint.as_directory() as folder:
        state = (Path(folder) / STATE).read_bytes()
    return key.open(state) if key else state


def _cause_of(error: Exception) -> Exception:
    """A fault in a method's own code keeps its traceback."""
    import ray

    causes = list(getattr(error, "worker_failures", {}).values())
    if own := [cause for cause in causes if isinstance(cause, MmsignError)]:
        return own[0]
    if any(isinstance(getattr(cause, "health_check_failure", cause), ray.exceptions.RayError) for cause in causes):
        return Unavailable("worker_lost", "training lost its workers again and again; the same command resumes it")
    return error


def _train_worker(plan: TrainingPlan, files: ShardFiles, key: RunKey | None, log: Any) -> None:
    """Checkpoints are sealed under the `key`, if there is one."""
    import ray.train.torch
    import torch.distributed

    from mmsign.models.training.loop import start_loop

    context, checkpoint = ray.train.get_context(), ray.train.get_checkpoint()
    rank, size = context.get_world_rank(), context.get_world_size()
    loop = start_loop(
        plan,
        range(rank, GROUPS, size),
        files.stream,
        [] if rank else files.read(CHECKED_SHARD),
        ray.train.torch.get_device(),
        # DistributedDataParallel misses gradients taken through adapted weights, so they are summed by hand.
        torch.distributed.all_reduce if size > 1 else lambda _: None,
        _state_in(checkpoint, key) if checkpoint else None,
    )

    def on_step(step: int, loss: torch.Tensor) -> None:
        if not rank and (step % LOGGED_STEPS == 0 or step == plan.training.total_steps):
            log.post.remote(step, {"loss": float(loss), "learning_rate": float(loop.schedule.get_last_lr()[0])})

    for point in loop.run(on_step):
        if point.validation_error is not None:
            log.post.remote(point.step, {"validation_error": point.validation_error})
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / STATE).write_bytes(key.seal(loop.to_bytes()) if key else loop.to_bytes())
            ray.train.report(point._asdict(), None if rank else ray.train.Checkpoint.from_directory(folder))
