"""Cuts an endless stream of frames into signatures, running the front end as they arrive."""

import math
from dataclasses import dataclass

import numpy as np

from mmsign.formats.errors import PoorSignature
from mmsign.formats.radar.capture import Frames
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.signature import GatedSamples
from mmsign.operators.radar.assembly import assemble
from mmsign.operators.radar.front_end import FrontEnd
from mmsign.operators.radar.gate import GatedBlock

QUIET_S = 3.0
"""A signature has ended after this long without a moving hand. People pause between words for up to about this."""
MARGIN_S = 0.5
LEAST_MOTION_S = 0.25
LONGEST_S = 120.0


@dataclass(frozen=True)
class Segment:
    gated: GatedSamples
    frames: range
    """Counted from the stream's start."""
    fault: str = ""

    def whole(self) -> GatedSamples:
        """Part of a signature would be judged a forgery."""
        if self.fault:
            raise PoorSignature("incomplete", self.fault)
        return self.gated


class Segmenter:
    def __init__(self, profile: RadarProfile) -> None:
        self._front_end = FrontEnd(profile)
        period_s = self._front_end.plan.profile.frame_period_s
        self._quiet, self._margin, self._least, self._longest = (
            math.ceil(seconds / period_s) for seconds in (QUIET_S, MARGIN_S, LEAST_MOTION_S, LONGEST_S)
        )
        self._blocks: list[GatedBlock] = []
        self._moving: list[int] = []
        self.first_kept = 0
        """No later segment reaches back before this frame."""

    def push(self, frame: Frames) -> Segment | None:
        """Takes one [1, loop, word] frame, and returns a signature once it has ended."""
        if not (gated := list(self._front_end.push(frame))):
            return None
        self._blocks += gated
        if not np.isnan(self._blocks[-1].seen[0]):
            self._moving.append(len(self._blocks) - 1)
        elif not self._moving and len(self._blocks) > self._margin:
            del self._blocks[0]
            self.first_kept += self._front_end.joined_frames
        if self._moving and (len(self._blocks) - self._moving[-1] > self._quiet or len(self._blocks) >= self._longest):
            return self.finish()
        return None

    def finish(self) -> Segment | None:
        """Ends the signature now. A mere twitch is none."""
        blocks, moving, first = self._blocks, self._moving, self.first_kept
        joined = self._front_end.joined_frames
        self._blocks, self._moving, self.first_kept = [], [], first + joined * len(blocks)
        if len(moving) < self._least:
            return None
        fault = "the hand was already moving when the recording began" if first + moving[0] == 0 else ""
        # Lost frames look like rest, so they must not be what ends a signature.
        if sum(block.lost.mean() for block in blocks[moving[-1] :]) > self._margin:
            fault = "packets were lost where the signature seemed to end"
        blocks = blocks[: moving[-1] + 1 + self._margin]
        return Segment(assemble(self._front_end.plan, blocks), range(first, first + joined * len(blocks)), fault)
