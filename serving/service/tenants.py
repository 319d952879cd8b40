"""A tenant's settings, and the models that it has published."""

import uuid

from sqlalchemy import Connection, select

from mmsign.formats.errors import InputError, Unavailable
from mmsign.formats.signature import Sensor
from mmsign.models.model import Model, installed_model, parse_model
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.serving.schemas import Caller, Tenant, TenantChanges
from mmsign.serving.store.store import Store, record
from mmsign.serving.store.tables import publications, tenants


def describe_tenant(store: Store, name: str) -> Tenant:
    with store.database.reading() as connection:
        if not (row := connection.execute(select(tenants).where(tenants.c.name == name)).first()):
            raise InputError("not_found", f"there is no tenant {name}")
        versions = {
            column: connection.scalar(select(publications.c.version).where(publications.c.id == getattr(row, column)))
            for column in ("pen_model", "radar_model")
        }
    return Tenant(**row._asdict() | versions)


def tenant_exists(store: Store, name: str) -> bool:
    with store.database.reading() as connection:
        return store.has_tenant(connection, name)


def change_tenant(store: Store, caller: Caller, changes: TenantChanges) -> Tenant:
    with store.database.writing() as connection:
        store.require_tenant(connection, caller.tenant)
        for setting, value in changes.model_dump(exclude_none=True).items():
            connection.execute(tenants.update().where(tenants.c.name == caller.tenant).values({setting: value}))
            record(connection, caller.tenant, caller.id, "change setting", subject=setting, outcome=str(value))
    return describe_tenant(store, caller.tenant)


def publish(store: Store, caller: Caller, model: Model, in_place_of: Model | None = None) -> Tenant:
    """Templates follow by themselves: each is rebuilt from its kept signatures when it is next needed.

    A model that was judged against another is published only `in_place_of` that one.
    """
    if model.recipe.front_end != FrontEndSettings():
        message = (
            f"this model is for {model.recipe.front_end}, and stations gate their captures with the usual settings"
        )
        raise InputError("other_recipe", message)
    with store.database.writing() as connection:
        store.require_tenant(connection, caller.tenant)
        row = {"id": uuid.uuid4().hex, "tenant": caller.tenant, "sensor": model.sensor, "version": model.version}
        previous = _serving(connection, caller.tenant, model.sensor)
        if in_place_of and _version(connection, previous, model.sensor) != in_place_of.version:
            raise Unavailable("changed", "the tenant was given another model meanwhile, which stays; run this again")
        connection.execute(publications.insert(), row | {"previous": previous, "model": model.to_bytes()})
        _serve(connection, caller.tenant, model.sensor, row["id"])
        record(connection, caller.tenant, caller.id, "publish model", subject=model.sensor, model_version=model.version)
    return describe_tenant(store, caller.tenant)


def roll_back(store: Store, caller: Caller, sensor: Sensor) -> Tenant:
    with store.database.writing() as connection:
        if not (current := _serving(connection, caller.tenant, sensor)):
            raise InputError("not_found", f"the tenant already uses the installed {sensor} model")
        row = connection.execute(
            select(*publications.c["previous", "version"]).where(publications.c.id == current)
        ).one()
        _serve(connection, caller.tenant, sensor, row.previous)
        record(connection, caller.tenant, caller.id, "withdraw model", subject=sensor, model_version=row.version)
    return describe_tenant(store, caller.tenant)


def published_model(store: Store, publication: str) -> Model:
    with store.database.reading() as connection:
        data = _model_bytes(connection, publication)
    try:
        return parse_model(data)
    except InputError as error:  # Any other model might be looser, so none stands in.
        raise Unavailable("unavailable", f"the tenant's model cannot be used: {error}") from error


def served_model(store: Store, tenant: str, sensor: Sensor) -> Model | None:
    with store.database.reading() as connection:
        publication = _serving(connection, tenant, sensor)
    return published_model(store, publication) if publication else None


def _serving(connection: Connection, tenant: str, sensor: Sensor) -> str | None:
    chosen = select(tenants.c[f"{sensor}_model"]).where(tenants.c.name == tenant)
    return connection.scalar(chosen.with_for_update(key_share=True))


def _model_bytes(connection: Connection, publication: str) -> bytes:
    return connection.execute(select(publications.c.model).where(publications.c.id == publication)).scalar_one()


def _version(connection: Connection, publication: str | None, sensor: Sensor) -> str:
    if not publication:
        return installed_model(sensor).version
    return parse_model(_model_bytes(connection, publication)).version


def _serve(connection: Connection, tenant: str, sensor: Sensor, publication: str | None) -> None:
    connection.execute(tenants.update().where(tenants.c.name == tenant).values({f"{sensor}_model": publication}))
