import numpy as np
import pytest
from support import pen

from mmsign.operators.pen.clock import evened_clock, mended_clock
from mmsign.operators.pen.track import PEN_TRACK, pen_track
from mmsign.operators.simulation import desk

TRUE, PATH = pen(0).t, np.c_[pen(0).channels["x"], pen(0).channels["y"]]


def test_rounded_and_jittered_times_come_back_to_the_devices_own_pace():
    for stamped in (np.round(TRUE / 0.016) * 0.016, TRUE + np.random.default_rng(0).uniform(0, 0.005, len(TRUE))):
        assert np.diff(evened_clock(mended_clock(stamped), PATH) - TRUE).std() < 0.001


def test_the_uneven_times_of_dropped_points_are_true_and_stay():
    kept = np.arange(len(TRUE)) % 5 != 2
    assert np.allclose(evened_clock(mended_clock(TRUE[kept]), PATH[kept]), TRUE[kept])


def test_lifts_that_a_resampler_drew_as_ink_are_lifts_again():
    resampled = desk.at_rate(pen(0), np.random.default_rng(0), 60, through_lifts=True)
    true, found = (1 - pen_track(trace)[:, PEN_TRACK["pen_down"]].mean() for trace in (pen(0), resampled))
    assert true > 0.05 and found == pytest.approx(true, abs=0.03)
