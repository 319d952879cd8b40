"""What the columns of a pen file hold, by the names and units that pads, SDKs and spreadsheets give them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from mmsign.formats.errors import InputError
from mmsign.formats.pen.trace import PEN_CHANNELS
from mmsign.formats.tables import column_name

OWN_NAMES = {"t": ("time", ""), "t_s": ("time", "s"), "t_ms": ("time", "ms")} | {
    name: (name, "") for name in PEN_CHANNELS
}
"""The role and unit of mmsign's own columns, which come before any other for the same role."""

POSITIONS = "@ @s @pos pos@ @position position@ @coord coord@ @coordinate coordinate@ @axis axis@ pen@ point@ @value"
SCREEN_POSITIONS = "preciselocation@ location@ offset@ local@ canvas@ client@ page@ screen@ raw@ touch@ mouse@ layer@"
NAMES = {
    "x": f"{POSITIONS} {SCREEN_POSITIONS}".replace("@", "x"),
    "y": f"{POSITIONS} {SCREEN_POSITIONS}".replace("@", "y"),
    "time": "eventtime timecount timeoffset timestamp time t ts times timestamps tstamp elapsed elapsedtime "
    "timeelapsed relativetime reltime sampletime uptime epoch epochtime unixtime unixtimestamp systemtime datetime "
    "clock clocktime ticks",
    "interval": "dt deltat deltatime timedelta",
    "stroke_start": "strokestart strokestarttime starttime creationdate",
    "pressure": "pressure force penpressure normalpressure tippressure tipforce pressures forces press p f",
    "pen_down": "pendown sw tipswitch tip isdown ispendown down contact incontact touching istouching onsurface "
    "pressed buttonstatus buttons",
    "pen_up": "penup ispenup inair hover hovering ishovering",
    "in_range": "rdy inrange inproximity",
    "event": "actionmasked action phase touchphase penstatus penstate eventtype event type state status",
    "stroke": "stroke strokeid strokeindex strokeidx strokenumber strokeno strokenum strokenr traceid",
    "pointer": "pointerid touchid",
    "azimuth": "azimuth azimuthangle",
    "altitude": "altitude altitudeangle elevation",
    "tilt_x": "tiltx xtilt",
    "tilt_y": "tilty ytilt",
}
"""Each role's names, the most telling first, in lower case and without separators."""
ROLES = {name: (role, rank) for role, names in NAMES.items() for rank, name in enumerate(names.split())}
SCREEN_NAMES = frozenset(SCREEN_POSITIONS.replace("@", "y").split()) | {
    *("eventtime", "downtime", "action", "actionmasked", "tooltype", "touchmajor", "fingerarea"),  # Android
    *("timeoffset", "phase", "majorradius", "maximumpossibleforce", "altitudeangle"),  # iOS
    *("pointerid", "pointertype", "tangentialpressure", "buttons"),  # The web
    "timecount",  # Wacom STU
}
"""Names that give away a source whose y grows downwards."""

TIME_UNITS = {
    word: unit
    for unit, words in {
        "ms": "ms msec msecs millis millisec millisecond milliseconds",
        "us": "us usec micros microsecond microseconds",
        "ns": "ns nsec nano nanos nanosecond nanoseconds",
        "s": "s sec secs second seconds",
        "min": "min minutes",
    }.items()
    for word in words.split()
}
LENGTH_UNITS = {unit: unit for unit in ("mm", "cm", "m", "in", "px", "pt", "dp", "pixels", "raw", "norm", "normalized")}
ANGLE_UNITS = {"deg": "deg", "degrees": "deg", "rad": "rad", "radians": "rad"}
UNITS = {
    **dict.fromkeys(("time", "interval", "stroke_start"), TIME_UNITS),
    **dict.fromkeys(("x", "y"), LENGTH_UNITS),
    **dict.fromkeys(("azimuth", "altitude", "tilt_x", "tilt_y"), ANGLE_UNITS),
    "pressure": {unit: unit for unit in ("n", "raw", "level", "value", "norm", "normalized", "percent")},
}
IMPLIED_UNITS = {"timecount": "ms", "azimuthangle": "rad", "altitudeangle": "rad"}
SOME_TIME = "some time"
"""Stands for any other heading with the word, such as `Time since start`. It is the last choice."""
LONGEST_UNIT = max(map(len, TIME_UNITS))
LONGEST_HEADING = 80


class Column(NamedTuple):
    heading: str
    role: str
    name: str
    """As in NAMES or OWN_NAMES."""
    unit: str
    """Empty if the heading names none."""
    is_own: bool = False


def choose_columns(headings: Iterable[str]) -> dict[str, Column]:
    """The best column for each role that has one. None at all unless there are an x and a y."""
    found = [column for heading in headings if (column := parse_heading(heading))]
    if not {"x", "y"} <= {column.role for column in found}:
        return {}
    if len({column.name for column in found if column.is_own and column.role == "time"}) > 1:
        raise InputError("bad_pen_file", "a pen file needs one time column: t in seconds, or t_ms")
    chosen: dict[str, Column] = {}
    for column in sorted(found, key=_precedence):
        chosen.setdefault(column.role, column)
    if "time" in chosen:
        chosen.pop("interval", None)
    return chosen


def grows_downwards(headings: Iterable[str], columns: dict[str, Column]) -> bool:
    """Whoever names the time and y as mmsign does has also been told that y grows upwards."""
    if "time" in columns and columns["time"].is_own and columns["y"].is_own:
        return False
    names = {column.name for column in columns.values()} | {column_name(one).replace("_", "") for one in headings}
    return not SCREEN_NAMES.isdisjoint(names)


def _precedence(column: Column) -> tuple[int, ...]:
    lacks_time_unit = column.role == "time" and not column.unit
    _, rank = ROLES.get(column.name, (column.role, 0))
    return not column.is_own, column.name == SOME_TIME, lacks_time_unit, rank


def parse_heading(heading: str) -> Column | None:
    return _parsed(heading) if len(heading) <= LONGEST_HEADING else None


@lru_cache(maxsize=1024)
def _parsed(heading: str) -> Column | None:
    """`Time (ms)`, `time_ms`, `timeMs`, `time/ms` and `Time in milliseconds` are one column."""
    if (own := column_name(heading)) in OWN_NAMES:
        return Column(heading, OWN_NAMES[own][0], own, OWN_NAMES[own][1], is_own=True)
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).translate(str.maketrans("\u00b5\u03bc[", "uu("))
    words, remark = (column_name(part).split("_") for part in spaced.partition("(")[::2])
    name = "".join(words)
    if name in ROLES and words[-1] not in TIME_UNITS:
        role = ROLES[name][0]
        # A remark such as "1/100 s" names no unit that is known here.
        units = [] if any(map(str.isdigit, remark[:1])) else [UNITS.get(role, {}).get(word) for word in remark]
        return Column(heading, role, name, next(filter(None, units), IMPLIED_UNITS.get(name, "")))
    if name in TIME_UNITS and name not in ("s", "min"):
        return Column(heading, "time", "elapsed", TIME_UNITS[name])
    # A single letter is a unit only as a word of its own: `times` is not `time_s`.
    for word in (words[-1], *(name[-length:] for length in range(2, LONGEST_UNIT + 1))):
        stem = name.removesuffix(word).removesuffix("in")
        if stem in ROLES and (unit := UNITS.get(ROLES[stem][0], {}).get(word)):
            return Column(heading, ROLES[stem][0], stem, unit)
    if {"time", "timestamp"} & set(words) and "down" not in words:  # Android's downTime is that of the stroke.
        named = [TIME_UNITS[word] for word in (words[-1], remark[0]) if word in TIME_UNITS]
        return Column(heading, "time", SOME_TIME, "".join(named[:1]))
    return None
