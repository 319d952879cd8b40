"""A tenant's settings."""

from sqlalchemy import Connection, select

from mmsign.formats.errors import InputError
from mmsign.serving.schemas import Caller, Tenant, TenantChanges
from mmsign.serving.service.retention import expire
from mmsign.serving.service.tokens import origins_of
from mmsign.serving.store.store import Store, lock_tenant, record
from mmsign.serving.store.tables import origins, publications, tenants


def describe_tenant(store: Store, name: str) -> Tenant:
    with store.database.reading() as connection:
        if not (row := connection.execute(select(tenants).where(tenants.c.name == name)).first()):
            raise InputError("not_found", f"there is no tenant {name}")
        versions = {
            column: connection.scalar(select(publications.c.version).where(publications.c.id == getattr(row, column)))
            for column in ("pen_model", "radar_model")
        }
        return Tenant(**row._asdict() | versions, origins=origins_of(connection, name))


def tenant_exists(store: Store, name: str) -> bool:
    with store.database.reading() as connection:
        return store.has_tenant(connection, name)


def change_tenant(store: Store, caller: Caller, changes: TenantChanges) -> Tenant:
    if changes.keep_days is not None:  # What has expired must not come back under a longer time.
        expire(store)
    with store.database.writing() as connection:
        store.require_tenant(connection, caller.tenant)
        for setting, value in changes.model_dump(exclude_none=True).items():
            if setting == "origins":
                set_origins(connection, caller.tenant, value)
            else:
                connection.execute(tenants.update().where(tenants.c.name == caller.tenant).values({setting: value}))
            shown = " ".join(value) if setting == "origins" else str(value)
            record(connection, caller.tenant, caller.id, "change setting", subject=setting, outcome=shown)
    if changes.keep_days is not None:
        expire(store)
    return describe_tenant(store, caller.tenant)


def set_origins(connection: Connection, tenant: str, listed: list[str]) -> None:
    lock_tenant(connection, tenant)
    connection.execute(origins.delete().where(origins.c.tenant == tenant))
    for origin in set(listed):
        connection.execute(origins.insert(), {"tenant": tenant, "origin": origin})
