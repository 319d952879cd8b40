"""The safetensors file of a model: its weights, a JSON description, and a checksum of both. Reading it runs nothing."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from mmsign.formats.errors import InputError

PLAIN_VERSION, MODEL_VERSION = 1, 2
LATER_FIELDS = ("sizes", "operators", "front_end")
"""Only a model that has one of these, or a network's revision, is of version 2.

 Release 0.1.0 would pass over them, and so must refuse it."""
MAX_MODEL_BYTES = 256 << 20
Description = dict[str, Any]


def pack(weights: dict[str, np.ndarray], description: Description) -> bytes:
    about = {name: value for name, value in description.items() if value or name not in LATER_FIELDS}
    version = MODEL_VERSION if about.keys() & set(LATER_FIELDS) or "revision" in weights else PLAIN_VERSION
    arrays = {name: np.require(values, requirements="C") for name, values in weights.items()}
    arrays["about"] = np.frombuffer(json.dumps({"version": version, **about}).encode(), np.uint8)
    return safetensors.numpy.save(arrays | {"checksum": _checksum(arrays)})


def unpack(data: bytes) -> tuple[dict[str, np.ndarray], Description]:
    with named_damage():
        weights = safetensors.numpy.load(data)
        if not np.array_equal(weights.pop("checksum"), _checksum(weights)):
            raise ValueError("it fails its checksum")
        about = json.loads(weights.pop("about").tobytes())
        if about["version"] not in (PLAIN_VERSION, MODEL_VERSION):
            raise InputError("newer_format", f"this model has format {about['version']}; upgrade mmsign to read it")
        return weights, {name: {} for name in LATER_FIELDS} | about


def read_bytes(path: str | Path) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(MAX_MODEL_BYTES)
    except OSError as error:
        raise InputError("unreadable", f"{path}: {error.strerror}") from error


def is_model_file(path: Path) -> bool:
    """A kept signature is safetensors too, but has no checksum."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return "checksum" in file.keys()  # noqa: SIM118 (it is no dictionary)
    except (SafetensorError, OSError):
        return path.suffix.lower() == ".safetensors"


def version_name(method: str, data: bytes) -> str:
    """As verdicts and the audit trail name a model."""
    return f"{method}-{hashlib.sha256(data).hexdigest()[:12]}"


@contextmanager
def named_damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise InputError("damaged", f"this is not an mmsign model ({error})") from error


def _checksum(arrays: dict[str, np.ndarray]) -> np.ndarray:
    """A flipped bit in a weight or threshold would otherwise change verdicts unseen."""
    return np.frombuffer(hashlib.sha256(safetensors.numpy.save(arrays)).digest(), np.uint8)
