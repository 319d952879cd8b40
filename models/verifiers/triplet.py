"""The pen paper's verifier: a depthwise-separable network that puts each signature on a unit sphere."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import conv2d, normalize, prelu

from mmsign.models.training.learner import Weights, dense
from mmsign.models.verifier import Arrays, Prepared, Verifier
from mmsign.models.verifiers.paper_inputs import PEN_VALUES, pen_sample
from mmsign.operators.features import Features

LAYERS = ((32, 9, 2), (48, 7, 2), (64, 7, 2), (96, 5, 2), (128, 5, 2), (128, 5, 2), (64, 5, 2))
"""Channels, kernel and stride. They leave 4 points of 64 channels: the 256 dimensions."""


def fresh_network(generator: torch.Generator) -> Weights:
    weights, inputs = {}, PEN_VALUES
    for layer, (outputs, kernel, _) in enumerate(LAYERS):
        weights[f"{layer}.depthwise"] = dense(generator, kernel, inputs).T.reshape(inputs, 1, 1, kernel).contiguous()
        weights[f"{layer}.pointwise"] = (
            dense(generator, inputs, outputs, gain=2).T.reshape(outputs, inputs, 1, 1).contiguous()
        )
        weights[f"{layer}.bias"] = torch.zeros(outputs)
        if layer < len(LAYERS) - 1:
            weights[f"{layer}.slope"] = torch.full((outputs,), 0.25)
        inputs = outputs
    return weights


def embed(weights: Weights, samples: Tensor) -> Tensor:
    """[signature, 512, 9] to [signature, 256]."""
    # As a one-row image with channels last, which is the layout that fast depthwise kernels want.
    hidden = (4 * (samples - samples.mean(dim=1, keepdim=True)) + samples)[:, None].permute(0, 3, 1, 2)
    for layer, (_, kernel, stride) in enumerate(LAYERS):
        hidden = conv2d(
            hidden, weights[f"{layer}.depthwise"], None, (1, stride), (0, kernel // 2), groups=hidden.shape[1]
        )
        hidden = conv2d(hidden, weights[f"{layer}.pointwise"], weights[f"{layer}.bias"])
        if layer < len(LAYERS) - 1:
            hidden = prelu(hidden, weights[f"{layer}.slope"])
    return normalize(hidden.flatten(1), dim=1)


class TripletVerifier(Verifier):
    method = "triplet"

    @cached_property
    def _tensors(self) -> Weights:
        return {name: torch.tensor(values) for name, values in self.weights.items()}

    def prepare(self, features: Features) -> Prepared:
        return embed(self._tensors, torch.from_numpy(pen_sample(features))[None])[0].numpy()

    def enrol(self, references: Sequence[Prepared], forgeries: Sequence[Prepared] = ()) -> Arrays:
        return {"embeddings": np.stack(references)}

    def score(self, template: Arrays, questioned: Sequence[Prepared]) -> NDArray[np.float64]:
        distances = np.linalg.norm(np.stack(questioned)[:, None] - template["embeddings"], axis=2).astype(float)
        return -(distances.mean(axis=1) + distances.min(axis=1)) / 2
