"""Brings an archive up to date with a tenant's references and labelled signatures, from a store or a service."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from mmsign.formats.signature import SIGNATURE_ENDING
from mmsign.formats.stores.archive import Archive, Archived, ShardReader
from mmsign.formats.stores.dataset import Labels
from mmsign.formats.stores.records import Record, digest, with_ids
from mmsign.pipelines.ingest import SHARD_BYTES, SHARD_FILES
from mmsign.pipelines.outcome import Outcome
from mmsign.pipelines.runtime.jobs import batched
from mmsign.pipelines.runtime.progress import ProgressCallback, silent
from mmsign.serving.client import Client
from mmsign.serving.local_client import LocalClient
from mmsign.serving.parameters import LONGEST_PAGE, MOST_IDS
from mmsign.serving.schemas import LARGEST_DOWNLOAD_BYTES, Sample, SignerSamples
from mmsign.serving.service.erasure import note_export

STAMP = "exported"
"""In place of a source file's stamp. It tells these rows from those of `ingest`, which an export leaves alone."""
ORIGIN_COLUMN = "origin"

Source = Client | LocalClient


@dataclass(frozen=True)
class _Wanted:
    sample: Sample
    record: Record
    outdated: Archived | None
    """Its row under a label that has since been corrected."""


def export(source: Source, location: str | Path, progress: ProgressCallback = silent) -> Outcome:
    """Adds what is new, corrects labels, and erases what was deleted. What has merely expired in the store stays."""
    tenant, outcome = source.me().tenant, Outcome()
    with Archive(location, create=True).locked() as archive:
        if isinstance(source, LocalClient):
            note_export(source.store, tenant, archive.location)
        everything, outcome.set_aside = archive.copies()
        archive.remove_doubles(everything)
        own = [item for item in archive.catalog()[0] if item.stamp == STAMP and item.record.labels.tenant == tenant]
        next_position = max((item.record.labels.position + 1 for item in everything), default=0)
        wanted, outdated = _compare(source, tenant, own, archive.erased(), next_position, outcome)
        done = 0
        for shard in batched(wanted, lambda one: max((one.sample.size or 0) / SHARD_BYTES, 1 / SHARD_FILES)):
            with archive.new_shard(False, [ORIGIN_COLUMN]) as writer:
                for one, data in _with_files(source, archive, shard):
                    writer.add(one.record, STAMP, "", [(data, xxh3_64_hexdigest(data))])
                    outcome.add(Outcome(done=not one.outdated, size=len(data)))
                    progress("exporting", done := done + 1, len(wanted))
        if outdated:
            outcome.replaced = archive.remove(with_ids(outdated))
        # Asked last, so that it also covers a deletion during this run.
        names = {item.record.labels.name for item in own} | {one.record.labels.name for one in wanted}
        if doomed := _deleted(source, names):
            outcome.withdrawn = archive.erase(lambda labels: labels.name in doomed)
    return outcome


def _compare(
    source: Source, tenant: str, held: list[Archived], erased: frozenset[str], position: int, outcome: Outcome
) -> tuple[list[_Wanted], set[str]]:
    """What the archive lacks, and the ids of its rows whose label is no longer the store's."""
    by_name: dict[str, dict[str, Archived]] = {}
    for item in held:
        by_name.setdefault(item.record.labels.name, {})[item.record.labels.label] = item
    wanted: list[_Wanted] = []
    outdated: set[str] = set()
    for signer, sample in _every_sample(source):
        name = f"{signer.enrolment}/{sample.id}{SIGNATURE_ENDING}"
        rows = by_name.get(name, {})
        outdated.update(item.record.id for label, item in rows.items() if label != sample.label)
        earlier = next(iter(rows.values()), None)
        day = sample.created.date().isoformat()
        place = earlier.record.labels.position if earlier else position + len(wanted)
        labels = Labels(
            name, signer.id, sample.label, day, tenant, place, date=day, extra=((ORIGIN_COLUMN, sample.origin),)
        )
        # A sample never changes, so its name stands for its content, and nothing is fetched to know it again.
        record = Record(digest(tenant, name), labels)
        if sample.label in rows:
            outcome.already += 1
        elif record.recording in erased:
            outcome.erased += 1
        elif sample.size or earlier:
            wanted.append(_Wanted(sample, record, earlier))
    return wanted, outdated


def _every_sample(source: Source) -> Iterator[tuple[SignerSamples, Sample]]:
    after = ""
    while page := source.samples(after, LONGEST_PAGE):
        yield from ((signer, sample) for signer in page for sample in signer.samples)
        after = page[-1].id


def _with_files(source: Source, archive: Archive, wanted: list[_Wanted]) -> Iterator[tuple[_Wanted, bytes]]:
    """A corrected row takes its bytes from the archive, since the store's may have expired."""
    reader_of = lru_cache(4)(partial(ShardReader, archive.folder))
    for batch in _downloads(wanted):
        files = source.sample_files([one.sample.id for one in batch if not one.outdated])
        for one in batch:
            if one.outdated:
                yield one, next(reader_of(one.outdated.shard).checked(one.outdated)).to_pybytes()
            elif one.sample.id in files:  # Else it went meanwhile.
                yield one, files[one.sample.id]


def _downloads(wanted: list[_Wanted]) -> Iterator[list[_Wanted]]:
    batch: list[_Wanted] = []
    size = 0
    for one in wanted:
        size += one.sample.size or 0
        if batch and (size > LARGEST_DOWNLOAD_BYTES or len(batch) == MOST_IDS):
            yield batch
            batch, size = [], one.sample.size or 0
        batch.append(one)
    yield batch


def _deleted(source: Source, names: set[str]) -> set[str]:
    """The names of the rows whose signer or reference was deleted."""
    parts = {name: name.removesuffix(SIGNATURE_ENDING).split("/") for name in names}
    ids = sorted({one for own in parts.values() for one in own})
    gone = {
        one for start in range(0, len(ids), MOST_IDS) for one in source.deleted_samples(ids[start : start + MOST_IDS])
    }
    return {name for name, own in parts.items() if gone.intersection(own)}
