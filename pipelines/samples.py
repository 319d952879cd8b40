"""Reads a feature store as the samples and signers that models work on."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from mmsign.formats.errors import InputError, PoorSignature
from mmsign.formats.signature import Sensor, parse_signature
from mmsign.formats.stores.dataset import Labels
from mmsign.formats.stores.feature_store import MATRICES, FeatureStore
from mmsign.formats.stores.records import Record
from mmsign.models.evaluation.trials import Signer, group_by_signer
from mmsign.operators.features import RECIPE, Features, derive

Row = tuple[Labels, Features | None]


class Samples:
    """One sensor's rows, each signature once."""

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

    def jobs(self, signers: Collection[str] | None = None) -> list[tuple[str, set[str]]]:
        chosen = [
            (part, {one for one, labels in ids.items() if signers is None or labels.claimed in signers})
            for part, ids in self.parts.items()
        ]
        return [job for job in chosen if job[1]]

    def rows(self, signers: Collection[str] | None = None, recipe: str = RECIPE) -> Iterator[Row]:
        return (row for job in self.jobs(signers) for row in read_rows(self.store, recipe, *job))

    def signers(self, names: Collection[str] | None = None, recipe: str = RECIPE) -> list[Signer]:
        return group_by_signer(self.rows(None if names is None else set(names), recipe))


def read_rows(store: FeatureStore, recipe: str, part: str, ids: Collection[str]) -> Iterable[Row]:
    """Features of another recipe are derived again from the kept signature, never used."""
    is_current = f"part-{recipe}-" in part
    for row in store.rows(part, MATRICES if is_current else ["signature"]):
        if row["id"] not in ids:
            continue
        features = None
        if is_current and not row["problem"]:
            features = Features(row["sensor"], row["track"], row["time_velocity"], recipe)
        elif not row["problem"]:
            try:
                features = derive(parse_signature(row["signature"]), recipe=recipe)[1]
            except PoorSignature:
                features = None
        yield Record.from_row(row).labels, features
