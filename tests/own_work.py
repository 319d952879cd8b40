"""A user's own operators and method, as a module that commands can name."""

from typing import ClassVar

import numpy as np
from torch import nn

from mmsign.formats import PoorSignature
from mmsign.models.verifiers.dtw import DtwVerifier
from mmsign.models.verifiers.network import NetworkVerifier
from mmsign.operators import FeatureOperator
from mmsign.operators.series import stretch


class EchoPower(FeatureOperator):
    name = "echo_power"

    def __call__(self, gated):
        return (np.abs(gated.samples) ** 2).mean(axis=-1)


class Outline(FeatureOperator):
    name, sensor = "outline", "pen"

    def __call__(self, trace):
        if len(trace.t) < 20:
            raise PoorSignature("too_short", "an outline needs 20 points")
        points = np.c_[trace.channels["x"], trace.channels["y"]]
        points = points[~np.isnan(points[:, 0])]
        return stretch((points - points.mean(axis=0)) / points.std(axis=0), 32)


class OutlineVerifier(NetworkVerifier):
    method = "outline"
    operators = (Outline(),)
    default_sizes: ClassVar = {"width": 16}

    @classmethod
    def new_module(cls, sensor, sizes):
        return nn.Sequential(nn.Flatten(), nn.Dropout(0.1), nn.Linear(64, sizes["width"]))

    @staticmethod
    def model_input(features):
        return features.extra["outline"]

    @staticmethod
    def loss(module, batch):
        embeddings = module(batch.inputs)
        distances = (embeddings[:, None] - embeddings).square().mean(dim=2)
        same = batch.signers[:, None] == batch.signers
        return distances[same].mean() + (-distances[~same]).exp().mean()


class Warping(DtwVerifier):
    method = "warping"
