"""Compiles kernels and queues them on the current stream. Nothing here waits."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from mmsign.operators.cuda.translation import ENTRY, Parameter, translate

BLOCKS, THREADS_PER_BLOCK = 2048, 128
"""About as many threads as the largest GPUs hold. Each takes as many rounds as it must."""


def compiled(source: str, constants: Mapping[str, float] = {}) -> Any:
    """A module of kernels, in which each of the `constants` is defined. CuPy keeps it on disk."""
    literals = {name: f"{value}f" if isinstance(value, float) else str(value) for name, value in constants.items()}
    defines = "".join(f"#define {name} ({literal})\n" for name, literal in literals.items())
    prelude = Path(__file__).with_name("prelude.cu").read_text()
    return cupy.RawModule(code=defines + prelude + source, options=("--std=c++17",))


def launch(function: Any, *arguments: Any, blocks: int = BLOCKS) -> None:
    """An array is passed as its address, a whole number as `long long` and any other as `double`."""
    if not all(one.flags.c_contiguous for one in arguments if isinstance(one, cupy.ndarray)):
        raise ValueError("a kernel takes only arrays in C order")
    function((blocks,), (THREADS_PER_BLOCK,), arguments)


def launch_portable(function: Callable[..., None], arguments: Sequence[Any]) -> None:
    parameters, flat = [], []
    for one in arguments:
        if isinstance(one, cupy.ndarray):
            parameters.append((one.dtype, one.ndim))
            flat += [one, *one.shape]
        else:
            parameters.append((np.dtype(type(one)), 0))
            flat.append(one)
    launch(_translated(function, tuple(parameters)), *flat)


@cache
def _translated(function: Callable[..., None], parameters: tuple[tuple[np.dtype, int], ...]) -> Any:
    source = translate(function, [Parameter(dtype.name, axes) for dtype, axes in parameters])
    return compiled(source).get_function(ENTRY)
