"""Trains the aligned verifier's encoder through its own alignments, and then fits the scoring head."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import softplus

from mmsign.models.evaluation.trials import GENUINE, SKILLED, Protocol, Signer, enrolments
from mmsign.models.training.learner import Learner
from mmsign.models.training.tasks import SampleIndex
from mmsign.models.verifier import Arrays, Verifier
from mmsign.models.verifiers import scoring_head
from mmsign.models.verifiers.aligned import (
    PRESSURE_UNPROVEN,
    SCORING_HEAD,
    STEP_COST,
    AlignedVerifier,
    Description,
)
from mmsign.models.verifiers.aligned_encoder import Encoder, end_to_end
from mmsign.operators.features import Features
from mmsign.operators.matching.motion import ENCODER_INPUTS, motion
from mmsign.operators.matching.time_functions import has_pressure
from mmsign.operators.matching.warping import warp_path
from mmsign.operators.simulation.track_edits import unfinished

SIGNERS_EACH, GENUINE_EACH, FORGED_EACH = 2, 3, 2
"""A step takes so many signers from each group, and so many signatures for each signer."""
SHARPNESS = 8.0
"""Of the loss, for a unit of log distance."""
UNFINISHED_EACH = 3
HEAD_PROTOCOL = Protocol((1, 3, 5), draws=2, random_forgeries=6)
HEAD_KINDS = np.array([scoring_head.OWN, scoring_head.FORGED, scoring_head.FORGED, scoring_head.STRANGERS])
"""For each kind of trial."""


class Pair(NamedTuple):
    first: int
    second: int
    """Places among the signatures drawn."""
    signer: int
    is_genuine: bool


class AlignedLearner(Learner):
    needs_forgeries = True  # With only strangers to tell apart, the encoder would unlearn what it knows of forgers.

    def new_module(self) -> nn.Module:
        return Encoder(ENCODER_INPUTS[self.sensor], **self.sizes)

    def model_input(self, features: Features) -> NDArray[np.float32]:
        return motion(features).inputs

    def gradient(self, step: int) -> tuple[Tensor, Sequence[Tensor]]:
        rows: list[int] = []
        groups = []
        for group, index in self.indexes.items():
            drawn, pairs = draw_pairs(index, self.random(step, group), first=len(rows))
            rows += drawn
            groups.append(pairs)
        distances = self._log_distances([self.inputs[row] for row in rows], [pair for own in groups for pair in own])
        losses = map(self._loss, distances.split([len(pairs) for pairs in groups]), groups)
        return self.differentiated(torch.stack(list(losses)).sum())

    def _loss(self, distances: Tensor, pairs: list[Pair]) -> Tensor:
        signers = self.tensor(np.array([pair.signer for pair in pairs]))
        return ranking_loss(distances, signers, self.tensor(np.array([pair.is_genuine for pair in pairs])))

    def _log_distances(self, signatures: list[NDArray[np.float32]], pairs: list[Pair]) -> Tensor:
        """Each pair's mean distance along its alignment. The alignment itself is taken as given."""
        inputs, taps, starts = end_to_end(signatures)
        encoded = self.module(self.tensor(inputs), self.tensor(taps))
        each = np.split(encoded.detach().cpu().numpy(), starts[1:-1])
        paths = [
            warp_path(each[pair.first], each[pair.second], STEP_COST) + starts[[pair.first, pair.second], None]
            for pair in pairs
        ]
        first, second = (encoded.index_select(0, rows) for rows in self.tensor(np.concatenate(paths, axis=1)))
        gaps = ((first - second).square().sum(1) + 1e-6).sqrt()
        steps = self.tensor(np.array([path.shape[1] for path in paths]))
        return (gaps.new_zeros(len(pairs)).index_add(0, torch.repeat_interleave(steps), gaps) / steps).log()

    @staticmethod
    def completed(verifier: Verifier, start: Arrays | None, signers: Sequence[Signer]) -> Arrays:
        prior = start[SCORING_HEAD] if start else scoring_head.untrained_head()
        weights = {name: values for name, values in verifier.weights.items() if name != PRESSURE_UNPROVEN}
        weights[SCORING_HEAD] = scoring_head.fit_head(_cases(cast(AlignedVerifier, verifier), signers), prior)
        real_forgeries = (one for signer in signers for one in signer.samples[SKILLED] if not one.labels.simulated)
        if verifier.sensor == "pen" and signers and not any(has_pressure(one.features.track) for one in real_forgeries):
            weights[PRESSURE_UNPROVEN] = np.ones(1)
        return weights


def draw_pairs(index: SampleIndex, random: np.random.Generator, first: int = 0) -> tuple[list[int], list[Pair]]:
    """The rows of some signers' genuine signatures and forgeries, and pairs of their places, counted from `first`.

    A signer's first signature is paired with their others, and with one of the next signer's as a stranger's.
    """
    rows: list[int] = []
    pairs: list[Pair] = []
    anchors = {}
    for signer in random.permutation(index.eligible)[:SIGNERS_EACH]:
        genuine = random.permutation(index.rows[signer][GENUINE])[:GENUINE_EACH]
        drawn = np.concatenate([genuine, random.permutation(index.forgeries(signer))[:FORGED_EACH]])
        anchors[signer] = anchor = first + len(rows)
        pairs += [Pair(anchor, anchor + other, signer, other < len(genuine)) for other in range(1, len(drawn))]
        rows += drawn.tolist()
    for signer, stranger in zip(anchors, np.roll(list(anchors), 1)):
        pairs.append(Pair(anchors[signer], anchors[stranger] + 1, signer, is_genuine=False))
    return rows, pairs


def ranking_loss(distances: Tensor, signers: Tensor, is_genuine: Tensor) -> Tensor:
    """Each genuine pair should be nearer than each forged one: the signer's own and, for one threshold, anyone's."""
    misses = softplus(SHARPNESS * (distances[is_genuine, None] - distances[~is_genuine]))
    return misses[signers[is_genuine, None] == signers[~is_genuine]].mean() + misses.mean()


def _cases(
    verifier: AlignedVerifier, signers: Sequence[Signer]
) -> Iterator[tuple[scoring_head.Evidence, NDArray[np.intp]]]:
    random = np.random.default_rng(0)
    parts: dict[int, list[Description]] = {}

    for one in enrolments(verifier, signers, HEAD_PROTOCOL):
        if (signer := one.trials["signer"][0]) not in parts:
            last = signers[signer].samples[GENUINE][-UNFINISHED_EACH:]
            parts = {signer: [verifier.prepare(unfinished(sample.features, random)) for sample in last]}
        kinds = np.r_[HEAD_KINDS[one.trials["kind"]], [scoring_head.UNFINISHED] * len(parts[signer])]
        yield verifier.evidence(one.template, one.questioned + parts[signer]), kinds
