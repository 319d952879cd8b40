"""The radar front end: raw frames in; gated samples, the paper's map, the motion track and their quality out."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from types import ModuleType

import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.radar.capture import Capture, Frames
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.signature import GatedSamples
from mmsign.operators.device import resolve_device
from mmsign.operators.radar.assembly import assemble
from mmsign.operators.radar.doppler import time_velocity_map
from mmsign.operators.radar.framing import gated_frames, whole_frames, with_own_profile
from mmsign.operators.radar.gate import Gate, GatedBlock
from mmsign.operators.radar.outputs import RadarFeatures, radar_features
from mmsign.operators.radar.range_cpu import block_frames, cpu_range_stage
from mmsign.operators.radar.range_plan import RangeBlock, plan_for
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.operators.radar.track import motion_track
from mmsign.operators.threads import map_in_threads

WORDS_WORTH_A_THREAD, SAMPLES_WORTH_A_THREAD = 2 << 20, 1 << 19
"""In bytes, before and after the gate. With fewer, a thread would mostly wait for the interpreter."""


class FrontEnd:
    """Takes frames as they come, in any grouping, and holds back at most those of one unfinished joined frame."""

    def __init__(
        self, profile: RadarProfile, device: str = "cpu", settings: FrontEndSettings = FrontEndSettings()
    ) -> None:
        self.plan = plan_for(profile, settings)
        self.joined_frames = self.plan.joined_frames
        self._waiting: list[Frames] = []
        self._waiting_frames = 0
        self._gpu = _gpu_batches() if resolve_device(device) == "cuda" else None
        self._gate = Gate(self.plan, import_module("cupy") if self._gpu else np)
        self.block_frames: int = self._gpu.part_frames(self.plan) if self._gpu else block_frames(self.plan)

    def push(self, frames: Frames) -> Iterator[GatedBlock]:
        """Gates [frame, loop, word] frames. `assemble` joins the blocks of one signature."""
        pieces = (frames[first : first + self.block_frames] for first in range(0, len(frames), self.block_frames))
        for block in self._blocks(pieces):
            if self._gpu:
                yield self._gpu.gate_in_part(self.plan, self._gate, [block])
            else:
                yield self._gate(cpu_range_stage(self.plan)(block), np.array([0, len(block)]))

    def gate_whole(self, capture: Capture) -> GatedBlock:
        """For the CPU only: as `push` of all its frames, into one block, on all the cores that may be used."""
        pieces = whole_frames(capture, self.plan, self.block_frames)
        whole, done = GatedBlock.empty(self.plan, gated_frames(capture, self.plan)), 0

        def gate(block: RangeBlock) -> None:
            nonlocal done
            count = len(block.votes)
            self._gate(block, np.array([0, count]), whole.frames(done, done + count))
            done += count

        threads = capture.frames * capture.profile.frame_bytes // WORDS_WORTH_A_THREAD
        map_in_threads(lambda frames: cpu_range_stage(self.plan)(frames), self._blocks(pieces), gate, threads)
        return whole.frames(0, done)

    def _blocks(self, pieces: Iterable[Frames]) -> Iterator[Frames]:
        """The frames as the range stage takes them. Those of an unfinished joined frame wait for the next piece."""
        for frames in pieces:
            if not self.plan.joining:
                yield frames
                continue
            self._waiting.append(frames.copy())
            self._waiting_frames += len(frames)
            if self._waiting_frames >= self.joined_frames:
                held = np.concatenate(self._waiting)
                self._waiting_frames %= self.joined_frames
                whole, rest = np.split(held, [len(held) - self._waiting_frames])
                self._waiting = [rest.copy()]
                yield whole.reshape(-1, self.plan.profile.loops, self.plan.profile.loop_words)


def extract(
    capture: Capture | GatedSamples, device: str = "cpu", settings: FrontEndSettings = FrontEndSettings()
) -> RadarFeatures:
    """The whole front end, on `cpu`, `cuda` or `auto`. A capture that cannot be judged still gives its `problems`."""
    if isinstance(capture, Capture) and resolve_device(device) == "cuda":
        (found,) = extract_each([capture], device, settings)
        if isinstance(found, InputError):
            raise found
        return found
    gated = capture if isinstance(capture, GatedSamples) else gate_capture(capture, settings)
    threads = 2 if gated.samples.nbytes >= SAMPLES_WORTH_A_THREAD else 1
    steps = motion_track, time_velocity_map
    track, time_velocity = map_in_threads(lambda step: step(gated), steps, most_threads=threads)
    return radar_features(gated, time_velocity, track, settings)


def extract_each(
    captures: Iterable[Capture], device: str = "cpu", settings: FrontEndSettings = FrontEndSettings()
) -> Iterator[RadarFeatures | InputError]:
    """As `extract` of each in turn, but giving the error of one that cannot be read. A GPU takes several at once."""
    if resolve_device(device) == "cuda":
        yield from _gpu_batches().extract_in_batches(captures, settings)
        return
    for capture in captures:
        try:
            yield extract(capture, "cpu", settings)
        except InputError as error:
            yield error


def gate_capture(capture: Capture, settings: FrontEndSettings = FrontEndSettings()) -> GatedSamples:
    """Only the range stage and the gate, on the CPU: what a station sends."""
    front_end = FrontEnd(capture.profile, "cpu", settings)
    return with_own_profile(assemble(front_end.plan, [front_end.gate_whole(capture)]), capture, front_end.plan)


def _gpu_batches() -> ModuleType:
    """It imports CuPy."""
    return import_module("mmsign.operators.radar.gpu_batches")
