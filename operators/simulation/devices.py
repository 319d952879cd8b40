"""Generated signatures as many devices would record them, so that what is learned carries to unseen ones."""

from dataclasses import replace
from functools import cache

import numpy as np

from mmsign.formats.errors import PoorSignature
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.radar.settings import read_profile
from mmsign.formats.recording import Recording
from mmsign.formats.signature import Sensor
from mmsign.operators.features import Features, Recipe, derive
from mmsign.operators.simulation.desk import with_rounded_times
from mmsign.operators.simulation.distributions import Normal, Random, Uniform
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.operators.simulation.signers import Generated, generated_set
from mmsign.operators.simulation.tablet import Tablet

COHORT_SEED = 900
DEVICE_STREAM = 77
OTHER_DESK_SHARE = 0.25
"""Of a signer's pen signatures are made on another tablet than their usual one."""
ROUNDED_SHARE, TICK_S = 0.1, 0.016
"""Of tablets have a clock with this tick."""
LOOPS, FILLS, RX_MASKS = (64, 64, 96), (0.97, 0.97, 0.97, 0.85, 0.6), (15, 15, 15, 15, 3)
HEIGHT_M, SIZES_M = Uniform(0.01, 0.03), (0.03, 0.15)
DISTANCE_M, SIDEWAYS_M, PEN_LENGTH_M = Uniform(0.22, 0.4), Normal(0, 0.01), Uniform(0.08, 0.17)
CROWDS = (0, 0, 1, 2)
NOISE_DB = Uniform(-22, -15)
"""Fewer samples average less noise away, so each starts with less."""


def short_chirps(loops: int, fill: float = 0.97) -> RadarProfile:
    """The reference profile's range bins, but only the first 32. The chirps take this share of the frame."""
    reference = read_profile("reference")
    idle_s = fill * reference.frame_period_s / loops - reference.ramp_s
    return replace(reference, samples=32, sample_rate_hz=reference.sample_rate_hz / 8, loops=loops, idle_s=idle_s)


def varied_recording(signature: Generated, sensor: Sensor, radar: RadarProfile | None = None) -> Recording:
    """Devices and scenes are drawn without regard to the label, so that only the motion tells a forgery."""
    random = signature.own_random(DEVICE_STREAM)
    if sensor == "radar":
        return _varied_capture(signature, random, radar)
    usual_desk = np.random.default_rng([signature.seed, signature.signer, DEVICE_STREAM])
    desk = random if random.random() < OTHER_DESK_SHARE else usual_desk
    trace = signature.trace(Tablet.drawn(desk))
    return with_rounded_times(trace, random, TICK_S) if desk.random() < ROUNDED_SHARE else trace


def _varied_capture(signature: Generated, random: Random, radar: RadarProfile | None) -> Recording:
    """Each is by another radar, unless one is given. Their chirps are short, which saves time and costs no accuracy."""
    profile = replace(
        short_chirps(int(random.choice(LOOPS)), random.choice(FILLS)), rx_mask=int(random.choice(RX_MASKS))
    )
    trace = signature.trace(Tablet(inertial=False))
    # A radar sees a signature's height, and generated ones are flatter than most real ones.
    size_m = np.clip(HEIGHT_M.draw(random) * np.ptp(trace.channels["x"]) / np.ptp(trace.channels["y"]), *SIZES_M)
    scene = Scene(
        float(size_m),
        DISTANCE_M.draw(random),
        SIDEWAYS_M.draw(random),
        PEN_LENGTH_M.draw(random),
        crowd=int(random.choice(CROWDS)),
        noise_db=Scene().noise_db if radar else NOISE_DB.draw(random),
    )
    return simulate(trace, radar or profile, scene, int(random.integers(2**62))).capture


def usable_features(
    signature: Generated, sensor: Sensor, recipe: Recipe | None = None, radar: RadarProfile | None = None
) -> Features | None:
    """None where the recording would get "sign again"."""
    try:
        return derive(varied_recording(signature, sensor, radar), recipe=recipe)[1]
    except PoorSignature:
        return None


@cache
def cohort(sensor: Sensor, size: int) -> list[Features]:
    """One signature each of generated strangers, so that a model file holds nobody's real one."""
    found = (usable_features(signature, sensor) for signature in generated_set(size, 1, 0, 0, COHORT_SEED))
    return [features for features in found if features]
