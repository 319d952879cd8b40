"""Where the hand is before the radar, and which way a person should move it.

The bearing has the sign of TI's demo: positive where the phase rises from each receiver to the next. On an upright
board that is the radar's right, and so the left of a signer who faces it.
"""

import cmath
import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mmsign.formats.radar.capture import Capture, Frames
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.signature import GatedSamples
from mmsign.operators.radar.front_end import gate_capture
from mmsign.operators.radar.gate import USUAL_HAND_M
from mmsign.operators.radar.track import CHANGE_S

WELL_ASIDE_M, WELL_ALONG_M = 0.05, 0.1
"""A hand within so much of the wanted place, across the radar's view and along it, need not move."""
ADVICE_STEP_CM = 5
"""Finer advice would be noise."""
ECHO_WANDER_M = 0.01
"""The standard deviation of the echo's centre about the hand's own."""
RECEIVER_PHASE_ERROR_RAD = 0.2
"""The standard deviation of an uncalibrated receiver's phase, as in the simulated scene."""
CHANGE_STRIDE = 3
"""One change in so many is enough."""


@dataclass(frozen=True)
class Placement:
    range_m: float
    bearing_deg: float | None
    """Positive to the signer's left. None without two neighbouring receivers."""
    strength_db: float
    """Of the moving echo in one receiver, against the ADC's full scale."""
    bearing_error_deg: float = 0.0
    """A standard deviation."""

    @property
    def left_m(self) -> float:
        return self.range_m * math.sin(math.radians(self.bearing_deg or 0))

    @property
    def ahead_m(self) -> float:
        return self.range_m * math.cos(math.radians(self.bearing_deg or 0))

    def upside_down(self) -> "Placement":
        """Where the hand truly is, if the board that saw it here stands on its head."""
        return self if self.bearing_deg is None else replace(self, bearing_deg=-self.bearing_deg)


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
    frames, _, bins, _ = gated.samples.shape
    by_antenna = gated.samples.reshape(frames, profile.chirps_per_loop, profile.receivers, bins, -1)
    by_antenna = by_antenna.transpose(2, 3, 0, 1, 4)
    moments = by_antenna[..., : -lag : CHANGE_STRIDE * lag]
    changes = np.subtract(by_antenna[..., lag :: CHANGE_STRIDE * lag], moments, order="C")
    changes = changes.reshape(profile.receivers, bins, -1)
    powers = np.square(changes.view(np.float32)).sum(axis=(0, 2)).astype(float)
    if not powers.any():
        return None
    range_m = float(gated.first_bin + powers @ np.arange(bins) / powers.sum()) * gated.bin_m
    moving_power = moments[:, powers.argmax()].var(axis=(1, 3)).mean()
    strength_db = 10 * math.log10(moving_power / 4 ** (profile.bits - 1) + 1e-30)
    receivers = [number for number in range(4) if profile.rx_mask >> number & 1]
    if not (pairs := [at for at, (one, other) in enumerate(pairwise(receivers)) if other == one + 1]):
        return Placement(range_m, None, strength_db)
    across = sum(complex(np.vdot(changes[at], changes[at + 1])) for at in pairs)
    bearing_rad = math.asin(cmath.phase(across) / math.pi)
    # Along a row of receivers, the errors of all but the two at its ends cancel.
    sine_error = math.sqrt(2) * RECEIVER_PHASE_ERROR_RAD / (math.pi * len(pairs))
    error_rad = math.hypot(sine_error, ECHO_WANDER_M / max(range_m, ECHO_WANDER_M))
    return Placement(range_m, math.degrees(bearing_rad), strength_db, math.degrees(error_rad))


def advice(hand: Placement, wanted: Placement = BEST_PLACE) -> str | None:
    """As `way_to`, or None if the hand is near enough."""
    aside_m, along_m = _offset_m(hand, wanted)
    return way_to(hand, wanted) if abs(aside_m) > WELL_ASIDE_M or abs(along_m) > WELL_ALONG_M else None


def way_to(hand: Placement, wanted: Placement) -> str:
    """Such as "move about 10 cm left", as a signer who faces an upright board sees it."""
    aside_m, along_m = _offset_m(hand, wanted)
    moves = [
        (abs(aside_m), "left" if aside_m > 0 else "right"),
        (abs(along_m), "farther from the radar" if along_m > 0 else "nearer to the radar"),
    ]
    worth_saying = [move for move in moves if move[0] > ADVICE_STEP_CM / 100] or [max(moves)]
    return "move about " + " and ".join(f"{_rounded_cm(distance_m)} cm {way}" for distance_m, way in worth_saying)


def _offset_m(hand: Placement, wanted: Placement) -> tuple[float, float]:
    """To the left, and away from the radar."""
    if hand.bearing_deg is None or wanted.bearing_deg is None:
        return 0.0, wanted.range_m - hand.range_m
    return wanted.left_m - hand.left_m, wanted.ahead_m - hand.ahead_m


def _rounded_cm(distance_m: float) -> int:
    return max(round(distance_m * 100 / ADVICE_STEP_CM), 1) * ADVICE_STEP_CM
