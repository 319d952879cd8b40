"""SVC2004's text files and those laid out after them: the number of points, then one point a line."""

import re

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.formats.pen.clock import SECONDS_PER_UNIT, could_hold_times, no_times, settle_unit
from mmsign.formats.pen.trace import PenTrace, require_few_points
from mmsign.formats.tables import plain_numbers

SVC_COLUMNS = ("x", "y", "t", "button", "azimuth", "altitude", "pressure")
SVC_START = re.compile(r"\s*(\d{1,9})[ \t]*[\r\n]+\s*-?[\d.]+[ \t]+-?[\d.]+\s")
WIDTHS = "an SVC2004 file has 4 values in every row, or 7; for others, put their names in place of the first line"
BUTTON_STATES = 8
"""Three bits: the tip and two buttons. SVC2021 has pressure in their place."""
SHORTEST_HOVER = 8
"""Points in a row. SVC2004 gives a zero to a stroke's first point, so a few dots make a shorter run."""


def parse_svc(count: int, body: str) -> PenTrace:
    require_few_points(count)
    values = plain_numbers(lines := body.splitlines())
    if values is None or len(values) != count or values.shape[1] > len(SVC_COLUMNS):
        values = _cell_by_cell(count, lines)
    if values.shape[1] not in (4, 7):
        raise InputError("bad_pen_file", WIDTHS) if could_hold_times(values) else no_times("this list of points")
    channels = dict(zip(SVC_COLUMNS, values.T.copy()))
    t, button = channels.pop("t"), channels.pop("button")
    if "pressure" in channels:
        channels = {name: channels[name] for name in ("x", "y", "pressure", "azimuth", "altitude")}
    elif button.max() >= BUTTON_STATES or (button % 1).any():
        channels["pressure"] = button
    elif _shows_hovering(button):  # Otherwise every row is on the paper, and the gaps in time show the strokes.
        channels["pen_down"] = button % 2
    return PenTrace(t * SECONDS_PER_UNIT[settle_unit(t, "the third column", usual="ms")], channels)


def _cell_by_cell(count: int, lines: list[str]) -> NDArray[np.float64]:
    """Which names what is wrong."""
    rows = [cells for line in lines if (cells := line.split(maxsplit=len(SVC_COLUMNS)))]
    if len(rows) != count:
        raise InputError("bad_pen_file", f"the first line promises {count} points, and {len(rows)} follow")
    if len({len(row) for row in rows}) != 1:
        raise InputError("bad_pen_file", WIDTHS)
    try:
        values = np.array(rows, dtype=float)
    except ValueError as error:
        raise InputError("not_a_number", str(error)) from error
    if not np.isfinite(values).all():
        raise InputError("not_a_number", f"point {np.argmin(np.isfinite(values).all(axis=1)) + 1} is not a number")
    return values


def _shows_hovering(button: NDArray[np.float64]) -> bool:
    touching = np.flatnonzero(button)
    return len(touching) > 1 and bool(np.diff(touching).max() > SHORTEST_HOVER)
