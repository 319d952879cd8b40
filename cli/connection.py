"""Opens what a command works on: a service, or the local store."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mmsign.serving.client import Client
    from mmsign.serving.local_client import LocalClient
    from mmsign.serving.schemas import Caller
    from mmsign.serving.store.store import Store


def connect(
    tenant: str | None, url: str | None, key: str, authority: Path | None, *, may_be_new: bool = False
) -> "Client | LocalClient":
    if url:
        return service_at(tenant, url, key, authority)
    from mmsign.serving.local_client import LocalClient

    store, caller = open_store(tenant, may_be_new=may_be_new)
    return LocalClient(store, caller.tenant)


def service_at(tenant: str | None, url: str, key: str, authority: Path | None) -> "Client":
    """The key alone says whose data it is, so a command that names another tenant must not go ahead."""
    from mmsign.formats.errors import InputError
    from mmsign.formats.stores.dataset import normal_name
    from mmsign.serving.client import Client

    client = Client(url, key, authority=authority)
    if tenant is not None and (own := client.me().tenant) != normal_name(tenant):
        raise InputError("other_tenant", f"the key is one of the tenant {own}, not of {tenant}")
    return client


def open_store(tenant: str | None = None, *, may_be_new: bool = False) -> tuple["Store", "Caller"]:
    """A mistyped home or tenant is an error. Only the default tenant's settings can come before any store."""
    from mmsign.formats.errors import InputError
    from mmsign.formats.stores.dataset import DEFAULT_TENANT
    from mmsign.serving.service.access import local_caller
    from mmsign.serving.service.tenants import describe_tenant
    from mmsign.serving.store.store import Store

    caller = local_caller(DEFAULT_TENANT if tenant is None else tenant)
    try:
        opened = Store(create=False)
    except InputError as error:
        if not (error.code == "no_store" and may_be_new and caller.tenant == DEFAULT_TENANT):
            raise
        opened = Store()
        print(f"mmsign: made a new signer store in {opened.config}", file=sys.stderr)
    if caller.tenant != DEFAULT_TENANT:
        describe_tenant(opened, caller.tenant)
    return opened, caller


@contextmanager
def announcing_new_tenant(opened: "Store", tenant: str) -> Iterator[None]:
    """Says so if the tenant comes to be meanwhile, as its name or MMSIGN_HOME may have been mistyped."""
    from mmsign.serving.service.tenants import tenant_exists

    is_new = not tenant_exists(opened, tenant)
    yield
    if is_new:
        print(f"mmsign: made the new tenant {tenant} in {opened.config}", file=sys.stderr)
