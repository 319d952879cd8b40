"""Where the hand is before the radar, and which way a person should move it.

The bearing has the sign of TI's demo: positive where the phase rises from each receiver to the next. On an upright
board that is the radar's right, and so the left of a signer who faces it.
"""

import math
from dataclasses import dataclass

import numpy as np

from mmsign.formats.radar.capture import Capture, Frames
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.signature import GatedSamples
from mmsign.operators.device import to_host
from mmsign.operators.radar.front_end import gate_capture
from mmsign.operators.radar.gate import USUAL_HAND_M
from mmsign.operators.radar.track import CHANGE_S

WELL_ASIDE_M, WELL_ALONG_M = 0.05, 0.1
"""A hand within so much of the wanted place, across the radar's view and along it, need not move."""
ADVICE_STEP_CM = 5
"""The echo's centre wanders over the hand by a centimetre or two, so finer advice would be noise."""


@dataclass(frozen=True)
class Placement:
    range_m: float
    bearing_deg: float | None
    """Positive to the signer's left. None without two neighbouring receivers."""
    strength_db: float
    """Of the moving echo in one receiver, against the ADC's full scale."""

    @property
    def left_m(self) -> float:
        return self.range_m * math.sin(math.radians(self.bearing_deg or 0))

    @property
    def ahead_m(self) -> float:
        return self.range_m * math.cos(math.radians(self.bearing_deg or 0))


BEST_PLACE = Placement(USUAL_HAND_M, 0.0, 0.0)


def locate_hand(frames: Frames, profile: RadarProfile) -> Placement | None:
    """From a second or so of raw [frame, loop, word] frames. None unless a hand moves in them."""
    return placement_of(gate_capture(Capture.from_words(profile, frames))) if len(frames) else None


def placement_of(gated: GatedSamples) -> Placement | None:
    """The centre of the moving echo. It is measured on changes, which static echoes have no part in."""
    profile = gated.profile
    if gated.hand_range_m is None or profile.loops < 2:
        return None
    lag = max(min(round(CHANGE_S / profile.loop_s), profile.loops // 2), 1)
    moments = to_host(gated.samples[..., ::lag])
    changes = np.diff(moments).reshape(len(moments), profile.chirps_per_loop, profile.receivers, moments.shape[2], -1)
    powers = (changes.real**2 + changes.imag**2).mean(axis=(0, 1, 2, 4), dtype=float)
    if not powers.sum():
        return None
    range_m = (gated.first_bin + powers @ np.arange(len(powers)) / powers.sum()) * gated.bin_m
    moving_power = moments[:, :, powers.argmax()].var(axis=(0, 2)).mean()
    strength_db = 10 * math.log10(moving_power / 4 ** (profile.bits - 1))
    receivers = np.flatnonzero(profile.rx_mask >> np.arange(4) & 1)
    pairs = np.flatnonzero(np.diff(receivers) == 1)
    across = sum(np.vdot(changes[:, :, first], changes[:, :, first + 1]) for first in pairs)
    bearing_deg = math.degrees(math.asin(float(np.angle(complex(across))) / math.pi)) if len(pairs) else None
    return Placement(float(range_m), bearing_deg, strength_db)


def advice(hand: Placement, wanted: Placement = BEST_PLACE) -> str | None:
    """Such as "move about 10 cm left", as a signer who faces an upright board sees it. None if the hand is there."""
    aside_m = 0.0 if None in (hand.bearing_deg, wanted.bearing_deg) else wanted.left_m - hand.left_m
    along_m = wanted.ahead_m - hand.ahead_m
    moves = []
    if abs(aside_m) > WELL_ASIDE_M:
        moves.append(f"{_rounded_cm(aside_m)} cm {'left' if aside_m > 0 else 'right'}")
    if abs(along_m) > WELL_ALONG_M:
        moves.append(f"{_rounded_cm(along_m)} cm {'farther from' if along_m > 0 else 'nearer to'} the radar")
    return f"move about {' and '.join(moves)}" if moves else None


def _rounded_cm(distance_m: float) -> int:
    return max(round(abs(distance_m) * 100 / ADVICE_STEP_CM), 1) * ADVICE_STEP_CM
