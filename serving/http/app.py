"""The HTTP API and console, as a plain FastAPI app."""

from functools import partial
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy import text
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from mmsign.formats.errors import InputError, MmsignError
from mmsign.serving.console.pages import Page, pages
from mmsign.serving.http import audit_routes, model_routes, signer_routes, stream_route, tenant_routes, verdict_routes
from mmsign.serving.http.authentication import AuthenticationMiddleware, Authenticator, Service
from mmsign.serving.http.cors import origin_of, preflight_answer
from mmsign.serving.http.errors import error_response, response_to
from mmsign.serving.http.queries import refuse_unknown_parameters
from mmsign.serving.http.rate_limits import ConcurrencyLimiter
from mmsign.serving.parameters import first_fault
from mmsign.serving.schemas import Error
from mmsign.serving.service.service import VerificationService
from mmsign.serving.service.tokens import is_listed_origin


def build_api(service: VerificationService) -> FastAPI:
    # The interactive pages are off, since they load their scripts from outside.
    app = FastAPI(title="mmsign", version="1", docs_url=None, redoc_url=None, redirect_slashes=False)
    state = app.state
    state.service, state.authenticator, state.limiter = service, Authenticator(service), ConcurrencyLimiter()
    app.add_middleware(AuthenticationMiddleware, authenticator=state.authenticator, limiter=state.limiter)
    errors: dict[int | str, dict[str, Any]] = {status: {"model": Error} for status in ("4XX", 422, 503)}
    for routes in (signer_routes, verdict_routes, tenant_routes, model_routes, audit_routes):
        app.include_router(routes.router, responses=errors, dependencies=[Depends(refuse_unknown_parameters)])
    app.include_router(stream_route.router)
    for kind in (MmsignError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _answer_error)
    app.get("/healthz", tags=["service"])(health)
    app.get("/.well-known/jwks.json", tags=["service"])(receipt_keys)
    app.options("/v1/signers/{signer}/verify", include_in_schema=False)(_preflight)
    for path, page in pages():
        app.add_route(path, partial(_page, page), ["GET"], include_in_schema=False)
    return app


def health(service: Service) -> dict[str, str]:
    with service.store.database.reading() as connection:
        connection.execute(text("SELECT 1"))
    service.store.keyring.current()
    service.store.receipt_keys.public_keys()
    return {"status": "ok"}


def receipt_keys(service: Service) -> dict[str, list[dict[str, Any]]]:
    """The public keys that check receipts: every one that has ever signed."""
    return service.store.receipt_keys.public_keys()


def _preflight(request: Request, service: Service) -> Response:
    if not is_listed_origin(service.store, origin := origin_of(request.scope)):
        raise InputError("forbidden", "no tenant lists this origin")
    return preflight_answer(origin)


async def _page(page: Page, _request: Request) -> Response:
    return Response(page.content, headers=page.headers)


async def _answer_error(_request: Request, error: Exception) -> Response:
    if isinstance(error, MmsignError):
        return response_to(error)
    if isinstance(error, RequestValidationError):
        return error_response("bad_request", first_fault(error.errors()))
    if isinstance(error, HTTPException):
        return error_response(
            "not_found" if error.status_code == 404 else "bad_request", error.detail, error.status_code
        )
    if isinstance(error, ClientDisconnect):
        return error_response("bad_request", "the upload broke off", 400)
    return error_response("internal", "the service failed; no verdict was reached", 500)
