import numpy as np
from support import pen

from mmsign.operators.pen.clock import evened_clock, mended_clock

TRUE, PATH = pen(0).t, np.c_[pen(0).channels["x"], pen(0).channels["y"]]


def test_rounded_and_jittered_times_come_back_to_the_devices_own_pace():
    for stamped in (np.round(TRUE / 0.016) * 0.016, TRUE + np.random.default_rng(0).uniform(0, 0.005, len(TRUE))):
        assert np.diff(evened_clock(mended_clock(stamped), PATH) - TRUE).std() < 0.001


def test_the_uneven_times_of_dropped_points_are_true_and_stay():
    kept = np.arange(len(TRUE)) % 5 != 2
    assert np.allclose(evened_clock(mended_clock(TRUE[kept]), PATH[kept]), TRUE[kept])
