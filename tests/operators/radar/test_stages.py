from dataclasses import replace

import numpy as np
import pytest
from support import QUIET, SMALL, pen, radar, refused, words

from mmsign.operators import FrontEndSettings, decoded_frames, extract, stages
from mmsign.operators.simulation.scene import simulate


@pytest.mark.parametrize("sub_signals", [1, 2, 4, 8])
def test_each_stage_follows_from_the_one_before(sub_signals):
    frames = slice(14, 20)
    found = stages(radar(0), FrontEndSettings(sub_signals=sub_signals), frames)
    samples = decoded_frames(radar(0), frames)
    assert np.array_equal(samples, SMALL.decode(words(radar(0))[frames])) and list(samples.frame) == list(found.frame)
    window = np.hanning(SMALL.samples + 2)[1:-1]
    ranges = found["range"].values / SMALL.range_resolution_m / SMALL.samples
    for number in range(sub_signals):
        own = np.arange(number, SMALL.samples, sub_signals)
        expected = (samples.values * window / window.sum())[..., own] @ np.exp(-2j * np.pi * np.outer(own, ranges))
        ours = found.sub_spectra[:, number].transpose("frame", "loop", "channel", "range")
        assert np.allclose(ours, expected, atol=0.01)
    assert np.allclose(found.sub_spectra.sum("sub_signal"), found.spectra, atol=0.01)
    assert float(found.votes.median()) == pytest.approx(0.3, abs=0.05) == found.attrs["hand_range_m"]
    assert all("units" in array.attrs for array in found.data_vars.values())


def test_the_last_stages_are_what_extract_gives():
    found, radar_features = stages(radar(0)), extract(radar(0))
    assert np.array_equal(found["map"], radar_features.time_velocity)
    assert np.array_equal(found.track, radar_features.track[:, 0])
    strongest = np.abs(found.range_doppler).sum(["frame", "channel", "velocity"]).sel(range=slice(0.1, 0.45)).idxmax()
    assert float(strongest) == pytest.approx(0.3, abs=0.05)


def test_the_reach_and_the_window_are_settings():
    near = simulate(pen(0), SMALL, replace(QUIET, distance_m=0.4), 0).capture
    assert extract(near).gated.hand_range_m == pytest.approx(0.4, abs=0.06)
    assert "within 0.2 m" in str(extract(near, settings=FrontEndSettings(reach_m=0.2)).problems[0])
    narrow, wide = (extract(near, settings=FrontEndSettings(window_half_bins=bins)).gated.windows for bins in (0, 3))
    assert np.median(np.diff(wide)) >= np.median(np.diff(narrow)) + 4
    with refused("bad_setting"):
        FrontEndSettings(sub_signals=3)
