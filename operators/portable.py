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


class portable:
    """A decorator. The kernel runs where its first argument lies."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function, self.on_cpu = function, kernel(function)

    def __call__(self, *arguments: Any) -> None:
        if isinstance(arguments[0], np.ndarray):
            self.on_cpu(*arguments)
        else:
            from mmsign.operators.cuda.launching import launch_portable

            launch_portable(self._function, arguments)


@lru_cache(maxsize=256)
def table(xp: ModuleType, make: Callable[..., np.ndarray], *arguments: Hashable) -> Array:
    """What `make` gives, kept on the device. Its one copy is waited for, since any stream may read it next."""
    values = np.ascontiguousarray(make(*arguments))
    return values if xp is np else xp.asarray(values, blocking=True)


def for_kernels(values: np.ndarray, dtype: type) -> np.ndarray:
    """In the one form that kernels take, since each other would be compiled anew. It is copied only if it must be."""
    return np.require(values, dtype, ("C", "W"))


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
