"""Which of a capture's frames are gated."""

from collections.abc import Iterator
from dataclasses import replace

from mmsign.formats.errors import InputError
from mmsign.formats.radar.capture import Capture, Frames
from mmsign.formats.signature import MAX_RECORDING_S, GatedSamples
from mmsign.operators.radar.range_plan import RangePlan


def gated_frames(capture: Capture, plan: RangePlan) -> int:
    return max(capture.frames // plan.joined_frames, 1)


def with_own_profile(gated: GatedSamples, capture: Capture, plan: RangePlan) -> GatedSamples:
    """A plan's profile lacks the length that the capture planned."""
    return gated if plan.joining else replace(gated, profile=capture.profile)


def whole_frames(capture: Capture, plan: RangePlan, most: int) -> Iterator[Frames]:
    """The radar's frames that make whole gated ones, at most so many at a time."""
    if (seconds := capture.frames * capture.profile.frame_period_s) > MAX_RECORDING_S:
        raise InputError("too_long", f"the capture lasts {seconds:,.0f} s, over the limit of {MAX_RECORDING_S:.0f} s")
    return _first_frames(capture, gated_frames(capture, plan) * plan.joined_frames, most)


def _first_frames(capture: Capture, wanted: int, most: int) -> Iterator[Frames]:
    given = 0
    for frames in capture.blocks(most):
        if given < wanted:
            yield frames[: wanted - given]
        given += len(frames)
    if not given or given != capture.frames:
        raise InputError("no_whole_frame", f"the capture gave {given:,} frames, and was to give {capture.frames:,}")
    if given < wanted:  # Less than one joined frame is filled up with its own start.
        yield next(capture.blocks(1)).repeat(wanted - given, axis=0)
