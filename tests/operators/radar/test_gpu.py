import importlib
import shutil
import sys
from dataclasses import replace
from types import SimpleNamespace

import fake_cupy
import numpy as np
import pytest
from support import QUIET, SMALL, pen, refused, words

from mmsign.formats import Capture, read_profile
from mmsign.operators import FrontEndSettings, extract
from mmsign.operators.device import resolve_device, to_host, why_no_gpu
from mmsign.operators.radar.range_cpu import CpuRangeStage
from mmsign.operators.radar.range_plan import LOST, range_plan
from mmsign.operators.simulation.scene import Scene, simulate

needs_gpu = pytest.mark.skipif(bool(why_no_gpu()), reason="there is no GPU")


@pytest.fixture
def cuda_module(monkeypatch):
    """The GPU stage; without a GPU, on a stand-in for CuPy."""
    if why_no_gpu():
        if not shutil.which("g++"):
            pytest.skip("there is neither a GPU nor g++")
        for name, module in {
            "cupy": fake_cupy,
            "cupy.cuda": fake_cupy.cuda,
            "cupy.cuda.cufft": fake_cupy.cuda.cufft,
        }.items():
            monkeypatch.setitem(sys.modules, name, module)
    module = importlib.import_module("mmsign.operators.radar.range_cuda")
    monkeypatch.setattr(module, "CHUNK_BYTES", 100_000)
    return module


@pytest.mark.parametrize(
    "changes",
    [{}, {"lanes": 4, "bits": 14, "q_first": True}, {"samples": 100, "sample_rate_hz": 2e6, "loops": 61, "rx_mask": 1}],
)
@pytest.mark.parametrize("sub_signals", [4, 8])
def test_the_gpu_stage_agrees_with_the_cpus(cuda_module, changes, sub_signals):
    profile = replace(SMALL, **changes)
    frames = words(simulate(pen(0), profile, QUIET, 1).capture)[10:27]
    frames.reshape(-1)[7280:8008] = 0
    frames[3, 5, 9] = (1 << profile.bits - 1) - 1
    ours, theirs = (
        stage(range_plan(profile, FrontEndSettings(sub_signals=sub_signals)))(frames)
        for stage in (cuda_module.CudaRangeStage, CpuRangeStage)
    )
    assert np.allclose(to_host(ours.near), theirs.near, atol=0.02)
    assert (theirs.votes > 0).mean() > 0.3 and (theirs.votes == LOST).any()
    assert (ours.votes == theirs.votes).mean() > 0.995
    assert np.array_equal(ours.clipped, theirs.clipped) and ours.clipped.any()


@needs_gpu
def test_features_from_the_gpu_equal_the_cpus():
    profile = read_profile("reference")
    frames = words(simulate(pen(0), profile, Scene(), 1).capture)
    frames[20, 7:9] = frames[25] = 0
    ours, theirs = (extract(Capture.from_words(profile, frames), device) for device in ("cuda", "cpu"))
    assert np.abs(ours.time_velocity - theirs.time_velocity).max() < 1e-3 * theirs.time_velocity.max()
    assert np.abs(ours.track - theirs.track)[:, 0].max() < 1e-3
    assert resolve_device("auto") == "cuda"


@needs_gpu
@pytest.mark.parametrize("method", ["maml", "triplet", "aligned", "meta"])
def test_a_gradient_from_the_gpu_equals_the_cpus(method):
    import torch
    from support import pen_signers

    from mmsign.models.training.settings import Training

    torch.backends.cudnn.allow_tf32 = False
    ours, theirs = (
        Training(method).verifier_class.learner()(Training(method), "pen", {0: pen_signers(8)}, torch.device(name))
        for name in ("cuda", "cpu")
    )
    for step in range(2):
        first, second = (torch.cat([part.flatten().cpu() for part in one.gradient(step)[1]]) for one in (ours, theirs))
        assert (first - second).norm() < 0.02 * second.norm()


@pytest.mark.skipif(not why_no_gpu(), reason="there is a GPU")
def test_asking_for_a_missing_gpu_is_a_clear_error():
    assert resolve_device("auto") == "cpu"
    with refused("no_gpu", "--device cpu"):
        resolve_device("cuda")


def test_a_gpu_that_is_found_but_cannot_compute_is_passed_over(monkeypatch, caplog):
    def missing(*_):
        raise ImportError("libcufft.so.12: cannot open shared object file")

    cuda = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=lambda: 1))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda, ones=np.ones, fft=SimpleNamespace(fft=missing)))
    assert resolve_device("auto", why_no_gpu.__wrapped__) == "cpu" and "libcufft" in caplog.text
    with refused("no_gpu", "libcufft"):
        resolve_device("cuda", why_no_gpu.__wrapped__)
