from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from empty_scenes import KINDS, breathing, empty_scene, fan, passer_by, rattle, reflectors, tone, vibration, visitor
from signing import enrol, verify
from support import QUIET, SMALL, pen, radar, refused, words

from mmsign.formats import Capture, PenTrace, read_dataset, read_recording
from mmsign.formats.signature import parse_signature, signature_bytes
from mmsign.operators import derive, extract
from mmsign.operators.radar.writing import measure_strokes, why_not_writing
from mmsign.operators.simulation.devices import short_chirps
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.serving.service.service import VerificationService
from mmsign.serving.store.store import Store, StoreConfig

CAUSES = {
    reflectors: "jitter",
    tone: "one way",
    fan: "repeats",
    vibration: "repeats",
    rattle: "jitter",
    breathing: "breathing",
    passer_by: "passing body",
    visitor: "passing body",
}


@cache
def moving(kind, count=3):
    """Captures of this kind in which the gate does find something that moves for long enough."""
    captures = (empty_scene(kind, SMALL, Scene(noise_db=-20, phase_noise_rad=0.03), seed, 3) for seed in range(60))
    found = (capture for capture in captures if extract(capture).end_s - extract(capture).start_s > 0.3)
    return [next(found) for _ in range(count)]


def test_strokes_of_a_sine_have_their_closed_form():
    velocity = np.r_[np.full(50, 1e-4), 0.1 * np.sin(2 * np.pi * 2 * np.arange(200) / 100)].astype(np.float32)
    strokes = measure_strokes(velocity, slice(50, 250))
    assert strokes.longest_m == pytest.approx(0.1 / (2 * np.pi), rel=0.01)
    assert (strokes.count, strokes.return_share, strokes.repetition) == pytest.approx((8, 0.5, 0.75), rel=0.02)
    assert strokes.duration_s == pytest.approx(0.25 * 8 / np.pi**2, rel=0.1)
    assert strokes.rest_speed == pytest.approx(1e-4 / (0.1 / np.sqrt(2)), rel=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_a_scene_with_no_writing_is_no_signature_whether_raw_or_kept(kind):
    for capture in moving(kind):
        for recording in (capture, parse_signature(signature_bytes(extract(capture).gated))):
            with refused("no_hand", "no hand is writing"):
                derive(recording)
    assert any(CAUSES[kind] in str(extract(capture).problems[0]) for capture in moving(kind))


def test_no_such_scene_enrols_or_is_judged(home):
    enrol(service := VerificationService(Store(StoreConfig(home, ""))), *map(radar, range(5)))
    for kind in KINDS:
        assert verify(service, moving(kind)[0]).reason == "sign_again"
        with refused("no_hand"):
            enrol(service, *moving(kind), name="B")


def test_a_vibration_that_starts_and_stops_is_not_writing():
    rest = np.random.default_rng(0).normal(0, 1e-4, 60)
    velocity = np.r_[rest, 0.05 * np.sin(2 * np.pi * 5 * np.arange(300) / 100), rest].astype(np.float32)
    assert "repeats" in why_not_writing(velocity, slice(60, 360), 0)


def retimed(trace, t):
    return PenTrace(t, trace.channels)


@pytest.mark.parametrize(
    ("trace", "profile", "scene"),
    [
        (retimed(pen(0, label="skilled"), 2 * pen(0, label="skilled").t), SMALL, QUIET),
        (retimed(pen(1), pen(1).t + 6 * (pen(1).t > np.median(pen(1).t))), SMALL, QUIET),
        (PenTrace(pen(2).t[:60], {name: values[:60] for name, values in pen(2).channels.items()}), SMALL, QUIET),
        (pen(0, signer=1), SMALL, replace(QUIET, size_m=0.02)),
        (pen(0, signer=2), SMALL, replace(QUIET, size_m=0.15)),
        (pen(0, signer=3), short_chirps(64, fill=0.3), QUIET),
        (pen(0, signer=4), SMALL, Scene(noise_db=0, crowd=10)),
    ],
    ids=["slow forger", "long pause", "short", "small", "large", "gaps", "noise and crowd"],
)
def test_unusual_writing_is_writing(trace, profile, scene):
    assert not extract(simulate(trace, profile, scene, 0).capture).problems


def test_a_signature_cut_out_closely_is_writing():
    whole = extract(radar(0))
    frames = words(radar(0))[whole.span.start // 10 + 1 : whole.span.stop // 10]
    assert not extract(Capture.from_words(SMALL, frames)).problems


def test_real_pen_motion_is_writing(outside_data):
    entries = [entry for entry in read_dataset(outside_data / "svc2004") if entry.labels.signer.startswith("Task1")]
    scene = Scene(noise_db=-15)
    for seed, entry in enumerate(entries[::41]):
        assert not extract(simulate(entry.read(), SMALL, scene, seed).capture).problems, entry.labels.name


def test_the_reported_tone_is_no_hand_and_its_control_is_one(outside_data):
    with refused("no_hand", "one way"):
        derive(read_recording(outside_data / "reports/radar/steady_tone_no_hand.bin"))
    derive(read_recording(outside_data / "reports/radar/control_reads_right.bin"))
