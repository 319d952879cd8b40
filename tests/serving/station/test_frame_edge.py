from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from cheap_captures import first_strokes, tones
from support import SMALL, radar, refused, words

from mmsign.formats.radar.settings import read_profile
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.serving.station import frame_edge
from mmsign.serving.station.frame_edge import aligned

DEMO = read_profile("xwr6843")
FAST = replace(SMALL, loops=2, idle_s=1e-4, frame_period_s=0.005)
LONG_PAUSE = replace(SMALL, idle_s=1e-3)
PROFILES = {
    "demo": DEMO,
    "two transmitters": replace(DEMO, tx_masks=(1, 4), loops=64),
    "four": replace(DEMO, lanes=4),
    "two loops": FAST,
    "three loops": replace(FAST, loops=3),
}


@cache
def recorded(name):
    return words(simulate(first_strokes(), PROFILES[name], Scene(), 1).capture)


def stepping(steps):
    """Frames of one echo, whose phase takes these [frame, loop] steps."""
    return tones([6.6], steps.cumsum()[:, None]).reshape(*steps.shape, -1)


def joined_at(frames, word):
    """As a card frames it that began to count at this word."""
    rest = frames.ravel()[word:]
    return iter(rest[: len(rest) - len(rest) % frames[0].size].reshape(-1, 1, *frames.shape[1:]))


@pytest.mark.parametrize(
    ("name", "word"),
    [
        ("demo", 1024),
        ("demo", 127 * 1024),
        ("demo", 50 * 1024 + 256),
        ("two transmitters", 9216),
        ("four", 9216),
        ("two loops", 256),
        ("three loops", 512),
    ],
)
def test_a_stream_that_began_in_mid_frame_is_cut_at_the_true_edge(name, word):
    frames = recorded(name)
    assert np.array_equal(np.concatenate(list(aligned(joined_at(frames, word), PROFILES[name]))), frames[1:-1])


def test_a_stream_that_began_at_the_edge_is_left_alone_even_if_each_frame_loses_its_end():
    frames = recorded("demo").copy()
    assert np.array_equal(np.concatenate(list(aligned(joined_at(frames, 0), DEMO))), frames)
    frames.reshape(len(frames), -1)[:, -30 * 728 :] = 0
    assert np.array_equal(np.concatenate(list(aligned(joined_at(frames, 0), DEMO))), frames)


def test_a_step_too_faint_for_one_frame_is_found_in_the_sum_of_several():
    steps = np.random.default_rng(0).uniform(0.09, 0.11, (12, SMALL.loops))
    steps[:, 0] = 0.15
    frames = stepping(steps)
    assert np.array_equal(np.concatenate(list(aligned(joined_at(frames, 5184), SMALL))), frames[1:-1])


def test_a_jolt_is_not_taken_for_the_edge():
    steps = np.full((10, SMALL.loops), 0.1)
    steps[4, 20] = 2
    frames = stepping(steps)
    assert np.array_equal(np.concatenate(list(aligned(joined_at(frames, 0), SMALL))), frames)


@pytest.mark.parametrize("faded", [0, 3])
def test_a_receiver_whose_echo_has_faded_does_not_move_the_edge(faded):
    steps = np.full((16, SMALL.loops), 0.1)
    steps[:, 0] = 0.5
    frames = stepping(steps)
    frames.reshape(*steps.shape, SMALL.receivers, -1)[:, :, faded] //= 50
    assert np.array_equal(np.concatenate(list(aligned(joined_at(frames, 0), LONG_PAUSE))), frames)
    with refused("mid_frame", "in doubt"):
        list(aligned(joined_at(frames, 20 * SMALL.loop_words), LONG_PAUSE))


def test_an_edge_that_shows_late_is_taken_during_rest_and_refused_within_a_signature(monkeypatch):
    """Frames that were passed on have the receivers in another order than those that are cut anew."""
    frames, word = words(radar(0)), 20 * SMALL.loop_words + 64
    rested = np.concatenate([np.tile(frames[:1, :1], (50, SMALL.loops, 1)), frames])
    assert np.array_equal(np.concatenate(list(aligned(joined_at(rested, word), SMALL)))[1 - len(frames) :], frames[:-1])
    monkeypatch.setattr(frame_edge, "HELD_S", 0.2)
    with refused("mid_frame", "after the hand had begun"):
        list(aligned(joined_at(rested, word), SMALL))
    assert np.array_equal(np.concatenate(list(aligned(joined_at(rested, 0), SMALL))), rested)


def test_an_edge_that_is_elsewhere_but_cannot_be_placed_is_refused():
    steps = np.full((30, SMALL.loops), 0.1)
    steps[::2, 20] = steps[1::2, 21] = 0.5
    with refused("mid_frame", "in doubt"):
        list(aligned(joined_at(stepping(steps), 0), LONG_PAUSE))


def test_frames_in_which_nothing_moves_are_not_held_for_ever():
    still = iter(np.repeat(recorded("demo")[:1].mean(axis=1, keepdims=True).astype(np.int16), 128, 1)[[0] * 40, None])
    next(aligned(still, DEMO))
    assert len(list(still)) == 9


@pytest.mark.parametrize("packets", [1, 7, 100])
def test_a_stream_that_began_within_a_chirp_is_refused(packets):
    with refused("mid_chirp", "already running"):
        next(aligned(joined_at(recorded("demo"), packets * 728), DEMO))
