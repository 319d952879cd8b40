"""The models that a tenant has published, and the one that it is served."""

import time
import uuid
from typing import Any, get_args

from sqlalchemy import Connection, select

from mmsign.formats.errors import InputError, Unavailable
from mmsign.formats.signature import Sensor
from mmsign.models.methods import INSTALLED_METHODS
from mmsign.models.model import Model, installed_model, parse_model
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.serving.schemas import Caller, Publication, Tenant
from mmsign.serving.service.tenants import describe_tenant
from mmsign.serving.store.store import Store, checked_name, record
from mmsign.serving.store.tables import publications, tenants

LARGEST_UPLOAD_BYTES = 32 << 20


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
        row: dict[str, Any] = {
            "id": uuid.uuid4().hex,
            "tenant": caller.tenant,
            "sensor": model.sensor,
            "version": model.version,
        }
        previous = _serving(connection, caller.tenant, model.sensor)
        if in_place_of and _version(connection, previous, model.sensor) != in_place_of.version:
            raise Unavailable("changed", "the tenant was given another model meanwhile, which stays; run this again")
        row |= {"previous": previous, "published": time.time(), "actor": caller.id}
        connection.execute(publications.insert(), row | {"model": model.to_bytes()})
        _serve(connection, caller.tenant, model.sensor, row["id"])
        record(connection, caller.tenant, caller.id, "publish model", subject=model.sensor, model_version=model.version)
    return describe_tenant(store, caller.tenant)


def publish_upload(store: Store, caller: Caller, data: bytes) -> Tenant:
    """The replicas serve other tenants too, so a model from outside must be small, and work, before it is served."""
    # Imported here, since the simulator would add a fifth of a second to every command.
    from mmsign.serving.service.warm_up import try_out

    if len(data) > LARGEST_UPLOAD_BYTES:
        raise InputError("too_large", f"an uploaded model may have {LARGEST_UPLOAD_BYTES >> 20} MiB at most")
    verifier = (model := parse_model(data)).verifier
    # Torch builds such a network from its stated sizes, so a small file could ask for all the memory.
    if verifier.method not in INSTALLED_METHODS and verifier.sizes != verifier.default_sizes:
        message = f"a {verifier.method} model with sizes of its own is published on the server, and cannot be uploaded"
        raise InputError("bad_model", message)
    try:
        try_out(model)
    except Exception as error:  # Weights that do not fit their method can fail in any way.
        raise InputError("bad_model", f"this model gives no verdict ({str(error)[:200]})") from error
    return publish(store, caller, model)


def list_models(store: Store, tenant: str) -> list[Publication]:
    """The newest first, and last the installed ones, which a rollback ends at."""
    columns = (
        *publications.c["id", "version", "sensor", "published", "withdrawn"],
        publications.c.actor.label("published_by"),
    )
    query = select(*columns).where(publications.c.tenant == tenant)
    with store.database.reading() as connection:
        served = {sensor: _serving(connection, tenant, sensor) for sensor in get_args(Sensor)}
        rows = connection.execute(query.order_by(publications.c.published.desc().nulls_last())).all()
    never = {"published": None, "published_by": None, "withdrawn": None}
    return [Publication(**row._asdict(), served=row.id == served[row.sensor]) for row in rows] + [
        Publication(version=installed_model(sensor).version, sensor=sensor, served=not own, **never)
        for sensor, own in served.items()
    ]


def model_file(store: Store, caller: Caller, name: str) -> bytes:
    """By a version of `list_models`, or by a sensor for the one that is served."""
    name = checked_name(name, "model")
    for one in list_models(store, caller.tenant):
        if name == one.version or (name == one.sensor and one.served):
            with store.database.writing() as connection:
                store.require_tenant(connection, caller.tenant)
                record(connection, caller.tenant, caller.id, "download model", model_version=one.version)
                own = publications.c.tenant == caller.tenant, publications.c.version == one.version
                data = connection.scalar(select(publications.c.model).where(*own).limit(1))
            return data or installed_model(one.sensor).to_bytes()
    raise InputError("not_found", f"the tenant has no model {name}; name a version of its list, or pen or radar")


def roll_back(store: Store, caller: Caller, sensor: Sensor, version: str | None = None) -> Tenant:
    """With a `version`, only if that is the one served, so that a retry cannot withdraw a second model."""
    with store.database.writing() as connection:
        if not (current := _serving(connection, caller.tenant, sensor)):
            raise InputError("not_found", f"the tenant already uses the installed {sensor} model")
        row = connection.execute(
            select(*publications.c["previous", "version"]).where(publications.c.id == current)
        ).one()
        if version not in (None, row.version):
            raise InputError("not_served", f"the {sensor} model that is served is {row.version} now, and it stays")
        connection.execute(publications.update().where(publications.c.id == current).values(withdrawn=time.time()))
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
