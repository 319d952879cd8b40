"""Reads the audit trail."""

from collections.abc import Iterator

from sqlalchemy import select

from mmsign.formats.tables import table_text
from mmsign.serving.schemas import Event
from mmsign.serving.store.store import Store
from mmsign.serving.store.tables import audit

PAGE = 1000


def events(store: Store, tenant: str, before: int | None = None, limit: int = PAGE) -> list[Event]:
    """The newest first."""
    query = select(audit).where(audit.c.tenant == tenant).order_by(audit.c.id.desc()).limit(limit)
    with store.database.reading() as connection:
        rows = connection.execute(query if before is None else query.where(audit.c.id < before))
        return [Event(**row._asdict()) for row in rows]


def export(store: Store, tenant: str) -> Iterator[str]:
    """CSV, a page at a time. The mark at its start tells spreadsheets that it is UTF-8."""
    header = list(Event.model_fields)
    yield "\ufeff" + table_text(header, [])
    page = events(store, tenant)
    while page:
        yield table_text(header, (list(event.model_dump(mode="json").values()) for event in page)).partition("\n")[2]
        page = events(store, tenant, page[-1].id)
