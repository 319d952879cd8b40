"""The times of a pen file in seconds, whatever their unit and origin."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "days": 86400.0, "ticks": 1e-7}
UNNAMED_UNITS = ("s", "ms", "us", "ns", "days")
"""They lie over a thousand times apart, so at most one gives a pen's rate. Spreadsheets count in days."""
SLOWEST_HZ, FASTEST_HZ = 5, 2500
SHORTEST_S = 0.2
FEWEST_STEPS = 7
"""Fewer say nothing about the rate, and are no signature in any unit."""
LIFT_SHARE = 0.05
"""So many of the longest steps may be time in the air."""
TICK_DATES = (1.1e17, 7e17)
"""Windows and .NET count 100 ns ticks from the years 1601 and 1, which gives values that no other clock has."""
CLOCK_TIME = re.compile(r"(?<![\d:])(?:\d{1,2}:)?(\d{1,2}):(\d\d)(?:[.,](\d+)|:(\d{1,3}))?(?!\d)")
HOUR_S = 3600
COARSEST_CLOCK_S = 0.099
"""A spreadsheet shows times in whole seconds or tenths, and saves them as shown."""
STU_PERIODS_MS = (1 << 16, 1_000_000)
"""A Wacom STU counts in 16 bits. For a pad with no clock, Wacom's web sample puts the computer's, modulo a million."""
NO_TIMES = "has no times, and a signature is judged by its motion"
WHAT_TO_EXPORT = (
    "export each point's time, x and y: as CSV or JSON, signature_pad's toData(), InkML with a T channel, "
    "or an ISO 19794-7 record"
)


def no_times(what: str) -> InputError:
    return InputError("bad_pen_file", f"{what} {NO_TIMES}; {WHAT_TO_EXPORT}")


def could_hold_times(rows: NDArray[np.float64]) -> bool:
    """Whether a column of these unnamed [point, column] values only ever rises, and leaves two for x and y."""
    steps = np.diff(rows, axis=0)
    return rows.shape[1] > 2 and bool(((steps >= 0).all(axis=0) & steps.any(axis=0)).any())


def settle_unit(t: NDArray[np.float64], heading: str, usual: str = "") -> str:
    """The unit in which these are the times of a pen. The format's `usual` one stands unless it cannot be right."""
    steps = np.diff(t := t[~np.isnan(t)])
    if len(steps) < FEWEST_STEPS or not (steps > 0).any():
        return usual or "ms"
    # Points may come in bursts, with one time or nearly so; the mean step sees through that.
    ordered, span = np.sort(steps), float(np.ptp(t))
    rising = ordered[ordered > 0]
    step = float(max(rising[len(rising) // 2], ordered[: int(len(ordered) * (1 - LIFT_SHARE))].mean()))

    def rate_hz(unit: str) -> float:
        return 1 / step / SECONDS_PER_UNIT[unit]

    def lasts_s(unit: str) -> float:
        return span * SECONDS_PER_UNIT[unit]

    is_fast_enough = bool(usual) and rate_hz(usual) >= SLOWEST_HZ
    if is_fast_enough and lasts_s(usual) >= SHORTEST_S:
        return usual
    counts_rows = bool((steps == 1).all())
    for unit in ("ticks",) if TICK_DATES[0] < t[0] < TICK_DATES[1] else UNNAMED_UNITS:
        if SLOWEST_HZ <= rate_hz(unit) <= FASTEST_HZ and lasts_s(unit) >= SHORTEST_S and not counts_rows:
            return unit
    if is_fast_enough:
        return usual
    readings = ", or ".join(
        f"{rate_hz(unit):.4g} Hz for {lasts_s(unit):.3g} s if it counts {name}"
        for unit, name in (("s", "seconds"), ("ms", "milliseconds"))
    )
    doubt = "it looks like a row number" if counts_rows else "its unit cannot be told"
    raise InputError(
        "ambiguous_time",
        f"{heading} gives {readings}: {doubt}. Give each point's real time, and name its unit, as in t_ms",
    )


def clock_seconds(cells: Sequence[str], heading: str) -> NDArray[np.float64]:
    """Of ISO 8601 and other clock times. Only minutes and seconds count, so no order of day and month is in doubt."""
    seconds = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        if found := CLOCK_TIME.search(cell):
            minute, second, fraction, millisecond = found.groups("0")
            seconds[row] = 60 * int(minute) + float(f"{second}.{fraction}") + int(millisecond) / 1000
        elif cell:
            raise InputError("not_a_number", f"point {row + 1}: {heading} is {cell[:40]!r}, not a time")
    known = ~np.isnan(seconds)
    seconds[known] = np.unwrap(seconds[known], period=HOUR_S)
    return seconds


def require_fine_clock(seconds: NDArray[np.float64], heading: str) -> None:
    steps = np.diff(seconds)
    if (steps == 0).any() and (steps > 0).any() and (finest := steps[steps > 0].min()) > COARSEST_CLOCK_S:
        message = f"{heading} is rounded to {finest:.2g} s; save it with milliseconds, in a format such as hh:mm:ss.000"
        raise InputError("ambiguous_time", message)


def unwrapped_count(count_ms: NDArray[np.float64]) -> NDArray[np.float64]:
    """Wacom's `timeCount`, running on past its wrap."""
    period = next((period for period in STU_PERIODS_MS if count_ms.max() < period), 0)
    wraps = np.diff(count_ms, prepend=count_ms[0]) < -period / 2
    return count_ms + period * wraps.cumsum()


def restarts(t: NDArray[np.float64], firsts: NDArray[np.intp]) -> bool:
    """Whether each stroke has a clock of its own. `firsts` are the rows where strokes begin."""
    if len(firsts) < 2:
        return False
    began, ended = t[firsts[:-1]], t[firsts[1:] - 1]
    return bool(np.mean(t[firsts[1:]] <= (began + ended) / 2) > 0.5)
