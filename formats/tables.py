"""Tables as spreadsheets save them: any usual separator, any letter case, empty rows, a title above the header."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.formats.files import write_file

SEPARATORS = ",;\t"
Choice = Callable[[list[str]], list[int]]
"""Gives the places of the wanted columns in a header, and none for any other row."""
HEADER_WITHIN_ROWS = 50
MOST_COLUMNS = 500
GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}
CELL_START = r"(?:^|(?<=[;\t\r\n]))"
"""Where the separator is a semicolon or a tab, a cell starts after each, and quotation marks do not prevent it."""
FORMULA_AHEAD = r"""(?![-+][\d.]+\Z)(?=[ "]*[-+=@]|[\t\r])"""
FORMULA, GUARD = re.compile(CELL_START + FORMULA_AHEAD), re.compile(f"{CELL_START}'{FORMULA_AHEAD}")
NEEDS_QUOTES, NEEDS_CARE = re.compile(r'[,;"\t\r\n]'), re.compile(r'[-+=@,;"\t\r\n]')
NOT_KEPT_AS_TYPED = re.compile(r"(?![1-9]\d{0,10}\Z)[-+(]?\d[-+.,:/%() \d]*(?:[eE][-+]?\d+)?")
"""Anything that looks like a number or a date, but for a plain number that is short enough to be shown whole."""
SPACES = str.maketrans("\u2212", "-", " '\u00a0\u202f\u2019")


@dataclass(frozen=True)
class Table:
    separator: str
    header: list[str]
    """As the file spells them."""
    columns: dict[str, list[str]]
    """Keyed by `column_name`."""
    lines: list[int]
    overflowing: list[int]
    """Lines with more cells than the header names. Between spaces also those with fewer, as no cell can be empty."""

    def require_regular(self) -> None:
        if self.overflowing and self.separator == " ":
            message = f"line {self.overflowing[0]} has not as many values as the header has words; separate by commas"
            raise InputError("bad_table", message)
        if self.overflowing:
            raise InputError(
                "bad_table",
                f"line {self.overflowing[0]} has more cells than the header; quote cells that hold {self.separator!r}",
            )

    def numbers(self, names: Iterable[str]) -> dict[str, NDArray[np.float64]]:
        """The named columns, with NaN for an empty cell. The decimal mark is settled for all of them together."""
        cells = {name: self.columns[name] for name in names}
        mark = self._decimal_mark(cells)
        return {name: self._column(name, column, mark) for name, column in cells.items()}

    def _decimal_mark(self, cells: dict[str, list[str]]) -> str:
        if self.separator in ", " and not any("," in "".join(column) for column in cells.values()):
            return "."
        marked = (
            (cell, line, name)
            for name, column in cells.items()
            for cell, line in zip(column, self.lines)
            if "," in cell or "." in cell
        )
        first = None
        for cell, line, name in marked:
            first = first or (cell, line, name)
            mark = max(",.", key=cell.rfind)
            if cell.count(mark) > 1:
                return "," if mark == "." else "."
            if not GROUPED[mark].fullmatch(cell):
                return mark
        if not first:
            return "."
        cell, line, name = first
        raise InputError(
            "ambiguous_number",
            f"line {line}: {name} is {cell!r}, whose mark could be decimal or group thousands; save without grouping",
        )

    def _column(self, name: str, column: list[str], mark: str) -> NDArray[np.float64]:
        group = "," if mark == "." else "."
        if group not in "".join(column):
            cells, empty = column if mark == "." else [cell.replace(",", ".") for cell in column], column.count("")
            try:
                values = np.array([cell or np.nan for cell in cells] if empty else cells, float)
                if np.isfinite(values).sum() == len(column) - empty:
                    return values
            except ValueError:
                pass  # The slower reading below names the cell.
        values = np.full(len(column), np.nan)
        for row, cell in enumerate(column):
            if not cell:
                continue
            whole, _, fraction = cell.translate(SPACES).partition(mark)
            if GROUPED[group].fullmatch(whole):
                whole = whole.replace(group, "")
            try:
                values[row] = float(f"{whole}.{fraction}" if fraction else whole) if group not in whole else np.nan
            except ValueError:
                values[row] = np.nan
            if not np.isfinite(values[row]):
                raise InputError("not_a_number", f"line {self.lines[row]}: {name} is {cell[:40]!r}, not a number")
        return values


def plain_numbers(
    lines: Sequence[str], separator: str | None = None, *, may_have_gaps: bool = False
) -> NDArray[np.float64] | None:
    """[line, column], several times as fast as cell by cell. None if any cell needs a closer look.

    Empty lines are passed over, and there must be another. Without a separator, spaces part the cells. A gap is `nan`.
    """
    try:
        values = np.loadtxt(lines, delimiter=separator, comments=None, ndmin=2)
    except ValueError:
        return None
    is_unusable = np.isinf(values) if may_have_gaps else ~np.isfinite(values)
    return None if is_unusable.any() else values


def column_name(heading: str) -> str:
    """``Pen Down``, ``pen-down`` and ``pen_down`` are one name, and so are ``t (ms)`` and ``t_ms``."""
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def decode_text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError("not_utf8", f"byte {error.start} is not UTF-8 text; save the file as CSV UTF-8") from error


def parse_table(text: str, required: Sequence[str]) -> Table:
    """Reads the rows under the first line that names the two or more required columns."""

    def all_named(header: list[str]) -> list[int]:
        names = list(map(column_name, header))
        return [at for at, name in enumerate(names) if name] if set(required) <= set(names) else []

    if not (table := find_table(text, all_named)):
        raise InputError("bad_table", f"no header row names the columns {', '.join(required)}")
    return table


def find_table(text: str, choose: Choice, separators: str = SEPARATORS, most_rows: int | None = None) -> Table | None:
    """Reads the rows under the first line from which two or more columns are chosen."""
    if not text.strip():
        raise InputError("empty", "the file is empty")
    try:
        for separator in separators:
            reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
            for header in islice(reader, HEADER_WITHIN_ROWS):
                if places := choose(header[:MOST_COLUMNS]):
                    rows = ((reader.line_num, row) for row in reader)
                    return _table(separator, header, places, most_rows, rows)
    except csv.Error as error:
        raise InputError("bad_table", f"the table is malformed ({error})") from error
    return None


def _lines(text: str) -> Iterator[str]:
    """From bytes, since a StringIO would take four bytes for each character."""
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")


def _table(
    separator: str,
    header: list[str],
    places: list[int],
    most_rows: int | None,
    rows: Iterable[tuple[int, list[str]]],
) -> Table:
    if any(header[MOST_COLUMNS:]):
        raise InputError("too_large", f"a table may have {MOST_COLUMNS} columns at most")
    names = list(map(column_name, header[:MOST_COLUMNS]))
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError("bad_table", f"the header names {twice[0]} twice")
    width, last, chosen_cells = len(names), 0, itemgetter(*places)
    lines: list[int] = []
    kept, overflowing = [], []
    for line, row in rows:
        if line > last + 1 and any("\n" in cell and cell.count(separator) >= width - 1 for cell in row):
            raise InputError("bad_table", f"a quotation mark that is never closed swallows the rows up to line {line}")
        last = line
        if "".join(row).strip() and row != header:
            if len(lines) == most_rows:
                raise InputError("too_large", f"the table has more than the limit of {most_rows:,} rows")
            if len(row) != width and (separator == " " or "".join(row[width:]).strip()):
                overflowing.append(line)
            kept.append(chosen_cells(row if len(row) >= width else row + [""] * (width - len(row))))
            lines.append(line)
    cells = zip(*kept) if kept else [()] * len(places)
    columns = {names[at]: list(map(str.strip, column)) for at, column in zip(places, cells)}
    return Table(separator, [header[at].strip() for at in places], columns, lines, overflowing)


def table_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which text that a spreadsheet would run as a formula stays text."""
    return "".join((",".join(map(cell_text, row)) or '""') + "\r\n" for row in (header, *rows))


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_file(path, table_text(header, rows).encode())


def as_typed(name: str | None) -> str | None:
    """For a report that people open: a spreadsheet would turn 0047110 into 47110, and 3-1 into a date."""
    return f"'{name}" if name and NOT_KEPT_AS_TYPED.fullmatch(name) else name


def unguarded(cell: str) -> str:
    """The text that `table_text` was given."""
    return GUARD.sub("", cell)


def cell_text(cell: object) -> str:
    """One cell as `table_text` writes it."""
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    if not NEEDS_CARE.search(cell):
        return cell
    cell = FORMULA.sub("'", cell)
    return '"' + cell.replace('"', '""') + '"' if NEEDS_QUOTES.search(cell) else cell
