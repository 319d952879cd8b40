"""File to features on one core; and on a GPU, from host and from device memory."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np

from benchmarks.inputs import REFERENCE, capture, shaped
from benchmarks.plain import plain_map
from benchmarks.timing import heading, median, ms, row
from mmsign.formats import Capture, read_capture, write_capture
from mmsign.operators import FrontEnd, extract
from mmsign.operators.device import why_no_gpu
from mmsign.operators.radar.doppler import time_velocity_map
from mmsign.operators.radar.front_end import gate_capture

SHAPES = [
    (256, 4, 255, 80),
    (256, 4, 255, 16),
    (256, 4, 255, 800),
    (64, 1, 127, 80),
    (128, 2, 99, 80),
    (200, 4, 201, 80),
    (512, 4, 255, 80),
]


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


def on_cpu(path, samples, receivers, loops, frames):
    write_capture(path, capture(frames=frames, profile=(profile := shaped(samples, receivers, loops))))
    ours = median(lambda: extract(read_capture(path)), 11)
    pieces = max(frames // 80, 1)
    plain = median(lambda: [plain_map(part, profile, np) for part in np.split(np.fromfile(path, "<i2"), pieces)], 1)
    read = median(lambda: np.memmap(path, np.int64, "r").max())
    row(
        f"{samples} x {receivers} x {loops} x {frames}",
        f"{path.stat().st_size / 1e6:.1f}",
        ms(ours),
        ms(plain),
        f"{plain / ours:.1f}x",
        ms(read),
    )


def run(scratch):
    heading(
        "Front end, file to features, one core",
        "samples x receivers x loops x frames",
        "MB",
        "mmsign",
        "plain NumPy",
        "ratio",
        "one read",
    )
    for shape in SHAPES if why_no_gpu() else SHAPES[:1]:
        on_cpu(scratch / "a.bin", *shape)
    write_capture(path := scratch / "a.bin", capture())
    if found := peers(path):
        heading("Peers on the reference capture", "peer", "range-Doppler magnitudes", "mmsign, all features", "ratio")
        for name, work in found.items():
            theirs, ours = median(work, 5), median(lambda: extract(read_capture(path)), 11)
            row(name, ms(theirs), ms(ours), f"{theirs / ours:.1f}x")
    if not why_no_gpu():
        on_gpu(path)


def on_gpu(path):
    import cupy

    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    heading(f"Front end on {name}", "capture", "work", "baseline", "one at a time", "sustained, three streams")
    for label, profile in (("reference", REFERENCE), ("200 x 4 x 201", shaped(200, 4, 201))):
        _one_shape(label, profile, path, cupy)


def _one_shape(label, profile, path, cupy):
    from mmsign.operators.radar.range_cuda import pinned_frames

    def own_stream():
        cupy.cuda.Stream(non_blocking=True).use()

    def finished(work):
        work()
        cupy.cuda.get_current_stream().synchronize()

    def timed(work):
        with ThreadPoolExecutor(3, initializer=own_stream) as pool:
            sustained = median(lambda: list(pool.map(finished, [work] * 30)), 3) / 30
        return median(lambda: finished(work), 21), sustained

    write_capture(path, made := capture(profile=profile))
    pinned = pinned_frames((80, profile.loops, profile.loop_words))
    pinned[:] = next(made.blocks(80))
    resident = cupy.asarray(pinned)
    on_host, on_device = Capture.from_words(profile, pinned), replace(made, blocks=lambda _: [resident])
    copy = ("pinned copy", timed(lambda: resident.set(pinned)))
    plain = ("plain CuPy's map", timed(lambda: plain_map(resident, profile, cupy).get()))
    for name, work, (baseline, theirs) in (
        ("pinned memory to gated samples", lambda: list(FrontEnd(profile, "cuda").push(pinned)), copy),
        ("pinned memory to all features", lambda: extract(on_host, "cuda"), copy),
        ("file to all features", lambda: extract(read_capture(path), "cuda"), copy),
        ("resident to gated samples", lambda: list(FrontEnd(profile, "cuda").push(resident)), plain),
        ("resident to the map", lambda: time_velocity_map(gate_capture(on_device, "cuda")), plain),
        ("resident to all features", lambda: extract(on_device, "cuda"), plain),
    ):
        row(label, name, baseline, *(f"{ms(a)} against {ms(b)}: {b / a:.2f}x" for a, b in zip(timed(work), theirs)))
