"""Kernels that are written once: numba compiles them for NumPy's arrays, and `cuda/translation.py` for CuPy's.

A portable kernel ends in nested `prange` loops. On a GPU each round of the innermost is a thread, so no round may read
what another writes. It works on numbers and C-ordered arrays, which it indexes by every axis and never from the end.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from mmsign.operators.simd import kernel

Array = Any
"""NumPy's or CuPy's."""


def portable(function: Callable[..., None]) -> Callable[..., None]:
    """The kernel runs where its first argument lies."""
    on_cpu = kernel(function)

    def run(*arguments: Any) -> None:
        if isinstance(arguments[0], np.ndarray):
            on_cpu(*arguments)
        else:
            from mmsign.operators.cuda.launching import launch_portable

            launch_portable(function, arguments)

    return run


@lru_cache(maxsize=256)
def table(xp: ModuleType, make: Callable[..., np.ndarray], *arguments: Hashable) -> Array:
    """What `make` gives, kept on the device. Its one copy is waited for, since any stream may read it next."""
    values = np.ascontiguousarray(make(*arguments))
    return values if xp is np else xp.asarray(values, blocking=True)


@kernel
def power_of(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@kernel
def sort_between(values: Array, start: int, stop: int) -> None:
    """Shell's sort, in place. A GPU's thread can call no library's."""
    gap = stop - start
    while gap > 1:
        gap = (gap + 1) // 3
        for one in range(start + gap, stop):
            value, place = values[one], one
            while place - gap >= start and values[place - gap] > value:
                values[place] = values[place - gap]
                place -= gap
            values[place] = value


@kernel
def first_from(ordered: Array, start: int, stop: int, least: float) -> int:
    """The first place between these whose value is `least` or more, else `stop`."""
    low, high = start, stop
    while low < high:
        middle = (low + high) // 2
        if ordered[middle] < least:
            low = middle + 1
        else:
            high = middle
    return low
