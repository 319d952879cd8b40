"""Turns an archive into features on Ray Data. Each actor reads its own shards and writes its own parts."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from mmsign.formats.archive import Archive, Archived, ShardReader
from mmsign.formats.errors import InputError, PoorSignature
from mmsign.formats.feature_store import FeatureStore
from mmsign.formats.folder import Folder
from mmsign.formats.pen import PenTrace
from mmsign.formats.recording import Recording
from mmsign.formats.records import Record, Selection, SetAside
from mmsign.formats.signature import signature_bytes
from mmsign.operators.features import RECIPE, derive
from mmsign.pipelines.cluster import ray_running, use_gpus
from mmsign.pipelines.ingest import relabelled
from mmsign.pipelines.jobs import Advance, batched, map_jobs, silent
from mmsign.pipelines.outcome import Outcome

PART_BYTES = 512 << 20
PART_ROWS = 1000


def feature_row(record: Record, recording: Recording, device: str = "cpu") -> dict[str, Any]:
    row = record.row() | {"recipe": RECIPE, "sensor": "pen" if isinstance(recording, PenTrace) else "radar"}
    try:
        signature, features = derive(recording, device)
    except PoorSignature as error:
        return row | {"problem": f"{error.code}: {error}"}
    return row | {
        "track": features.track,
        "time_velocity": features.time_velocity,
        "signature": signature_bytes(signature),
    }


def write_part(store: FeatureStore, rows: list[dict[str, Any]], outcome: Outcome) -> Outcome:
    if rows:
        store.write(RECIPE, rows)
    outcome.done, outcome.poor = len(rows), sum("problem" in row for row in rows)
    return outcome


def missing(store: FeatureStore, wanted: Iterable[Record]) -> set[str]:
    """The ids that the store lacks under today's recipe. Rows that the wanted ones relabel are removed."""
    store.move_other_recipes_aside(RECIPE)
    parts = {part: store.records(part) for part in store.parts(of_any_recipe=True)}
    held, wanted = [record for part in store.parts() for record in parts[part]], list(wanted)
    if outdated := relabelled(chain(*parts.values()), wanted):
        store.remove(lambda record: record.id in outdated)
    return {record.id for record in wanted} - {record.id for record in held}


@dataclass(frozen=True)
class Extraction:
    archive: Folder
    store: FeatureStore
    device: str

    def __call__(self, items: list[Archived]) -> tuple[Outcome, list[str]]:
        outcome, rows, reader = Outcome(size=sum(item.size for item in items)), [], None
        for item in items:
            try:
                reader = reader or ShardReader(self.archive, item.shard)
                rows.append(feature_row(item.record, reader.recording(item), self.device))
            except InputError as error:
                if error.code == "no_gpu":
                    raise
                outcome.set_aside.append(SetAside(item.record.labels.name, error.code, error.message))
        return write_part(self.store, rows, outcome), [item.record.id for item in items]


def build_features(
    archive_location: str | Path,
    location: str | Path,
    *,
    device: str = "auto",
    selection: Selection = Selection(),
    address: str | None = None,
    advance: Advance = silent,
) -> Outcome:
    archive = Archive(archive_location)
    if device != "auto":
        use_gpus(device, address)  # A missing GPU is reported before anything is written.
    store = FeatureStore(location, create=True)
    held, damaged = archive.catalog()
    lacking = missing(store, (item.record for item in held))
    chosen = [item for item in held if selection.admits(item.record.labels)]
    waiting = {item.record.id: item for item in chosen if item.record.id in lacking}
    outcome = Outcome(already=len(chosen) - len(waiting), set_aside=damaged)
    jobs = [
        job
        for _, items in groupby(waiting.values(), lambda item: item.shard)
        for job in batched(list(items), lambda item: max(item.size / PART_BYTES, 1 / PART_ROWS))
    ]
    if jobs:
        with ray_running(address):
            gpu = use_gpus(device, address)
            work = Extraction(archive.folder, store, "cuda" if gpu else "cpu")
            total, started = len(waiting), time.monotonic()
            advance("features", 0, total)
            # One capture that kills its worker must not take the rest of its job with it.
            for attempt in (jobs, None):
                for part, ids in map_jobs(work, attempt or _singly(store, waiting, outcome), gpu=gpu):
                    outcome.add(part)
                    for one in ids:
                        del waiting[one]
                    rate = outcome.size / (time.monotonic() - started) / 1e9
                    advance(f"features\t{rate:.3g} GB/s", total - len(waiting), total)
    lost = "its worker died each time it was tried"
    outcome.set_aside += [SetAside(item.record.labels.name, "worker_lost", lost) for item in waiting.values()]
    outcome.record(store.folder)
    return outcome


def _singly(store: FeatureStore, waiting: dict[str, Archived], outcome: Outcome) -> list[list[Archived]]:
    """A lost job may have written its part all the same."""
    for part in store.parts() if waiting else ():
        outcome.done += sum(waiting.pop(row["id"], None) is not None for row in store.rows(part))
    return [[item] for item in waiting.values()]
