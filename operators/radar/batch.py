"""Several captures of one profile, whose frames lie end to end so that each kernel takes them all at once."""

from collections.abc import Sequence
from functools import lru_cache
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
        captures = len(frames)
        joined = xp.asarray(_layout(tuple(frames), profile.frame_period_s))  # In one copy.
        return Batch(xp, frames, joined[: captures + 1], joined[captures + 1 : -captures], joined[-captures:])

    @property
    def table_frames(self) -> int:
        """More than any capture has, and rounded so that a few tables serve all lengths."""
        return 1 << max(self.frames).bit_length()


def track_rows(frames: int, frame_period_s: float) -> int:
    return max(round(frames * frame_period_s * TRACK_RATE_HZ), 1)


@lru_cache(maxsize=8)
def _layout(frames: tuple[int, ...], frame_period_s: float) -> NDArray[np.intp]:
    rows = [track_rows(count, frame_period_s) for count in frames]
    return np.concatenate([np.cumsum([0, *frames]), np.arange(len(frames)).repeat(frames), rows])
