"""Adds references to a signer: all that are offered, or none."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, get_args

from sqlalchemy import Connection

from mmsign.formats.errors import InputError, MmsignError
from mmsign.formats.signature import Sensor
from mmsign.formats.stores.dataset import LABELS
from mmsign.models.places import are_of_one_place
from mmsign.models.policy import COMPARED_WITH, odd_one_out
from mmsign.models.template_quality import template_quality
from mmsign.operators.features import Features
from mmsign.operators.matching.complexity import require_protectable
from mmsign.operators.matching.fingerprint import Mark
from mmsign.serving.schemas import Caller, Quality, Signer
from mmsign.serving.service.attempts import Attempt, retry_marks
from mmsign.serving.service.replay_history import replay_history
from mmsign.serving.service.templates import Templates
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store, record_each

MOST_REFERENCES = 50
"""For each signer and sensor, forgeries included."""


def enrol(
    store: Store,
    templates: Templates,
    caller: Caller,
    name: str,
    offered: Sequence[tuple[Attempt, str]],
    idempotency_key: str | None = None,
) -> Signer:
    """Each attempt comes with its label."""
    if unknown := [label for _, label in offered if label not in LABELS]:
        raise InputError("bad_label", f"the label is one of {', '.join(LABELS)}, not {unknown[0][:40]!r}")
    if not 0 < len(offered) <= MOST_REFERENCES:
        raise InputError("too_large" if offered else "empty", f"enrolment takes 1 to {MOST_REFERENCES} signatures")
    sensors = sorted({attempt.features.sensor for attempt, _ in offered})
    for sensor in sensors:
        genuine = [attempt for attempt, label in offered if label == "genuine" and attempt.features.sensor == sensor]
        for attempt in genuine:
            require_protectable(attempt.name, attempt.features)
        held = _held(store, templates, caller, name, sensor) if genuine else []
        if (odd := odd_one_out(held, [attempt.features for attempt in genuine])) is not None:
            others = "those already enrolled" if held else "the others"
            if not are_of_one_place([*held, *(attempt.features for attempt in genuine)]):
                others += ", or the signing box was moved between them"
            raise InputError(
                "different_signature", f"{genuine[odd].name} is plainly not the same signature as {others}"
            )
    retry = retry_marks(
        caller.id, idempotency_key, f"enrol {[label for _, label in offered]}", [attempt for attempt, _ in offered]
    )
    with store.database.writing() as connection:
        signer_record = SignerRecord.opened_or_created(store, connection, caller.tenant, name)
        if retry and (answer := signer_record.earlier_answer(*retry)):
            described = Signer.model_validate_json(answer)
        else:
            _add(connection, signer_record, caller, offered)
            described = signer_record.describe()
            if retry:
                signer_record.keep_answer(*retry, described.model_dump_json())
        signer = SignerRecord(store, connection, caller.tenant, name).row
    for sensor in sensors:
        # The first verdict should not wait for this. If it cannot be built now, that verdict says why.
        with suppress(MmsignError):
            templates.template(signer, sensor, templates.model(signer, sensor))
    if described.quality is None:  # It takes too long to be worked out under the signer's lock.
        described.quality = list(_qualities(templates, signer, described))
        if retry:
            with store.database.writing() as connection:
                SignerRecord(store, connection, caller.tenant, name).complete_answer(
                    retry[0], described.model_dump_json()
                )
    return described


def _add(
    connection: Connection, signer_record: SignerRecord, caller: Caller, offered: Sequence[tuple[Attempt, str]]
) -> None:
    for sensor in sorted({attempt.features.sensor for attempt, _ in offered}):
        own = [(attempt, label) for attempt, label in offered if attempt.features.sensor == sensor]
        _refuse_copies(signer_record, sensor, [attempt for attempt, _ in own])
        add_enrolled(connection, signer_record, caller, own)


def add_enrolled(
    connection: Connection, signer_record: SignerRecord, caller: Caller, checked: Sequence[tuple[Attempt, str]]
) -> None:
    """Stores references that have passed every check."""
    name = signer_record.row.name
    ids = signer_record.add_references([(attempt.signature, label) for attempt, label in checked], "enrolled")
    signer_record.remember_references(
        [(one, attempt.features.sensor, attempt.fingerprint.mark) for one, (attempt, _) in zip(ids, checked)]
    )
    rows = [{"signer": name, "subject": one, "outcome": label} for one, (_, label) in zip(ids, checked)]
    record_each(connection, caller.tenant, caller.id, "enrol", rows)


def _qualities(templates: Templates, signer: Any, described: Signer) -> Iterator[Quality]:
    """The references are in by now, so a model that cannot be used fails nothing here. The first verdict says why."""
    for sensor in get_args(Sensor):
        if all(one.sensor != sensor for one in described.references):
            continue
        with suppress(MmsignError):
            model = templates.model(signer, sensor)
            enrolled = templates.enrolled(signer, sensor, model.recipe)
            found = template_quality(model, enrolled.first + enrolled.drifted, signer.threshold_shift)
            yield Quality(
                sensor=sensor,
                references=found.references,
                grade=found.grade,
                margin=found.margin,
                add_signature=found.add_signature,
                advice=found.advice,
                left_out=enrolled.left_out,
            )


def _held(store: Store, templates: Templates, caller: Caller, name: str, sensor: Sensor) -> list[Features]:
    try:
        with store.database.reading() as connection:
            signer = SignerRecord(store, connection, caller.tenant, name).row
        return templates.enrolled(signer, sensor).first[-COMPARED_WITH:]
    except InputError as error:
        if error.code != "unknown_signer":
            raise
        return []


def _refuse_copies(signer_record: SignerRecord, sensor: Sensor, attempts: Sequence[Attempt]) -> None:
    history = replay_history(signer_record, sensor)
    known = [(f"reference {one}", mark) for one, kind, mark in history if kind == "reference"]
    if len(known) + len(attempts) > MOST_REFERENCES:
        raise InputError(
            "too_many_references", f"a signer has {MOST_REFERENCES} {sensor} references at most; remove some"
        )
    for attempt in attempts:
        require_no_copy(attempt, known)
        known.append((attempt.name, attempt.fingerprint.mark))


def require_no_copy(attempt: Attempt, known: Sequence[tuple[str, Mark]]) -> None:
    """`known` has each other reference's name and mark."""
    if (original := attempt.fingerprint.copied_from([mark for _, mark in known])) is not None:
        raise InputError("duplicate", f"{attempt.name} is a duplicate of {known[original][0]}; sign afresh for each")
