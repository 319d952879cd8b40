"""The radar paper's three augmentations (section 3.3), for a batch of canvases on their own device.

The random choices are drawn apart from their use, so that a CUDA graph can replay the use.
"""

from collections.abc import Collection

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

SEGMENTS = 8
LARGEST_SHIFT_ROWS = 1
"""A canvas holds no rest before or after the signature, so the paper's shift in time is only as far as its ends err."""


def draw_choices(random: np.random.Generator, shape: tuple[int, ...], kinds: Collection[str]) -> NDArray[np.float32]:
    """For each canvas: the decay, the stretch, the shift of its start and of its end, and each segment's gain.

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
            np.where(time, random.uniform(-1, 1, (*shape, 2)) * LARGEST_SHIFT_ROWS, 0),
            np.where(magnitude & chosen, 1 / (1 + random.uniform(-0.3, 0.3, (*shape, SEGMENTS))), 1),
        ],
        axis=-1,
        dtype=np.float32,
    )


def as_another_signer(canvases: NDArray, random: np.random.Generator, kinds: Collection[str]) -> NDArray:
    """A task's canvases, all of them maybe backwards or upside down. A few signers are then four times as many."""
    is_backwards, is_upside_down = (random.random() < 0.5 and kind in kinds for kind in ("time", "velocity"))
    maps, log_durations = canvases[..., :-1], canvases[..., -1:]
    if is_backwards:
        maps = np.flip(maps, axis=-2)
    if is_upside_down:
        maps = np.flip(maps, axis=-1)
    return np.concatenate([maps, log_durations], axis=-1)


def augment(canvases: Tensor, choices: Tensor) -> Tensor:
    """Each `map_canvas` under its `draw_choices`."""
    maps, log_durations = canvases[..., :-1], canvases[..., -1:]
    rows, columns = maps.shape[-2:]
    decay, stretch, first_shift, last_shift, gains = choices.split([1, 1, 1, 1, SEGMENTS], dim=-1)
    # The weaker direction in a frame is the pen's top.
    side = (torch.arange(columns, device=maps.device) - columns // 2).sign()
    against_hand = side * (maps * side).sum(dim=-1, keepdim=True) < 0
    maps = torch.where(against_hand, maps * decay[..., None], maps)
    row = torch.arange(rows, device=maps.device)
    source = (row + first_shift + (last_shift - first_shift) * row / (rows - 1)).clamp(0, rows - 1)
    maps = (1 - (source[..., None] - row).abs()).clamp(min=0) @ maps
    # A stretched signature fills the same rows, and differs only in its duration.
    return torch.cat(
        [maps * gains[..., row * SEGMENTS // rows, None], log_durations + stretch.log()[..., None]], dim=-1
    )
