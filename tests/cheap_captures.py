"""Radar input that costs little to make."""

import numpy as np
from support import SMALL, pen

from mmsign.formats import PenTrace


def first_strokes():
    """Of a signature, for tests whose cost grows with its length."""
    return PenTrace(pen(0).t[:80], {name: values[:80] for name, values in pen(0).channels.items()})


def tones(range_bins, phases, counts=500):
    """[loop, word] of SMALL, with echoes of equal strength and no noise. The phases are [loop, echo]."""
    beats = np.exp(2j * np.pi * np.outer(range_bins, np.arange(SMALL.samples)) / SMALL.samples)
    echo, (i, q) = counts * (np.exp(1j * phases) @ beats)[:, None], SMALL.word_offsets()
    loops = np.zeros((len(phases), SMALL.loop_words), "<i2")
    loops[:, i], loops[:, q] = np.rint(echo.real), np.rint(echo.imag)
    return loops
