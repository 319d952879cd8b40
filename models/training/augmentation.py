"""The radar paper's three augmentations (section 3.3), for a batch of canvases on their own device.

The random choices are drawn apart from their use, so that a CUDA graph can replay the use.
"""

from collections.abc import Collection

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

SEGMENTS = 8
LONGEST_DELAY_ROWS = 4


def draw_choices(random: np.random.Generator, shape: tuple[int, ...], kinds: Collection[str]) -> NDArray[np.float32]:
    """For each canvas: the decay, the stretch, the delay, and each segment's gain.

    Each of the `kinds` is applied to half of the canvases.
    """
    velocity, time, magnitude = (
        (random.random((*shape, 1)) < 0.5) & (kind in kinds) for kind in ("velocity", "time", "magnitude")
    )
    chosen = random.random((*shape, SEGMENTS)).argsort(axis=-1) < SEGMENTS // 2
    return np.concatenate(
        [
            np.where(velocity, random.uniform(0, 1, (*shape, 1)), 1),
            np.where(time, random.uniform(0.7, 1.3, (*shape, 1)), 1),
            np.where(time, random.uniform(0, 1, (*shape, 1)), 0),
            np.where(magnitude & chosen, 1 / (1 + random.uniform(-0.3, 0.3, (*shape, SEGMENTS))), 1),
        ],
        axis=-1,
        dtype=np.float32,
    )


def augment(canvases: Tensor, choices: Tensor) -> Tensor:
    """[..., row, velocity] under [..., CHOICES]."""
    rows, columns = canvases.shape[-2:]
    decay, stretch, delay, gains = choices.split([1, 1, 1, SEGMENTS], dim=-1)
    # The weaker direction in a frame is the pen's top.
    side = (torch.arange(columns, device=canvases.device) - columns // 2).sign()
    against_hand = side * (canvases * side).sum(dim=-1, keepdim=True) < 0
    canvases = torch.where(against_hand, canvases * decay[..., None], canvases)
    # Neither stretch nor delay may push the signature's end off the canvas.
    length = (canvases.amax(dim=-1) > 0).sum(dim=-1, keepdim=True)
    stretch = torch.minimum(stretch, rows / length)
    delay = (delay * (rows - length * stretch).clamp(0, LONGEST_DELAY_ROWS)).round()
    row = torch.arange(rows, device=canvases.device)
    weights = (1 - (((row - delay) / stretch)[..., None] - row).abs()).clamp(min=0)
    return ((weights @ canvases) * gains[..., row * SEGMENTS // rows, None]).clamp(max=1)
