"""Limits that stand inside Serve's proxy, which would otherwise buffer any number of bodies of any size.

It learns whose a key is before it reads a body, and gives each key and tenant a share of the node.
"""

import asyncio
import json
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cachetools import LRUCache
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mmsign.formats.errors import InputError, MmsignError, Unavailable
from mmsign.serving.http.carried_bodies import CARRIED, may_be_carried, whole_body
from mmsign.serving.http.cors import readable_across_origins
from mmsign.serving.http.errors import error_document, response_to
from mmsign.serving.http.metrics import Metrics
from mmsign.serving.http.shares import Shares
from mmsign.serving.key_digest import key_digest
from mmsign.serving.schemas import TOKEN_PREFIX, Caller

KEY_CHECK = "mmsign.key_check"
"""In the ASGI scope: asks a replica only to check a request's key, and to say whose it is.

If it is true, the answer also has the digests of the tenant's other keys, which saves asking about each.
"""
ACKNOWLEDGED = "ok"
"""The server's reply to each message of frames on a stream."""
MOST_REQUESTS, MOST_KEYLESS, MOST_STREAMS = 256, 256, 48
SMALL_BYTES = 4 << 20
"""Bodies up to this size have room of their own, so that raw uploads cannot crowd out ordinary verdicts."""
JSON_BYTES = 64 << 10
UPLOAD_ROUTES = ("/verify", "/signatures", "/v1/models")
PATIENCE_S, SLOWEST_BYTES_PER_S = 10.0, 4000
"""A body may fall this far behind that pace."""
STREAM_BACKLOG_BYTES, STREAM_BYTES = 128 << 20, 640 << 20
"""Of frames that no replica has taken yet: on one stream, and on all."""
PASSED_HEADERS = (
    b"authorization",
    b"content-length",
    b"content-type",
    b"host",
    b"idempotency-key",
    b"origin",
    b"x-request-id",
)
"""Serve takes orders from some others, such as to drop a request's time limit."""


def middlewares() -> list[Middleware]:
    """Serve's proxy calls this by name."""
    return [Middleware(ProxyLimits)]


def needs_key(scope: Scope) -> bool:
    """A browser's preflight request has none."""
    return scope["path"].startswith("/v1/") and scope.get("method") != "OPTIONS"


def is_upload(scope: Scope) -> bool:
    return scope["method"] == "POST" and scope["path"].endswith(UPLOAD_ROUTES)


def bearer_key(scope: Scope) -> str:
    scheme, _, key = Headers(scope=scope).get("authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""


def has_token(scope: Scope) -> bool:
    return bearer_key(scope).startswith(TOKEN_PREFIX)


class ProxyLimits:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._largest = int(os.environ.get("MMSIGN_MAX_UPLOAD_MB", 640)) << 20
        self._requests, self._streams = Shares(MOST_REQUESTS, "requests"), Shares(MOST_STREAMS, "streams")
        # One key's share is then the largest upload.
        self._large_bytes = Shares(2 * self._largest, "large uploads")
        self._stream_bytes = Shares(STREAM_BYTES, "streamed frames")
        self._keyless = 0
        # Only for the shares. A replica checks every request's key afresh, so a revocation holds at once.
        self._callers: LRUCache[str, Caller] = LRUCache(100_000)
        self._tenants_met: set[str] = set()
        self._metrics = Metrics(lambda: self._requests.used)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            return await self._app(scope, receive, send)
        if scope["type"] == "http" and scope["path"] == "/metrics":
            return await self._metrics.page()(scope, receive, send)
        scope = {**scope, "headers": [pair for pair in scope["headers"] if pair[0] in PASSED_HEADERS]}
        send = self._metrics.counting(scope, readable_across_origins(scope, send) if has_token(scope) else send)
        try:
            if scope["type"] == "websocket":
                await self._stream(await self._caller(scope), scope, receive, send)
            elif needs_key(scope):
                await self._request(await self._caller(scope), scope, receive, send)
            else:
                await self._without_body(scope, send)
        except MmsignError as error:
            await _refuse(error, scope, receive, send)

    async def _caller(self, scope: Scope) -> Caller:
        if not needs_key(scope):
            raise InputError("not_found", "there is no such stream")
        if not (caller := self._callers.get(digest := _key_digest(scope))):
            self._callers[digest] = caller = Caller(**await self._ask_whose_key(scope))
            if caller.tenant not in self._tenants_met and not has_token(scope):
                self._tenants_met.add(caller.tenant)
                with suppress(MmsignError):  # It only saves later questions.
                    others = (await self._ask_whose_key(scope, with_others=True))["others"]
                    self._callers.update((known, Caller(**holder)) for known, holder in others.items())
        return caller

    async def _ask_whose_key(self, scope: Scope, *, with_others: bool = False) -> dict[str, Any]:
        if not bearer_key(scope):
            raise InputError("bad_key", "the key is missing; send it as Authorization: Bearer KEY")
        answer: list[Message] = []

        async def collect(message: Message) -> None:
            answer.append(message)

        await self._without_body({"method": "POST", **scope, "type": "http", KEY_CHECK: with_others}, collect)
        try:
            document = json.loads(b"".join(message.get("body", b"") for message in answer))
        except ValueError:
            raise Unavailable("unavailable", "no replica answers; try again shortly") from None
        if "error" in document:
            raise (InputError if answer[0]["status"] == 401 else Unavailable)(**document["error"])
        return document

    async def _without_body(self, scope: Scope, send: Send) -> None:
        """Such a request waits for nothing from its sender, so nobody can hold its place."""
        if self._keyless >= MOST_KEYLESS:
            raise Unavailable("overloaded", "the service is busy; try again shortly")
        (messages := asyncio.Queue[Message]()).put_nowait({"type": "http.request"})
        self._keyless += 1
        try:
            await self._app(scope, messages.get, send)
        finally:
            self._keyless -= 1

    async def _request(self, caller: Caller, scope: Scope, receive: Receive, send: Send) -> None:
        largest = min(SMALL_BYTES, self._largest) if has_token(scope) else self._largest
        body = _Body(receive, largest if is_upload(scope) else JSON_BYTES, self._large_bytes, caller)
        has_answered = False

        async def send_unless_refused(message: Message) -> None:
            nonlocal has_answered
            if has_answered or not body.refusal:
                has_answered = True
                if message.get("status") == 401:
                    self._callers.pop(_key_digest(scope), None)
                await send(message)

        length = Headers(scope=scope).get("content-length", "")
        declared = int(length) if length.isdecimal() else 0
        with self._requests.taken(caller), body.expecting(declared):
            if not may_be_carried(scope, declared):
                await self._app(scope, body.receive, send_unless_refused)
            elif (whole := await whole_body(body.receive)) is not None:
                await self._app({**scope, CARRIED: whole}, body.receive, send_unless_refused)
            else:  # No replica saw this key, so a revoked one could otherwise go on holding places.
                self._callers.pop(_key_digest(scope), None)
        if body.refusal and not has_answered:
            raise body.refusal

    async def _stream(self, caller: Caller, scope: Scope, receive: Receive, send: Send) -> None:
        backlog: deque[int] = deque()

        async def bounded_receive() -> Message:
            if (message := await receive())["type"] != "websocket.receive":
                return message
            size = max(len(message.get("bytes") or message.get("text") or ""), 1024)
            try:
                if sum(backlog) + size > STREAM_BACKLOG_BYTES:
                    raise Unavailable("overloaded", "the frames come faster than the service can take them")
                self._stream_bytes.take(caller, size)
            except Unavailable as error:
                await _close_with(error, send)
                return {"type": "websocket.disconnect", "code": 1013}
            backlog.append(size)
            return message

        async def acknowledging_send(message: Message) -> None:
            if message.get("text") == ACKNOWLEDGED and backlog:
                self._stream_bytes.give_back(caller, backlog.popleft())
            await send(message)

        with self._streams.taken(caller):
            try:
                await self._app(scope, bounded_receive, acknowledging_send)
            finally:
                self._stream_bytes.give_back(caller, sum(backlog))


class _Body:
    """A request's body as it arrives. One that grows too large or falls behind ends as if its sender had left."""

    def __init__(self, receive: Receive, limit: int, large_bytes: Shares, caller: Caller) -> None:
        self._receive, self._limit, self._large_bytes, self._caller = receive, limit, large_bytes, caller
        self._received = self._reserved = 0
        self._is_complete, self._patience_s = False, PATIENCE_S
        self.refusal: MmsignError | None = None

    @contextmanager
    def expecting(self, declared: int) -> Iterator[None]:
        """Room is checked for now, but only held as the bytes come: a promise of many must cost others nothing."""
        self._make_room(declared)
        self._release()
        try:
            yield
        finally:
            self._release()

    def _release(self) -> None:
        self._large_bytes.give_back(self._caller, self._reserved)
        self._reserved = 0

    async def receive(self) -> Message:
        if self._is_complete:
            return await self._receive()
        started = (clock := asyncio.get_running_loop().time)()
        try:
            async with asyncio.timeout(self._patience_s):
                message = await self._receive()
            self._received += (size := len(message.get("body", b"")))
            self._make_room(self._received)
        except TimeoutError:
            self.refusal = InputError("too_slow", f"the request's body fell {PATIENCE_S:g} s behind; send it again")
        except MmsignError as error:
            self.refusal = error
        else:
            self._is_complete = not message.get("more_body")
            self._patience_s = min(self._patience_s - (clock() - started) + size / SLOWEST_BYTES_PER_S, PATIENCE_S)
            return message
        return {"type": "http.disconnect"}

    def _make_room(self, size: int) -> None:
        if size > self._limit:
            limit = f"{self._limit >> 20} MiB" if self._limit >> 20 else f"{self._limit >> 10} KiB"
            raise InputError("too_large", f"a request to this route may have {limit} at most")
        if size > max(self._reserved, SMALL_BYTES):
            self._release()  # Taken as a whole, a caller's only upload is never held to a share.
            self._large_bytes.take(self._caller, size)
            self._reserved = size


def _key_digest(scope: Scope) -> str:
    return key_digest(bearer_key(scope))


async def _refuse(error: MmsignError, scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket" and error.code == "bad_key":
        await send({"type": "websocket.accept"})
        await _close_with(error, send)
    else:  # A stream gets an HTTP answer too: closing it before it is accepted would read as 403.
        await response_to(error)(scope, receive, send)


async def _close_with(error: MmsignError, send: Send) -> None:
    await send({"type": "websocket.send", "text": json.dumps(error_document(error.code, error.message))})
    await send({"type": "websocket.close", "code": 1013 if isinstance(error, Unavailable) else 1000})
