"""Loads the front end's kernels, compiling what is new. It needs only what a capture PC has, and so no simulator."""

from dataclasses import replace

import numpy as np

from mmsign.formats.radar.capture import Capture
from mmsign.formats.radar.settings import read_profile
from mmsign.operators.radar.front_end import extract
from mmsign.operators.radar.overview import overview


def warm_up_front_end() -> None:
    usual = read_profile("reference")
    for profile, frames in ((usual, 3), (replace(usual, loops=4, frame_period_s=0.01), 100)):
        noise = np.random.default_rng(0).integers(-99, 99, (frames, profile.loops, profile.loop_words), np.int16)
        noise[0] = 0  # As if it were lost.
        gated = extract(capture := Capture.from_words(profile, noise)).gated
        extract(replace(gated, hand_range_m=0.3))  # Noise shows no hand, and so gets no track.
    overview(capture)
