from dataclasses import replace

import numpy as np
import pytest
from cheap_captures import tones
from support import SMALL, pen, words

from mmsign.formats import read_capture
from mmsign.formats.radar.chirp_edges import begins_within_chirp, chirp_words
from mmsign.operators.simulation.scene import Scene, simulate

PROFILES = {
    "four receivers": SMALL,
    "one receiver": replace(SMALL, rx_mask=1),
    "four lanes, two idle": replace(SMALL, lanes=4, rx_mask=3),
    "12 bits": replace(SMALL, bits=12),
}


@pytest.mark.parametrize("name", PROFILES)
def test_a_start_at_any_word_is_told_from_one_at_the_edge_in_short_loops_too(name):
    profile = PROFILES[name]
    for seed in range(4):
        (frame,) = next(simulate(pen(0), profile, Scene(), seed).capture.blocks(1))
        frame.view(np.uint16)[:] &= (1 << profile.bits) - 1
        assert not begins_within_chirp(profile, frame)
        for word in (2, chirp_words(profile) // 2, chirp_words(profile) // 4 + 1):
            assert begins_within_chirp(profile, np.roll(frame, -word))


def test_the_rounding_of_a_pure_tone_is_no_edge():
    for range_bin in np.arange(2, 14, 0.13):
        assert not begins_within_chirp(SMALL, tones([range_bin], np.zeros((SMALL.loops, 1)), counts=100))


@pytest.mark.parametrize("name", ["udp/test_one_frame.pcap", "openradar/movers.bin"])
def test_real_chirps_show_where_they_begin(outside_data, name):
    capture = read_capture(outside_data / "radar" / name)
    (frame,) = words(capture)
    assert not begins_within_chirp(capture.profile, frame)
    for word in (40, 101, 728):
        assert begins_within_chirp(capture.profile, np.roll(frame, word))
