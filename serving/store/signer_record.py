"""One signer's rows in the store, and their encryption."""

import secrets
import time
import uuid
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, bindparam, select

from mmsign.formats.errors import InputError, Unavailable
from mmsign.formats.recording import sensor_of
from mmsign.formats.signature import Sensor, Signature, parse_signature, signature_bytes
from mmsign.operators.matching.fingerprint import Mark
from mmsign.serving import schemas
from mmsign.serving.store.keyring import Cipher
from mmsign.serving.store.store import Store, checked_name, folded
from mmsign.serving.store.tables import answers, history, questioned, references, signers, templates, tenants

REMEMBERED = {"accepted": 200, "rejected": 50, "undecided": 200}
"""Apart, so that a run of one kind cannot push another out and let it be replayed. To sign again is no failure."""
ANSWERS_KEPT_S, DAY_S = 3600, 86400.0
MOST_SIMILAR = 10

# These run for every verdict, so they are built once.
_FIND = (
    select(signers, *(column for column in tenants.c if column.name != "name"))
    .join(tenants)
    .where(signers.c.tenant == bindparam("tenant"), signers.c.name == bindparam("name"))
)
_LOCK = _FIND.with_for_update(of=signers)
_HISTORY = (
    select(*history.c["id", "kind", "sealed"])
    .where(history.c.signer == bindparam("signer"), history.c.sensor == bindparam("sensor"))
    .order_by(history.c.created)
)
_TEMPLATE = select(templates.c.sealed).where(
    *(templates.c[name] == bindparam(name) for name in ("signer", "sensor", "stamp"))
)
_ANSWER = select(answers).where(answers.c.signer == bindparam("signer"), answers.c.key == bindparam("key"))
_DROP_ANSWERS = answers.delete().where(answers.c.signer == bindparam("own"), answers.c.created < bindparam("oldest"))
_KEEP_ANSWER, _REMEMBER = answers.insert(), history.insert()
_UPDATE = signers.update().where(signers.c.id == bindparam("signer"))
_DROP_TEMPLATES = templates.delete().where(templates.c.signer == bindparam("own"))
_FORGET = history.delete().where(history.c.id == bindparam("old"))


class SignerRecord:
    """Valid for one connection. `row` also carries the tenant's settings."""

    def __init__(self, store: Store, connection: Connection, tenant: str, name: str, *, lock: bool = False) -> None:
        self._store, self._connection = store, connection
        row = connection.execute(
            _LOCK if lock else _FIND, {"tenant": tenant, "name": checked_name(name, "signer")}
        ).first()
        if not row:
            raise InputError("unknown_signer", f"no signer {name} is enrolled")
        self.row: Any = row

    @staticmethod
    def opened_or_created(store: Store, connection: Connection, tenant: str, name: str) -> "SignerRecord":
        store.ensure_tenant(connection, tenant)
        row = {"id": uuid.uuid4().hex, "tenant": tenant, "name": checked_name(name, "signer"), "created": time.time()}
        wrapped = _wrapped(store, secrets.token_bytes(32), row["id"], tenant, row["name"])
        fresh = {"folded_name": folded(name), "revision": "", "failures": 0, "delayed_until": 0}
        store.insert_if_absent(connection, signers, **row, **wrapped, **fresh)
        return SignerRecord(store, connection, tenant, name, lock=True)

    def describe(self) -> schemas.Signer:
        row = self.row
        alike = signers.c.folded_name == row.folded_name, signers.c.tenant == row.tenant, signers.c.id != row.id
        return schemas.Signer(
            id=row.name,
            created=row.created,
            references=[schemas.Reference(**one._asdict()) for one in self.references()],
            failures=row.failures,
            delayed_until=row.delayed_until if row.delayed_until > time.time() else None,
            similar=sorted(self._connection.scalars(select(signers.c.name).where(*alike).limit(MOST_SIMILAR))),
        )

    def references(self, sensor: Sensor | None = None) -> list[Any]:
        """Oldest first, without their signatures."""
        query = select(*references.c["id", "sensor", "label", "origin", "created"]).where(
            references.c.signer == self.row.id
        )
        rows = self._connection.execute(query.order_by(references.c.created, references.c.id))
        return [row for row in rows if sensor in (None, row.sensor)]

    def signatures(self, chosen: Sequence[Any]) -> dict[str, Signature]:
        """By id, of those that are still there."""
        return {one: parse_signature(data) for one, data in self.reference_bytes([one.id for one in chosen]).items()}

    def reference_bytes(self, ids: Sequence[str]) -> dict[str, bytes]:
        own = select(references).where(references.c.id.in_(ids), references.c.signer == self.row.id)
        rows = self._connection.execute(own).all()
        return {row.id: self._cipher.decrypt(f"{row.id}/{row.label}", row.sealed) for row in rows}

    def add_references(self, signatures: Sequence[tuple[Signature, str]], origin: str) -> list[str]:
        """Each comes with its label. Gives their ids."""
        rows: list[dict[str, Any]] = []
        for signature, label in signatures:
            row = {"id": uuid.uuid4().hex, "signer": self.row.id, "label": label, "origin": origin}
            sealed = self._cipher.encrypt(f"{row['id']}/{label}", signature_bytes(signature))
            rows.append(row | {"sensor": sensor_of(signature), "created": time.time(), "sealed": sealed})
        self._connection.execute(references.insert(), rows)
        self._revise()
        return [row["id"] for row in rows]

    def remove_reference(self, reference: str) -> None:
        self._connection.execute(
            references.delete().where(references.c.id == reference, references.c.signer == self.row.id)
        )
        # It may be enrolled again, but a copy of it must still not pass for a new signature.
        self.remember_as([reference], "accepted")
        self._store.keyring.note_deletion(reference)
        self._revise()

    def delete(self) -> None:
        self._store.keyring.note_deletion(self.row.id)
        self._connection.execute(signers.delete().where(signers.c.id == self.row.id))

    def keep_questioned(self, verdict: str, sensor: Sensor, data: bytes, *, under_review: bool) -> None:
        row = {"verdict": verdict, "sensor": sensor, "tenant": self.row.tenant, "created": time.time()}
        sealed = self._cipher.encrypt(f"questioned/{verdict}/{sensor}", data)
        self._connection.execute(questioned.insert(), row | {"under_review": under_review, "sealed": sealed})

    def questioned_bytes(self, verdict: str) -> dict[str, bytes]:
        """By sensor. One that is past its time is gone, even before it is swept away."""
        own = select(questioned).where(questioned.c.verdict == verdict, is_kept(self.row.keep_days))
        rows = self._connection.execute(own.order_by(questioned.c.sensor)).all()
        return {row.sensor: self._cipher.decrypt(f"questioned/{verdict}/{row.sensor}", row.sealed) for row in rows}

    def update(self, **values: object) -> None:
        self._connection.execute(_UPDATE, values | {"signer": self.row.id})

    def rewrap(self) -> None:
        self.update(**_wrapped(self._store, self._key(), self.row.id, self.row.tenant, self.row.name))

    def template(self, sensor: Sensor, stamp: str) -> bytes | None:
        sealed = self._connection.scalar(_TEMPLATE, {"signer": self.row.id, "sensor": sensor, "stamp": stamp})
        return sealed and self._cipher.decrypt(stamp, sealed)

    def keep_template(self, sensor: Sensor, stamp: str, data: bytes) -> None:
        self._connection.execute(
            templates.delete().where(templates.c.signer == self.row.id, templates.c.sensor == sensor)
        )
        row = {"signer": self.row.id, "sensor": sensor, "stamp": stamp, "sealed": self._cipher.encrypt(stamp, data)}
        self._connection.execute(templates.insert(), row)

    def history(self, sensor: Sensor) -> list[tuple[str, str, Mark]]:
        """The id, kind and fingerprint of each signature that is remembered against replays, oldest first."""
        cipher, rows = self._cipher, self._connection.execute(_HISTORY, {"signer": self.row.id, "sensor": sensor}).all()
        return [(one, kind, np.frombuffer(cipher.decrypt(one, sealed), np.uint8)) for one, kind, sealed in rows]

    def forget_unreadable_history(self) -> None:
        """Raises Unavailable if the signer's own key cannot be opened."""
        cipher, own = self._cipher, select(*history.c["id", "sealed"]).where(history.c.signer == self.row.id)
        for one, sealed in self._connection.execute(own).all():
            try:
                cipher.decrypt(one, sealed)
            except Unavailable:
                self._connection.execute(_FORGET, {"old": one})

    def remember(self, one: str, sensor: Sensor, kind: str, mark: Mark, earlier: Sequence[tuple] = ()) -> None:
        self._connection.execute(_REMEMBER, self._history_row(one, sensor, kind, mark))
        for old in [entry[0] for entry in earlier if entry[1] == kind][: 1 - REMEMBERED[kind]]:
            self._connection.execute(_FORGET, {"old": old})

    def remember_references(self, marks: Sequence[tuple[str, Sensor, Mark]]) -> None:
        self._connection.execute(
            _REMEMBER, [self._history_row(one, sensor, "reference", mark) for one, sensor, mark in marks]
        )

    def _history_row(self, one: str, sensor: Sensor, kind: str, mark: Mark) -> dict[str, object]:
        row = {"id": one, "signer": self.row.id, "sensor": sensor, "kind": kind, "created": time.time()}
        return row | {"sealed": self._cipher.encrypt(one, mark.tobytes())}

    def remember_as(self, ids: Sequence[str], kind: str) -> None:
        self._connection.execute(history.update().where(history.c.id.in_(ids)).values(kind=kind))

    def replace_mark(self, one: str, mark: Mark) -> None:
        sealed = self._cipher.encrypt(one, mark.tobytes())
        self._connection.execute(history.update().where(history.c.id == one).values(sealed=sealed))

    def earlier_answer(self, key: str, request: str) -> str | None:
        self._connection.execute(_DROP_ANSWERS, {"own": self.row.id, "oldest": time.time() - ANSWERS_KEPT_S})
        row = self._connection.execute(_ANSWER, {"signer": self.row.id, "key": key}).first()
        if row and row.request != request:
            raise InputError("key_reused", "this idempotency key was already used for another request")
        return row.answer if row else None

    def keep_answer(self, key: str, request: str, answer: str) -> None:
        row = {"signer": self.row.id, "key": key, "request": request, "created": time.time(), "answer": answer}
        self._connection.execute(_KEEP_ANSWER, row)

    def complete_answer(self, key: str, answer: str) -> None:
        own = answers.update().where(answers.c.signer == self.row.id, answers.c.key == key)
        self._connection.execute(own.values(answer=answer))

    def _revise(self) -> None:
        """A revision is never used twice, not even after a restore, so no cache can mistake it."""
        self.update(revision=uuid.uuid4().hex)
        self._connection.execute(_DROP_TEMPLATES, {"own": self.row.id})

    def _key(self) -> bytes:
        row = self.row
        return Cipher(self._store.keyring.key(row.master_key), row.id, row.tenant, row.name).decrypt(
            "key", row.wrapped_key
        )

    @cached_property
    def _cipher(self) -> Cipher:
        return Cipher(self._key(), self.row.id, self.row.tenant, self.row.name)


def is_kept(keep_days: Any) -> ColumnElement[bool]:
    """Of a row of `questioned`."""
    return questioned.c.under_review | (questioned.c.created > oldest_kept(keep_days))


def oldest_kept(keep_days: Any) -> Any:
    return time.time() - keep_days * DAY_S


def _wrapped(store: Store, key: bytes, *owner: Any) -> dict[str, object]:
    master = store.keyring.current()
    return {"master_key": master, "wrapped_key": Cipher(store.keyring.key(master), *owner).encrypt("key", key)}
