"""Who may call the API, and how often."""

import os
import threading
import time
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from mmsign.formats.errors import InputError
from mmsign.serving.access import authenticate
from mmsign.serving.desk import Desk
from mmsign.serving.errors import TryLater
from mmsign.serving.schemas import Caller

BURST_S = 5


class Doorkeeper:
    """Each key has a budget of requests on each replica, which refills evenly."""

    def __init__(self, desk: Desk) -> None:
        self._store, self._rate = desk.store, float(os.environ.get("MMSIGN_REQUESTS_PER_S", 200))
        self._paid_until: dict[str, float] = {}
        self._lock = threading.Lock()

    def admit(self, key: str) -> Caller:
        caller, now = authenticate(self._store, key), time.monotonic()
        with self._lock:
            paid_until = max(self._paid_until.get(caller.id, 0), now) + 1 / self._rate
            if paid_until > now + BURST_S:
                raise TryLater("rate_limited", f"this key may make {self._rate:g} requests a second", 1)
            self._paid_until[caller.id] = paid_until
        return caller


def _any_key(
    request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
) -> Caller:
    return request.app.state.doorkeeper.admit(given.credentials if given else "")


AnyKey = Annotated[Caller, Depends(_any_key)]


async def _admin_key(caller: AnyKey) -> Caller:
    if caller.role != "admin":
        raise InputError("forbidden", "this needs an admin key; a station key can only verify")
    return caller


async def _desk(request: Request) -> Desk:
    return request.app.state.desk


AdminKey = Annotated[Caller, Depends(_admin_key)]
TheDesk = Annotated[Desk, Depends(_desk)]
