"""Connects to SQLite or PostgreSQL, and brings the schema up to date."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, create_engine, event, inspect, text
from sqlalchemy.exc import ArgumentError, DatabaseError, TimeoutError

from mmsign.formats.errors import InputError, Unavailable
from mmsign.serving.store.tables import SCHEMA_REVISION

WRITERS_LOCK = 0x6D6D7369
"""On PostgreSQL every writer shares this advisory lock, so that one who must be alone can wait for the rest."""
POSTGRES_CONNECTIONS = 2
"""For each process. A replica computes on one core, and 32 of them fit PostgreSQL's default of 100."""
SPARE_CONNECTIONS = 10
LOCK_WAIT_S = 30
RETRY_S = (0.0005, 0.01)
"""The shortest and longest pause between tries at a lock of SQLite's."""
PRAGMAS = (f"busy_timeout={LOCK_WAIT_S * 1000}", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")


class Database:
    def __init__(self, url: str, name: str = "the signer store", *, create: bool = True) -> None:
        self._name = name
        self.is_sqlite = url.startswith("sqlite")
        pool = {"pool_size": 8, "max_overflow": 16}
        if not self.is_sqlite:
            pool = {"pool_size": POSTGRES_CONNECTIONS, "max_overflow": 0, "pool_pre_ping": True}
        try:
            # Parameters are hidden, or a failed statement would write signers' names to the log.
            self.engine = create_engine(url, hide_parameters=True, **pool)
        except (ArgumentError, ImportError) as error:
            raise InputError(
                "bad_database", f"the database URL cannot be used ({error}); see the postgres extra"
            ) from error
        # Threads queue here, so that only one of them polls for SQLite's lock.
        self._one_writer = threading.Lock() if self.is_sqlite else nullcontext()
        if self.is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)
        self._migrate(create)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (DatabaseError, sqlite3.DatabaseError, TimeoutError) as error:
            cause = "busy" if isinstance(error, TimeoutError) else getattr(error, "orig", error)
            raise Unavailable("unavailable", f"{self._name} cannot be used ({cause})") from error

    @contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[Connection]:
        """`alone` waits until every other writer has committed, and keeps new ones out. On SQLite each is alone."""
        with self._one_writer, self.reading() as connection:
            if self.is_sqlite:
                _begin_writing(connection)
            else:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock{'' if alone else '_shared'}({WRITERS_LOCK})")
            yield connection
            connection.commit()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        with self.reading() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    def most_replicas(self) -> int | None:
        """How many processes the server has connections for, with some to spare for commands and backups."""
        if self.is_sqlite:
            return None
        with self.reading() as connection:
            return (
                max(int(connection.scalar(text("SHOW max_connections"))) - SPARE_CONNECTIONS, 0) // POSTGRES_CONNECTIONS
            )

    def scrub(self) -> None:
        """Deleted rows linger in SQLite's log until it is emptied. While a backup reads, its end does that instead."""
        if self.is_sqlite:
            with self.reading() as connection:
                for pragma in ("busy_timeout=300", "wal_checkpoint(TRUNCATE)", PRAGMAS[0]):
                    connection.exec_driver_sql(f"PRAGMA {pragma}")

    def _migrate(self, create: bool) -> None:
        with self.reading() as connection:
            has_schema = inspect(connection).has_table("alembic_version")
            found = connection.scalar(text("SELECT version_num FROM alembic_version")) if has_schema else ""
        if found > SCHEMA_REVISION:
            raise InputError("newer_format", f"{self._name} has format {found}; upgrade mmsign to open it")
        if found == SCHEMA_REVISION:
            return
        if not (found or create):
            raise InputError("no_store", f"{self._name} is not in this database; check MMSIGN_DATABASE_URL")
        from alembic import command, config

        settings = config.Config()
        settings.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
        with self.writing(alone=True) as connection:
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")


def _configure_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = None
    for pragma in PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
    # SQLite does not wait for its lock while it converts a new file, which several processes may open at once.
    _when_free(connection, "PRAGMA journal_mode=WAL")


def _begin_writing(connection: Connection) -> None:
    """SQLite's own wait sleeps for up to 100 ms, in which another replica takes the lock again and again."""
    driver: Any = connection.connection.driver_connection
    connection.begin()
    driver.execute("PRAGMA busy_timeout=0")
    try:
        _when_free(driver, "BEGIN IMMEDIATE")
    finally:
        driver.execute(f"PRAGMA {PRAGMAS[0]}")


def _when_free(connection: sqlite3.Connection, statement: str) -> None:
    started = time.monotonic()
    while True:
        try:
            connection.execute(statement)
            return
        except sqlite3.OperationalError as error:
            waited_s = time.monotonic() - started
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or waited_s > LOCK_WAIT_S:
                raise
        time.sleep(min(max(waited_s / 20, RETRY_S[0]), RETRY_S[1]))
