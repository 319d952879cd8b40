"""Plays a capture as a DCA1000 would send it, on loopback, for trying a station without hardware."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mmsign.formats.radar.capture import Capture
from mmsign.serving.station.dca1000 import FOOT, HEAD, REPLY, START, Card

LOOPBACK = "127.0.0.1"
PAYLOAD_BYTES = 1456
BURST = 16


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
    with socket.socket(type=socket.SOCK_DGRAM) as card:
        card.bind((LOOPBACK, 0))
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind((LOOPBACK, 0))
            data_port = probe.getsockname()[1]
        threading.Thread(target=_answer, args=(card, data_port, capture), daemon=True).start()
        yield Card(LOOPBACK, card.getsockname()[1], data_port, own_command_port=0)


def _answer(card: socket.socket, data_port: int, capture: Capture) -> None:
    with suppress(OSError):
        while True:
            command, station = card.recvfrom(64)
            card.sendto(REPLY.pack(HEAD, code := int.from_bytes(command[2:4], "little"), 0, FOOT), station)
            if code == START:
                threading.Thread(target=_send, args=(card, data_port, capture), daemon=True).start()


def _send(card: socket.socket, data_port: int, capture: Capture) -> None:
    due, each_s = time.monotonic(), PAYLOAD_BYTES / capture.profile.frame_bytes * capture.profile.frame_period_s
    with suppress(OSError):
        for number, datagram in enumerate(datagrams(capture)):
            if number % BURST == 0:
                # Lost time is never made up, which would flood the station as no card does.
                due = max(due + BURST * each_s, time.monotonic() + 1e-4)
                time.sleep(max(due - time.monotonic(), 0))
            card.sendto(datagram, (LOOPBACK, data_port))
