"""A verifier with its calibration and provenance."""

import hashlib
import threading
import unicodedata
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.files import make_folder, write_file
from mmsign.formats.recording import Given, named_recordings
from mmsign.formats.signature import Sensor
from mmsign.formats.stores.dataset import DEFAULT_TENANT
from mmsign.models import model_file
from mmsign.models.evaluation.calibration import Calibration, Level
from mmsign.models.methods import BUILT_IN, DEFAULT_METHOD, INSTALLED_METHODS, find_method, known_method
from mmsign.models.places import Place, centre, group_by_place, matching_place, place_of
from mmsign.models.verifier import Arrays, Prepared, Verifier
from mmsign.models.verifiers.grouped import GroupedVerifier
from mmsign.operators.features import Features, Recipe, derive
from mmsign.operators.radar.settings import FrontEndSettings

INSTALLED_FOLDER = Path(__file__).parent / "weights"
_LOADING = threading.Lock()
PLACES, WITH_FORGERIES = "places", "with_forgeries"
"""In a radar's template: a row for each place of enrolment. A place's own arrays begin with its row's number."""


@dataclass(frozen=True)
class Decision:
    accepted: bool
    score: float
    """The log-likelihood ratio of genuine against forged."""
    threshold: float
    calibration: str
    device_doubt: float = 0.0
    """How much higher the score might have been on a finer device."""

    @property
    def is_too_coarse(self) -> bool:
        """Not accepted, but by so little that the device may be the cause."""
        return self.score < self.threshold <= self.score + self.device_doubt


@dataclass(frozen=True)
class Template:
    arrays: Arrays
    references: int
    with_forgeries: bool = False

    @staticmethod
    def of_places(places: Sequence[Place], templates: Sequence["Template"]) -> "Template":
        arrays = {f"{at}:{name}": values for at, one in enumerate(templates) for name, values in one.arrays.items()}
        adapted = np.array([one.with_forgeries for one in templates])
        arrays |= {PLACES: np.array(places), WITH_FORGERIES: adapted}
        return Template(arrays, sum(one.references for one in templates), bool(adapted.any()))

    def at(self, hand: Place | None) -> "Template":
        """Of the references from the hand's place. Raises PoorSignature if there are none."""
        places = [Place(int(signatures), *rest) for signatures, *rest in self.arrays[PLACES].tolist()]
        prefix = f"{(at := matching_place(places, hand))}:"
        arrays = {name.removeprefix(prefix): values for name, values in self.arrays.items() if name.startswith(prefix)}
        return Template(arrays, places[at].signatures, bool(self.arrays[WITH_FORGERIES][at]))


class Placed(NamedTuple):
    """What `Model.prepare` gives for a signature whose place before the radar is known."""

    prepared: Prepared
    place: Place | None

    @staticmethod
    def of(prepared: Prepared) -> "Placed":
        return prepared if isinstance(prepared, Placed) else Placed(prepared, None)


@dataclass(frozen=True, eq=False)
class Model:
    verifier: Verifier
    calibration: Calibration
    calibration_with_forgeries: Calibration | None = None
    seen: frozenset[str] = frozenset()
    """`signer_mark` of everyone it was trained or calibrated on, so that evaluation can leave them out."""
    training: dict[str, Any] = field(default_factory=dict)
    recipe: Recipe = field(default_factory=Recipe)
    """How its features must be derived."""

    @property
    def sensor(self) -> Sensor:
        return self.verifier.sensor

    @cached_property
    def version(self) -> str:
        return model_file.version_name(self.verifier.method, self.to_bytes())

    def has_seen(self, signer: str) -> bool:
        """Release 0.1.0 marked a name as it was typed, so each spelling of it is looked for."""
        default = f"{DEFAULT_TENANT}/"
        names = (signer, default + signer, signer.removeprefix(default))
        return any(
            signer_mark(unicodedata.normalize(form, name)) in self.seen for name in names for form in ("NFC", "NFD")
        )

    def prepare(self, features: Features) -> Prepared:
        """Does the work on one signature, for `enrol` and `decide`."""
        if features.sensor != self.sensor:
            raise InputError(
                "wrong_sensor", f"this is a {features.sensor} signature, and the model is for {self.sensor}"
            )
        if not self.recipe.is_met_by(features):
            raise InputError("other_recipe", "this model needs features from derive(..., recipe=model.recipe)")
        prepared = self.verifier.prepare(features)
        return Placed(prepared, place) if (place := place_of(features)) else prepared

    def enrol(self, references: Sequence[Prepared], forgeries: Sequence[Prepared] = ()) -> Template:
        """One signer's template. Forgeries are passed over by a method that cannot use them."""
        placed, forged = [Placed.of(one) for one in references], [Placed.of(one).prepared for one in forgeries]
        if not any(places := [one.place for one in placed]):
            return self._enrol(references, forged)
        groups = group_by_place(places)
        templates = [self._enrol([placed[at].prepared for at in group], forged) for group in groups]
        return Template.of_places([centre([places[at] for at in group]) for group in groups], templates)

    def _enrol(self, references: Sequence[Prepared], forgeries: Sequence[Prepared]) -> Template:
        if not self.calibration_with_forgeries:
            forgeries = ()
        elif forgeries:
            forgeries = self.verifier.worth_adapting_to(references[: self.calibration.most_references], forgeries)
        arrays = self.calibrated_verifier(bool(forgeries)).enrol(references, forgeries)
        return Template(arrays, len(references), bool(forgeries))

    def calibrated_verifier(self, with_forgeries: bool) -> Verifier:
        """The verifier whose scores the calibration holds for, with any number of references."""
        return GroupedVerifier(self.verifier, self.calibration_for(with_forgeries).most_references)

    def calibration_for(self, with_forgeries: bool) -> Calibration:
        return (with_forgeries and self.calibration_with_forgeries) or self.calibration

    def decide(self, template: Template, questioned: Prepared) -> Decision:
        """The calibrated score against a template, and whether it reaches the threshold.

        A radar signature from a place where the signer did not enrol gets no score: PoorSignature says how to move.
        """
        return self.decide_each(template, [questioned])[0]

    def decide_each(self, template: Template, questioned: Sequence[Prepared]) -> list[Decision]:
        placed = [Placed.of(one) for one in questioned]
        if PLACES in template.arrays:
            return [self._decide(template.at(one.place), [one.prepared])[0] for one in placed]
        return self._decide(template, [one.prepared for one in placed]) if placed else []

    def _decide(self, template: Template, questioned: Sequence[Prepared]) -> list[Decision]:
        calibration = self.calibration_for(template.with_forgeries)
        raw = self.calibrated_verifier(template.with_forgeries).score(template.arrays, questioned)
        if not np.isfinite(scores := calibration.apply(raw, template.references)).all():
            raise InputError("no_score", "the model gave no score for this signature")
        level = calibration.level(template.references)
        doubts = (level.slope * self.verifier.device_doubt(one) for one in questioned)
        return [
            Decision(score >= level.threshold, score, level.threshold, calibration.basis, doubt)
            for score, doubt in zip(scores.tolist(), doubts)
        ]

    def verify(self, references: Sequence[Given], questioned: Given) -> Decision:
        """A verdict from files or recordings. It stores nothing, and so knows no replays."""

        def prepared(given: Given) -> Prepared:
            ((_, recording),) = named_recordings([given])
            return self.prepare(derive(recording, recipe=self.recipe)[1])

        if isinstance(references, str | Path) or not references:
            raise InputError("no_references", "give a list of one or more reference signatures")
        return self.decide(self.enrol([prepared(one) for one in references]), prepared(questioned))

    def to_bytes(self) -> bytes:
        verifier, calibrations = self.verifier, [self.calibration, self.calibration_with_forgeries]
        description = {
            "recipe": self.recipe.name,
            "method": verifier.method,
            "sensor": self.sensor,
            "calibrations": [asdict(calibration) for calibration in calibrations if calibration],
            "seen": sorted(self.seen),
            "training": self.training,
            # A method of the user's may change its defaults, so its sizes are always written.
            "sizes": {} if verifier.method in BUILT_IN and verifier.sizes == verifier.default_sizes else verifier.sizes,
            "operators": self.recipe.operator_versions,
            "front_end": {} if self.recipe.front_end == FrontEndSettings() else asdict(self.recipe.front_end),
        }
        return model_file.pack(verifier.weights, description)

    def save(self, path: Path) -> None:
        make_folder(path.parent)
        write_file(path, self.to_bytes())


def signer_mark(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def parse_model(data: bytes) -> Model:
    weights, about = model_file.unpack(data)
    with model_file.named_damage():
        method = known_method(about["method"])
        recipe = Recipe(about["recipe"], FrontEndSettings(**about["front_end"]), method.operators)
        if recipe.operator_versions != about["operators"]:
            versions = f"{about['operators']}, and its method now has {recipe.operator_versions}"
            raise InputError("other_recipe", f"this model was trained on the operators {versions}; train it again")
        calibrations = [
            Calibration(**fields | {"levels": tuple(Level(**level) for level in fields["levels"])})
            for fields in about["calibrations"]
        ]
        with_forgeries = calibrations[1] if len(calibrations) > 1 else None
        verifier = method(about["sensor"], weights, about["sizes"])
        return Model(verifier, calibrations[0], with_forgeries, frozenset(about["seen"]), about["training"], recipe)


def load_model(path: str | Path, method: str | type[Verifier] | None = None) -> Model:
    """A model of a method of your own needs that `method`, unless an entry point declares it."""
    if method:
        find_method(method)
    data = model_file.read_bytes(path)
    try:
        return parse_model(data)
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
