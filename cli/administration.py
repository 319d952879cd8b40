"""Commands on a tenant's keys, signers, models and settings, on the local store or through a service."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from mmsign.cli.connection import announcing_new_tenant, connect, service_at
from mmsign.cli.display import print_fields, print_rows, print_table, progress_bars
from mmsign.cli.options import AdminUrl, Authority, Json, Key, NamedTenant, OwnMethods

if TYPE_CHECKING:
    from mmsign.serving.schemas import SignerRow

app = typer.Typer()
keys, signers, models = (typer.Typer(no_args_is_help=True) for _ in range(3))
app.add_typer(keys, name="keys", help="Create, list and revoke the service's keys.")
app.add_typer(signers, name="signers", help="Search, show and delete signers and their references.")
app.add_typer(models, name="models", help="List, download, publish and roll back a tenant's models.")


@keys.command("create")
def create_key(
    tenant: str,
    role: Annotated[Literal["station", "enroller", "reviewer", "auditor", "admin"], Option()] = "station",
    name: Annotated[str, Option(help="Such as the desk that will use it.")] = "",
    expires: Annotated[str | None, Option(help="The last day on which it works, in UTC, or a time.")] = None,
    url: AdminUrl = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """Print a new key. It cannot be shown again. On the local store, a tenant's first key makes the tenant."""
    if url:
        print(service_at(tenant, url, key, authority).create_key(name, role, expires).key)
        return
    from mmsign.serving.local_client import LocalClient
    from mmsign.serving.store.store import Store

    client = LocalClient(Store(), tenant)
    with announcing_new_tenant(client.store, client.caller.tenant):
        print(client.create_key(name, role, expires).key)


@keys.command("list")
def list_keys(
    tenant: str, as_json: Json = False, url: AdminUrl = None, key: Key = "", authority: Authority = None
) -> None:
    """List a tenant's keys."""
    from mmsign.serving import schemas

    print_rows(connect(tenant, url, key, authority).keys(), list(schemas.Key.model_fields), as_json)


@keys.command("revoke")
def revoke_key(
    tenant: str,
    revoked: Annotated[str, Argument(metavar="KEY", help="The key, or its id from `keys list`.")],
    force: Annotated[bool, Option("--force", help="With --url: even if it is the tenant's last admin key.")] = False,
    url: AdminUrl = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """Revoke a key, at once on every replica."""
    connect(tenant, url, key, authority).revoke_key(revoked.removeprefix("mms_").partition("_")[0], force=force)


@signers.command("list")
def list_signers(
    search: Annotated[str, Option(help="A part of the name, in any case and spacing.")] = "",
    only: Annotated[
        Literal["delayed", "failing"] | None, Option(help="Those who must wait, or who often fail.")
    ] = None,
    tenant: NamedTenant = None,
    as_json: Json = False,
    url: AdminUrl = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """List a tenant's signers."""
    from mmsign.serving.parameters import LONGEST_PAGE

    client = connect(tenant, url, key, authority)
    found: list[SignerRow] = []
    while page := client.signers(found[-1].id if found else "", LONGEST_PAGE, search=search, only=only):
        found += page
    if as_json:
        print_rows(found, (), as_json)
    else:
        print_table(
            ("signer", "enrolled", "references", "failures", "delayed until"), (dict(row).values() for row in found)
        )


@signers.command("show")
def show_signer(
    signer: str, tenant: NamedTenant = None, url: AdminUrl = None, key: Key = "", authority: Authority = None
) -> None:
    """List a signer's references."""
    from mmsign.serving.schemas import Reference

    found = connect(tenant, url, key, authority).signer(signer)
    print_rows(found.references, list(Reference.model_fields))
    print_fields(
        {"failures in a row": found.failures, "delayed until": found.delayed_until, "similar names": found.similar}
    )


@signers.command("delete")
def delete_signer(
    signer: str,
    reference: Annotated[str | None, Option(help="Delete only this reference, or undo this drift update.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="With --reference, only say what would go.")] = False,
    tenant: NamedTenant = None,
    url: AdminUrl = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """Delete a signer, with their verdicts, from the store. `mmsign erase` also reaches archives."""
    if reference is None:
        if dry_run:
            raise typer.BadParameter("--dry-run goes with --reference")
        connect(tenant, url, key, authority).delete(signer)
        return
    for one in connect(tenant, url, key, authority).remove_reference(signer, reference, dry_run=dry_run).removed or ():
        why = "" if one.id == reference else ", a drift update that rested on it"
        print(f"{'would remove' if dry_run else 'removed'} {one.sensor} reference {one.id}{why}")


@signers.command("lift-delay")
def lift_delay(
    signer: str, tenant: NamedTenant = None, url: AdminUrl = None, key: Key = "", authority: Authority = None
) -> None:
    """Let a signer who failed five times try again now."""
    connect(tenant, url, key, authority).lift_delay(signer)


@models.command("list")
def list_models(
    tenant: NamedTenant = None, as_json: Json = False, url: AdminUrl = None, key: Key = "", authority: Authority = None
) -> None:
    """List every model that a tenant has published, the newest first, and then the installed ones."""
    from mmsign.serving.schemas import Publication

    print_rows(connect(tenant, url, key, authority).models(), list(Publication.model_fields), as_json)


@models.command()
def download(
    version: Annotated[str, Argument(help="One of `models list`, or pen or radar for the one that is served.")],
    out: Annotated[Path, Argument(dir_okay=False)],
    tenant: NamedTenant = None,
    url: AdminUrl = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """Write one of a tenant's models to a file."""
    from mmsign.formats.files import write_file

    write_file(out, connect(tenant, url, key, authority).model_file(version))


@models.command()
def publish(
    model: Path,
    tenant: NamedTenant = None,
    method: OwnMethods = None,
    url: AdminUrl = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """Serve a model to a tenant. Nobody signs again."""
    print_fields(dict(connect(tenant, url, key, authority, may_be_new=True).publish(model)))


@models.command()
def rollback(
    sensor: Literal["pen", "radar"],
    tenant: NamedTenant = None,
    url: AdminUrl = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """Go back to the tenant's previous model."""
    print_fields(dict(connect(tenant, url, key, authority).roll_back(sensor)))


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
    review_band: Annotated[float | None, Option(help="A miss by up to this much goes to a person.")] = None,
    keep_days: Annotated[
        int | None, Option(help="For questioned signatures. Fewer days delete the older ones at once.")
    ] = None,
    origin: Annotated[
        list[str] | None, Option(help="A site whose pages may use tokens. Repeat to list all; '' lists none.")
    ] = None,
    url: AdminUrl = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """Show or change a tenant's settings."""
    from mmsign.serving.parameters import checked
    from mmsign.serving.schemas import TenantChanges

    changes = checked(
        TenantChanges,
        follow_drift=follow_drift,
        threshold_shift=threshold_shift,
        review_band=review_band,
        keep_days=keep_days,
        origins=list(filter(None, origin)) if origin else None,
    )
    client = connect(tenant, url, key, authority, may_be_new=True)
    print_fields(dict(client.tenant() if url and changes == TenantChanges() else client.change_tenant(changes)))
