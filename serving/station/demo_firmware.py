"""Configures and starts a radar that runs TI's SDK 3 demo, over its serial command port."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import serial
from serial.tools import list_ports

from mmsign.formats.errors import InputError
from mmsign.formats.radar.cli_profile import COMMENT
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.radar.settings import DEMO_FIRMWARE
from mmsign.serving.station.dca1000 import CardError

BAUD = 115200
PROMPT = ":/>"
POLL_S = 0.25
BOOT_S = 8.0
ANSWER_S = 5.0
"""The first `sensorStart` calibrates the chip, and takes the longest."""
OUTCOME = re.compile(r"^\s*(Done|Error)\b|not recognized", re.MULTILINE)
SHIPPED_FOR = {"xWR16xx": "xwr1642", "xWR18xx": "xwr1843", "xWR68xx": "xwr6843"}
SIXTY_GHZ_CHIPS, BETWEEN_BANDS_HZ = ("xWR64", "xWR68"), 70e9


@dataclass(frozen=True)
class Chip:
    platform: str
    """As the demo names it, such as xWR18xx."""
    sdk: str

    @property
    def shipped_profile(self) -> str:
        if self.platform not in SHIPPED_FOR:
            message = f"no profile ships for the {self.platform}, only for {', '.join(SHIPPED_FOR)}; give its own .cfg"
            raise InputError("bad_settings", message)
        return SHIPPED_FOR[self.platform]

    def require_band(self, profile: RadarProfile) -> None:
        """The demo itself would say only "Error -1"."""
        if self.platform.startswith(SIXTY_GHZ_CHIPS) != (profile.start_hz < BETWEEN_BANDS_HZ):
            message = f"{profile.start_hz / 1e9:g} GHz is outside the band of the {self.platform}"
            raise InputError("bad_settings", f"{message}; --config {DEMO_FIRMWARE} picks the chip's own profile")


def command_lines(settings: str) -> list[str]:
    """A .cfg's commands, without comments."""
    return [line for raw in settings.splitlines() if (line := " ".join(COMMENT.split(raw)[0].split()))]


def require_streaming(settings: str) -> None:
    """TI's own profiles, and the Visualizer's, leave the samples on the chip."""
    for line in [line for line in command_lines(settings) if line.startswith("lvdsStreamCfg ")][-1:]:
        if line.split()[3:4] == ["0"]:
            message = f"`{line}` sends the card no samples; change it to `lvdsStreamCfg -1 0 1 0`"
            raise InputError("lvds_off", message)


def ports_found() -> str:
    found = sorted(f"{one.device} ({one.description})" for one in list_ports.comports())
    return f"Ports on this PC: {', '.join(found) or 'none'}"


@contextmanager
def opened(port: str) -> Iterator["Demo"]:
    try:
        with serial.serial_for_url(port, BAUD, timeout=POLL_S, write_timeout=ANSWER_S) as link:
            yield Demo(link, port)
    except serial.SerialException as error:
        raise CardError(
            "no_radar",
            f"the radar's serial port failed ({error}); check its USB cable, close other programs that use the port, "
            f"and on Linux join the group dialout. {ports_found()}",
        ) from error


class Demo:
    def __init__(self, link: serial.SerialBase, port: str) -> None:
        self._link, self._port = link, port

    def identify(self) -> Chip:
        """Waits for the demo to boot. Until then, what is sent is lost."""
        time.sleep(POLL_S)  # The card may answer before its reset has reached the radar, which would still prompt.
        self._link.reset_input_buffer()
        deadline, heard = time.monotonic() + BOOT_S, ""
        while PROMPT not in heard:
            if time.monotonic() > deadline:
                raise CardError(
                    "no_radar",
                    f"no demo answers on {self._port}; give the board's command port (Application/User UART, usually "
                    "the lower number), flash TI's demo, and set the SOP switches to functional mode",
                )
            self._link.write(b"\n")
            heard += self._read()
        # Noise on the line during the reset may have begun a command, whose refusal must not be taken for ours.
        self._link.write(b"\n")
        time.sleep(POLL_S)
        self._link.reset_input_buffer()
        fields = dict(re.findall(r"(Platform|SDK Version) *: *(\S+)", self._send("version")))
        return Chip(fields.get("Platform", "unnamed chip"), fields.get("SDK Version", "unknown"))

    def configure(self, settings: str) -> None:
        lines = [line for line in command_lines(settings) if line.split()[0] not in ("sensorStart", "sensorStop")]
        for line in ("sensorStop", "flushCfg", *lines):
            self._send(line)

    @contextmanager
    def chirping(self) -> Iterator[None]:
        try:
            self._send("sensorStart")
            yield
        finally:
            with suppress(serial.SerialException):  # An unplugged radar must not cost what was recorded.
                self._link.write(b"sensorStop\n")

    def complaint(self) -> str:
        """A clause with what the demo has said unasked, as it does when it cannot keep up with its settings."""
        return _saying(self._read())

    def _send(self, line: str) -> str:
        self._link.write(f"{line}\n".encode())
        deadline, heard = time.monotonic() + ANSWER_S, ""
        # A prompt with no outcome before it is the banner's, or an empty line's.
        while not (OUTCOME.search(heard) and heard.endswith(PROMPT)):
            if "Exception" in heard or time.monotonic() > deadline:
                message = f"the radar hangs at `{line}`{_saying(heard, line)}; press its reset button"
                raise CardError("radar_hung", message)
            heard += self._read()
        # `calibData` came with SDK 3.5, which demands it.
        if "Error" in heard or ("not recognized" in heard and not line.startswith("calibData")):
            raise InputError(
                "radar_refused",
                f"the radar refused `{line}`{_saying(heard, line)}; mend the .cfg for this chip, "
                f"or use --config {DEMO_FIRMWARE}",
            )
        return heard

    def _read(self) -> str:
        return self._link.read_until(PROMPT.encode()).decode("ascii", "replace")


def _saying(heard: str, echo: str = "") -> str:
    rows = [row for raw in heard.splitlines() if (row := raw.rpartition(PROMPT)[2].strip()) not in ("", echo)]
    return f", saying {' / '.join(rows)!r}" if rows else ""
