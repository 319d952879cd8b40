"""From the columns of a pen file to a trace, whichever format they came from."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.formats.pen import clock, strokes
from mmsign.formats.pen.headings import Column
from mmsign.formats.pen.trace import PEN_CHANNELS, PenTrace

Numbers = dict[str, NDArray[np.float64]]
TEXT_ROLES = ("event", "stroke", "pointer")
FLAG_ROLES = ("pen_down", "pen_up", "in_range")
CLOCK_ROLES = ("time", "stroke_start")
TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0", "down": "1", "up": "0", "on": "1", "off": "0"}
MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
NUMBER_START = re.compile(r"[-+\u2212]?[.,]?\d")


def trace_of(
    columns: dict[str, Column],
    cells: Mapping[str, Sequence[Any]],
    to_numbers: Callable[[dict[str, Sequence[Any]]], Numbers],
    *,
    y_down: bool,
) -> PenTrace:
    """`columns` and `cells` are keyed by role. `to_numbers` reads cells as their format spells numbers."""
    if not len(cells["x"]):
        raise InputError("empty", "the signature has no points")
    found = {role: _flags_as_digits(cells[role]) if role in FLAG_ROLES else cells[role] for role in columns}
    texts = {role: _text(found.pop(role)) for role in TEXT_ROLES if role in found}
    numbers: Numbers = {}
    for role in CLOCK_ROLES:
        if ":" in str(_first(found.get(role, ()))):
            numbers[role] = clock.clock_seconds(_text(found.pop(role)), columns[role].heading)
            columns = columns | {role: columns[role]._replace(unit="s")}
    if "time" in numbers:
        clock.require_fine_clock(numbers["time"], columns["time"].heading)
    if "stroke_start" in found:
        with suppress(InputError, ValueError):  # It is seldom needed, and may be a mere date.
            numbers |= to_numbers({"stroke_start": found.pop("stroke_start")})
    numbers |= to_numbers({role: column for role, column in found.items() if _is_meant(columns[role], column)})
    return trace_of_numbers(columns, numbers, texts, y_down=y_down)


def _flags_as_digits(cells: Sequence[Any]) -> Sequence[Any]:
    digits = {cell: TRUTH[cell.lower()] for cell in set(cells) if isinstance(cell, str) and cell.lower() in TRUTH}
    return [digits.get(cell, cell) for cell in cells] if digits else cells


def _first(cells: Sequence[Any]) -> Any:
    return next((cell for cell in cells if cell is not None and cell != ""), None)


def _is_meant(column: Column, cells: Sequence[Any]) -> bool:
    """A column of words may only happen to have a name such as `contact`."""
    if column.is_own or column.role in ("x", "y", "time"):
        return True
    return isinstance(first := _first(cells), int | float) or bool(NUMBER_START.match(str(first)))


def _text(cells: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell) for cell in cells]


def trace_of_numbers(
    columns: dict[str, Column], numbers: Numbers, texts: dict[str, list[str]], *, y_down: bool
) -> PenTrace:
    """`texts` has the columns of TEXT_ROLES, and `numbers` the rest."""
    channels = _measured(columns, numbers, y_down)
    down, begins, kept = _contact(columns, numbers, texts)
    if down is not None:
        channels["pen_down"] = down
    t = _seconds(columns, numbers, begins, kept)
    if not kept.all():
        t, channels = t[kept], {name: values[kept] for name, values in channels.items()}
    trace = PenTrace(t, {name: channels[name] for name in PEN_CHANNELS if name in channels})
    if "pointer" in texts:
        strokes.require_one_pointer(t, strokes.changes(texts["pointer"])[kept])
    return PenTrace(*strokes.with_lifts(t, trace.channels, begins[kept])) if begins[1:].any() else trace


def _measured(columns: dict[str, Column], numbers: Numbers, y_down: bool) -> Numbers:
    """Position, pressure, angles in degrees and the inertial channels."""
    found = {role: np.degrees(values) if columns[role].unit == "rad" else values for role, values in numbers.items()}
    if {columns["x"].unit, columns["y"].unit} <= MILLIMETRES.keys():
        found["y"] = found["y"] * (MILLIMETRES[columns["y"].unit] / MILLIMETRES[columns["x"].unit])
    if y_down:
        found["y"] = -found["y"]
    if {"tilt_x", "tilt_y"} <= found.keys() and not {"azimuth", "altitude"} & found.keys():
        across, along = (np.tan(np.radians(found[role])) for role in ("tilt_x", "tilt_y"))
        found["azimuth"] = np.degrees(np.arctan2(along, across)) % 360
        found["altitude"] = np.degrees(np.arctan2(1, np.hypot(across, along)))
    return {name: found[name] for name in PEN_CHANNELS if name in found and name != "pen_down"}


def _contact(
    columns: dict[str, Column], numbers: Numbers, texts: dict[str, list[str]]
) -> tuple[NDArray[np.float64] | None, strokes.Flags, strokes.Flags]:
    """`pen_down` if the file tells it, the rows that begin a stroke, and those that are samples of the pen."""
    count = len(numbers["x"])
    down, begins, kept = _flag(columns, numbers), np.zeros(count, bool), np.ones(count, bool)
    if "in_range" in numbers and (numbers["in_range"] > 0).any():  # Out of range, a pad reports the corner.
        kept = numbers["in_range"] != 0
    if down is not None and strokes.marks_first_points(down, numbers.get("pressure")):
        begins = down > 0
        down = None
    if "event" in texts and (events := strokes.from_events(texts["event"], columns["event"].name)):
        touching, begins, ends = events
        if down is None or not columns.get("pen_down", columns["event"]).is_own:
            down = touching.astype(float)
            # An "up" that repeats the last position would be a dot of its own, if the pen rested before it.
            kept[1:] &= ~ends[1:] | (np.diff(numbers["x"]) != 0) | (np.diff(numbers["y"]) != 0)
    if "stroke" in texts:
        changed = strokes.changes(texts["stroke"])
        if columns["stroke"].is_own or changed.mean() <= 1 / strokes.FEWEST_POINTS_A_STROKE:  # Else it is a width.
            begins = begins | changed
        if down is None and "-1" in texts["stroke"]:  # The id of points that belong to no stroke.
            down = (np.array(texts["stroke"], object) != "-1").astype(float)
    return down, begins, kept


def _flag(columns: dict[str, Column], numbers: Numbers) -> NDArray[np.float64] | None:
    if "pen_down" not in numbers:
        return 1 - np.sign(np.abs(numbers["pen_up"])) if "pen_up" in numbers else None
    flag = numbers["pen_down"]
    if columns["pen_down"].is_own:
        return flag
    if columns["pen_down"].name in ("sw", "buttons"):  # The higher bits are the barrel's buttons.
        flag = flag % 2
    return flag if (flag > 0).any() else None  # Some sources never set it.


def _seconds(
    columns: dict[str, Column], numbers: Numbers, begins: strokes.Flags, kept: strokes.Flags
) -> NDArray[np.float64]:
    if "time" in numbers:
        column, t = columns["time"], numbers["time"]
    elif "interval" in numbers:
        column, t = columns["interval"], np.nancumsum(numbers["interval"])
    else:
        raise clock.no_times("the file")
    if not column.is_own and len(t) > 1 and not (t[1:] != t[0]).any():
        raise clock.no_times(f"{column.heading} never changes, so the file")
    if column.name == "timecount":
        t = t.copy()
        t[kept] = clock.unwrapped_count(t[kept])
    sampled = t[kept & ~np.isnan(numbers["x"])]
    unit = column.unit or clock.settle_unit(sampled, column.heading, usual="s" if column.is_own else "")
    if clock.restarts(t, np.flatnonzero(np.r_[True, begins[1:]])):
        if "stroke_start" not in numbers:
            raise InputError(
                "time_order",
                f"{column.heading} starts again with each stroke, so the time between strokes is unknown; "
                "export one clock for the whole signature, or each stroke's start time",
            )
        starts, start_unit = numbers["stroke_start"], columns["stroke_start"].unit or unit
        return t * clock.SECONDS_PER_UNIT[unit] + (starts - starts[0]) * clock.SECONDS_PER_UNIT[start_unit]
    # Counted from its first value, an epoch time keeps its last digits.
    origin = 0 if column.is_own or not len(sampled) else np.nan_to_num(sampled[0])
    return (t - origin) * clock.SECONDS_PER_UNIT[unit]
