"""Frames of one or a few chirps at a high rate."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from empty_scenes import breathing, empty_scene, fan, passer_by, rattle, reflectors, tone
from support import QUIET, SMALL, pen, radar, refused, words

from mmsign.formats import Capture, PenTrace, read_capture
from mmsign.formats.signature import parse_signature, signature_bytes
from mmsign.models.model import installed_model
from mmsign.operators import FrontEnd, derive, extract, stages
from mmsign.operators.pen.track import pen_track
from mmsign.operators.radar.assembly import assemble
from mmsign.operators.radar.overview import overview
from mmsign.operators.radar.placement import locate_hand
from mmsign.operators.radar.range_cpu import CpuRangeStage
from mmsign.operators.radar.segmenter import Segmenter
from mmsign.operators.simulation.scene import simulate

T = np.arange(100) / 100
SCRAWL = PenTrace(T, {"x": 4 * T, "y": np.sin(np.pi * T) * (0.6 * np.sin(22 * T) + 0.25 * np.sin(37 * T))})
"""At its fastest, the phase turns by over a circle in 10 ms."""


def short(loops, rate_hz, idle_s=12e-6):
    return replace(SMALL, loops=loops, frame_period_s=1 / rate_hz, idle_s=idle_s)


@cache
def recorded(profile):
    simulation = simulate(SCRAWL, profile, QUIET, 3)
    return Capture.from_words(profile, words(simulation.capture)), simulation.start_s


def agreement(found, start_s):
    truth, start = -np.gradient(pen_track(SCRAWL)[:, 1]), round(start_s * 100)
    return np.corrcoef(found.track[start : start + len(truth), 0], truth)[0, 1]


@pytest.mark.parametrize(
    "profile",
    [
        *(short(loops, 100) for loops in (1, 2, 4, 8, 16)),
        short(2, 100, 4.8e-3),
        short(16, 100, 5.5e-4),
        short(3, 333),
        short(1, 2000),
        replace(short(1, 200), tx_masks=(1, 2, 4), start_hz=60e9),
    ],
    ids=lambda profile: f"{profile.loops} loops of {profile.loop_s:.5f} s in {profile.frame_period_s:.4f} s",
)
def test_the_track_follows_the_pen(profile):
    capture, start_s = recorded(profile)
    found = extract(capture)
    assert not found.problems and agreement(found, start_s) > 0.96
    assert found.gated.hand_range_m == pytest.approx(0.3, abs=0.04)
    assert (found.start_s, found.end_s) == pytest.approx((start_s, start_s + 1), abs=0.15)
    kept = extract(parse_signature(signature_bytes(found.gated)))
    assert np.allclose(kept.track[:, 0], found.track[:, 0], atol=1e-3)


def test_the_reported_capture_has_its_hand(outside_data):
    found = extract(read_capture(outside_data / "reports/radar/one_chirp_frames.bin"))
    assert not found.problems
    assert (found.gated.hand_range_m, found.start_s, found.end_s) == pytest.approx((0.3, 0.4, 1.6), abs=0.04)


def test_single_chirps_verify_against_ordinary_frames():
    references, model = [radar(number) for number in range(5)], installed_model("radar")
    genuine, forged = (simulate(one, short(1, 200), QUIET, 1).capture for one in (pen(6), pen(0, label="skilled")))
    assert model.verify(references, genuine).accepted and not model.verify(references, forged).accepted


def test_a_stream_is_gated_once_a_joined_frame_and_gives_what_the_file_does(monkeypatch):
    capture, calls, stage = recorded(short(1, 2000))[0], [], CpuRangeStage.__call__
    whole, front_end = extract(capture).gated, FrontEnd(capture.profile)
    monkeypatch.setattr(CpuRangeStage, "__call__", lambda *given: calls.append(1) or stage(*given))
    streamed = assemble(front_end.plan, [block for frames in capture.blocks(7) for block in front_end.push(frames)])
    assert np.allclose(streamed.samples, whole.samples, atol=0.01) and len(calls) == capture.frames // 200


def test_the_segmenter_counts_the_radars_own_frames():
    capture, start_s = recorded(short(4, 100))
    frames, segmenter = words(capture), Segmenter(capture.profile)
    rest = np.tile(frames[:20], (20, 1, 1))
    stream = np.concatenate([rest, frames, np.tile(frames[-20:], (20, 1, 1))])
    (segment,) = filter(None, map(segmenter.push, stream[:, None]))
    again = extract(Capture.from_words(capture.profile, stream[segment.frames.start : segment.frames.stop]))
    assert np.allclose(extract(segment.whole()).track[:, 0], again.track[:, 0], atol=0.01)
    assert agreement(again, start_s + (len(rest) - segment.frames.start) / 100) > 0.96


def test_lost_frames_are_counted_and_bridged():
    capture, start_s = recorded(short(3, 333))
    frames = words(capture).copy()
    frames[::25] = 0
    found = extract(Capture.from_words(capture.profile, frames))
    assert found.gated.lost_share == pytest.approx(0.04, abs=0.01) and agreement(found, start_s) > 0.95


def test_they_can_be_looked_into():
    capture, start_s = recorded(short(1, 100))
    assert overview(capture).strongest_mover[0] > 0.2
    assert stages(capture, frames=slice(3)).gated.shape == extract(capture).gated.samples.shape
    second = words(capture)[round(start_s * 100) :][:100]
    assert locate_hand(second, capture.profile).range_m == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("kind", [reflectors, tone, fan, rattle, breathing, passer_by])
def test_what_is_not_writing_is_no_hand(kind):
    with refused("no_hand"):
        derive(empty_scene(kind, short(1, 100), replace(QUIET, phase_noise_rad=0.03), 0, 3))


@pytest.mark.parametrize("frames", [1, 9, 25])
def test_a_moment_of_rest_is_no_hand(frames):
    capture = recorded(short(1, 100))[0]
    with refused("no_hand", "no moving hand"):
        derive(Capture.from_words(capture.profile, words(capture)[:frames]))


def test_a_stream_that_was_all_lost_says_so():
    capture = recorded(short(4, 100))[0]
    with refused("packets_lost"):
        derive(Capture.from_words(capture.profile, 0 * words(capture)))


def test_single_chirps_at_a_low_rate_are_named():
    with refused("no_hand", "80 frames a second"):
        derive(recorded(short(1, 30))[0])
