"""A signing station: frames in from the card, verdicts back from the service."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from mmsign.formats.errors import InputError, MmsignError
from mmsign.formats.radar.capture import Frames
from mmsign.formats.radar.plausibility import check_samples
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.radar.settings import cli_text, read_profile, settings_path
from mmsign.formats.stores.dataset import UNLABELLED, Labels
from mmsign.serving.client import Client, refusal, signer_path
from mmsign.serving.schemas import Signer, Verdict
from mmsign.serving.station.dca1000 import Card, CardError, chirping, recording

RECONNECT_S = 2.0


@dataclass(frozen=True)
class Radar:
    card: Card
    profile: RadarProfile
    serial_port: str | None = None
    """None where something else starts the radar, as mmWave Studio does."""
    settings: str = ""

    @staticmethod
    def configured(card: Card, config: str, layout: str, serial_port: str | None) -> "Radar":
        path, profile = settings_path(config), read_profile(config).with_layout(layout)
        profile.require_decodable()
        if serial_port and path.suffix.lower() != ".cfg":
            raise InputError("bad_settings", "a radar on a serial port is started from a .cfg file")
        return Radar(card, profile, serial_port, path.read_text(errors="replace"))


@dataclass(frozen=True)
class Station:
    client: Client
    radar: Radar
    enrolling: bool = False
    thin: bool = False
    spool: Path | None = None
    reconnects: bool = True
    report: Callable[[str], None] = lambda _: None
    simulated: bool = False
    """Whether the frames are a simulated capture's, being played."""

    def take(self, signer: str) -> Verdict | Signer:
        """Records until this signer has signed once. The radar runs only meanwhile, so no earlier motion can count."""
        caller = self.client.me()
        if not self.enrolling:
            self.client.signer(signer)
        elif caller.role != "admin":
            raise InputError("forbidden", "enrolling needs an admin key; a station key can only verify")
        labels = Labels("", signer, UNLABELLED, tenant=caller.tenant, simulated=self.simulated)
        while True:
            try:
                with ExitStack() as stack:
                    frames = stack.enter_context(recording(self.radar.card, self.radar.profile))
                    if self.radar.serial_port:
                        stack.enter_context(chirping(self.radar.serial_port, self.radar.settings))
                    self.report(f"{signer} may sign now")
                    return self._streamed(signer, frames) if self.thin else self._gated(labels, frames)
            except CardError as error:
                if not self.reconnects:
                    raise
                self.report(f"{error}; trying again")
                time.sleep(RECONNECT_S)

    def _gated(self, labels: Labels, frames: Iterator[Frames]) -> Verdict | Signer:
        from mmsign.operators.radar.segmenter import Segmenter
        from mmsign.serving.station.spool import Spool

        if (first := next(frames, None)) is None:
            raise CardError("no_samples", "the card sends no samples")
        profile, segment = check_samples(self.radar.profile, first[0]), None
        segmenter = Segmenter(profile)
        with ExitStack() as stack:
            spool = stack.enter_context(closing(Spool(self.spool, profile))) if self.spool else None
            for frame in chain([first], frames):
                if spool:
                    spool.add(frame, segmenter.first_kept)
                if segment := segmenter.push(frame):
                    break
            # A live stream that stops may have cut the signature short. A played one has simply ended.
            if not (segment := segment or (None if self.reconnects else segmenter.finish())):
                raise CardError("no_hand", "the stream stopped before a signature was complete")
            try:
                answer = (self.client.enrol if self.enrolling else self.client.verify)(labels.signer, segment.whole())
            except MmsignError as error:
                # Nobody vouches for what was refused. A signer who was erased meanwhile is not kept at all.
                if spool and error.code != "unknown_signer":
                    spool.keep(segment.frames, labels)
                raise
            if spool:
                spool.keep(segment.frames, replace(labels, label="genuine") if self.enrolling else labels)
            return answer

    def _streamed(self, signer: str, frames: Iterator[Frames]) -> Verdict:
        from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
        from websockets.sync.client import connect

        url = f"ws{self.client.url.removeprefix('http')}{signer_path(signer)}/stream"
        options = {
            "additional_headers": self.client.headers,
            "ssl": self.client.tls,
            "compression": None,
            "proxy": None,
        }
        try:
            with connect(url, max_queue=None, **options) as socket:  # type: ignore[arg-type]
                answer = ""
                with suppress(ConnectionClosed):  # The server closes once it has answered.
                    socket.send(cli_text(self.radar.profile))
                    for frame in frames:
                        socket.send(frame.tobytes())
                        with suppress(TimeoutError):
                            while not answer.startswith("{"):
                                answer = str(socket.recv(timeout=0))
                            break
                    else:
                        if self.reconnects:
                            raise CardError("no_samples", "the stream stopped before a signature was complete")
                        socket.send("end")
                while not answer.startswith("{"):
                    answer = str(socket.recv(timeout=60))
        except InvalidStatus as error:
            refused = refusal(bytes(error.response.body), error.response.status_code)
            raise CardError(refused.code, refused.message) from error
        except (OSError, WebSocketException) as error:
            raise CardError("unreachable", f"the stream to the service broke ({error})") from error
        if "error" in (document := json.loads(answer)):
            raise refusal(answer)
        return Verdict(**document)
