"""Runs jobs on this machine's cores, without the seconds that Ray takes to start.

The calling process works from the first moment. Helper processes join it only once the work proves long enough.
"""

import logging
import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from mmsign.pipelines.runtime.cluster import cores
from mmsign.pipelines.runtime.progress import ProgressCallback, silent

Job = TypeVar("Job")
Result = TypeVar("Result")
ALONE_S = 0.3
"""Until then the pace says little, as the first job also loads kernels."""
WORK_A_HELPER_S = 1.5
"""A helper takes about half of this to start."""
WATCH_S = 0.2
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
_work: Callable[[Any], Any]
"""In a helper."""


def run_on_cores(
    work: Callable[[Job], Result], jobs: Sequence[Job], stage: str = "", progress: ProgressCallback = silent
) -> list[Result]:
    """Each job's result, in their order."""
    results: dict[int, Result] = {}
    if jobs:
        progress(stage, 0, len(jobs))
    for number, result in map_on_cores(work, jobs):
        results[number] = result
        progress(stage, len(results), len(jobs))
    return [results[number] for number in range(len(jobs))]


def map_on_cores(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[tuple[int, Result]]:
    """Each job's place and result, as they are ready.

    A job that fails in a helper is done again here, so it must be safe to repeat, and any error is this process's own.
    """
    waiting, helped = deque(range(len(jobs))), SimpleQueue[tuple[int, list[Result]]]()
    started, is_alone = time.monotonic(), True
    with ExitStack() as helpers:
        for done in range(len(jobs)):
            if is_alone and done and (spent_s := time.monotonic() - started) > ALONE_S:
                wanted = min(int(spent_s / done * len(waiting) / WORK_A_HELPER_S), len(waiting) - 1)
                if wanted:
                    _start_helpers(helpers, min(wanted, cores() - 1), work, jobs, waiting, helped)
                    is_alone = False
            number, result = _next_job(waiting, helped)
            yield number, result[0] if result else work(jobs[number])


def _next_job(waiting: deque[int], helped: SimpleQueue[tuple[int, list[Result]]]) -> tuple[int, list[Result]]:
    """Its place, and its result if a helper has found that."""
    if helped.empty():
        with suppress(IndexError):
            return waiting.popleft(), []
    return helped.get()


def _start_helpers(
    stack: ExitStack,
    count: int,
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    waiting: deque[int],
    helped: SimpleQueue[tuple[int, list[Result]]],
) -> None:
    if not count:
        return
    from joblib.externals.loky import ProcessPoolExecutor
    from joblib.externals.loky.backend.reduction import dumps

    def feed(helper: Any, ready: Any) -> None:
        try:
            ready.result()
            while waiting:
                number, result = waiting.popleft(), []
                try:
                    result.append(helper.submit(_do, jobs[number]).result())
                finally:
                    helped.put((number, result))
        except Exception:
            logging.getLogger(__name__).debug("a helper stopped", exc_info=True)

    try:
        sent = bytes(dumps(work))
    except (pickle.PicklingError, TypeError):  # A method of the user's may hold anything.
        return
    for _ in range(count):
        helper = ProcessPoolExecutor(1, initializer=_end_with, initargs=(os.getpid(),), env=ONE_THREAD)
        stack.callback(helper.shutdown, kill_workers=True)
        threading.Thread(target=feed, args=(helper, helper.submit(_take, sent)), daemon=True).start()


def _end_with(parent: int) -> None:
    """Even if that is killed. Ctrl-C is the parent's to answer."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _take(work: bytes) -> None:
    global _work
    _work = pickle.loads(work)


def _do(job: Any) -> Any:
    return _work(job)
