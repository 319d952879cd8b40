"""A pen trace as a table with a header."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.pen.clock import WHAT_TO_EXPORT, could_hold_times, no_times
from mmsign.formats.pen.columns import TEXT_ROLES, Numbers, trace_of
from mmsign.formats.pen.headings import Column, choose_columns, grows_downwards
from mmsign.formats.pen.trace import MAX_PEN_POINTS, PenTrace
from mmsign.formats.tables import SEPARATORS, column_name, find_table, plain_numbers

NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
HEAD_CHARACTERS = 8192
"""Enough of a file to find its header in, or to tell that it has none."""
PLAIN_TABLE = re.compile(r'(\w[^\r\n"]{0,2000})\r?\n([-.0-9][-+.,0-9eE\r\n]*)')
"""A header and rows of numbers, as programs write them."""


class _Layout(NamedTuple):
    header: list[str]
    columns: dict[str, Column]
    y_down: bool


def parse_csv(text: str) -> PenTrace:
    plain = PLAIN_TABLE.fullmatch(text)
    if plain and (layout := _plain_layout(plain[1])) and (trace := _plain_trace(layout, plain[2])):
        return trace
    header: list[str] = []
    choose = partial(_choose, header)
    table = find_table(text, choose, f"{SEPARATORS}|", MAX_PEN_POINTS)
    if not table and (head := _spaced(text[:HEAD_CHARACTERS])).strip() and find_table(head, choose, " "):
        table = find_table(_spaced(text), choose, " ", MAX_PEN_POINTS)
    if not table:
        raise _without_header(text[:HEAD_CHARACTERS])
    table.require_regular()
    columns = choose_columns(header)
    names = {role: column_name(column.heading) for role, column in columns.items()}

    def to_numbers(cells: dict[str, Sequence[str]]) -> Numbers:
        named = {names[role]: list(column) for role, column in cells.items()}
        return dict(zip(cells, replace(table, columns=named).numbers(named).values()))

    cells = {role: table.columns[name] for role, name in names.items()}
    return trace_of(columns, cells, to_numbers, y_down=grows_downwards(header, columns))


def _choose(header: list[str], row: list[str]) -> list[int]:
    """The places of the columns that this row names. It is left in `header`."""
    header[:] = map(str.strip, row)
    return [header.index(column.heading) for column in choose_columns(header).values()]


@lru_cache(maxsize=16)
def _plain_layout(line: str) -> _Layout | None:
    """The files of a data set begin alike. None unless this is a header of columns of numbers."""
    header: list[str] = []
    if not find_table(line, partial(_choose, header), ",") or (columns := choose_columns(header)).keys() & TEXT_ROLES:
        return None
    return _Layout(header, columns, grows_downwards(header, columns))


def _plain_trace(layout: _Layout, rows: str) -> PenTrace | None:
    header, columns, y_down = layout
    has_gaps = len(filled := _with_gaps_named(rows)) > len(rows)
    values = plain_numbers(filled.splitlines(), ",", may_have_gaps=has_gaps)
    if values is None or values.shape[1] != len(header) or len(values) > MAX_PEN_POINTS:
        return None
    if has_gaps and not all(column.is_own for column in columns.values()):  # Another name may mean something else.
        return None
    cells: dict[str, Any] = {role: values[:, header.index(column.heading)].copy() for role, column in columns.items()}
    return trace_of(columns, cells, lambda chosen: {role: cells[role] for role in chosen}, y_down=y_down)


def _with_gaps_named(rows: str) -> str:
    """With `nan` in each empty cell but a row's first. Streams of two rates leave half of all cells empty."""
    codes = np.frombuffer(rows.encode() + b"\n", np.uint8)
    is_comma = codes == ord(",")
    before_gap = is_comma[:-1] & (is_comma[1:] | (codes[1:] <= ord("\r")))
    if not before_gap.any():
        return rows
    return np.where(before_gap, ord("n"), codes[:-1]).tobytes().replace(b"n", b",nan").decode()


def _spaced(text: str) -> str:
    """One space between values. A header may be a comment, as NumPy writes it, and its units belong to their names."""
    lines = (" ".join(line.lstrip("#% \t").split()) for line in text.splitlines())
    return "\n".join(lines).replace(" (", "(").replace(" [", "[")


def _without_header(head: str) -> InputError:
    if re.search(r"[^\W\d]", head):
        return InputError("bad_table", f"no header row names the columns x, y; {WHAT_TO_EXPORT}")
    rows = [NUMBER.findall(line) for line in head.splitlines()[:-1]]
    rows = [row for row in rows if len(row) == len(rows[-1]) > 1]
    if len(rows) > 1 and not could_hold_times(np.array(rows, float)):
        return no_times(f"this list of points with {len(rows[0])} values each")
    return InputError("bad_table", "no header row names the columns; add a first line such as x,y,t_ms,pressure")
