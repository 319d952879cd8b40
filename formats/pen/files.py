"""Pen files: CSV, its JSON equivalent, SVC2004 text and ISO/IEC 19794-7 records, told apart by content."""

import json
import re
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.formats.files import write_file
from mmsign.formats.pen import iso19794
from mmsign.formats.pen.trace import MAX_PEN_POINTS, PEN_CHANNELS, PenTrace, require_few_points
from mmsign.formats.tables import MOST_COLUMNS, column_name, decode_text, parse_table, write_table

MAX_PEN_BYTES = 32 << 20
MOST_VALUES = 20 * MAX_PEN_POINTS
MOST_ENTRIES = MAX_PEN_POINTS + 100
"""Rows or JSON objects, with room for a title and a header."""
LINES_A_POINT = 4
"""Room for empty lines."""
ROW_WITH_NUMBER = re.compile(rb"\d[^\r\n]*")
BLANKS = b" \t\r\n\xef\xbb\xbf"
SECONDS_PER_UNIT = {"t": 1.0, "t_s": 1.0, "t_ms": 1e-3}
TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}
SVC_COLUMNS = ("x", "y", "t_ms", "button", "azimuth", "altitude", "pressure")
SVC_START = re.compile(r"\s*(\d{1,9})[ \t]*[\r\n]+\s*-?[\d.]+[ \t]+-?[\d.]+[ \t]")


def parse_pen(data: bytes) -> PenTrace:
    if len(data) > MAX_PEN_BYTES:
        raise InputError("too_large", f"a pen file may have {MAX_PEN_BYTES >> 20} MiB at most")
    if iso19794.MAGIC in data[: iso19794.MAX_WRAPPER_BYTES]:
        return iso19794.parse_record(data)
    _refuse_oversized(data)
    text = decode_text(data)
    if text.lstrip().startswith(("{", "[{", "[\n", "[\r", "[ ", "[]")):
        return _from_json(text)
    if start := SVC_START.match(text):
        return _from_svc(int(start[1]), text[start.end(1) :])
    return _from_csv(text)


def _refuse_oversized(data: bytes) -> None:
    """By counting alone: parsing takes a hundred times as long, and thirty times the file's size in memory."""
    if max(data.count(mark) for mark in (b",", b";", b"\t")) > MOST_VALUES:
        raise InputError("too_large", f"a pen file may have {MOST_VALUES:,} values at most")
    if data.lstrip(BLANKS)[:1] in (b"{", b"["):
        entries = data.count(b"{") + data.count(b"[")
    elif (entries := max(data.count(b"\n"), data.count(b"\r"))) <= LINES_A_POINT * MOST_ENTRIES:
        entries = entries and sum(1 for _ in islice(ROW_WITH_NUMBER.finditer(data), MOST_ENTRIES + 1))
    if entries > MOST_ENTRIES:
        raise InputError("too_large", f"the file's points are over the limit of {MAX_PEN_POINTS:,}")


def write_pen(path: Path, trace: PenTrace) -> None:
    """Writes CSV or JSON by the path's ending, and an ISO record for .iso or .sdi."""
    ending = path.suffix.lower()
    if ending in (".iso", ".sdi"):
        write_file(path, iso19794.record_bytes(trace))
        return
    columns = {"t": trace.t} | trace.channels
    cells = {name: [None if v != v else v for v in values.tolist()] for name, values in columns.items()}
    if ending == ".json":
        write_file(path, json.dumps(cells).encode())
    elif ending == ".csv":
        write_table(path, list(cells), zip(*cells.values()))
    else:
        raise InputError("bad_ending", f"{path.name}: a pen file is written as .csv, .json, .iso or .sdi")


def _trace(columns: dict[str, NDArray[np.float64]]) -> PenTrace:
    clocks = [name for name in SECONDS_PER_UNIT if name in columns]
    if len(clocks) != 1:
        raise InputError("bad_pen_file", "a pen file needs one time column: t in seconds, or t_ms")
    channels = {name: columns[name] for name in PEN_CHANNELS if name in columns}
    return PenTrace(columns[clocks[0]] * SECONDS_PER_UNIT[clocks[0]], channels)


def _from_csv(text: str) -> PenTrace:
    table = parse_table(text, ("x", "y"), only=(*SECONDS_PER_UNIT, *PEN_CHANNELS))
    require_few_points(len(table.lines))
    table.require_regular()
    if "pen_down" in table.columns:
        table.columns["pen_down"] = [TRUTH.get(cell.lower(), cell) for cell in table.columns["pen_down"]]
    return _trace(table.numbers(name for name in (*SECONDS_PER_UNIT, *PEN_CHANNELS) if name in table.columns))


def _from_json(text: str) -> PenTrace:
    """Either an object of columns or a list of points, which may stand under `points`."""

    def refuse(constant: str) -> None:
        raise InputError("not_a_number", f"the signature holds {constant}, which is not a number")

    try:
        document = json.loads(text, parse_constant=refuse)
        points = document.get("points") if isinstance(document, dict) else document
        if points == []:
            raise InputError("empty", "the signature has no points")
        require_few_points(len(points or ()))
        keys = {key for point in points for key in point} if points else document
        if len(keys) > MOST_COLUMNS:
            raise ValueError(f"it names over {MOST_COLUMNS} columns")
        names = {key: name for key in keys if (name := column_name(key)) in (*SECONDS_PER_UNIT, *PEN_CHANNELS)}
        if len(set(names.values())) < len(names):
            raise ValueError("a column is spelled in two ways")
        columns = {}
        for key, name in names.items():
            cells = [point.get(key) for point in points] if points else list(document[key])
            columns[name] = np.array(cells, dtype=float)
            if np.isnan(columns[name]).sum() != cells.count(None):
                refuse("NaN")
    except InputError:
        raise
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError("bad_pen_file", f"this is not a pen signature in JSON ({error})") from error
    return _trace(columns)


def _from_svc(count: int, body: str) -> PenTrace:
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
    return _trace(dict(zip(SVC_COLUMNS, values.T.copy())))
