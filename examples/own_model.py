"""A model of your own, trained on two workers and compared with the default: python own_model.py [TRAINING TEST].

Both are feature stores, of different signers. With none, it generates pen signers. The commands take the same class:
mmsign train FEATURES model.safetensors --method own_model:TrackVerifier
"""

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from mmsign.formats import Sensor
from mmsign.models.evaluation.trials import Protocol
from mmsign.models.model import installed_model
from mmsign.models.training.settings import Training
from mmsign.models.verifiers.network import Batch, NetworkVerifier
from mmsign.operators import Features
from mmsign.operators.series import stretch
from mmsign.operators.simulation.signers import generated_set
from mmsign.pipelines import ray_running
from mmsign.pipelines.evaluate import Candidate, evaluate
from mmsign.pipelines.samples import Samples
from mmsign.pipelines.simulate import Recorder, motions, simulate_features
from mmsign.pipelines.train import train

ROWS = 64


class TrackVerifier(NetworkVerifier):
    """Embeds a track's first two columns and its duration, so that a signer's own signatures lie together."""

    method = "track"
    default_steps = 200
    default_sizes: ClassVar[Mapping[str, int]] = {"width": 32}

    @classmethod
    def new_module(cls, sensor: Sensor, sizes: Mapping[str, int]) -> nn.Module:
        return nn.Sequential(nn.Conv1d(3, sizes["width"], 5, stride=2), nn.ReLU(), nn.Conv1d(sizes["width"], 4, 5))

    @staticmethod
    def model_input(features: Features) -> NDArray[np.float32]:
        columns = stretch(features.track[:, :2], ROWS)
        return np.c_[columns / columns.std(axis=0), np.full(ROWS, np.log(len(features.track) / 100))].T

    @staticmethod
    def loss(module: nn.Module, batch: Batch) -> Tensor:
        embeddings = module(batch.inputs).flatten(1)
        distances = (embeddings[:, None] - embeddings).square().mean(dim=2)
        same_hand = (batch.signers[:, None] == batch.signers) & batch.is_genuine[:, None] & batch.is_genuine
        return distances[same_hand].mean() + (-distances[~same_hand]).exp().mean()


def generated_store(folder: Path, signers: int, seed: int) -> str:
    simulate_features(motions(generated_set(signers, 8, 4, 0, seed)), folder, Recorder("pen"))
    return str(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ray_running():
        stores = sys.argv[1:] or [
            generated_store(Path(scratch, "a"), 40, 1),
            generated_store(Path(scratch, "b"), 15, 2),
        ]
        training, test = map(Samples, stores)
        own = train(training, Training(TrackVerifier), scratch, workers=2, device="cpu")
        own.save(Path("track.safetensors"))
        candidates = [Candidate("own", own), Candidate("default", installed_model(test.sensor))]
        for name, method in evaluate(test, candidates, Protocol(references=(5,), draws=0)).figures["methods"].items():
            for row in method["results"]:
                print(f"{name}: equal error rate {row['eer']:.1%} against {row['forgery']} forgeries")
