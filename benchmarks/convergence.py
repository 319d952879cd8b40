"""The triplet network on Ray Train, on a generated set as large as its paper's 10,622 signatures."""

import time

from benchmarks.timing import heading, row
from mmsign.models.training.settings import Training
from mmsign.operators.device import resolve_device
from mmsign.operators.simulation.signers import generated_set
from mmsign.pipelines.runtime.cluster import ray_running
from mmsign.pipelines.samples import Samples
from mmsign.pipelines.simulate import Recorder, motions, simulate_features
from mmsign.pipelines.train import train

STEPS = 8000


def run(scratch):
    with ray_running():
        simulate_features(motions(generated_set(2125, 5, 0, 0, 31)), scratch / "features", Recorder("pen"))
        started = time.perf_counter()
        model = train(Samples(scratch / "features"), Training("triplet", STEPS), scratch)
        seconds = time.perf_counter() - started
    title = (
        f"Triplet network, 10,625 signatures, {resolve_device('auto')}: {seconds:.0f} s with loading and calibration"
    )
    heading(title, "step", "loss", "validation EER, random forgeries")
    for point in model.training["curve"]:
        row(point["step"], f"{point['loss'] or float('nan'):.3f}", f"{point['validation_error']:.2%}")
