"""A pen trace as a table with a header."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.pen.clock import WHAT_TO_EXPORT, could_hold_times, no_times
from mmsign.formats.pen.columns import TEXT_ROLES, Numbers, trace_of
from mmsign.formats.pen.headings import choose_columns, grows_downwards
from mmsign.formats.pen.trace import MAX_PEN_POINTS, PenTrace
from mmsign.formats.tables import SEPARATORS, column_name, find_table

NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
HEAD_CHARACTERS = 8192
"""Enough of a file to find its header in, or to tell that it has none."""
PLAIN_TABLE = re.compile(r'(\w[^\r\n"]*)\r?\n([-.0-9][-+.,0-9eE\r\n]*)')
"""A header and rows of numbers, as programs write them."""


def parse_csv(text: str) -> PenTrace:
    header: list[str] = []

    def choose(row: list[str]) -> list[int]:
        header[:] = map(str.strip, row)
        return [header.index(column.heading) for column in choose_columns(header).values()]

    plain = PLAIN_TABLE.fullmatch(text)
    if plain and find_table(plain[1], choose, ",") and (trace := _plain_trace(header, plain[2])):
        return trace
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


def _plain_trace(header: list[str], rows: str) -> PenTrace | None:
    """NumPy reads rows that are all numbers several times as fast. None if any cell needs a closer look."""
    try:
        values = np.loadtxt(rows.splitlines(), delimiter=",", ndmin=2)
    except ValueError:
        return None
    columns = choose_columns(header)
    is_regular = values.shape[1] == len(header) and len(values) <= MAX_PEN_POINTS and np.isfinite(values).all()
    if not is_regular or columns.keys() & TEXT_ROLES:
        return None
    cells: dict[str, Any] = {role: values[:, header.index(column.heading)].copy() for role, column in columns.items()}
    return trace_of(
        columns, cells, lambda chosen: {role: cells[role] for role in chosen}, y_down=grows_downwards(header, columns)
    )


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
