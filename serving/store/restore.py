"""Restores a backup. Signers and keys go back to it; nothing that guards them does."""

import heapq
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, func, select

from mmsign.formats.errors import InputError, Unavailable
from mmsign.serving.service.access import LOCAL
from mmsign.serving.service.retention import expire
from mmsign.serving.service.tenants import set_origins
from mmsign.serving.service.tokens import origins_of
from mmsign.serving.store import tables
from mmsign.serving.store.backup import insert_rows, record_for_all, rows_of
from mmsign.serving.store.database import Database
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store, record, sqlite_url

SQLITE_MAGIC = b"SQLite format 3\0"
Row = dict[str, Any]


def restore(store: Store, path: Path, *, replace: bool = False) -> list[str]:
    """Returns what its user should know. What the keys folder lists as deleted or revoked stays so."""
    with path.open("rb") as file:
        if file.read(len(SQLITE_MAGIC)) != SQLITE_MAGIC:
            raise InputError("damaged", f"{path} is not an mmsign backup")
    with tempfile.TemporaryDirectory(dir=store.config.home) as folder:
        copy = shutil.copyfile(path, Path(folder) / "backup")
        backup = Database(sqlite_url(copy), f"the backup {path}")
        with backup.snapshot() as source, store.database.writing(alone=True) as live:
            if not _count(source, tables.tenants):
                raise InputError("empty", f"{path} holds no tenants")
            if not replace and _count(live, tables.tenants):
                message = (
                    "the store is not empty; --replace discards its signers and keys that are newer than the backup"
                )
                raise InputError("exists", message)
            notes = _restore(store, source, live)
        backup.engine.dispose()
    expire(store)
    store.database.scrub()
    return notes


def _restore(store: Store, backup: Connection, live: Connection) -> list[str]:
    gone = store.keyring.deletions()
    notes = [f"the {len(gone):,} deletions in keys/deletions stay deleted; redo any since that file was copied"]
    if not _count(live, tables.tenants):
        last = datetime.fromtimestamp(backup.scalar(select(func.max(tables.audit.c.time))) or 0, UTC)
        notes.append(f"the settings are as of {last:%Y-%m-%d %H:%M} UTC; check each tenant")
    notes += _merge_tenants(backup, live)
    published = set(live.scalars(select(tables.publications.c.id)))
    insert_rows(
        live, tables.publications, (r for r in rows_of(backup, tables.publications) if r["id"] not in published)
    )
    notes += _restore_keys(backup, live, gone)
    notes += _restore_signers(store, backup, live, gone)
    _merge_verdicts(backup, live)
    _merge_exports(backup, live)
    _merge_audit(backup, live)
    record_for_all(live, "restore")
    return notes


def _merge_tenants(backup: Connection, live: Connection) -> Iterator[str]:
    """Of each setting the stricter stays, and so does the model that is served now."""
    tenants = tables.tenants
    held = {row["name"]: row for row in rows_of(live, tenants)}
    for old in rows_of(backup, tenants):
        if not (now := held.get(name := old["name"])):
            live.execute(tenants.insert(), old)
            set_origins(live, name, origins_of(backup, name))
            continue
        _restore_unset(backup, live, old)
        stricter = {
            "threshold_shift": max(old["threshold_shift"], now["threshold_shift"]),
            "follow_drift": old["follow_drift"] and now["follow_drift"],
        }
        live.execute(tenants.update().where(tenants.c.name == name).values(stricter))
        for setting, value in stricter.items():
            if old[setting] != now[setting]:
                yield f"{name}: {setting} is {value}, the stricter of {old[setting]} in the backup and {now[setting]}"
        for sensor in ("pen", "radar"):
            if old[column := f"{sensor}_model"] == now[column]:
                continue
            # A tenant that was made again after a loss has published nothing, and must not stay on the installed model.
            if now[column] is None and not live.scalar(_publication(old[column])):
                live.execute(tenants.update().where(tenants.c.name == name).values({column: old[column]}))
            else:
                yield f"{name}: the {sensor} model that is served now stays; the backup had another"


def _restore_unset(backup: Connection, live: Connection, old: Row) -> None:
    """These settings have no stricter side: fewer days destroy evidence, and more keep what was promised gone.

    So each stays as it is, unless the live store was never told it, as when the tenant was made again after a loss.
    """
    audit, tenants, name = tables.audit, tables.tenants, old["name"]
    changed = set(
        live.scalars(select(audit.c.subject).where(audit.c.tenant == name, audit.c.action == "change setting"))
    )
    for setting in {"keep_days", "review_band"} - changed:
        live.execute(tenants.update().where(tenants.c.name == name).values({setting: old[setting]}))
    if "origins" not in changed:
        set_origins(live, name, origins_of(backup, name))


def _publication(publication: str) -> Any:
    return select(tables.publications.c.id).where(tables.publications.c.id == publication)


def _restore_keys(backup: Connection, live: Connection, gone: frozenset[str]) -> Iterator[str]:
    held = {row["id"]: row["revoked"] for row in rows_of(live, tables.keys)}
    revoked = gone | {key for key, is_revoked in held.items() if is_revoked}
    restored = [row | {"revoked": row["revoked"] or row["id"] in revoked} for row in rows_of(backup, tables.keys)]
    newer = held.keys() - {row["id"] for row in restored}
    # They stay as revoked ones, since verdicts and the trail name their stations.
    restored += [row | {"revoked": True} for row in rows_of(live, tables.keys) if row["id"] in newer]
    live.execute(tables.keys.delete())
    insert_rows(live, tables.keys, iter(restored))
    if newer:
        yield f"{len(newer):,} keys were newer than the backup, and no longer work"


def _restore_signers(store: Store, backup: Connection, live: Connection, gone: frozenset[str]) -> Iterator[str]:
    """A signer whom both hold keeps their row, and with it their delay and the memory of the signatures seen."""
    signers, references, history = tables.signers, tables.references, tables.history
    restored = set(backup.scalars(select(signers.c.id))) - gone
    held = {row.id: row for row in live.execute(select(*signers.c["id", "tenant", "name"]))}
    had, dropped = set(live.scalars(select(references.c.id))), held.keys() - restored
    for signer in dropped:
        live.execute(signers.delete().where(signers.c.id == signer))
        record(live, held[signer].tenant, LOCAL, "restore", signer=held[signer].name, subject=signer, outcome="dropped")
    for table in (references, tables.templates, tables.answers):
        live.execute(table.delete())
    insert_rows(
        live, signers, (row for row in rows_of(backup, signers) if row["id"] in restored and row["id"] not in held)
    )
    for row in rows_of(backup, signers):
        if row["id"] in restored:
            _make_readable(store, live, row)
    remembered = set(live.scalars(select(history.c.id)))
    insert_rows(
        live,
        history,
        (row for row in rows_of(backup, history) if row["signer"] in restored and row["id"] not in remembered),
    )
    kept = (row for row in rows_of(backup, references) if row["signer"] in restored and row["id"] not in gone)
    insert_rows(live, references, kept)
    # A reference that is one no longer may be enrolled again, but a copy of it must not pass for a new signature.
    is_reference = history.c.id.in_(select(references.c.id))
    live.execute(history.update().where(history.c.kind == "reference", ~is_reference).values(kind="accepted"))
    live.execute(history.update().where(is_reference).values(kind="reference"))
    # No replica may take a template in its cache for the current one.
    live.execute(signers.update().values(revision=uuid.uuid4().hex))
    if lost := had - set(live.scalars(select(references.c.id))):
        yield f"{len(lost):,} references were newer than the backup, and are gone"
    if dropped:
        yield f"{len(dropped):,} signers were newer than the backup, and are gone with their verdicts and history"
    if returned := restored - held.keys():
        yield f"{len(returned):,} signers return as they were then; a copy of a later signature of theirs could pass"
    if delayed := live.scalar(select(func.count()).where(signers.c.delayed_until > time.time())):
        yield f"{delayed:,} signers stay delayed"


def _make_readable(store: Store, live: Connection, old: Row) -> None:
    """What the live store can no longer decrypt of a signer, the backup's rows replace. Else the restore stops."""
    signer_record = SignerRecord(store, live, old["tenant"], old["name"])
    try:
        signer_record.forget_unreadable_history()
    except Unavailable:
        signer_record.update(master_key=old["master_key"], wrapped_key=old["wrapped_key"])
        SignerRecord(store, live, old["tenant"], old["name"]).forget_unreadable_history()


def _merge_verdicts(backup: Connection, live: Connection) -> None:
    """A verdict is evidence, so the live store's stay as they are, labels and all. Lost ones come back."""
    verdicts, questioned = tables.verdicts, tables.questioned
    signers, held = (set(live.scalars(select(table.c.id))) for table in (tables.signers, verdicts))
    lost = {one for one, signer in backup.execute(select(*verdicts.c["id", "signer"])) if signer in signers} - held
    for table, verdict in ((verdicts, "id"), (questioned, "verdict")):
        insert_rows(live, table, (row for row in rows_of(backup, table) if row[verdict] in lost))


def _merge_exports(backup: Connection, live: Connection) -> None:
    held = list(rows_of(live, tables.exports))
    insert_rows(live, tables.exports, (row for row in rows_of(backup, tables.exports) if row not in held))


def _merge_audit(backup: Connection, live: Connection) -> None:
    """No row of the trail is lost. Those that only the backup has are put in their place in time."""
    audit = tables.audit
    identity = itemgetter("tenant", "time", "actor", "action", "signer", "subject")
    known = {hash(identity(row)) for row in rows_of(live, audit)}
    missing = (row for row in rows_of(backup, audit) if hash(identity(row)) not in known)
    if not (first := next(missing, None)):
        return
    is_later = audit.c.time > first["time"]
    later = [row._asdict() for row in live.execute(select(audit).where(is_later).order_by(audit.c.id))]
    live.execute(audit.delete().where(is_later))
    merged = heapq.merge(chain([first], missing), later, key=itemgetter("time"))
    insert_rows(live, audit, ({name: value for name, value in row.items() if name != "id"} for row in merged))


def _count(connection: Connection, table: Table) -> int:
    return connection.scalar(select(func.count()).select_from(table)) or 0
