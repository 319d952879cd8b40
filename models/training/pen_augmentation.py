"""Varies the triplet network's inputs, on their own device. The choices are drawn apart, as a CUDA graph needs.

A signer's signatures are all changed alike, which makes a new signer, and then each a little, as a hand varies.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmsign.models.verifiers.paper_inputs import PEN_POINTS

WARP_WAVES = 3


class Spread(NamedTuple):
    """Standard deviations."""

    warp: float
    """Of the slowest wave in the clock, as a share of the duration."""
    shape: float
    """Of each entry of the matrix that turns, shears and stretches the path."""
    log_duration: float
    log_pressure_power: float


BETWEEN_SIGNERS = Spread(warp=0.04, shape=0.15, log_duration=0.2, log_pressure_power=0.3)
WITHIN_SIGNER = Spread(warp=0.01, shape=0.04, log_duration=0.04, log_pressure_power=0.15)


def draw_choices(random: np.random.Generator, signers: NDArray[np.int64]) -> tuple[NDArray, ...]:
    """For each signature: the points to read, the path's matrix, the log of its stretch in time, pressure's power."""
    distinct, whose = np.unique(signers, return_inverse=True)

    def drawn(field: str, *shape: int) -> NDArray[np.float64]:
        shared = random.normal(0, getattr(BETWEEN_SIGNERS, field), (len(distinct), *shape))[whose]
        return shared + random.normal(0, getattr(WITHIN_SIGNER, field), shared.shape)

    clock, waves = np.linspace(0, 1, PEN_POINTS), np.arange(1, WARP_WAVES + 1)[:, None]
    warped = (clock + drawn("warp", WARP_WAVES) @ (np.sin(np.pi * waves * clock) / waves)).clip(0, 1)
    is_backwards = (random.random((len(distinct), 1)) < 0.5)[whose]
    points = np.rint(np.where(is_backwards, 1 - warped, warped) * (PEN_POINTS - 1)).astype(np.int64)
    mirrors = random.choice([-1, 1], (len(distinct), 1, 2))[whose]
    floats = (
        (np.eye(2) + drawn("shape", 2, 2)) * mirrors,
        drawn("log_duration", 1, 1),
        np.exp(drawn("log_pressure_power", 1, 1)),
    )
    return points, *(values.astype(np.float32) for values in floats)


def augment(samples: Tensor, points: Tensor, matrices: Tensor, log_stretches: Tensor, powers: Tensor) -> Tensor:
    """[signature, point, value], as `TripletVerifier.model_input` gives them, under their `draw_choices`."""
    warped = samples.take_along_dim(points[..., None], dim=1)
    radius, turns, inertial, pressure, log_duration = warped.split([1, 1, 6, 1, 1], dim=-1)
    angle = (turns - 0.5) * 2 * torch.pi
    path = torch.cat([radius * angle.cos(), radius * angle.sin()], dim=-1) @ matrices
    x, y = (path - path.mean(dim=1, keepdim=True)).split(1, dim=-1)
    radius = (x * x + y * y).sqrt()
    radius, turns = radius / (radius.amax(dim=1, keepdim=True) + 1e-9), y.atan2(x) / (2 * torch.pi) + 0.5
    return torch.cat([radius, turns, inertial, pressure**powers, log_duration + log_stretches], dim=-1)
