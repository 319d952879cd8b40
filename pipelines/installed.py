"""Builds the models that ship in the package, from generated signers only."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mmsign.formats.signature import Sensor
from mmsign.models.evaluation.calibration import Calibration
from mmsign.models.methods import DEFAULT_METHOD, INSTALLED_METHODS
from mmsign.models.model import Model
from mmsign.models.training.settings import Training
from mmsign.operators.simulation.distributions import Uniform
from mmsign.operators.simulation.signers import SITTING, Generated
from mmsign.pipelines.runtime.cluster import cores, ray_running
from mmsign.pipelines.runtime.progress import ProgressCallback, silent
from mmsign.pipelines.runtime.scratch import scratch_folder
from mmsign.pipelines.samples import Samples
from mmsign.pipelines.simulate import Recorder, motions, simulate_features
from mmsign.pipelines.train import train

SEED = 500
SIGNERS: dict[Sensor, int] = {"pen": 2000, "radar": 800}
NUMBERS = {"genuine": range(SITTING - 6, SITTING + 6), "skilled": range(6), "imitative": range(4)}
"""Of each signer's signatures. The genuine ones are half of one sitting and half of the next."""
UNSTEADINESS = {"pen": Uniform(0.5, 1.15), "radar": Uniform(0.7, 1.2)}
"""Practised signers are steadier than those that the generator was tuned on. A radar's own noise hides much of that."""
STEPS = {"meta": 400, "aligned": 320}
"""Longer training fits generated signers better, and real ones no better."""
MARGINS: dict[Sensor, tuple[dict[int, float], ...]] = {
    "pen": ({1: 1.0, 2: 0.6, 3: 0.8, 5: 0.1, 10: 0.1}, {1: 0.6, 2: 0.2, 3: 0.1, 5: 0.15, 10: 0.15}),
    "radar": ({1: 0.2, 2: -0.3, 3: -0.2, 5: -0.5, 10: -0.2}, {2: -0.3, 3: -0.2, 5: -0.7, 10: -0.2}),
}
"""Added to the default model's thresholds, by number of references, without forgeries and with them.

Against few pen references, real forgers pass more often than generated ones: with these, the tuning signers' pass about
1%. The radar's training scenes are harder than a desk's: with these, the tuning signers' pass under 2% with
each shipped profile.
"""


def build_installed(folder: Path, progress: ProgressCallback = silent) -> None:
    with ray_running(), scratch_folder() as scratch:
        for sensor in SIGNERS:
            features = scratch / sensor
            simulate_features(motions(_signatures(sensor)), features, Recorder(sensor, varied=True), progress=progress)
            for method in INSTALLED_METHODS:
                training = Training(method, STEPS.get(method), from_scratch=True)
                model = train(Samples(features), training, scratch, workers=cores(), device="cpu", progress=progress)
                model = with_margins(model) if method == DEFAULT_METHOD else model
                model.save(folder / f"{method}-{sensor}.safetensors")


def with_margins(model: Model) -> Model:
    """Its levels' `false_rejects` stay those of the thresholds before."""

    def moved(calibration: Calibration, margins: dict[int, float]) -> Calibration:
        levels = (replace(one, threshold=one.threshold + margins.get(one.references, 0)) for one in calibration.levels)
        return replace(calibration, levels=tuple(levels))

    both = (model.calibration_for(False), model.calibration_for(True))
    plain, with_forgeries = map(moved, both, MARGINS[model.sensor])
    return replace(model, calibration=plain, calibration_with_forgeries=with_forgeries)


def _signatures(sensor: Sensor) -> list[Generated]:
    amounts = UNSTEADINESS[sensor].draw(np.random.default_rng(SEED), SIGNERS[sensor]).tolist()
    return [
        Generated(SEED, signer, label, number, unsteadiness)
        for signer, unsteadiness in enumerate(amounts)
        for label, numbers in NUMBERS.items()
        for number in numbers
    ]
