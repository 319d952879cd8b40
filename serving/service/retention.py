"""Deletes the questioned signatures and tokens whose time is over."""

import logging
import time

from sqlalchemy import Select, Table, select, tuple_

from mmsign.formats.errors import Unavailable
from mmsign.serving.store.signer_record import oldest_kept
from mmsign.serving.store.store import Store
from mmsign.serving.store.tables import questioned, tenants, tokens

SWEEP_EVERY_S = 60
DELETED_AT_ONCE = 500
"""So that verdicts get the store's lock in between."""


def expire(store: Store) -> None:
    """Takes no lock unless something is due."""
    is_due = ~questioned.c.under_review, questioned.c.created <= oldest_kept(tenants.c.keep_days)
    if _sweep(store, questioned, select(*questioned.primary_key).select_from(tenants).join(questioned).where(*is_due)):
        store.database.scrub()
    _sweep(store, tokens, select(*tokens.primary_key).where(tokens.c.expires < time.time()))


def _sweep(store: Store, table: Table, due: Select) -> int:
    """Deletes the rows whose keys are `due`, and says how many."""
    # Waiting for rows that another replica is deleting could end in a deadlock.
    batch = due.limit(DELETED_AT_ONCE).with_for_update(of=table, skip_locked=True).correlate(None)
    count = 0
    while _finds_any(store, due):
        with store.database.writing() as connection:
            count += connection.execute(table.delete().where(tuple_(*table.primary_key).in_(batch))).rowcount
    return count


def keep_expiring(store: Store) -> None:
    """For a thread of each replica, so that signatures also go while nobody signs."""
    while True:
        try:
            expire(store)
        except Unavailable as error:
            logging.getLogger(__name__).warning("expired signatures wait for the next sweep: %s", error)
        time.sleep(SWEEP_EVERY_S)


def _finds_any(store: Store, query: Select) -> bool:
    with store.database.reading() as connection:
        return connection.execute(query.limit(1)).first() is not None
