"""Where the service keeps its state: a database, and beside it the keys that open it."""

import os
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import platformdirs
from sqlalchemy import URL, Connection, select

from mmsign.formats.dataset import DEFAULT_TENANT, normal_name
from mmsign.formats.errors import InputError
from mmsign.serving import tables
from mmsign.serving.database import Database
from mmsign.serving.keyring import Keyring

LONGEST_NAME = 128


@dataclass(frozen=True)
class Place:
    home: Path
    database_url: str = ""

    @staticmethod
    def from_environment() -> "Place":
        home = os.environ.get("MMSIGN_HOME") or platformdirs.user_data_dir("mmsign", appauthor=False)
        return Place(Path(home).absolute(), os.environ.get("MMSIGN_DATABASE_URL", ""))


class Store:
    def __init__(self, place: Place | None = None) -> None:
        self.place = place = place or Place.from_environment()
        place.home.mkdir(0o700, parents=True, exist_ok=True)
        if not place.database_url and not (place.home / "store.db").exists():
            (place.home / "store.db").touch(0o600)
        self.database = Database(place.database_url or sqlite_url(place.home / "store.db"))
        self.keyring = Keyring(place.home / "keys")
        with self.database.reading() as connection:
            # A new keyring beside old signers would only hide that theirs is missing.
            if not connection.scalar(select(tables.signers.c.id).limit(1)):
                self.keyring.create_if_missing()

    def insert_if_absent(self, connection: Connection, table: Any, **values: Any) -> None:
        dialect = import_module(f"sqlalchemy.dialects.{connection.dialect.name}")
        connection.execute(dialect.insert(table).on_conflict_do_nothing(), values)

    def require_tenant(self, connection: Connection, tenant: str) -> None:
        """A mistyped name must not become a new tenant, and leave the real one as it was."""
        if tenant == DEFAULT_TENANT:
            self.ensure_tenant(connection, tenant)
        elif not connection.scalar(select(tables.tenants.c.name).where(tables.tenants.c.name == tenant)):
            raise InputError("not_found", f"there is no tenant {tenant}; its first key or enrolment makes it")

    def ensure_tenant(self, connection: Connection, tenant: str) -> None:
        self.insert_if_absent(
            connection, tables.tenants, name=checked_name(tenant, "tenant"), follow_drift=False, threshold_shift=0
        )


def sqlite_url(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


def record(connection: Connection, tenant: str, actor: str, action: str, **details: object) -> None:
    """Adds to the audit trail, in the transaction that makes the change."""
    connection.execute(
        tables.audit.insert(), {"tenant": tenant, "time": time.time(), "actor": actor, "action": action} | details
    )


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
