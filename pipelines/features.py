"""Turns an archive into features on Ray Data. Each actor reads its own shards and writes its own parts."""

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from mmsign.formats.errors import InputError, PoorSignature
from mmsign.formats.recording import Recording, sensor_of
from mmsign.formats.signature import signature_bytes
from mmsign.formats.stores.archive import Archive, Archived, ShardReader
from mmsign.formats.stores.feature_store import FeatureStore
from mmsign.formats.stores.folder import Changed, Folder
from mmsign.formats.stores.records import Record, Selection, SetAside, with_ids
from mmsign.operators.device import resolve_device, why_no_gpu
from mmsign.operators.features import RECIPE, derive
from mmsign.pipelines.ingest import relabelled
from mmsign.pipelines.outcome import Outcome
from mmsign.pipelines.runtime.cluster import is_local, ray_running, use_gpus
from mmsign.pipelines.runtime.jobs import ProgressCallback, batched, map_jobs, silent

PART_BYTES = 512 << 20
PART_ROWS = 1000


def feature_row(record: Record, recording: Recording, device: str = "cpu") -> dict[str, Any]:
    row = record.row() | {"recipe": RECIPE, "sensor": sensor_of(recording)}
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


def missing(store: FeatureStore, wanted: Iterable[Record], erased: Collection[str]) -> set[str]:
    """The ids that a locked store lacks under today's recipe. Rows that are relabelled, erased or doubled go."""
    store.move_other_recipes_aside(RECIPE)
    parts = {part: store.records(part) for part in store.parts(of_any_recipe=True)}
    current, wanted = {part: parts[part] for part in store.parts()}, list(wanted)
    store.remove_doubles(current)
    outdated = relabelled(chain(*parts.values()), wanted)
    outdated |= {record.id for record in chain(*parts.values()) if record.recording in erased}
    if outdated:
        store.remove(with_ids(outdated))
    held = {record.id for record in chain(*current.values())}
    return {record.id for record in wanted if record.id not in held and record.recording not in erased}


@dataclass(frozen=True)
class Extraction:
    archive: Folder
    store: FeatureStore
    device: str

    def __call__(self, items: list[Archived]) -> tuple[Outcome, list[str]]:
        """The items are all of one shard, which an erasure or a correction may rewrite at any time."""
        while True:
            with suppress(Changed):
                rows, outcome = self._derived(items)
                break
        return write_part(self.store, rows, outcome), [item.record.id for item in items]

    def _derived(self, items: list[Archived]) -> tuple[list[dict[str, Any]], Outcome]:
        try:
            reader = ShardReader(self.archive, items[0].shard)
            held = reader.still_held(items)
        except FileNotFoundError:
            return [], Outcome(erased=len(items))
        except InputError as error:
            return [], Outcome(set_aside=[SetAside.of(one.record.labels, error.code, error.message) for one in items])
        rows, outcome = [], Outcome(erased=len(items) - len(held), size=sum(item.size for item in held))
        for item in held:
            try:
                rows.append(feature_row(item.record, reader.recording(item), self.device))
            except InputError as error:
                if error.code == "no_gpu":
                    raise
                outcome.set_aside.append(SetAside.of(item.record.labels, error.code, error.message))
        return rows, outcome


def build_features(
    archive_location: str | Path,
    location: str | Path,
    *,
    device: str = "auto",
    selection: Selection = Selection(),
    address: str | None = None,
    progress: ProgressCallback = silent,
) -> Outcome:
    archive = Archive(archive_location)
    if device != "auto" and is_local(address):
        resolve_device(device)  # A missing GPU is reported before anything is written.
    with FeatureStore(location, create=True).locked() as store:
        # Read under the store's lock, so that an erasure of both either is in this catalog or comes after this run.
        held, damaged = archive.catalog()
        erased = store.erased() | archive.erased()
        lacking = missing(store, (item.record for item in held), erased)
        chosen = [item for item in held if selection.admits(item.record.labels)]
        waiting = {item.record.id: item for item in chosen if item.record.id in lacking}
        left_out = sum(item.record.recording in erased for item in chosen)
        outcome = Outcome(already=len(chosen) - len(waiting) - left_out, erased=left_out, set_aside=damaged)
        if waiting:
            with ray_running(address):
                gpu = use_gpus(device, address, why_no_gpu)
                _extract(Extraction(archive.folder, store, "cuda" if gpu else "cpu"), waiting, outcome, progress)
        store.list_set_aside(outcome.set_aside)
    return outcome


def _extract(work: Extraction, waiting: dict[str, Archived], outcome: Outcome, progress: ProgressCallback) -> None:
    jobs = [
        job
        for _, items in groupby(waiting.values(), lambda item: item.shard)
        for job in batched(list(items), lambda item: max(item.size / PART_BYTES, 1 / PART_ROWS))
    ]
    total, started = len(waiting), time.monotonic()
    progress("features", 0, total)
    # One capture that kills its worker must not take the rest of its job with it.
    for attempt in (jobs, None):
        for part, ids in map_jobs(work, attempt or _singly(work.store, waiting, outcome), gpu=work.device == "cuda"):
            outcome.add(part)
            for one in ids:
                del waiting[one]
            rate = outcome.size / (time.monotonic() - started) / 1e9
            progress(f"features\t{rate:.3g} GB/s", total - len(waiting), total)
    lost = "its worker died each time it was tried"
    outcome.set_aside += [SetAside.of(item.record.labels, "worker_lost", lost) for item in waiting.values()]


def _singly(store: FeatureStore, waiting: dict[str, Archived], outcome: Outcome) -> list[list[Archived]]:
    """A lost job may have written its part all the same."""
    for part in store.parts() if waiting else ():
        outcome.done += sum(waiting.pop(row["id"], None) is not None for row in store.rows(part))
    return [[item] for item in waiting.values()]
