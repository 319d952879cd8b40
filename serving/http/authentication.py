"""Who may call the API."""

import re
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from mmsign.formats.errors import InputError, MmsignError
from mmsign.serving.http.errors import response_to
from mmsign.serving.http.proxy_limits import KEY_CHECK_HEADER, bearer_key, is_upload, needs_key
from mmsign.serving.http.rate_limits import ConcurrencyLimiter, RateLimiter
from mmsign.serving.schemas import Caller
from mmsign.serving.service.access import RevokedKey, authenticate
from mmsign.serving.service.service import VerificationService

SIGNER_PATH = re.compile(r"/v1/signers/([^/]+)(?:/([^/]+))?.*", re.DOTALL)
SIGNING_ACTIONS = {"verify": "verify", "stream": "verify", "signatures": "enrol"}


def attempted(scope: Scope) -> tuple[str, str | None]:
    """A request's action and signer, as the audit trail names them."""
    if not (named := SIGNER_PATH.fullmatch(scope["path"])):
        return "request", None
    return "request" if scope.get("method") == "DELETE" else SIGNING_ACTIONS.get(named[2], "request"), named[1]


class Authenticator:
    def __init__(self, service: VerificationService) -> None:
        self._service, self._rate_limiter = service, RateLimiter()

    def caller_of(self, scope: Scope) -> Caller:
        """Whose the request's key is, unless it is unknown, revoked or over its rate."""
        refusals = self._service.refusals
        try:
            caller = authenticate(self._service.store, bearer_key(scope))
        except RevokedKey as error:
            refusals.record(error.caller, *attempted(scope), "revoked_key")
            raise
        with refusals.recorded(caller, *attempted(scope)):
            self._rate_limiter.charge(caller)
        return caller


class AuthenticationMiddleware:
    """Checks the key before a route is even chosen, and so before any body is read."""

    def __init__(self, app: ASGIApp, authenticator: Authenticator, limiter: ConcurrencyLimiter) -> None:
        self._app, self._authenticator, self._limiter = app, authenticator, limiter

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not needs_key(scope):
            return await self._app(scope, receive, send)
        try:
            scope["caller"] = caller = await run_in_threadpool(self._authenticator.caller_of, scope)
        except MmsignError as error:
            return await response_to(error)(scope, receive, send)
        if KEY_CHECK_HEADER in Headers(scope=scope):
            await JSONResponse(caller.model_dump())(scope, receive, send)
        elif is_upload(scope):  # It takes its turn once its body has come, so that a slow one holds none.
            await self._app(scope, receive, send)
        else:
            async with self._limiter.turn(caller):
                await self._app(scope, receive, send)


# The scheme is named for the API's schema; the middleware has already checked the key.
async def _any_key(request: Request, _scheme: Annotated[Any, Depends(HTTPBearer(auto_error=False))]) -> Caller:
    return request.scope["caller"]


async def _service(request: Request) -> VerificationService:
    return request.app.state.service


async def _limiter(request: Request) -> ConcurrencyLimiter:
    return request.app.state.limiter


AnyKey = Annotated[Caller, Depends(_any_key)]
Service = Annotated[VerificationService, Depends(_service)]
Limiter = Annotated[ConcurrencyLimiter, Depends(_limiter)]


async def _admin_key(caller: AnyKey, service: Service, request: Request) -> Caller:
    if caller.role != "admin":
        await run_in_threadpool(service.refusals.record, caller, *attempted(request.scope), "forbidden")
        raise InputError("forbidden", "this needs an admin key; a station key can only verify")
    return caller


AdminKey = Annotated[Caller, Depends(_admin_key)]
