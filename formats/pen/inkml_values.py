"""The text of an InkML trace: points parted by commas, whose values may be first or second differences."""

import math
import re

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.formats.tables import plain_numbers

NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|#[0-9A-Fa-f]{1,16}"
VALUE = re.compile(rf"""([!'"]?)\s*+(?:(-?)\s*+({NUMBER})|([TF*?]))\s*+|.""")
"""Nothing need stand between two values, as in `3-5'2`. The last choice matches what is no value."""
EXPLICIT, FIRST_DIFFERENCE, SECOND_DIFFERENCE = "!", "'", '"'
PLAIN_TRACE = re.compile(r"\s*+[-.0-9][-.,0-9 \t\r\n]*+")
"""Only explicit values, as most writers give them."""
FEWEST_PLAIN = 6


class ChannelDecoder:
    """A prefix holds for a channel's later values too, until another one comes."""

    def __init__(self, default: float) -> None:
        self.order, self.value, self.velocity, self.acceleration = EXPLICIT, default, math.nan, math.nan
        self.has_begun = False

    def next(self, prefix: str, sign: str, digits: str, symbol: str) -> float:
        if symbol == "?":
            return math.nan
        self.order = prefix or self.order
        if symbol == "*":  # As before: the same value, velocity or acceleration.
            given = {EXPLICIT: self.value, FIRST_DIFFERENCE: self.velocity}.get(self.order, self.acceleration)
        elif symbol:
            given = float(symbol == "T")
        elif digits:
            given = float(int(sign + digits[1:], 16) if digits[0] == "#" else sign + digits)
        else:
            raise ValueError("it holds something that is no number")
        before = self.value if self.has_begun else math.nan
        if self.order == EXPLICIT:
            value, velocity = given, given - before
        else:
            velocity = given if self.order == FIRST_DIFFERENCE else self.velocity + given
            value = before + velocity
        if not math.isfinite(value):
            raise ValueError("a difference has no earlier value to start from")
        self.value, self.velocity, self.acceleration, self.has_begun = value, velocity, velocity - self.velocity, True
        return value


def decode_trace(text: str, decoders: list[ChannelDecoder], regular: int) -> NDArray[np.float64]:
    """[point, channel]. Channels after the `regular` ones are intermittent: left out, they stay as they were."""
    points = text.strip().removesuffix(",").split(",")
    if len(points) > FEWEST_PLAIN and PLAIN_TRACE.fullmatch(text):
        values = plain_numbers([point.strip() for point in points])
        if values is not None and values.shape == (len(points), len(decoders)):
            _one_by_one(points[-3:], decoders, regular)  # A continuation may go on from their speed and acceleration.
            return values
    return np.array(_one_by_one(points, decoders, regular))


def _one_by_one(texts: list[str], decoders: list[ChannelDecoder], regular: int) -> list[list[float]]:
    points = []
    for number, point in enumerate(texts, 1):
        values = VALUE.finditer(point := point.strip())
        try:
            row = [decoder.next(*value.groups("")) for decoder, value in zip(decoders, values)]
            if len(row) < regular or next(values, None):
                raise ValueError(f"its trace format has {len(decoders)} channels")
        except ValueError as error:
            raise InputError("bad_pen_file", f"point {number} of an InkML trace is {point[:40]!r}: {error}") from None
        points.append(row + [decoder.value for decoder in decoders[len(row) :]])
    return points
