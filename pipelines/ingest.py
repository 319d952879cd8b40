"""Puts a data set's recordings into an archive, adding only what is new."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from mmsign.formats.archive import Archive, ShardWriter, capture_chunks
from mmsign.formats.capture import Capture
from mmsign.formats.dataset import UNLABELLED
from mmsign.formats.errors import InputError
from mmsign.formats.records import Record, SetAside, digest
from mmsign.pipelines.cluster import cores, ray_running
from mmsign.pipelines.jobs import Advance, batched, every_result, silent
from mmsign.pipelines.outcome import Outcome
from mmsign.pipelines.source import Listed, fetched, listing

SHARD_BYTES = 512 << 20
SHARD_FILES = 20_000


@dataclass(frozen=True)
class _Ingestion:
    source: str | Path
    archive: Archive
    known: frozenset[str]
    """The ids held, and the recordings held with labels."""
    config: Path | None
    layout: str
    compress: bool

    def __call__(self, batch: list[Listed]) -> tuple[Outcome, list[Record]]:
        outcome, records = Outcome(), []
        with self.archive.new_shard(self.compress) as writer:
            for listed in batch:
                try:
                    with fetched(self.source, listed):
                        records.append(record := self._add(listed, writer))
                except InputError as error:
                    outcome.set_aside.append(SetAside(listed.entry.labels.name, error.code, error.message))
                    continue
                outcome.add(Outcome(done=1, size=listed.size) if self._is_new(record) else Outcome(already=1))
        return outcome, records

    def _is_new(self, record: Record) -> bool:
        return record.id not in self.known and (record.labels.label != UNLABELLED or record.recording not in self.known)

    def _add(self, listed: Listed, writer: ShardWriter) -> Record:
        labels, recording = listed.entry.labels, listed.entry.read(self.config, self.layout)
        whole = [] if isinstance(recording, Capture) else [listed.entry.file_bytes()]

        def chunks() -> Iterable:
            return capture_chunks(recording) if isinstance(recording, Capture) else whole

        settings = json.dumps(recording.profile.to_dict()) if isinstance(recording, Capture) else ""
        checksums = [xxh3_64_hexdigest(chunk) for chunk in chunks()]
        record = Record(
            f"{digest(labels.tenant, labels.name, checksums)}.{digest(settings, listed.stated_date)}", labels
        )
        if self._is_new(record):
            writer.add(record, listed.stamp, settings, zip(chunks(), checksums))
        return record


def ingest(
    source: str | Path,
    location: str | Path,
    *,
    config: Path | None = None,
    layout: str = "",
    compress: bool = False,
    address: str | None = None,
    advance: Advance = silent,
) -> Outcome:
    """Copying needs no Ray, so only a cluster's address brings it in, and only for files that its workers can see."""
    with listing(source, config, layout) as everything, ExitStack() as stack:
        archive = Archive(location, create=True)
        held, damaged = archive.catalog()
        stamps = {item.stamp: item.record for item in held}
        everything = list({listed.stamp: listed for listed in everything}.values())
        fresh = _after(everything, stamps)
        known = {item.record.id for item in held} | {
            item.record.recording for item in held if item.record.labels.label != UNLABELLED
        }
        work = _Ingestion(source, archive, frozenset(known), config, layout, compress)
        batches = batched(fresh, lambda listed: max(listed.size / SHARD_BYTES, 1 / SHARD_FILES))
        if address and "://" not in str(source):
            stack.enter_context(ray_running(address))
            results: Iterable = every_result(work, batches, "ingesting", advance)
        else:
            # Copying lets other threads run; parsing small files does not.
            threads = cores() if any(listed.size > 1 << 20 for listed in fresh) else 1
            results = stack.enter_context(ThreadPoolExecutor(threads)).map(work, batches)
        outcome = Outcome(already=len(everything) - len(fresh), set_aside=damaged)
        current = [stamps[listed.stamp] for listed in everything if listed.stamp in stamps]
        for number, (part, records) in enumerate(results, 1):
            outcome.add(part)
            current += records
            advance("ingesting", number, len(batches))
    if not damaged and (outdated := relabelled((item.record for item in held), current)):
        outcome.replaced = archive.remove(lambda record: record.id in outdated)
    outcome.record(archive.folder)
    return outcome


def relabelled(held: Iterable[Record], current: Iterable[Record]) -> set[str]:
    """The ids of recordings that now stand under other labels or settings. Having none never replaces a label."""
    ids = {record.id: record for record in current}
    has_label = {record.recording for record in ids.values() if record.labels.label != UNLABELLED}
    present = {record.recording for record in ids.values()}
    return {
        record.id
        for record in held
        if record.id not in ids and record.recording in (present if record.labels.label == UNLABELLED else has_label)
    }


def _after(everything: list[Listed], stamps: dict[str, Record]) -> list[Listed]:
    """What is not yet archived, placed after what other data sets put there."""
    offsets = (
        stamps[one.stamp].labels.position - one.entry.labels.position for one in everything if one.stamp in stamps
    )
    offset = next(offsets, max((record.labels.position + 1 for record in stamps.values()), default=0))
    return [
        replace(
            one, entry=replace(one.entry, labels=replace(one.entry.labels, position=one.entry.labels.position + offset))
        )
        for one in everything
        if one.stamp not in stamps
    ]
