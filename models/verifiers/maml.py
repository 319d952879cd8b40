"""The radar paper's verifier: a meta-learned transformer, adapted to each signer by a few gradient steps."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.func import grad
from torch.nn.functional import softplus

from mmsign.models.training.learner import Weights
from mmsign.models.verifier import Arrays, Prepared, Verifier
from mmsign.models.verifiers.paper_inputs import map_canvas
from mmsign.models.verifiers.transformer import logits
from mmsign.operators.features import Features

INNER_RATE = 0.05
INNER_STEPS = 2
ENROLMENT_STEPS = 5
COHORT = "cohort"
"""Generated signers' canvases, which stand in where a signer has no forgeries."""


def cross_entropy(weights: Weights, canvases: Tensor, shares: Tensor) -> Tensor:
    """Equation 14. A share is a canvas's weight in the loss: positive if it is genuine, negative if forged."""
    return (shares.abs() * softplus(-shares.sign() * logits(weights, canvases))).sum()


def adaptation(
    weights: Weights, canvases: Tensor, shares: Tensor, steps: int, *, first_order: bool = False
) -> Iterator[Weights]:
    """Equations 13 and 17: the weights after each step on the support set."""
    for _ in range(steps):
        at = {name: values.detach() for name, values in weights.items()} if first_order else weights
        slopes = grad(cross_entropy)(at, canvases, shares)
        weights = {name: values - INNER_RATE * slopes[name] for name, values in weights.items()}
        yield weights


class MamlVerifier(Verifier):
    method = "maml"
    learns_from_forgeries = True

    def prepare(self, features: Features) -> Prepared:
        return map_canvas(features)

    def enrol(self, references: Sequence[Prepared], forgeries: Sequence[Prepared] = ()) -> Arrays:
        others = list(forgeries) or list(self.weights[COHORT])
        shares = torch.tensor([0.5 / len(references)] * len(references) + [-0.5 / len(others)] * len(others))
        canvases = torch.tensor(np.stack([*references, *others]))
        weights = {
            name: torch.tensor(values, requires_grad=True) for name, values in self.weights.items() if name != COHORT
        }
        # Nothing is differentiated through these steps, and plain autograd takes them in half the time of `adaptation`.
        for _ in range(ENROLMENT_STEPS):
            slopes = torch.autograd.grad(cross_entropy(weights, canvases, shares), list(weights.values()))
            for values, slope in zip(weights.values(), slopes):
                values.data.sub_(slope, alpha=INNER_RATE)
        return {name: values.detach().numpy() for name, values in weights.items()}

    def score(self, template: Arrays, questioned: Sequence[Prepared]) -> NDArray[np.float64]:
        weights = {name: torch.tensor(values) for name, values in template.items()}
        return logits(weights, torch.tensor(np.stack(questioned))).double().numpy()
