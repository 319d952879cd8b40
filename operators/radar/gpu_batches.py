"""The whole front end on a GPU, for several captures at once.

A batch stays on the device from its words to its features. The host queues all of its work, and waits once, at the end.
Meanwhile the next batch is read and sent on another stream.
"""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle

import cupy
import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.radar.capture import Capture
from mmsign.operators.cuda.transfers import Upload, download
from mmsign.operators.portable import Array
from mmsign.operators.radar.assembly import Assembled, assemble_batch, joined_blocks
from mmsign.operators.radar.batch import Batch
from mmsign.operators.radar.doppler import at_map_rate, frame_rows
from mmsign.operators.radar.framing import gated_frames, whole_frames, with_own_profile
from mmsign.operators.radar.gate import Gate, GatedBlock
from mmsign.operators.radar.outputs import RadarFeatures, radar_features
from mmsign.operators.radar.range_cuda import cuda_range_stage, working_bytes
from mmsign.operators.radar.range_plan import RangePlan, plan_for
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.operators.radar.track import Phases, measure_phases, track_from

BATCH_BYTES = 256 << 20
"""Of words, or of any stage's arrays, were each capture as long as the batch's longest.

A longer capture is sent in parts, each waited for.
"""
STREAMS = 2
"""So many batches are under way at once."""
_own = threading.local()


def extract_in_batches(captures: Iterable[Capture], settings: FrontEndSettings) -> Iterator[RadarFeatures | InputError]:
    """In their order. A capture that cannot be read gives its error, and the others go on."""
    under_way: deque[_Job] = deque()
    try:
        for group, stream in zip(_groups(captures, settings), cycle(_streams())):
            under_way.append(job := _Job(group, settings, stream))
            job.queue()
            if len(under_way) == STREAMS:
                yield from under_way.popleft().results()
        while under_way:
            yield from under_way.popleft().results()
    finally:
        for job in under_way:  # Its pinned memory must not go back to the pool while the GPU still uses it.
            job.wait()


def gate_in_part(plan: RangePlan, gate: Gate, pieces: Iterable[Array]) -> GatedBlock:
    """The next whole frames of one capture or stream. This waits, so that its buffers serve the next part."""
    upload = Upload([piece.ravel() for piece in pieces if piece.size])
    edges = cupy.asarray(np.array([0, upload.joined.nbytes // plan.profile.frame_bytes]))
    block = gate(cuda_range_stage(plan)(upload.joined), edges)
    cupy.cuda.get_current_stream().synchronize()
    return block


def part_frames(plan: RangePlan) -> int:
    """The most of the radar's frames that are sent at once."""
    kept_bytes = plan.kept_profile.loops * plan.profile.channels * plan.bins * np.dtype(np.complex64).itemsize
    frame_bytes = max(plan.profile.frame_bytes, working_bytes(plan), kept_bytes)
    return max(BATCH_BYTES // frame_bytes, 1) * plan.joined_frames


def _streams() -> list[cupy.cuda.Stream]:
    """A thread keeps its own, since CuPy pools memory by stream."""
    if not hasattr(_own, "streams"):
        _own.streams = [cupy.cuda.Stream() for _ in range(STREAMS)]
    return _own.streams


def _groups(captures: Iterable[Capture], settings: FrontEndSettings) -> Iterator[list[Capture]]:
    group: list[Capture] = []
    longest = 0
    for capture in captures:
        longest = max(longest, capture.frames)
        is_full = (len(group) + 1) * longest > part_frames(plan_for(capture.profile, settings))
        if group and (is_full or capture.profile.unplanned() != group[0].profile.unplanned()):
            yield group
            group, longest = [], capture.frames
        group.append(capture)
    if group:
        yield group


class _Job:
    """One batch, whose work is all queued on one stream."""

    def __init__(self, captures: list[Capture], settings: FrontEndSettings, stream: cupy.cuda.Stream) -> None:
        self._captures, self._plan, self._stream = captures, plan_for(captures[0].profile, settings), stream
        self._errors: dict[int, InputError] = {}

    def queue(self) -> None:
        # The caller's stream may still be writing the words. Only the null stream is waited for unasked.
        if (callers := cupy.cuda.get_current_stream()).ptr:
            self._stream.wait_event(callers.record())
        with self._stream:
            if gated := self._gated():
                self._queue_features(*gated)

    def wait(self) -> None:
        self._stream.synchronize()

    def results(self) -> Iterator[RadarFeatures | InputError]:
        self.wait()
        place = first = 0
        for number, capture in enumerate(self._captures):
            if number in self._errors:
                yield self._errors[number]
                continue
            frames = slice(first, first + gated_frames(capture, self._plan))
            yield self._features(capture, place, frames)
            place, first = place + 1, frames.stop

    def _gated(self) -> tuple[GatedBlock, Batch] | None:
        """Of the captures that can be read, if any."""
        plan, read = self._plan, []
        for number, capture in enumerate(self._captures):
            try:
                pieces = whole_frames(capture, plan, part_frames(plan))
                if capture.frames > part_frames(plan):  # It is alone in its batch.
                    block = _gate_in_parts(plan, pieces)
                    return block, Batch.of([len(block.centres)], plan.profile, cupy)
                read.append((gated_frames(capture, plan), [piece.ravel() for piece in pieces]))
            except InputError as error:
                self._errors[number] = error
        if not read:
            return None
        # The small copy goes first. Behind the next batch's words, it would hold up this batch's kernels.
        batch = Batch.of([frames for frames, _ in read], plan.profile, cupy)
        self._upload = Upload([piece for _, pieces in read for piece in pieces])
        return Gate(plan, cupy, len(read))(cuda_range_stage(plan)(self._upload.joined), batch.edges), batch

    def _queue_features(self, block: GatedBlock, batch: Batch) -> None:
        plan, found = self._plan, assemble_batch(self._plan, block, batch)
        rows = frame_rows(found.samples, found.windows, found.first_bins, batch, plan.kept_profile, plan.bin_m)
        phases = measure_phases(found.samples, found.widths, batch, plan.kept_profile)
        self._found, self._rows = Assembled(*map(download, found)), download(rows)
        self._phases = Phases(*map(download, phases)) if phases else None

    def _features(self, capture: Capture, place: int, frames: slice) -> RadarFeatures:
        """In memory of its own, so that the pinned buffers serve later batches."""
        gated = with_own_profile(self._found.capture(self._plan, place, frames), capture, self._plan)
        gated = replace(gated, samples=gated.samples.copy(), windows=gated.windows.copy())
        time_velocity = at_map_rate(self._rows[frames].copy(), gated.profile.frame_period_s)
        return radar_features(gated, time_velocity, track_from(self._phases, place, gated), self._plan.settings)


def _gate_in_parts(plan: RangePlan, pieces: Iterable[Array]) -> GatedBlock:
    gate, blocks = Gate(plan, cupy), []
    part: list[Array] = []
    room = most = part_frames(plan)
    for piece in pieces:
        while len(piece) >= room:
            blocks.append(gate_in_part(plan, gate, [*part, piece[:room]]))
            part, piece, room = [], piece[room:], most
        part, room = [*part, piece], room - len(piece)
    if room < most:
        blocks.append(gate_in_part(plan, gate, part))
    return joined_blocks(blocks)
