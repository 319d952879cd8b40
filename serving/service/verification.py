"""Reaches a verdict. Scoring takes no lock; the verdict is then settled under the signer's, on every replica alike."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection

from mmsign.formats.errors import InputError, PoorSignature
from mmsign.models.model import Decision
from mmsign.models.policy import DRIFTED_REFERENCES, could_be_one_motion, fused, is_confident, may_update_template
from mmsign.serving.parameters import Reason, Terms
from mmsign.serving.schemas import Caller, Verdict
from mmsign.serving.service.attempts import Attempt, retry_marks
from mmsign.serving.service.drawing import drawing
from mmsign.serving.service.evidence import Grounds, signature_id, write_verdict
from mmsign.serving.service.failures import clear_failures, count_failure, refuse_if_delayed
from mmsign.serving.service.replay_history import History, replay_history
from mmsign.serving.service.templates import Templates
from mmsign.serving.service.tokens import require_unused, terms_for, use_token
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store, record

MESSAGES = {
    "match": "the signature matches the references",
    "no_match": "the signature does not match the references",
    "replay": "this is a copy of a signature that was seen before",
    "sensors_disagree": "the pen and the radar did not record the same motion",
    "sign_again": "the pad records too few points a second to settle this signature; sign again, or use a faster pad",
    "review": "the signature is not accepted, and is under review by a person",
}


@dataclass(frozen=True)
class _Scored:
    grounds: Grounds
    is_within_band: bool
    """It would have been accepted, were the threshold lower by the tenant's review band."""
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
    terms: Terms = Terms(),
) -> Verdict:
    """`read` gives one signature, or a pen's and a radar's record of the same one."""
    terms = terms_for(caller, terms)
    signer = admitted(store, caller, name, may_be_retry=bool(idempotency_key))
    attempts: Sequence[Attempt] = ()
    try:
        attempts = read()
        verdict, signer = _judge(store, templates, caller, signer, attempts, terms, idempotency_key)
    except PoorSignature as error:  # The served model may refuse what could be read.
        count_unusable()
        with store.database.writing() as connection:
            signer_record = SignerRecord(store, connection, caller.tenant, name, lock=True)
            use_token(connection, caller, spend=False)
            verdict = write_verdict(store, connection, signer_record, caller, terms, "sign_again", str(error))
            # A genuine signature from a moved box must not be free to replay.
            _remember(signer_record, verdict, _unseen(signer_record, attempts))
            return verdict
    if not caller.sees_scores:
        return verdict.model_copy(update={"score": None, "threshold": None})
    if draw:
        questioned = min((attempt.features for attempt in attempts), key=lambda features: features.sensor)
        verdict.drawing = drawing(questioned, templates.enrolled(signer, questioned.sensor).first)
    return verdict


def _judge(
    store: Store,
    templates: Templates,
    caller: Caller,
    signer: Any,
    attempts: Sequence[Attempt],
    terms: Terms,
    key: str | None,
) -> tuple[Verdict, Any]:
    """The verdict, and the signer's row that it was reached on."""
    if not attempts or len({attempt.features.sensor for attempt in attempts}) < len(attempts):
        raise InputError("bad_request", "send one signature, or one from the pen and one from the radar")
    retry = retry_marks(
        caller.account, key, " ".join(["verify", *map(repr, terms.model_dump(exclude_defaults=True).items())]), attempts
    )
    while True:
        scored = _score(templates, signer, attempts, terms.stricter_by)
        with store.database.writing() as connection:
            signer_record = SignerRecord(store, connection, caller.tenant, signer.name, lock=True)
            if retry and (answer := signer_record.earlier_answer(*retry)):
                return Verdict.model_validate_json(answer), signer
            refuse_if_delayed(signer_record.row)
            if _basis(signer_record.row) == _basis(signer):
                verdict = _settle(store, connection, signer_record, caller, terms, scored)
                if retry:
                    signer_record.keep_answer(*retry, verdict.model_dump_json())
                return verdict, signer
            signer = signer_record.row


def admitted(store: Store, caller: Caller, name: str, *, may_be_retry: bool = False) -> Any:
    """The signer's row, unless they are unknown or must wait."""
    with store.database.reading() as connection:
        signer = SignerRecord(store, connection, caller.tenant, name).row
    if not may_be_retry:
        require_unused(caller)
        refuse_if_delayed(signer)
    return signer


def _basis(signer: Any) -> tuple:
    settings = signer.pen_model, signer.radar_model, signer.threshold_shift, signer.follow_drift, signer.review_band
    return signer.id, signer.revision, *settings


def _shifted(decision: Decision, shift: float) -> Decision:
    threshold = decision.threshold + shift
    return replace(decision, accepted=decision.score >= threshold, threshold=threshold)


def _score(templates: Templates, signer: Any, attempts: Sequence[Attempt], stricter_by: float) -> _Scored:
    shift = signer.threshold_shift + stricter_by
    decisions, versions, references, teaching = [], [], [], []
    for attempt in attempts:
        sensor = attempt.features.sensor
        model = templates.model(signer, sensor)
        prepared = model.prepare(attempt.features_under(model.recipe))
        held = templates.template(signer, sensor, model)
        decisions.append(decision := _shifted(model.decide(held.template, prepared), shift))
        versions.append(model.version)
        references += held.references
        if signer.follow_drift and is_confident(decision):
            first = templates.enrolled(signer, sensor, model.recipe).template(model, first_only=True)
            with suppress(PoorSignature):  # It may be too far from the first references' place, though not from all.
                if may_update_template(decision, _shifted(model.decide(first, prepared), shift)):
                    teaching.append(attempt)
    is_within_band = (
        bool(signer.review_band) and fused([_shifted(one, -signer.review_band) for one in decisions]).accepted
    )
    return _Scored(Grounds(attempts, fused(decisions), "+".join(versions), references), is_within_band, teaching)


def _reason(scored: _Scored, is_copy: bool) -> Reason:
    decision = scored.grounds.decision
    if is_copy:
        return "replay"
    if not could_be_one_motion([attempt.features for attempt in scored.grounds.attempts]):
        return "sensors_disagree"
    if decision.is_too_coarse:
        return "sign_again"
    if decision.accepted:
        return "match"
    return "review" if scored.is_within_band else "no_match"


def _settle(
    store: Store, connection: Connection, signer_record: SignerRecord, caller: Caller, terms: Terms, scored: _Scored
) -> Verdict:
    attempts = scored.grounds.attempts
    unseen = _unseen(signer_record, attempts)
    reason = _reason(scored, is_copy=len(unseen) < len(attempts))
    use_token(connection, caller, spend=reason != "sign_again")
    drifted = [_follow_drift(signer_record, one) for one in scored.teaching] if reason == "match" else []
    verdict = write_verdict(
        store, connection, signer_record, caller, terms, reason, MESSAGES[reason], scored.grounds, drifted
    )
    for reference in drifted:
        record(connection, caller.tenant, caller.id, "follow drift", signer=verdict.signer, subject=reference)
    _remember(signer_record, verdict, unseen)
    if verdict.accepted:
        clear_failures(signer_record)
    elif reason != "sign_again":  # A review too, until it is approved. Else a near miss would be a free try.
        count_failure(signer_record)
    return verdict


def _unseen(signer_record: SignerRecord, attempts: Sequence[Attempt]) -> dict[Attempt, History]:
    """Those that copy no earlier signature, each with its sensor's history."""
    histories = {one: replay_history(signer_record, one.features.sensor) for one in attempts}
    return {
        one: seen for one, seen in histories.items() if one.fingerprint.copied_from([mark for *_, mark in seen]) is None
    }


def _remember(signer_record: SignerRecord, verdict: Verdict, unseen: dict[Attempt, History]) -> None:
    kind = {"match": "accepted", "sign_again": "undecided"}.get(verdict.reason, "rejected")
    for attempt, seen in unseen.items():
        sensor = attempt.features.sensor
        signer_record.remember(signature_id(verdict.id, sensor), sensor, kind, attempt.fingerprint.mark, seen)


def _follow_drift(signer_record: SignerRecord, attempt: Attempt) -> str:
    (reference,) = signer_record.add_references([(attempt.signature, "genuine")], "drift")
    drifted = [one for one in signer_record.references(attempt.features.sensor) if one.origin == "drift"]
    # Twice as many are kept as count, so that undoing an update brings back the one that it displaced.
    for old in drifted[: -2 * DRIFTED_REFERENCES]:
        signer_record.remove_reference(old.id)
    return reference
