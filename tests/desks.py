"""Enrols and verifies at a desk in few words."""

from sqlalchemy import func, select

from mmsign.serving import access, tables
from mmsign.serving.attempts import Attempt

BANK, NOTARY = map(access.local_caller, ("bank", "notary"))
BIOMETRIC = (tables.references, tables.templates, tables.history, tables.answers)


def enrol(desk, *recordings, caller=BANK, name="A", key=None):
    return desk.enrol(
        caller, name, [(Attempt.of(f"file {n}", one), "genuine") for n, one in enumerate(recordings)], key
    )


def verify(desk, *recordings, caller=BANK, name="A", key=None):
    return desk.verify(caller, name, lambda: [Attempt.of("file", one) for one in recordings], key)


def counts(store):
    with store.database.reading() as connection:
        return [connection.scalar(select(func.count()).select_from(table)) for table in BIOMETRIC]
