"""When the pen is on the surface and where strokes begin, from the flags, events and ids that sources record."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError

DOWN, MOVE, UP, HOVER = range(4)
EVENT_WORDS = {
    HOVER: re.compile(r"hover|region|air$"),
    DOWN: re.compile(r"(down|began|begin|start|started|press|pressed)$"),
    UP: re.compile(r"(up|end|ended|cancel|cancell?ed|released?|lift)$"),
}
ANDROID_ACTIONS = {0: DOWN, 1: UP, 3: UP, 7: HOVER, 9: HOVER, 10: HOVER}
IOS_PHASES = {0: DOWN, 3: UP, 4: UP, 5: HOVER, 6: HOVER, 7: HOVER}
PEN_STATES = {0: HOVER, 1: DOWN}
EVENT_CODES = {
    **dict.fromkeys(("action", "actionmasked"), ANDROID_ACTIONS),
    **dict.fromkeys(("phase", "touchphase"), IOS_PHASES),
    **dict.fromkeys(("penstatus", "penstate"), PEN_STATES),
}
"""By the column's name. Any other code or word leaves the pen as it was."""
FEWEST_POINTS_A_STROKE = 4
"""On average. A mark that comes more often marks something else."""
PLAIN_LIFT_STEPS, SHORTEST_STEP_S = 4, 0.01
"""A gap of so many steps is a lift to the track, with no flag."""
SHORTEST_LIFT_S = 0.0195
"""Two rows of the track. It cannot show a shorter lift, and no hand makes one."""
MOST_POINTER_CHANGES = 2
"""Within strokes. A brief touch of a knuckle makes two."""

Flags = NDArray[np.bool_]


def from_events(cells: Sequence[str], name: str) -> tuple[Flags, Flags, Flags] | None:
    """Which rows are on the surface, begin a stroke and end one. None if the column holds no such events."""
    kinds = {cell: _event(cell, name) for cell in set(cells)}
    events = np.array([kinds[cell] for cell in cells])
    has_moves = (events == MOVE).any()
    if not (events == DOWN).any() or (has_moves and (events == DOWN).mean() > 1 / FEWEST_POINTS_A_STROKE):
        return None
    latest = events[np.maximum.accumulate(np.where(events != MOVE, np.arange(len(events)), 0))]
    was_down = np.r_[False, latest[:-1] == DOWN]
    begins = (events == DOWN) & np.r_[True, events[:-1] != DOWN]
    # With no moves, the column is each point's state, and "up" is in the air.
    ends = (events == UP) & was_down & has_moves
    return (latest == DOWN) | ends, begins, ends


def _event(cell: str, name: str) -> int:
    if code := re.fullmatch(r"(\d{1,4})([.,]0*)?", cell):
        return EVENT_CODES.get(name, {}).get(int(code[1]), MOVE)
    return next((event for event, words in EVENT_WORDS.items() if words.search(cell.lower())), MOVE)


def changes(ids: Sequence[str]) -> Flags:
    """The rows whose id is not the last one given. A spreadsheet may give an id only once."""
    found, last = np.zeros(len(ids), bool), ""
    for row, cell in enumerate(ids):
        if cell and cell != last:
            found[row], last = True, cell
    return found


def marks_first_points(flag: NDArray[np.float64], pressure: NDArray[np.float64] | None) -> bool:
    """Whether `pen_down` is set only where a stroke begins, and not for as long as it lasts."""
    is_set = flag > 0
    is_rare = is_set[0] and is_set.mean() < 1 / FEWEST_POINTS_A_STROKE and not np.isnan(flag).any()
    if not is_rare or (is_set[1:] & is_set[:-1]).sum() > is_set.sum() / 2:
        return False
    return pressure is None or not (pressure > 0).any() or bool((pressure[~is_set] > 0).mean() > 0.5)


def require_one_pointer(t: NDArray[np.float64], changed: Flags) -> None:
    if (changed[1:] & (np.diff(t) < SHORTEST_LIFT_S)).sum() > max(MOST_POINTER_CHANGES, len(t) / 20):
        raise InputError("bad_pen_file", "two pointers touch at once, such as a pen and a palm; export only the pen's")


def with_lifts(
    t: NDArray[np.float64], channels: dict[str, NDArray[np.float64]], begins: Flags
) -> tuple[NDArray[np.float64], dict[str, NDArray[np.float64]]]:
    """Puts the pen in the air before each stroke that follows too closely for the gap in time to show it."""
    placed = np.flatnonzero(~np.isnan(channels["x"]))
    steps = np.diff(t[placed])
    if not (steps > 0).any() or not begins[placed[1:]].any():
        return t, channels
    step = float(np.median(steps[steps > 0]))
    down = channels["pen_down"].copy() if "pen_down" in channels else _down_by_pressure(channels)
    is_close = steps < PLAIN_LIFT_STEPS * max(step, SHORTEST_STEP_S)
    hidden = begins[placed[1:]] & is_close & (down[placed[:-1]] > 0) & (down[placed[1:]] > 0)
    if not hidden.any():
        return t, channels
    # Where there is no time for a lift, the stroke's last points make room.
    is_tight = hidden & (steps < SHORTEST_LIFT_S)
    clock, nexts = np.maximum.accumulate(t), placed[1:][is_tight]
    lifted = np.zeros(len(t) + 1, int)
    np.add.at(lifted, np.minimum(np.searchsorted(clock, clock[nexts] - SHORTEST_LIFT_S), placed[:-1][is_tight]), 1)
    np.add.at(lifted, nexts, -1)
    down[lifted.cumsum()[:-1] > 0] = 0
    lasts, gaps = placed[:-1][hidden & ~is_tight], steps[hidden & ~is_tight]
    added = {name: np.insert(values, lasts + 1, values[lasts]) for name, values in channels.items()}
    t = np.insert(t, lasts + 1, t[lasts] + np.minimum(step, gaps / 2))
    return t, added | {"pen_down": np.insert(down, lasts + 1, 0)}


def _down_by_pressure(channels: dict[str, NDArray[np.float64]]) -> NDArray[np.float64]:
    pressure = channels.get("pressure", np.zeros(len(channels["x"])))
    return (pressure != 0).astype(float) if (pressure > 0).any() else np.ones(len(pressure))
