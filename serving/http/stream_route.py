"""A WebSocket for thin stations, which stream raw frames and leave the front end to the server."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from starlette.concurrency import run_in_threadpool

from mmsign.formats.errors import InputError, MmsignError, PoorSignature
from mmsign.formats.radar.plausibility import check_samples
from mmsign.formats.radar.profile import RadarProfile
from mmsign.operators.radar.segmenter import Segment, Segmenter
from mmsign.serving.http.errors import error_document
from mmsign.serving.http.proxy_limits import ACKNOWLEDGED
from mmsign.serving.http.queries import require_known
from mmsign.serving.http.uploaded_recordings import named_or_written
from mmsign.serving.parameters import SIGNING_ROLES, Terms, checked
from mmsign.serving.service.attempts import Attempt

router = APIRouter()
SILENCE_S = 10
LONGEST_WAIT_S = 240


@router.websocket("/v1/signers/{signer}/stream")
async def stream(socket: WebSocket, signer: str) -> None:
    """Takes the settings as text, then whole frames as bytes, until a signature ends or the station says `end`."""
    service, authenticator = socket.app.state.service, socket.app.state.authenticator
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            caller = await run_in_threadpool(authenticator.caller_of, socket.scope)
            run = partial(socket.app.state.limiter.run, caller)
            await run(authenticator.require_role, caller, SIGNING_ROLES, socket.scope)
            require_known(
                "query parameter", (name for name, _ in socket.query_params.multi_items()), Terms.model_fields
            )
            terms = checked(Terms, **socket.query_params)
            await run(service.admit, caller, signer)
            if not isinstance(config := await _next(socket), str):
                raise InputError("bad_request", "the first message is the radar's settings, as text")
            segment = await _signature(socket, await run(named_or_written, config), run)
            # The key may have been revoked while the station waited for someone to sign.
            verdict = await run(
                lambda: service.verify(
                    authenticator.caller_of(socket.scope), signer, lambda: _attempts(segment), terms=terms
                )
            )
            await socket.send_text(verdict.model_dump_json(exclude_none=True))
        except MmsignError as error:
            await socket.send_json(error_document(error.code, error.message))
        await socket.close()


async def _next(socket: WebSocket) -> str | bytes:
    try:
        message = await asyncio.wait_for(socket.receive(), SILENCE_S)
    except TimeoutError:
        raise InputError("bad_request", f"nothing came for {SILENCE_S} s") from None
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return message.get("bytes") or message.get("text") or ""


async def _signature(socket: WebSocket, profile: RadarProfile, run: Callable[..., Awaitable[Any]]) -> Segment | None:
    profile.require_decodable()
    segmenter, deadline = None, time.monotonic() + LONGEST_WAIT_S

    def take(data: bytes) -> Segment | None:
        nonlocal segmenter
        frames = np.frombuffer(data, "<i2").reshape(-1, 1, profile.loops, profile.loop_words)
        segmenter = segmenter or Segmenter(check_samples(profile, frames[0, 0]))
        return next(filter(None, map(segmenter.push, frames)), None)

    while isinstance(data := await _next(socket), bytes):
        if len(data) % profile.frame_bytes:
            raise InputError("no_whole_frame", f"a message holds whole frames of {profile.frame_bytes:,} bytes")
        if segment := await run(take, data):
            return segment
        if time.monotonic() > deadline:
            return None
        await socket.send_text(ACKNOWLEDGED)
    return await run(segmenter.finish) if segmenter else None


def _attempts(segment: Segment | None) -> list[Attempt]:
    if not segment:
        raise PoorSignature("no_hand", "no moving hand was seen")
    return [Attempt.of("the stream", segment.whole())]
