"""One pen trace as each kind of file that is read."""

import json

import numpy as np

from mmsign.formats import write_pen


def _points(trace):
    """Whole numbers, as pads give them: x, y, milliseconds and pressure."""
    columns = (trace.channels["x"], trace.channels["y"], 1000 * (trace.t - trace.t[0]), trace.channels["pressure"])
    return np.rint(np.transpose(columns)).astype(int).tolist()


def _strokes(trace):
    points = _points(trace)
    return [part.tolist() for part in np.split(np.array(points), np.flatnonzero(np.diff(trace.t) > 0.05) + 1)]


def _svc(trace):
    return f"{len(trace.t)}\r\n" + "".join(f"{x} {y} {t} 1 1200 550 {force}\r\n" for x, y, t, force in _points(trace))


def _spreadsheet(trace):
    rows = (f"{t / 1000:.3f};{x / 100};{y / 100};{force}\r\n".replace(".", ",") for x, y, t, force in _points(trace))
    return "Time (s);X (mm);Y (mm);Force\r\n" + "".join(rows)


def _signature_pad(trace):
    strokes = (
        [{"time": 1_800_000_000_000 + t, "x": x / 8, "y": y / 8, "pressure": force / 1024} for x, y, t, force in stroke]
        for stroke in _strokes(trace)
    )
    return json.dumps([{"penColor": "black", "points": points} for points in strokes])


def _inkml(trace):
    channels = '<channel name="X"/><channel name="Y"/><channel name="T" units="ms"/><channel name="F"/>'
    traces = (",".join(" ".join(map(str, point)) for point in stroke) for stroke in _strokes(trace))
    body = "".join(f"<trace>{text}</trace>" for text in traces)
    return f'<ink xmlns="http://www.w3.org/2003/InkML"><traceFormat>{channels}</traceFormat>{body}</ink>'


def _as_text(spelled):
    return lambda path, trace: path.write_bytes(spelled(trace).encode())


FORMATS = {
    "CSV": (".csv", write_pen),
    "a spreadsheet's CSV, with decimal commas": (".csv", _as_text(_spreadsheet)),
    "SVC2004 text": (".txt", _as_text(_svc)),
    "JSON columns": (".json", write_pen),
    "signature_pad's JSON": (".json", _as_text(_signature_pad)),
    "InkML": (".inkml", _as_text(_inkml)),
    "ISO 19794-7": (".iso", write_pen),
}
"""Each one's ending, and what writes it."""
