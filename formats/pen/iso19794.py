"""ISO/IEC 19794-7:2007 full-format records, as an open parser and real records lay them out."""

import io
import math
import struct
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.formats.pen.trace import PenTrace, require_few_points

MAGIC = b"SDI\0"
VERSION = b" 10\0"
MAX_WRAPPER_BYTES = 256
CHANNELS = ("X", "Y", "Z", "VX", "VY", "AX", "AY", "T", "DT", "F", "S", "TX", "TY", "Az", "El", "R")
SIGNED = {"X", "Y", "VX", "VY", "AX", "AY", "TX", "TY"}
PEN_NAMES = {"X": "x", "Y": "y", "F": "pressure", "S": "pen_down", "Az": "azimuth", "El": "altitude"}
HAS_SCALE, IS_CONSTANT = 0x80, 0x04
SWITCH_TYPES = ("u1", ">u2")
"""The S channel has one byte. An open writer gives it two, as did mmsign 0.1.0."""


def parse_record(data: bytes) -> PenTrace:
    record = io.BytesIO(data[data.index(MAGIC) + len(MAGIC) :])

    def take(count: int) -> bytes:
        if len(piece := record.read(count)) < count:
            raise InputError("damaged", "the ISO 19794-7 record is cut short")
        return piece

    if (version := take(4)) != VERSION:
        raise InputError("undecodable", f"only the 2007 edition of ISO 19794-7 is read, not version {version!r}")
    mask = int.from_bytes(take(2))
    scales, sampled = {}, []
    for name in (name for bit, name in enumerate(CHANNELS) if mask & 0x8000 >> bit):
        flags = take(1)[0]
        described = take(2 * (flags >> 3).bit_count())
        if flags & HAS_SCALE:
            word = int.from_bytes(described[:2])
            scales[name] = (1 + (word & 2047) / 2048) * 2.0 ** ((word >> 11) - 16)
        if not flags & IS_CONSTANT:
            sampled.append(name)
    count = int.from_bytes(take(5)[2:])
    require_few_points(count)
    samples = _samples(record.read(), count, sampled)
    values = {name: (samples[name] - 32768.0 * (name in SIGNED)) / scales.get(name, 1.0) for name in sampled}
    # Without a scale, times are milliseconds: whole seconds could not describe a signature.
    if "T" in values:
        t = values["T"] / (1 if "T" in scales else 1000)
    elif "DT" in values:
        t = np.cumsum(values["DT"]) / (1 if "DT" in scales else 1000)
    elif "DT" in scales:
        t = np.arange(count) / scales["DT"]
    else:
        raise InputError("bad_pen_file", "the ISO 19794-7 record has neither times nor a sampling rate")
    return PenTrace(t, {pen_name: values[name] for name, pen_name in PEN_NAMES.items() if name in values})


def _sample_type(channels: Iterable[str], switch_type: str = SWITCH_TYPES[0]) -> np.dtype:
    return np.dtype([(name, switch_type if name == "S" else ">u2") for name in channels])


def _samples(body: bytes, count: int, channels: list[str]) -> NDArray[np.void]:
    """Extended data may follow, so length alone cannot tell the width of S. At the wrong one it has many values."""
    if not {"X", "Y"} <= set(channels):
        raise InputError("bad_pen_file", "the ISO 19794-7 record has no X and Y samples")
    fitting = [
        kind for switch in SWITCH_TYPES if count * (kind := _sample_type(channels, switch)).itemsize <= len(body)
    ]
    for kind in sorted(fitting, key=lambda kind: count * kind.itemsize != len(body)):
        samples = np.frombuffer(body, kind, count)
        if "S" not in channels or len(np.unique(samples["S"])) <= 2:
            return samples
    if len(fitting) < len(SWITCH_TYPES):
        raise InputError("damaged", "the ISO 19794-7 record is cut short")
    raise InputError("damaged", "the ISO 19794-7 record's S channel is not a switch, so its samples are misaligned")


def record_bytes(trace: PenTrace) -> bytes:
    """The rows that have a position, each channel scaled to fill 16 bits. Inertial channels have no place in it."""
    rows = ~np.isnan(trace.channels["x"])
    t = trace.t[rows]
    values = {"T": t - t.min()}
    for name, pen_name in PEN_NAMES.items():
        column = trace.channels.get(pen_name, np.full(len(rows), np.nan))
        if (known := ~np.isnan(column)).any():
            values[name] = np.where(known, column, np.interp(trace.t, trace.t[known], column[known]))[rows]
    descriptions, mask = b"", 0
    samples = np.empty(len(t), _sample_type(name for name in CHANNELS if name in values))
    for bit, name in enumerate(CHANNELS):
        if name not in values:
            continue
        column = values[name]
        mask |= 0x8000 >> bit
        if name == "S":  # A switch has no scale.
            descriptions += bytes(1)
            samples[name] = column > 0
            continue
        if name in SIGNED:
            if np.abs(column).max() > 32767:
                column = column - np.round((column.max() + column.min()) / 2)
        elif column.min() < 0:
            column = column % 360 if name == "Az" else column - column.min()
        reach = max(np.abs(values[other]).max() for other in "XY") if name in SIGNED else column.max()
        exponent = min(math.floor(math.log2((32767 if name in SIGNED else 65535) / max(reach, 1e-9))), 15)
        if exponent < -16:
            raise InputError("bad_pen_file", f"{PEN_NAMES.get(name, 't')} is too large for an ISO 19794-7 record")
        word, scale = (exponent + 16) << 11, 2.0**exponent
        if name == "T" and scale >= 1000:  # Whole milliseconds stay exact.
            exponent = math.floor(math.log2(scale / 1000))
            word, scale = (exponent + 25) << 11 | 1952, 1000 * 2.0**exponent
        descriptions += struct.pack(">BH", HAS_SCALE, word)
        samples[name] = np.rint(column * scale) + 32768 * (name in SIGNED)
    return MAGIC + VERSION + mask.to_bytes(2) + descriptions + bytes(2) + len(t).to_bytes(3) + samples.tobytes()
