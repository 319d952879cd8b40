"""Puts a data set's recordings into an archive, adding only what is new."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from mmsign.formats.errors import InputError
from mmsign.formats.radar.capture import Capture
from mmsign.formats.stores.archive import Archive, ShardWriter, capture_chunks, samples_digest
from mmsign.formats.stores.dataset import DEFAULT_TENANT, UNLABELLED, Labels, extra_columns
from mmsign.formats.stores.records import Record, SetAside, digest, with_ids
from mmsign.pipelines.outcome import Outcome
from mmsign.pipelines.runtime.cluster import ray_running
from mmsign.pipelines.runtime.jobs import batched, run_jobs
from mmsign.pipelines.runtime.local_jobs import run_on_cores, run_on_threads
from mmsign.pipelines.runtime.progress import ProgressCallback, silent
from mmsign.pipelines.source import Listed, fetched, listing

SHARD_BYTES = 512 << 20
SHARD_FILES = 2_000
"""Few enough that cores can share a data set, and that an erasure rewrites little."""
LARGE_FILE_BYTES = 1 << 20
"""Copying such files lets other threads run. Parsing small ones does not, and needs processes."""
Ingested = tuple[Outcome, list[Record]]


@dataclass(frozen=True)
class _Ingestion:
    archive: Archive
    known: frozenset[str]
    """The ids held, and the recordings held with labels."""
    recordings: frozenset[str]
    """All that are held."""
    erased: frozenset[str]
    config: Path | None
    layout: str
    compress: bool

    def __call__(self, batch: list[Listed]) -> Ingested:
        outcome, records = Outcome(), []
        with self.archive.new_shard(self.compress, extra_columns(listed.entry.labels for listed in batch)) as writer:
            for listed in batch:
                if listed.origin in self.erased:  # It was set aside, and so never had its samples listed.
                    outcome.erased += 1
                    continue
                try:
                    with fetched(listed):
                        record, result = self._add(listed, writer)
                except InputError as error:
                    outcome.set_aside.append(SetAside.of(listed.entry.labels, error.code, error.message, listed.origin))
                    continue
                outcome.add(result)
                if not result.erased:
                    records.append(record)
        return outcome, records

    def _add(self, listed: Listed, writer: ShardWriter) -> tuple[Record, Outcome]:
        labels, recording = listed.entry.labels, listed.entry.read(self.config, self.layout)
        whole = [] if isinstance(recording, Capture) else [listed.entry.file_bytes()]

        def chunks() -> Iterable:
            return capture_chunks(recording) if isinstance(recording, Capture) else whole

        settings = ""
        if isinstance(recording, Capture):
            settings = json.dumps(recording.profile.to_dict())
            labels = replace(labels, simulated=labels.simulated or recording.simulated)
        checksums = [xxh3_64_hexdigest(chunk) for chunk in chunks()]
        record = Record(f"{self._recording(labels, checksums)}.{digest(settings, listed.stated_date)}", labels)
        if record.id in self.known or (labels.label == UNLABELLED and record.recording in self.known):
            return record, Outcome(already=1)
        if record.recording not in self.recordings and samples_digest(checksums) in self.erased:
            return record, Outcome(erased=1)
        writer.add(record, listed.stamp, settings, zip(chunks(), checksums))
        return record, Outcome(done=1, size=listed.size)

    def _recording(self, labels: Labels, checksums: list[str]) -> str:
        """Naming no tenant and naming the default one are the same, so a recording is known under either."""
        spellings = ("", DEFAULT_TENANT) if labels.identity[0] == DEFAULT_TENANT else (labels.tenant,)
        digests = [digest(tenant, labels.name, checksums) for tenant in spellings]
        return next((one for one in digests if one in self.recordings), digests[0])


def ingest(
    source: str | Path,
    location: str | Path,
    *,
    config: Path | None = None,
    layout: str = "",
    compress: bool = False,
    address: str | None = None,
    progress: ProgressCallback = silent,
) -> Outcome:
    """Copying needs no Ray, so only a cluster's address brings it in, and only for files that its workers can see."""
    with listing(source, config, layout) as everything, ExitStack() as stack:
        archive = stack.enter_context(Archive(location, create=True).locked())
        held, damaged = archive.copies()
        archive.remove_doubles(held)
        stamps = {item.stamp: item.record for item in held}
        everything = list({listed.stamp: listed for listed in everything}.values())
        fresh = _after(everything, stamps)
        known = {item.record.id for item in held} | {
            item.record.recording for item in held if item.record.labels.label != UNLABELLED
        }
        recordings = frozenset(item.record.recording for item in held)
        work = _Ingestion(archive, frozenset(known), recordings, archive.erased(), config, layout, compress)
        batches = batched(fresh, lambda listed: max(listed.size / SHARD_BYTES, 1 / SHARD_FILES))
        if address and "://" not in str(source):
            stack.enter_context(ray_running(address))
            results = run_jobs(work, batches, "ingesting", progress)
        elif any(listed.size > LARGE_FILE_BYTES for listed in fresh):
            results = run_on_threads(work, batches, "ingesting", progress)
        else:
            results = run_on_cores(work, batches, "ingesting", progress)
        outcome = Outcome(already=len(everything) - len(fresh), set_aside=damaged)
        current = [stamps[listed.stamp] for listed in everything if listed.stamp in stamps]
        for part, records in results:
            outcome.add(part)
            current += records
        if not damaged and (outdated := relabelled((item.record for item in held), current)):
            outcome.replaced = archive.remove(with_ids(outdated))
        archive.list_set_aside(outcome.set_aside)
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
    return [_moved(one, offset) if offset else one for one in everything if one.stamp not in stamps]


def _moved(listed: Listed, offset: int) -> Listed:
    labels = listed.entry.labels
    return replace(listed, entry=replace(listed.entry, labels=replace(labels, position=labels.position + offset)))
