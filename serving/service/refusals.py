"""Puts refused tries into the audit trail, within a bound, so that no caller can fill the store with them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

from cachetools import TTLCache

from mmsign.formats.errors import InputError, MmsignError
from mmsign.serving.http.errors import STATUS
from mmsign.serving.schemas import Caller
from mmsign.serving.store.store import Store, checked_name, record

ROWS_EACH_WINDOW = 20
"""For each key and cause, on each replica."""
WINDOW_S = 3600
LAST_ROW = "more such refusals within the hour are not listed"


class Refusals:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._numbers: TTLCache[tuple[str, str, str], Iterator[int]] = TTLCache(100_000, WINDOW_S)

    @contextmanager
    def recorded(self, caller: Caller, action: str, signer: str | None) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if STATUS.get(error.code) != 503:  # The service's own failure is no refusal.
                self.record(caller, action, signer, error.code)
            raise

    def record(self, caller: Caller, action: str, signer: str | None, cause: str) -> None:
        with self._lock:
            number = next(self._numbers.setdefault((caller.tenant, caller.id, cause), count(1)))
        if number > ROWS_EACH_WINDOW:
            return
        details = {"outcome": cause, "subject": LAST_ROW if number == ROWS_EACH_WINDOW else None}
        with suppress(InputError):  # Text that is no name stays out of the trail.
            details["signer"] = signer and checked_name(signer, "signer")
        # The refusal stands even where it cannot be recorded, as for a tenant that does not exist.
        with suppress(MmsignError), self._store.database.writing() as connection:
            self._store.require_tenant(connection, caller.tenant)
            record(connection, caller.tenant, caller.id, action, **details)
