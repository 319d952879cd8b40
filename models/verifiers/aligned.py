"""The default verifier. A small encoder describes each moment of a signature, warping aligns two descriptions,
and a linear judge weighs what differs along that alignment. It runs without torch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmsign.models.verifier import Prepared
from mmsign.models.verifiers.pairwise import PairwiseVerifier
from mmsign.models.verifiers.scoring_head import judged
from mmsign.operators.features import Features
from mmsign.operators.matching.motion import COMPARED_WIDTHS, OVERALL, motion
from mmsign.operators.matching.warping import path_gaps, path_timing, warp_path

ENCODED, HIDDEN = 16, 48
TAPS = (np.arange(-2, 3), np.arange(-2, 3) * 3)
STEP_COST = 0.1
PACE_WINDOW_ROWS = 12
PRESSURE_UNPROVEN = "pressure_unproven"
"""Marks a judge that has seen no real forger's pressure. Pressure then counts against a signature, never for it."""


def windows(length: int) -> NDArray[np.intp]:
    """[layer, row, tap]: the rows that each layer reads, with the ends held."""
    return np.clip(np.arange(length)[:, None] + np.array(TAPS)[:, None], 0, length - 1)


def encode(weights: Any, inputs: Any, rows: Any) -> Any:
    """[time, input] to unit vectors, for NumPy arrays and torch tensors alike."""
    near = inputs[rows[0]].reshape(len(inputs), -1)
    hidden = (near @ weights["near"] + weights["near_bias"]).clip(min=0)
    hidden = (hidden[rows[1]].reshape(len(inputs), -1) @ weights["far"] + weights["far_bias"]).clip(min=0)
    encoded = hidden @ weights["out"] + near @ weights["direct"]
    return encoded * ((encoded * encoded).sum(1)[:, None] + 1e-6) ** -0.5


class AlignedVerifier(PairwiseVerifier):
    method = "aligned"

    def prepare(self, features: Features) -> Prepared:
        """[time, encoded, compared and pressure], under one row that holds the overall measures."""
        moved = motion(features)
        columns = np.hstack([encode(self.weights, moved.inputs, windows(len(moved.inputs))), *moved[1:3]])
        return np.vstack([np.resize(moved.overall, columns.shape[1]), columns], dtype=np.float32)

    def align(self, reference: Prepared, questioned: Prepared) -> NDArray[np.intp]:
        return warp_path(reference[1:, :ENCODED].copy(), questioned[1:, :ENCODED].copy(), STEP_COST)

    def compare(self, reference: Prepared, questioned: Prepared) -> NDArray[np.float64]:
        path = self.align(reference, questioned)
        edges = np.cumsum([0, ENCODED, *COMPARED_WIDTHS[self.sensor], 1, 1])
        gaps = path_gaps(reference[1:].copy(), questioned[1:].copy(), path, edges)
        distances = np.log(np.concatenate([gaps[:-2], path_timing(path, PACE_WINDOW_ROWS), gaps[-2:]]) + 0.02)
        return np.concatenate([distances, reference[0, :OVERALL], questioned[0, :OVERALL]])

    def judge(self, measures: NDArray[np.float64], among_references: NDArray[np.float64]) -> NDArray[np.float64]:
        trusted = PRESSURE_UNPROVEN not in self.weights
        return judged(self.weights["judge"], measures, among_references, trust_pressure=trusted)
