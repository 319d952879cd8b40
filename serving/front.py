"""Stands before the API, inside Serve's proxy, which would otherwise buffer any number of bodies of any size.

It sees every replica's answers, so it also keeps the metrics.
"""

import json
import os
import time
from collections import deque

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mmsign.serving.errors import STATUS

REASON_HEADER = "mmsign-reason"
ACKNOWLEDGED = "ok"
"""The server's reply to each message of frames on a stream."""
MOST_REQUESTS = 256
MOST_STREAMS = 32
"""A waiting stream holds one of a replica's places, and must never hold them all."""
SMALL_BYTES = 4 << 20
"""Bodies up to this size have room of their own, so that raw uploads cannot crowd out ordinary verdicts."""
STREAM_BACKLOG_BYTES = 128 << 20
ROUTES = ("verify", "signatures", "healthz")


def error_response(code: str, message: str, status: int | None = None, retry_after_s: int | None = None) -> Response:
    status = status or STATUS.get(code, 422)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    headers |= {"Retry-After": str(retry_after_s or 1)} if status in (429, 503) else {}
    return JSONResponse({"error": {"code": code, "message": message}}, status, headers)


def middlewares() -> list[Middleware]:
    """Serve's proxy calls this by name."""
    return [Middleware(Front)]


class Front:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._largest = int(os.environ.get("MMSIGN_MAX_UPLOAD_MB", 640)) << 20
        self._requests = self._streams = self._large_bytes = 0
        self._registry = registry = CollectorRegistry()
        self._answers = Counter("mmsign_requests", "Requests answered", ["route", "status"], registry=registry)
        self._verdicts = Counter("mmsign_verdicts", "Verdicts given", ["reason"], registry=registry)
        self._seconds = Histogram("mmsign_request_seconds", "Time to answer", ["route"], registry=registry)
        Gauge("mmsign_requests_in_flight", "Requests being served", registry=registry).set_function(
            lambda: self._requests
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] == "/metrics":
            await Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)(scope, receive, send)
        elif scope["type"] == "http":
            await self._request(scope, receive, self._counting(scope, send))
        elif scope["type"] == "websocket":
            await self._stream(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, size: int, more: int) -> Response | None:
        if size > self._largest:
            return error_response("too_large", f"a request may have {self._largest >> 20} MiB at most")
        if self._large_bytes + more > self._largest or self._requests > MOST_REQUESTS:
            return error_response("overloaded", "the service is busy; try again shortly")
        return None

    async def _request(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = reserved = 0
        refusal: Response | None = None
        has_answered = False

        def reserve(size: int) -> None:
            nonlocal refusal, reserved
            more = max(size - reserved, 0) if size > SMALL_BYTES else 0
            if not (refusal := self._refusal(size, more)):
                reserved, self._large_bytes = reserved + more, self._large_bytes + more

        async def bounded_receive() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > max(reserved, SMALL_BYTES):
                reserve(received)
            return {"type": "http.disconnect"} if refusal else message

        async def send_unless_refused(message: Message) -> None:
            nonlocal has_answered
            if not refusal:
                has_answered = True
                await send(message)

        self._requests += 1
        try:
            declared = Headers(scope=scope).get("content-length", "0")
            reserve(int(declared) if declared.isdecimal() else 0)
            if not refusal:
                await self._app(scope, bounded_receive, send_unless_refused)
            if refusal and not has_answered:
                await refusal(scope, receive, send)
        finally:
            self._requests, self._large_bytes = self._requests - 1, self._large_bytes - reserved

    async def _stream(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._streams >= MOST_STREAMS:
            await send({"type": "websocket.close", "code": 1013})
            return
        backlog: deque[int] = deque()

        async def bounded_receive() -> Message:
            message = await receive()
            backlog.append(size := max(len(message.get("bytes") or message.get("text") or ""), 1024))
            self._large_bytes += size
            if self._refusal(0, 0) or sum(backlog) > STREAM_BACKLOG_BYTES:
                await send({"type": "websocket.close", "code": 1013})
                return {"type": "websocket.disconnect", "code": 1013}
            return message

        async def acknowledging_send(message: Message) -> None:
            if message.get("text") == ACKNOWLEDGED and backlog:
                self._large_bytes -= backlog.popleft()
            elif (text := message.get("text") or "").startswith('{"id"'):
                self._verdicts.labels(json.loads(text)["reason"]).inc()
            await send(message)

        self._streams += 1
        try:
            await self._app(scope, bounded_receive, acknowledging_send)
        finally:
            self._streams, self._large_bytes = self._streams - 1, self._large_bytes - sum(backlog)

    def _counting(self, scope: Scope, send: Send) -> Send:
        # A label must never hold a signer's name.
        route = last if (last := scope["path"].rpartition("/")[2]) in ROUTES else "other"
        started = time.perf_counter()

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._answers.labels(route, message["status"]).inc()
                self._seconds.labels(route).observe(time.perf_counter() - started)
                if reason := Headers(raw=message.get("headers", [])).get(REASON_HEADER):
                    self._verdicts.labels(reason).inc()
            await send(message)

        return counted
