"""One small signature of three strokes, for writing out as pads and SDKs would."""

import numpy as np

from mmsign.formats import PenTrace
from mmsign.formats.pen.files import parse_pen
from mmsign.operators.pen.track import PEN_TRACK, pen_track

STROKES = [
    [
        (t, round(40 + t / 5 + 25 * np.sin(t / 47)), round(90 + 40 * np.cos(t / 61)), round(500 + 200 * np.sin(t / 90)))
        for t in range(first, first + 400, 10)
    ]
    for first in (0, 550, 1080)
]
"""Points of milliseconds, x, y growing upwards, and pressure."""
POINTS = [point for stroke in STROKES for point in stroke]
T_MS, X, Y, PRESSURE = np.array(POINTS, float).T
TRACK = pen_track(PenTrace(T_MS / 1000, {"x": X, "y": Y, "pressure": PRESSURE}))


def read(text):
    return parse_pen(text if isinstance(text, bytes) else text.encode())


def stroke_count(trace):
    return (np.diff(pen_track(trace)[:, PEN_TRACK["pen_down"]], prepend=0) > 0).sum()


def assert_is_scribble(trace, pressure=True):
    """The same path, the right way up, with the same times and lifts."""
    track = pen_track(trace)
    assert track.shape == TRACK.shape
    assert np.abs(track[:, :3] - TRACK[:, :3]).max() < 2e-3
    if pressure:
        assert np.corrcoef(track[:, 3], TRACK[:, 3])[0, 1] > 0.999
