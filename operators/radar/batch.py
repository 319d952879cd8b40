"""Several captures of one profile, whose frames lie end to end so that each kernel takes them all at once."""

from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np

from mmsign.formats.radar.profile import RadarProfile
from mmsign.operators.portable import Array
from mmsign.operators.series import TRACK_RATE_HZ


class Batch(NamedTuple):
    xp: ModuleType
    """NumPy or CuPy, to which the arrays belong."""
    frames: Sequence[int]
    """Of each capture."""
    edges: Array
    """[capture + 1]: where each capture's frames begin."""
    owners: Array
    """[frame]: its capture."""
    rows: Array
    """[capture]: the length of its track."""

    @staticmethod
    def of(frames: Sequence[int], profile: RadarProfile, xp: ModuleType = np) -> "Batch":
        edges, owners = np.cumsum([0, *frames]), np.arange(len(frames)).repeat(frames)
        rows = [track_rows(count, profile) for count in frames]
        joined = xp.asarray(np.concatenate([edges, owners, rows]))  # In one copy.
        return Batch(xp, frames, joined[: len(edges)], joined[len(edges) : -len(rows)], joined[-len(rows) :])

    @property
    def table_frames(self) -> int:
        """More than any capture has, and rounded so that a few tables serve all lengths."""
        return 1 << max(self.frames).bit_length()


def track_rows(frames: int, profile: RadarProfile) -> int:
    return max(round(frames * profile.frame_period_s * TRACK_RATE_HZ), 1)
