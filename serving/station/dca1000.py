"""Drives a DCA1000 capture card over UDP: its commands, its status reports and its stream of samples."""

import ipaddress
import queue
import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum, IntFlag

from mmsign.formats.errors import Unavailable
from mmsign.formats.radar.capture import Frames
from mmsign.formats.radar.live_frames import FrameAssembler
from mmsign.formats.radar.packets import DATA_PORT, MAX_PAYLOAD, parse_datagram
from mmsign.formats.radar.profile import RadarProfile

COMMAND_PORT = 4096
FACTORY_PC_ADDRESS = "192.168.33.30"
REPLY = struct.Struct("<HHHH")
HEAD, FOOT = 0xA55A, 0xEEAA
PACKET_BYTES, PACKET_DELAY_US, CLOCK_NS = 1472, 25, 8
CARD_WAITS_S = 30
"""The card gives up on a radar that sends nothing for so long."""
PLAYBACK_IMAGE = 1 << 14
REPLY_S = 1.0
FIRST_TRIES, LATER_TRIES = 3, 10
"""A card that has answered once is there, and only deaf for a while after it was configured."""
SILENCE_S = 3.0
"""Longer than the 2 s for which the card holds back a last, short packet."""
AFTER_STOP_S = 0.5
"""The silence that is waited out once the card has reported that the radar stopped."""
POLL_S = 0.05
BUFFER_BYTES = 32 << 20
LEAST_BUFFERED_S = 0.25
"""The receive buffer should outlast a stall of this process."""
BUFFER_PER_SAMPLE_BYTE = 1.6
"""Linux charges about 2,304 bytes for a packet of 1,456."""
QUEUED_BYTES = 256 << 20


class Command(IntEnum):
    RESET_CARD = 0x01
    RESET_RADAR = 0x02
    CONFIGURE = 0x03
    START = 0x05
    STOP = 0x06
    ALIVE = 0x09
    STATUS = 0x0A
    """Sent by the card, unasked."""
    SET_PACKETS = 0x0B
    VERSION = 0x0E


class Status(IntFlag):
    """The bits of a status report that bear on a recording."""

    NO_LVDS_DATA = 1 << 0
    MODE_FAILURE = 1 << 6
    MEMORY_FULL = 1 << 7
    COMPLETED = 1 << 8
    LVDS_BUFFER_FULL = 1 << 9


FAULTS = {
    Status.MODE_FAILURE: "the card could not take its mode; set its switch SW2.5 to SW_CONFIG, and power it anew",
    Status.MEMORY_FULL: "the card's memory overflowed; connect it straight to a gigabit port, or send fewer samples",
    Status.LVDS_BUFFER_FULL: "the card cannot keep up with the radar; send fewer samples",
}
ADDRESS_ADVICE = f"give this PC's port to the card a fixed address: {FACTORY_PC_ADDRESS}/24, for a card as it comes"
NO_SAMPLES_ADVICE = "check that the radar runs, with `lvdsStreamCfg -1 0 1 0`, and the ribbon cable between the boards"


class CardError(Unavailable):
    """The card or radar does not answer. Unlike bad settings, that may pass."""


@dataclass(frozen=True)
class Card:
    address: str
    command_port: int = COMMAND_PORT
    """The card listens on it, and replies to this port of the PC, whichever port a command came from."""
    data_port: int = DATA_PORT


def bytes_per_s(profile: RadarProfile) -> float:
    return profile.frame_bytes / profile.frame_period_s


def buffered_s(profile: RadarProfile) -> float:
    """How much of the stream fits the receive buffer that the system grants. Linux grants less without a word."""
    with _data_socket() as data:
        return data.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) / BUFFER_PER_SAMPLE_BYTE / bytes_per_s(profile)


def buffer_fault(profile: RadarProfile) -> str | None:
    if (seconds := buffered_s(profile)) >= LEAST_BUFFERED_S:
        return None
    return (
        f"the system's receive buffer holds only {seconds * 1e3:.0f} ms of samples, so packets may be lost; "
        f"on Linux run `sudo sysctl -w net.core.rmem_max={BUFFER_BYTES}`"
    )


def command_bytes(code: int, data: bytes = b"") -> bytes:
    return struct.pack("<HHH", HEAD, code, len(data)) + data + struct.pack("<H", FOOT)


@contextmanager
def connected(card: Card) -> Iterator["Connection"]:
    """Listens only on the interface that faces the card. Nothing is sent yet."""
    try:
        with _udp() as probe:
            probe.connect((card.address, card.command_port))
            own, address = probe.getsockname()[0], probe.getpeername()[0]
    except OSError as error:
        raise CardError("no_network", f"{card.address} cannot be reached ({error}); {ADDRESS_ADVICE}") from error
    with _udp() as commands:
        # An emulator on this PC's own address holds the command port itself.
        _bind(commands, own, 0 if own == address else card.command_port)
        yield Connection(Card(address, card.command_port, card.data_port), own, commands)


class Connection:
    """The card sends from a port of its own (1024), so what it sends is known by its address alone."""

    def __init__(self, card: Card, own_address: str, commands: socket.socket) -> None:
        self.card, self.own_address, self._commands = card, own_address, commands
        self._tries, self._status = FIRST_TRIES, Status(0)

    def network_fault(self) -> str | None:
        own, card = ipaddress.ip_address(self.own_address), ipaddress.ip_network(f"{self.card.address}/24", False)
        if own in card or (own.is_loopback and card.is_loopback):
            return None
        return f"this PC would reach {self.card.address} from {own}, on another network; {ADDRESS_ADVICE}"

    def send(self, command: Command, data: bytes = b"") -> None:
        if self._ask(command, data):
            raise CardError("card_refused", f"the card refused {command.name}; switch it off and on")

    def version(self) -> str:
        if (word := self._ask(Command.VERSION)) & PLAYBACK_IMAGE:
            raise CardError("card_refused", "the card runs TI's playback image; load its record image")
        return f"{word & 0x7F}.{word >> 7 & 0x7F}"

    def status(self) -> Status:
        """All that the card has reported since its reset."""
        while self._reply(0):
            continue
        for fault, message in FAULTS.items():
            if fault in self._status:
                raise CardError("card_fault", message)
        return self._status

    @contextmanager
    def recording(self, profile: RadarProfile) -> Iterator["Receiver"]:
        """Resets the card, so that it counts bytes from zero, and starts it. Start the radar after this."""
        self.send(Command.RESET_CARD)
        self._status = Status(0)
        raw, capture, ethernet, lanes, bits = 1, 1, 2, 1 if profile.lanes == 4 else 2, (profile.bits - 10) // 2
        self.send(Command.CONFIGURE, bytes([raw, lanes, capture, ethernet, bits, CARD_WAITS_S]))
        self.send(Command.SET_PACKETS, struct.pack("<HHH", PACKET_BYTES, PACKET_DELAY_US * 1000 // CLOCK_NS, 0))
        with ExitStack() as stack:
            data = stack.enter_context(_data_socket())
            _bind(data, self.own_address, self.card.data_port)
            stack.callback(self._stop)
            receiver = stack.enter_context(Receiver(self, data, profile))
            self.send(Command.START)
            self._status &= ~Status.COMPLETED  # The late report of an earlier recording.
            yield receiver

    def _stop(self) -> None:
        """Asks once: a card that is gone must not hold up what was recorded, and the next start resets it anyway."""
        with suppress(OSError):
            self._commands.sendto(command_bytes(Command.STOP), (self.card.address, self.card.command_port))
            self._reply(REPLY_S)

    def _ask(self, command: Command, data: bytes = b"") -> int:
        cause = ""
        try:
            for _ in range(self._tries):
                self._commands.sendto(command_bytes(command, data), (self.card.address, self.card.command_port))
                deadline = time.monotonic() + REPLY_S
                while reply := self._reply(deadline - time.monotonic()):
                    if reply[0] == command:
                        self._tries = LATER_TRIES
                        return reply[1]
        except OSError as error:
            cause = f" ({error})"
        raise CardError(
            "no_card",
            f"no card answers at {self.card.address}{cause}; check its power and cable, and that the firewall passes "
            f"UDP ports {self.card.command_port} and {self.card.data_port}. Unless reprogrammed, a card answers only "
            f"{FACTORY_PC_ADDRESS}, and this PC is {self.own_address}",
        )

    def _reply(self, wait_s: float) -> tuple[int, int] | None:
        """The code and status of the card's next message, if one comes in time."""
        deadline = time.monotonic() + wait_s
        while True:
            self._commands.settimeout(max(deadline - time.monotonic(), 0))
            try:
                message, (sender, _) = self._commands.recvfrom(PACKET_BYTES)
            except (TimeoutError, BlockingIOError):
                return None
            if sender == self.card.address and len(message) == REPLY.size:
                head, code, status, foot = REPLY.unpack(message)
                if (head, foot) == (HEAD, FOOT):
                    if code == Command.STATUS:
                        self._status |= status
                    return code, status


class Receiver:
    """Takes packets on a thread that does nothing else, so that none is lost while frames are worked on."""

    def __init__(self, connection: Connection, data: socket.socket, profile: RadarProfile) -> None:
        self._connection, self._data, self._profile = connection, data, profile
        self._datagrams: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._first = self._latest = (0.0, b"")
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._receive, daemon=True)

    def __enter__(self) -> "Receiver":
        self._data.settimeout(POLL_S)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()  # A socket keeps its port for as long as a thread waits on it.

    @property
    def radar_stopped(self) -> bool:
        """Whether the card has said so. A broken link says nothing."""
        return Status.COMPLETED in self._connection.status()

    @property
    def bytes_per_s(self) -> float | None:
        """By the card's own count, from the first packet to the latest."""
        (began, first), (ended, latest) = self._first, self._latest
        return (parse_datagram(latest)[0] - parse_datagram(first)[0]) / (ended - began) if ended > began else None

    def has_begun(self, wait_s: float) -> bool:
        """Waits for the first packet."""
        deadline = time.monotonic() + wait_s
        while self._datagrams.empty() and time.monotonic() < deadline:
            if Status.NO_LVDS_DATA in self._connection.status():
                raise CardError("no_samples", f"the card reports that the radar sends nothing; {NO_SAMPLES_ADVICE}")
            time.sleep(POLL_S)
        return not self._datagrams.empty()

    def frames(self) -> Iterator[Frames]:
        """Until the card falls silent."""
        assembler, silent_s = FrameAssembler(self._profile), 0.0
        while True:
            try:
                datagram, silent_s = self._datagrams.get(timeout=POLL_S), 0.0
            except queue.Empty:
                silent_s += POLL_S
                if silent_s > self._profile.frame_period_s + (AFTER_STOP_S if self.radar_stopped else SILENCE_S):
                    break
                continue
            for frame in assembler.push(parse_datagram(datagram)):
                self._connection.status()
                if not self._thread.is_alive():
                    raise CardError("fell_behind", "this PC fell behind the radar; close other programs")
                yield frame
        yield from assembler.flush()

    def _receive(self) -> None:
        # Falling too far behind ends the recording, since dropping frames would splice two motions into one.
        while not self._closing.is_set() and self._datagrams.qsize() * MAX_PAYLOAD < QUEUED_BYTES:
            try:
                datagram, (sender, _) = self._data.recvfrom(2 * PACKET_BYTES)
            except TimeoutError:
                continue
            if sender == self._connection.card.address:
                self._latest = time.monotonic(), datagram
                if not self._first[1]:
                    self._first = self._latest
                self._datagrams.put(datagram)


def _udp() -> socket.socket:
    return socket.socket(socket.AF_INET, socket.SOCK_DGRAM)


def _data_socket() -> socket.socket:
    data = _udp()
    with suppress(OSError):  # macOS refuses what Linux caps. `buffer_fault` tells of both.
        data.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
    return data


def _bind(udp: socket.socket, address: str, port: int) -> None:
    try:
        udp.bind((address, port))
    except OSError as error:
        raise CardError(
            "port_taken",
            f"UDP port {port} cannot be opened ({error}); close any other program that holds the card, "
            "such as TI's recorder, mmWave Studio's link to the card or another mmsign",
        ) from error
