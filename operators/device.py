"""Chooses between the CPU and a GPU, importing CuPy only when it may be needed."""

import importlib
from functools import cache
from types import ModuleType
from typing import Any, Literal

import numpy as np

from mmsign.formats.errors import InputError

Device = Literal["auto", "cpu", "cuda"]


@cache
def why_no_gpu() -> str:
    """Empty if CuPy can use a GPU."""
    try:
        count = importlib.import_module("cupy").cuda.runtime.getDeviceCount()
    except ImportError:
        return "CuPy is not installed (install mmsign's cuda12 or cuda13 extra)"
    except RuntimeError as error:
        return f"CUDA did not start ({error})"
    return "" if count else "no GPU was found"


def resolve_device(device: str) -> Literal["cpu", "cuda"]:
    if device not in ("auto", "cpu", "cuda"):
        raise InputError("bad_device", f"the device is auto, cpu or cuda, not {device!r}")
    if device == "cuda" and why_no_gpu():
        raise InputError("no_gpu", f"the cuda device was asked for, but {why_no_gpu()}; use --device cpu")
    return "cpu" if device == "cpu" or why_no_gpu() else "cuda"


def array_module(array: Any) -> ModuleType:
    return np if isinstance(array, np.ndarray) else importlib.import_module("cupy")


def to_host(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else array.get()
