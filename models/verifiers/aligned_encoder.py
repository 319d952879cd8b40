"""The aligned and default verifiers' encoder as a module, for training. Verifying runs `encode` on NumPy arrays."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mmsign.models.verifiers.aligned import FAR_TAPS, NEAR_TAPS, encode, tap_rows
from mmsign.models.verifiers.layers import dense


class Encoder(nn.Module):
    """Two convolutions, beside a direct path from the inputs. It starts as plain warping of the inputs themselves."""

    def __init__(self, inputs: int, hidden: int, encoded: int) -> None:
        super().__init__()
        direct, own_row = dense(len(NEAR_TAPS) * inputs, encoded, gain=0.01), len(NEAR_TAPS) // 2 * inputs
        direct[own_row : own_row + inputs, :inputs] += torch.eye(inputs)
        self.near = nn.Parameter(dense(len(NEAR_TAPS) * inputs, hidden, gain=2))
        self.near_bias = nn.Parameter(torch.zeros(hidden))
        self.far = nn.Parameter(dense(len(FAR_TAPS) * hidden, hidden, gain=2))
        self.far_bias = nn.Parameter(torch.zeros(hidden))
        self.out = nn.Parameter(dense(hidden, encoded, gain=0.05))
        self.direct = nn.Parameter(direct)

    def forward(self, inputs: Tensor, rows: Tensor) -> Tensor:
        """[time, input], and each time's `tap_rows`, to [time, encoded]."""
        return encode(dict(self.named_parameters()), inputs, rows)


def end_to_end(signatures: Sequence[NDArray[np.float32]]) -> tuple[NDArray[np.float32], NDArray[np.intp], NDArray]:
    """The encoder's inputs and rows for several signatures in one call, and the edges between them."""
    starts = np.cumsum([0, *map(len, signatures)])
    taps = np.concatenate([tap_rows(len(one)) + start for one, start in zip(signatures, starts)], axis=1)
    return np.concatenate(signatures), taps, starts
