"""What the radar front end gives for one capture, and whether that can be judged."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import PoorSignature
from mmsign.formats.signature import GatedSamples
from mmsign.operators.radar.doppler import MAP_RATE_HZ, MAP_VELOCITIES_M_PER_S
from mmsign.operators.radar.joining import SLOWEST_RATE_HZ
from mmsign.operators.radar.range_plan import least_coherence
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.operators.radar.span import signature_span
from mmsign.operators.radar.writing import why_not_writing
from mmsign.operators.series import TRACK_RATE_HZ

MOST_LOST = 0.15
MOST_CLIPPED = 0.02
SHORTEST_S = 0.25


@dataclass(frozen=True)
class RadarFeatures:
    gated: GatedSamples
    time_velocity: NDArray[np.float32]
    """[time, velocity], at `times_s` and `velocities_m_per_s`."""
    track: NDArray[np.float32]
    """[time, RADAR_TRACK] at 100 Hz."""
    span: slice
    """The rows of `track` that hold the signature."""
    settings: FrontEndSettings = field(default_factory=FrontEndSettings)

    velocities_m_per_s = MAP_VELOCITIES_M_PER_S

    @property
    def times_s(self) -> NDArray[np.float64]:
        return (np.arange(len(self.time_velocity)) + 0.5) / MAP_RATE_HZ

    @property
    def start_s(self) -> float:
        return self.span.start / TRACK_RATE_HZ

    @property
    def end_s(self) -> float:
        return self.span.stop / TRACK_RATE_HZ

    @property
    def problems(self) -> list[PoorSignature]:
        """Why this recording cannot be judged. Empty if it can."""
        gated, found = self.gated, []
        if gated.lost_share > MOST_LOST:
            message = f"{gated.lost_share:.0%} of the chirps lost packets; check the cable and raise the packet delay"
            found.append(PoorSignature("packets_lost", message))
        if gated.clipped_share > MOST_CLIPPED:
            message = f"{gated.clipped_share:.0%} of the chirps are clipped; lower the receiver gain"
            found.append(PoorSignature("clipped", message))
        if gated.hand_range_m is None and least_coherence(gated.profile) >= 1:
            message = (
                f"the frames are too short to show a hand; record more chirps, or {SLOWEST_RATE_HZ} frames a second"
            )
            found.append(PoorSignature("no_hand", message))
        elif gated.hand_range_m is None:
            found.append(PoorSignature("no_hand", f"no moving hand is within {self.settings.reach_m} m of the radar"))
        elif (lasted := self.end_s - self.start_s) < SHORTEST_S:
            found.append(PoorSignature("too_short", f"the hand moved for {lasted:.2f} s, under {SHORTEST_S} s"))
        elif reason := why_not_writing(self.track[:, 0], self.span, gated.profile.pause_s):
            message = f"no hand is writing: the motion at {gated.hand_range_m:.2f} m {reason}"
            found.append(PoorSignature("no_hand", message))
        return found


def radar_features(
    gated: GatedSamples, time_velocity: NDArray[np.float32], track: NDArray[np.float32], settings: FrontEndSettings
) -> RadarFeatures:
    return RadarFeatures(gated, time_velocity, track, signature_span(track[:, 0]), settings)
