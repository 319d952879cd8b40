"""How often a caller may ask, and how much of a replica's work it may have at once."""

import asyncio
import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from cachetools import TTLCache
from starlette.concurrency import run_in_threadpool

from mmsign.formats.errors import Unavailable
from mmsign.serving.schemas import Caller

BURST_S = 5
TURNS_A_KEY, TURNS_A_TENANT = 2, 4
"""A replica computes on one core, so more at once would only make other callers wait."""
HEAD_START_S = 0.01
"""About what a verdict computes for. Side by side, they would lose time in handing each other the interpreter."""
Result = TypeVar("Result")


class RateLimiter:
    """Each key has a budget of requests on each replica, which refills evenly."""

    def __init__(self) -> None:
        self._rate = float(os.environ.get("MMSIGN_REQUESTS_PER_S", 200))
        # Browsers' tokens come and go, and an idle caller has nothing left to pay.
        self._paid_until: TTLCache[str, float] = TTLCache(math.inf, BURST_S)
        self._lock = threading.Lock()

    def charge(self, caller: Caller) -> None:
        with self._lock:
            paid_until = max(self._paid_until.get(caller.account, 0), now := time.monotonic()) + 1 / self._rate
            if paid_until > now + BURST_S:
                raise Unavailable("rate_limited", f"this key may make {self._rate:g} requests a second")
            self._paid_until[caller.account] = paid_until


class ConcurrencyLimiter:
    """A caller's further work waits for its own earlier work, and for no more than a moment for another caller's."""

    def __init__(self) -> None:
        self._keys = WeakValueDictionary[str, asyncio.Semaphore]()
        self._starting = asyncio.Lock()
        self._tenants = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(TURNS_A_TENANT))

    @asynccontextmanager
    async def turn(self, caller: Caller) -> AsyncIterator[None]:
        own = self._keys.setdefault(caller.account, asyncio.Semaphore(TURNS_A_KEY))
        async with own, self._tenants[caller.tenant]:
            yield

    async def run(self, caller: Caller, work: Callable[..., Result], *arguments: Any) -> Result:
        """On a thread, in the caller's turn."""
        async with self.turn(caller), self._head_start():
            return await run_in_threadpool(work, *arguments)

    @asynccontextmanager
    async def _head_start(self) -> AsyncIterator[None]:
        """Work starts once the work before it is done, or has run for HEAD_START_S."""
        await self._starting.acquire()
        loop = asyncio.get_running_loop()
        (over := loop.create_future()).add_done_callback(lambda _: self._starting.release())
        timer = loop.call_later(HEAD_START_S, over.cancel)
        try:
            yield
        finally:
            timer.cancel()
            over.cancel()
