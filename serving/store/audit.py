"""Reads the audit trail."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, Connection, select, tuple_

from mmsign.formats.tables import as_typed, table_text
from mmsign.serving.parameters import LONGEST_PAGE, AuditFilter, AuditPage
from mmsign.serving.schemas import Event
from mmsign.serving.store.store import Store
from mmsign.serving.store.tables import audit, keys, verdicts

TYPED_COLUMNS = ("signer", "station", "transaction")


def events(store: Store, tenant: str, page: AuditPage = AuditPage(limit=LONGEST_PAGE)) -> list[Event]:
    """The newest first."""
    query = select(audit).where(audit.c.tenant == tenant)
    query = query.where(
        *(audit.c[name] == value for name in ("signer", "action", "outcome") if (value := getattr(page, name)))
    )
    with store.database.reading() as connection:
        if page.before is not None:
            query = query.where(_is_before(connection, tenant, page.before))
        query = query.where(*page.conditions(audit.c.time))  # After the cursor, as SQLite seeks by the first bound.
        if page.station:
            query = query.where(is_station(connection, audit.c.actor, tenant, page.station))
        shown = query.order_by(audit.c.time.desc(), audit.c.id.desc()).limit(page.limit).subquery()
        # The transaction is the verdict's, so that it goes when its signer is erased.
        transaction = select(verdicts.c.transaction).where(
            verdicts.c.id == shown.c.subject, verdicts.c.tenant == tenant
        )
        named = select(shown, station_name(shown.c.actor), transaction.scalar_subquery().label("transaction"))
        return [
            Event(**row._asdict()) for row in connection.execute(named.order_by(shown.c.time.desc(), shown.c.id.desc()))
        ]


def _is_before(connection: Connection, tenant: str, event: int) -> ColumnElement[bool]:
    """The order is that of time, which the indexes share with every filter. That of ids may differ a little."""
    time = connection.scalar(select(audit.c.time).where(audit.c.id == event, audit.c.tenant == tenant))
    return audit.c.id < event if time is None else tuple_(audit.c.time, audit.c.id) < (time, event)


def station_name(actor: Any) -> Any:
    """A column with the name of the key that acted, if it has one."""
    return select(keys.c.name).where(keys.c.id == actor, keys.c.name != "").scalar_subquery().label("station")


def is_station(connection: Connection, actor: Any, tenant: str, station: str) -> ColumnElement[bool]:
    """By a key's id, or by the name that a desk's successive keys share."""
    named = connection.scalars(select(keys.c.id).where(keys.c.tenant == tenant, keys.c.name == station))
    return actor.in_([station, *named])


def export(store: Store, tenant: str, chosen: AuditFilter = AuditFilter()) -> Iterator[str]:
    """CSV, a page at a time. The mark at its start tells spreadsheets that it is UTF-8."""
    header = [*Event.model_fields, "time_zone"]
    yield "\ufeff" + table_text(header, [])
    page = AuditPage(**dict(chosen), limit=LONGEST_PAGE)
    while found := events(store, tenant, page):
        yield table_text(header, (_cells(event, chosen) for event in found)).partition("\n")[2]
        page.before = found[-1].id


def _cells(event: Event, chosen: AuditFilter) -> list[object]:
    cells = vars(event) | {name: as_typed(getattr(event, name)) for name in TYPED_COLUMNS}
    cells["time"] = event.time.astimezone(chosen.zone).isoformat()
    return [*cells.values(), chosen.time_zone]
