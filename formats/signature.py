"""What is sent and kept of a signature. It depends on no model, so a new model asks nobody to sign again."""

import json
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from mmsign.formats.errors import InputError
from mmsign.formats.pen.trace import PenTrace, require_few_points
from mmsign.formats.radar.profile import RadarProfile

SIGNATURE_VERSION = 1
SIGNATURE_ENDING = ".mmsig"
MAX_RECORDING_S = 600.0
MAX_RANGE_BINS = 64

Sensor = Literal["pen", "radar"]


@dataclass(frozen=True)
class GatedSamples:
    """The slow-time samples of the few range bins around the hand, static echoes included."""

    profile: RadarProfile
    samples: NDArray[np.complex64]
    """[frame, channel, bin, loop], in ADC counts."""
    first_bin: int
    bin_m: float
    windows: NDArray[np.int16]
    """[frame, 2]: the first and last bin of the paper's range of interest, counted from `first_bin`."""
    hand_range_m: float | None
    lost_share: float
    """The share of loops that lost packets. Their samples are interpolated."""
    clipped_share: float


Signature = PenTrace | GatedSamples


def signature_bytes(signature: Signature) -> bytes:
    """Safetensors, whose `about` tensor is JSON. Radar samples are rounded to 16 bits, far below their noise."""
    about: dict[str, Any] = {"version": SIGNATURE_VERSION}
    if isinstance(signature, PenTrace):
        about["sensor"] = "pen"
        tensors: dict[str, NDArray] = {"t": signature.t, **signature.channels}
    else:
        parts = np.ascontiguousarray(signature.samples).view(np.float32)
        scale = float(max(parts.max(), -parts.min())) / 32767 or 1.0
        scalars = ("first_bin", "bin_m", "hand_range_m", "lost_share", "clipped_share")
        about |= {"sensor": "radar", "scale": scale, "profile": signature.profile.to_dict()}
        about |= {name: getattr(signature, name) for name in scalars}
        tensors = {"samples": np.rint(parts / scale).astype(np.int16), "windows": signature.windows}
    tensors["about"] = np.frombuffer(json.dumps(about).encode(), np.uint8)
    return safetensors.numpy.save({name: np.ascontiguousarray(value) for name, value in tensors.items()})


def parse_signature(data: bytes) -> Signature:
    try:
        tensors = safetensors.numpy.load(data)
        about = json.loads(tensors.pop("about").tobytes())
        if about["version"] != SIGNATURE_VERSION:
            raise InputError("newer_format", f"this signature has format {about['version']}; upgrade mmsign to read it")
        if about["sensor"] == "pen":
            require_few_points(max(values.size for values in tensors.values()))
            return PenTrace(tensors.pop("t").astype(float), {name: v.astype(float) for name, v in tensors.items()})
        return _gated(about, tensors["samples"], tensors["windows"])
    except InputError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError("damaged", f"this is not an mmsign signature ({error})") from error


def _gated(about: dict[str, Any], words: NDArray, windows: NDArray) -> GatedSamples:
    profile = RadarProfile.from_dict(about["profile"])
    frames, channels, bins, parts = words.shape
    hand_range_m = None if about["hand_range_m"] is None else float(about["hand_range_m"])
    if (
        (channels, parts, words.dtype) != (profile.channels, 2 * profile.loops, np.int16)
        or (windows.shape, windows.dtype) != ((frames, 2), np.int16)
        or not (0 < bins <= MAX_RANGE_BINS and 0 < frames * profile.frame_period_s <= MAX_RECORDING_S)
        or not (1e-9 < about["scale"] < 1e3 and 0 < about["bin_m"] < 1e4 and 0 <= about["first_bin"] < 4096)
        or not all(0 <= share <= 1 for share in (about["lost_share"], about["clipped_share"], (hand_range_m or 0) / 9))
    ):
        raise ValueError("its samples do not match its settings")
    return GatedSamples(
        profile,
        np.multiply(words, about["scale"], dtype=np.float32).view(np.complex64),
        int(about["first_bin"]),
        float(about["bin_m"]),
        windows,
        hand_range_m,
        float(about["lost_share"]),
        float(about["clipped_share"]),
    )
