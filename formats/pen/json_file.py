"""A pen trace as JSON: points or columns, by themselves or in strokes, within whatever wraps them."""

import json
import re
from collections.abc import Collection, Sequence
from functools import reduce
from itertools import chain
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.pen.clock import WHAT_TO_EXPORT, no_times
from mmsign.formats.pen.columns import Numbers, trace_of
from mmsign.formats.pen.headings import OWN_NAMES, Column, choose_columns, grows_downwards, parse_heading
from mmsign.formats.pen.trace import PenTrace, require_few_points
from mmsign.formats.tables import MOST_COLUMNS, column_name

JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*(\{|\[[\s{\[\]])")
"""A table's title may begin with a bracket too."""
NEXT_OBJECT = re.compile(r"\}\s*+\{")
"""Between the objects of JSON Lines, which is how events are logged."""
PAIRS = ("location", "preciselocation", "position", "pos", "point")
"""Keys whose value is a pair of x and y."""
PICTURE = re.compile(r'"(data:image\\?/|iVBORw0KGgo)')
START = "stroke_start"
PAD_KEYS = frozenset({"color", "penColor", "dotSize", "minWidth", "maxWidth"})
"""What signature_pad notes of a stroke since its version 3. Before that, a stroke was a bare list."""


class Stroke(NamedTuple):
    """Its points come as a list of objects, or as an object of lists."""

    points: list[dict[str, Any]] | dict[str, Any]
    keys: Collection[str]
    holder: dict[str, Any]
    """The object that it stands in, if any."""
    is_bare: bool = False
    """Whether it is a list within a list."""

    def length(self, key: str) -> int:
        return len(self.points if isinstance(self.points, list) else self.points[key])

    def cells(self, key: str) -> list[Any]:
        if isinstance(self.points, list):
            return [point.get(key) for point in self.points]
        return list(self.points[key])


def parse_json(text: str) -> PenTrace:
    try:
        document = _document(text)
        if not (found := _Search().strokes(document, {})):
            raise _without_points(document, text)
        return _trace(_events_joined(found))
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError("bad_pen_file", f"this is not a pen signature in JSON ({error})") from error


def _document(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=_refuse)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        return json.loads("[" + NEXT_OBJECT.sub("},{", text) + "]", parse_constant=_refuse)


def _refuse(constant: str) -> None:
    raise InputError("not_a_number", f"the signature holds {constant}, which is not a number")


class _Search:
    """Finds the strokes of one document."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def strokes(self, node: Any, holder: dict[str, Any], *, is_bare: bool = False) -> list[Stroke]:
        if isinstance(node, dict):
            return self._within(node)
        if not (isinstance(node, list) and node and isinstance(node[0], dict | list)):
            return []
        if isinstance(node[0], dict):
            keys = dict.fromkeys(chain.from_iterable(_with_pairs_split(node)))
            if self._name_a_position(keys) and not _has_parts(node[0]):
                return [Stroke(node, keys, holder, is_bare)]
        return [stroke for part in node for stroke in self.strokes(part, {}, is_bare=True)]

    def _within(self, node: dict[str, Any]) -> list[Stroke]:
        if found := self.strokes(node.get("points"), node):
            return found
        lists = {key: value for key, value in node.items() if isinstance(value, list)}
        if self._name_a_position(lists):
            return [Stroke(lists, lists, node)]
        if {"columns", "data"} <= lists.keys() and self._name_a_position(node["columns"]):  # As pandas splits a table.
            points = [dict(zip(node["columns"], row, strict=True)) for row in node["data"]]
            return [Stroke(points, node["columns"], node)]
        inner = {key: found for key, value in node.items() if key != "points" and (found := self.strokes(value, node))}
        if len(inner) > 1:
            raise ValueError(f"it holds points under both {' and '.join(list(inner)[:2])}; send one signature a file")
        return next(iter(inner.values()), [])

    def _name_a_position(self, keys: Collection[str]) -> bool:
        self._seen.update(keys)
        if len(self._seen) > MOST_COLUMNS:
            raise ValueError(f"it names over {MOST_COLUMNS} columns")
        return bool(choose_columns(keys))


def _has_parts(node: dict[str, Any]) -> bool:
    """Then it is no point, but a stroke, which may have an x and a y too: as its place, or as columns."""
    return any(isinstance(value, list) and (key == "points" or parse_heading(key)) for key, value in node.items())


def _with_pairs_split(points: list[dict[str, Any]]) -> list[dict[str, Any]]:
    for key in [key for key, value in points[0].items() if key.lower() in PAIRS and isinstance(value, dict | list)]:
        for point in points:
            pair = point.pop(key)
            point[f"{key}_x"], point[f"{key}_y"] = (pair["x"], pair["y"]) if isinstance(pair, dict) else pair
    return points


def _events_joined(found: list[Stroke]) -> list[Stroke]:
    """A touch event has the time, and a list of its touches with their positions. Such lists are no strokes."""
    if "time" in choose_columns(found[0].keys) or not _start_column(found[0].holder):
        return found
    if not all(isinstance(one.points, list) and len(one.points) == 1 for one in found):
        return found
    points = [one.holder | point for one in found for point in one.points if isinstance(point, dict)]
    return [Stroke(points, dict.fromkeys(chain.from_iterable(points)), {})]


def _trace(found: list[Stroke]) -> PenTrace:
    keys = list(dict.fromkeys(key for one in found for key in one.keys))
    own = [name for key in keys if (name := column_name(key)) in OWN_NAMES]
    if len(set(own)) < len(own):
        raise ValueError("a column is spelled in two ways")
    columns = choose_columns(keys)
    holder = found[0].holder
    is_pad = "time" in keys and (found[0].is_bare or not PAD_KEYS.isdisjoint(holder))
    if is_pad:
        found = [_without_echo(one) for one in found]
    lengths = [one.length(columns["x"].heading) for one in found]
    require_few_points(sum(lengths))
    cells = {role: reduce(iadd, (one.cells(column.heading) for one in found)) for role, column in columns.items()}
    if any(len(column) != sum(lengths) for column in cells.values()):
        raise InputError("bad_pen_file", "the pen channels differ in length")

    def add(column: Column, of_strokes: Sequence[Any]) -> None:
        columns[column.role] = column
        cells[column.role] = [value for value, length in zip(of_strokes, lengths) for _ in range(length)]

    y_down = is_pad or grows_downwards(keys, columns)
    if len(found) > 1:
        add(Column("stroke", "stroke", "stroke", "", is_own=True), range(len(found)))
        if START not in columns and (start := _start_column(holder)):
            add(start, [one.holder.get(start.heading) for one in found])
    if is_pad:  # A finger has no pressure, and signature_pad then notes zero.
        add(Column("pen_down", "pen_down", "pen_down", "", is_own=True), [1] * len(found))
    return trace_of(columns, cells, _to_numbers, y_down=y_down)


def _without_echo(stroke: Stroke) -> Stroke:
    """At a stroke's end, version 2 of signature_pad notes one of its last few points again, with the old time."""
    points = stroke.points
    if isinstance(points, list) and points and points[-1] in points[-5:-2]:
        return stroke._replace(points=points[:-1])
    return stroke


def _start_column(holder: dict[str, Any]) -> Column | None:
    for key, value in holder.items():
        column = parse_heading(key)
        if column and column.role in (START, "time") and not isinstance(value, dict | list):
            return column._replace(role=START)
    return None


def _to_numbers(cells: dict[str, Sequence[Any]]) -> Numbers:
    numbers = {role: np.array(column, dtype=float) for role, column in cells.items()}
    for role, values in numbers.items():
        if values.ndim != 1:
            raise ValueError(f"{role} holds lists, not numbers")
        if np.isnan(values).sum() != cells[role].count(None):
            _refuse("NaN")
    return numbers


def _without_points(document: Any, text: str) -> InputError:
    if document == [] or (isinstance(document, dict) and [] in (document.get("points"), document.get("strokes"))):
        return InputError("empty", "the signature has no points")
    if PICTURE.search(text):
        return no_times("the JSON holds a picture, which")
    return InputError("bad_pen_file", f"the JSON has no points that name their times, x and y; {WHAT_TO_EXPORT}")
