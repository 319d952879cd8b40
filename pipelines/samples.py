"""Reads a feature store in this process, as the samples and signers that models work on."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from mmsign.formats.errors import InputError
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.signature import GatedSamples, Sensor, parse_signature
from mmsign.formats.stores.dataset import Labels
from mmsign.formats.stores.feature_store import MATRICES, FeatureStore
from mmsign.formats.stores.records import Record
from mmsign.models.evaluation.trials import Signer, group_by_signer
from mmsign.operators.features import Features, Recipe
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.pipelines.feature_rows import derived_again, features_of, is_up_to_date


class Samples:
    """One sensor's rows, each signature once. Their labels are read at once, and their features when asked for."""

    def __init__(self, location: str | Path, sensor: str | None = None) -> None:
        self.store = FeatureStore(location)
        found = {
            row["id"]: (part, row)
            for part in reversed(self.store.parts(of_any_recipe=True))
            for row in self.store.rows(part)
            if sensor in (None, row["sensor"])
        }
        if not found:
            raise InputError("empty", f"{location} holds no {sensor + ' ' if sensor else ''}signatures")
        if len(sensors := {row["sensor"] for _, row in found.values()}) > 1:
            raise InputError("two_sensors", f"{location} holds both pen and radar signatures; choose with --sensor")
        self.sensor: Sensor = sensors.pop()
        self.parts: dict[str, dict[str, Labels]] = {}
        """Each part's ids, with their labels."""
        for one, (part, row) in found.items():
            self.parts.setdefault(part, {})[one] = Record.from_row(row).labels

    def labels(self) -> list[Labels]:
        return [labels for ids in self.parts.values() for labels in ids.values()]

    def as_gated_here(self, recipe: Recipe) -> Recipe:
        """For a model that is fitted to these rows: it holds only for captures that are gated as they were."""
        return (
            replace(recipe, front_end=FrontEndSettings(**self.store.front_end())) if self.sensor == "radar" else recipe
        )

    def rows(
        self, signers: Collection[str] | None = None, recipe: Recipe | None = None
    ) -> Iterator[tuple[Labels, Features | None]]:
        """What the store lacks of the recipe is derived from the kept signatures."""
        recipe = recipe or Recipe()
        for part, held in self.parts.items():
            if not (ids := {one for one, labels in held.items() if signers is None or labels.claimed in signers}):
                continue
            is_ready = is_up_to_date(self.store, part, recipe)
            for row in self.store.rows(part, [*MATRICES, *(recipe.operator_versions if is_ready else ["signature"])]):
                if row["id"] in ids:
                    features = features_of(row if is_ready else derived_again(row, recipe), recipe)
                    if features and recipe.operators_for("radar"):
                        features = replace(features, profile=self._profile)
                    yield held[row["id"]], features

    @cached_property
    def _profile(self) -> RadarProfile | None:
        """That of the first capture, since the kept signatures are too large to read for each row's own."""
        rows = (
            row for part, ids in self.parts.items() for row in self.store.rows(part, ["signature"]) if row["id"] in ids
        )
        first = next(parse_signature(row["signature"]) for row in rows if not row["problem"])
        return first.profile if isinstance(first, GatedSamples) else None

    def signers(self, names: Collection[str] | None = None, recipe: Recipe | None = None) -> list[Signer]:
        return group_by_signer(self.rows(None if names is None else set(names), recipe))
