"""Connects to SQLite or PostgreSQL, and brings the schema up to date."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, create_engine, event, inspect, text
from sqlalchemy.exc import ArgumentError, DatabaseError, TimeoutError

from mmsign.formats.errors import InputError
from mmsign.serving.tables import SCHEMA_REVISION

MIGRATION_LOCK = 0x6D6D7369
PRAGMAS = ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")


class Database:
    def __init__(self, url: str, name: str = "the signer store") -> None:
        self._name = name
        self.is_sqlite = url.startswith("sqlite")
        try:
            # Parameters are hidden, or a failed statement would write signers' names to the log.
            self.engine = create_engine(
                url, hide_parameters=True, pool_pre_ping=not self.is_sqlite, pool_size=8, max_overflow=16
            )
        except (ArgumentError, ImportError) as error:
            raise InputError(
                "bad_database", f"the database URL cannot be used ({error}); see the postgres extra"
            ) from error
        # SQLite's own wait for a lock sleeps in steps of many milliseconds.
        self._one_writer = threading.Lock() if self.is_sqlite else nullcontext()
        if self.is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)
        self._migrate()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (DatabaseError, TimeoutError) as error:
            raise InputError(
                "unavailable", f"{self._name} cannot be used ({getattr(error, 'orig', 'busy')})"
            ) from error

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._one_writer, self.reading() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        with self.reading() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    def scrub(self) -> None:
        """Deleted rows linger in SQLite's log until it is emptied. While a backup reads, its end does that instead."""
        if self.is_sqlite:
            with self.reading() as connection:
                for pragma in ("busy_timeout=300", "wal_checkpoint(TRUNCATE)", PRAGMAS[0]):
                    connection.exec_driver_sql(f"PRAGMA {pragma}")

    def _migrate(self) -> None:
        with self.reading() as connection:
            has_schema = inspect(connection).has_table("alembic_version")
            found = connection.scalar(text("SELECT version_num FROM alembic_version")) if has_schema else ""
        if found > SCHEMA_REVISION:
            raise InputError("newer_format", f"{self._name} has format {found}; upgrade mmsign to open it")
        if found == SCHEMA_REVISION:
            return
        from alembic import command, config

        settings = config.Config()
        settings.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
        with self.writing() as connection:
            if not self.is_sqlite:
                connection.execute(text("SELECT pg_advisory_xact_lock(:lock)"), {"lock": MIGRATION_LOCK})
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")


def _configure_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = None
    for pragma in PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
