"""Reassembles frames from the card's packets as they arrive, lost and reordered ones included."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mmsign.formats.radar.capture import Frames
from mmsign.formats.radar.packets import MAX_PAYLOAD, Packet
from mmsign.formats.radar.profile import RadarProfile

LATE_BYTES = 64 * MAX_PAYLOAD
"""A frame with holes is given up once the stream is this far past its end."""
LONGEST_GAP_S = 5.0


@dataclass
class _Partial:
    data: bytearray
    starts: set[int] = field(default_factory=set)
    filled: int = 0

    def put(self, at: int, piece: bytes) -> None:
        self.data[at : at + len(piece)] = piece
        if at not in self.starts:
            self.filled += len(piece)
        self.starts.add(at)


class FrameAssembler:
    def __init__(self, profile: RadarProfile) -> None:
        self._shape, self._size = (1, profile.loops, profile.loop_words), profile.frame_bytes
        self._longest_gap = max(round(LONGEST_GAP_S / profile.frame_period_s), 2)
        self._open: dict[int, _Partial] = {}
        self._next: int | None = None

    def push(self, packet: Packet) -> Iterator[Frames]:
        """Yields each frame once it is whole or past hope. What was lost is zeros, as in TI's recordings."""
        offset, payload = packet
        if self._next is None or abs(offset // self._size - self._next) > self._longest_gap + LATE_BYTES // self._size:
            yield from self.flush()  # The card began to count anew.
            # A frame that was joined late is left out: its start was never lost, only not listened to.
            self._next = offset // self._size + (1 if offset % self._size > LATE_BYTES else 0)
        end = offset + len(payload)
        while payload:
            number, at = divmod(offset, self._size)
            piece, payload = payload[: self._size - at], payload[self._size - at :]
            if number >= self._next:
                if number not in self._open:
                    self._open[number] = _Partial(bytearray(self._size))
                self._open[number].put(at, piece)
            offset += len(piece)
        while self._is_whole(self._next) or end > (self._next + 1) * self._size + LATE_BYTES:
            yield self._take(self._next)

    def flush(self) -> Iterator[Frames]:
        """At the stream's end. A last frame that was cut is dropped."""
        while self._next is not None and self._open and (self._next < max(self._open) or self._is_whole(self._next)):
            yield self._take(self._next)
        self._open, self._next = {}, None

    def _is_whole(self, number: int) -> bool:
        return number in self._open and self._open[number].filled >= self._size

    def _take(self, number: int) -> Frames:
        self._next = number + 1
        data = self._open.pop(number).data if number in self._open else bytearray(self._size)
        return np.frombuffer(data, "<i2").reshape(self._shape)
