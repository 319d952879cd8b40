"""Initial weights. The networks hold bare parameters, as their names and shapes are those of the model files."""

import torch
from torch import Tensor


def dense(inputs: int, outputs: int, gain: float = 1.0) -> Tensor:
    """[input, output], scaled so that a layer multiplies its input's variance by `gain`."""
    return torch.randn(inputs, outputs) * (gain / inputs) ** 0.5
