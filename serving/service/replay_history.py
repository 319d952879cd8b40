"""A signer's replay history, with what an earlier release stored brought up to date as far as that can be done."""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from mmsign.formats.signature import Sensor
from mmsign.operators.matching.fingerprint import MARK_VERSION, Fingerprint, Mark, mark_version
from mmsign.serving.service.kept_signatures import usable_features
from mmsign.serving.store.signer_record import SignerRecord

History = list[tuple[str, str, Mark]]


def replay_history(signer_record: SignerRecord, sensor: Sensor) -> History:
    """As `SignerRecord.history`, under the signer's lock. Kept signatures with an older mark get a new one."""
    history = signer_record.history(sensor)
    outdated = {one for one, kind, mark in history if kind == "reference" and mark_version(mark) < MARK_VERSION}
    if not outdated:
        return history
    held = signer_record.references(sensor)
    if not (renewed := dict(_marks(signer_record, [one for one in held if one.id in outdated]))):
        return history
    for reference, mark in renewed.items():
        signer_record.replace_mark(reference, mark)
    # These were remembered as accepted signatures, under ids that do not lead back to them.
    for _, mark in _marks(signer_record, [one for one in held if one.origin == "drift"]):
        signer_record.remember(uuid.uuid4().hex, sensor, "accepted", mark)
    return signer_record.history(sensor)


def _marks(signer_record: SignerRecord, chosen: Sequence[Any]) -> Iterator[tuple[str, Mark]]:
    signatures = signer_record.signatures(chosen)
    for one, features in usable_features(chosen, signatures)[0]:
        yield one.id, Fingerprint(features, signatures[one.id]).mark
