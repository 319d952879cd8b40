from datetime import datetime, timedelta

import numpy as np
import pytest
from scribble import POINTS, STROKES, assert_is_scribble, read, stroke_count
from support import refused

from mmsign.formats.pen.headings import parse_heading

EVE = datetime(2024, 12, 31, 23, 59, 59, 500_000)


def table(header, row, separator=","):
    """`row` is given a point's time, x, y and pressure, and its stroke and place in it."""
    rows = [row(*point, s, n) for s, stroke in enumerate(STROKES) for n, point in enumerate(stroke)]
    return "\n".join([header, *(separator.join(map(str, cells)) for cells in rows)])


def moment(t):
    return EVE + timedelta(milliseconds=t)


@pytest.mark.parametrize(
    ("heading", "time"),
    [
        ("t", lambda t: t),
        ("Time (s)", lambda t: t / 1000),
        ("Time [µs]", lambda t: t * 1000),
        ("time/ms", lambda t: t),
        ("Time in milliseconds", lambda t: t),
        ("Time since start (ms)", lambda t: t),
        ("millis", lambda t: t),
        ("ts", lambda t: t),
        ("timestamp", lambda t: 1_700_000_000_000 + t),
        ("timestamp", lambda t: 1_700_000_000 + t / 1000),
        ("timestamp", lambda t: 1_700_000_000_000_000 + t * 1000),
        ("timestamp", lambda t: 1_700_000_000_000_000_000 + t * 10**6),
        ("timestamp", lambda t: 638_400_000_000_000_000 + t * 10**4),
        ("time", lambda t: f"{45_000.5 + t / 86_400_000:.11f}"),
        ("time", lambda t: moment(t).isoformat() + "+01:00"),
        ("Date Time", lambda t: moment(t).strftime("%m/%d/%Y %I:%M:%S.%f %p")),
        ("Time (mm:ss.000)", lambda t: moment(t).strftime("%M:%S.%f")[:-3]),
        ("dt", lambda t: t - max([one[0] for one in POINTS if one[0] < t], default=0)),
    ],
)
def test_time_in_any_usual_unit(heading, time):
    assert_is_scribble(read(table(f"{heading},x,y,pressure", lambda t, x, y, p, *_: (time(t), x, y, p))))


@pytest.mark.parametrize(
    ("time", "code", "says"),
    [
        (lambda t, row: row, "ambiguous_time", "1 Hz.*row number"),
        (lambda t, row: 1_700_000_000 + t // 1000, "ambiguous_time", "cannot be told"),
        (lambda t, row: moment(t).strftime("%H:%M:%S"), "ambiguous_time", "rounded to 1 s"),
        (lambda t, row: moment(t).strftime("%M:%S.%f")[:-5], "ambiguous_time", "rounded to 0.1 s"),
        (lambda t, row: "1.7E+12", "bad_pen_file", "never changes"),
    ],
)
def test_times_that_cannot_be_settled_are_refused(time, code, says):
    with refused(code, says):
        read(table("time,x,y", lambda t, x, y, p, s, n: (time(t, 40 * s + n), x, y)))


def test_row_numbers_are_not_taken_for_a_fast_tablet():
    with refused("ambiguous_time", "row number"):
        read("t,x,y\n" + "".join(f"{n},{n % 97},{n % 89}\n" for n in range(900)))


def event(n, down, move, up):
    return {0: down, 39: up}.get(n, move)


@pytest.mark.parametrize(
    "text",
    [
        table("eventTime,action,x,y,pressure", lambda t, x, y, p, s, n: (8e7 + t, event(n, 0, 2, 1), x, -y, p / 1e3)),
        table(
            "eventTimeNanos,action,rawX,rawY,pressure",
            lambda t, x, y, p, s, n: (t * 10**6, "ACTION_" + event(n, "DOWN", "MOVE", "UP"), x, -y, p),
        ),
        table(
            "timestamp,phase,location.x,location.y,force",
            lambda t, x, y, p, s, n: (5123.25 + t / 1000, event(n, "began", "moved", "ended"), x, -y, p / 200),
        ),
        table(
            "stroke,creationDate,timeOffset,x,y,force",
            lambda t, x, y, p, s, n: (s, moment(t - 10 * n).isoformat(), n / 100, x, -y, p),
        ),
        table(
            "type,timeStamp,clientX,clientY,pressure,pointerId",
            lambda t, x, y, p, s, n: ("pointer" + event(n, "down", "move", "up"), t + 0.3, x, -y, p / 1024, s + 2),
        ),
        table(
            "Time (ms);X (mm);Y (cm);Pressure (0-1023)", lambda t, x, y, p, *_: (t, x, f"{y // 10},{y % 10}", p), ";"
        ),
        table("#  Time (s)  x \t y  p ", lambda t, x, y, p, *_: (f"{t / 1000:8.3f}", x, y, p), "   "),
        table("t_ms|pos_x|pos_y|force|contact", lambda t, x, y, p, *_: (t, x, y, p, "Ann"), "|"),
        table("t_ms,timestamp,x,y,pressure,start time", lambda t, x, y, p, *_: (t, 5, x, y, p, "2024-03-15")),
        table("t_ms,x,y,pressure,pen_down", lambda t, x, y, p, s, n: (t, x, y, p, int(n == 0))),
    ],
    ids=["android", "nanos", "uitouch", "pencilkit", "web", "units", "spaces", "bars", "own first", "first points"],
)
def test_tables_as_their_sources_write_them(text):
    assert_is_scribble(read(text))


@pytest.mark.parametrize(
    ("heading", "down", "move", "up", "air"),
    [
        ("action", 0, 2, 1, 7),
        ("type", "pointerdown", "pointermove", "pointerup", "pointermove"),
        ("buttons", 1, 3, 1, 2),
        ("pen_state", "down", "down", "down", "up"),
        ("pen_status", 1, 1, 1, 0),
        ("Pen Up", "FALSE", "FALSE", "FALSE", "TRUE"),
        ("stroke", 1, 1, 1, -1),
    ],
)
def test_hovering_is_not_ink(heading, down, move, up, air):
    rows = []
    for stroke in STROKES:
        rows += [(stroke[0][0] - 10 * n, 900, 900 + n, air) for n in (3, 2, 1)]
        rows += [(t, x, y, event(n, down, move, up)) for n, (t, x, y, _) in enumerate(stroke)]
    assert_is_scribble(read(f"t_ms,x,y,{heading}\n" + "\n".join(",".join(map(str, r)) for r in rows)), pressure=False)


@pytest.mark.parametrize("step_ms", [2.5, 5, 10, 16, 33])
@pytest.mark.parametrize(
    ("heading", "mark"),
    [
        ("Stroke ID", lambda s, n: f"s{s}"),
        ("stroke", lambda s, n: "" if n else s),
        ("pen_down", lambda s, n: int(n == 0)),
        ("action", lambda s, n: event(n, 0, 2, 1)),
    ],
)
def test_marked_strokes_stay_apart_without_a_gap_in_time(heading, mark, step_ms):
    text = table(f"t_ms,x,y,{heading}", lambda t, x, y, p, s, n: ((40 * s + n) * step_ms, x, y, mark(s, n)))
    assert stroke_count(read(text)) == 3


def test_a_clock_for_each_stroke_needs_their_starts():
    with refused("time_order", "starts again with each stroke"):
        read(table("stroke,timeOffset,x,y", lambda t, x, y, p, s, n: (s, n / 100, x, y)))


def test_a_palm_beside_the_pen_is_refused():
    with refused("bad_pen_file", "two pointers"):
        read(table("time,x,y,pointerId", lambda t, x, y, p, s, n: (t, x + 300 * (n % 2), y, n % 2)))


def test_words_between_spaces_must_match_the_values():
    with refused("bad_table", "line 2"):
        read(table("sample number t_ms x y", lambda t, x, y, p, s, n: (n, t, x, y), " "))


def test_tilt_becomes_azimuth_and_altitude():
    trace = read(table("t_ms,x,y,tiltX,tiltY", lambda t, x, y, p, s, n: (t, x, y, *[(30, 0), (0, -60), (45, 45)][s])))
    assert trace.channels["azimuth"][::40] == pytest.approx([0, 270, 45])
    assert trace.channels["altitude"][::40] == pytest.approx([60, 30, np.degrees(np.arctan(2**-0.5))])


@pytest.mark.parametrize("heading", ["velocityx", "accel_x", "max", "downTime", "size", "index", "s", "stroke width"])
def test_other_columns_are_not_mistaken(heading):
    assert parse_heading(heading) is None


@pytest.mark.parametrize(
    "row", [lambda t, x, y, p, *_: (x, y, t, p), lambda t, x, y, p, *_: (x, y, t / 1000, 1, 500, 520, p / 1000)]
)
def test_relatives_of_svc2004(row):
    assert_is_scribble(read(table(str(len(POINTS)), row, " ")))
