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
from mmsign.serving.service.access import local_caller
from mmsign.serving.service.signers import delete_signer, describe_signer, namesakes
from mmsign.serving.station.spool import erase_from_spool, require_spool
from mmsign.serving.store.store import Store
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
    exported = [one for one in _exports(tenant) if all(one.folder.root != other.folder.root for other in named)]
    places: list[tuple[str, Callable[[Doomed], int | None]]] = [(STORE, partial(_from_store, tenant, signer))]
    places += [(str(spool), partial(erase_from_spool, spool)) for spool in spools]
    places += [(one.folder.root, one.erase) for one in (*named, *exported, *map(FeatureStore, feature_stores))]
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
    """So that an erasure reaches this archive without being told. A URL is noted without its credentials."""
    parts = urlsplit(location)
    archive = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl() if "://" in location else location
    with store.database.writing() as connection:
        store.require_tenant(connection, tenant)
        store.insert_if_absent(connection, exports, tenant=tenant, archive=archive)


def _exports(tenant: str) -> Iterator[Archive]:
    try:
        store = Store(create=False)
    except InputError as error:
        if error.code != "no_store":
            raise
        return
    with store.database.reading() as connection:
        locations = connection.scalars(select(exports.c.archive).where(exports.c.tenant == normal_name(tenant))).all()
    for location in locations:
        try:
            yield Archive(location)
        except MmsignError as error:
            log.warning(
                "an export was made to %s, which is left as it is (%s); name it with --archive", location, error
            )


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
