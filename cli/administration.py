"""Commands on the local store: keys, signers, models, settings and backup."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from mmsign.cli.display import print_fields, print_table, progress_bars
from mmsign.cli.options import OwnMethods, Tenant

if TYPE_CHECKING:
    from mmsign.serving.schemas import Caller
    from mmsign.serving.store.store import Store

app = typer.Typer()
keys, signers, models, store = (typer.Typer(no_args_is_help=True) for _ in range(4))
app.add_typer(keys, name="keys", help="Create, list and revoke the service's keys.")
app.add_typer(signers, name="signers", help="List, show and delete signers and their references.")
app.add_typer(models, name="models", help="Publish and roll back a tenant's models.")
app.add_typer(store, name="store", help="Back up, restore and re-key the store, and export its audit trail.")


def open_store(tenant: str, *, may_be_new: bool = False) -> tuple["Store", "Caller"]:
    """A mistyped home or tenant is an error. Only the default tenant's settings can come before any store."""
    from mmsign.formats.errors import InputError
    from mmsign.formats.stores.dataset import DEFAULT_TENANT
    from mmsign.serving.service.access import local_caller
    from mmsign.serving.service.tenants import describe_tenant
    from mmsign.serving.store.store import Store

    caller = local_caller(tenant)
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


@keys.command("create")
def create_key(
    tenant: str,
    role: Annotated[Literal["station", "admin"], Option()] = "station",
    name: Annotated[str, Option(help="Such as the desk that will use it.")] = "",
) -> None:
    """Print a new key. It cannot be shown again. A tenant's first key makes the tenant."""
    from mmsign.serving.service import access
    from mmsign.serving.store.store import Store

    caller, opened = access.local_caller(tenant), Store()
    with announcing_new_tenant(opened, caller.tenant):
        print(access.create_key(opened, caller, role, name))


@keys.command("list")
def list_keys(tenant: str) -> None:
    """List a tenant's keys."""
    from mmsign.serving import schemas
    from mmsign.serving.service import access

    opened, caller = open_store(tenant)
    print_table(list(schemas.Key.model_fields), (dict(key).values() for key in access.list_keys(opened, caller.tenant)))


@keys.command("revoke")
def revoke_key(tenant: str, key: Annotated[str, Argument(help="The key, or its id from `keys list`.")]) -> None:
    """Revoke a key, at once on every replica."""
    from mmsign.serving.service import access

    access.revoke_key(*open_store(tenant), key.removeprefix("mms_").partition("_")[0])


@signers.command("list")
def list_signers(tenant: Tenant = "default") -> None:
    """List a tenant's signers."""
    from mmsign.serving.service.signers import list_signers

    opened, caller = open_store(tenant)
    print_table(
        ("signer", "enrolled", "references"), (dict(row).values() for row in list_signers(opened, caller.tenant))
    )


@signers.command("show")
def show_signer(signer: str, tenant: Tenant = "default") -> None:
    """List a signer's references."""
    from mmsign.serving.schemas import Reference
    from mmsign.serving.service.signers import describe_signer

    opened, caller = open_store(tenant)
    found = describe_signer(opened, caller.tenant, signer)
    print_table(list(Reference.model_fields), (dict(one).values() for one in found.references))
    print_fields({"failures in a row": found.failures, "delayed until": found.delayed_until})


@signers.command("delete")
def delete_signer(
    signer: str,
    reference: Annotated[str | None, Option(help="Delete only this reference, or undo this drift update.")] = None,
    tenant: Tenant = "default",
) -> None:
    """Delete a signer from the store. `mmsign erase` also reaches archives."""
    from mmsign.serving.service import signers as held

    if reference is None:
        held.delete_signer(*open_store(tenant), signer)
    else:
        held.remove_reference(*open_store(tenant), signer, reference)


@signers.command("lift-delay")
def lift_delay(signer: str, tenant: Tenant = "default") -> None:
    """Let a signer who failed five times try again now."""
    from mmsign.serving.service import signers as held

    held.lift_delay(*open_store(tenant), signer)


@models.command()
def publish(model: Path, tenant: Tenant = "default", method: OwnMethods = None) -> None:
    """Serve a model to a tenant. Nobody signs again."""
    from mmsign.models.model import load_model
    from mmsign.serving.service import tenants

    print_fields(dict(tenants.publish(*open_store(tenant, may_be_new=True), load_model(model))))


@models.command()
def rollback(sensor: Literal["pen", "radar"], tenant: Tenant = "default") -> None:
    """Go back to the tenant's previous model."""
    from mmsign.serving.service import tenants

    print_fields(dict(tenants.roll_back(*open_store(tenant), sensor)))


@models.command("build-installed")
def build_installed(folder: Path) -> None:
    """Rebuild the models that ship in the package, from generated signers."""
    from mmsign.pipelines import installed

    with progress_bars() as progress:
        installed.build_installed(folder, progress)


@app.command("tenant")
def tenant_settings(
    tenant: str,
    follow_drift: Annotated[bool | None, Option(help="Let confident accepts update templates.")] = None,
    threshold_shift: Annotated[float | None, Option(min=-3, max=20, help="Added to the model's threshold.")] = None,
) -> None:
    """Show or change a tenant's settings."""
    from mmsign.serving import schemas
    from mmsign.serving.service import tenants

    changes = schemas.TenantChanges(follow_drift=follow_drift, threshold_shift=threshold_shift)
    print_fields(dict(tenants.change_tenant(*open_store(tenant, may_be_new=True), changes)))


@store.command()
def backup(file: Path) -> None:
    """Copy the store, also while it serves. The keys folder is not included: mirror it apart."""
    from mmsign.serving.store import backup

    backup.back_up(open_store("default")[0], file)


@store.command()
def restore(
    file: Path,
    replace: Annotated[bool, Option("--replace", help="Discard the signers and keys that are newer.")] = False,
) -> None:
    """Restore a backup. Deletions, delays, stricter settings and the audit trail stay as they are."""
    from mmsign.serving.store.restore import restore
    from mmsign.serving.store.store import Store

    print("restored", *restore(Store(), file, replace=replace), sep="\n")


@store.command("rotate-key")
def rotate_key(
    drop_old: Annotated[bool, Option("--drop-old", help="Earlier backups can then never be opened.")] = False,
) -> None:
    """Put every signer under a new master key."""
    from mmsign.serving.store import backup

    print(f"{backup.rotate_key(open_store('default')[0], drop_old=drop_old):,} signers are under the new key")


@store.command("audit")
def export_audit(file: Path, tenant: Tenant = "default") -> None:
    """Write a tenant's audit trail as CSV."""
    from mmsign.formats.files import written
    from mmsign.serving.service.tenants import describe_tenant
    from mmsign.serving.store import audit

    opened, caller = open_store(tenant)
    describe_tenant(opened, caller.tenant)  # The default one too: leaving out --tenant must not empty the export.
    with written(file) as out:
        out.writelines(page.encode() for page in audit.export(opened, caller.tenant))
