"""A pen or tablet recording, as the device gave it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError

PEN_CHANNELS = ("x", "y", "pen_down", "pressure", "azimuth", "altitude", "ax", "ay", "az", "gx", "gy", "gz")
MAX_PEN_POINTS = 250_000
MAX_PEN_VALUES = 20 * MAX_PEN_POINTS
MAX_PEN_S = 180.0
MAX_CLOCK_SLIP_S = 0.1
LARGEST_VALUE = 1e15


def require_few_points(count: int) -> None:
    if count > MAX_PEN_POINTS:
        raise InputError("too_large", f"{count:,} points are over the limit of {MAX_PEN_POINTS:,}")


@dataclass(frozen=True)
class PenTrace:
    t: NDArray[np.float64]
    """Seconds, in the order recorded. Clocks repeat and slip back a little; `operators` mends that."""
    channels: dict[str, NDArray[np.float64]]
    """Always `x` and `y` (upwards). NaN marks a row where a stream of another rate has no sample."""

    def __post_init__(self) -> None:
        if unknown := set(self.channels) - set(PEN_CHANNELS):
            raise InputError("bad_pen_file", f"unknown pen channels: {', '.join(sorted(unknown))}")
        if missing := {"x", "y"} - set(self.channels):
            raise InputError("bad_pen_file", f"the signature has no {' or '.join(sorted(missing))} values")
        if self.t.ndim != 1 or any(values.shape != self.t.shape for values in self.channels.values()):
            raise InputError("bad_pen_file", "the pen channels differ in length")
        if not len(self.t):
            raise InputError("empty", "the signature has no points")
        require_few_points(len(self.t))
        # Most traces have every value, and then one look serves all channels.
        is_whole = np.abs([self.t, *self.channels.values()]).max() < LARGEST_VALUE
        if not (is_whole or (is_usable := np.abs(self.t) < LARGEST_VALUE).all()):
            raise InputError("not_a_number", f"point {np.argmin(is_usable) + 1} has no usable time")
        if (seconds := self.t.max() - self.t.min()) > MAX_PEN_S:
            raise InputError(
                "too_long",
                f"the signature lasts {seconds:,.0f} s, over the limit of {MAX_PEN_S:.0f} s; "
                "if its times are milliseconds, name the column t_ms",
            )
        if is_whole:
            self._require_order(np.arange(len(self.t)))
        else:
            self._check_each_channel()

    def _check_each_channel(self) -> None:
        if (half := np.isnan(self.channels["x"]) != np.isnan(self.channels["y"])).any():
            raise InputError("not_a_number", f"point {np.argmax(half) + 1} has only one of x and y")
        if np.isnan(self.channels["x"]).all():
            raise InputError("empty", "the signature has no positions")
        for name, values in self.channels.items():
            if (is_huge := np.abs(values) > LARGEST_VALUE).any():
                raise InputError("not_a_number", f"{name} is out of range at point {np.argmax(is_huge) + 1}")
            self._require_order(np.flatnonzero(~np.isnan(values)))

    def _require_order(self, rows: NDArray[np.intp]) -> None:
        t = self.t[rows]
        if (back := t[1:] - t[:-1] < -MAX_CLOCK_SLIP_S).any():
            point = rows[np.argmax(back) + 1] + 1
            raise InputError("time_order", f"time jumps backwards at point {point}; sort the rows by time")
