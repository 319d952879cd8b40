"""Lets a tenant's own pages call the service with a one-use token. An answer to a key is for no other origin."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import Message, Scope, Send

PREFLIGHT_HEADERS = {
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": "Authorization, Idempotency-Key",
    "Access-Control-Max-Age": "600",
    "Vary": "Origin",
}


def origin_of(scope: Scope) -> str:
    return Headers(scope=scope).get("origin", "")


def preflight_answer(origin: str) -> Response:
    return Response(status_code=204, headers=PREFLIGHT_HEADERS | {"Access-Control-Allow-Origin": origin})


def readable_across_origins(scope: Scope, send: Send) -> Send:
    """Refusals too, so that a page can say why. From an unlisted origin, a token gets only those."""

    async def marked(message: Message) -> None:
        if message["type"] == "http.response.start" and (origin := origin_of(scope)):
            allowed = {"Access-Control-Allow-Origin": origin, "Access-Control-Expose-Headers": "Retry-After"}
            MutableHeaders(scope=message).update(allowed | {"Vary": "Origin"})
        await send(message)

    return marked
