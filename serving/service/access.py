"""API keys. Only their digests are kept."""

import logging
import math
import secrets
import time
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from mmsign.formats.errors import InputError
from mmsign.serving.key_digest import key_digest
from mmsign.serving.parameters import KeyRequest, Role, end_of
from mmsign.serving.schemas import Caller, Key, NewKey
from mmsign.serving.store.signer_record import DAY_S
from mmsign.serving.store.store import Store, checked_name, lock_tenant, record
from mmsign.serving.store.tables import audit, keys

LOCAL = "local"
"""Who acts, in the audit trail, when the command line works on the store itself."""
BAD_KEY = "the key is missing, unknown, expired or revoked"
MOST_WORKING_KEYS = 5000
_BY_DIGEST = select(keys).where(keys.c.digest == bindparam("digest"))


class LapsedKey(InputError):
    """Its holder is told no more than for an unknown key. The audit trail is told the `cause`."""

    def __init__(self, caller: Caller, cause: str, message: str = BAD_KEY) -> None:
        super().__init__("bad_key", message)
        self.caller, self.cause = caller, cause


def local_caller(tenant: str) -> Caller:
    return Caller(id=LOCAL, tenant=checked_name(tenant, "tenant"), role="admin")


def issue_key(store: Store, caller: Caller, request: KeyRequest) -> NewKey:
    key_id, expires = secrets.token_hex(6), end_of(request.expires) if request.expires else None
    if expires and expires <= time.time():
        raise InputError("bad_request", f"the key would have expired already, on {request.expires}")
    key = f"mms_{key_id}_{secrets.token_hex(32)}"
    row: dict[str, Any] = {
        "id": key_id,
        "name": request.name and checked_name(request.name, "key"),
        "role": request.role,
    }
    row |= {"created": time.time(), "expires": expires, "revoked": False}
    with store.database.writing() as connection:
        store.ensure_tenant(connection, caller.tenant)
        connection.execute(keys.insert(), row | {"tenant": caller.tenant, "digest": key_digest(key)})
        record(connection, caller.tenant, caller.id, "create key", subject=key_id, outcome=request.role)
    return NewKey(**row, last_used=None, key=key)


def create_key(store: Store, caller: Caller, role: Role, name: str = "") -> str:
    """A key that never expires."""
    return issue_key(store, caller, KeyRequest(role=role, name=name)).key


def authenticate(store: Store, key: str) -> Caller:
    with store.database.reading() as connection:
        row = connection.execute(_BY_DIGEST, {"digest": key_digest(key)}).first()
    if not row:
        raise InputError("bad_key", BAD_KEY)
    return holder_of(row)


def holder_of(key: Any) -> Caller:
    """From a key's row, unless the key no longer works."""
    caller = Caller(id=key.id, tenant=key.tenant, role=key.role)
    if key.revoked:
        raise LapsedKey(caller, "revoked_key")
    if key.expires is not None and key.expires <= time.time():
        raise LapsedKey(caller, "expired_key")
    return caller


def working_keys(store: Store, tenant: str) -> dict[str, Caller]:
    """By digest, the holders of the tenant's newest keys that work now."""
    own = select(keys).where(keys.c.tenant == tenant).order_by(keys.c.created.desc()).limit(MOST_WORKING_KEYS)
    holders = {}
    with store.database.reading() as connection:
        for row in connection.execute(own):
            with suppress(LapsedKey):
                holders[row.digest] = holder_of(row)
    return holders


def revoke_key(store: Store, caller: Caller, key_id: str, *, force: bool = False) -> None:
    with store.database.writing() as connection:
        # Else two admins could revoke each other at once, and each count on the other's key.
        lock_tenant(connection, caller.tenant)
        if not force and _is_last_admin(connection, caller.tenant, key_id):
            if caller.id != LOCAL:
                message = f"{key_id} is the tenant's last admin key; make another first, or revoke it with force"
                raise InputError("last_admin_key", message)
            # Whoever has the store can make another, and a leaked key must not wait for that.
            logging.getLogger(__name__).warning(
                "that was the tenant's last admin key; `mmsign keys create` makes another"
            )
        own = keys.update().where(keys.c.id == checked_name(key_id, "key"), keys.c.tenant == caller.tenant)
        if not connection.execute(own.values(revoked=True)).rowcount:
            raise InputError("not_found", f"the tenant has no key {key_id}")
        store.keyring.note_deletion(key_id)
        record(connection, caller.tenant, caller.id, "revoke key", subject=key_id)


def _is_last_admin(connection: Connection, tenant: str, key_id: str) -> bool:
    """One that expires within a day is no successor."""
    unrevoked = select(keys).where(keys.c.tenant == tenant, keys.c.role == "admin", ~keys.c.revoked)
    seconds_left = {row.id: (row.expires or math.inf) - time.time() for row in connection.execute(unrevoked)}
    return seconds_left.pop(key_id, 0) > 0 and all(seconds < DAY_S for seconds in seconds_left.values())


def has_keys(store: Store) -> bool:
    with store.database.reading() as connection:
        return connection.scalar(select(keys.c.id).limit(1)) is not None


def list_keys(store: Store, tenant: str) -> list[Key]:
    last_used = select(func.max(audit.c.time)).where(audit.c.actor == keys.c.id).scalar_subquery().label("last_used")
    with store.database.reading() as connection:
        rows = connection.execute(select(keys, last_used).where(keys.c.tenant == tenant).order_by(keys.c.created))
        return [Key(**row._asdict()) for row in rows]
