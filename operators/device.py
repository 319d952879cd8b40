"""Chooses between the CPU and a GPU, importing CuPy only when it may be needed."""

import importlib
import logging
import shutil
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, Literal

import numpy as np

from mmsign.formats.errors import InputError

Device = Literal["auto", "cpu", "cuda"]


@cache
def why_no_gpu() -> str:
    """Empty if CuPy can do the front end's work on a GPU. Finding a GPU is not enough: a library may be missing."""
    try:
        cupy = importlib.import_module("cupy")
    except ImportError:
        return "CuPy is not installed (install mmsign's cuda12 or cuda13 extra)"
    except OSError as error:  # It makes its cache's folder on import.
        return _passed_over(f"CuPy did not start ({error}); set CUPY_CACHE_DIR to a folder that can be written")
    try:
        if not cupy.cuda.runtime.getDeviceCount():
            return "no GPU was found"
    except RuntimeError as error:
        return f"CUDA did not start ({error})"
    try:  # The compiler and cuBLAS each load at their first use.
        matrix = cupy.ones((2, 2), np.complex64)
        cupy.abs(matrix @ matrix).get()
        if not importlib.import_module("mmsign.operators.radar.gpu_trial").gpu_agrees_with_cpu():
            return _passed_over("the GPU gives other features than the CPU does for a trial capture")
    except Exception as error:  # Each fails with a kind of its own.
        return _passed_over(f"CuPy cannot compute on the GPU ({error})")
    return ""


@cache
def why_no_training_gpu() -> str:
    """Empty if torch can compute on a GPU. It has CUDA libraries of its own, so CuPy's word says nothing of it."""
    torch = importlib.import_module("torch")
    if not torch.cuda.is_available():
        built = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU only"
        reason = f"torch, built for {built}, can use no GPU here"
        return _passed_over(reason) if shutil.which("nvidia-smi") else reason
    try:
        (torch.ones(2, 2, device="cuda") @ torch.ones(2, 2, device="cuda")).cpu()
    except RuntimeError as error:
        return _passed_over(f"torch cannot compute on the GPU ({error})")
    return ""


def _passed_over(reason: str) -> str:
    logging.getLogger(__name__).warning("this machine's GPU is not used: %s", reason)
    return reason


def resolve_device(device: str, why_not: Callable[[], str] = why_no_gpu) -> Literal["cpu", "cuda"]:
    if device not in ("auto", "cpu", "cuda"):
        raise InputError("bad_device", f"the device is auto, cpu or cuda, not {device!r}")
    if device == "cuda" and why_not():
        raise InputError("no_gpu", f"the cuda device was asked for, but {why_not()}; use --device cpu")
    return "cpu" if device == "cpu" or why_not() else "cuda"


def array_module(array: Any) -> ModuleType:
    return np if isinstance(array, np.ndarray) else importlib.import_module("cupy")


def to_host(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else array.get()
