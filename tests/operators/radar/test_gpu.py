"""The front end on a GPU; without one, on a stand-in for CuPy."""

import importlib.resources
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import fake_cupy
import numpy as np
import pyarrow as pa
import pytest
from support import QUIET, SMALL, pen, radar, refused, words

from mmsign.formats import Capture, Labels, read_profile, write_capture
from mmsign.formats.errors import InputError
from mmsign.formats.stores.archive import Archive
from mmsign.formats.stores.columns import to_rows
from mmsign.formats.stores.dataset import write_manifest
from mmsign.operators import FrontEnd, FrontEndSettings, extract, extract_each
from mmsign.operators.device import resolve_device, to_host, why_no_gpu
from mmsign.operators.radar.assembly import assemble
from mmsign.operators.radar.range_cpu import CpuRangeStage
from mmsign.operators.radar.range_plan import LOST, range_plan
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.pipelines.front_end import ExtractFeatures, catalog_blocks
from mmsign.pipelines.ingest import ingest

pytestmark = pytest.mark.xdist_group("gpu")  # The kernels are then compiled once.
HAS_GPU = not why_no_gpu()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")
counted = pytest.mark.skipif(HAS_GPU, reason="only the stand-in counts")
SHORT = replace(SMALL, loops=4, frame_period_s=0.01, idle_s=12e-6)


@pytest.fixture
def cupy(monkeypatch):
    if not HAS_GPU:
        if not shutil.which("g++"):
            pytest.skip("there is neither a GPU nor g++")
        monkeypatch.setitem(sys.modules, "cupy", fake_cupy)
        why_no_gpu.cache_clear()
    yield importlib.import_module("cupy")
    why_no_gpu.cache_clear()


@cache
def varied(profile):
    """Captures of several lengths and widths, with every kind of loss, and one with no hand."""
    usual = words(simulate(pen(0), profile, QUIET, 1).capture)
    further = words(simulate(pen(1), profile, replace(QUIET, distance_m=0.39), 2).capture)
    holed = usual.copy()
    holed[0] = holed[20, 1:3] = holed[25] = holed[26, :1] = 0
    moved = np.concatenate([usual[: len(usual) // 2], further[len(further) // 2 :]])
    return [Capture.from_words(profile, frames) for frames in (usual, moved, usual[:3], holed)]


def assert_alike(ours, theirs):
    for name in ("profile", "first_bin", "lost_share", "clipped_share"):
        assert getattr(ours.gated, name) == getattr(theirs.gated, name)
    assert np.array_equal(ours.gated.windows, theirs.gated.windows) and ours.span == theirs.span
    assert ours.gated.hand_range_m == pytest.approx(theirs.gated.hand_range_m, abs=1e-3)
    assert np.allclose(ours.gated.samples, theirs.gated.samples, atol=0.05)
    assert np.abs(ours.time_velocity - theirs.time_velocity).max() < 1e-3 * theirs.time_velocity.max()
    assert np.allclose(ours.track, theirs.track, atol=1e-4)


def asked_of_the_gpu(work):
    work()  # Tables are sent at their first use.
    fake_cupy.counts.clear()
    work()
    return dict(fake_cupy.counts)


@pytest.mark.parametrize(
    ("changes", "sub_signals"),
    [
        ({}, 4),
        ({"lanes": 4, "bits": 14, "q_first": True}, 8),
        ({"samples": 100, "sample_rate_hz": 2e6, "loops": 61, "rx_mask": 1}, 2),
    ],
)
def test_the_gpu_stage_agrees_with_the_cpus(cupy, changes, sub_signals):
    from mmsign.operators.radar.range_cuda import CudaRangeStage

    profile = replace(SMALL, **changes)
    frames = words(simulate(pen(0), profile, QUIET, 1).capture)[10:27]
    frames.reshape(-1)[7280:8008] = 0
    frames[3, 5, 9 if profile.receivers > 1 else 1] = (1 << profile.bits - 1) - 1
    plan = range_plan(profile, FrontEndSettings(sub_signals=sub_signals))
    ours, theirs = CudaRangeStage(plan)(cupy.asarray(frames)), CpuRangeStage(plan)(frames)
    assert np.allclose(to_host(ours.near), theirs.near, atol=0.02)
    assert (theirs.votes > 0).mean() > 0.3 and (theirs.votes == LOST).any()
    assert (to_host(ours.votes) == theirs.votes).mean() > 0.995
    assert np.array_equal(to_host(ours.clipped), theirs.clipped) and theirs.clipped.any()


def test_each_capture_of_a_batch_gets_what_the_cpu_gives_it(cupy):
    captures = [*varied(SMALL), *varied(SHORT), radar(0)]
    expected = [extract(capture) for capture in captures]
    for own in (expected[:4], expected[4:8]):
        assert len({one.gated.samples.shape[2] for one in own}) > 1 and not own[0].problems
        assert own[2].gated.hand_range_m is None and own[3].gated.lost_share > 0
    for ours, theirs in zip(extract_each(captures, "cuda"), expected, strict=True):
        assert_alike(ours, theirs)


@pytest.mark.parametrize("profile", [SMALL, SHORT], ids=["long frames", "short frames"])
def test_a_capture_larger_than_a_batch_goes_in_parts_and_so_does_a_stream(cupy, monkeypatch, profile):
    capture = varied(profile)[1]
    monkeypatch.setattr("mmsign.operators.radar.gpu_batches.part_frames", lambda plan: 8 * plan.joined_frames)
    in_sevens = replace(capture, blocks=lambda _: capture.blocks(7))
    assert_alike(extract(in_sevens, "cuda"), extract(capture))
    front_end = FrontEnd(profile, "cuda")
    blocks = [block for frames in capture.blocks(13) for block in front_end.push(frames)]
    assert_alike(extract(assemble(front_end.plan, blocks)), extract(capture))


@counted
@pytest.mark.parametrize(("profile", "launches"), [(SMALL, 60), (SHORT, 100)], ids=["long frames", "short frames"])
def test_a_batch_waits_once_and_asks_as_much_whatever_its_size(cupy, profile, launches):
    usual = varied(profile)[0]
    longer = Capture.from_words(profile, np.tile(words(usual), (3, 1, 1)))
    one, long, many = (
        asked_of_the_gpu(lambda captures=captures: list(extract_each(captures, "cuda")))
        for captures in ([usual], [longer], [*varied(profile), longer])
    )
    assert one["waits"] == 1 and one["copies"] <= 12 and one["launches"] <= launches
    assert all(one[name] == long[name] == many[name] for name in ("launches", "copies", "waits"))


@counted
def test_the_next_batch_is_queued_before_one_is_waited_for(cupy, monkeypatch):
    monkeypatch.setattr("mmsign.operators.radar.gpu_batches.part_frames", lambda _: 2 * radar(0).frames)
    each = asked_of_the_gpu(lambda: extract(radar(0), "cuda"))
    fake_cupy.counts.clear()
    results = extract_each([radar(0)] * 6, "cuda")
    next(results)
    assert (fake_cupy.counts["launches"], fake_cupy.counts["waits"]) == (2 * each["launches"], 1)
    assert len(list(results)) == 5 and fake_cupy.counts["waits"] == 3


@counted
@pytest.mark.parametrize("profile", [SMALL, SHORT], ids=["long frames", "short frames"])
def test_no_array_outgrows_a_batch_though_short_chirps_swell(cupy, monkeypatch, profile):
    from mmsign.operators.radar import gpu_batches

    captures, sizes, allocate = [varied(profile)[0]] * 6, [], fake_cupy._rubbish
    monkeypatch.setattr(gpu_batches, "BATCH_BYTES", 6 * words(captures[0]).nbytes)
    monkeypatch.setattr(fake_cupy, "_rubbish", lambda *shape: sizes.append((made := allocate(*shape)).nbytes) or made)
    assert len(list(extract_each(captures, "cuda"))) == 6
    assert gpu_batches.BATCH_BYTES / 4 < max(sizes) <= gpu_batches.BATCH_BYTES


@counted
def test_a_batch_waits_for_the_callers_stream_and_is_waited_for_if_it_fails(cupy, monkeypatch):
    assert "waits for" not in str(asked_of_the_gpu(lambda: extract(radar(0), "cuda")))
    own = cupy.cuda.Stream()
    with own:
        assert asked_of_the_gpu(lambda: extract(radar(0), "cuda"))["waits for", own] == 1
    fake_cupy.counts.clear()
    monkeypatch.setattr("mmsign.operators.radar.gpu_batches.measure_phases", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        extract(radar(0), "cuda")
    assert fake_cupy.counts["waits"] == 1


@counted
def test_words_that_the_gpu_can_reach_are_not_staged(cupy, monkeypatch):
    from mmsign.operators.cuda import transfers

    pinned = transfers.pinned_empty(words(radar(0)).shape, np.int16)
    pinned[:] = words(radar(0))
    monkeypatch.delattr(transfers, "_staged")
    captures = [Capture.from_words(SMALL, frames) for frames in (pinned, cupy.asarray(pinned))]
    for found in extract_each(captures, "cuda"):
        assert_alike(found, extract(radar(0)))


def test_a_capture_that_cannot_be_read_spares_the_rest_of_its_batch(cupy):
    def damaged(_):
        yield words(radar(0))[:5]
        raise InputError("damaged", "a checksum fails")

    endless = replace(radar(0), frames=7000)
    found = list(extract_each([radar(1), replace(radar(0), blocks=damaged), radar(2), endless], "cuda"))
    assert (found[1].code, found[3].code) == ("damaged", "too_long")
    assert_alike(found[2], extract(radar(2)))
    with refused("damaged"):
        extract(replace(radar(0), blocks=damaged), "cuda")


@counted
def test_features_takes_a_shards_captures_as_one_batch_from_pinned_memory(cupy, tmp_path):
    (source := tmp_path / "set").mkdir()
    for number in range(3):
        write_capture(source / f"{number}.bin", radar(number))
    write_manifest(source, [Labels(f"{number}.bin", "ada", "genuine") for number in range(3)])
    ingest(source, tmp_path / "archive")
    rows = pa.concat_tables(catalog_blocks(archive := Archive(tmp_path / "archive"), archive.catalog()[0]))
    asked = asked_of_the_gpu(lambda: ExtractFeatures(device="cuda")(rows))
    assert asked["waits"] == 1 and asked["copies"] <= 12
    assert asked["bytes from pinned memory"] == sum(words(radar(number)).nbytes for number in range(3))
    for ours, theirs in zip(*(to_rows(ExtractFeatures(device=name)(rows)) for name in ("cuda", "cpu")), strict=True):
        assert np.allclose(ours["track"], theirs["track"], atol=1e-4)


@counted
@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
def test_the_kernels_compile_as_cuda(cupy, tmp_path):
    extract(varied(SHORT)[0], "cuda")
    prelude = (importlib.resources.files("mmsign.operators.cuda") / "prelude.cu").read_text()
    translated = [one for one in fake_cupy.sources if "void run(" in one]
    by_hand = [next(one for one in fake_cupy.sources if name in one) for name in ("void transform(", "void decompose(")]
    # One file, since nvcc takes a second to start.
    parts = [source.replace(prelude, "") for source in (*by_hand, *translated)]
    text = "".join(
        part.replace("void run(", f"void run{number}(").replace("call_", f"call{number}_")
        for number, part in enumerate(parts)
    )
    (tmp_path / "all.cu").write_text(prelude + text)
    subprocess.run(["nvcc", "-std=c++17", "-ptx", "all.cu"], cwd=tmp_path, check=True)
    assert (tmp_path / "all.ptx").read_text().count(".entry") >= 7 + len(translated) > 30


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


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_asking_for_a_missing_gpu_is_a_clear_error():
    assert resolve_device("auto") == "cpu"
    with refused("no_gpu", "--device cpu"):
        resolve_device("cuda")


def test_a_gpu_that_is_found_but_cannot_compute_is_passed_over(monkeypatch, caplog):
    def missing(*_):
        raise ImportError("libnvrtc.so.13: cannot open shared object file")

    cuda = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=lambda: 1))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda, ones=missing))
    assert resolve_device("auto", why_no_gpu.__wrapped__) == "cpu" and "libnvrtc" in caplog.text
    with refused("no_gpu", "libnvrtc"):
        resolve_device("cuda", why_no_gpu.__wrapped__)


def test_a_cupy_that_cannot_make_its_cache_is_passed_over(monkeypatch, tmp_path, caplog):
    (tmp_path / "cupy.py").write_text("import os; os.makedirs(__file__ + '/kernel_cache')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    assert resolve_device("auto", why_no_gpu.__wrapped__) == "cpu" and "CUPY_CACHE_DIR" in caplog.text


def test_a_gpu_that_computes_wrongly_is_passed_over(cupy, monkeypatch):
    from mmsign.operators.radar import gpu_batches, gpu_trial

    assert not why_no_gpu()
    monkeypatch.setattr(gpu_batches, "at_map_rate", lambda rows, _period: rows[:, ::-1])
    monkeypatch.setattr(gpu_trial, "gpu_agrees_with_cpu", gpu_trial.gpu_agrees_with_cpu.__wrapped__)
    with refused("no_gpu", "other features than the CPU"):
        resolve_device("cuda", why_no_gpu.__wrapped__)
