"""Eigenvectors of many small matrices in one launch. cuSOLVER would work on their padding too."""

from functools import cache
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from mmsign.operators.cuda.launching import compiled, launch
from mmsign.operators.portable import Array


def padded_eigh(matrices: Array, sizes: Array) -> tuple[Array, Array]:
    """As `numpy.linalg.eigh` of complex128 [matrix, row, column], which it overwrites.

    Each is positive semi-definite, and zero outside its first `sizes` rows and columns.
    An eigenvalue of zero gets a vector of zeros.
    """
    count, padded, _ = matrices.shape
    lengths = cupy.empty((count, padded), np.float64)
    values, vectors = cupy.zeros((count, padded), np.float64), cupy.zeros(matrices.shape, np.complex128)
    launch(_decompose(), matrices, sizes, padded, lengths, values, vectors, blocks=count)
    return values, vectors


@cache
def _decompose() -> Any:
    return compiled(Path(__file__).with_suffix(".cu").read_text()).get_function("decompose")
