"""Reaches a verdict. Scoring takes no lock; the verdict is then settled under the signer's, on every replica alike."""

import math
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection

from mmsign.formats.errors import InputError, PoorSignature, Unavailable
from mmsign.models.model import Decision
from mmsign.models.policy import DRIFTED_REFERENCES, could_be_one_motion, fused, is_confident, may_update_template
from mmsign.serving.schemas import Caller, Reason, Verdict
from mmsign.serving.service.attempts import Attempt, retry_marks
from mmsign.serving.service.drawing import drawing
from mmsign.serving.service.replay_history import replay_history
from mmsign.serving.service.templates import Templates
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store, record

FAILURES_BEFORE_DELAY = 5
FIRST_DELAY_S, LONGEST_DELAY_S = 30, 3600
MESSAGES = {
    "match": "the signature matches the references",
    "no_match": "the signature does not match the references",
    "replay": "this is a copy of a signature that was seen before",
    "sensors_disagree": "the pen and the radar did not record the same motion",
    "sign_again": "the pad records too few points a second to settle this signature; sign again, or use a faster pad",
}


@dataclass(frozen=True)
class _Scored:
    decision: Decision
    model_version: str
    teaching: list[Attempt]
    """Those that the template should take in, if the verdict stands."""


def verify(
    store: Store,
    templates: Templates,
    caller: Caller,
    name: str,
    read: Callable[[], Sequence[Attempt]],
    count_unusable: Callable[[], None],
    idempotency_key: str | None = None,
    draw: bool = False,
) -> Verdict:
    """`read` gives one signature, or a pen's and a radar's record of the same one."""
    signer = admitted(store, caller, name, check_delay=not idempotency_key)
    try:
        attempts = read()
        verdict, signer = _judge(store, templates, caller, signer, attempts, idempotency_key)
    except PoorSignature as error:  # The served model may refuse what could be read.
        count_unusable()
        verdict = Verdict(id=uuid.uuid4().hex, accepted=False, reason="sign_again", message=str(error))
        with store.database.writing() as connection:
            _audit(connection, caller, name, verdict)
        return verdict
    if caller.role != "admin":
        return verdict.model_copy(update={"score": None, "threshold": None})
    if draw:
        questioned = min((attempt.features for attempt in attempts), key=lambda features: features.sensor)
        verdict.drawing = drawing(questioned, templates.enrolled(signer, questioned.sensor).first)
    return verdict


def _judge(
    store: Store, templates: Templates, caller: Caller, signer: Any, attempts: Sequence[Attempt], key: str | None
) -> tuple[Verdict, Any]:
    """The verdict, and the signer's row that it was reached on."""
    if not attempts or len({attempt.features.sensor for attempt in attempts}) < len(attempts):
        raise InputError("bad_request", "send one signature, or one from the pen and one from the radar")
    retry = retry_marks(caller.id, key, "verify", attempts)
    while True:
        scored = _score(templates, signer, attempts)
        with store.database.writing() as connection:
            signer_record = SignerRecord(store, connection, caller.tenant, signer.name, lock=True)
            if retry and (answer := signer_record.earlier_answer(*retry)):
                return Verdict.model_validate_json(answer), signer
            _refuse_if_delayed(signer_record.row)
            if _basis(signer_record.row) == _basis(signer):
                verdict = _settle(connection, signer_record, caller, attempts, scored)
                if retry:
                    signer_record.keep_answer(*retry, verdict.model_dump_json())
                return verdict, signer
            signer = signer_record.row


def admitted(store: Store, caller: Caller, name: str, *, check_delay: bool = True) -> Any:
    """The signer's row, unless they are unknown or must wait."""
    with store.database.reading() as connection:
        signer = SignerRecord(store, connection, caller.tenant, name).row
    if check_delay:
        _refuse_if_delayed(signer)
    return signer


def _refuse_if_delayed(signer: Any) -> None:
    if (seconds := math.ceil(signer.delayed_until - time.time())) > 0:
        raise Unavailable(
            "delayed", f"{signer.failures} failures in a row; this signer may try again in {seconds} s", seconds
        )


def _basis(signer: Any) -> tuple:
    return signer.id, signer.revision, signer.pen_model, signer.radar_model, signer.threshold_shift, signer.follow_drift


def _score(templates: Templates, signer: Any, attempts: Sequence[Attempt]) -> _Scored:
    def shifted(decision: Decision) -> Decision:
        threshold = decision.threshold + signer.threshold_shift
        return replace(decision, accepted=decision.score >= threshold, threshold=threshold)

    decisions, versions, teaching = [], [], []
    for attempt in attempts:
        sensor = attempt.features.sensor
        model = templates.model(signer, sensor)
        prepared = model.prepare(attempt.features_under(model.recipe))
        decisions.append(decision := shifted(model.decide(templates.template(signer, sensor, model), prepared)))
        versions.append(model.version)
        if signer.follow_drift and is_confident(decision):
            first = templates.enrolled(signer, sensor, model.recipe).template(model, first_only=True)
            if may_update_template(decision, shifted(model.decide(first, prepared))):
                teaching.append(attempt)
    return _Scored(fused(decisions), "+".join(versions), teaching)


def _settle(
    connection: Connection, signer_record: SignerRecord, caller: Caller, attempts: Sequence[Attempt], scored: _Scored
) -> Verdict:
    signer, decision = signer_record.row, scored.decision
    histories = [replay_history(signer_record, attempt.features.sensor) for attempt in attempts]
    copies = [
        one.fingerprint.copied_from([mark for *_, mark in seen]) is not None for one, seen in zip(attempts, histories)
    ]
    reason: Reason = "match" if decision.accepted else "no_match"
    if any(copies):
        reason = "replay"
    elif not could_be_one_motion([attempt.features for attempt in attempts]):
        reason = "sensors_disagree"
    elif decision.is_too_coarse:
        reason = "sign_again"
    verdict = Verdict(
        id=uuid.uuid4().hex,
        accepted=reason == "match",
        reason=reason,
        message=MESSAGES[reason],
        model_version=scored.model_version,
        calibration=decision.calibration,
        score=decision.score,
        threshold=decision.threshold,
    )
    for attempt, seen, is_copy in zip(attempts, histories, copies):
        if not is_copy:
            kind = "accepted" if verdict.accepted else "rejected"
            signer_record.remember(uuid.uuid4().hex, attempt.features.sensor, kind, attempt.fingerprint.mark, seen)
    failures = 0 if verdict.accepted else signer.failures + 1
    if reason != "sign_again" and failures != signer.failures:
        delay = min(FIRST_DELAY_S * 2 ** min(failures - FAILURES_BEFORE_DELAY, 10), LONGEST_DELAY_S)
        signer_record.update(
            failures=failures, delayed_until=time.time() + delay if failures >= FAILURES_BEFORE_DELAY else 0
        )
    _audit(connection, caller, signer.name, verdict)
    for attempt in scored.teaching if verdict.accepted else ():
        sensor = attempt.features.sensor
        reference = signer_record.add_reference(attempt.signature, sensor, "genuine", "drift")
        record(connection, caller.tenant, caller.id, "follow drift", signer=signer.name, subject=reference)
        # Twice as many are kept as count, so that undoing an update brings back the one that it displaced.
        for old in [one for one in signer_record.references(sensor) if one.origin == "drift"][
            : -2 * DRIFTED_REFERENCES
        ]:
            signer_record.remove_reference(old.id)
    return verdict


def _audit(connection: Connection, caller: Caller, name: str, verdict: Verdict) -> None:
    figures = {"score": verdict.score, "threshold": verdict.threshold, "model_version": verdict.model_version}
    record(
        connection,
        caller.tenant,
        caller.id,
        "verify",
        signer=name,
        subject=verdict.id,
        outcome=verdict.reason,
        **figures,
    )
