"""A pen trace as JSON."""

import json
import re

import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.pen.columns import KNOWN_COLUMNS, trace_of
from mmsign.formats.pen.trace import PenTrace, require_few_points
from mmsign.formats.tables import MOST_COLUMNS, column_name

JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*(\{|\[[\s{\]])")
"""A table's title may begin with a bracket too."""


def parse_json(text: str) -> PenTrace:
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
        names = {key: name for key in keys if (name := column_name(key)) in KNOWN_COLUMNS}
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
    return trace_of(columns)
