"""SVC2004's text files: the number of points, then one point a line."""

import re

import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.pen.columns import trace_of
from mmsign.formats.pen.trace import PenTrace, require_few_points

SVC_COLUMNS = ("x", "y", "t_ms", "button", "azimuth", "altitude", "pressure")
SVC_START = re.compile(r"\s*(\d{1,9})[ \t]*[\r\n]+\s*-?[\d.]+[ \t]+-?[\d.]+[ \t]")


def parse_svc(count: int, body: str) -> PenTrace:
    require_few_points(count)
    rows = [cells for line in body.splitlines() if (cells := line.split(maxsplit=len(SVC_COLUMNS)))]
    if len(rows) != count:
        raise InputError("bad_pen_file", f"the first line promises {count} points, and {len(rows)} follow")
    if {len(row) for row in rows} not in ({4}, {7}):
        raise InputError("bad_pen_file", "an SVC2004 file has 4 values in every row, or 7")
    try:
        values = np.array(rows, dtype=float)
    except ValueError as error:
        raise InputError("not_a_number", str(error)) from error
    if not np.isfinite(values).all():
        raise InputError("not_a_number", f"point {np.argmin(np.isfinite(values).all(axis=1)) + 1} is not a number")
    # Every row is on the paper: the button only marks a stroke's first point, which the gap in time shows too.
    return trace_of(dict(zip(SVC_COLUMNS, values.T.copy())))
