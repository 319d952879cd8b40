"""Reads the audit trail."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select, tuple_

from mmsign.formats.tables import as_typed, cell_text, table_text
from mmsign.serving.parameters import LONGEST_PAGE, AuditFilter, AuditPage
from mmsign.serving.schemas import Event
from mmsign.serving.store.store import Store
from mmsign.serving.store.tables import audit, keys, verdicts

TYPED_COLUMNS, NUMBER_COLUMNS = ("signer", "station", "transaction"), ("id", "score", "threshold")
EXPORTED_AT_ONCE = 4000
NARROWEST_FIRST = ("signer", "station", "outcome", "action")
"""SQLite has no statistics to choose an index by, so it is left only that of the first of these that is given."""


def events(store: Store, tenant: str, page: AuditPage = AuditPage(limit=LONGEST_PAGE)) -> list[Event]:
    """The newest first."""
    return [Event(**row._asdict()) for row in _rows(store, tenant, page, page.before, page.limit)]


def _rows(store: Store, tenant: str, chosen: AuditFilter, before: int | None, limit: int) -> Sequence[Row]:
    """With the fields of Event, in their order."""
    # The transaction is the verdict's, so that it goes when its signer is erased.
    transaction = select(verdicts.c.transaction).where(verdicts.c.id == audit.c.subject, verdicts.c.tenant == tenant)
    columns = dict(audit.c) | {"station": station_name(audit.c.actor)}
    columns["transaction"] = transaction.scalar_subquery().label("transaction")
    with store.database.reading() as connection:
        query = select(*(columns[name] for name in Event.model_fields)).where(audit.c.tenant == tenant)
        query = query.where(*_filters(connection, tenant, chosen))
        if before is not None:
            query = query.where(_is_before(connection, tenant, before))
        query = query.where(*chosen.conditions(audit.c.time))  # After the cursor, as SQLite seeks by the first bound.
        return connection.execute(query.order_by(audit.c.time.desc(), audit.c.id.desc()).limit(limit)).all()


def _filters(connection: Connection, tenant: str, chosen: AuditFilter) -> Iterator[ColumnElement[bool]]:
    for place, name in enumerate(name for name in NARROWEST_FIRST if getattr(chosen, name)):
        column, value = audit.c["actor" if name == "station" else name], getattr(chosen, name)
        compared = column.concat("") if place and connection.dialect.name == "sqlite" else column
        yield is_station(connection, compared, tenant, value) if name == "station" else compared == value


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
    yield "\ufeff" + table_text([*Event.model_fields, "time_zone"], [])
    before, ending = None, f",{cell_text(chosen.time_zone)}\r\n"
    while rows := _rows(store, tenant, chosen, before, EXPORTED_AT_ONCE):
        columns = [_texts(name, cells, chosen) for name, cells in zip(Event.model_fields, zip(*rows))]
        yield ending.join(map(",".join, zip(*columns))) + ending
        before = rows[-1].id


def _texts(name: str, cells: Sequence[Any], chosen: AuditFilter) -> list[str]:
    """A column at a time, since most have few different cells, and numbers and times need no guarding."""
    if name == "time":
        zone = chosen.zone
        return [datetime.fromtimestamp(seconds, zone).isoformat() for seconds in cells]
    if name in NUMBER_COLUMNS:
        return ["" if number is None else str(number) for number in cells]
    texts = {cell: cell_text(as_typed(cell) if name in TYPED_COLUMNS else cell) for cell in set(cells)}
    return [texts[cell] for cell in cells]
