"""Where the service keeps its state: a database, and beside it the keys that open it."""

import os
import time
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import platformdirs
from sqlalchemy import URL, Connection, select

from mmsign.formats.errors import InputError
from mmsign.formats.stores.dataset import DEFAULT_TENANT, normal_name
from mmsign.serving.parameters import Action
from mmsign.serving.store import tables
from mmsign.serving.store.database import Database
from mmsign.serving.store.keyring import Keyring
from mmsign.serving.store.receipt_keys import ReceiptKeys

LONGEST_NAME = 128
NEW_TENANT_LOCK = 0x6D6D7374
NEW_TENANT = {"follow_drift": False, "threshold_shift": 0, "keep_days": 0, "review_band": 0}
_RECORD = tables.audit.insert()


@dataclass(frozen=True)
class StoreConfig:
    home: Path
    database_url: str = ""

    @staticmethod
    def from_environment() -> "StoreConfig":
        home = os.environ.get("MMSIGN_HOME") or platformdirs.user_data_dir("mmsign", appauthor=False)
        return StoreConfig(Path(home).absolute(), os.environ.get("MMSIGN_DATABASE_URL", ""))

    @property
    def is_sqlite(self) -> bool:
        return not self.database_url or self.database_url.startswith("sqlite")

    def __str__(self) -> str:
        """A database's URL may hold a password, so it is never shown."""
        return "the database of MMSIGN_DATABASE_URL" if self.database_url else str(self.home)


class Store:
    def __init__(self, config: StoreConfig | None = None, *, create: bool = True) -> None:
        """Without `create`, a mistyped config is an error instead of a new, empty store."""
        self.config = config = config or StoreConfig.from_environment()
        file = config.home / "store.db"
        if create:
            config.home.mkdir(0o700, parents=True, exist_ok=True)
        if not config.database_url and not file.exists():
            if not create:
                remedy = "check MMSIGN_HOME, or make one with a first key or enrolment"
                raise InputError("no_store", f"there is no signer store in {config.home}; {remedy}")
            file.touch(0o600)
        self.database = Database(config.database_url or sqlite_url(file), create=create)
        self.keyring = Keyring(config.home / "keys")
        if create and not self.keyring.exists():
            with self.database.writing(alone=True) as connection:  # Of two first starts, one makes it.
                # A new keyring beside old signers would only hide that theirs is missing.
                if not self.keyring.exists() and not connection.scalar(select(tables.signers.c.id).limit(1)):
                    self.keyring.create()
        self.receipt_keys = ReceiptKeys(config.home / "keys")
        if self.keyring.exists() and not self.receipt_keys.exists():
            with self.database.writing(alone=True) as connection:
                # Likewise, new keys beside old receipts would hide that those can no longer be checked.
                signed = select(tables.verdicts.c.id).where(tables.verdicts.c.receipt.is_not(None))
                if not self.receipt_keys.exists() and not connection.scalar(signed.limit(1)):
                    self.receipt_keys.add_key()

    def insert_if_absent(self, connection: Connection, table: Any, **values: Any) -> None:
        dialect = import_module(f"sqlalchemy.dialects.{connection.dialect.name}")
        connection.execute(dialect.insert(table).on_conflict_do_nothing(), values)

    def has_tenant(self, connection: Connection, tenant: str) -> bool:
        return connection.scalar(select(tables.tenants.c.name).where(tables.tenants.c.name == tenant)) is not None

    def require_tenant(self, connection: Connection, tenant: str) -> None:
        """A mistyped name must not become a new tenant, and leave the real one as it was."""
        if tenant == DEFAULT_TENANT:
            self.ensure_tenant(connection, tenant)
        elif not self.has_tenant(connection, tenant):
            raise InputError("not_found", f"there is no tenant {tenant}; its first key or enrolment makes it")

    def ensure_tenant(self, connection: Connection, tenant: str) -> None:
        if self.has_tenant(connection, tenant := checked_name(tenant, "tenant")):
            return
        if not self.database.is_sqlite:  # Else two spellings could be made at once, each unseen by the other.
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({NEW_TENANT_LOCK})")
        for name in (DEFAULT_TENANT, *connection.scalars(select(tables.tenants.c.name))):
            if name != tenant != DEFAULT_TENANT and name.casefold() == tenant.casefold():
                raise InputError("similar_tenant", f"{tenant} differs from the tenant {name} only in case; use {name}")
        self.insert_if_absent(connection, tables.tenants, name=tenant, **NEW_TENANT)


def sqlite_url(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


def lock_tenant(connection: Connection, tenant: str) -> None:
    """Until the transaction ends. It holds up other changes of the tenant's settings and keys, but no verdict."""
    names = tables.tenants.c.name
    connection.execute(select(names).where(names == tenant).with_for_update(key_share=True))


def record(connection: Connection, tenant: str, actor: str, action: Action, **details: object) -> None:
    """Adds to the audit trail, in the transaction that makes the change."""
    record_each(connection, tenant, actor, action, [details])


def record_each(
    connection: Connection, tenant: str, actor: str, action: Action, rows: Sequence[Mapping[str, object]]
) -> None:
    """Several rows that have the same details filled in."""
    shared = {"tenant": tenant, "time": time.time(), "actor": actor, "action": action}
    if rows:
        connection.execute(_RECORD, [{**shared, **details} for details in rows])


def printable(message: str) -> str:
    """A message may quote a file's name, and that may hold characters that no database takes."""
    return message if message.isprintable() else ascii(message)


def folded(name: str) -> str:
    """The same for names that differ only in case or spacing. It is stored, so a change needs a migration."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def checked_name(name: str, kind: str) -> str:
    """Names that look alike are one name, and each fits in one segment of a URL."""
    name = normal_name(name)
    if (
        not (0 < len(name) <= LONGEST_NAME and name.isprintable() and name == name.strip())
        or "/" in name
        or name in (".", "..")
    ):
        raise InputError(
            "bad_name",
            f"a {kind}'s name has 1 to {LONGEST_NAME} printable characters, no slash and no space at its ends",
        )
    return name
