"""The radar front end: raw frames in; gated samples, the paper's map, the motion track and their quality out."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError, PoorSignature
from mmsign.formats.radar.capture import Capture, Frames
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.signature import MAX_RECORDING_S, GatedSamples
from mmsign.operators.device import resolve_device, to_host
from mmsign.operators.radar.doppler import MAP_RATE_HZ, MAP_VELOCITIES_M_PER_S, time_velocity_map
from mmsign.operators.radar.gate import Gate, GatedBlock, assemble
from mmsign.operators.radar.joined_votes import FEWEST_BINS, with_joined_votes
from mmsign.operators.radar.joining import SLOWEST_RATE_HZ, joining_for
from mmsign.operators.radar.range_plan import RangePlan, least_coherence, range_plan
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.operators.radar.track import motion_track, signature_span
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


class FrontEnd:
    """Takes frames as they come, in any grouping, and holds back at most those of one unfinished joined frame."""

    def __init__(
        self, profile: RadarProfile, device: str = "cpu", settings: FrontEndSettings = FrontEndSettings()
    ) -> None:
        self.plan = _plan(profile, settings)
        self.joined_frames = self.plan.joining.frames if self.plan.joining else 1
        """So many of the radar's frames make one gated frame."""
        self._waiting: list[Frames] = []
        self._waiting_frames = 0
        self._device, self._gate = resolve_device(device), Gate(self.plan)
        self.block_frames: int = self._stage().block_frames * self.joined_frames

    def _stage(self) -> Any:
        """Looked up at each use, since a stream's frames may be pushed from one thread after another."""
        return _range_stage(self.plan, self._device, threading.get_ident())

    def push(self, frames: Frames) -> Iterator[GatedBlock]:
        """Gates [frame, loop, word] frames. `assemble` joins the blocks of one signature."""
        for first in range(0, len(frames), self.block_frames):
            some = frames[first : first + self.block_frames]
            if not (joining := self.plan.joining):
                yield self._gate(self._stage()(some))
            elif (joined := self._joined(some)) is not None:
                yield self._gate(with_joined_votes(self._stage()(joined), joining, self.plan.first_peak_bin))

    def _joined(self, frames: Frames) -> Frames | None:
        """The joined frames that these complete. The rest wait for the next push."""
        self._waiting.append(frames.copy())
        self._waiting_frames += len(frames)
        if self._waiting_frames < self.joined_frames:
            return None
        held = np.concatenate(self._waiting)
        self._waiting_frames %= self.joined_frames
        whole, rest = np.split(held, [len(held) - self._waiting_frames])
        self._waiting = [rest.copy()]
        return whole.reshape(-1, self.plan.profile.loops, self.plan.profile.loop_words)


def extract(
    capture: Capture | GatedSamples, device: str = "cpu", settings: FrontEndSettings = FrontEndSettings()
) -> RadarFeatures:
    """The whole front end, on `cpu`, `cuda` or `auto`. A capture that cannot be judged still gives its `problems`."""
    gated = capture if isinstance(capture, GatedSamples) else gate_capture(capture, device, settings)
    time_velocity, track = time_velocity_map(gated), motion_track(gated)
    return RadarFeatures(
        replace(gated, samples=to_host(gated.samples)), time_velocity, track, signature_span(track[:, 0]), settings
    )


def gate_capture(
    capture: Capture, device: str = "cpu", settings: FrontEndSettings = FrontEndSettings()
) -> GatedSamples:
    """Only the range stage and the gate: what a station sends. The samples stay on the device."""
    if (seconds := capture.frames * capture.profile.frame_period_s) > MAX_RECORDING_S:
        raise InputError("too_long", f"the capture lasts {seconds:,.0f} s, over the limit of {MAX_RECORDING_S:.0f} s")
    front_end = FrontEnd(capture.profile, device, settings)
    blocks = [block for frames in capture.blocks(front_end.block_frames) for block in front_end.push(frames)]
    if not blocks:  # Less than one joined frame is filled up with its own start.
        blocks += front_end.push(next(capture.blocks(1)).repeat(front_end.joined_frames - capture.frames, axis=0))
    return assemble(front_end.plan, blocks)


@lru_cache(maxsize=32)
def _plan(profile: RadarProfile, settings: FrontEndSettings) -> RangePlan:
    if not (joining := joining_for(profile)):
        return range_plan(profile, settings)
    plan = range_plan(joining.packed, settings)
    return replace(plan, bins=max(plan.bins, FEWEST_BINS), joining=joining)


@lru_cache(maxsize=64)
def _range_stage(plan: RangePlan, device: str, _thread: int) -> Any:
    """A stage owns work buffers, pinned memory and FFT plans, so each thread keeps its own."""
    if device == "cuda":
        from mmsign.operators.radar.range_cuda import CudaRangeStage

        return CudaRangeStage(plan)
    from mmsign.operators.radar.range_cpu import CpuRangeStage

    return CpuRangeStage(plan)
