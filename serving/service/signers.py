"""Lists, describes and deletes a tenant's signers."""

from collections.abc import Iterator

from sqlalchemy import func, select

from mmsign.formats.signature import Sensor
from mmsign.formats.stores.dataset import Labels, normal_name
from mmsign.operators.features import Features, Recipe
from mmsign.serving.schemas import Caller, Signer, SignerRow
from mmsign.serving.service.kept_signatures import usable_features
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store, checked_name, record
from mmsign.serving.store.tables import references, signers


def list_signers(store: Store, tenant: str, after: str = "", limit: int | None = None) -> list[SignerRow]:
    count = select(func.count()).where(references.c.signer == signers.c.id).scalar_subquery().label("references")
    query = select(signers.c.name.label("id"), signers.c.created, count).where(signers.c.tenant == tenant)
    query = query.where(signers.c.name > checked_name(after, "signer")) if after else query
    with store.database.reading() as connection:
        return [SignerRow(**row._asdict()) for row in connection.execute(query.order_by(signers.c.name).limit(limit))]


def namesakes(store: Store, name: str) -> list[tuple[str, str]]:
    """The tenant and name of everyone whose name is this one, or differs only in case."""
    name = normal_name(name)
    query = select(*signers.c["tenant", "name"]).where(func.lower(signers.c.name) == func.lower(name))
    with store.database.reading() as connection:
        return [(row.tenant, row.name) for row in connection.execute(query)]


def describe_signer(store: Store, tenant: str, name: str) -> Signer:
    with store.database.reading() as connection:
        return SignerRecord(store, connection, tenant, name).describe()


def delete_signer(store: Store, caller: Caller, name: str) -> None:
    with store.database.writing() as connection:
        SignerRecord(store, connection, caller.tenant, name, lock=True).delete()
        record(connection, caller.tenant, caller.id, "delete signer", signer=name)
    store.database.scrub()


def remove_reference(store: Store, caller: Caller, name: str, reference: str) -> Signer:
    with store.database.writing() as connection:
        signer_record = SignerRecord(store, connection, caller.tenant, name, lock=True)
        held = signer_record.references()
        signer_record.remove_reference(reference)
        removed = next(one for one in held if one.id == reference)
        # What the template took in later was let in on that reference's word.
        for one in held if (removed.origin, removed.label) == ("enrolled", "genuine") else ():
            if (one.origin, one.sensor) == ("drift", removed.sensor):
                signer_record.remove_reference(one.id)
        record(connection, caller.tenant, caller.id, "remove reference", signer=name, subject=reference)
    store.database.scrub()
    return describe_signer(store, caller.tenant, name)


def lift_delay(store: Store, caller: Caller, name: str) -> Signer:
    with store.database.writing() as connection:
        SignerRecord(store, connection, caller.tenant, name, lock=True).update(failures=0, delayed_until=0)
        record(connection, caller.tenant, caller.id, "lift delay", signer=name)
    return describe_signer(store, caller.tenant, name)


def enrolled(store: Store, tenant: str, name: str, sensor: Sensor, recipe: Recipe) -> Iterator[tuple[Labels, Features]]:
    """A signer's usable enrolled signatures, as a data set's rows."""
    with store.database.reading() as connection:
        signer_record = SignerRecord(store, connection, tenant, name)
        chosen = [one for one in signer_record.references(sensor) if one.origin == "enrolled"]
        signatures = signer_record.signatures(chosen)
    for position, (one, features) in enumerate(usable_features(chosen, signatures, recipe)[0]):
        yield Labels(one.id, name, one.label, tenant=tenant, position=position), features
