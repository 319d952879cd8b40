"""Who may call the API."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from mmsign.formats.errors import InputError, MmsignError
from mmsign.formats.stores.dataset import normal_name
from mmsign.serving.http.carried_bodies import carried_receive
from mmsign.serving.http.cors import origin_of, readable_across_origins
from mmsign.serving.http.errors import response_to
from mmsign.serving.http.proxy_limits import KEY_CHECK, bearer_key, has_token, is_upload, needs_key
from mmsign.serving.http.rate_limits import ConcurrencyLimiter, RateLimiter
from mmsign.serving.parameters import SIGNING_ROLES, Action, Role
from mmsign.serving.schemas import Caller
from mmsign.serving.service.access import LapsedKey, authenticate, working_keys
from mmsign.serving.service.service import VerificationService
from mmsign.serving.service.tokens import TokenHolder, authenticate_token

SIGNER_PATH = re.compile(r"/v1/signers/([^/]+)(?:/([^/]+))?.*", re.DOTALL)
SIGNING_ACTIONS: dict[str, Action] = {"verify": "verify", "stream": "verify", "signatures": "enrol"}


def attempted(scope: Scope) -> tuple[Action, str | None]:
    """A request's action and signer, as the audit trail names them."""
    if not (named := SIGNER_PATH.fullmatch(scope["path"])):
        return "request", None
    return "request" if scope.get("method") == "DELETE" else SIGNING_ACTIONS.get(named[2], "request"), named[1]


class Authenticator:
    def __init__(self, service: VerificationService) -> None:
        self._service, self._rate_limiter = service, RateLimiter()

    def caller_of(self, scope: Scope) -> Caller:
        """Whose the request's key is, unless it is unknown, has lapsed or is over its rate."""
        refusals = self._service.refusals
        try:
            caller = (authenticate_token if has_token(scope) else authenticate)(self._service.store, bearer_key(scope))
        except LapsedKey as error:
            refusals.record(error.caller, *attempted(scope), error.cause)
            raise
        with refusals.recorded(caller, *attempted(scope)):
            self._rate_limiter.charge(caller)
            if isinstance(caller, TokenHolder) and KEY_CHECK not in scope:
                _confine(caller, scope)
        return caller

    def others_of(self, caller: Caller) -> dict[str, dict[str, Any]]:
        return {digest: one.model_dump() for digest, one in working_keys(self._service.store, caller.tenant).items()}

    def require_role(self, caller: Caller, roles: Sequence[Role], scope: Scope) -> None:
        if caller.role not in roles:
            self._service.refusals.record(caller, *attempted(scope), "forbidden")
            raise InputError("forbidden", f"this needs a key of the role {' or '.join(roles)}, not {caller.role}")


def _confine(holder: TokenHolder, scope: Scope) -> None:
    if (scope.get("method"), normal_name(scope["path"])) != ("POST", f"/v1/signers/{holder.signer}/verify"):
        raise InputError("forbidden", "a token can only have one signature of its own signer judged")
    if origin_of(scope) not in holder.origins:
        raise InputError("forbidden", "a token works only from a page at one of the tenant's origins")


class AuthenticationMiddleware:
    """Checks the key before a route is even chosen, and so before any body is read."""

    def __init__(self, app: ASGIApp, authenticator: Authenticator, limiter: ConcurrencyLimiter) -> None:
        self._app, self._authenticator, self._limiter = app, authenticator, limiter

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not needs_key(scope):
            return await self._app(scope, receive, send)
        receive = carried_receive(scope) or receive
        if has_token(scope):
            send = readable_across_origins(scope, send)
        try:
            scope["caller"] = caller = await run_in_threadpool(self._authenticator.caller_of, scope)
        except MmsignError as error:
            return await response_to(error)(scope, receive, send)
        if KEY_CHECK in scope:
            others = await run_in_threadpool(self._authenticator.others_of, caller) if scope[KEY_CHECK] else {}
            holder = {"id": caller.account, "tenant": caller.tenant, "role": caller.role}
            await JSONResponse(holder | {"others": others})(scope, receive, send)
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


def _of_role(*roles: Role) -> Any:
    async def checked(caller: AnyKey, request: Request) -> Caller:
        if caller.role not in roles:  # Only a refusal needs a thread, to be written to the audit trail.
            await run_in_threadpool(request.app.state.authenticator.require_role, caller, roles, request.scope)
        return caller

    return Depends(checked)


SigningKey = Annotated[Caller, _of_role(*SIGNING_ROLES)]
EnrollerKey = Annotated[Caller, _of_role("enroller", "admin")]
ReviewerKey = Annotated[Caller, _of_role("reviewer", "admin")]
AuditorKey = Annotated[Caller, _of_role("auditor", "admin")]
StaffKey = Annotated[Caller, _of_role("enroller", "reviewer", "auditor", "admin")]
AdminKey = Annotated[Caller, _of_role("admin")]
