"""Looks verdicts up. A station or an enroller sees only those of its own desk."""

from typing import Any

from sqlalchemy import Connection, Select, exists, select, tuple_

from mmsign.formats.errors import InputError
from mmsign.formats.signature import Sensor, parse_signature
from mmsign.operators.features import derive
from mmsign.serving.parameters import QueuePage, VerdictPage
from mmsign.serving.schemas import Caller, Drawing, VerdictRecord
from mmsign.serving.service.drawing import drawing
from mmsign.serving.service.kept_signatures import usable_features
from mmsign.serving.store.audit import is_station, station_name
from mmsign.serving.store.signer_record import SignerRecord, is_kept
from mmsign.serving.store.store import Store, checked_name, record
from mmsign.serving.store.tables import keys, questioned, signers, tenants, verdicts

NOT_KEPT = "the signature of this verdict is not kept; the tenant's keep_days says how long they are"
NOT_FOR_DESKS = ("score", "threshold", "note", "drift_references")


def find_verdict(store: Store, caller: Caller, verdict: str) -> VerdictRecord:
    with store.database.reading() as connection:
        return described(verdict_row(connection, caller, verdict), caller)


def list_verdicts(store: Store, caller: Caller, page: VerdictPage = VerdictPage()) -> list[VerdictRecord]:
    """The newest first."""
    query = _visible_to(caller).where(*page.conditions(verdicts.c.time))
    named = {name: getattr(page, name) for name in ("transaction", "reason", "review")}
    query = query.where(*(verdicts.c[name] == value for name, value in named.items() if value))
    if page.signer:
        own = select(signers.c.id).where(signers.c.tenant == caller.tenant, signers.c.name == page.signer)
        query = query.where(verdicts.c.signer == own.correlate(None).scalar_subquery())
    with store.database.reading() as connection:
        if page.station:
            query = query.where(is_station(connection, verdicts.c.actor, caller.tenant, page.station))
        if page.before:
            last = verdict_row(connection, caller, page.before)
            query = query.where(tuple_(verdicts.c.time, verdicts.c.id) < (last.time, last.id))
        rows = connection.execute(query.order_by(verdicts.c.time.desc(), verdicts.c.id.desc()).limit(page.limit))
        return [described(row, caller) for row in rows]


def review_queue(store: Store, caller: Caller, page: QueuePage = QueuePage()) -> list[VerdictRecord]:
    """The one that has waited longest first."""
    query = _visible_to(caller).where(verdicts.c.review == "open")
    with store.database.reading() as connection:
        if page.after:
            last = verdict_row(connection, caller, page.after)
            query = query.where(tuple_(verdicts.c.time, verdicts.c.id) > (last.time, last.id))
        rows = connection.execute(query.order_by(verdicts.c.time, verdicts.c.id).limit(page.limit))
        return [described(row, caller) for row in rows]


def kept_signature(store: Store, caller: Caller, verdict: str, sensor: Sensor | None = None) -> bytes:
    """As a .mmsig file. Of two sensors' records, the pen's unless the other is asked for."""
    with store.database.writing() as connection:
        return _opened(store, connection, caller, verdict, sensor)[2]


def verdict_drawing(store: Store, caller: Caller, verdict: str, sensor: Sensor | None = None) -> Drawing:
    """The kept signature beside the verdict's genuine references, or if all of those were removed, today's."""
    with store.database.writing() as connection:
        row, signer_record, data = _opened(store, connection, caller, verdict, sensor)
        held = [one for one in signer_record.references(sensor or row.sensors[0]) if one.label == "genuine"]
        chosen = [one for one in held if one.id in row.references] or held
        signatures = signer_record.signatures(chosen)
    if not (references := [features for _, features in usable_features(chosen, signatures)[0]]):
        raise InputError("no_references", f"{row.name} has no references left to draw it beside")
    return drawing(derive(parse_signature(data))[1], references)


def _opened(
    store: Store, connection: Connection, caller: Caller, verdict: str, sensor: Sensor | None
) -> tuple[Any, SignerRecord, bytes]:
    """Whoever is shown a kept signature is in the audit trail."""
    row = verdict_row(connection, caller, verdict)
    signer_record = SignerRecord(store, connection, caller.tenant, row.name)
    if not (kept := signer_record.questioned_bytes(row.id)):
        raise InputError("not_kept", NOT_KEPT)
    if not (data := kept.get(sensor or row.sensors[0])):
        raise InputError("not_found", f"this verdict had no {sensor} signature")
    record(connection, caller.tenant, caller.id, "view signature", signer=row.name, subject=row.id)
    return row, signer_record, data


def verdict_row(connection: Connection, caller: Caller, verdict: str) -> Any:
    """With the signer's `name`, the `station`'s, and whether the signature is `kept`."""
    if not (
        row := connection.execute(_visible_to(caller).where(verdicts.c.id == checked_name(verdict, "verdict"))).first()
    ):
        whose = "the tenant has" if caller.sees_scores else "this desk asked for"
        raise InputError("not_found", f"{whose} no verdict {verdict}")
    return row


def described(row: Any, caller: Caller) -> VerdictRecord:
    fields = row._asdict() | {"signer": row.name, "accepted": row.reason == "match"}
    return VerdictRecord(**fields | ({} if caller.sees_scores else dict.fromkeys(NOT_FOR_DESKS)))


def _visible_to(caller: Caller) -> Select:
    keep_days = select(tenants.c.keep_days).where(tenants.c.name == caller.tenant).scalar_subquery()
    kept = exists().where(questioned.c.verdict == verdicts.c.id, is_kept(keep_days)).label("kept")
    name = select(signers.c.name).where(signers.c.id == verdicts.c.signer).scalar_subquery().label("name")
    query = select(verdicts, name, station_name(verdicts.c.actor), kept).where(verdicts.c.tenant == caller.tenant)
    if caller.sees_scores:
        return query
    # A desk's successive keys share a name, and a review may outlast a key.
    own = keys.alias()
    desk = select(own.c.name).where(own.c.id == caller.id, own.c.name != "").scalar_subquery()
    namesakes = select(keys.c.id).where(keys.c.tenant == caller.tenant, keys.c.name == desk)
    return query.where((verdicts.c.actor == caller.id) | verdicts.c.actor.in_(namesakes))
