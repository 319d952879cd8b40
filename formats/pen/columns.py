"""From named columns of numbers to a trace, whichever file they came from."""

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.formats.pen.trace import PEN_CHANNELS, PenTrace

SECONDS_PER_UNIT = {"t": 1.0, "t_s": 1.0, "t_ms": 1e-3}
KNOWN_COLUMNS = (*SECONDS_PER_UNIT, *PEN_CHANNELS)


def trace_of(columns: dict[str, NDArray[np.float64]]) -> PenTrace:
    clocks = [name for name in SECONDS_PER_UNIT if name in columns]
    if len(clocks) != 1:
        raise InputError("bad_pen_file", "a pen file needs one time column: t in seconds, or t_ms")
    channels = {name: columns[name] for name in PEN_CHANNELS if name in columns}
    return PenTrace(columns[clocks[0]] * SECONDS_PER_UNIT[clocks[0]], channels)
