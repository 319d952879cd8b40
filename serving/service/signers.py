"""Lists, describes and deletes a tenant's signers."""

import time
from collections.abc import Iterator

from sqlalchemy import ColumnElement, case, func, select

from mmsign.formats.errors import InputError
from mmsign.formats.signature import Sensor
from mmsign.operators.features import Features, Recipe
from mmsign.serving.parameters import SignerPage
from mmsign.serving.schemas import Caller, DrawnReference, Signer, SignerRow
from mmsign.serving.service.drawing import drawn_points
from mmsign.serving.service.failures import clear_failures
from mmsign.serving.service.kept_signatures import usable_features
from mmsign.serving.store.signer_record import DAY_S, SignerRecord
from mmsign.serving.store.store import Store, folded, record
from mmsign.serving.store.tables import audit, references, signers, verdicts

RECENT_S, OFTEN_COUNT, OFTEN_SHARE = 30 * DAY_S, 3, 1 / 3
"""A signer fails often if so many of their recent verdicts, and such a share of them, were no accepts."""


def list_signers(store: Store, tenant: str, page: SignerPage = SignerPage()) -> list[SignerRow]:
    """In the order of their names."""
    count = select(func.count()).where(references.c.signer == signers.c.id).scalar_subquery().label("references")
    delay = case((signers.c.delayed_until > time.time(), signers.c.delayed_until)).label("delayed_until")
    query = select(signers.c.name.label("id"), *signers.c["created", "failures"], count, delay)
    query = (
        query.where(signers.c.tenant == tenant, *_conditions(tenant, page)).order_by(signers.c.name).limit(page.limit)
    )
    with store.database.reading() as connection:
        return [SignerRow(**row._asdict()) for row in connection.execute(query)]


def _conditions(tenant: str, page: SignerPage) -> Iterator[ColumnElement[bool]]:
    if page.after:
        yield signers.c.name > page.after
    if page.search:
        yield signers.c.folded_name.contains(folded(page.search), autoescape=True)
    if page.only == "delayed":
        yield signers.c.delayed_until > time.time()
    if page.only == "failing":
        is_recent, failed = verdicts.c.time > time.time() - RECENT_S, func.count().filter(verdicts.c.reason != "match")
        suspects = select(verdicts.c.signer).where(verdicts.c.tenant == tenant, is_recent, verdicts.c.reason != "match")
        yield signers.c.id.in_(suspects.group_by(verdicts.c.signer).having(func.count() >= OFTEN_COUNT))
        share = select(failed >= OFTEN_SHARE * func.count()).where(verdicts.c.signer == signers.c.id, is_recent)
        yield share.scalar_subquery()


def namesakes(store: Store, name: str) -> list[tuple[str, str]]:
    """The tenant and name of everyone whose name is this one, or differs only in case or spacing."""
    query = select(*signers.c["tenant", "name"]).where(signers.c.folded_name == folded(name))
    with store.database.reading() as connection:
        return [(row.tenant, row.name) for row in connection.execute(query)]


def describe_signer(store: Store, tenant: str, name: str) -> Signer:
    with store.database.reading() as connection:
        return SignerRecord(store, connection, tenant, name).describe()


def drawn_references(store: Store, caller: Caller, name: str) -> list[DrawnReference]:
    """Whoever is shown them is in the audit trail."""
    with store.database.writing() as connection:
        signer_record = SignerRecord(store, connection, caller.tenant, name)
        signatures = signer_record.signatures(held := signer_record.references())
        record(connection, caller.tenant, caller.id, "view references", signer=signer_record.row.name)
    drawn = []
    for one, features in usable_features(held, signatures)[0]:
        points, times_s = drawn_points(features)
        drawn.append(DrawnReference(id=one.id, points=points, times_s=times_s))
    return drawn


def delete_signer(store: Store, caller: Caller, name: str) -> None:
    with store.database.writing() as connection:
        (signer_record := SignerRecord(store, connection, caller.tenant, name, lock=True)).delete()
        own = audit.c.tenant == caller.tenant, audit.c.signer == signer_record.row.name
        # An earlier enrolment that a restore dropped may live on in an export, or in a later backup.
        if dropped := connection.scalars(select(audit.c.subject).where(*own, audit.c.action == "restore")).all():
            store.keyring.note_deletion(*dropped)
        record(connection, caller.tenant, caller.id, "delete signer", signer=signer_record.row.name)
    store.database.scrub()


def remove_reference(store: Store, caller: Caller, name: str, reference: str, *, dry_run: bool = False) -> Signer:
    """The answer's `removed` lists the reference and all that goes with it. A dry run only says so."""
    with store.database.writing() as connection:
        signer_record = SignerRecord(store, connection, caller.tenant, name, lock=True)
        held = signer_record.describe().references
        if not (removed := [one for one in held if one.id == reference]):
            raise InputError("not_found", f"{name} has no reference {reference}")
        # What the template took in later was let in on that reference's word.
        if (removed[0].origin, removed[0].label) == ("enrolled", "genuine"):
            removed += [one for one in held if (one.origin, one.sensor) == ("drift", removed[0].sensor)]
        for one in () if dry_run else removed:
            signer_record.remove_reference(one.id)
            record(
                connection, caller.tenant, caller.id, "remove reference", signer=signer_record.row.name, subject=one.id
            )
    store.database.scrub()
    return describe_signer(store, caller.tenant, name).model_copy(update={"removed": removed})


def lift_delay(store: Store, caller: Caller, name: str) -> Signer:
    with store.database.writing() as connection:
        clear_failures(signer_record := SignerRecord(store, connection, caller.tenant, name, lock=True))
        record(connection, caller.tenant, caller.id, "lift delay", signer=signer_record.row.name)
    return describe_signer(store, caller.tenant, name)


def genuine_references(store: Store, tenant: str, name: str, sensor: Sensor, recipe: Recipe) -> list[Features]:
    """Those that were enrolled, and are usable."""
    with store.database.reading() as connection:
        signer_record = SignerRecord(store, connection, tenant, name)
        chosen = [one for one in signer_record.references(sensor) if (one.origin, one.label) == ("enrolled", "genuine")]
        signatures = signer_record.signatures(chosen)
    return [features for _, features in usable_features(chosen, signatures, recipe)[0]]
