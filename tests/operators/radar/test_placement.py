import math
from dataclasses import replace

import numpy as np
import pytest
from support import QUIET, SMALL, pen, words

from mmsign.operators.radar.placement import Placement, advice, locate_hand
from mmsign.operators.simulation.scene import simulate


def point(profile, range_m, bearing_deg, counts=300, speed=0.05):
    """A second of one echo. As in TI's demo, its phase rises by pi times the sine from each receiver to the next."""
    times = np.arange(10)[:, None] * profile.frame_period_s + np.arange(profile.loops) * profile.loop_s
    ranges = (range_m + speed / 20 * np.sin(20 * times))[..., None, None]
    receivers = np.flatnonzero(profile.rx_mask >> np.arange(4) & 1)[:, None]
    turns = ranges / profile.range_resolution_m * (np.arange(profile.samples) / profile.samples - 0.5)
    turns = turns + 2 * ranges / profile.wavelength_m + receivers * math.sin(math.radians(bearing_deg)) / 2
    echo, frames = counts * np.exp(2j * np.pi * turns), np.zeros((*times.shape, profile.loop_words))
    for offsets, part in zip(profile.word_offsets(), (echo.real, echo.imag)):
        frames[..., offsets] = part + np.random.default_rng(0).normal(0, 3, part.shape)
    return frames.round().astype(np.int16)


@pytest.mark.parametrize("rx_mask", [15, 3, 12])
@pytest.mark.parametrize(("range_m", "bearing_deg"), [(0.3, 0), (0.22, -35), (0.41, 20)])
def test_an_echo_is_found_where_it_is(rx_mask, range_m, bearing_deg):
    profile = replace(SMALL, rx_mask=rx_mask)
    found = locate_hand(point(profile, range_m, bearing_deg), profile)
    assert found.range_m == pytest.approx(range_m, abs=0.005)
    assert found.bearing_deg == pytest.approx(bearing_deg, abs=0.5)
    assert found.strength_db == pytest.approx(20 * math.log10(300 / 32768), abs=3)


@pytest.mark.parametrize("rx_mask", [1, 9])
def test_there_is_no_bearing_without_neighbouring_receivers(rx_mask):
    profile = replace(SMALL, rx_mask=rx_mask)
    found = locate_hand(point(profile, 0.3, 30), profile)
    assert (found.bearing_deg, advice(found)) == (None, None)


def test_a_still_scene_has_no_hand():
    frames = point(SMALL, 0.3, 0, speed=0)
    assert locate_hand(frames, SMALL) is locate_hand(0 * frames, SMALL) is locate_hand(frames[:0], SMALL) is None


def test_a_second_of_writing_places_the_hand():
    simulation = simulate(pen(0), SMALL, replace(QUIET, sideways_m=0.15), 1)
    first = round(simulation.start_s / SMALL.frame_period_s)
    found = locate_hand(words(simulation.capture)[first : first + 10], SMALL)
    assert (found.left_m, found.ahead_m) == pytest.approx((0.15, 0.3), abs=0.04)


@pytest.mark.parametrize(
    ("range_m", "bearing_deg", "expected"),
    [
        (0.32, 5, None),
        (0.32, -19, "move about 10 cm left"),
        (0.34, 27, "move about 15 cm right"),
        (0.15, 0, "move about 15 cm farther from the radar"),
        (0.55, 21, "move about 20 cm right and 20 cm nearer to the radar"),
    ],
)
def test_the_advice_is_from_the_signers_side(range_m, bearing_deg, expected):
    assert advice(Placement(range_m, bearing_deg, -40)) == expected
