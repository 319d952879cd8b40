"""A pen trace as a table with a header."""

from mmsign.formats.pen.columns import KNOWN_COLUMNS, trace_of
from mmsign.formats.pen.trace import MAX_PEN_POINTS, PenTrace
from mmsign.formats.tables import parse_table

TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def parse_csv(text: str) -> PenTrace:
    table = parse_table(text, ("x", "y"), only=KNOWN_COLUMNS, most_rows=MAX_PEN_POINTS)
    table.require_regular()
    if "pen_down" in table.columns:
        table.columns["pen_down"] = [TRUTH.get(cell.lower(), cell) for cell in table.columns["pen_down"]]
    return trace_of(table.numbers(name for name in KNOWN_COLUMNS if name in table.columns))
