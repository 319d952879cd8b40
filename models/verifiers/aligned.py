"""The aligned verifier. A small encoder describes each moment of a signature, warping aligns two descriptions,
and a linear scoring head weighs what differs along that alignment. It runs without torch."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.models.verifier import Arrays
from mmsign.models.verifiers.pairwise import AMONG, PairwiseVerifier
from mmsign.models.verifiers.scoring_head import Evidence, head_scores
from mmsign.operators.features import Features
from mmsign.operators.matching.motion import COMPARED_WIDTHS, ENCODER_INPUTS, motion
from mmsign.operators.matching.time_functions import LONGEST_ROWS
from mmsign.operators.matching.warping import path_gaps, path_timing, warp_path

if TYPE_CHECKING:
    from mmsign.models.training.learner import Learner

NEAR_TAPS, FAR_TAPS = np.arange(-2, 3), np.arange(-2, 3) * 3
"""The rows that each of the encoder's two convolutions reads, around its own."""
_TAP_ROWS = np.maximum(np.arange(LONGEST_ROWS)[:, None] + np.array([NEAR_TAPS, FAR_TAPS])[:, None], 0)
STEP_COST = 0.1
PACE_WINDOW_ROWS = 12
LEAST_DISTANCE = 0.02
"""Added before the logarithm, so that a near copy is not infinitely alike."""
SCORING_HEAD = "judge"
"""The name of the scoring head's weights in a model file."""
PRESSURE_UNPROVEN = "pressure_unproven"
"""Marks a head that has seen no real forger's pressure. Pressure then counts against a signature, never for it."""


class Description(NamedTuple):
    """One signature. But for `encoded`, the fields are those of `Motion`."""

    encoded: NDArray[np.float32]
    """[time, encoded]: unit vectors."""
    compared: NDArray[np.float32]
    pressure: NDArray[np.float32]
    overall: NDArray[np.float32]


def tap_rows(length: int) -> NDArray[np.intp]:
    """[convolution, row, tap]: the rows that each reads, with the ends held. No track is over LONGEST_ROWS."""
    return np.minimum(_TAP_ROWS[:, :length], length - 1)


def encode(weights: Mapping[str, Any], inputs: Any, rows: Any) -> Any:
    """[time, input] to [time, encoded] unit vectors, for NumPy arrays and torch tensors alike."""
    near = _side_by_side(inputs, rows[0])
    hidden = (near @ weights["near"] + weights["near_bias"]).clip(min=0)
    hidden = (_side_by_side(hidden, rows[1]) @ weights["far"] + weights["far_bias"]).clip(min=0)
    encoded = hidden @ weights["out"] + near @ weights["direct"]
    return encoded * ((encoded * encoded).sum(1)[:, None] + 1e-6) ** -0.5


def _side_by_side(values: Any, rows: Any) -> Any:
    """Each time's taps in one row. NumPy's `take` is several times as fast as its indexing, and torch's differs."""
    return (values.take(rows, 0) if isinstance(values, np.ndarray) else values[rows]).reshape(len(values), -1)


class AlignedVerifier(PairwiseVerifier):
    method = "aligned"
    prepared_type = Description
    default_steps, learning_rate = 600, 2e-3
    default_sizes: ClassVar[Mapping[str, int]] = {"hidden": 48, "encoded": 16}

    @classmethod
    def learner(cls) -> "type[Learner]":
        from mmsign.models.training.aligned_learner import AlignedLearner

        return AlignedLearner

    @classmethod
    def checked_sizes(cls, given: Mapping[str, int]) -> dict[str, int]:
        sizes, inputs = super().checked_sizes(given), max(ENCODER_INPUTS.values())
        if sizes["encoded"] < inputs:
            raise InputError("bad_setting", f"encoded is at least {inputs}, since it starts as the inputs themselves")
        return sizes

    def prepare(self, features: Features) -> Description:
        moved = motion(features)
        encoded = encode(self.weights, moved.inputs, tap_rows(len(moved.inputs)))
        return Description(
            *(part.astype(np.float32) for part in (encoded, moved.compared, moved.pressure, moved.overall))
        )

    def align(self, reference: Description, questioned: Description) -> NDArray[np.intp]:
        """[reference or questioned, step]: the rows that belong together."""
        return warp_path(reference.encoded, questioned.encoded, STEP_COST)

    def compare(self, reference: Description, questioned: Description) -> NDArray[np.float64]:
        """The logarithms of the scoring head's MOTION_DISTANCES, then of its PRESSURE_DISTANCES."""
        path = self.align(reference, questioned)
        distances = (
            path_gaps(reference.encoded, questioned.encoded, path, (reference.encoded.shape[1],)),
            path_gaps(reference.compared, questioned.compared, path, COMPARED_WIDTHS[self.sensor]),
            path_timing(path, PACE_WINDOW_ROWS),
            path_gaps(reference.pressure, questioned.pressure, path, (1, 1)),
        )
        return np.log(np.concatenate(distances) + LEAST_DISTANCE)

    def evidence(self, template: Arrays, questioned: Sequence[Description]) -> Evidence:
        references = self.references(template)
        return Evidence(
            distances=self.distances(references, questioned),
            among_references=template[AMONG],
            reference_overall=np.array([one.overall for one in references], float),
            questioned_overall=np.array([one.overall for one in questioned], float),
        )

    def score(self, template: Arrays, questioned: Sequence[Description]) -> NDArray[np.float64]:
        trusted = PRESSURE_UNPROVEN not in self.weights
        return head_scores(self.weights[SCORING_HEAD], self.evidence(template, questioned), trust_pressure=trusted)
