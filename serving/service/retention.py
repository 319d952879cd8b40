"""Deletes the questioned signatures and tokens whose time is over."""

import logging
import time

from sqlalchemy import Select, select, tuple_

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
    place = questioned.c["verdict", "sensor"]
    signatures = select(*place).select_from(tenants).join(questioned).where(*is_due).limit(DELETED_AT_ONCE)
    lapsed = select(tokens.c.digest).where(tokens.c.expires < time.time()).limit(DELETED_AT_ONCE)
    for due, deletion in (
        (signatures, questioned.delete().where(tuple_(*place).in_(signatures.correlate(None)))),
        (lapsed, tokens.delete().where(tokens.c.digest.in_(lapsed.correlate(None)))),
    ):
        batches = 0
        while _finds_any(store, due):
            with store.database.writing() as connection:
                connection.execute(deletion)
            batches += 1
        if batches and due is signatures:
            store.database.scrub()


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
