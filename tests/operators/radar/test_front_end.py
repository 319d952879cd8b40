import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support import QUIET, SMALL, pen, radar, refused, words

from mmsign.formats import Capture, read_profile
from mmsign.operators import FrontEnd, extract
from mmsign.operators.pen.track import pen_track
from mmsign.operators.radar.assembly import assemble
from mmsign.operators.radar.range_cpu import CpuRangeStage
from mmsign.operators.radar.range_plan import range_plan
from mmsign.operators.radar.segmenter import Segmenter
from mmsign.operators.simulation.scene import Scene, simulate

REFERENCE = read_profile("reference")
ODD = replace(REFERENCE, samples=100, sample_rate_hz=2e6, loops=77, idle_s=1.2e-3, rx_mask=3)


def targets(profile, *paths, frames=4, strength=300):
    """Point targets, each a function from time to range."""
    t = np.arange(frames)[:, None] * profile.frame_period_s + np.arange(profile.loops) * profile.loop_s
    fast = np.arange(profile.samples) / profile.samples - 0.5
    ranges = [path(t)[..., None, None] for path in paths]
    z = sum(np.exp(2j * np.pi * (r / profile.range_resolution_m * fast + 2 * r / profile.wavelength_m)) for r in ranges)
    z = np.broadcast_to(strength * z, (*t.shape, profile.channels, profile.samples))
    packed = np.zeros((*t.shape, profile.loop_words))
    for offsets, part in zip(profile.word_offsets(), (z.real, z.imag)):
        packed[..., offsets] = part + np.random.default_rng(0).normal(0, 3, part.shape)
    return Capture.from_words(profile, packed.clip(-32768, 32767).round().astype(np.int16))


@pytest.mark.parametrize("profile", [REFERENCE, ODD, read_profile("demo-firmware"), read_profile("xwr6843")])
@pytest.mark.parametrize("velocity", [0.1, -0.2])
def test_a_target_lands_at_its_range_and_velocity(profile, velocity):
    found = extract(targets(profile, lambda t: 0.3 + velocity * (t - 0.2), lambda t: 0.5 + 0 * t))
    assert found.gated.hand_range_m == pytest.approx(0.3, abs=0.04)
    assert found.velocities_m_per_s[found.time_velocity.argmax(axis=1)] == pytest.approx(velocity, abs=0.011)
    assert np.median(found.track[:, 0]) == pytest.approx(velocity, rel=0.05)


def test_a_passer_by_that_sub_signals_fold_forward_is_not_the_hand():
    span_m = REFERENCE.range_resolution_m * REFERENCE.samples / 4
    found = extract(targets(REFERENCE, lambda t: 0.36 + 0.08 * t, lambda t: span_m + 0.13 + 0.2 * t))
    assert found.gated.hand_range_m == pytest.approx(0.38, abs=0.04)


def test_the_map_equals_the_papers_equations_in_float64():
    capture = targets(REFERENCE, lambda t: 0.3 + 0.002 * np.sin(25 * t), lambda t: 0.34 + 0 * t)
    found, profile, parts = extract(capture), capture.profile, 4
    window = np.hanning(profile.samples + 2)[1:-1]
    for frame, row, kept in zip(words(capture), found.time_velocity, found.gated.windows + found.gated.first_bin):
        signal = profile.decode(frame).astype(np.complex128) * window / window.sum()
        signal -= signal.mean(axis=0)
        powers = [(np.abs(np.fft.fft(signal[..., i::parts])) ** 2).sum(axis=1) for i in range(parts)]
        # One mover, so each sub-signal's first peak is its highest.
        votes = [np.bincount(peaks).argmax() for peaks in np.argmax(powers, axis=2).T]
        assert kept[0] <= np.median(votes) - 1 and np.median(votes) + 1 <= kept[1] and np.ptp(kept) <= 4
        bins = np.arange(kept[0], kept[1] + 1)
        turns = 4 * np.pi * found.velocities_m_per_s * profile.loop_s / profile.wavelength_m
        doppler = np.einsum(
            "lcb,lv->vcb", np.fft.fft(signal)[..., bins], np.exp(-1j * np.outer(np.arange(profile.loops), turns))
        )
        expected = (np.abs(doppler).mean(axis=1) * bins).sum(axis=1) * profile.range_resolution_m**2 / profile.loops
        assert np.abs(row - expected).max() < 1e-4 * expected.max()


@pytest.mark.parametrize(
    "profile", [ODD, replace(SMALL, lanes=4, tx_masks=(1, 2), idle_s=6e-4), replace(SMALL, is_complex=False)]
)
def test_the_pruned_transform_equals_a_whole_one(profile):
    plan = range_plan(profile)
    frames = np.random.default_rng(0).integers(-2000, 2000, (2, profile.loops, profile.loop_words), np.int16)
    expected = np.fft.fft(profile.decode(frames) * plan.weights[0, : profile.samples], plan.fft_size)[..., : plan.bins]
    assert np.allclose(CpuRangeStage(plan)(frames).near, expected.transpose(0, 2, 3, 1), atol=0.01)


def test_the_track_follows_the_pen_in_the_full_scene():
    simulation = simulate(pen(0), REFERENCE, Scene(), 1)
    found, truth = extract(simulation.capture), -np.gradient(pen_track(pen(0))[:, 1])
    start = round(simulation.start_s * 100)
    assert np.corrcoef(found.track[start : start + len(truth), 0], truth)[0, 1] > 0.95
    assert (found.start_s, found.end_s) == pytest.approx((simulation.start_s, simulation.end_s), abs=0.15)


def test_60_ghz_turns_the_phase_more_slowly_and_gives_the_same_track():
    at_79, at_62 = (replace(SMALL, start_hz=start_hz) for start_hz in (77e9, 60e9))
    assert (at_79.wavelength_m, at_62.wavelength_m) == pytest.approx((3.79e-3, 4.83e-3), abs=1e-5)
    usual, sixty = (words(simulate(pen(0), profile, QUIET, 1).capture) for profile in (at_79, at_62))
    expected, right, misread = (
        extract(Capture.from_words(*both)).track[:, 0] for both in ((at_79, usual), (at_62, sixty), (at_79, sixty))
    )
    assert right @ expected / (expected @ expected) == pytest.approx(1, abs=0.07)
    assert misread @ right / (right @ right) == pytest.approx(62 / 79, abs=0.01)


def test_streaming_gives_what_a_whole_file_does():
    front_end = FrontEnd(SMALL)
    streamed = assemble(front_end.plan, [block for frame in radar(0).blocks(1) for block in front_end.push(frame)])
    assert np.array_equal(extract(streamed).time_velocity, extract(radar(0)).time_velocity)


def test_a_stream_is_cut_into_its_signatures_in_bounded_memory():
    rest = np.repeat(words(radar(0))[:1], 200, axis=0)
    stream = np.concatenate([rest, words(radar(0)), rest, words(radar(1)), rest])[:, None]
    segmenter = Segmenter(SMALL)
    segments = [segment for frame in stream if (segment := segmenter.push(frame))]
    assert [extract(one.gated).span.stop - extract(one.gated).span.start for one in segments] == pytest.approx(
        [len(pen_track(pen(number))) for number in range(2)], abs=25
    )
    tracemalloc.start()
    assert not any(segmenter.push(frame[None]) for frame in rest)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 20 * SMALL.frame_bytes


@pytest.mark.parametrize(
    ("code", "capture"),
    [
        ("no_hand", lambda: targets(SMALL, lambda t: 0.3 + 0 * t)),
        ("no_hand", lambda: targets(SMALL, lambda t: 0.65 + 0.005 * np.sin(1.5 * t), frames=30)),
        ("clipped", lambda: targets(SMALL, lambda t: 0.3 + 0.1 * t, strength=50_000)),
        ("too_short", lambda: targets(SMALL, lambda t: 0.3 + 0.1 * t.clip(0.5, 0.62), frames=12)),
        ("packets_lost", lambda: Capture.from_words(SMALL, words(radar(0)) * (np.arange(64) % 3 > 0)[:, None])),
    ],
)
def test_a_poor_capture_says_why(code, capture):
    assert extract(capture()).problems[0].code == code


@pytest.mark.parametrize("more", [-1, 1])
def test_a_capture_that_miscounts_its_frames_is_refused(more):
    with refused("no_whole_frame", "was to give"):
        extract(replace(radar(0), frames=radar(0).frames + more))


def test_the_scene_is_drawn_anew_for_each_signature():
    first, second = (words(simulate(pen(0), SMALL, QUIET, seed).capture)[0].ravel() for seed in (1, 2))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.5


def test_streams_that_share_threads_do_not_share_buffers():
    captures = [list(radar(number).blocks(1)) for number in range(2)]
    front_ends = [FrontEnd(SMALL) for _ in captures]

    def gated(front_end, frames):
        return np.concatenate([block.samples for frame in frames * 5 for block in front_end.push(frame)])

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(gated, front_ends, captures))
    assert all(np.array_equal(got, gated(FrontEnd(SMALL), frames)) for got, frames in zip(together, captures))


@pytest.mark.parametrize("cut", ["start", "end"])
def test_part_of_a_signature_is_not_passed_on(cut):
    frames, segmenter = words(radar(0)), Segmenter(SMALL)
    middle = len(frames) // 2
    stream = frames[middle:] if cut == "start" else np.concatenate([frames[:middle], 0 * frames])
    with refused("incomplete"):
        next(filter(None, [*map(segmenter.push, stream[:, None]), segmenter.finish()])).whole()
