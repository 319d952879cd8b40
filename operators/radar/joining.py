"""How frames of one or a few chirps at a high rate are joined into frames long enough to show a hand."""

from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.radar.profile import MAX_FRAME_BYTES, RadarProfile
from mmsign.operators.portable import Array, table
from mmsign.operators.radar.track import AVERAGED_S

SLOWEST_RATE_HZ = 80
"""Between slower frames a hand's phase turns too often to be followed."""
FEW_LOOPS, BRIEF_S = 16, 2e-3
"""A frame of no more loops, or whose loops take less time, shows too little motion on its own."""
JOINED_S, EVEN_LOOPS = 0.1, 64
"""A joined frame is as long as the shipped profiles' frames, and its loops lie as close as the track averages them."""
FEWEST_FRAMES = 4
FEWEST_BINS = 16
"""So many near range bins are computed, since some must hold only noise."""
MOST_LOOPS = 4096
"""A profile's limit."""


@dataclass(frozen=True, eq=False)
class Joining:
    source: RadarProfile
    frames: int
    """Of the source, in each joined frame."""
    packed: RadarProfile
    """A joined frame as it was recorded. Its loops are not evenly spaced in time."""
    even: RadarProfile
    """A joined frame as it is kept."""
    averaging: NDArray[np.complex64]
    """[packed loop, moment]: a moment is the mean of loops that lie close together."""
    times_s: NDArray[np.float64]
    """[moment], from the joined frame's start."""

    def averaging_on(self, xp: ModuleType) -> Array:
        return table(xp, _averaging, self)


def _averaging(joining: Joining) -> NDArray[np.complex64]:
    return joining.averaging


def joining_for(profile: RadarProfile) -> Joining | None:
    """None where the frames do as they are."""
    period_s, loops = profile.frame_period_s, profile.loops
    is_short = loops <= FEW_LOOPS or loops * profile.loop_s < BRIEF_S
    frames = min(round(JOINED_S / period_s), MOST_LOOPS // loops, MAX_FRAME_BYTES // profile.frame_bytes)
    if not is_short or period_s > 1 / SLOWEST_RATE_HZ or frames < FEWEST_FRAMES:
        return None
    packed = replace(profile, loops=frames * loops, frame_period_s=frames * period_s, planned_frames=0)
    even_loops = min(EVEN_LOOPS, int(packed.frame_period_s / profile.chirps_per_loop / profile.ramp_s))
    idle_s = max(packed.frame_period_s / even_loops / profile.chirps_per_loop - profile.ramp_s, 0)
    frame, loop = np.divmod(np.arange(packed.loops), loops)
    frames_each, loops_each = (max(int(AVERAGED_S / step_s), 1) for step_s in (period_s, profile.loop_s))
    moment = frame // frames_each * -(-loops // loops_each) + loop // loops_each
    members = moment[:, None] == np.arange(moment[-1] + 1)
    averaging = members / members.sum(axis=0)
    times_s = (frame * period_s + loop * profile.loop_s) @ averaging
    even = replace(packed, loops=even_loops, idle_s=idle_s)
    return Joining(profile, frames, packed, even, averaging.astype(np.complex64), times_s)
