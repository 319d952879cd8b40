"""Drives a DCA1000 over UDP, and its radar over a serial port."""

import queue
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from mmsign.formats.errors import InputError, Unavailable
from mmsign.formats.radar.capture import Frames
from mmsign.formats.radar.live_frames import FrameAssembler
from mmsign.formats.radar.packets import DATA_PORT, parse_datagram
from mmsign.formats.radar.profile import RadarProfile

COMMAND_PORT = 4096
RESET, CONFIGURE, START, STOP, ALIVE, PACKETS = 0x01, 0x03, 0x05, 0x06, 0x09, 0x0B
REPLY = struct.Struct("<HHHH")
HEAD, FOOT = 0xA55A, 0xEEAA
PACKET_BYTES, PACKET_DELAY_US = 1472, 25
SILENCE_S = 3.0
QUEUED_BYTES = 256 << 20


class CardError(Unavailable):
    """The card or radar does not answer. Unlike bad settings, that may pass."""


@dataclass(frozen=True)
class Card:
    address: str
    command_port: int = COMMAND_PORT
    data_port: int = DATA_PORT
    own_command_port: int = COMMAND_PORT
    """The card replies to a fixed port, not to the sender's."""


def command_bytes(code: int, data: bytes = b"") -> bytes:
    return struct.pack("<HHH", HEAD, code, len(data)) + data + struct.pack("<H", FOOT)


def start_commands(profile: RadarProfile) -> list[tuple[int, bytes]]:
    raw_to_ethernet = bytes([1, 1 if profile.lanes == 4 else 2, 1, 2, (profile.bits - 10) // 2, 30])
    packets = struct.pack("<HHH", PACKET_BYTES, PACKET_DELAY_US * 1000 // 8, 0)
    return [(ALIVE, b""), (RESET, b""), (CONFIGURE, raw_to_ethernet), (PACKETS, packets), (START, b"")]


@contextmanager
def recording(card: Card, profile: RadarProfile) -> Iterator[Iterator[Frames]]:
    """Starts the card, and gives its frames until it falls silent. Start the radar after this."""
    with socket.socket(type=socket.SOCK_DGRAM) as commands, socket.socket(type=socket.SOCK_DGRAM) as data:
        try:
            commands.bind((own := _address_towards(card), card.own_command_port))
            data.bind((own, card.data_port))
            commands.connect((card.address, card.command_port))
        except OSError as error:
            raise CardError("no_card", f"the card's ports cannot be opened ({error})") from error
        data.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 20)
        data.settimeout(SILENCE_S)
        commands.settimeout(2)
        for code, arguments in start_commands(profile):
            _command(commands, code, arguments)
        frames: queue.Queue[Frames | None] = queue.Queue()
        threading.Thread(target=_receive, args=(data, commands.getpeername()[0], profile, frames), daemon=True).start()
        try:
            yield _drained(frames)
        finally:
            with suppress(CardError):
                _command(commands, STOP)


@contextmanager
def chirping(port: str, settings: str) -> Iterator[None]:
    """Sends a .cfg to TI's demo firmware line by line, and stops the radar afterwards."""
    import serial

    lines = [line for raw in settings.splitlines() if (line := raw.partition("%")[0].strip())]
    try:
        with serial.serial_for_url(port, 115200, timeout=3) as radar:
            for line in (
                "sensorStop",
                "flushCfg",
                *(line for line in lines if not line.startswith("sensorSt")),
                "sensorStart",
            ):
                radar.write(f"{line}\n".encode())
                if b"Done" not in (reply := radar.read_until(b":/>")) and b"Ignored" not in reply:
                    refusal = InputError if b"Error" in reply or b"not recognized" in reply else CardError
                    raise refusal(
                        "radar_refused",
                        f"the radar answered {line!r} with {reply.decode('ascii', 'replace').strip()!r}",
                    )
            try:
                yield
            finally:
                radar.write(b"sensorStop\n")
    except serial.SerialException as error:
        raise CardError("no_radar", f"the radar's serial port failed ({error})") from error


def _address_towards(card: Card) -> str:
    """Only the interface that faces the card is listened on."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((card.address, card.command_port))
        return probe.getsockname()[0]


def _command(commands: socket.socket, code: int, data: bytes = b"") -> None:
    try:
        commands.send(command_bytes(code, data))
        # The card also sends status reports unasked.
        while len(reply := commands.recv(64)) != REPLY.size or REPLY.unpack(reply)[1] != code:
            continue
    except OSError as error:
        raise CardError("no_card", f"the card does not answer ({error}); check its power, cable and address") from error
    if REPLY.unpack(reply)[2]:
        raise CardError("card_refused", f"the card refused command {code}")


def _receive(data: socket.socket, sender: str, profile: RadarProfile, frames: "queue.Queue[Frames | None]") -> None:
    """On its own thread, so that packets are taken while a verdict is awaited."""
    assembler = FrameAssembler(profile)
    with suppress(OSError):
        # Falling too far behind ends the recording, since dropping frames would splice two motions into one.
        while frames.qsize() * profile.frame_bytes < QUEUED_BYTES:
            datagram, source = data.recvfrom(2048)
            for frame in assembler.push(parse_datagram(datagram)) if source[0] == sender else ():
                frames.put(frame)
    for frame in assembler.flush():
        frames.put(frame)
    frames.put(None)


def _drained(frames: "queue.Queue[Frames | None]") -> Iterator[Frames]:
    while (frame := frames.get()) is not None:
        yield frame
