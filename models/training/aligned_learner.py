"""Trains the default verifier's encoder through its own alignments, and then fits the judge."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from mmsign.formats.signature import Sensor
from mmsign.models.evaluation.trials import GENUINE, SKILLED, Protocol, Signer, enrolments
from mmsign.models.training.learner import Learner, Weights, dense
from mmsign.models.verifier import Arrays, Prepared
from mmsign.models.verifiers.aligned import (
    ENCODED,
    HIDDEN,
    PRESSURE_UNPROVEN,
    STEP_COST,
    TAPS,
    AlignedVerifier,
    encode,
    windows,
)
from mmsign.models.verifiers.scoring_head import FORGED, OWN, STRANGERS, UNFINISHED, Case, fit_judge, plain_judge
from mmsign.operators.features import Features
from mmsign.operators.matching.motion import ENCODER_INPUTS, motion
from mmsign.operators.matching.time_functions import has_pressure
from mmsign.operators.matching.warping import warp_path

SIGNERS_EACH = 4
UNFINISHED_SHARES = (0.5, 0.75)
SHARPNESS = 8.0


class AlignedLearner(Learner):
    learning_rate = 2e-3

    def fresh_weights(self, generator: torch.Generator) -> Weights:
        inputs = ENCODER_INPUTS[self.sensor]
        # It starts as plain warping of the inputs themselves.
        direct = dense(generator, len(TAPS[0]) * inputs, ENCODED, gain=0.01)
        direct[len(TAPS[0]) // 2 * inputs :][:inputs, :inputs] += torch.eye(inputs)
        return {
            "near": dense(generator, len(TAPS[0]) * inputs, HIDDEN, gain=2),
            "near_bias": torch.zeros(HIDDEN),
            "far": dense(generator, len(TAPS[1]) * HIDDEN, HIDDEN, gain=2),
            "far_bias": torch.zeros(HIDDEN),
            "out": dense(generator, HIDDEN, ENCODED, gain=0.05),
            "direct": direct,
        }

    def model_input(self, features: Features) -> np.ndarray:
        return motion(features).inputs

    def gradient(self, step: int) -> tuple[Tensor, Sequence[Tensor]]:
        loss = torch.stack([self._loss(group, self.random(step, group)) for group in self.banks]).sum()
        return loss.detach(), torch.autograd.grad(loss, list(self.weights.values()))

    def _loss(self, group: int, random: np.random.Generator) -> Tensor:
        """Each genuine pair should be nearer than each forged one: the signer's own, and anyone else's."""
        bank, pairs = self.banks[group], []
        rows: list[int] = []
        for number, signer in enumerate(random.permutation(bank.eligible)[:SIGNERS_EACH]):
            genuine = random.permutation(bank.rows[signer][GENUINE])[:4]
            forged = random.permutation(np.concatenate(bank.rows[signer][SKILLED:]))[:3]
            drawn = np.concatenate([genuine, forged, bank.strangers(signer, 1, random)])
            for first in range(2):
                pairs += [
                    (len(rows) + first, len(rows) + n, number, n < len(genuine)) for n in range(first + 1, len(drawn))
                ]
            rows += drawn.tolist()
        starts = np.cumsum([0] + [len(self.inputs[row]) for row in rows])
        taps = np.concatenate([windows(len(self.inputs[row])) + start for row, start in zip(rows, starts)], axis=1)
        encoded = encode(
            self.weights, self.tensor(np.concatenate([self.inputs[row] for row in rows])), self.tensor(taps)
        )
        apart = np.split(encoded.detach().cpu().numpy(), starts[1:-1])
        paths = [
            warp_path(apart[one], apart[other], STEP_COST) + starts[[one, other], None] for one, other, *_ in pairs
        ]
        path, steps = self.tensor(np.concatenate(paths, axis=1)), self.tensor(np.array([p.shape[1] for p in paths]))
        gaps = ((encoded.index_select(0, path[0]) - encoded.index_select(0, path[1])).square().sum(1) + 1e-6).sqrt()
        sums = gaps.new_zeros(len(paths)).index_add(0, torch.repeat_interleave(steps), gaps)
        distances = (sums / steps).log()
        signers, is_genuine = self.tensor(np.array(pairs)[:, 2]), self.tensor(np.array(pairs)[:, 3] == 1)
        misses = softplus(SHARPNESS * (distances[is_genuine, None] - distances[~is_genuine]))
        return misses[signers[is_genuine, None] == signers[~is_genuine]].mean() + misses.mean()

    @staticmethod
    def completed(sensor: Sensor, weights: Arrays, start: Arrays | None, signers: Sequence[Signer]) -> Arrays:
        cases = _cases(AlignedVerifier(sensor, weights), signers)
        judge = fit_judge(cases, start["judge"] if start else plain_judge())
        forged = (sample for signer in signers for sample in signer.samples[SKILLED])
        is_proven = (
            sensor == "radar"
            or not signers
            or any(not one.labels.simulated and has_pressure(one.features.track) for one in forged)
        )
        learned = {name: values for name, values in weights.items() if name != PRESSURE_UNPROVEN}
        return learned | {"judge": judge} | ({} if is_proven else {PRESSURE_UNPROVEN: np.ones(1)})


def _cases(verifier: AlignedVerifier, signers: Sequence[Signer]) -> Iterator[Case]:
    random = np.random.default_rng(0)
    unfinished: dict[int, list[Prepared]] = {}

    def part_of(features: Features) -> Prepared:
        rows = max(round(len(features.track) * random.uniform(*UNFINISHED_SHARES)), 8)
        return verifier.prepare(
            Features(features.sensor, features.track[:rows] if random.random() < 0.7 else features.track[-rows:])
        )

    for one in enrolments(verifier, signers, Protocol((1, 3, 5), draws=2, random_forgeries=6)):
        if (signer := one.trials["signer"][0]) not in unfinished:
            unfinished = {signer: [part_of(sample.features) for sample in signers[signer].samples[GENUINE][-3:]]}
        kinds = np.r_[
            np.array([OWN, FORGED, FORGED, STRANGERS])[one.trials["kind"]], [UNFINISHED] * len(unfinished[signer])
        ]
        yield verifier.measure(one.template, one.questioned + unfinished[signer]), one.template["among"], kinds
