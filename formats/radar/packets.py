"""Turns the card's UDP packets, kept in a pcap or with their headers in a file, back into its sample stream."""

import struct
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import IO, NamedTuple

import numpy as np

from mmsign.formats.errors import InputError

DATA_PORT = 4098
MIN_PAYLOAD, MAX_PAYLOAD = 48, 1462
PCAP_MAGICS = (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\x0a\x0d\x0d\x0a")
RECORD_HEADER = struct.Struct("<IIIH")
"""Sequence number, payload length, and the 48-bit count of the bytes sent before. TI's recorder adds the length."""
DATAGRAM_HEADER = struct.Struct("<IIH")
"""The same as on the wire, with no length."""
DATAGRAM_HEADER_BYTES = DATAGRAM_HEADER.size
LINK_HEADER_BYTES = {0: 4, 1: 14, 101: 0, 113: 16, 276: 20}
MAX_GAP_BYTES = 256 << 20
HEADERS_CHECKED = 3
LATEST_PACKETS = 64
"""A reordered packet is taken to be no later than this."""

Packet = tuple[int, bytes]
"""A payload and its offset in the sample stream."""


class Framing(NamedTuple):
    """How a file keeps the card's packets one after another."""

    header: struct.Struct
    payload_bytes: int
    """Of a full packet."""


class _Counters(NamedTuple):
    sequence: int
    sent: int

    def steps_to(self, other: "_Counters", payload_bytes: int) -> bool:
        """Whether the two differ by a whole number of such payloads, as the card counts and samples never do."""
        return other.sent - self.sent == (other.sequence - self.sequence) * payload_bytes


def _counters(header: struct.Struct, data: bytes, at: int) -> _Counters:
    sequence, *_, low, high = header.unpack_from(data, at)
    return _Counters(sequence, low + (high << 32))


def is_as_sent(head: bytes) -> bool:
    """Whether a file that begins so holds what was on the wire, which TI's capture tool never touched."""
    framing = find_framing(head)
    return head[:4] in PCAP_MAGICS or (framing is not None and framing.header is DATAGRAM_HEADER)


def find_framing(head: bytes) -> Framing | None:
    """How a file that begins so keeps its packets' headers, or None if it holds bare samples."""
    if len(head) < RECORD_HEADER.size:
        return None
    length = RECORD_HEADER.unpack_from(head)[1]
    if MIN_PAYLOAD <= length <= MAX_PAYLOAD:
        is_on_grid = _Counters(1, 0).steps_to(_counters(RECORD_HEADER, head, 0), length)
        if is_on_grid or _repeats(Framing(RECORD_HEADER, length), head):
            return Framing(RECORD_HEADER, length)
    first = _counters(DATAGRAM_HEADER, head, 0)
    if first.sent > (first.sequence - 1) * MAX_PAYLOAD:
        return None
    framings = (Framing(DATAGRAM_HEADER, length) for length in _possible_payloads(first, head))
    return next((framing for framing in framings if _repeats(framing, head)), None)


def _possible_payloads(first: _Counters, head: bytes) -> list[int]:
    """The lengths after which a second header could stand, the longest first. All are tried at once, for speed."""
    lengths = np.arange(min(MAX_PAYLOAD, len(head) - 2 * DATAGRAM_HEADER.size), MIN_PAYLOAD - 1, -1)
    places = DATAGRAM_HEADER.size + lengths[:, None] + np.arange(8)
    sequence, low = np.frombuffer(head, np.uint8)[places].view("<u4").astype(np.int64).T
    return lengths[(low - first.sent - (sequence - first.sequence) * lengths) % 2**32 == 0].tolist()


def _repeats(framing: Framing, head: bytes) -> bool:
    header, length = framing
    places = range(0, len(head) - header.size + 1, header.size + length)[:HEADERS_CHECKED]
    found = [_counters(header, head, at) for at in places]
    return len(set(found)) > 1 and all(one.steps_to(other, length) for one, other in pairwise(found))


def kept_packets(chunks: Iterable[bytes], framing: Framing) -> Iterator[Packet]:
    """The packets of a file that is given in pieces of any size. Its last packet may be cut."""
    header, data, at, passed = framing.header, b"", 0, 0
    for chunk in chain(chunks, [b""]):
        data, at, passed = data[at:] + chunk, 0, passed + at
        needed = 2 * header.size + MAX_PAYLOAD if chunk else header.size + 1
        while len(data) - at >= needed:
            fields, start = header.unpack_from(data, at), at + header.size
            length = fields[1] if header is RECORD_HEADER else _datagram_length(data, at, framing)
            if not 0 < length <= MAX_PAYLOAD:
                raise InputError("damaged", f"the packet at byte {passed + at:,} or the header after it is damaged")
            at = start + length
            yield fields[-2] + (fields[-1] << 32), data[start:at]


def _datagram_length(data: bytes, at: int, framing: Framing) -> int:
    """Only the next header shows where a payload ends. It is short where the radar paused. Zero if none follows."""
    own, start, full = _counters(DATAGRAM_HEADER, data, at), at + DATAGRAM_HEADER.size, framing.payload_bytes
    room = len(data) - start - DATAGRAM_HEADER.size
    if room >= full and own.steps_to(_counters(DATAGRAM_HEADER, data, start + full), full):
        return full
    for length in range(2, min(full, room + 1), 2):
        other = _counters(DATAGRAM_HEADER, data, start + length)
        follows = other.sequence > own.sequence and _Counters(own.sequence + 1, own.sent + length).steps_to(other, full)
        # Quiet samples beside idle lanes can look like the first packet's header, so at the file's end it must be near.
        precedes = own.steps_to(other, full) and (room >= full or own.sequence - other.sequence <= LATEST_PACKETS)
        if follows or precedes:
            return length
    if room < full:
        return min(len(data) - start, full)
    # A short packet that was lost, or is late, lies between the two.
    other = _counters(DATAGRAM_HEADER, data, start + full)
    packets, between = other.sequence - own.sequence, other.sent - own.sent
    return full if packets and 0 < between / packets < full and abs(between) <= MAX_GAP_BYTES else 0


def parse_datagram(datagram: bytes) -> Packet:
    return int.from_bytes(datagram[4:DATAGRAM_HEADER_BYTES], "little"), datagram[DATAGRAM_HEADER_BYTES:]


def pcap_packets(file: IO[bytes]) -> Iterator[Packet]:
    import dpkt

    try:
        reader = dpkt.pcap.UniversalReader(file)
        link = reader.datalink()
        if link not in LINK_HEADER_BYTES:
            raise InputError("undecodable", f"link type {link} is not read; record on Ethernet")
        for _, frame in reader:
            start = LINK_HEADER_BYTES[link] + (4 if link == 1 and frame[12:14] == b"\x81\x00" else 0)
            if len(frame) < start + 38 or frame[start] >> 4 != 4 or frame[start + 9] != 17:
                continue
            udp = start + (frame[start] & 15) * 4
            if int.from_bytes(frame[udp + 2 : udp + 4]) == DATA_PORT:
                yield parse_datagram(frame[udp + 8 : udp + int.from_bytes(frame[udp + 4 : udp + 6])])
    except dpkt.NeedData:
        return  # The recorder was stopped within a packet: the cut frame is reported later.
    except InputError:
        raise
    except (dpkt.Error, ValueError, struct.error, MemoryError) as error:
        raise InputError("damaged", f"this is a damaged pcap ({error})") from error


def reassemble(packets: Iterable[Packet], origin: int, stream: IO[bytes]) -> int:
    """Writes each payload at its place, counted from `origin`; lost ones leave zeros. Returns the size."""
    size, position, received = 0, 0, 0
    for offset, payload in packets:
        at = offset - origin
        if at < 0 or at - received > MAX_GAP_BYTES:
            raise InputError("damaged", "the packets' byte counts jump; keep one recording in each file")
        if at != position:
            stream.seek(at)
        if at < size:
            earlier = stream.read(len(payload))
            if earlier.strip(b"\0") and not payload.startswith(earlier):
                raise InputError("damaged", "the packets' byte counts start again; keep one recording in each file")
            stream.seek(at)
        stream.write(payload)
        position = at + len(payload)
        received += len(payload)
        size = max(size, position)
    stream.flush()
    return size
