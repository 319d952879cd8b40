"""Erases a signer from everywhere that holds their signatures."""

import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from mmsign.formats.archive import Archive
from mmsign.formats.errors import InputError
from mmsign.formats.feature_store import FeatureStore
from mmsign.formats.records import Selection
from mmsign.serving.access import local_caller
from mmsign.serving.signers import delete_signer, describe_signer
from mmsign.serving.spool import erase_from_spool
from mmsign.serving.store import Store


def erase_signer(
    tenant: str, signer: str, archives: Sequence[str], feature_stores: Sequence[str], spools: Sequence[Path]
) -> Iterator[tuple[str, int]]:
    """Yields each place and how many signatures went. Running it again finishes what an interruption left."""
    holders: list[Archive | FeatureStore] = [*map(Archive, archives), *map(FeatureStore, feature_stores)]
    selection, store, total = Selection(tenant, unicodedata.normalize("NFC", signer)), Store(), 0

    try:
        count = len(describe_signer(store, tenant, signer).references)
        delete_signer(store, local_caller(tenant), signer)
        total += 1
        yield "the store", count
    except InputError as error:
        if error.code not in ("unknown_signer", "bad_name"):
            raise
    for spool in spools:
        total += (count := erase_from_spool(spool, selection.admits))
        yield str(spool), count
    faults = []
    for holder in holders:
        try:
            total += (count := holder.remove(lambda record: selection.admits(record.labels)))
            yield holder.folder.root, count
        except InputError as error:
            faults.append(f"{holder.folder.root}: {error}")
    if faults:
        raise InputError("damaged", "; ".join(faults))
    if not total:
        raise InputError("unknown_signer", f"tenant {tenant} has no signer {signer} in any of these places")
