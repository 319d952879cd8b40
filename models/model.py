"""A verifier with its calibration and provenance, and the safetensors file that keeps them."""

import hashlib
import json
import threading
import unicodedata
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from mmsign.formats.errors import InputError
from mmsign.formats.files import make_folder, write_file
from mmsign.formats.signature import Sensor
from mmsign.formats.stores.dataset import DEFAULT_TENANT
from mmsign.models.evaluation.calibration import Calibration, Level
from mmsign.models.verifier import Arrays, Prepared, Verifier
from mmsign.models.verifiers.grouped import GroupedVerifier
from mmsign.operators.features import RECIPE, Features, require_recipe

MODEL_VERSION = 1
DEFAULT_METHOD = "aligned"
METHODS = {"aligned": "AlignedVerifier", "dtw": "DtwVerifier", "maml": "MamlVerifier", "triplet": "TripletVerifier"}
"""Each is in the module of its name, imported on demand: only the papers' two need torch."""
INSTALLED_METHODS = ("aligned", "dtw")
INSTALLED_FOLDER = Path(__file__).parent / "weights"
MAX_MODEL_BYTES = 256 << 20
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Decision:
    accepted: bool
    score: float
    """The log-likelihood ratio of genuine against forged."""
    threshold: float
    calibration: str


@dataclass(frozen=True)
class Template:
    arrays: Arrays
    references: int
    with_forgeries: bool = False


@dataclass(frozen=True, eq=False)
class Model:
    verifier: Verifier
    calibration: Calibration
    calibration_with_forgeries: Calibration | None = None
    seen: frozenset[str] = frozenset()
    """`signer_mark` of everyone it was trained or calibrated on, so that evaluation can leave them out."""
    training: dict[str, Any] = field(default_factory=dict)
    recipe: str = RECIPE
    """How its features must be derived."""

    @property
    def sensor(self) -> Sensor:
        return self.verifier.sensor

    @property
    def is_installed(self) -> bool:
        method = self.verifier.method
        return method in INSTALLED_METHODS and self.version == installed_model(self.sensor, method).version

    @cached_property
    def version(self) -> str:
        return f"{self.verifier.method}-{hashlib.sha256(self.to_bytes()).hexdigest()[:12]}"

    def has_seen(self, signer: str) -> bool:
        """Release 0.1.0 marked a name as it was typed, so each spelling of it is looked for."""
        default = f"{DEFAULT_TENANT}/"
        names = (signer, default + signer, signer.removeprefix(default))
        return any(
            signer_mark(unicodedata.normalize(form, name)) in self.seen for name in names for form in ("NFC", "NFD")
        )

    def prepare(self, features: Features) -> Prepared:
        if features.sensor != self.sensor:
            raise InputError(
                "wrong_sensor", f"this is a {features.sensor} signature, and the model is for {self.sensor}"
            )
        if features.recipe != self.recipe:
            raise InputError("other_recipe", f"this model needs features from derive(..., recipe={self.recipe!r})")
        return self.verifier.prepare(features)

    def enrol(self, references: Sequence[Prepared], forgeries: Sequence[Prepared] = ()) -> Template:
        forgeries = forgeries if self.calibration_with_forgeries else ()
        arrays = self.calibrated_verifier(bool(forgeries)).enrol(references, forgeries)
        return Template(arrays, len(references), bool(forgeries))

    def calibrated_verifier(self, with_forgeries: bool) -> Verifier:
        """The verifier whose scores the calibration holds for, with any number of references."""
        return GroupedVerifier(self.verifier, self.calibration_for(with_forgeries).most_references)

    def calibration_for(self, with_forgeries: bool) -> Calibration:
        return (with_forgeries and self.calibration_with_forgeries) or self.calibration

    def decide(self, template: Template, questioned: Prepared) -> Decision:
        calibration = self.calibration_for(template.with_forgeries)
        raw = self.calibrated_verifier(template.with_forgeries).score(template.arrays, [questioned])
        score = float(calibration.apply(raw, template.references)[0])
        if not np.isfinite(score):
            raise InputError("no_score", "the model gave no score for this signature")
        threshold = calibration.level(template.references).threshold
        return Decision(score >= threshold, score, threshold, calibration.basis)

    def to_bytes(self) -> bytes:
        calibrations = [self.calibration, self.calibration_with_forgeries]
        about = {
            "version": MODEL_VERSION,
            "recipe": self.recipe,
            "method": self.verifier.method,
            "sensor": self.sensor,
            "calibrations": [asdict(calibration) for calibration in calibrations if calibration],
            "seen": sorted(self.seen),
            "training": self.training,
        }
        weights = {name: np.ascontiguousarray(values) for name, values in self.verifier.weights.items()}
        weights["about"] = np.frombuffer(json.dumps(about).encode(), np.uint8)
        return safetensors.numpy.save(weights | {"checksum": _checksum(weights)})

    def save(self, path: Path) -> None:
        make_folder(path.parent)
        write_file(path, self.to_bytes())


def _checksum(arrays: Arrays) -> np.ndarray:
    """A flipped bit in a weight or threshold would otherwise change verdicts unseen."""
    return np.frombuffer(hashlib.sha256(safetensors.numpy.save(arrays)).digest(), np.uint8)


def signer_mark(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def make_verifier(method: str, sensor: Sensor, weights: Arrays) -> Verifier:
    if method not in METHODS:
        raise InputError("bad_method", f"the method is one of {', '.join(METHODS)}, not {method!r}")
    return getattr(import_module(f"mmsign.models.verifiers.{method}"), METHODS[method])(sensor, weights)


def parse_model(data: bytes) -> Model:
    try:
        weights = safetensors.numpy.load(data)
        if not np.array_equal(weights.pop("checksum"), _checksum(weights)):
            raise ValueError("it fails its checksum")
        about = json.loads(weights.pop("about").tobytes())
        if about["version"] != MODEL_VERSION:
            raise InputError("newer_format", f"this model has format {about['version']}; upgrade mmsign to read it")
        require_recipe(about["recipe"])
        calibrations = [
            Calibration(**fields | {"levels": tuple(Level(**level) for level in fields["levels"])})
            for fields in about["calibrations"]
        ]
        verifier = make_verifier(about["method"], about["sensor"], weights)
        with_forgeries = calibrations[1] if len(calibrations) > 1 else None
        seen = frozenset(about["seen"])
        return Model(verifier, calibrations[0], with_forgeries, seen, about["training"], about["recipe"])
    except InputError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError, IndexError) as error:
        raise InputError("damaged", f"this is not an mmsign model ({error})") from error


def load_model(path: str | Path) -> Model:
    try:
        with Path(path).open("rb") as file:
            return parse_model(file.read(MAX_MODEL_BYTES))
    except OSError as error:
        raise InputError("unreadable", f"{path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(error.code, f"{path}: {error}") from None


def installed_model(sensor: Sensor, method: str = DEFAULT_METHOD) -> Model:
    """The model that ships in the package. Every caller, on any thread, gets the same object."""
    with _LOADING:
        return _load_installed(sensor, method)


@cache
def _load_installed(sensor: Sensor, method: str) -> Model:
    return load_model(INSTALLED_FOLDER / f"{method}-{sensor}.safetensors")


class ModelChoice:
    """What `--model` means: a file, which serves its own sensor, or the name of an installed method."""

    def __init__(self, choice: str | Path | None = None) -> None:
        is_method = choice is None or (str(choice) in INSTALLED_METHODS and not Path(choice).is_file())
        self._method = str(choice or DEFAULT_METHOD)
        self.loaded = None if is_method else load_model(str(choice))

    def __call__(self, sensor: Sensor) -> Model:
        return self.loaded or installed_model(sensor, self._method)
