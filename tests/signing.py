"""Enrols and verifies at a desk in few words."""

import time

from sqlalchemy import func, select

from mmsign.serving.parameters import Terms
from mmsign.serving.service import access
from mmsign.serving.service.attempts import Attempt
from mmsign.serving.store import tables

BANK, NOTARY = map(access.local_caller, ("bank", "notary"))
BIOMETRIC = (tables.references, tables.templates, tables.history, tables.answers)


def enrol(service, *recordings, caller=BANK, name="A", key=None):
    return service.enrol(
        caller, name, [(Attempt.of(f"file {n}", one), "genuine") for n, one in enumerate(recordings)], key
    )


def verify(service, *recordings, caller=BANK, name="A", key=None, **terms):
    return service.verify(
        caller, name, lambda: [Attempt.of("file", one) for one in recordings], key, terms=Terms(**terms)
    )


def later(monkeypatch, days):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + days * 86400)


def counts(store, of=BIOMETRIC):
    with store.database.reading() as connection:
        return [connection.scalar(select(func.count()).select_from(table)) for table in of]
