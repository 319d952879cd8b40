"""Shares one call's work among the cores that this process may use."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
MOST_THREADS = 8
"""More would only wait for memory and for the interpreter."""


def usable_threads() -> int:
    """Ray sets OMP_NUM_THREADS to the CPUs of each task, actor and replica, so these take no more than their own."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(max(int(asked), 1), _cores()) if asked.isdecimal() else _cores()


def map_in_threads(
    work: Callable[[Item], Any],
    items: Iterable[Item],
    then: Callable[[Any], Any] = lambda result: result,
    most_threads: int = MOST_THREADS,
) -> list[Any]:
    """`then(work(item))` for each item. `work` runs side by side; `then` runs in order, one at a time.

    The caller takes part, and never waits for a helper that is busy with another call.
    """
    helpers = min(usable_threads(), most_threads) - 1
    if helpers < 1:
        return [then(work(item)) for item in items]
    numbered, taking, finishing, failed = enumerate(items), threading.Lock(), threading.Lock(), threading.Event()
    worked: dict[int, Any] = {}
    results: list[Any] = []

    def take() -> tuple[int, Item] | None:
        with taking:
            return None if failed.is_set() else next(numbered, None)

    def drain() -> None:
        try:
            for number, item in iter(take, None):
                worked[number] = work(item)
                with finishing:
                    while len(results) in worked:
                        results.append(then(worked.pop(len(results))))
        except BaseException:
            failed.set()
            raise

    asked = [_helpers().submit(drain) for _ in range(helpers)]
    try:
        drain()
    finally:
        wait(started := [helper for helper in asked if not helper.cancel()])
    for helper in started:
        helper.result()
    return results


def _cores() -> int:
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MOST_THREADS)


@cache
def _helpers() -> ThreadPoolExecutor:
    """One pool for the process, so that callers on many threads do not each bring their own."""
    return ThreadPoolExecutor(max(_cores() - 1, 1), "mmsign")


if hasattr(os, "register_at_fork"):  # A forked child has the pool, but none of its threads.
    os.register_at_fork(after_in_child=_helpers.cache_clear)
