import json

import pytest
from scribble import POINTS, STROKES, assert_is_scribble, read, stroke_count
from support import refused

EPOCH_MS = 1_700_000_000_000


def strokes_of(point):
    return [[point(*one) for one in stroke] for stroke in STROKES]


PAD = strokes_of(lambda t, x, y, p: {"x": x, "y": 300 - y, "time": EPOCH_MS + t})
STYLE = {"penColor": "black", "dotSize": 0, "minWidth": 0.5, "maxWidth": 2.5, "compositeOperation": "source-over"}


@pytest.mark.parametrize(
    "document",
    [
        PAD,
        [[point | {"color": "black"} for point in [*stroke, stroke[-3]]] for stroke in PAD],
        [{"color": "black", "points": stroke} for stroke in PAD],
        [STYLE | {"points": [p | {"pressure": 0.5 * (n > 4)} for n, p in enumerate(stroke)]} for stroke in PAD],
        {"signer": "A", "size": [600, 300], "data": [STYLE | {"points": stroke} for stroke in [*PAD, []]]},
    ],
    ids=["v1", "v2", "v3", "v4 and v5", "wrapped"],
)
def test_signature_pad(document):
    assert_is_scribble(read(json.dumps(document)), pressure=False)


@pytest.mark.parametrize(
    "document",
    [
        {"strokes": [dict(zip(("t", "x", "y", "p"), zip(*stroke))) for stroke in STROKES]},
        dict(zip(("times", "xs", "ys", "pressures"), zip(*POINTS))),
        {"columns": ["t_ms", "x", "y", "pressure"], "data": POINTS},
        {"touches": [{"timestamp": 91 + t / 1000, "location": {"x": x, "y": -y}, "force": p} for t, x, y, p in POINTS]},
        [
            {
                "creationDate": 7e8 + stroke[0][0] / 1000,
                "path": [
                    {"location": [x, -y], "timeOffset": (t - stroke[0][0]) / 1e3, "force": p} for t, x, y, p in stroke
                ],
            }
            for stroke in STROKES
        ],
        [{"timeStamp": t, "touches": [{"pageX": x, "pageY": -y, "force": p}]} for t, x, y, p in POINTS],
    ],
    ids=["strokes of columns", "columns", "pandas", "uitouch", "pencilkit", "touch events"],
)
def test_other_layouts(document):
    assert_is_scribble(read(json.dumps(document, indent=1)))


def test_json_lines():
    lines = [json.dumps({"eventTime": t, "x": x, "y": -y, "pressure": p}) for t, x, y, p in POINTS]
    assert_is_scribble(read("\r\n".join(lines) + "\r\n"))


@pytest.mark.parametrize(("first", "period"), [(65_000, 65_536), (999_500, 1_000_000)])
def test_wacom_stu(first, period):
    def report(t, x, y, pressure, sw=1, rdy=True):
        return {"rdy": rdy, "sw": sw, "pressure": pressure, "x": x, "y": y, "timeCount": (first + t) % period}

    reports = []
    for stroke in STROKES:
        reports += [report(stroke[0][0] - 10 * n, 5 * n, 7, 12, sw=2) for n in (2, 1)]
        reports += [report(t, x, 300 - y, p) for t, x, y, p in stroke]
        reports.append(report(-first, 0, 0, 0, sw=0, rdy=False))
    trace = read(json.dumps(reports))
    assert len(trace.t) == len(POINTS) + 6
    assert_is_scribble(trace, pressure=False)


def test_strokes_stay_apart_without_a_gap_in_time():
    joined = [[point | {"time": 16 * (40 * s + n)} for n, point in enumerate(stroke)] for s, stroke in enumerate(PAD)]
    assert stroke_count(read(json.dumps(joined))) == 3


@pytest.mark.parametrize(
    ("document", "says"),
    [
        ([{"x": [1, 2], "y": [3, 4]}, {"x": [5], "y": [6]}], "has no times"),
        ([{"rdy": 1, "sw": 1, "x": x, "y": y, "timeCount": 0} for _, x, y, _ in POINTS], "has no times"),
        ({"signature": "data:image/png;base64,iVBORw0KGgo"}, "picture"),
        ({"lines": [[[1, 2], [3, 4]]]}, "name their times, x and y"),
        ({"first": PAD, "second": PAD}, "one signature a file"),
        ([[{f"k{n}": 1}] for n in range(600)], "over 500 columns"),
    ],
)
def test_what_cannot_be_judged_is_named(document, says):
    with refused("bad_pen_file", says):
        read(json.dumps(document))
