"""Refusals of the service, and the HTTP status of each kind."""

from starlette.responses import JSONResponse, Response

from mmsign.formats.errors import MmsignError, Unavailable

STATUS = {
    "bad_key": 401,
    "token_used": 401,
    "forbidden": 403,
    "unknown_signer": 404,
    "not_found": 404,
    "too_slow": 408,
    "duplicate": 409,
    "no_references": 409,
    "key_reused": 409,
    "last_admin_key": 409,
    "not_kept": 409,
    "not_served": 409,
    "no_origins": 409,
    "too_large": 413,
    "delayed": 429,
    "rate_limited": 429,
}
"""Any other fault in the input is 422, and any other outage 503."""


def error_document(code: str, message: str) -> dict[str, dict[str, str]]:
    return {"error": {"code": code, "message": message}}


def error_response(code: str, message: str, status: int | None = None, retry_after_s: int | None = None) -> Response:
    status, headers = status or STATUS.get(code, 422), {}
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    elif status == 408:
        headers["Connection"] = "close"
    elif status in (429, 503):
        headers["Retry-After"] = str(retry_after_s or 1)
    return JSONResponse(error_document(code, message), status, headers)


def response_to(error: MmsignError) -> Response:
    if isinstance(error, Unavailable):
        return error_response(error.code, error.message, STATUS.get(error.code, 503), error.retry_after_s)
    return error_response(error.code, error.message)
