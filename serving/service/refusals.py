"""Puts refused tries into the audit trail, within a bound, so that no caller can fill the store with them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

from cachetools import TTLCache

from mmsign.formats.errors import InputError, MmsignError, Unavailable
from mmsign.serving.parameters import Action
from mmsign.serving.schemas import Caller
from mmsign.serving.store.store import Store, checked_name, record

ROWS_EACH_WINDOW = 20
"""For each key and cause, on each replica."""
UNUSABLE_EACH_WINDOW = 100
"""For each key and signer."""
WINDOW_S = 3600
LAST_ROW = "more such refusals within the hour are not listed"


class Refusals:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._numbers: TTLCache[tuple[str, str, str], Iterator[int]] = TTLCache(100_000, WINDOW_S)

    @contextmanager
    def recorded(self, caller: Caller, action: Action, signer: str | None) -> Iterator[None]:
        try:
            yield
        except MmsignError as error:
            if isinstance(error, InputError) or error.code in ("delayed", "rate_limited"):  # An outage is no refusal.
                self.record(caller, action, signer, error.code)
            raise

    def count_unusable(self, caller: Caller, signer: str) -> None:
        """An unusable signature counts as no failure, so this is all that bounds the verdicts that it writes."""
        if self._next_number(caller, f"unusable/{signer}") > UNUSABLE_EACH_WINDOW:
            message = f"this key has sent {UNUSABLE_EACH_WINDOW} unusable signatures of this signer within the hour"
            raise Unavailable("rate_limited", f"{message}; check its pad or radar")

    def _next_number(self, caller: Caller, cause: str) -> int:
        with self._lock:
            return next(self._numbers.setdefault((caller.tenant, caller.id, cause), count(1)))

    def record(self, caller: Caller, action: Action, signer: str | None, cause: str) -> None:
        if (number := self._next_number(caller, cause)) > ROWS_EACH_WINDOW:
            return
        details = {"outcome": cause, "subject": LAST_ROW if number == ROWS_EACH_WINDOW else None}
        with suppress(InputError):  # Text that is no name stays out of the trail.
            details["signer"] = signer and checked_name(signer, "signer")
        # The refusal stands even where it cannot be recorded.
        with suppress(Unavailable), self._store.database.writing() as connection:
            if self._store.has_tenant(connection, caller.tenant):
                record(connection, caller.tenant, caller.id, action, **details)
