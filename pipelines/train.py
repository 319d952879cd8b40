"""Trains on Ray Train. Each worker gets only its own signers, from the feature store through Ray Data."""

import logging
import pickle
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyarrow import fs

from mmsign.formats.files import make_folder
from mmsign.formats.signature import Sensor
from mmsign.formats.stores.feature_store import FeatureStore
from mmsign.formats.stores.records import digest
from mmsign.models.evaluation.trials import Signer, group_by_signer
from mmsign.models.model import Model
from mmsign.models.training.fitting import MOST_VALIDATED, Split, finished, recipe_of, split_signers, starting_point
from mmsign.models.training.settings import Training
from mmsign.models.verifier import Arrays
from mmsign.operators.device import why_no_training_gpu
from mmsign.pipelines.runtime.cluster import is_own_cluster, ray_running, use_gpus
from mmsign.pipelines.runtime.jobs import ProgressCallback, quiet_ray_data, silent
from mmsign.pipelines.runtime.scratch import scratch_folder
from mmsign.pipelines.samples import Samples, read_rows

if TYPE_CHECKING:
    from mmsign.models.training.loop import Point

MOST_FAILURES = 3
STATE = "state.safetensors"
Workers = int | tuple[int, int]
"""A number, or the fewest and the most."""


@dataclass(frozen=True)
class _Run:
    training: Training
    sensor: Sensor
    recipe: str
    group_count: int
    start: Arrays | None
    news: Any
    """The board that progress is posted to."""


def train(
    samples: Samples,
    training: Training,
    storage: str | Path,
    *,
    start: Model | None = None,
    workers: int = 1,
    device: str = "auto",
    address: str | None = None,
    progress: ProgressCallback = silent,
) -> Model:
    """Checkpoints go under `storage`, which every node must reach. The same call again resumes from them."""
    split = split_signers(samples.labels(), training.seed, max(workers, 2))
    training, start = starting_point(training, samples.sensor, split, start)
    weights = start.verifier.weights if start else {}
    curve: list[Point] = []
    recipe = recipe_of(start)
    name = "run-" + digest(
        asdict(training), split.groups, sorted(map(sorted, samples.parts.values())), start and start.version
    )
    system, root = fs.FileSystem.from_uri(str(storage) if "://" in str(storage) else Path(storage).absolute())
    if training.total_steps:
        if isinstance(system, fs.LocalFileSystem):
            make_folder(Path(root, name))
        with ray_running(address), _news(training.total_steps, progress) as news:
            run = _Run(training, samples.sensor, recipe, len(split.groups), weights or None, news)
            gpu = use_gpus(device, address, why_no_training_gpu)
            weights, curve = _fit(run, samples, split, (system, root), name, _workers_that_fit(workers, gpu), gpu)
    progress("calibrating", 0, 1)
    model = finished(training, samples.sensor, split, weights, curve, start, partial(samples.signers, recipe=recipe))
    progress("calibrating", 1, 1)
    with suppress(OSError):
        system.delete_dir(f"{root}/{name}")
    return model


def _workers_that_fit(asked: int, gpu: bool) -> Workers:
    """Ray waits for ever for workers that it has no room for. Fewer take the same groups, and make the same update."""
    import ray

    kind = "GPU" if gpu else "CPU"
    if (room := int(ray.cluster_resources().get(kind, 0))) >= asked or asked == 1:
        return asked
    logging.getLogger(__name__).warning(
        "there are %ss for %d of the %d workers; the result is the same", kind, room, asked
    )
    # A cluster's autoscaler may bring the rest, which then join at a checkpoint.
    return max(room, 1) if is_own_cluster() else (max(room, 1), asked)


def _fit(
    run: _Run,
    samples: Samples,
    split: Split,
    storage: tuple[fs.FileSystem, str],
    name: str,
    workers: Workers,
    gpu: bool,
) -> tuple[Arrays, list["Point"]]:
    import ray.data
    from ray.train import CheckpointConfig, DataConfig, FailureConfig, RunConfig, ScalingConfig
    from ray.train.torch import TorchConfig, TorchTrainer

    from mmsign.models.training.loop import saved_result
    from mmsign.pipelines.runtime.ray_internals import FileRendezvous

    quiet_ray_data()
    shares = {f"group-{number}": group for number, group in enumerate(split.groups)}
    shares["validation"] = split.validation[:MOST_VALIDATED]
    datasets = {
        # Materialised now, or the workers would hold the CPUs that reading needs.
        share: ray.data.from_items(
            [{"job": pickle.dumps(job)} for job in samples.jobs(set(names))], override_num_blocks=2
        )
        .flat_map(partial(_read, samples.store, run.recipe))
        .materialize()
        for share, names in shares.items()
    }
    with scratch_folder() as meeting_place:
        result = TorchTrainer(
            partial(_work, run),
            scaling_config=ScalingConfig(num_workers=workers, use_gpu=gpu),  # type: ignore[arg-type]
            torch_config=FileRendezvous(folder=str(meeting_place)) if is_own_cluster() else TorchConfig(timeout_s=180),
            run_config=RunConfig(
                name=name,
                storage_path=storage[1],
                storage_filesystem=storage[0],
                failure_config=FailureConfig(max_failures=MOST_FAILURES),
                checkpoint_config=CheckpointConfig(num_to_keep=2),
            ),
            datasets=datasets,
            dataset_config=DataConfig(datasets_to_split=[]),
        ).fit()
    assert result.checkpoint is not None
    with result.checkpoint.as_directory() as folder:
        return saved_result((Path(folder) / STATE).read_bytes())


def _read(store: FeatureStore, recipe: str, item: dict[str, bytes]) -> Iterator[dict[str, bytes]]:
    for row in read_rows(store, recipe, *pickle.loads(item["job"])):
        yield {"row": pickle.dumps(row)}


def _share(name: str) -> list[Signer]:
    import ray.train

    shard = ray.train.get_dataset_shard(name)
    assert shard is not None
    return group_by_signer(pickle.loads(item["row"]) for item in shard.iter_rows())


def _work(run: _Run) -> None:
    import ray.train.torch
    import torch.distributed

    from mmsign.models.training.loop import Optimisation, learner_class

    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    groups = {number: _share(f"group-{number}") for number in range(rank, run.group_count, size)}
    learner = learner_class(run.training.method)(
        run.training, run.sensor, groups, ray.train.torch.get_device(), run.start
    )
    # DistributedDataParallel misses gradients taken through adapted weights, so they are summed by hand.
    summed = torch.distributed.all_reduce if size > 1 else lambda _: None
    optimisation = Optimisation(learner, run.group_count, [] if rank else _share("validation"), summed)
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            optimisation.restore((Path(folder) / STATE).read_bytes())

    def stepped(step: int) -> None:
        if not rank and (step % 20 == 0 or step == run.training.total_steps):
            run.news.post.remote(step, optimisation.curve[-1].validation_error)

    for point in optimisation.run(stepped):
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / STATE).write_bytes(optimisation.to_bytes())
            ray.train.report(vars(point), None if rank else ray.train.Checkpoint.from_directory(folder))


class ProgressActor:
    """Holds the latest step and validation error."""

    latest: tuple[int, float | None] = (0, None)

    def post(self, step: int, error: float | None) -> None:
        self.latest = step, error

    def read(self) -> tuple[int, float | None]:
        return self.latest


@contextmanager
def _news(total: int, progress: ProgressCallback) -> Iterator[Any]:
    """Progress is only shown, so nothing waits for the board, and its loss with a node stops nothing."""
    import ray

    board: Any = ray.remote(num_cpus=0, max_restarts=-1)(ProgressActor).remote()
    done = threading.Event()

    def relay() -> None:
        while True:
            is_last = done.wait(0.25)
            with suppress(ray.exceptions.RayError):
                step, error = ray.get(board.read.remote(), timeout=2)
                progress("training" if error is None else f"training\tvalidation error {error:.1%}", step, total)
            if is_last:
                return

    (thread := threading.Thread(target=relay, daemon=True)).start()
    try:
        yield board
    finally:
        done.set()
        thread.join()
        ray.kill(board)
