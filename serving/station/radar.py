"""Starts a radar and its capture card in the right order, and gives their frames."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeVar

from mmsign.formats.errors import InputError
from mmsign.formats.radar.capture import Frames
from mmsign.formats.radar.plausibility import check_samples
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.radar.settings import DEMO_FIRMWARE, read_profile, settings_path
from mmsign.serving.station import demo_firmware
from mmsign.serving.station.dca1000 import (
    NO_SAMPLES_ADVICE,
    Card,
    CardError,
    Command,
    Receiver,
    buffer_fault,
    connected,
)
from mmsign.serving.station.frame_edge import aligned

TRIES = 3
RETRY_S = 1.0
FIRST_PACKET_S = 10.0
"""A radar that was started over its serial port has sent a packet long before this."""
OPERATOR_WAITS = 6
"""A person who starts the radar gets that time so often, with a reminder after each."""
T = TypeVar("T")
Notice = Callable[[str], None]
"""Tells the person at the radar."""
Passed = Callable[[str, str], None]
"""Hears each step of a start that went well, and what was found."""


@dataclass(frozen=True)
class Stream:
    profile: RadarProfile
    """Of the chip that answered."""
    frames: Iterator[Frames]
    receiver: Receiver


@dataclass(frozen=True)
class Radar:
    card: Card
    profile: RadarProfile
    serial_port: str | None = None
    """None where something else starts the radar, as mmWave Studio does."""
    config: str = ""
    layout: str = ""
    replayed: bool = False
    """Whether a capture is being played. Its end is then no fault, and playing it again would change nothing."""
    simulated: bool = False

    @staticmethod
    def configured(card: Card, config: str, layout: str = "", serial_port: str | None = None) -> "Radar":
        radar = Radar(card, read_profile(config).with_layout(layout), serial_port, config, layout)
        if settings_path(config).suffix.lower() == ".cfg":
            demo_firmware.require_streaming(radar._settings())
        elif serial_port:
            raise InputError("bad_settings", "a radar on a serial port is started from a .cfg file")
        radar.profile.require_decodable()
        return radar

    def cautions(self) -> Iterator[str]:
        """What does not stop a recording, but may spoil it."""
        if fault := buffer_fault(self.profile):
            yield fault
        if self.config == DEMO_FIRMWARE and not self.serial_port:
            yield f"with no --serial to ask the chip, {DEMO_FIRMWARE} means 77 GHz; a 60 GHz chip needs xwr6843"

    def retried(self, attempt: Callable[[], T], notice: Notice) -> T:
        """Tries a few times, and tells of each fault."""
        for number in range(2, 2 if self.replayed else TRIES + 1):
            try:
                return attempt()
            except CardError as error:
                notice(f"{error}. Trying again ({number} of {TRIES})")
                time.sleep(RETRY_S)
        return attempt()

    @contextmanager
    def streaming(self, notice: Notice, prompt: str, passed: Passed = lambda *_: None) -> Iterator[Stream]:
        """The prompt is given as a notice, as soon as no motion would be missed."""
        with ExitStack() as stack:
            card = stack.enter_context(connected(self.card))
            card.send(Command.ALIVE)
            radar, demo = self, None
            if self.serial_port:
                # Only a reset lets the demo take other channel settings. The card's own reset must come after it.
                card.send(Command.RESET_RADAR)
                demo = stack.enter_context(demo_firmware.opened(self.serial_port))
                radar = self._set_up(demo, passed)
            receiver = stack.enter_context(card.recording(radar.profile))
            if demo:
                stack.enter_context(demo.chirping())
                if not receiver.has_begun(FIRST_PACKET_S):
                    raise CardError("no_samples", f"the radar sends nothing{demo.complaint()}; {NO_SAMPLES_ADVICE}")
                notice(prompt)
                frames = receiver.frames()
            else:
                notice(prompt if self.replayed else f"{prompt}, once the radar is started")
                _await_operator(receiver, notice)
                frames = aligned(receiver.frames(), radar.profile)
            if (first := next(frames, None)) is None:
                cause = demo.complaint() if demo else "; check that the settings are those that it runs with"
                raise CardError("no_samples", f"the radar stopped within its first frame{cause}")
            yield Stream(check_samples(radar.profile, first[0]), chain([first], frames), receiver)

    def _set_up(self, demo: demo_firmware.Demo, passed: Passed) -> "Radar":
        chip, radar = demo.identify(), self
        passed("radar", f"{chip.platform} on {self.serial_port}, with SDK {chip.sdk}")
        if self.config == DEMO_FIRMWARE:
            name = chip.shipped_profile
            radar = replace(self, config=name, profile=read_profile(name).with_layout(self.layout))
        chip.require_band(radar.profile)
        demo.configure(radar._settings())
        passed("settings", f"the radar took each line of {radar.config}")
        return radar

    def _settings(self) -> str:
        return settings_path(self.config).read_text("utf-8-sig", errors="replace")


def _await_operator(receiver: Receiver, notice: Notice) -> None:
    for waits in range(1, OPERATOR_WAITS + 1):
        if receiver.has_begun(FIRST_PACKET_S):
            return
        message = f"no samples after {waits * FIRST_PACKET_S:.0f} s; {NO_SAMPLES_ADVICE}"
        if waits < OPERATOR_WAITS:
            notice(message)
    raise CardError("no_samples", message)
