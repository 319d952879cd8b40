"""Loads the front end's kernels, compiling what is new. It needs only what a capture PC has."""

from dataclasses import replace

import numpy as np

from mmsign.formats.radar.capture import Capture
from mmsign.operators.features import derive
from mmsign.operators.radar.front_end import extract
from mmsign.operators.radar.overview import overview
from mmsign.operators.simulation.devices import short_chirps, varied_recording
from mmsign.operators.simulation.signers import Generated


def warm_up_front_end() -> None:
    derive(varied_recording(Generated(0, 0, "genuine", 0), "radar"))
    short_frames = replace(short_chirps(64), loops=4, frame_period_s=0.01)
    noise = np.random.default_rng(0).integers(-99, 99, (100, short_frames.loops, short_frames.loop_words), np.int16)
    noise[0] = 0  # As if it were lost.
    extract(capture := Capture.from_words(short_frames, noise))
    overview(capture)
