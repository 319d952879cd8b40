"""The default model's simulated accuracy with the shipped profiles at 77 and 60 GHz, and with short frames."""

from dataclasses import replace
from itertools import permutations

from benchmarks.radar import PROFILE
from benchmarks.radar_trials import RATES, questioned, rates, references
from benchmarks.timing import heading, row
from mmsign.formats import read_profile
from mmsign.operators.simulation.scene import Scene

SHIPPED = ("reference", "xwr1843", "xwr6843")
"""The xwr1642 has the xwr1843's chirps."""
SHORT_FRAMES = ((1, 100), (8, 100), (1, 200))
"""Chirps a frame, and frames a second."""
IDLE_S = 12e-6


def run(_scratch):
    heading("Shipped profiles", "enrolled with", "verified with", *RATES)
    for names in (*zip(SHIPPED, SHIPPED), *permutations(SHIPPED, 2)):
        enrolled, verified = map(read_profile, names)
        row(*names, *rates(references(enrolled, Scene()), questioned(verified, Scene())))
    heading("Short frames", "chirps", "frames a second", *RATES)
    for loops, rate_hz in SHORT_FRAMES:
        profile = replace(PROFILE, loops=loops, frame_period_s=1 / rate_hz, idle_s=IDLE_S)
        row(loops, rate_hz, *rates(references(profile), questioned(profile)))
