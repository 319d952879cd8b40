"""Plain dynamic time warping, which needs no training."""

import numpy as np
from numpy.typing import NDArray

from mmsign.models.verifier import Prepared
from mmsign.models.verifiers.pairwise import PairwiseVerifier
from mmsign.operators.features import Features
from mmsign.operators.matching.time_functions import plain_functions
from mmsign.operators.matching.warping import warp_cost

LEAST_SPREAD = 0.15
"""References that are all but copies must not make every other signature look far away."""


class DtwVerifier(PairwiseVerifier):
    method = "dtw"

    def prepare(self, features: Features) -> Prepared:
        return plain_functions(features)

    def compare(self, reference: Prepared, questioned: Prepared) -> NDArray[np.float64]:
        # Pressure, the last channel, counts only if both have it.
        shared = min(reference.shape[1], questioned.shape[1])
        first, second = (np.require(one[:, :shared], requirements=["C", "W"]) for one in (reference, questioned))
        return np.array([warp_cost(first, second, True) / (len(first) + len(second)) / np.sqrt(shared / 8)])

    def judge(self, measures: NDArray[np.float64], among_references: NDArray[np.float64]) -> NDArray[np.float64]:
        distance = (measures.mean(axis=(1, 2)) + measures.min(axis=(1, 2))) / 2
        # A few references give only a rough idea of a signer's spread, so half of it is believed.
        spread = max(among_references.mean(), LEAST_SPREAD) if len(among_references) else 1.0
        return -np.log((distance + 1e-3) / np.sqrt(spread))
