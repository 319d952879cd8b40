"""The signatures whose truth a person vouches for: enrolled references, and labelled verdicts.

What the service merely accepted is none of them, or a model would be trained on its own mistakes. Nor is a replay,
which is another signature's motion under a label of its own.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, func, select

from mmsign.formats.errors import InputError
from mmsign.formats.signature import Sensor, parse_signature
from mmsign.formats.stores.dataset import Labels
from mmsign.operators.features import Features, Recipe
from mmsign.serving.parameters import QueuePage
from mmsign.serving.schemas import LARGEST_DOWNLOAD_BYTES, Caller, Sample, SignerSamples
from mmsign.serving.service.evidence import signature_id, verdict_of
from mmsign.serving.service.kept_signatures import usable_features
from mmsign.serving.store.signer_record import SignerRecord, is_kept
from mmsign.serving.store.store import Store, record_each
from mmsign.serving.store.tables import questioned, references, signers, tenants, verdicts

IS_LABELLED = verdicts.c.label.is_not(None) & (verdicts.c.reason != "replay")


def list_samples(store: Store, tenant: str, page: QueuePage = QueuePage()) -> list[SignerSamples]:
    """A page of signers, in the order of their names."""
    query = select(*signers.c["id", "name"]).where(signers.c.tenant == tenant, signers.c.name > (page.after or ""))
    with store.database.reading() as connection:
        rows = connection.execute(query.order_by(signers.c.name).limit(page.limit)).all()
        found = _samples(connection, tenant, [row.id for row in rows])
    return [SignerSamples(id=row.name, enrolment=row.id, samples=found[row.id]) for row in rows]


def _samples(connection: Connection, tenant: str, signer_ids: Sequence[str]) -> dict[str, list[Sample]]:
    """By signer: the references first, and of each kind the oldest first."""
    found = defaultdict(list)
    columns = *references.c["id", "signer", "origin", "sensor", "label", "created"], _size(references)
    enrolled = select(*columns).where(references.c.signer.in_(signer_ids), references.c.origin == "enrolled")
    for row in connection.execute(enrolled.order_by(references.c.created, references.c.id)):
        found[row.signer].append(Sample(**row._asdict()))
    own = verdicts.c.signer.in_(signer_ids), IS_LABELLED
    keep_days = select(tenants.c.keep_days).where(tenants.c.name == tenant).scalar_subquery()
    kept = select(*questioned.c["verdict", "sensor"], _size(questioned)).join(verdicts).where(*own, is_kept(keep_days))
    sizes = {(row.verdict, row.sensor): row.size for row in connection.execute(kept)}
    labelled = select(*verdicts.c["id", "signer", "sensors", "label", "time"]).where(*own)
    for row in connection.execute(labelled.order_by(verdicts.c.time)):
        about = {"origin": "labelled", "label": row.label, "created": row.time}
        found[row.signer] += [
            Sample(id=signature_id(row.id, sensor), sensor=sensor, size=sizes.get((row.id, sensor)), **about)
            for sensor in row.sensors
        ]
    return found


def _size(table: Any) -> Any:
    return func.length(table.c.sealed).label("size")


def sample_files(store: Store, caller: Caller, ids: Sequence[str]) -> dict[str, bytes]:
    """By id, the .mmsig files of those samples that the store still holds. The audit trail says whose they were."""
    owners = select(references.c.signer).where(references.c.id.in_(ids))
    owners_too = select(verdicts.c.signer).where(verdicts.c.id.in_(map(verdict_of, ids)))
    query = select(*signers.c["id", "name"]).where(signers.c.id.in_(owners.union(owners_too)))
    files: dict[str, bytes] = {}
    counts, asked = {}, set(ids)
    with store.database.snapshot() as connection:
        names = {row.id: row.name for row in connection.execute(query.where(signers.c.tenant == caller.tenant))}
        wanted = {
            names[signer]: [one for one in own if one.id in asked]
            for signer, own in _samples(connection, caller.tenant, list(names)).items()
        }
        sizes = [one.size or 0 for own in wanted.values() for one in own]
        if len(sizes) > 1 and sum(sizes) > LARGEST_DOWNLOAD_BYTES:
            raise InputError("too_large", f"ask for {LARGEST_DOWNLOAD_BYTES >> 20} MiB at most at once, or for one")
        for name, own in wanted.items():
            files |= (found := _files(SignerRecord(store, connection, caller.tenant, name), own))
            counts[name] = len(found)
    with store.database.writing() as connection:
        rows = [{"signer": name, "outcome": f"signatures: {count}"} for name, count in counts.items() if count]
        record_each(connection, caller.tenant, caller.id, "export", rows)
    return files


def _files(signer_record: SignerRecord, samples: Sequence[Sample]) -> dict[str, bytes]:
    files = signer_record.reference_bytes([one.id for one in samples if one.origin == "enrolled"])
    for one in samples:
        if one.origin == "labelled" and (data := signer_record.questioned_bytes(verdict_of(one.id)).get(one.sensor)):
            files[one.id] = data
    return files


def deleted(store: Store, ids: Sequence[str]) -> list[str]:
    """Those of these enrolments and references that were deleted. A signature that merely expired was not."""
    return sorted(store.keyring.deletions().intersection(ids))


def labels_of(tenant: str, signer: str, sample: Sample, position: int = 0) -> Labels:
    return Labels(sample.id, signer, sample.label, tenant=tenant, position=position)


def sample_features(
    store: Store, tenant: str, name: str, sensor: Sensor, recipe: Recipe
) -> Iterator[tuple[Labels, Features]]:
    """A signer's usable samples, as a data set's rows."""
    with store.database.reading() as connection:
        signer = (signer_record := SignerRecord(store, connection, tenant, name)).row.id
        chosen = [one for one in _samples(connection, tenant, [signer])[signer] if one.sensor == sensor]
        signatures = {one: parse_signature(data) for one, data in _files(signer_record, chosen).items()}
    for position, (one, features) in enumerate(usable_features(chosen, signatures, recipe)[0]):
        yield labels_of(tenant, name, one, position), features
