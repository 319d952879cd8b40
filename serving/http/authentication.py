"""Who may call the API, how often, and how much of a replica's work one caller may have at once."""

import asyncio
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from mmsign.formats.errors import InputError, MmsignError
from mmsign.serving.http.errors import TryLater, response_to
from mmsign.serving.http.proxy_limits import KEY_CHECK_HEADER, bearer_key, needs_key
from mmsign.serving.schemas import Caller
from mmsign.serving.service.access import RevokedKey, authenticate
from mmsign.serving.service.service import VerificationService

BURST_S = 5
THREADS_A_KEY, THREADS_A_TENANT = 2, 4
"""A replica computes on one core, so more threads would only make other callers wait."""
SIGNER_PATH = re.compile(r"/v1/signers/([^/]+)(?:/([^/]+))?.*", re.DOTALL)
SIGNING_ACTIONS = {"verify": "verify", "stream": "verify", "signatures": "enrol"}
Result = TypeVar("Result")


def attempted(scope: Scope) -> tuple[str, str | None]:
    """A request's action and signer, as the audit trail names them."""
    if not (named := SIGNER_PATH.fullmatch(scope["path"])):
        return "request", None
    return "request" if scope.get("method") == "DELETE" else SIGNING_ACTIONS.get(named[2], "request"), named[1]


class Doorkeeper:
    """Each key has a budget of requests on each replica, which refills evenly."""

    def __init__(self, service: VerificationService) -> None:
        self._service, self._rate = service, float(os.environ.get("MMSIGN_REQUESTS_PER_S", 200))
        self._paid_until: dict[str, float] = {}
        self._lock = threading.Lock()
        self._key_threads = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(THREADS_A_KEY))
        self._tenant_threads = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(THREADS_A_TENANT))

    def admit(self, scope: Scope) -> Caller:
        try:
            caller, now = authenticate(self._service.store, bearer_key(scope)), time.monotonic()
        except RevokedKey as error:
            self._service.refusals.record(error.caller, *attempted(scope), "revoked_key")
            raise
        with self._service.refusals.recorded(caller, *attempted(scope)), self._lock:
            paid_until = max(self._paid_until.get(caller.id, 0), now) + 1 / self._rate
            if paid_until > now + BURST_S:
                raise TryLater("rate_limited", f"this key may make {self._rate:g} requests a second", 1)
            self._paid_until[caller.id] = paid_until
        return caller

    async def run(self, caller: Caller, work: Callable[..., Result], *arguments: Any) -> Result:
        """Does a caller's work on a thread. More of it waits for that caller's own turn, and never for another's."""
        async with self._key_threads[caller.id], self._tenant_threads[caller.tenant]:
            return await run_in_threadpool(work, *arguments)


class Authentication:
    """Checks the key before a route is even chosen, and so before any body is read."""

    def __init__(self, app: ASGIApp, doorkeeper: Doorkeeper) -> None:
        self._app, self._doorkeeper = app, doorkeeper

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp | Response = self._app
        if scope["type"] == "http" and needs_key(scope):
            try:
                scope["caller"] = caller = await run_in_threadpool(self._doorkeeper.admit, scope)
                if KEY_CHECK_HEADER in Headers(scope=scope):
                    answer = JSONResponse(caller.model_dump())
            except MmsignError as error:
                answer = response_to(error)
        await answer(scope, receive, send)


# The scheme is named for the API's schema; `Authentication` has already checked the key.
async def _any_key(request: Request, _scheme: Annotated[Any, Depends(HTTPBearer(auto_error=False))]) -> Caller:
    return request.scope["caller"]


async def _service(request: Request) -> VerificationService:
    return request.app.state.service


async def _doorkeeper(request: Request) -> Doorkeeper:
    return request.app.state.doorkeeper


AnyKey = Annotated[Caller, Depends(_any_key)]
Service = Annotated[VerificationService, Depends(_service)]
TheDoorkeeper = Annotated[Doorkeeper, Depends(_doorkeeper)]


async def _admin_key(caller: AnyKey, service: Service, request: Request) -> Caller:
    if caller.role != "admin":
        await run_in_threadpool(service.refusals.record, caller, *attempted(request.scope), "forbidden")
        raise InputError("forbidden", "this needs an admin key; a station key can only verify")
    return caller


AdminKey = Annotated[Caller, Depends(_admin_key)]
