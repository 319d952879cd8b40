"""The range stage on a GPU: six launches, however many frames."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from mmsign.operators.cuda.launching import THREADS_PER_BLOCK, compiled, launch
from mmsign.operators.portable import Array
from mmsign.operators.radar import range_plan as rules
from mmsign.operators.radar.range_plan import RangeBlock, RangePlan

KERNELS = ("mark_lost", "transform", "find_static", "measure", "find_movers", "vote")


class CudaRangeStage:
    """It keeps no work space, so any thread and stream may use it."""

    def __init__(self, plan: RangePlan) -> None:
        self.plan = plan
        module = compiled(Path(__file__).with_suffix(".cu").read_text(), _constants(plan))
        self._kernels = {name: module.get_function(name) for name in KERNELS}
        turns = np.outer(np.arange(plan.fft_size), np.arange(plan.bins)) / plan.fft_size
        tables = plan.offsets, plan.weights, np.exp(-2j * np.pi * turns).astype(np.complex64)
        self._tables = [cupy.asarray(values, blocking=True) for values in tables]

    def __call__(self, words: Array) -> RangeBlock:
        """Takes the words of whole frames on the GPU, and does not wait."""
        plan, profile, sub_signals = self.plan, self.plan.profile, self.plan.settings.sub_signals
        count, loops, channels, bins = words.nbytes // profile.frame_bytes, profile.loops, profile.channels, plan.bins
        subs = cupy.empty((count, loops, channels, bins, sub_signals), np.complex64)
        statics = cupy.empty((count, channels, bins, sub_signals), np.complex64)
        measures = cupy.empty((count, loops, bins, sub_signals + 4), np.float32)
        near = cupy.empty((count, channels, bins, loops), np.complex64)
        votes, clipped = cupy.zeros((count, loops), np.int16), cupy.zeros((count, loops), bool)
        live, turns = cupy.empty((count, bins), bool), cupy.empty((count, bins), np.float32)
        self._launch("mark_lost", count * (loops * profile.loop_words // rules.ZERO_FILL_WORDS), words, votes)
        self._launch("transform", count * loops * channels * sub_signals, words, *self._tables, subs, clipped)
        self._launch("find_static", statics.size, subs, votes, statics)
        self._launch("measure", count * loops * bins, subs, statics, votes, measures, near)
        self._launch("find_movers", live.size, measures, live, turns)
        self._launch("vote", votes.size, measures, live, votes)
        return RangeBlock(near, votes, turns, clipped)

    def _launch(self, name: str, threads: int, *arrays: Array) -> None:
        if threads:
            launch(self._kernels[name], threads, *arrays, blocks=-(-threads // THREADS_PER_BLOCK))


def working_bytes(plan: RangePlan) -> int:
    """Of `subs`, `near` and `measures`, for one frame. With short chirps, they are many times its words."""
    profile, sub_signals = plan.profile, plan.settings.sub_signals
    return profile.loops * plan.bins * (8 * profile.channels * (sub_signals + 1) + 4 * (sub_signals + 4))


@lru_cache(maxsize=32)
def cuda_range_stage(plan: RangePlan) -> CudaRangeStage:
    return CudaRangeStage(plan)


def _constants(plan: RangePlan) -> dict[str, Any]:
    profile = plan.profile
    shared = ("LOST", "NO_PEAK", "MOVING_OVER_STATIC", "PEAK_OVER_STRONGEST", "ZERO_FILL_WORDS", "EDGE_WORDS")
    return {name: getattr(rules, name) for name in shared} | {
        "LOOPS": profile.loops,
        "LOOP_WORDS": profile.loop_words,
        "CHANNELS": profile.channels,
        "BITS": profile.bits,
        "FFT_SIZE": plan.fft_size,
        "BINS": plan.bins,
        "FIRST_PEAK_BIN": plan.first_peak_bin,
        "LEAST_COHERENCE": plan.least_coherence,
        "CLIPPED_FROM": plan.clipped_from,
        "SUBS": plan.settings.sub_signals,
    }
