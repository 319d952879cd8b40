"""Erases a signer from everywhere that holds their signatures."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from sqlalchemy import select

from mmsign.formats.errors import InputError, MmsignError
from mmsign.formats.stores.archive import Archive
from mmsign.formats.stores.dataset import DEFAULT_TENANT, Labels, normal_name
from mmsign.formats.stores.feature_store import FeatureStore
from mmsign.formats.stores.folder import Folder
from mmsign.serving.schemas import Caller
from mmsign.serving.service.access import local_caller
from mmsign.serving.service.signers import delete_signer, describe_signer, namesakes
from mmsign.serving.station.spool import erase_from_spool, require_spool
from mmsign.serving.store.store import Store, printable, record
from mmsign.serving.store.tables import exports

Doomed = Callable[[Labels], bool]
STORE = "the store"
log = logging.getLogger(__name__)


class _Search:
    """Tells one signer's rows in one place, and remembers whose else the user may have meant."""

    def __init__(self, tenant: str, signer: str) -> None:
        self._wanted = normal_name(tenant), normal_name(signer)
        self.lookalikes: set[tuple[str, str]] = set()

    def __call__(self, labels: Labels) -> bool:
        if (found := labels.identity) == self._wanted:
            return True
        tenants = {found[0].casefold(), self._wanted[0].casefold()}
        # Rows that name no tenant are the default one's, which is easily forgotten on either side.
        if found[1].casefold() == self._wanted[1].casefold() and (len(tenants) == 1 or DEFAULT_TENANT in tenants):
            self.lookalikes.add(found)
        return False


def erase_signer(
    tenant: str, signer: str, archives: Sequence[str], feature_stores: Sequence[str], spools: Sequence[Path]
) -> Iterator[tuple[str, int]]:
    """Yields each place and how many signatures went. Running it again finishes what an interruption left.

    The places are taken in the order that data flows, so a run that is under way cannot refill one that is done.
    """
    for spool in spools:
        require_spool(spool)
    named = [*map(Archive, archives)]
    roots = {one.folder.root for one in named}
    places: list[tuple[str, Callable[[Doomed], int | None]]] = [(STORE, partial(_from_store, tenant, signer))]
    places += [(str(spool), partial(erase_from_spool, spool)) for spool in spools]
    places += [(one.folder.root, one.erase) for one in named]
    places += [(one, partial(_from_export, one)) for one in _exports(tenant) if Folder.at(one).root not in roots]
    places += [(one.folder.root, one.erase) for one in map(FeatureStore, feature_stores)]
    faults: list[MmsignError] = []
    was_found = False
    for place, erase in places:
        try:
            count = erase(search := _Search(tenant, signer))
        except MmsignError as error:
            faults.append(type(error)(error.code, f"{place}: {error}"))
            continue
        if count is not None:
            yield place, count
        was_found |= bool(count) or (count is not None and place == STORE)
        if others := " and ".join(f"{name} of tenant {own}" for own, name in sorted(search.lookalikes)):
            doubt = f"{place} still holds {others}; if that is the same person, erase them under that name too"
            if count:
                log.warning(doubt)
            else:
                faults.append(InputError("other_tenant", doubt))
    if faults:
        raise type(faults[0])(faults[0].code, "; ".join(map(str, faults)))
    if not was_found:
        raise InputError("unknown_signer", f"tenant {tenant} has no signer {signer} in any of these places")


def note_export(store: Store, tenant: str, location: str) -> None:
    """So that an erasure reaches this archive without being told."""
    with store.database.writing() as connection:
        store.require_tenant(connection, tenant)
        store.insert_if_absent(connection, exports, tenant=tenant, archive=_as_noted(location))


def forget_export(store: Store, caller: Caller, location: str) -> None:
    """For an archive that is gone for good, since an erasure fails while it cannot reach one."""
    own = exports.c.tenant == caller.tenant, exports.c.archive == (noted := _as_noted(location))
    with store.database.writing() as connection:
        if not connection.execute(exports.delete().where(*own)).rowcount:
            raise InputError("not_found", f"the store knows of no export of {caller.tenant} to {noted}")
        record(connection, caller.tenant, caller.id, "forget export", subject=printable(noted))


def _as_noted(location: str) -> str:
    """A whole path, or a URL without its credentials."""
    if "://" not in location:
        return Folder.at(location).root
    parts = urlsplit(location)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def _exports(tenant: str) -> Sequence[str]:
    try:
        store = Store(create=False)
    except InputError as error:
        if error.code != "no_store":
            raise
        return []
    with store.database.reading() as connection:
        return connection.scalars(select(exports.c.archive).where(exports.c.tenant == normal_name(tenant))).all()


def _from_export(location: str, doomed: Doomed) -> int:
    try:
        archive = Archive(location)
    except (MmsignError, OSError) as error:
        remedy = (
            "erase again once it is back, name it with --archive, or if it is gone, run `mmsign export --forget` on it"
        )
        raise InputError("export_unreached", f"this export may still hold the signer ({error}); {remedy}") from error
    return archive.erase(doomed)


def _from_store(tenant: str, signer: str, doomed: Doomed) -> int | None:
    """None if the signer is not enrolled."""
    try:
        store = Store(create=False)
        if not [own for own, name in namesakes(store, signer) if doomed(Labels("", name, "", tenant=own))]:
            return None
        count = len(describe_signer(store, normal_name(tenant), signer).references)
        delete_signer(store, local_caller(tenant), signer)
    except InputError as error:
        if error.code == "no_store":
            log.warning("%s; nothing was erased from one", error)
        elif error.code != "unknown_signer":
            raise
        return None
    return count
