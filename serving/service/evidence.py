"""Writes a verdict down, with its receipt and, where the tenant keeps it, the questioned signature."""

import hashlib
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from mmsign.formats.signature import signature_bytes
from mmsign.models.model import Decision
from mmsign.serving.parameters import Reason, Terms
from mmsign.serving.schemas import Caller, Verdict
from mmsign.serving.service.attempts import Attempt
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store, printable, record
from mmsign.serving.store.tables import verdicts

SIGNED_COLUMNS = (
    "tenant",
    "actor",
    "reason",
    "transaction",
    "document_sha256",
    "stricter_by",
    "model_version",
    "references",
    "signature_sha256",
)
"""A station holds the receipt, so it has no score."""
_INSERT = verdicts.insert()


@dataclass(frozen=True)
class Grounds:
    """What a verdict rests on. One on a signature that could not be judged has none."""

    attempts: Sequence[Attempt]
    decision: Decision
    model_version: str
    references: Sequence[str]


def write_verdict(
    store: Store,
    connection: Connection,
    signer_record: SignerRecord,
    caller: Caller,
    terms: Terms,
    reason: Reason,
    message: str,
    grounds: Grounds | None = None,
    drift_references: Sequence[str] = (),
) -> Verdict:
    signer = signer_record.row
    attempts = sorted(grounds.attempts if grounds else (), key=lambda attempt: attempt.features.sensor)
    kept = {attempt.features.sensor: signature_bytes(attempt.signature) for attempt in attempts}
    figures = {
        "model_version": grounds and grounds.model_version,
        "score": grounds and grounds.decision.score,
        "threshold": grounds and grounds.decision.threshold,
    }
    row: dict[str, Any] = figures | {
        "id": uuid.uuid4().hex,
        "tenant": caller.tenant,
        "time": time.time(),
        "actor": caller.id,
        "reason": reason,
        "message": printable(message),
        "transaction": terms.transaction,
        "document_sha256": terms.document_sha256,
        "stricter_by": terms.stricter_by or None,
        "calibration": grounds and grounds.decision.calibration,
        "sensors": list(kept),
        "references": list(grounds.references if grounds else ()),
        "drift_references": list(drift_references),
        "signature_sha256": [hashlib.sha256(data).hexdigest() for data in kept.values()],
        "review": "open" if reason == "review" else None,
    }
    row["receipt"] = store.receipt_keys.sign(receipt_claims(row, signer.name, row["time"]))
    connection.execute(_INSERT, row | {"signer": signer.id})
    if signer.keep_days or reason == "review":
        for sensor, data in kept.items():
            signer_record.keep_questioned(row["id"], sensor, data, under_review=reason == "review")
    about = {"signer": signer.name, "subject": row["id"], "outcome": reason, "time": row["time"]}
    record(connection, caller.tenant, caller.id, "verify", **about, **figures)
    return Verdict(**row, signer=signer.name, accepted=reason == "match")


def receipt_claims(verdict: dict[str, Any], signer: str, issued: float) -> dict[str, Any]:
    claims = {"iat": int(issued), "sub": signer, "id": verdict["id"], "accepted": verdict["reason"] == "match"}
    return claims | {name: verdict[name] for name in SIGNED_COLUMNS}


def signature_id(verdict: str, sensor: str) -> str:
    """Of a verdict's questioned signature, in the replay history and in an export."""
    return f"{verdict}-{sensor}"


def verdict_of(signature: str) -> str:
    return signature.partition("-")[0]
