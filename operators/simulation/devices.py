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
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.operators.simulation.signers import Generated, generated_set
from mmsign.operators.simulation.tablet import Tablet

COHORT_SEED = 900


def short_chirps(loops: int, fill: float = 0.97) -> RadarProfile:
    """The reference profile's range bins, but only the first 32. The chirps take this share of the frame."""
    reference = read_profile("reference")
    idle_s = fill * reference.frame_period_s / loops - reference.ramp_s
    return replace(reference, samples=32, sample_rate_hz=reference.sample_rate_hz / 8, loops=loops, idle_s=idle_s)


def varied_recording(signature: Generated, sensor: Sensor, radar: RadarProfile | None = None) -> Recording:
    """Each signer has a device of their own, unless a `radar` is given.

    Their radars' chirps are short, which costs accuracy nothing and saves time.
    """
    random = np.random.default_rng([signature.seed, signature.signer, 77])
    if sensor == "pen":
        return signature.trace(Tablet.drawn(random))
    loops, fill = int(random.choice([64, 96, 128])), random.choice([0.97, 0.97, 0.85, 0.6])
    profile = replace(short_chirps(loops, fill), rx_mask=int(random.choice([15, 15, 15, 3])))
    trace = signature.trace(Tablet(inertial=False))
    # A radar sees a signature's height, and generated ones are flatter than most real ones.
    size_m = np.clip(
        random.uniform(0.012, 0.03) * np.ptp(trace.channels["x"]) / np.ptp(trace.channels["y"]), 0.03, 0.15
    )
    # Fewer samples average less noise away, so each starts with less.
    scene = Scene(float(size_m), random.uniform(0.22, 0.4), crowd=0, noise_db=random.uniform(-21, -13))
    seed = [signature.seed, signature.signer, len(signature.label), signature.number]
    if radar:
        profile, scene = radar, replace(scene, noise_db=Scene().noise_db)
    return simulate(trace, profile, scene, seed).capture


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
