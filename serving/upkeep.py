"""Backup, restore and key rotation. A backup is a SQLite store, whatever it was taken from."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, func, select

from mmsign.formats.errors import InputError
from mmsign.serving import tables
from mmsign.serving.access import LOCAL
from mmsign.serving.database import Database
from mmsign.serving.dossier import Dossier
from mmsign.serving.store import Store, record, sqlite_url

ROWS_AT_ONCE = 100
SQLITE_MAGIC = b"SQLite format 3\0"


def back_up(store: Store, path: Path) -> None:
    if path.exists():
        raise InputError("exists", f"{path} already exists; a backup never overwrites a file")
    with tempfile.TemporaryDirectory(dir=path.absolute().parent) as folder:
        (draft := Path(folder) / "backup").touch(0o600)
        backup = Database(sqlite_url(draft))
        with store.database.snapshot() as source, backup.writing() as target:
            _copy(source, target, lambda _table, row: row)
        backup.engine.dispose()
        draft.rename(path)
    store.database.scrub()


def restore(store: Store, path: Path, *, replace: bool = False) -> None:
    """What the keys folder lists as deleted or revoked stays so."""
    gone = store.keyring.deletions()

    def surviving(table: Table, row: dict[str, Any]) -> dict[str, Any] | None:
        if table is tables.keys:
            return row | {"revoked": row["revoked"] or row["id"] in gone}
        if table is tables.audit:
            return {name: value for name, value in row.items() if name != "id"}
        if row.get("signer") in gone or (table is not tables.history and row.get("id") in gone):
            return None
        if table is tables.signers:
            store.keyring.key(row["master_key"])
            return row | {"revision": f"{row['revision']}+{len(gone)}"}
        return row | {"kind": "accepted"} if row.get("id") in gone else row

    with path.open("rb") as file:
        if file.read(len(SQLITE_MAGIC)) != SQLITE_MAGIC:
            raise InputError("damaged", f"{path} is not an mmsign backup")
    with tempfile.TemporaryDirectory(dir=store.place.home) as folder:
        backup = Database(sqlite_url(Path(shutil.copy(path, folder))), f"the backup {path}")
        with backup.snapshot() as source, store.database.writing() as target:
            if not source.scalar(select(func.count()).select_from(tables.tenants)):
                raise InputError("empty", f"{path} holds no tenants")
            if not replace and target.scalar(select(func.count()).select_from(tables.tenants)):
                raise InputError(
                    "exists", "the store is not empty; --replace discards all that is newer than the backup"
                )
            # The trail and the memory of signatures seen are newer than the backup, and must not go back with it.
            newer = _newer(source, target)
            for table in reversed(tables.metadata.sorted_tables):
                target.execute(table.delete())
            _copy(source, target, surviving)
            _put_back(store, target, *newer)
            _record_for_all(target, "restore")
        backup.engine.dispose()
    store.database.scrub()


def _newer(backup: Connection, live: Connection) -> tuple[list[Any], list[Any]]:
    audit, history = tables.audit, tables.history
    since = backup.scalar(select(func.max(audit.c.time))) or 0
    events = (
        select(*(column for column in audit.c if column.name != "id")).where(audit.c.time > since).order_by(audit.c.id)
    )
    seen = select(history).where(history.c.created > since, history.c.kind != "reference")
    return [row._asdict() for row in live.execute(events)], [row._asdict() for row in live.execute(seen)]


def _put_back(store: Store, connection: Connection, events: list[Any], seen: list[Any]) -> None:
    for tenant in {event["tenant"] for event in events}:
        store.ensure_tenant(connection, tenant)
    if events:
        connection.execute(tables.audit.insert(), events)
    signers = set(connection.scalars(select(tables.signers.c.id)))
    for row in seen:
        if row["signer"] in signers:
            store.insert_if_absent(connection, tables.history, **row)


def rotate_key(store: Store, *, drop_old: bool = False) -> int:
    """Wraps every signer's key under a new master key. The old ones stay for earlier backups, unless dropped."""
    store.keyring.add_key()
    newest, signers, count = store.keyring.current(), tables.signers, 0
    waiting = select(*signers.c["tenant", "name"]).where(signers.c.master_key != newest).limit(ROWS_AT_ONCE * 10)
    while True:
        with store.database.writing() as connection:
            rows = connection.execute(waiting.with_for_update()).all()
            for row in rows:
                Dossier(store, connection, row.tenant, row.name).rewrap()
            count += len(rows)
            if not rows:
                _record_for_all(connection, "rotate key")
                break
    store.database.scrub()
    if drop_old:
        store.keyring.keep_only({newest, store.keyring.current()})
    return count


def _record_for_all(connection: Connection, action: str) -> None:
    for tenant in connection.scalars(select(tables.tenants.c.name)).all():
        record(connection, tenant, LOCAL, action)


def _copy(
    source: Connection, target: Connection, change: Callable[[Table, dict[str, Any]], dict[str, Any] | None]
) -> None:
    for table in tables.metadata.sorted_tables:
        if table is tables.templates:  # They are rebuilt when needed.
            continue
        query = select(table).order_by(*table.primary_key).execution_options(yield_per=ROWS_AT_ONCE)
        for rows in source.execute(query).partitions():
            if kept := [changed for row in rows if (changed := change(table, row._asdict()))]:
                target.execute(table.insert(), kept)
