"""The radar paper's verification model (section 3.4).

Attention is written out, since MAML needs its second derivative and torch's fused kernels have none.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from mmsign.models.verifiers.layers import dense
from mmsign.models.verifiers.paper_inputs import CANVAS_COLUMNS, CANVAS_ROWS

PATCH_ROWS = 5
PATCH_VALUES = PATCH_ROWS * CANVAS_COLUMNS


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Parameter(dense(width, 3 * width))
        self.out = nn.Parameter(dense(width, width))
        self.up = nn.Parameter(dense(width, 2 * width))
        self.up_bias = nn.Parameter(torch.zeros(2 * width))
        self.down = nn.Parameter(dense(2 * width, width))

    def forward(self, tokens: Tensor, only_first: bool) -> Tensor:
        """[canvas, token, width] to the same, or to its first token alone."""
        projected = (_normalised(tokens) @ self.qkv).unflatten(-1, (3, self.heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        if only_first:
            query, tokens = query[:, :, :1], tokens[:, :1]
        attention = (query @ key.mT * query.shape[-1] ** -0.5).softmax(dim=-1)
        tokens = tokens + (attention @ value).transpose(1, 2).flatten(2) @ self.out
        return tokens + gelu(_normalised(tokens) @ self.up + self.up_bias) @ self.down


class Transformer(nn.Module):
    def __init__(self, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.patch = nn.Parameter(dense(PATCH_VALUES, width, gain=16))
        # The first row is the classification token with its time embedding: only their sum matters.
        self.time = nn.Parameter(torch.randn(CANVAS_ROWS // PATCH_ROWS + 1, width) * 0.3)
        self.head = nn.Parameter(dense(width, 1, gain=0.1))
        self.head_bias = nn.Parameter(torch.zeros(1))
        for number in range(layers):
            self.add_module(str(number), EncoderLayer(width, heads))

    def forward(self, canvases: Tensor) -> Tensor:
        """[canvas, row, velocity] to the log odds that each is genuine."""
        patches = canvases.reshape(len(canvases), -1, PATCH_VALUES) @ self.patch
        tokens, layers = pad(patches, (0, 0, 1, 0)) + self.time, list(self.children())
        for layer in layers:
            tokens = layer(tokens, only_first=layer is layers[-1])
        return (_normalised(tokens[:, 0]) @ self.head + self.head_bias)[:, 0]


def _normalised(tokens: Tensor) -> Tensor:
    """Layer normalisation, whose own scale the following matrix takes over."""
    centred = tokens - tokens.mean(dim=-1, keepdim=True)
    return centred * (centred.square().mean(dim=-1, keepdim=True) + 1e-5).rsqrt()
