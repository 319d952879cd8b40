"""Plain dynamic time warping, which needs no training."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.models.verifier import Arrays
from mmsign.models.verifiers.pairwise import AMONG, PairwiseVerifier
from mmsign.operators.features import Features
from mmsign.operators.matching.time_functions import plain_functions
from mmsign.operators.matching.warping import warp_cost

LEAST_SPREAD = 0.15
"""References that are all but copies must not make every other signature look far away."""
USUAL_CHANNELS = 8
"""A pen's, with pressure. Distances over fewer are scaled to it."""


class TimeFunctions(NamedTuple):
    values: NDArray[np.float32]
    """[time, channel]. Pressure, where there is any, is the last."""


class DtwVerifier(PairwiseVerifier):
    method = "dtw"
    prepared_type = TimeFunctions

    def prepare(self, features: Features) -> TimeFunctions:
        return TimeFunctions(plain_functions(features))

    def compare(self, reference: TimeFunctions, questioned: TimeFunctions) -> NDArray[np.float64]:
        # Pressure counts only if both have it.
        shared = min(reference.values.shape[1], questioned.values.shape[1])
        first, second = (np.require(one.values[:, :shared], requirements=["C", "W"]) for one in (reference, questioned))
        cost = warp_cost(first, second, True) / (len(first) + len(second))
        return np.array([cost / np.sqrt(shared / USUAL_CHANNELS)])

    def score(self, template: Arrays, questioned: Sequence[TimeFunctions]) -> NDArray[np.float64]:
        distances = self.distances(self.references(template), questioned)[..., 0]
        distance = (distances.mean(axis=1) + distances.min(axis=1)) / 2
        # A few references give only a rough idea of a signer's spread, so half of it is believed.
        spread = max(template[AMONG].mean(), LEAST_SPREAD) if len(template[AMONG]) else 1.0
        return -np.log((distance + 1e-3) / np.sqrt(spread))
