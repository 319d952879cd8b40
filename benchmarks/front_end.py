"""File to features on one core and on two; and on a GPU, from host and from device memory."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks.inputs import REFERENCE, capture, shaped
from benchmarks.plain import plain_map
from benchmarks.timing import heading, median, ms, row
from mmsign.formats import Capture, read_capture, write_capture
from mmsign.operators import extract, extract_each
from mmsign.operators.device import why_no_gpu

SHAPES = [
    (256, 4, 255, 80),
    (256, 4, 255, 16),
    (256, 4, 255, 800),
    (64, 1, 127, 80),
    (128, 2, 99, 80),
    (200, 4, 201, 80),
    (512, 4, 255, 80),
]
SUSTAINED = 60
"""Captures in a row."""


def peers(path):
    """Their range-Doppler magnitudes alone. Both need Python 3.12."""
    profile, found = REFERENCE, {}
    with suppress(ImportError):
        from xwr.rsp import iq_from_iiqq
        from xwr.rsp.numpy import AWR1642Boost

        rsp, shape = AWR1642Boost(window=False), (-1, 1, profile.loops, 1, profile.receivers, 2 * profile.samples)
        found["xwr"] = lambda: [
            np.abs(rsp.doppler_range(iq_from_iiqq(one))) for one in np.fromfile(path, "<i2").reshape(shape)
        ]
    with suppress(ImportError):
        from mmwcore.core import ADCComplexLayout, ADCDecodeSpec, ADCFrameSpec, RangeDopplerPipeline
        from mmwcore.dsp import range_doppler

        adc = ADCFrameSpec(profile.loops, profile.receivers, profile.samples, ADCComplexLayout.GROUP2_I_THEN_Q)
        pipeline = RangeDopplerPipeline(decode=ADCDecodeSpec(adc))
        found["mmwcore"] = lambda: [
            np.abs(range_doppler(one, pipeline).data) for one in np.fromfile(path, "<i2").reshape(80, -1)
        ]
    return found


def on_cores(count):
    """The front end takes no more threads than this, and the benchmarks give BLAS one."""
    return patch.dict(os.environ, OMP_NUM_THREADS=str(count))


def side_by_side(*timings, rounds=3):
    """The median of each, from rounds in which they take turns, so that all meet the same machine."""
    return np.median([[timing() for timing in timings] for _ in range(rounds)], axis=0)


def features_on(cores, path):
    with on_cores(cores):
        return median(lambda: extract(read_capture(path)), 11)


def on_cpu(path, samples, receivers, loops, frames):
    write_capture(path, capture(frames=frames, profile=(profile := shaped(samples, receivers, loops))))
    pieces, is_small = max(frames // 80, 1), path.stat().st_size < 2e7

    def plain_steps():
        return [plain_map(part, profile, np) for part in np.split(np.fromfile(path, "<i2"), pieces)]

    one, two = side_by_side(partial(features_on, 1, path), partial(features_on, 2, path), rounds=5 // pieces or 1)
    plain = median(plain_steps, 5 if is_small else 1)
    read = median(lambda: np.memmap(path, np.int64, "r").max())
    shape, size = f"{samples} x {receivers} x {loops} x {frames}", f"{path.stat().st_size / 1e6:.1f}"
    row(shape, size, ms(one), ms(plain), f"{plain / one:.1f}x", ms(read), ms(two), f"{one / two:.2f}x")


def run(scratch):
    heading(
        "Front end, file to features, one core",
        "samples x receivers x loops x frames",
        "MB",
        "mmsign",
        "plain NumPy",
        "ratio",
        "one read",
        "two cores",
        "against one",
    )
    for shape in SHAPES if why_no_gpu() else SHAPES[:1]:
        on_cpu(scratch / "a.bin", *shape)
    write_capture(path := scratch / "a.bin", capture())
    if found := peers(path):
        heading("Peers on the reference capture", "peer", "range-Doppler magnitudes", "mmsign, all features", "ratio")
        for name, work in found.items():
            theirs, ours = side_by_side(partial(median, work, 1), partial(features_on, 1, path))
            row(name, ms(theirs), ms(ours), f"{theirs / ours:.1f}x")
    if not why_no_gpu():
        on_gpu(path)


def on_gpu(path):
    import cupy

    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    heading(f"Front end on {name}", "capture", "work", "baseline", "one at a time", "sustained")
    for label, profile in (("reference", REFERENCE), ("200 x 4 x 201", shaped(200, 4, 201))):
        _one_shape(label, profile, path, cupy)


def _one_shape(label, profile, path, cupy):
    """Sustained, mmsign takes a stream of captures in batches, and a baseline runs on three streams."""
    from mmsign.operators.cuda.transfers import pinned_empty

    def own_stream():
        cupy.cuda.Stream(non_blocking=True).use()

    def finished(work):
        work()
        cupy.cuda.get_current_stream().synchronize()

    def baseline(work):
        with ThreadPoolExecutor(3, initializer=own_stream) as pool:
            sustained = median(lambda: list(pool.map(finished, [work] * SUSTAINED)), 3) / SUSTAINED
        return median(lambda: finished(work), 21), sustained

    def all_features(opened):
        def stream():
            assert all(found.span.stop for found in extract_each((opened() for _ in range(SUSTAINED)), "cuda"))

        with on_cores(len(os.sched_getaffinity(0))):
            return median(lambda: extract(opened(), "cuda"), 21), median(stream, 3) / SUSTAINED

    write_capture(path, made := capture(profile=profile))
    pinned = pinned_empty((80, profile.loops, profile.loop_words), np.int16)
    pinned[:] = next(made.blocks(80))
    resident = cupy.asarray(pinned, blocking=True)
    copy = ("pinned copy", baseline(lambda: resident.set(pinned)))
    plain = ("plain CuPy's map", baseline(lambda: plain_map(resident, profile, cupy).get()))
    for name, opened, (against, theirs) in (
        ("pinned memory to all features", partial(Capture.from_words, profile, pinned), copy),
        ("file to all features", partial(read_capture, path), copy),
        ("resident to all features", partial(Capture.from_words, profile, resident), plain),
    ):
        times = zip(all_features(opened), theirs)
        row(label, name, against, *(f"{ms(ours)} against {ms(other)}: {other / ours:.2f}x" for ours, other in times))
