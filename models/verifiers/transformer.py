"""The radar paper's verification model (section 3.4), as a function of its weights so that MAML can adapt them.

Attention is written out: the fused kernels have no second derivative.
"""

import torch
from torch import Tensor
from torch.nn.functional import gelu

from mmsign.models.training.learner import Weights, dense
from mmsign.models.verifiers.paper_inputs import CANVAS_COLUMNS, CANVAS_ROWS

PATCH_ROWS = 5
WIDTH, HEADS, LAYERS = 32, 4, 2


def fresh_transformer(generator: torch.Generator) -> Weights:
    weights = {
        "patch": dense(generator, PATCH_ROWS * CANVAS_COLUMNS, WIDTH, gain=16),
        # The first row is the classification token with its time embedding: only their sum matters.
        "time": torch.randn(CANVAS_ROWS // PATCH_ROWS + 1, WIDTH, generator=generator) * 0.3,
        "head": dense(generator, WIDTH, 1, gain=0.1),
        "head_bias": torch.zeros(1),
    }
    for layer in range(LAYERS):
        weights |= {
            f"{layer}.qkv": dense(generator, WIDTH, 3 * WIDTH),
            f"{layer}.out": dense(generator, WIDTH, WIDTH),
            f"{layer}.up": dense(generator, WIDTH, 2 * WIDTH),
            f"{layer}.up_bias": torch.zeros(2 * WIDTH),
            f"{layer}.down": dense(generator, 2 * WIDTH, WIDTH),
        }
    return weights


def logits(weights: Weights, canvases: Tensor) -> Tensor:
    """[canvas, row, velocity] to the log odds that each is genuine."""
    patches = canvases.reshape(len(canvases), -1, PATCH_ROWS * CANVAS_COLUMNS) @ weights["patch"]
    tokens = torch.nn.functional.pad(patches, (0, 0, 1, 0)) + weights["time"]
    for layer in range(LAYERS):
        projected = (_normalised(tokens) @ weights[f"{layer}.qkv"]).unflatten(-1, (3, HEADS, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        if layer == LAYERS - 1:  # Only the classification token is read from the last layer.
            query, tokens = query[:, :, :1], tokens[:, :1]
        attention = (query @ key.mT * (WIDTH // HEADS) ** -0.5).softmax(dim=-1)
        tokens = tokens + (attention @ value).transpose(1, 2).flatten(2) @ weights[f"{layer}.out"]
        hidden = gelu(_normalised(tokens) @ weights[f"{layer}.up"] + weights[f"{layer}.up_bias"])
        tokens = tokens + hidden @ weights[f"{layer}.down"]
    return (_normalised(tokens[:, 0]) @ weights["head"] + weights["head_bias"])[:, 0]


def _normalised(tokens: Tensor) -> Tensor:
    """Layer normalisation, whose own scale the following matrix takes over."""
    centred = tokens - tokens.mean(dim=-1, keepdim=True)
    return centred * (centred.square().mean(dim=-1, keepdim=True) + 1e-5).rsqrt()
