"""The training loop, for one process or for each of several."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from mmsign.formats.errors import InputError
from mmsign.models.evaluation.synthetic import fair_trials, forged
from mmsign.models.evaluation.trials import IMITATIVE, RANDOM, SKILLED, Protocol, Signer, ranked, run_trials
from mmsign.models.training.learner import Learner
from mmsign.models.training.plan import CurvePoint, TrainingPlan
from mmsign.models.training.shards import GROUPS, Turn
from mmsign.models.verifier import Arrays

CHECKS = 8
"""How often a run is validated and saved."""
VALIDATION = Protocol((1, 5), draws=1, random_forgeries=4)
LATER_CHECKPOINT_SLACK = 1.1
"""A few signers' error is this noisy, and weights from late in a run, at a low learning rate, are the steadier."""
WARM_UP_SHARE = 0.03
FINE_TUNING_SHARE = 0.25
"""Of its method's learning rate, for a run that goes on from trained weights."""
LARGEST_GRADIENT = 1.0
OnStep = Callable[[int, Tensor], None]
"""Told the number of steps done, and the last one's loss."""
AllReduce = Callable[[Tensor], object]
"""Adds a tensor up over all workers, in place."""
StreamShards = Callable[[list[list[int]]], Iterator[Mapping[int, Sequence[Signer]]]]
"""Given the numbers of the shards that each turn needs, it yields each turn's signers by shard."""


class TrainingLoop:
    def __init__(
        self,
        learner: Learner,
        group_count: int,
        validation: Sequence[Signer],
        all_reduce: AllReduce = lambda _: None,
        before_step: Callable[[int], None] = lambda _: None,
    ) -> None:
        """Only one of the workers needs the `validation` signers. Those with no forgeries get synthetic ones."""
        self.learner, self._group_count = learner, group_count
        self._validation = [
            signer if signer.samples[SKILLED] or signer.samples[IMITATIVE] else forged(signer)
            for signer in sorted(validation, key=lambda signer: signer.name)
        ]
        self._all_reduce, self._parameters = all_reduce, list(learner.parameters.values())
        self._before_step, training = before_step, learner.training
        usual_rate = training.verifier_class.learning_rate * (FINE_TUNING_SHARE if learner.start else 1)
        self._optimiser = torch.optim.AdamW(self._parameters, training.learning_rate or usual_rate, fused=True)
        total = training.total_steps
        self.schedule = torch.optim.lr_scheduler.LambdaLR(
            self._optimiser, lambda step: min((step + 1) / (WARM_UP_SHARE * total), 1 - step / total)
        )
        self.curve: list[CurvePoint] = []
        self.best: Arrays = learner.arrays()

    def run(self, on_step: OnStep = lambda *_: None) -> Iterator[CurvePoint]:
        """Yields at each check, which is the moment to save."""
        if not self.curve:
            self._check(0, None)
        checks = np.linspace(0, self.learner.training.total_steps, CHECKS + 1).round().astype(int)
        for stop in np.unique(checks[checks > self.curve[-1].step]).tolist():
            losses = []
            for step in range(self.curve[-1].step, stop):
                losses.append(self._step(step))
                on_step(step + 1, losses[-1])
            if not np.isfinite(loss := float(torch.stack(losses).mean())):
                raise InputError("diverged", f"the loss is {loss} by step {stop}; try a lower learning rate")
            yield self._check(stop, loss)

    def _step(self, step: int) -> Tensor:
        self._before_step(step)
        loss, gradients = self.learner.gradient(step)
        flat = torch.cat([loss.reshape(1), *(gradient.flatten() for gradient in gradients)]) / self._group_count
        self._all_reduce(flat)
        mean_loss, *means = flat.split([1, *(parameter.numel() for parameter in self._parameters)])
        for parameter, gradient in zip(self._parameters, means):
            parameter.grad = gradient.view_as(parameter)
        torch.nn.utils.clip_grad_norm_(self._parameters, LARGEST_GRADIENT)
        self._optimiser.step()
        self.schedule.step()
        return mean_loss[0].clone()

    def _check(self, step: int, loss: float | None) -> CurvePoint:
        error, learner = self._validation_error(), self.learner
        # Untrained weights are no candidate, but those that the run started from are, and win any doubt.
        bounds = [
            point.validation_error * (LATER_CHECKPOINT_SLACK if point.step else 1)
            for point in self.curve
            if point.validation_error is not None and (point.step or learner.start)
        ]
        if error is None or error <= min(bounds, default=1):
            self.best = learner.arrays()
        self.curve.append(CurvePoint(step, loss, error))
        return self.curve[-1]

    def _validation_error(self) -> float | None:
        if not self._validation:
            return None
        learner = self.learner
        verifier = learner.training.verifier_class(learner.sensor, learner.arrays(), learner.sizes)
        verifier = verifier.with_weights(learner.completed(verifier, learner.start, []))
        signers, protocols = self._validation, [VALIDATION]
        if verifier.learns_from_forgeries:
            protocols.append(replace(VALIDATION, draws=0, with_forgeries=True))
        found = [
            ranked(own, SKILLED, IMITATIVE) or ranked(own, RANDOM)
            for trials in (fair_trials(run_trials(verifier, signers, protocol), signers) for protocol in protocols)
            for own in (trials[trials["references"] == count] for count in VALIDATION.references)
        ]
        errors = [one[0].curve().equal_error_rate for one in found if one]
        return float(np.mean(errors)) if errors else None

    def to_bytes(self) -> bytes:
        """The state dicts as safetensors and JSON, so that resuming unpickles nothing."""
        optimiser = self._optimiser.state_dict()
        parts = {f"optimiser {number}": state for number, state in optimiser["state"].items()}
        parts |= {"module": self.learner.module.state_dict(), "best": self.best}
        tensors = {
            f"{part}/{name}": torch.as_tensor(values).cpu().clone(memory_format=torch.contiguous_format)
            for part, state in parts.items()
            for name, values in state.items()
        }
        plain = {"groups": optimiser["param_groups"], "schedule": self.schedule.state_dict(), "curve": self.curve}
        return safetensors.torch.save(
            tensors | {"plain/json": torch.tensor(list(json.dumps(plain).encode()), dtype=torch.uint8)}
        )

    def restore(self, data: bytes) -> None:
        parts, plain = _parsed(data)
        self.best, self.curve = saved_result(data)
        self.learner.module.load_state_dict(parts["module"])
        state = {number: parts[f"optimiser {number}"] for number in range(len(self._parameters))}
        self._optimiser.load_state_dict({"state": state, "param_groups": plain["groups"]})
        self.schedule.load_state_dict(plain["schedule"])


def start_loop(
    plan: TrainingPlan,
    groups: Sequence[int],
    stream: StreamShards,
    validation: Sequence[Signer],
    device: torch.device,
    all_reduce: AllReduce = lambda _: None,
    saved: bytes | None = None,
) -> TrainingLoop:
    """The loop of a worker with these groups, whose learner takes each turn's shards. It goes on from a `saved` one."""
    done, turns = saved_result(saved)[1][-1].step if saved else 0, plan.turns
    turns = turns[sum(turn.first_step <= done for turn in turns) - 1 :]
    later = {turn.first_step: turn for turn in turns[1:]}
    shards = stream([sorted({turn.shards[group] for group in groups}) for turn in turns])

    def signers_of(turn: Turn) -> dict[int, Sequence[Signer]]:
        fetched = next(shards)
        return {group: fetched[turn.shards[group]] for group in groups}

    def before_step(step: int) -> None:
        if step in later:
            learner.hold(signers_of(later[step]))

    learner = plan.learner(signers_of(turns[0]), device)
    loop = TrainingLoop(learner, GROUPS, validation, all_reduce, before_step)
    if saved:
        loop.restore(saved)
    return loop


def saved_result(data: bytes) -> tuple[Arrays, list[CurvePoint]]:
    """The best weights and the curve of a loop's `to_bytes`."""
    parts, plain = _parsed(data)
    best = {name: values.numpy() for name, values in parts["best"].items()}
    return best, [CurvePoint(*point) for point in plain["curve"]]


def _parsed(data: bytes) -> tuple[dict[str, dict[str, Tensor]], dict[str, Any]]:
    parts: dict[str, dict[str, Tensor]] = {}
    for key, values in safetensors.torch.load(data).items():
        part, _, name = key.partition("/")
        parts.setdefault(part, {})[name] = values
    return parts, json.loads(parts["plain"]["json"].numpy().tobytes())
