"""Meta-trains the default verifier's encoder, reader and inner learning rates together, one signer to an episode."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import softplus

from mmsign.models.evaluation.trials import Signer
from mmsign.models.training.episodes import Episode, draw_episode
from mmsign.models.training.learner import Learner
from mmsign.models.verifiers.aligned_encoder import end_to_end
from mmsign.models.verifiers.meta import HEAD, Outlined, aligned, evidence_of
from mmsign.models.verifiers.meta_network import MetaNetwork
from mmsign.models.verifiers.reader import Evidence, adapted_head, summarised
from mmsign.operators.features import Features
from mmsign.operators.matching.gaps import BINS, DISTANCES, ENCODED, GAPS, LEAST_DISTANCE, PRESSURE_GAPS, binned_gaps
from mmsign.operators.matching.kinematics import kinematics

NO_PRESSURE_SHARE = 0.3
"""Of questioned signatures lose their pressure, so that leaving it out gains a forger nothing."""
SIGNER_SPREAD, SIGNATURE_SPREAD = 0.15, 0.1
"""Of noise on the log distances, for a whole episode and for one signature. Real hands and devices differ more."""
SIDE_WEIGHT = 0.15
"""Of the unfinished signature and of the stranger's, each against all of the forgeries."""
STRANGER_MARGIN = 5.0
"""Another person's signature must score far below even a poor genuine one."""


class MetaLearner(Learner):
    def new_module(self) -> nn.Module:
        return MetaNetwork(**self.sizes)

    def hold(self, groups: Mapping[int, Sequence[Signer]]) -> None:
        super().hold(groups)
        self._held, self._kinematics = set(self.inputs), cache(kinematics)

    def model_input(self, features: Features) -> Features:
        """An episode changes some of its signatures, and a short turn meets few of them."""
        return features

    def gradient(self, step: int) -> tuple[Tensor, Sequence[Tensor]]:
        losses = []
        for group, index in self.indexes.items():
            random = self.random(step, group)
            losses.append(self._loss(draw_episode(index, self.inputs, random), random))
        return self.differentiated(torch.stack(losses).sum())

    def _loss(self, episode: Episode, random: np.random.Generator) -> Tensor:
        """Before adaptation and, where there are known forgeries, after it: to second order."""
        weights, evidence = self.parameters, self._evidence(episode, random)
        shown, queries = summarised(torch, weights, evidence).tensor_split([len(episode.shown)])
        heads: list[Tensor] = [weights[HEAD]]
        if episode.shown:
            heads.append(adapted_head(torch, weights, evidence, shown))
        scores = queries @ torch.stack(heads, 1)
        genuine, forged, unfinished, stranger = scores.split([len(episode.genuine), len(episode.forged), 1, 1])
        aside = softplus(unfinished).mean() + softplus(stranger + STRANGER_MARGIN).mean()
        return softplus(-genuine).mean() + softplus(forged).mean() + SIDE_WEIGHT * aside

    def _evidence(self, episode: Episode, random: np.random.Generator) -> Evidence:
        """As the verifier measures it, but with noise, and with a gradient towards the encoder."""
        count, signatures = len(episode.references), episode.references + episode.questioned
        motions = [self._kinematics(one) if one in self._held else kinematics(one) for one in signatures]
        inputs, taps, starts = end_to_end([one.inputs for one in motions])
        encoded = self.module(self.tensor(inputs), self.tensor(taps))
        each = np.split(encoded.detach().cpu().numpy(), starts[1:-1])
        every = [Outlined.of(one, may_turn=self.sensor == "pen").described(own) for one, own in zip(motions, each)]
        gaps, steps = np.zeros((len(every), count, BINS, len(GAPS)), np.float32), []
        for asked, own in np.ndindex(len(every), count):
            if asked != own:
                columns, path = aligned(every[own], every[asked])
                gaps[asked, own] = binned_gaps(every[own].columns, columns, path)
                bins = (asked * count + own) * BINS + path[0] * BINS // len(every[own].columns)
                steps.append((path[0] + starts[own], path[1] + starts[asked], bins))
        noise = random.normal(0, SIGNER_SPREAD) + random.normal(0, SIGNER_SPREAD, len(DISTANCES))
        gaps[..., : len(DISTANCES)] += noise
        gaps[count:, ..., : len(DISTANCES)] += random.normal(
            0, SIGNATURE_SPREAD, (len(every) - count, 1, 1, len(DISTANCES))
        )
        evidence = evidence_of(gaps[count:], gaps[:count].swapaxes(0, 1), every[count:], every[:count])
        evidence.seen[:, PRESSURE_GAPS] *= random.random((len(evidence.seen), 1)) > NO_PRESSURE_SHARE
        tensors = Evidence(*map(self.tensor, evidence))
        slopes = self._encoded_slopes(encoded, np.concatenate(steps, axis=1), gaps.shape)
        return tensors._replace(gaps=tensors.gaps + slopes[count:], among=tensors.among + slopes[:count].swapaxes(0, 1))

    def _encoded_slopes(self, encoded: Tensor, steps: NDArray[np.intp], shape: tuple[int, ...]) -> Tensor:
        """Zeros that carry the encoded gap's gradient. Every other step of a given alignment is enough."""
        theirs, ours, bins = self.tensor(np.ascontiguousarray(steps[:, ::2]))
        distances = ((encoded.index_select(0, theirs) - encoded.index_select(0, ours)).square().sum(1) + 1e-6).sqrt()
        sums = distances.new_zeros(shape[:-1]).flatten().index_add(0, bins, distances)
        logs = (
            (sums / torch.bincount(bins, minlength=len(sums)).clamp(min=1) + LEAST_DISTANCE).log().reshape(shape[:-1])
        )
        return (logs - logs.detach())[..., None] * (torch.arange(len(GAPS), device=self.device) == ENCODED)
