"""Runs jobs on a Ray Data actor pool. A job names its input and writes its output, so no bulk crosses Ray."""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from mmsign.formats.errors import InputError
from mmsign.pipelines.runtime.cluster import SPARE_CPUS, is_own_cluster

Job = TypeVar("Job")
Result = TypeVar("Result")
ProgressCallback = Callable[[str, float, float], None]
"""Told a stage's name, how much of it is done, and how much there is."""
WORKERS_A_GPU = 8
"""Reading and checking a capture takes a core far longer than a GPU needs for it."""
RETRIES = 3
MOST_CLUSTER_WORKERS = 1024


def silent(_stage: str, _done: float, _total: float) -> None:
    return


def quiet_ray_data() -> None:
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    warnings.filterwarnings("ignore", "`ray_remote_args`")  # Retries have no other setting yet.
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


class _Worker:
    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work = work

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[bytes]]:
        try:
            result = self._work(pickle.loads(batch["job"][0]))
        except Exception as error:  # It is raised again in the driver, without Ray's wrapping.
            result = error
        return {"result": [pickle.dumps(result)]}


def map_jobs(work: Callable[[Job], Result], jobs: Sequence[Job], *, gpu: bool = False) -> Iterator[Result]:
    """Results in any order. A job whose worker keeps dying gives none, so the caller must count them."""
    if not jobs:
        return
    import ray.data

    quiet_ray_data()
    resources = ray.cluster_resources()
    ready = int(resources.get("CPU", 1)) - SPARE_CPUS * is_own_cluster()
    ready = max(min(ready, len(jobs), int(resources.get("GPU", 0) * WORKERS_A_GPU) if gpu else ready), 1)
    most = ready if is_own_cluster() else min(len(jobs), MOST_CLUSTER_WORKERS)
    results = ray.data.from_items(
        [{"job": pickle.dumps(job)} for job in jobs], override_num_blocks=len(jobs)
    ).map_batches(
        _Worker,
        fn_constructor_args=(work,),
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(
            min_size=ready if is_own_cluster() else 1,
            initial_size=ready,
            max_size=most,
            max_tasks_in_flight_per_actor=2 if len(jobs) > 8 * ready else 1,
        ),
        num_cpus=1,
        num_gpus=1 / WORKERS_A_GPU if gpu else None,
        max_task_retries=RETRIES,
    )
    results.context.max_errored_blocks = -1
    for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
        for pickled in batch["result"]:
            if isinstance(result := pickle.loads(pickled), Exception):
                raise result
            yield result


def every_result(
    work: Callable[[Job], Result], jobs: Sequence[Job], stage: str, progress: ProgressCallback, *, gpu: bool = False
) -> list[Result]:
    results: list[Result] = []
    progress(stage, 0, len(jobs))
    for result in map_jobs(work, jobs, gpu=gpu):
        results.append(result)
        progress(stage, len(results), len(jobs))
    if len(results) < len(jobs):
        raise InputError("worker_lost", f"{stage}: a worker died again and again, most likely for want of memory")
    return results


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
