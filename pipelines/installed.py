"""Builds the models that ship in the package, from generated signers only."""

from pathlib import Path

from mmsign.formats.signature import Sensor
from mmsign.models.methods import INSTALLED_METHODS
from mmsign.models.training.settings import Training
from mmsign.operators.simulation.signers import generated_set
from mmsign.pipelines.runtime.cluster import cores, ray_running
from mmsign.pipelines.runtime.progress import ProgressCallback, silent
from mmsign.pipelines.runtime.scratch import scratch_folder
from mmsign.pipelines.samples import Samples
from mmsign.pipelines.simulate import Recorder, motions, simulate_features
from mmsign.pipelines.train import train

SEED = 500
COUNTS: dict[Sensor, tuple[int, int, int, int]] = {"pen": (480, 13, 7, 7), "radar": (280, 13, 7, 3)}
"""Signers, and the genuine, skilled and imitative signatures of each."""
FALSE_ACCEPT_RATE = 0.01
"""Real forgers pass more often than generated ones. On tuning signers, this lets through about 2% of theirs."""
STEPS = 320
"""Longer training fits generated signers better, and real ones no better."""


def build_installed(folder: Path, progress: ProgressCallback = silent) -> None:
    with ray_running(), scratch_folder() as scratch:
        for sensor, counts in COUNTS.items():
            features = scratch / sensor
            simulate_features(
                motions(generated_set(*counts, SEED)), features, Recorder(sensor, varied=True), progress=progress
            )
            for method in INSTALLED_METHODS:
                training = Training(method, STEPS, from_scratch=True, false_accept_rate=FALSE_ACCEPT_RATE)
                model = train(
                    Samples(features), training, scratch, workers=min(cores(), 2), device="cpu", progress=progress
                )
                model.save(folder / f"{method}-{sensor}.safetensors")
