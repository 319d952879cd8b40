"""Tells a copy of a recording from a new signature by the same hand, and makes the mark that is kept to do so."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import Unavailable
from mmsign.formats.signature import Signature
from mmsign.operators.features import Features, Recipe, derive
from mmsign.operators.matching import timing_marks
from mmsign.operators.matching.ink_copies import InkPrint
from mmsign.operators.matching.radar_copies import RadarPrint
from mmsign.operators.pen.corners import Corners

MARK_VERSION = 2
VERSIONED = b"\xff\xff"
"""Opens a mark, before its version's byte. Version 1 has no header, and is float16 values, of which this is none."""
HEADER = VERSIONED + bytes([MARK_VERSION])
Mark = NDArray[np.uint8]


def mark_version(mark: Mark) -> int:
    return int(mark[len(VERSIONED)]) if mark[: len(VERSIONED)].tobytes() == VERSIONED else 1


class Fingerprint:
    """Only `mark` is kept for later. The `signature` is needed for a radar's echoes, and for marks of version 1."""

    def __init__(self, features: Features, signature: Signature | None = None, corners: Corners | None = None) -> None:
        self._features, self._signature = features, signature
        self._print = InkPrint(features, corners) if features.sensor == "pen" else RadarPrint(features, signature)
        self.mark: Mark = np.frombuffer(HEADER + self._print.stored, np.uint8)

    def copied_from(self, earlier: Sequence[Mark]) -> int | None:
        """The index of the mark that this is a copy of, if any. All are of this signature's sensor."""
        marks = [mark.tobytes() for mark in earlier]
        if (own := self.mark.tobytes()) in marks:
            return marks.index(own)
        current = [at for at, mark in enumerate(marks) if mark.startswith(HEADER)]
        first = [at for at, mark in enumerate(marks) if not mark.startswith(VERSIONED)]
        if len(current) + len(first) < len(marks):
            raise Unavailable("newer_format", "a later release wrote this signer's replay history; upgrade mmsign")
        if current and (found := self._print.copied_from([marks[at][len(HEADER) :] for at in current])) is not None:
            return current[found]
        if first and (found := timing_marks.copied_from(self._under_r1(), [marks[at] for at in first])) is not None:
            return first[found]
        return None

    def _under_r1(self) -> Features:
        recipe = Recipe("r1")
        if self._signature is None or recipe.is_met_by(self._features):
            return self._features
        return derive(self._signature, recipe=recipe)[1]
