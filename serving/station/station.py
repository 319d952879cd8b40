"""A signing station: frames in from the card, verdicts back from the service."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from mmsign.formats.errors import InputError, MmsignError
from mmsign.formats.radar.settings import cli_text
from mmsign.formats.stores.dataset import UNLABELLED, Labels
from mmsign.serving.client import Client, refusal, signer_path
from mmsign.serving.parameters import SIGNING_ROLES, Terms
from mmsign.serving.schemas import Signer, Verdict
from mmsign.serving.station.dca1000 import CardError
from mmsign.serving.station.radar import Notice, Radar, Stream

ANSWER_S = 60
CATCH_UP_S = 3.0
"""When a stream stops, the service may still be at work on frames that hold a whole signature."""


@dataclass(frozen=True)
class Station:
    client: Client
    radar: Radar
    enrolling: bool = False
    thin: bool = False
    spool: Path | None = None
    notice: Notice = lambda _: None

    def take(self, signer: str, terms: Terms = Terms()) -> Verdict | Signer:
        """Records until this signer has signed once."""
        bound = terms.model_dump(exclude_defaults=True)
        if bound and self.enrolling:
            raise InputError("bad_request", f"an enrolment takes no {' or '.join(bound)}")
        if (caller := self.client.me()).role not in SIGNING_ROLES:
            raise InputError("forbidden", f"a key of the role {caller.role} cannot take signatures")
        if not self.enrolling:
            self.client.signer(signer)
        elif caller.role not in ("enroller", "admin"):
            raise InputError("forbidden", "enrolling needs an enroller or admin key; a station key can only verify")
        prompt = f"{signer} may sign now"
        if self.thin:
            return self.radar.retried(partial(self._streamed, signer, bound, prompt), self.notice)
        labels = Labels("", signer, UNLABELLED, tenant=caller.tenant, simulated=self.radar.simulated)
        return self._gated(labels, bound, prompt)

    def _gated(self, labels: Labels, terms: dict[str, Any], prompt: str) -> Verdict | Signer:
        from mmsign.serving.station.signing import signature

        send: Callable[..., Verdict | Signer] = (
            self.client.enrol if self.enrolling else partial(self.client.verify, **terms)
        )
        with signature(self.radar, self.notice, prompt, self.spool) as signed:
            try:
                answer = send(labels.signer, signed.segment.whole())
            except MmsignError as error:
                # Nobody vouches for what was refused. A signer who was erased meanwhile is not kept at all.
                if error.code != "unknown_signer":
                    signed.keep(labels)
                raise
            signed.keep(replace(labels, label="genuine") if self.enrolling else labels)
            return answer

    def _streamed(self, signer: str, terms: dict[str, Any], prompt: str) -> Verdict:
        url = f"ws{self.client.url.removeprefix('http')}{signer_path(signer)}/stream?{urlencode(terms)}"
        options = {
            "additional_headers": self.client.headers,
            "ssl": self.client.tls,
            "compression": None,
            "proxy": None,
        }
        try:
            with (
                self.radar.streaming(self.notice, prompt) as stream,
                connect(url, max_queue=None, **options) as socket,  # type: ignore[arg-type]
            ):
                answer = self._answer_to(stream, socket)
        except InvalidStatus as error:
            refused = refusal(bytes(error.response.body), error.response.status_code)
            raise CardError(refused.code, refused.message) from error
        except (OSError, WebSocketException) as error:
            raise CardError("unreachable", f"the stream to the service broke ({error})") from error
        if "error" in (document := json.loads(answer)):
            raise refusal(answer)
        return Verdict(**document)

    def _answer_to(self, stream: Stream, socket: ClientConnection) -> str:
        with suppress(ConnectionClosed):  # The server closes once it has answered.
            socket.send(cli_text(stream.profile))
            for frame in stream.frames:
                socket.send(frame.tobytes())
                with suppress(TimeoutError):
                    return _answer(socket, 0)
            if not self.radar.replayed:
                with suppress(TimeoutError):
                    return _answer(socket, CATCH_UP_S)
                raise CardError("no_samples", "the stream stopped before a signature was complete")
            socket.send("end")
        return _answer(socket, ANSWER_S)


def _answer(socket: ClientConnection, wait_s: float) -> str:
    """Passes over the acknowledgements of frames."""
    while not (message := str(socket.recv(timeout=wait_s))).startswith("{"):
        continue
    return message
