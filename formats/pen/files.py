"""Pen files: tables, JSON, InkML, SVC2004 text and ISO/IEC 19794-7 records, told apart by content."""

import json
import re
from itertools import islice
from pathlib import Path

from mmsign.formats.errors import InputError
from mmsign.formats.files import write_file
from mmsign.formats.pen import iso19794
from mmsign.formats.pen.csv_file import parse_csv
from mmsign.formats.pen.foreign import foreign_file
from mmsign.formats.pen.inkml import parse_inkml
from mmsign.formats.pen.json_file import JSON_START, parse_json
from mmsign.formats.pen.svc2004 import SVC_START, parse_svc
from mmsign.formats.pen.trace import MAX_PEN_POINTS, MAX_PEN_VALUES, PenTrace
from mmsign.formats.tables import decode_text, write_table

MAX_PEN_BYTES = 32 << 20
MOST_ENTRIES = MAX_PEN_POINTS + 100
"""Rows, JSON objects or InkML points, with room for a title and a header."""
MOST_TAGS = 10_000
"""A signature has some dozens of traces, each with a few tags."""
LINES_A_POINT = 4
"""Room for empty lines."""
ROW_WITH_NUMBER = re.compile(rb"\d[^\r\n]*")
XML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|!--|!DOCTYPE|\w[^<>]*+>\s*+<)")
"""A table's title may begin with an angle bracket too."""


def parse_pen(data: bytes) -> PenTrace:
    """A file of any pen format."""
    if refusal := foreign_file(data):
        raise refusal
    if len(data) > MAX_PEN_BYTES:
        raise InputError("too_large", f"a pen file may have {MAX_PEN_BYTES >> 20} MiB at most")
    if iso19794.MAGIC in data[: iso19794.MAX_WRAPPER_BYTES]:
        return iso19794.parse_record(data)
    _refuse_oversized(data)
    text = decode_text(data)
    if JSON_START.match(data):
        return parse_json(text)
    if XML_START.match(data):
        return parse_inkml(text)
    if start := SVC_START.match(text):
        return parse_svc(int(start[1]), text[start.end(1) :])
    return parse_csv(text)


def _refuse_oversized(data: bytes) -> None:
    """By counting alone: parsing takes a hundred times as long, and thirty times the file's size in memory."""
    if len(data) <= MOST_ENTRIES and not XML_START.match(data):
        return
    values = max(data.count(mark) for mark in (b",", b";", b"\t", b"|"))
    if values <= MAX_PEN_VALUES < data.count(b" ") and not JSON_START.match(data):
        values = sum(data.count(b"%d " % digit) for digit in range(10))  # Spaces may also align or indent.
    if values > MAX_PEN_VALUES:
        raise InputError("too_large", f"a pen file may have {MAX_PEN_VALUES:,} values at most")
    if JSON_START.match(data):
        entries = data.count(b"{") + data.count(b"[")
    elif XML_START.match(data):
        if data.count(b"<") > MOST_TAGS:
            raise InputError("too_large", f"InkML may have {MOST_TAGS:,} tags at most")
        entries = data.count(b",")
    elif MOST_ENTRIES < (entries := max(data.count(b"\n"), data.count(b"\r"))) <= LINES_A_POINT * MOST_ENTRIES:
        entries = sum(1 for _ in islice(ROW_WITH_NUMBER.finditer(data), MOST_ENTRIES + 1))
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
