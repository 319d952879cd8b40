"""The training loop, for one process or for each of several."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from mmsign.models.evaluation.trials import IMITATIVE, RANDOM, SKILLED, Protocol, Signer, ranked, run_trials
from mmsign.models.model import make_verifier
from mmsign.models.training.learner import Learner
from mmsign.models.verifier import Arrays

CHECKS = 8
"""How often a run is validated and saved."""
WARM_UP = 0.03
FINE_TUNING = 0.25
"""The share of the learning rate that a run keeps when it goes on from trained weights."""


def learner_class(method: str) -> type[Learner]:
    return getattr(import_module(f"mmsign.models.training.{method}_learner"), f"{method.title()}Learner")


@dataclass(frozen=True)
class Point:
    step: int
    loss: float | None
    validation_error: float | None


class Optimisation:
    def __init__(
        self,
        learner: Learner,
        group_count: int,
        validation: Sequence[Signer],
        summed: Callable[[Tensor], object] = lambda _: None,
    ) -> None:
        """`summed` adds a tensor up over all workers, in place. Only one of them needs the `validation` signers."""
        self.learner, self._group_count, self._validation, self._summed = learner, group_count, validation, summed
        self._weights = list(learner.weights.values())
        self._optimiser = torch.optim.AdamW(self._weights, fused=True)
        self.curve: list[Point] = []
        self.best: Arrays = learner.arrays()

    def run(self, stepped: Callable[[int], None] = lambda _: None) -> Iterator[Point]:
        """Yields at each check, which is the moment to save."""
        total = self.learner.training.total_steps
        if not self.curve:
            self._check(0, None)
        for stop in np.unique(np.linspace(0, total, CHECKS + 1).round().astype(int)).tolist():
            if stop > self.curve[-1].step:
                losses = []
                for step in range(self.curve[-1].step, stop):
                    losses.append(self._step(step, total))
                    stepped(step + 1)
                yield self._check(stop, float(torch.stack(losses).mean()))

    def _step(self, step: int, total: int) -> Tensor:
        loss, gradients = self.learner.gradient(step)
        flat = torch.cat([loss.reshape(1), *(gradient.flatten() for gradient in gradients)]) / self._group_count
        self._summed(flat)
        for weight, gradient in zip(self._weights, flat[1:].split([weight.numel() for weight in self._weights])):
            weight.grad = gradient.view_as(weight)
        torch.nn.utils.clip_grad_norm_(self._weights, 1.0)
        rate = self.learner.learning_rate * (FINE_TUNING if self.learner.start else 1)
        self._optimiser.param_groups[0]["lr"] = rate * min((step + 1) / (WARM_UP * total), 1 - step / total)
        self._optimiser.step()
        return flat[0].clone()

    def _check(self, step: int, loss: float | None) -> Point:
        error, learner = self._validation_error(), self.learner
        # Untrained weights are no candidate, but those that the run started from are.
        rivals = [
            p.validation_error for p in self.curve if p.validation_error is not None and (p.step or learner.start)
        ]
        if error is None or error <= min(rivals, default=1):
            self.best = learner.arrays()
        self.curve.append(Point(step, loss, error))
        return self.curve[-1]

    def _validation_error(self) -> float | None:
        if not self._validation:
            return None
        learner = self.learner
        weights = learner.completed(learner.sensor, learner.arrays(), learner.start, [])
        verifier = make_verifier(learner.training.method, learner.sensor, weights)
        protocol = Protocol((1, 5), draws=1, random_forgeries=4, with_forgeries=verifier.learns_from_forgeries)
        trials = run_trials(verifier, self._validation, protocol)
        found = [
            ranked(own, SKILLED, IMITATIVE) or ranked(own, RANDOM)
            for own in (trials[trials["references"] == count] for count in protocol.references)
        ]
        errors = [one[0].curve().equal_error_rate for one in found if one]
        return float(np.mean(errors)) if errors else None

    def to_bytes(self) -> bytes:
        arrays = {f"best/{name}": values for name, values in self.best.items()}
        for name, weight in self.learner.weights.items():
            for kind, values in ({"weight": weight} | self._optimiser.state[weight]).items():
                arrays[f"{kind}/{name}"] = values.detach().cpu().numpy()
        curve = json.dumps([vars(point) for point in self.curve]).encode()
        return safetensors.numpy.save(arrays | {"curve": np.frombuffer(curve, np.uint8)})

    def restore(self, data: bytes) -> None:
        arrays = safetensors.numpy.load(data)
        self.best, self.curve = saved_result(data)
        for name, weight in self.learner.weights.items():
            weight.data.copy_(torch.tensor(arrays[f"weight/{name}"]))
            for kind in ("step", "exp_avg", "exp_avg_sq"):
                self._optimiser.state[weight][kind] = torch.tensor(arrays[f"{kind}/{name}"], device=weight.device)


def saved_result(data: bytes) -> tuple[Arrays, list[Point]]:
    arrays = safetensors.numpy.load(data)
    best = {name.removeprefix("best/"): values for name, values in arrays.items() if name.startswith("best/")}
    return best, [Point(**point) for point in json.loads(arrays["curve"].tobytes())]
