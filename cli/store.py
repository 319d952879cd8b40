"""Commands on the local store as a whole."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mmsign.cli.audit import write_audit
from mmsign.cli.connection import connect, open_store
from mmsign.cli.options import Tenant

app, store = typer.Typer(), typer.Typer(no_args_is_help=True)
app.add_typer(store, name="store", help="Back up, restore and re-key the store, and export its audit trail.")


@store.command()
def backup(file: Path) -> None:
    """Copy the store, also while it serves. The keys folder is not included: mirror it apart."""
    from mmsign.serving.store import backup

    backup.back_up(open_store()[0], file)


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
    """Put every signer under a new master key, and sign receipts with a new key."""
    from mmsign.serving.store import backup

    print(f"{backup.rotate_key(open_store()[0], drop_old=drop_old):,} signers are under the new key")


@store.command("audit")
def export_audit(file: Path, tenant: Tenant = "default") -> None:
    """Write a tenant's whole audit trail as CSV. `mmsign audit` filters it."""
    write_audit(file, connect(tenant, None, "", None))
