from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support import pen, refused, words

from mmsign.formats import read_capture
from mmsign.formats.radar.settings import read_profile
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.serving.station.frame_edge import aligned, begins_within_chirp

DEMO = read_profile("xwr6843")
PROFILES = {"demo": DEMO, "two transmitters": replace(DEMO, tx_masks=(1, 4), loops=64), "four": replace(DEMO, lanes=4)}


@cache
def recorded(name):
    return words(simulate(pen(0), PROFILES[name], Scene(), 1).capture)


def joined_at(frames, word):
    """As a card frames it that began to count at this word."""
    rest = frames.ravel()[word:]
    return iter(rest[: len(rest) - len(rest) % frames[0].size].reshape(-1, 1, *frames.shape[1:]))


@pytest.mark.parametrize(
    ("name", "word"),
    [("demo", 1024), ("demo", 127 * 1024), ("demo", 50 * 1024 + 256), ("two transmitters", 9216), ("four", 9216)],
)
def test_a_stream_that_began_in_mid_frame_is_cut_at_the_true_edge(name, word):
    frames = recorded(name)
    assert np.array_equal(np.concatenate(list(aligned(joined_at(frames, word), PROFILES[name]))), frames[1:-1])


def test_a_stream_that_began_at_the_edge_is_left_alone_even_if_each_frame_loses_its_end():
    frames = recorded("demo").copy()
    assert np.array_equal(np.concatenate(list(aligned(joined_at(frames, 0), DEMO))), frames)
    frames.reshape(len(frames), -1)[:, -30 * 728 :] = 0
    assert np.array_equal(np.concatenate(list(aligned(joined_at(frames, 0), DEMO))), frames)


def test_frames_in_which_nothing_moves_are_not_held_for_ever():
    still = iter(np.repeat(recorded("demo")[:1].mean(axis=1, keepdims=True).astype(np.int16), 128, 1)[[0] * 40, None])
    next(aligned(still, DEMO))
    assert len(list(still)) == 19


@pytest.mark.parametrize("packets", [1, 7, 100])
def test_a_stream_that_began_within_a_chirp_is_refused(packets):
    with refused("mid_chirp", "already running"):
        next(aligned(joined_at(recorded("demo"), packets * 728), DEMO))


@pytest.mark.parametrize("name", ["udp/test_one_frame.pcap", "openradar/movers.bin"])
def test_real_chirps_show_where_they_begin(outside_data, name):
    capture = read_capture(outside_data / "radar" / name)
    (frame,) = words(capture)
    assert not begins_within_chirp(frame, capture.profile)
    for word in (40, 101, 728):
        assert begins_within_chirp(np.roll(frame, word), capture.profile)
