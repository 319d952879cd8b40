"""Backup and key rotation. A backup is a SQLite store, whatever it was taken from."""

import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, select

from mmsign.formats.errors import InputError
from mmsign.serving.parameters import Action
from mmsign.serving.service.access import LOCAL
from mmsign.serving.service.retention import expire
from mmsign.serving.store import tables
from mmsign.serving.store.database import Database
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store, record, sqlite_url

ROWS_AT_ONCE = 100
REWRAPPED_AT_ONCE = 500


def back_up(store: Store, path: Path) -> None:
    if path.exists():
        raise InputError("exists", f"{path} already exists; a backup never overwrites a file")
    expire(store)
    with tempfile.TemporaryDirectory(dir=path.absolute().parent) as folder:
        (draft := Path(folder) / "backup").touch(0o600)
        backup = Database(sqlite_url(draft))
        with store.database.snapshot() as source, backup.writing() as target:
            if not source.scalar(select(tables.tenants.c.name).limit(1)):
                raise InputError("empty", f"{store.config} holds no tenants, so there is nothing to back up")
            for table in tables.metadata.sorted_tables:
                if table not in (tables.templates, tables.tokens):  # Those are rebuilt, and these last minutes.
                    insert_rows(target, table, rows_of(source, table))
        backup.engine.dispose()
        draft.rename(path)
    store.database.scrub()


def rotate_key(store: Store, *, drop_old: bool = False) -> int:
    """Wraps every signer's key under a new master key. The old ones stay for earlier backups, unless dropped.

    Receipts get a new key too, and earlier ones can always be checked.
    """
    signers, count = tables.signers, 0
    with store.database.writing(alone=True):
        store.keyring.add_key()
        store.receipt_keys.add_key()
    while True:
        # Alone, so that no enrolment under an old key is still uncommitted, and so unseen.
        with store.database.writing(alone=True) as connection:
            newest = store.keyring.current()
            waiting = select(*signers.c["tenant", "name"]).where(signers.c.master_key != newest)
            rows = connection.execute(waiting.limit(REWRAPPED_AT_ONCE)).all()
            for row in rows:
                SignerRecord(store, connection, row.tenant, row.name).rewrap()
            count += len(rows)
            if not rows:
                record_for_all(connection, "rotate key")
                if drop_old:
                    store.keyring.keep_only({newest})
                break
    store.database.scrub()
    return count


def record_for_all(connection: Connection, action: Action) -> None:
    for tenant in connection.scalars(select(tables.tenants.c.name)).all():
        record(connection, tenant, LOCAL, action)


def rows_of(connection: Connection, table: Table) -> Iterator[dict[str, Any]]:
    query = select(table).order_by(*table.primary_key).execution_options(yield_per=ROWS_AT_ONCE)
    return (row._asdict() for row in connection.execute(query))


def insert_rows(connection: Connection, table: Table, rows: Iterator[dict[str, Any]]) -> None:
    while some := list(islice(rows, ROWS_AT_ONCE)):
        connection.execute(table.insert(), some)
