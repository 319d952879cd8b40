"""The pen paper's verifier: a depthwise-separable network that puts each signature on a unit sphere."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import conv2d, normalize, prelu

from mmsign.formats.signature import Sensor
from mmsign.models.verifier import Prepared
from mmsign.models.verifiers.layers import dense
from mmsign.models.verifiers.network import Batch, NetworkVerifier
from mmsign.models.verifiers.paper_inputs import (
    FIRST_BEARING_M_PER_RAD,
    PEN_POINTS,
    PEN_VALUES,
    pen_sample,
    with_duration,
)
from mmsign.models.verifiers.revision import is_first_revision, mark_revision
from mmsign.operators.features import Features

if TYPE_CHECKING:
    from mmsign.models.training.learner import Learner

KERNELS = (9, 7, 7, 5, 5, 5, 5)
CHANNEL_SHARES = (1 / 4, 3 / 8, 1 / 2, 3 / 4, 1, 1)
"""Of the widest layer's, for all but the last."""
STRIDE = 2
POINTS_LEFT = PEN_POINTS // STRIDE ** len(KERNELS)
DETAIL_GAIN = 4
"""The inputs lie in [0, 1] and vary little, so their change about the mean is amplified."""
MARGIN = 0.25


class SeparableLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, *, is_last: bool) -> None:
        super().__init__()
        self.depthwise = nn.Parameter(dense(kernel, inputs).T.reshape(inputs, 1, 1, kernel).contiguous())
        self.pointwise = nn.Parameter(dense(inputs, outputs, gain=2).T.reshape(outputs, inputs, 1, 1).contiguous())
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.slope = None if is_last else nn.Parameter(torch.full((outputs,), 0.25))

    def forward(self, hidden: Tensor) -> Tensor:
        padding = self.depthwise.shape[-1] // 2
        hidden = conv2d(hidden, self.depthwise, None, (1, STRIDE), (0, padding), groups=hidden.shape[1])
        hidden = conv2d(hidden, self.pointwise, self.bias)
        return hidden if self.slope is None else prelu(hidden, self.slope)


class Embedding(nn.Sequential):
    def __init__(self, inputs: int, channels: int, embedding: int) -> None:
        outputs = [share * channels for share in CHANNEL_SHARES] + [embedding / POINTS_LEFT]
        widths = [inputs, *(int(np.ceil(width)) for width in outputs)]
        super().__init__(
            *(
                SeparableLayer(widths[number], widths[number + 1], kernel, is_last=number == len(KERNELS) - 1)
                for number, kernel in enumerate(KERNELS)
            )
        )

    def forward(self, samples: Tensor) -> Tensor:
        """[signature, 512, value] to [signature, embedding] unit vectors."""
        amplified = DETAIL_GAIN * (samples - samples.mean(dim=1, keepdim=True)) + samples
        # As a one-row image with channels last, which is the layout that fast depthwise kernels want.
        return normalize(super().forward(amplified[:, None].permute(0, 3, 1, 2)).flatten(1), dim=1)


def semi_hard_loss(embeddings: Tensor, batch: Batch) -> Tensor:
    """The mean loss over triplets whose negative is farther than the positive, but by less than the margin.

    They are mined inside the batch, so a step costs the same to the end. Forgeries serve only as negatives.
    """
    distances = (2 - 2 * embeddings @ embeddings.T).clamp(min=0)
    is_anchor = batch.is_genuine[:, None]
    same = (batch.signers[:, None] == batch.signers) & is_anchor & batch.is_genuine
    positive, negative = same & (batch.ids[:, None] != batch.ids), ~same & is_anchor
    shortfall = distances[:, :, None] - distances[:, None, :] + MARGIN
    semi_hard = positive[:, :, None] & negative[:, None, :] & (shortfall > 0) & (shortfall < MARGIN)
    return (shortfall * semi_hard).sum() / semi_hard.sum().clamp(min=1)


class TripletVerifier(NetworkVerifier):
    method = "triplet"
    learning_rate = 3e-3
    default_sizes: ClassVar[Mapping[str, int]] = {"channels": 128, "embedding": 256}
    replays_as_graph = True

    @classmethod
    def learner(cls) -> "type[Learner]":
        from mmsign.models.training.triplet_learner import TripletLearner

        return TripletLearner

    @classmethod
    def new_module(cls, sensor: Sensor, sizes: Mapping[str, int]) -> nn.Module:
        mark_revision(module := Embedding(PEN_VALUES + 1, **sizes))
        return module

    @cached_property
    def module(self) -> nn.Module:
        return self._loaded(Embedding(PEN_VALUES, **self.sizes)) if is_first_revision(self.weights) else super().module

    @staticmethod
    def model_input(features: Features) -> NDArray[np.float32]:
        return with_duration(pen_sample(features), features)

    def prepare(self, features: Features) -> Prepared:
        if is_first_revision(self.weights):
            return self._embedded(pen_sample(features, FIRST_BEARING_M_PER_RAD))
        return super().prepare(features)

    @staticmethod
    def loss(module: nn.Module, batch: Batch) -> Tensor:
        return semi_hard_loss(module(batch.inputs), batch)
