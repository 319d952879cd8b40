"""Runs jobs on this machine's cores, without the seconds that Ray takes to start.

The calling process works from the first moment. Helper processes join it only once the work proves long enough.
"""

import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from multiprocessing import current_process
from queue import SimpleQueue
from typing import Generic, TypeVar

from mmsign.pipelines.runtime.cluster import cores
from mmsign.pipelines.runtime.helper import Helper, packed
from mmsign.pipelines.runtime.progress import ProgressCallback, silent

Job = TypeVar("Job")
Result = TypeVar("Result")
ALONE_S = 0.3
"""Until then the pace says little, as the first job also loads kernels."""
WORK_A_HELPER_S = 1.5
"""A helper takes about half of this to start."""
_kept: ContextVar[list[Helper] | None] = ContextVar("helpers", default=None)


@contextmanager
def keeping_helpers() -> Iterator[list[Helper]]:
    """Within this, the helpers of one stage go on to the next."""
    if (helpers := _kept.get()) is not None:
        yield helpers
        return
    helpers = []
    token = _kept.set(helpers)
    try:
        yield helpers
    finally:
        _kept.reset(token)
        for helper in helpers:
            helper.end()


def run_on_cores(
    work: Callable[[Job], Result], jobs: Sequence[Job], stage: str = "", progress: ProgressCallback = silent
) -> list[Result]:
    """Each job's result, in their order."""
    results: dict[int, Result] = {}

    def take(place: int, result: Result) -> None:
        results[place] = result
        progress(stage, len(results), len(jobs))

    if jobs:
        progress(stage, 0, len(jobs))
    each_on_cores(work, jobs, take)
    return [results[place] for place in range(len(jobs))]


def run_on_threads(
    work: Callable[[Job], Result], jobs: Sequence[Job], stage: str, progress: ProgressCallback
) -> list[Result]:
    """As `run_on_cores`, for work that lets go of the interpreter, and so needs no other process."""
    pool, results = ThreadPoolExecutor(cores()), []
    try:
        for result in pool.map(work, jobs):
            results.append(result)
            progress(stage, len(results), len(jobs))
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def each_on_cores(work: Callable[[Job], Result], jobs: Sequence[Job], take: Callable[[int, Result], None]) -> None:
    """Hands `take` each job's place and result, as they are ready.

    A job that fails in a helper is done again here, so it must be safe to repeat, and any error is this process's own.
    """
    stage, started = _Stage(work, jobs), time.monotonic()
    with keeping_helpers() as helpers:
        try:
            for done in range(len(jobs)):
                if len(stage.waiting) > 1:
                    wanted = _helpers_worth(time.monotonic() - started, done, len(stage.waiting))
                    with suppress(OSError):  # With no room for another process, those that there are go on.
                        while len(helpers) < wanted:
                            helpers.append(Helper())
                    stage.share(helpers)
                take(*stage.next_result())
        finally:
            stage.waiting.clear()


def _helpers_worth(spent_s: float, done: int, waiting: int) -> int:
    if not done or spent_s < ALONE_S or current_process().daemon:  # A pool's worker may start no process.
        return 0
    wanted = min(int(spent_s / done * waiting / WORK_A_HELPER_S), waiting - 1)
    return wanted and min(wanted, cores() - 1)


class _Stage(Generic[Job, Result]):
    def __init__(self, work: Callable[[Job], Result], jobs: Sequence[Job]) -> None:
        self._work, self._jobs = work, jobs
        self.waiting, self._helpers_asked = deque(range(len(jobs))), 0
        self._returned: SimpleQueue[tuple[int, list[Result]]] = SimpleQueue()
        """What helpers took, each with its result, or with none if it failed."""

    def next_result(self) -> tuple[int, Result]:
        place = None
        with suppress(IndexError):
            place = self.waiting.popleft() if self._returned.empty() else None
        if place is None:
            place, found = self._returned.get()
            if found:
                return place, found[0]
        return place, self._work(self._jobs[place])

    def share(self, helpers: Sequence[Helper]) -> None:
        for helper in helpers[self._helpers_asked :]:
            if self._packed_work:
                helper.caller.submit(self._feed, helper, self._packed_work)
        self._helpers_asked = len(helpers)

    @cached_property
    def _packed_work(self) -> bytes | None:
        try:
            return packed(self._work)
        except (pickle.PicklingError, TypeError):  # A method of the user's may hold anything.
            return None

    def _feed(self, helper: Helper, work: bytes) -> None:
        """One job at a time, and none before the helper can begin it, so that nobody waits for its start."""
        helper.keep(work)
        while self.waiting:
            place, found = self.waiting.popleft(), []
            try:
                found.append(helper.do(self._jobs[place]))
            finally:
                self._returned.put((place, found))
