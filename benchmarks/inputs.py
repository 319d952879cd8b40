from dataclasses import replace
from functools import cache

import numpy as np

from mmsign.formats import Capture, PenTrace, read_profile
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.operators.simulation.signers import Generated
from mmsign.operators.simulation.tablet import Tablet

REFERENCE = read_profile("reference")


def shaped(samples, receivers, loops):
    """The reference profile's range bins and frame rate, in another shape."""
    rate, idle = 5e6 * samples / 256, 0.097 / loops - REFERENCE.ramp_s
    return replace(REFERENCE, samples=samples, sample_rate_hz=rate, rx_mask=2**receivers - 1, loops=loops, idle_s=idle)


@cache
def pen(number, seconds=None, label="genuine", advance=1):
    """One signer's signature; with `seconds`, cut to that length or lengthened by words, each `advance` widths on."""
    tablet = Tablet(inertial=False)
    trace = Generated(21, 0, label, number).trace(tablet)
    if seconds is None:
        return trace
    t, channels, words = trace.t, trace.channels, 1
    while t[-1] < seconds:
        word = Generated(21, words, label, number).trace(tablet)
        moved = word.channels | {"x": word.channels["x"] + words * advance * tablet.points_across}
        t, words = np.r_[t, t[-1] + 0.1 + word.t], words + 1
        channels = {name: np.r_[values, moved[name]] for name, values in channels.items()}
    return PenTrace(t[t < seconds], {name: values[t < seconds] for name, values in channels.items()})


def capture(number=0, frames=80, profile=REFERENCE):
    """80 frames of the reference profile are the reference capture."""
    seconds = frames * profile.frame_period_s
    # A long line of words, fitted into the scene's 4 cm, would be too flat for the radar to see.
    trace = pen(number, max(seconds - 2.5, 0.6), advance=1 if seconds < 10 else 0)
    words = np.concatenate(list(simulate(trace, profile, Scene(), number).capture.blocks(16)))
    return Capture.from_words(profile, words[np.minimum(np.arange(frames), len(words) - 1)])
