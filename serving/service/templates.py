"""Signers' templates: from memory, else from the store, else built anew. A stamp says which is current."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from cachetools import LRUCache, TTLCache, cached

from mmsign.formats.errors import InputError
from mmsign.formats.signature import Sensor
from mmsign.models.model import Model, Template, installed_model
from mmsign.models.policy import DRIFTED_REFERENCES
from mmsign.operators.features import Features, Recipe
from mmsign.serving.service.kept_signatures import usable_features
from mmsign.serving.service.publications import published_model
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store

CACHE_BYTES = 32 << 20
CACHE_S = 600
MODEL_CACHE_BYTES = 256 << 20
SEEN_MARK_BYTES = 100
TEMPLATE_VERSION = 4
"""A stored template of another version is built anew from the kept signatures."""


@dataclass(frozen=True)
class Enrolled:
    """A signer's references for one sensor, as they count now."""

    first: list[Features]
    drifted: list[Features]
    forgeries: list[Features]
    left_out: dict[str, str]
    """By a reference's id, why it cannot be judged any more."""
    ids: list[str]
    """Of all that count."""

    def template(self, model: Model, *, first_only: bool = False) -> Template:
        genuine = self.first if first_only else self.first + self.drifted
        return model.enrol([model.prepare(one) for one in genuine], [model.prepare(one) for one in self.forgeries])


class SignerTemplate(NamedTuple):
    template: Template
    references: list[str]
    """The ids of those that it was made from."""


class Templates:
    def __init__(self, store: Store) -> None:
        self._store = store
        # A publication never changes. Models are so small that every replica can hold every busy tenant's.
        models: LRUCache[str, Model] = LRUCache(MODEL_CACHE_BYTES, getsizeof=_model_size)
        self._load_model = cached(models, lock=threading.Lock())(partial(published_model, store))
        self._cache: TTLCache[str, SignerTemplate] = TTLCache(CACHE_BYTES, CACHE_S, getsizeof=_size)
        self._lock = threading.Lock()

    def model(self, signer: Any, sensor: Sensor) -> Model:
        publication = getattr(signer, f"{sensor}_model")
        return self._load_model(publication) if publication else installed_model(sensor)

    def enrolled(self, signer: Any, sensor: Sensor, recipe: Recipe | None = None) -> Enrolled:
        with self._store.database.reading() as connection:
            signer_record = SignerRecord(self._store, connection, signer.tenant, signer.name)
            held = signer_record.references(sensor)
            drifted = (
                [one for one in held if one.origin == "drift"][-DRIFTED_REFERENCES:] if signer.follow_drift else []
            )
            first = [one for one in held if one.origin == "enrolled" and one.label == "genuine"]
            parts = (first, drifted, [one for one in held if one.label != "genuine"])
            signatures = signer_record.signatures([one for part in parts for one in part])
        found = [usable_features(part, signatures, recipe) for part in parts]
        first, drifted, forgeries = ([features for _, features in usable] for usable, _ in found)
        left_out = {one: why for _, unusable in found for one, why in unusable.items()}
        return Enrolled(first, drifted, forgeries, left_out, [one.id for usable, _ in found for one, _ in usable])

    def template(self, signer: Any, sensor: Sensor, model: Model) -> SignerTemplate:
        """`signer` is the row just read, so a change or deletion on any replica holds here at once."""
        stamp = template_stamp(signer, sensor, model)
        with self._lock:
            if held := self._cache.get(stamp):
                return held
        with self._store.database.reading() as connection:
            stored = SignerRecord(self._store, connection, signer.tenant, signer.name).template(sensor, stamp)
        template = _parsed(stored) if stored else self._built(signer, sensor, model, stamp)
        with self._lock, suppress(ValueError):  # One that is larger than the whole cache is not held.
            self._cache[stamp] = template
        return template

    def _built(self, signer: Any, sensor: Sensor, model: Model, stamp: str) -> SignerTemplate:
        if not (enrolled := self.enrolled(signer, sensor, model.recipe)).first:
            message = f"{signer.name} has no genuine {sensor} signatures enrolled"
            if why := next(iter(enrolled.left_out.values()), None):
                message += f" that can still be used ({why}); enrol new ones"
            raise InputError("no_references", message)
        template = SignerTemplate(enrolled.template(model), enrolled.ids)
        with self._store.database.writing() as connection:
            signer_record = SignerRecord(self._store, connection, signer.tenant, signer.name, lock=True)
            if signer_record.row.revision == signer.revision:
                signer_record.keep_template(sensor, stamp, template_bytes(template))
        return template


def template_stamp(signer: Any, sensor: Sensor, model: Model) -> str:
    """A model's version covers its recipe."""
    return f"{TEMPLATE_VERSION}/{signer.id}/{signer.revision}/{signer.follow_drift}/{sensor}/{model.version}"


def template_bytes(held: SignerTemplate) -> bytes:
    about = json.dumps([held.template.references, held.template.with_forgeries, held.references])
    arrays = held.template.arrays | {"about": np.frombuffer(about.encode(), np.uint8)}
    return safetensors.numpy.save({name: np.ascontiguousarray(values) for name, values in arrays.items()})


def _parsed(data: bytes) -> SignerTemplate:
    arrays = safetensors.numpy.load(data)
    count, with_forgeries, references = json.loads(arrays.pop("about").tobytes())
    return SignerTemplate(Template(arrays, count, with_forgeries), references)


def _model_size(model: Model) -> int:
    return sum(values.nbytes for values in model.verifier.weights.values()) + SEEN_MARK_BYTES * len(model.seen)


def _size(held: SignerTemplate) -> int:
    return sum(values.nbytes for values in held.template.arrays.values())
