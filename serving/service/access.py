"""API keys. Only their digests are kept; 256 random bits need no slow hash."""

import hashlib
import secrets
import time

from sqlalchemy import bindparam, func, select

from mmsign.formats.errors import InputError
from mmsign.serving.schemas import Caller, Key, Role
from mmsign.serving.store.store import Store, checked_name, record
from mmsign.serving.store.tables import audit, keys

LOCAL = "local"
"""Who acts, in the audit trail, when the command line works on the store itself."""
BAD_KEY = "the key is missing, unknown or revoked"
_BY_DIGEST = select(*keys.c["id", "tenant", "role", "revoked"]).where(keys.c.digest == bindparam("digest"))


class RevokedKey(InputError):
    """Its holder is told no more than for an unknown key."""

    def __init__(self, caller: Caller) -> None:
        super().__init__("bad_key", BAD_KEY)
        self.caller = caller


def local_caller(tenant: str) -> Caller:
    return Caller(id=LOCAL, tenant=checked_name(tenant, "tenant"), role="admin")


def create_key(store: Store, caller: Caller, role: Role, name: str = "") -> str:
    key_id = secrets.token_hex(6)
    key = f"mms_{key_id}_{secrets.token_hex(32)}"
    row = {"id": key_id, "tenant": caller.tenant, "digest": _digest(key), "role": role, "created": time.time()}
    with store.database.writing() as connection:
        store.ensure_tenant(connection, caller.tenant)
        connection.execute(keys.insert(), row | {"name": name and checked_name(name, "key"), "revoked": False})
        record(connection, caller.tenant, caller.id, "create key", subject=key_id, outcome=role)
    return key


def authenticate(store: Store, key: str) -> Caller:
    with store.database.reading() as connection:
        row = connection.execute(_BY_DIGEST, {"digest": _digest(key)}).first()
    if not row:
        raise InputError("bad_key", BAD_KEY)
    caller = Caller(id=row.id, tenant=row.tenant, role=row.role)
    if row.revoked:
        raise RevokedKey(caller)
    return caller


def revoke_key(store: Store, caller: Caller, key_id: str) -> None:
    with store.database.writing() as connection:
        own = keys.update().where(keys.c.id == checked_name(key_id, "key"), keys.c.tenant == caller.tenant)
        if not connection.execute(own.values(revoked=True)).rowcount:
            raise InputError("not_found", f"the tenant has no key {key_id}")
        store.keyring.note_deletion(key_id)
        record(connection, caller.tenant, caller.id, "revoke key", subject=key_id)


def has_keys(store: Store) -> bool:
    with store.database.reading() as connection:
        return connection.scalar(select(keys.c.id).limit(1)) is not None


def list_keys(store: Store, tenant: str) -> list[Key]:
    last_used = select(func.max(audit.c.time)).where(audit.c.actor == keys.c.id).scalar_subquery().label("last_used")
    with store.database.reading() as connection:
        rows = connection.execute(select(keys, last_used).where(keys.c.tenant == tenant).order_by(keys.c.created))
        return [Key(**row._asdict()) for row in rows]


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
