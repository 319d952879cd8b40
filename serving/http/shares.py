"""Divides a node's room among keys and tenants, so that none of them can take all of it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from mmsign.formats.errors import Unavailable
from mmsign.serving.schemas import Caller

KEY_SHARE, TENANT_SHARE = 0.5, 0.75
"""Of what the others leave. A lone caller so gets much, and some room is free however many are greedy."""


class Shares:
    """Of one thing, such as requests in flight. For use on one event loop."""

    def __init__(self, capacity: int, what: str) -> None:
        self.used, self._capacity, self._what = 0, capacity, what
        self._held: Counter[tuple[str, str]] = Counter()

    @contextmanager
    def taken(self, caller: Caller) -> Iterator[None]:
        self.take(caller)
        try:
            yield
        finally:
            self.give_back(caller)

    def take(self, caller: Caller, amount: int = 1) -> None:
        free = self._capacity - self.used
        if amount > free:
            raise Unavailable("overloaded", f"the service has no room for more {self._what}; try again shortly")
        for kind, name, share in (("key", caller.id, KEY_SHARE), ("tenant", caller.tenant, TENANT_SHARE)):
            held = self._held[kind, name]
            if held and held + amount > share * (free + held):
                raise Unavailable("rate_limited", f"this {kind} has its share of {self._what} under way")
        self._change(caller, amount)

    def give_back(self, caller: Caller, amount: int = 1) -> None:
        self._change(caller, -amount)

    def _change(self, caller: Caller, amount: int) -> None:
        self.used += amount
        for holder in (("key", caller.id), ("tenant", caller.tenant)):
            self._held[holder] += amount
            if not self._held[holder]:
                del self._held[holder]
