"""Sizes work to the cluster: pools of Ray Data actors, and plain tasks for jobs that are not rows of data."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from mmsign.formats.errors import MmsignError, Unavailable
from mmsign.pipelines.runtime.cluster import SPARE_CPUS, is_local, is_own_cluster, quiet_ray_data, ray_running
from mmsign.pipelines.runtime.local_jobs import keeping_helpers
from mmsign.pipelines.runtime.progress import ProgressCallback, silent

Job = TypeVar("Job")
Result = TypeVar("Result")
WORKERS_A_GPU = 8
"""Reading and checking a capture takes a core far longer than a GPU needs for it."""
RETRIES = 3
WORKER_LOST = "a worker died again and again, most likely for want of memory"
MOST_CLUSTER_WORKERS = 1024
MANY_JOBS_A_WORKER = 8
"""With more, each actor is handed its next job early. With fewer, that would leave others idle at the end."""
SIGNERS_WORTH_RAY = 60
"""Trials on fewer are over about as soon as a cluster's workers have started."""


def ray_for(signers: int, address: str | None) -> AbstractContextManager[Any]:
    """For trials on so many signers: the cluster, where there is one and it pays, or else this machine's cores."""
    return ray_running(address) if signers >= SIGNERS_WORTH_RAY and not is_local(address) else keeping_helpers()


def _workers(*, gpu: bool) -> tuple[int, int]:
    """How many there is room for now, and how many an autoscaler could make room for."""
    import ray

    resources = ray.cluster_resources()
    ready = int(resources.get("CPU", 1)) - (SPARE_CPUS if is_own_cluster() else 0)
    if gpu:
        ready = min(ready, int(resources.get("GPU", 0) * WORKERS_A_GPU))
    return max(ready, 1), max(ready, 1) if is_own_cluster() else MOST_CLUSTER_WORKERS


def _resources(*, gpu: bool) -> dict[str, float]:
    return {"num_cpus": 1, "num_gpus": 1 / WORKERS_A_GPU} if gpu else {"num_cpus": 1}


def actor_pool(jobs: int | None, *, gpu: bool) -> dict[str, Any]:
    """The options of `map_batches` for so many jobs, or for an unknown number within a longer pipeline."""
    import ray.data

    warnings.filterwarnings("ignore", "`ray_remote_args`")  # Retries have no other setting yet.
    ready, most = (min(count, jobs or count) for count in _workers(gpu=gpu))
    pool = ray.data.ActorPoolStrategy(
        min_size=ready if is_own_cluster() else 1,
        # The stages around it need CPUs too.
        initial_size=ready if jobs or is_own_cluster() else 1,
        max_size=most,
        max_tasks_in_flight_per_actor=2 if jobs and jobs > MANY_JOBS_A_WORKER * ready else 1,
    )
    return {"compute": pool, "max_task_retries": RETRIES, **_resources(gpu=gpu)}


def map_jobs(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """On a pool of Ray Data actors, each of which keeps one copy of `work`. Results come as they are ready."""
    import pyarrow as pa
    import ray.data

    quiet_ray_data()
    results = ray.data.from_blocks([pa.table({"job": [pickle.dumps(job)]}) for job in jobs]).map_batches(
        _Worker, fn_constructor_args=(work,), batch_format="pyarrow", batch_size=1, **actor_pool(len(jobs), gpu=False)
    )
    try:
        for batch in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            for result in map(pickle.loads, batch["result"].to_pylist()):
                if isinstance(result, Exception):
                    raise result
                yield result
    except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError) as error:
        raise Unavailable("worker_lost", WORKER_LOST) from error


class _Worker:
    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work = work

    def __call__(self, batch: Any) -> dict[str, list[bytes]]:
        try:
            result = self._work(pickle.loads(batch["job"][0].as_py()))
        except (MmsignError, OSError) as error:  # These are for users, and need no traceback of Ray's.
            result = error
        return {"result": [pickle.dumps(result)]}


def _call(work: Callable[[Job], Result], job: Job) -> Result:
    return work(job)


def run_jobs(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    stage: str = "",
    progress: ProgressCallback = silent,
    *,
    gpu: bool = False,
) -> list[Result]:
    """Each job's result, in their order. A job names its input and writes its output, so no bulk crosses Ray."""
    if not jobs:
        return []
    import ray

    # With a GPU, Ray would otherwise start a new process for every task.
    task: Any = ray.remote(max_retries=RETRIES, max_calls=0, **_resources(gpu=gpu))(_call)  # type: ignore[call-overload]
    shared, at_once = ray.put(work), _workers(gpu=gpu)[1]
    running: dict[Any, int] = {}
    results: dict[int, Result] = {}
    progress(stage, 0, len(jobs))
    try:
        while len(results) < len(jobs):
            while len(running) < at_once and (number := len(running) + len(results)) < len(jobs):
                running[task.remote(shared, jobs[number])] = number
            (done,), _ = ray.wait(list(running))
            results[running.pop(done)] = _result_of(done, stage)
            progress(stage, len(results), len(jobs))
    finally:
        for unfinished in running:
            ray.cancel(unfinished, force=True)
    return [results[number] for number in range(len(jobs))]


def _result_of(task: Any, stage: str) -> Any:
    import ray

    try:
        return ray.get(task)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, MmsignError | OSError):  # These are for users, and need no traceback of Ray's.
            raise error.cause from None
        raise
    except ray.exceptions.RayError as error:
        raise Unavailable("worker_lost", f"{stage}: {WORKER_LOST}") from error


def batched(items: Sequence[Job], weight: Callable[[Job], float]) -> list[list[Job]]:
    """Consecutive runs whose weights add up to about one."""
    runs: list[list[Job]] = []
    load = 1.0
    for item in items:
        if load >= 1:
            runs.append([])
            load = 0
        runs[-1].append(item)
        load += weight(item)
    return runs
