"""Reads a feature store in this process, as the samples and signers that models work on."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from mmsign.formats.errors import InputError
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.signature import GatedSamples, Sensor, parse_signature
from mmsign.formats.stores.dataset import Labels
from mmsign.formats.stores.feature_store import MATRICES, FeatureStore
from mmsign.formats.stores.records import Record
from mmsign.models.evaluation.trials import Signer, group_by_signer
from mmsign.operators.features import Features, Recipe
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.pipelines.feature_rows import Row, derived_again, features_of, is_up_to_date


class Part(NamedTuple):
    ids: NDArray[np.uint64]
    """Hashes of the rows that count: those of the sensor that no earlier part has."""
    signers: set[str]


class Samples:
    """One sensor's rows, each signature once. It keeps eight bytes for each, and reads the rest when asked."""

    def __init__(self, location: str | Path, sensor: str | None = None) -> None:
        self.store = FeatureStore(location)
        found, sensors = {}, set()
        for part in self.store.parts(of_any_recipe=True):
            if rows := [row for row in self.store.rows(part) if sensor in (None, row["sensor"])]:
                ids = np.array([_hashed(row["id"]) for row in rows], np.uint64)
                found[part] = Part(ids, {Record.from_row(row).labels.claimed for row in rows})
                sensors |= {row["sensor"] for row in rows}
        if not found:
            raise InputError("empty", f"{location} holds no {sensor + ' ' if sensor else ''}signatures")
        if len(sensors) > 1:
            raise InputError("two_sensors", f"{location} holds both pen and radar signatures; choose with --sensor")
        self.sensor: Sensor = sensors.pop()
        self.parts = _without_doubles(found)

    @property
    def fingerprint(self) -> str:
        """Of which signatures these are, however they lie in parts."""
        return xxh3_128_hexdigest(np.sort(np.concatenate([part.ids for part in self.parts.values()])).tobytes())

    def labels(self) -> list[Labels]:
        return [labels for part in self.parts for labels, _ in self._labelled(part)]

    def usable_labels(self) -> Iterator[Labels]:
        """Of the rows that can be judged, one part at a time."""
        return (labels for part in self.parts for labels, row in self._labelled(part) if not row["problem"])

    def as_gated_here(self, recipe: Recipe) -> Recipe:
        """For a model that is fitted to these rows: it holds only for captures that are gated as they were."""
        return (
            replace(recipe, front_end=FrontEndSettings(**self.store.front_end())) if self.sensor == "radar" else recipe
        )

    def rows(
        self, signers: Collection[str] | None = None, recipe: Recipe | None = None, parts: Iterable[str] | None = None
    ) -> Iterator[tuple[Labels, Features | None]]:
        """What the store lacks of the recipe is derived from the kept signatures."""
        recipe, wanted = recipe or Recipe(), None if signers is None else set(signers)
        for part in self.parts if parts is None else parts:
            if wanted is not None and wanted.isdisjoint(self.parts[part].signers):
                continue
            held = {row["id"]: one for one, row in self._labelled(part) if wanted is None or one.claimed in wanted}
            is_ready = is_up_to_date(self.store, part, recipe)
            columns = [*MATRICES, *(recipe.operator_versions if is_ready else ["signature"])]
            for one, row in {row["id"]: row for row in self.store.rows(part, columns, held)}.items():
                features = features_of(row if is_ready else derived_again(row, recipe), recipe)
                if features and recipe.operators_for("radar"):
                    features = replace(features, profile=self._profile)
                yield held[one], features

    def signatures(self, signers: Collection[str]) -> dict[Labels, Any]:
        """The kept signatures of these signers' usable rows."""
        wanted = set(signers)
        parts = (name for name, part in self.parts.items() if not wanted.isdisjoint(part.signers))
        rows = (both for part in parts for both in self._labelled(part, ["signature"]))
        return {
            one: parse_signature(row["signature"]) for one, row in rows if one.claimed in wanted and not row["problem"]
        }

    def _labelled(self, part: str, columns: Sequence[str] = ()) -> list[tuple[Labels, Row]]:
        ids = set(self.parts[part].ids.tolist())
        rows = {row["id"]: row for row in self.store.rows(part, columns) if _hashed(row["id"]) in ids}
        return [(Record.from_row(row).labels, row) for row in rows.values()]

    @cached_property
    def _profile(self) -> RadarProfile | None:
        """That of the first capture, since the kept signatures are too large to read for each row's own."""
        rows = (row for part in self.parts for _, row in self._labelled(part, ["signature"]))
        first = next(parse_signature(row["signature"]) for row in rows if not row["problem"])
        return first.profile if isinstance(first, GatedSamples) else None

    def signers(self, names: Collection[str] | None = None, recipe: Recipe | None = None) -> list[Signer]:
        return group_by_signer(self.rows(names, recipe))


def _hashed(row_id: str) -> int:
    return xxh3_64_intdigest(row_id.encode())


def _without_doubles(parts: dict[str, Part]) -> dict[str, Part]:
    every = np.concatenate([part.ids for part in parts.values()])
    is_first = np.zeros(len(every), bool)
    is_first[np.unique(every, return_index=True)[1]] = True
    each = np.split(is_first, np.cumsum([len(part.ids) for part in parts.values()])[:-1])
    return {name: part._replace(ids=part.ids[kept]) for (name, part), kept in zip(parts.items(), each) if kept.any()}
