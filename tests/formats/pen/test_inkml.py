import math
import re

import numpy as np
import pytest
from scribble import STROKES, assert_is_scribble, read
from support import refused

from mmsign.formats.pen.inkml_values import ChannelDecoder, decode_trace


def ink(*parts):
    return '<?xml version="1.0"?>\n<ink xmlns="http://www.w3.org/2003/InkML">' + "\n".join(parts) + "</ink>"


def layout(*channels, name="f"):
    listed = (f'<channel name="{one[0]}" {one[1:]}/>' for one in channels)
    return f'<traceFormat xml:id="{name}">{"".join(listed)}</traceFormat>'


def traces(point, attributes=lambda start: ""):
    """`point` is given the time in the signature and in the stroke, x, y growing downwards, and pressure."""
    texts = [", ".join(" ".join(map(str, point(t, t - one[0][0], x, -y, p))) for t, x, y, p in one) for one in STROKES]
    return "".join(f"<trace {attributes(one[0][0])}>{text}</trace>" for one, text in zip(STROKES, texts))


def test_the_specifications_example_of_differences():
    text = """1125 18432,'23'43,"7"-8,3-5,7 -3,6 2,6 8,3 6 T,2 4*T,3 6,3-6 F F"""
    x, y, first, second = np.array(decode_trace(text, [ChannelDecoder(0) for _ in range(4)], regular=2)).T
    assert x.tolist() == [1125, 1148, 1178, 1211, 1251, 1297, 1349, 1404, 1461, 1521, 1584]
    assert y.tolist() == [18432, 18475, 18510, 18540, 18567, 18596, 18633, 18676, 18723, 18776, 18823]
    assert (first.tolist(), second.tolist()) == ([0] * 7 + [1, 1, 1, 0], [0] * 8 + [1, 1, 0])


def test_wildcards_resets_and_other_spellings_of_numbers():
    rows = decode_trace("#A, '2, *, \"1, *, !-.5, 1e1, ?,", [ChannelDecoder(0)], regular=1)
    assert np.array_equal(np.ravel(rows), [10, 12, 14, 17, 21, -0.5, 10, math.nan], equal_nan=True)


def as_office_writes():
    def packed(stroke):
        values = np.array([(x * 10, -y * 20, p, t - stroke[0][0]) for t, x, y, p in stroke])
        seconds = [" ".join(map(str, row)).replace(" -", "-") for row in np.diff(values, 2, axis=0)[1:]]
        firsts = ["".join(f"{mark}{v}" for v in np.diff(values, n, axis=0)[0]) for n, mark in ((1, "'"), (2, '"'))]
        return ",".join([" ".join(map(str, values[0])), *firsts, *seconds])

    steps = (("X", 1000, "cm"), ("Y", 2000, "cm"), ("F", 0, "dev"), ("T", 1, "dev"))
    source = layout(*(f'{name} units="{unit}"' for name, _, unit in steps)) + "<channelProperties>"
    source += "".join(
        f'<channelProperty channel="{c}" name="resolution" value="{v}" units="1/{u}"/>' for c, v, u in steps
    )
    text = ink(
        f'<definitions><context xml:id="c"><inkSource>{source}</channelProperties></inkSource>',
        '<timestamp xml:id="s" timeString="2024-05-02T10:11:12.345"/></context></definitions>',
        *(f'<trace contextRef="#c" timeOffset="{one[0][0]}">{packed(one)}</trace>' for one in STROKES),
    )
    return re.sub(r"(</?)(?=\w)", r"\1i:", text).replace("xmlns", "xmlns:i")


@pytest.mark.parametrize(
    "text",
    [
        ink(layout(*"XYTF"), traces(lambda t, own, x, y, p: (x, y, t, p))),
        ink(
            layout('T units="s"', "F", 'Y orientation="-ve"', "X"), traces(lambda t, own, x, y, p: (t / 1e3, p, -y, x))
        ),
        ink(layout(*"XYTF"), traces(lambda t, own, x, y, p: (x, y, t, p), lambda start: f'timeOffset="{start}"')),
        ink(
            f'<definitions>{layout(*"XY", name="other")}{layout(*"XYFT")}<context xml:id="a" traceFormatRef="#f"/>',
            '<context xml:id="b" contextRef="#a"/></definitions><traceGroup contextRef="#b"><traceGroup>',
            traces(lambda t, own, x, y, p: (x, y, p, own), lambda start: f'timeOffset="{start}"'),
            "</traceGroup></traceGroup>",
        ),
        ink(
            f'<context><inkSource>{layout(*"XYF")}<sampleRate uniform="true" value="100"/></inkSource></context>',
            traces(lambda t, own, x, y, p: (x, y, p), lambda start: f'timeOffset="{start}"'),
        ),
        ink(layout(*"XYF"), traces(lambda t, own, x, y, p: (x, y, p), lambda t: f'timeOffset="{t}" duration="390"')),
        as_office_writes(),
        ink(
            '<definitions><timestamp xml:id="a" time="1700000000000"/>',
            *(f'<timestamp xml:id="t{one[0][0]}" timestampRef="#a" timeOffset="{one[0][0]}"/>' for one in STROKES),
            *(f'<context xml:id="c{one[0][0]}" timestampRef="#t{one[0][0]}"/>' for one in STROKES),
            f"{layout(*'XYTF')}</definitions>",
            traces(lambda t, own, x, y, p: (x, y, own, p), lambda start: f'contextRef="#c{start}"'),
        ),
    ],
    ids=["plain", "units", "running clock", "contexts", "sample rate", "durations", "office", "timestamps"],
)
def test_inkml_as_it_is_written(text):
    assert_is_scribble(read(text))


def test_pen_up_traces_are_not_ink_and_a_continuation_is_no_new_stroke():
    def trace(points, attributes):
        return f"<trace {attributes}>{','.join(f'{x} {-y} {t}' for t, x, y, _ in points)}</trace>"

    parts = []
    for stroke in STROKES:
        parts.append(trace([(stroke[0][0] - 10 * n, 900, n, 0) for n in (3, 2, 1)], 'type="penUp"'))
        parts += [trace(stroke[:20], 'continuation="begin"'), trace(stroke[20:], 'continuation="end"')]
    assert_is_scribble(read(ink(layout(*"XYT"), *parts)), pressure=False)


def test_a_continuation_goes_on_from_the_speed_of_plain_points():
    plain = ",".join(f"{n * n} {n} {10 * n}" for n in range(20))
    text = ink(layout(*"XYT"), f"<trace>{plain}</trace>", '<trace continuation="end">"* "* "*, * * *</trace>')
    assert read(text).channels["x"].tolist() == [n * n for n in range(22)]


def test_tilt():
    tilts = '<channel name="OTx" units="rad"/><channel name="OTy"/></traceFormat>'
    text = ink(layout(*"XYT").replace("</traceFormat>", tilts), traces(lambda t, own, x, y, p: (x, y, t, np.pi / 6, 0)))
    assert read(text).channels["altitude"] == pytest.approx(60)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (ink(traces(lambda t, own, x, y, p: (x, y))), "has no times"),
        (ink(layout(*"XYT"), "<trace>1 2 3, 4 5</trace>"), "point 2.*3 channels"),
        (ink(layout(*"XYT"), "<trace>1 2 3, 4 5 6 7</trace>"), "point 2.*3 channels"),
        (ink(layout(*"XYT"), "<trace>1 2 3, 4 five 6</trace>"), "no number"),
        (ink(layout(*"XYT"), "<trace>'1 2 3</trace>"), "no earlier value"),
        (ink('<trace contextRef="other.xml#c">1 2</trace>'), "does not define"),
        (
            ink('<definitions><context xml:id="c" contextRef="#c"/></definitions><trace contextRef="#c">1 2</trace>'),
            "InkML",
        ),
        ('<!DOCTYPE ink [<!ENTITY a "1 2">]><ink><trace>&a;</trace></ink>', "DOCTYPE"),
        ("<signature><point/></signature>", "not InkML"),
        (ink("<trace>"), "not well-formed"),
    ],
)
def test_bad_inkml_is_named(text, says):
    with refused("bad_pen_file", says):
        read(text)
