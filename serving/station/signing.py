"""Waits at a radar for one signature."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from mmsign.formats.radar.capture import Capture
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.stores.dataset import Labels
from mmsign.operators.radar.front_end import extract
from mmsign.operators.radar.segmenter import Segment, Segmenter
from mmsign.serving.station.dca1000 import CardError
from mmsign.serving.station.radar import Notice, Radar, Stream
from mmsign.serving.station.raw_frames import RawFrames

REMINDER_S = 20.0
LEAST_REST_S = 0.2
"""A radar that was stopped after so much rest did not cut a stroke."""
WARM_UP_S = 0.3


@dataclass(frozen=True)
class Signed:
    segment: Segment
    keep: Callable[[Labels], Labels]
    """Adds the raw capture to the spool, if there is one."""


@contextmanager
def signature(radar: Radar, notice: Notice, prompt: str, spool: Path | None) -> Iterator[Signed]:
    """The radar runs only until the signature has ended, so no earlier motion can count."""
    warm_up(radar.profile)
    with ExitStack() as stack:

        def attempt() -> Signed:
            stack.close()  # The frames of a try that failed.
            with radar.streaming(notice, prompt) as stream:
                raw = stack.enter_context(closing(RawFrames(spool, stream.profile))) if spool else None
                segment = _next_segment(stream, raw, notice, replayed=radar.replayed)
            return Signed(segment, partial(raw.keep, segment.frames) if raw else lambda labels: labels)

        yield radar.retried(attempt, notice)


@cache
def warm_up(profile: RadarProfile) -> None:
    """Loads the kernels, which takes seconds when they are new, before anybody is asked to sign."""
    shape = (round(WARM_UP_S / profile.frame_period_s) + 1, profile.loops, profile.loop_words)
    extract(Capture.from_words(profile, np.random.default_rng(0).integers(-99, 99, shape, np.int16)))


def _next_segment(stream: Stream, raw: RawFrames | None, notice: Notice, *, replayed: bool) -> Segment:
    segmenter, reminded_s = Segmenter(stream.profile), 0.0
    for frame in stream.frames:
        if raw:
            raw.add(frame, segmenter.first_kept)
        if segment := segmenter.push(frame):
            return segment
        if (idle_s := segmenter.first_kept * stream.profile.frame_period_s) >= reminded_s + REMINDER_S:
            notice(f"no moving hand in {idle_s:.0f} s; `mmsign doctor` shows what the radar sees")
            reminded_s = idle_s
    if not (segment := segmenter.finish()):
        raise CardError("no_hand", "the stream stopped before a hand moved")
    if not replayed and not (stream.receiver.radar_stopped and _ends_at_rest(segment, stream.profile)):
        raise CardError("no_hand", "the stream stopped before the signature was complete")
    return segment


def _ends_at_rest(segment: Segment, profile: RadarProfile) -> bool:
    return len(segment.frames) * profile.frame_period_s - extract(segment.gated).end_s >= LEAST_REST_S
