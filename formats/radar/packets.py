"""Turns the card's UDP packets, kept in a pcap or with their headers in a file, back into its sample stream."""

import struct
from collections.abc import Iterable, Iterator
from typing import IO

from mmsign.formats.errors import InputError

DATA_PORT = 4098
MAX_PAYLOAD = 1462
DATAGRAM_HEADER_BYTES = 10
PCAP_MAGICS = (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\x0a\x0d\x0d\x0a")
RECORD_HEADER = struct.Struct("<IIIH")
"""Sequence number, payload length, and the 48-bit count of the bytes sent before."""
LINK_HEADER_BYTES = {0: 4, 1: 14, 101: 0, 113: 16, 276: 20}
MAX_GAP_BYTES = 256 << 20

Packet = tuple[int, bytes]
"""A payload and its offset in the sample stream."""


def has_record_headers(head: bytes) -> bool:
    """Whether a file begins with a header that keeps the card's own arithmetic, which samples never do."""
    if len(head) < RECORD_HEADER.size:
        return False
    sequence, length, low, high = RECORD_HEADER.unpack_from(head)
    return sequence >= 1 and 48 <= length <= MAX_PAYLOAD and low + (high << 32) == (sequence - 1) * length


def recorded_packets(file: IO[bytes]) -> Iterator[Packet]:
    while len(header := file.read(RECORD_HEADER.size)) == RECORD_HEADER.size:
        _, length, low, high = RECORD_HEADER.unpack(header)
        if not 0 < length <= MAX_PAYLOAD:
            raise InputError("damaged", f"the packet header at byte {file.tell() - RECORD_HEADER.size:,} is damaged")
        yield low + (high << 32), file.read(length)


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


def reassemble(packets: Iterable[Packet], frame_bytes: int, stream: IO[bytes]) -> int:
    """Writes each payload at its place, from the first frame seen; lost ones leave zeros. Returns the size."""
    origin, size, position, received = -1, 0, 0, 0
    for offset, payload in packets:
        if origin < 0:
            origin = offset - offset % frame_bytes
        at = offset - origin
        if at < 0 and at > -frame_bytes:
            payload, at = payload[-at:], 0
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
    if origin < 0:
        raise InputError("no_samples", f"no sample packets (UDP port {DATA_PORT}) are in this recording")
    stream.flush()
    return size
