"""The radar paper's verifier: a meta-learned transformer, adapted to each signer by a few gradient steps."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import softplus

from mmsign.formats.errors import InputError
from mmsign.models.verifier import Arrays, Verifier
from mmsign.models.verifiers.paper_inputs import map_canvas, padded_canvas
from mmsign.models.verifiers.revision import REVISION_KEY, is_first_revision
from mmsign.models.verifiers.transformer import FirstTransformer, Transformer
from mmsign.operators.features import Features

if TYPE_CHECKING:
    from mmsign.models.training.learner import Learner

Parameters = dict[str, Tensor]
COHORT = "cohort"
"""Generated strangers' canvases, which every signer is adapted against."""
SMALLEST_GAP = 1.0
"""In log odds, between references and cohort. An adaptation that failed then accepts nobody."""
_CALLING = threading.Lock()


class Adaptation(NamedTuple):
    steps: int
    rate: float
    forgeries_weight: float
    """In the loss, where a signer has any. The references weigh a half, and the cohort the rest."""

    def signed_weights(self, references: int, forgeries: int, strangers: int) -> list[float]:
        """For a support set in that order, as `cross_entropy` takes them."""
        forged = self.forgeries_weight if forgeries else 0
        parts = ((0.5, references), (-forged, forgeries), (forged - 0.5, strangers))
        return [weight / count for weight, count in parts for _ in range(count)]


ADAPTATION = Adaptation(steps=3, rate=0.1, forgeries_weight=0.125)
"""The same in training and at enrolment. With more weight on a few forgeries, strangers get through."""
FIRST_ADAPTATION = Adaptation(steps=5, rate=0.05, forgeries_weight=0.5)
"""How the first revision enrols, which its thresholds were set for."""


def logits(module: nn.Module, parameters: Parameters, canvases: Tensor) -> Tensor:
    with _CALLING:  # The call puts the parameters into the module, where another signer's thread would find them.
        return functional_call(module, parameters, canvases, tie_weights=False)


def cross_entropy(parameters: Parameters, module: nn.Module, canvases: Tensor, signed_weights: Tensor) -> Tensor:
    """Equation 14. Each canvas has its weight in the loss: positive if it is genuine, negative if forged."""
    return (signed_weights.abs() * softplus(-signed_weights.sign() * logits(module, parameters, canvases))).sum()


def inner_loop(
    parameters: Parameters, gradient: Callable[[Parameters], Parameters], adaptation: Adaptation
) -> Iterator[Parameters]:
    """Equations 13 and 17: the parameters after each step down the support set's gradient."""
    for _ in range(adaptation.steps):
        slopes = gradient(parameters)
        parameters = {name: values - adaptation.rate * slopes[name] for name, values in parameters.items()}
        yield parameters


class MamlVerifier(Verifier):
    method = "maml"
    learns_from_forgeries = True
    default_steps, learning_rate = 3000, 2e-3
    default_sizes: ClassVar[Mapping[str, int]] = {"width": 64, "heads": 4, "layers": 1}

    @classmethod
    def learner(cls) -> "type[Learner]":
        from mmsign.models.training.maml_learner import MamlLearner

        return MamlLearner

    @classmethod
    def checked_sizes(cls, given: Mapping[str, int]) -> dict[str, int]:
        sizes = super().checked_sizes(given)
        if sizes["width"] % sizes["heads"]:
            raise InputError("bad_setting", f"a width of {sizes['width']} cannot be split among {sizes['heads']} heads")
        return sizes

    @cached_property
    def _module(self) -> nn.Module:
        return FirstTransformer() if is_first_revision(self.weights) else Transformer(**self.sizes)

    def prepare(self, features: Features) -> NDArray[np.float32]:
        return padded_canvas(features) if is_first_revision(self.weights) else map_canvas(features)

    def enrol(self, references: Sequence[NDArray], forgeries: Sequence[NDArray] = ()) -> Arrays:
        adaptation, cohort = FIRST_ADAPTATION if is_first_revision(self.weights) else ADAPTATION, self.weights[COHORT]
        signed_weights = torch.tensor(adaptation.signed_weights(len(references), len(forgeries), len(cohort)))
        canvases = torch.tensor(np.stack([*references, *forgeries, *cohort]))

        def gradient(parameters: Parameters) -> Parameters:
            """Nothing is differentiated through these steps, and plain autograd takes half the time of torch.func."""
            leaves = {name: values.detach().requires_grad_() for name, values in parameters.items()}
            loss = cross_entropy(leaves, self._module, canvases, signed_weights)
            return dict(zip(leaves, torch.autograd.grad(loss, list(leaves.values()))))

        start = {
            name: torch.tensor(values) for name, values in self.weights.items() if name not in (COHORT, REVISION_KEY)
        }
        *_, adapted = inner_loop(start, gradient, adaptation)
        template = {name: values.numpy() for name, values in adapted.items()}
        if adaptation is FIRST_ADAPTATION:
            return template
        own = logits(self._module, adapted, canvases).numpy()
        return _normalised(template, own[: len(references)].mean(), own[-len(cohort) :].mean())

    def score(self, template: Arrays, questioned: Sequence[NDArray]) -> NDArray[np.float64]:
        adapted = {name: torch.tensor(values) for name, values in template.items()}
        return logits(self._module, adapted, torch.tensor(np.stack(questioned))).double().numpy()


def _normalised(template: Arrays, references_score: float, cohort_score: float) -> Arrays:
    """Rescales the last layer so that the cohort scores zero and the references one.

    A distinctive signature's forgeries score high with it, so one threshold on the log odds suits few signers.
    """
    gap = max(references_score - cohort_score, SMALLEST_GAP)
    return template | {"head": template["head"] / gap, "head_bias": (template["head_bias"] - cohort_score) / gap}
