import struct

import numpy as np
import pytest
from scribble import POINTS, PRESSURE, T_MS, X, Y, assert_is_scribble, read
from support import refused

from mmsign.formats import PenTrace
from mmsign.formats.pen.iso19794 import record_bytes

X_Y_T_F_S = 0b1100_0001_0110_0000
SCALE_1000 = 25 << 11 | 1952


def record(switch, extended=b""):
    head = b"SDI\0 10\0" + struct.pack(">HBBBHBB", X_Y_T_F_S, 0, 0, 0x80, SCALE_1000, 0, 0)
    points = [(*point, 1) for point in POINTS] + [(1500, 900, 900, 0, 0)]
    body = b"".join(struct.pack(f">4H{switch}", x + 32768, y + 32768, t, p, s) for t, x, y, p, s in points)
    return head + bytes([0, 0x80 * bool(extended)]) + len(points).to_bytes(3) + body + extended


@pytest.mark.parametrize("switch", "BH")
@pytest.mark.parametrize("extended", [b"", b"\0\x77" + bytes(119), b"\1\0" + bytes(256)])
def test_the_switch_may_have_one_byte_or_two(switch, extended):
    assert_is_scribble(read(bytes(17) + record(switch, extended)))


@pytest.mark.parametrize("switch", "BH")
def test_a_cut_record_is_not_read_at_the_other_width(switch):
    with refused("damaged", "cut short"):
        read(record(switch)[:-20])


def test_a_written_switch_has_one_byte_and_no_scale():
    down = np.arange(len(X)) % 40 < 39
    data = record_bytes(PenTrace(T_MS / 1000, {"x": X, "y": Y, "pressure": PRESSURE, "pen_down": down * 1.0}))
    assert data[:10] == b"SDI\0 10\0" + X_Y_T_F_S.to_bytes(2)
    assert data[10:28:3][:5] == b"\x80\x80\x80\x80\0"
    assert data[23:28] == bytes(2) + len(X).to_bytes(3)
    assert len(data) == 28 + 9 * len(X)
    assert list(data[28 + 8 :: 9]) == down.tolist()
