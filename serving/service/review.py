"""A person's label on a verdict. It decides an open review, and makes the signature fit to train on."""

import time
from typing import Any

from sqlalchemy import Connection, select

from mmsign.formats.errors import InputError
from mmsign.serving.parameters import Labelling
from mmsign.serving.schemas import Caller, VerdictRecord
from mmsign.serving.service.evidence import receipt_claims, signature_id
from mmsign.serving.service.failures import take_back_failure
from mmsign.serving.service.retention import expire
from mmsign.serving.service.verdicts import NOT_KEPT, find_verdict, verdict_row
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store, record
from mmsign.serving.store.tables import audit, questioned, verdicts


def label_verdict(store: Store, caller: Caller, verdict: str, labelling: Labelling) -> VerdictRecord:
    """A label can be corrected, also once the signature has expired, since an export may still hold it.

    One that the template took in can always be labelled, so that fraud can be taken out again.
    """
    label = labelling.label
    with store.database.writing() as connection:
        name = verdict_row(connection, caller, verdict).name
        signer_record = SignerRecord(store, connection, caller.tenant, name, lock=True)
        row = verdict_row(connection, caller, verdict)  # Another reviewer may have come first.
        if not (row.kept or row.label or row.drift_references):
            raise InputError("not_kept", NOT_KEPT)
        note = row.note if labelling.note is None else labelling.note
        if (row.label, row.note) != (label, note):  # Else it is a retry.
            changes = {"label": label, "note": note, "labelled": time.time(), "labelled_by": caller.id}
            connection.execute(verdicts.update().where(verdicts.c.id == row.id).values(changes))
            record(connection, caller.tenant, caller.id, "label", signer=name, subject=row.id, outcome=label)
            # Of two people who disagree, the one who saw a forgery prevails: what is declined stays so.
            if row.review == "open" or (row.review == "approved" and label != "genuine"):
                _decide(store, connection, signer_record, caller, row, label)
            if label != "genuine":
                _undo_drift(connection, signer_record, caller, row)
    expire(store)
    return find_verdict(store, caller, verdict)


def _decide(
    store: Store, connection: Connection, signer_record: SignerRecord, caller: Caller, row: Any, label: str
) -> None:
    review = "approved" if label == "genuine" else "declined"
    decision = {"review": review, "label": label, "labelled_by": caller.id}
    receipt = store.receipt_keys.sign(receipt_claims(row._asdict(), row.name, time.time()) | decision)
    connection.execute(verdicts.update().where(verdicts.c.id == row.id).values(review=review, review_receipt=receipt))
    connection.execute(questioned.update().where(questioned.c.verdict == row.id).values(under_review=False))
    record(connection, caller.tenant, caller.id, "review", signer=row.name, subject=row.id, outcome=review)
    if review == "approved":
        # A run of failures must not push it out of the history, as a copy of it could then be approved again.
        signer_record.remember_as([signature_id(row.id, sensor) for sensor in row.sensors], "accepted")
        if not _were_failures_cleared(connection, row):
            take_back_failure(signer_record)


def _were_failures_cleared(connection: Connection, row: Any) -> bool:
    """Since this verdict, by an accept or an admin. Whatever failures count now are then other signatures'."""
    later = audit.c.tenant == row.tenant, audit.c.signer == row.name, audit.c.time > row.time
    clears = (audit.c.action == "lift delay") | ((audit.c.action == "verify") & (audit.c.outcome == "match"))
    return connection.scalar(select(audit.c.id).where(*later, clears).limit(1)) is not None


def _undo_drift(connection: Connection, signer_record: SignerRecord, caller: Caller, row: Any) -> None:
    """A forgery that was accepted may have been taken into the template."""
    for one in signer_record.references():
        if one.id in row.drift_references:
            signer_record.remove_reference(one.id)
            record(connection, caller.tenant, caller.id, "remove reference", signer=row.name, subject=one.id)
