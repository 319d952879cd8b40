"""The radar paper's verification model (section 3.4).

Attention is written out, since MAML needs its second derivative and torch's fused kernels have none.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from mmsign.models.verifiers.layers import dense
from mmsign.models.verifiers.paper_inputs import CANVAS_COLUMNS, CANVAS_ROWS, PADDED_ROWS
from mmsign.models.verifiers.revision import mark_revision

PATCHES, PADDED_PATCHES = 4, 16
DURATION_BINS, DURATION_BIN, DURATION_GAIN = 16, 0.2, 0.5
"""Overlapping bins of log duration, from 0.7 to 13 s. On those, a gradient step learns "about as long as these"."""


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


class Encoder(nn.Module):
    """Time patches and a classification token, through the layers, to the log odds that a signature is genuine."""

    def __init__(self, rows: int, patches: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.patch = nn.Parameter(dense(rows // patches * CANVAS_COLUMNS, width))
        # The first row is the classification token with its time embedding: only their sum matters.
        self.time = nn.Parameter(torch.randn(patches + 1, width) * 0.3)
        # From zero, the first step on a signer's references is not lost among random outputs.
        self.head = nn.Parameter(torch.zeros(width, 1))
        self.head_bias = nn.Parameter(torch.zeros(1))
        for number in range(layers):
            self.add_module(str(number), EncoderLayer(width, heads))

    def patch_tokens(self, maps: Tensor) -> Tensor:
        """[canvas, row, velocity] to [canvas, patch, width]."""
        return maps.reshape(len(maps), -1, len(self.patch)) @ self.patch

    def log_odds(self, tokens: Tensor) -> Tensor:
        tokens, layers = tokens + self.time, list(self.children())
        for layer in layers:
            tokens = layer(tokens, only_first=layer is layers[-1])
        return (_normalised(tokens[:, 0]) @ self.head + self.head_bias)[:, 0]


class Transformer(Encoder):
    def __init__(self, width: int, heads: int, layers: int) -> None:
        super().__init__(CANVAS_ROWS, PATCHES, width, heads, layers)
        self.duration = nn.Parameter(dense(DURATION_BINS, width))
        # What all signatures share would otherwise take up most of a gradient step.
        self.usual_row = nn.Parameter(torch.zeros(CANVAS_COLUMNS))
        mark_revision(self)

    def forward(self, canvases: Tensor) -> Tensor:
        """From each `map_canvas`. The classification token starts out as the signature's duration."""
        maps, log_durations = canvases[..., :-1] - self.usual_row, canvases[:, :1, -1:]
        bins = torch.arange(DURATION_BINS, device=canvases.device) - (DURATION_BINS - 1) / 2
        nearness = DURATION_GAIN * torch.exp(-0.5 * (log_durations / DURATION_BIN - bins).square())
        return self.log_odds(torch.cat([nearness @ self.duration, self.patch_tokens(maps)], dim=1))


class FirstTransformer(Encoder):
    """The first revision, which reads each `padded_canvas`."""

    def __init__(self) -> None:
        super().__init__(PADDED_ROWS, PADDED_PATCHES, width=32, heads=4, layers=2)

    def forward(self, canvases: Tensor) -> Tensor:
        return self.log_odds(pad(self.patch_tokens(canvases), (0, 0, 1, 0)))


def _normalised(tokens: Tensor) -> Tensor:
    """Layer normalisation, whose own scale the following matrix takes over."""
    centred = tokens - tokens.mean(dim=-1, keepdim=True)
    return centred * (centred.square().mean(dim=-1, keepdim=True) + 1e-5).rsqrt()
