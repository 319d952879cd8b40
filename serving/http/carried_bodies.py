"""A verdict's small body travels from the proxy to a replica inside its request.

Serve would have the replica call back for it twice, which costs more than judging a pen signature does.
"""

import asyncio

from starlette.types import Message, Receive, Scope

CARRIED_BYTES = 256 << 10
CARRIED = "mmsign.body"
"""Its key in the ASGI scope, where no caller can put anything."""


def may_be_carried(scope: Scope, declared: int) -> bool:
    return 0 < declared <= CARRIED_BYTES and scope["path"].startswith("/v1/signers/")


async def whole_body(receive: Receive) -> bytes | None:
    """None if its sender left."""
    parts = []
    while (message := await receive())["type"] == "http.request":
        parts.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(parts)
    return None


def carried_receive(scope: Scope) -> Receive | None:
    """What gives a request's body, if it carries one. Serve cancels a request whose sender has left."""
    if CARRIED not in scope:
        return None
    (messages := asyncio.Queue[Message]()).put_nowait({"type": "http.request", "body": scope[CARRIED]})
    return messages.get
