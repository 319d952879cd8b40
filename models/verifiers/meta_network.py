"""The default verifier's weights as a module, for training. `encode` and `reader` say what is done with them."""

import math

import torch
from torch import nn

from mmsign.models.verifiers.aligned_encoder import Encoder
from mmsign.models.verifiers.layers import dense
from mmsign.models.verifiers.reader import CONTEXT, PATCH_VALUES, TOKENS, VIEWS
from mmsign.operators.matching.gaps import GAPS
from mmsign.operators.matching.kinematics import ENCODER_INPUTS

FIRST_INNER_RATE = 0.05


class MetaNetwork(Encoder):
    def __init__(self, encoder: int, encoded: int, width: int, hidden: int) -> None:
        super().__init__(ENCODER_INPUTS, encoder, encoded)
        self.patch = nn.Parameter(dense(VIEWS * PATCH_VALUES, width).reshape(VIEWS, PATCH_VALUES, width))
        self.time = nn.Parameter(torch.zeros(TOKENS, width))
        self.context = nn.Parameter(dense(CONTEXT, width, gain=0.1))
        self.query = nn.Parameter(dense(width, width, gain=0.3))
        self.value = nn.Parameter(dense(width, width, gain=0.1))
        self.up = nn.Parameter(dense(width, width))
        self.up_bias = nn.Parameter(torch.zeros(width))
        self.down = nn.Parameter(dense(width, width, gain=0.1))
        self.pool = nn.Parameter(dense(width, 1, gain=0.1))
        self.hidden = nn.Parameter(dense(3 * (width + 2 * len(GAPS)) + CONTEXT, hidden, gain=0.5))
        self.hidden_bias = nn.Parameter(torch.zeros(hidden))
        self.head = nn.Parameter(dense(hidden + 1, 1, gain=0.3)[:, 0])
        self.log_rates = nn.Parameter(torch.full((hidden + 1,), math.log(FIRST_INNER_RATE)))
