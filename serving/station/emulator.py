"""Plays a capture as a DCA1000 would send it, on loopback, for trying things out without hardware.

It follows a real card's traffic: everything comes from a port other than the one that it listens on, replies go to a
fixed port, packets ignore the frames' edges, and a last, short packet comes with a report that the radar has stopped.
"""

import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from mmsign.formats.radar.capture import Capture
from mmsign.formats.radar.packets import DATAGRAM_HEADER_BYTES
from mmsign.serving.ports import free_port
from mmsign.serving.station.dca1000 import FOOT, HEAD, POLL_S, REPLY, Card, Command, Status, bytes_per_s

LOOPBACK = "127.0.0.1"
PAYLOAD_BYTES = 1456
BURST = 16
FPGA_2_8 = 0x0402


def datagrams(capture: Capture) -> Iterator[bytes]:
    sent, waiting = 0, b""

    def datagram(payload: bytes) -> bytes:
        return (sent // PAYLOAD_BYTES + 1).to_bytes(4, "little") + sent.to_bytes(6, "little") + payload

    for frames in capture.blocks(1):
        waiting += frames.tobytes()
        whole = len(waiting) - len(waiting) % PAYLOAD_BYTES
        for at in range(0, whole, PAYLOAD_BYTES):
            yield datagram(waiting[at : at + PAYLOAD_BYTES])
            sent += PAYLOAD_BYTES
        waiting = waiting[whole:]
    if waiting:
        yield datagram(waiting)


@contextmanager
def played(capture: Capture) -> Iterator[Card]:
    """Plays from the beginning, at the capture's own pace, each time that the card is started."""
    with EmulatedCard(lambda: datagrams(capture), bytes_per_s(capture.profile)) as emulated:
        yield emulated.card


class EmulatedCard:
    def __init__(self, stream: Callable[[], Iterable[bytes]], pace_bytes_per_s: float, address: str = LOOPBACK) -> None:
        """`stream` gives the datagrams that follow each start."""
        self._stream, self._bytes_per_s = stream, pace_bytes_per_s
        self._listener, self._sender = _bound(address), _bound(address)
        self.card = Card(address, self._listener.getsockname()[1], free_port(socket.SOCK_DGRAM))
        self._reply_to = (LOOPBACK, self.card.command_port)
        self._closing, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._listen, daemon=True)

    def __enter__(self) -> "EmulatedCard":
        self._listener.settimeout(POLL_S)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        self._stopped.set()
        self._listener.close()
        self._sender.close()

    def obey(self, code: int, data: bytes) -> None:
        if code in (Command.START, Command.STOP, Command.RESET_CARD):
            self._stopped.set()
        self.reply(code, FPGA_2_8 if code == Command.VERSION else 0)
        if code == Command.START:
            self._stopped = threading.Event()
            threading.Thread(target=self._send, args=(self._stopped,), daemon=True).start()

    def reply(self, code: int, status: int) -> None:
        self._sender.sendto(REPLY.pack(HEAD, code, status, FOOT), self._reply_to)

    def _listen(self) -> None:
        while not self._closing.is_set():
            with suppress(TimeoutError):
                command, sender = self._listener.recvfrom(64)
                if sender[0] == self.card.address:  # On one address, the PC cannot have the fixed port too.
                    self._reply_to = sender
                self.obey(int.from_bytes(command[2:4], "little"), command[6:-2])

    def _send(self, stopped: threading.Event) -> None:
        due = time.monotonic()
        with suppress(OSError):
            for number, datagram in enumerate(self._stream()):
                due += (len(datagram) - DATAGRAM_HEADER_BYTES) / self._bytes_per_s
                if number % BURST == 0:
                    # Lost time is never made up, which would flood the station as no card does.
                    due = max(due, time.monotonic() + 1e-4)
                    time.sleep(max(due - time.monotonic(), 0))
                if stopped.is_set():
                    return
                self._sender.sendto(datagram, (LOOPBACK, self.card.data_port))
            self.reply(Command.STATUS, Status.COMPLETED)


def _bound(address: str) -> socket.socket:
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.bind((address, 0))
    return udp
