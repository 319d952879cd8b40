"""The range stage on a GPU. Words cross the bus as int16, a chunk at a time, while the chunk before is transformed."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import cupy
import cupy.cuda.cufft
import numpy as np

from mmsign.formats.radar.capture import Frames
from mmsign.operators.radar import range_plan as rules
from mmsign.operators.radar.range_plan import RangeBlock, RangePlan

BLOCK_BYTES = 128 << 20
CHUNK_BYTES = 28 << 20
THREADS_PER_BLOCK = 128
KERNELS = ("mark_lost", "deal", "prune", "find_static", "measure", "find_movers", "vote")
COPIERS = min(os.cpu_count() or 1, 12)


def pinned_frames(shape: tuple[int, ...]) -> Frames:
    """Host memory that the GPU can copy from directly."""
    count = int(np.prod(shape))
    return np.frombuffer(cupy.cuda.alloc_pinned_memory(2 * count), np.int16, count).reshape(shape)


class CudaRangeStage:
    def __init__(self, plan: RangePlan) -> None:
        self.plan = plan
        profile, self._sub_signals = plan.profile, plan.settings.sub_signals
        self.block_frames = max(BLOCK_BYTES // profile.frame_bytes, 1)
        self._chunk_frames = max(CHUNK_BYTES // profile.frame_bytes, 1)
        module = cupy.RawModule(code=_source(plan))
        self._kernels = {name: module.get_function(name) for name in KERNELS}
        self._offsets, self._weights = cupy.asarray(plan.offsets), cupy.asarray(plan.weights)
        turns = np.outer(np.arange(plan.bins), np.arange(self._sub_signals)) / plan.fft_size
        self._twiddles = cupy.asarray(np.exp(-2j * np.pi * turns).astype(np.complex64))
        self._words = cupy.empty((self.block_frames, profile.loops, profile.loop_words), np.int16)
        self._staging: Frames | None = None
        self._copies = cupy.cuda.Stream(non_blocking=True)
        self._transforms: dict[int, Any] = {}

    def __call__(self, frames: Any) -> RangeBlock:
        """Takes up to `block_frames` frames, on the host or the GPU. The host waits once, for the votes."""
        plan, profile, count = self.plan, self.plan.profile, len(frames)
        loops, channels, bins = profile.loops, profile.channels, plan.bins
        near = cupy.empty((count, channels, bins, loops), np.complex64)
        subs = cupy.empty((count, loops, channels, bins, self._sub_signals), np.complex64)
        votes, clipped = cupy.zeros((count, loops), np.int16), cupy.zeros((count, loops), bool)
        on_host = isinstance(frames, np.ndarray)
        chunk_frames = self._chunk_frames if on_host else count
        words = self._words[:count] if on_host else cupy.ascontiguousarray(frames)
        for first in range(0, count, chunk_frames):
            chunk = slice(first, min(first + chunk_frames, count))
            if on_host:
                self._upload(frames, chunk)
            self._transform(words[chunk], subs[chunk], near[chunk], clipped[chunk])
        statics = cupy.empty((count, channels, bins, self._sub_signals), np.complex64)
        measures = cupy.empty((count, loops, bins, self._sub_signals + 4), np.float32)
        live, turns = cupy.empty((count, bins), bool), cupy.empty((count, bins), np.float32)
        self._launch("mark_lost", count * (loops * profile.loop_words // rules.ZERO_FILL_WORDS), words, votes)
        self._launch("find_static", statics.size, subs, votes, statics)
        self._launch("measure", count * loops * bins, subs, statics, votes, measures)
        self._launch("find_movers", live.size, measures, live, turns)
        self._launch("vote", votes.size, measures, live, votes)
        return RangeBlock(near, votes.get(), turns.get(), clipped.get())

    def _upload(self, frames: Frames, chunk: slice) -> None:
        source = frames[chunk]
        is_pinned = cupy.cuda.runtime.pointerGetAttributes(source.ctypes.data).type == cupy.cuda.runtime.memoryTypeHost
        if not (is_pinned and source.flags.c_contiguous):
            if self._staging is None:
                self._staging = pinned_frames(self._words.shape)
            # One core copies at a fraction of the bus's rate.
            pieces = (np.array_split(words, COPIERS) for words in (self._staging[chunk], source))
            list(_copiers().map(np.copyto, *pieces))
            source = self._staging[chunk]
        self._words[chunk].data.copy_from_host_async(source.ctypes.data, source.nbytes, self._copies)
        cupy.cuda.get_current_stream().wait_event(self._copies.record())

    def _transform(self, words: Any, subs: Any, near: Any, clipped: Any) -> None:
        rows, length = clipped.size * self.plan.profile.channels, self.plan.fft_size // self._sub_signals
        if rows not in self._transforms:
            self._transforms[rows] = cupy.cuda.cufft.Plan1d(length, cupy.cuda.cufft.CUFFT_C2C, rows * self._sub_signals)
        signals = cupy.empty((rows, self._sub_signals, length), np.complex64)
        self._launch("deal", rows * length, words, self._offsets, self._weights, signals, clipped)
        self._transforms[rows].fft(signals, signals, cupy.cuda.cufft.CUFFT_FORWARD)
        self._launch("prune", rows * self.plan.bins, signals, self._twiddles, subs, near)

    def _launch(self, name: str, threads: int, *arrays: Any) -> None:
        if threads:
            self._kernels[name]((-(-threads // THREADS_PER_BLOCK),), (THREADS_PER_BLOCK,), (np.int64(threads), *arrays))


@cache
def _copiers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(COPIERS)


def _source(plan: RangePlan) -> str:
    profile = plan.profile
    constants = {
        "LOOPS": profile.loops,
        "LOOP_WORDS": profile.loop_words,
        "CHANNELS": profile.channels,
        "BITS": profile.bits,
        "FFT_SIZE": plan.fft_size,
        "BINS": plan.bins,
        "FIRST_PEAK_BIN": plan.first_peak_bin,
        "LEAST_COHERENCE": plan.least_coherence,
        "CLIPPED_SQUARED": plan.clipped_squared,
        "SUBS": plan.settings.sub_signals,
    }
    shared = ("LOST", "NO_PEAK", "MOVING_OVER_STATIC", "PEAK_OVER_STRONGEST", "ZERO_FILL_WORDS")
    constants |= {name: getattr(rules, name) for name in shared}
    literals = {name: f"{value}f" if isinstance(value, float) else str(value) for name, value in constants.items()}
    defines = "".join(f"#define {name} ({literal})\n" for name, literal in literals.items())
    return defines + Path(__file__).with_suffix(".cu").read_text()
