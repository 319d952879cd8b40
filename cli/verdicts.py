"""Commands that look verdicts up, review them and check their receipts."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from mmsign.cli.connection import connect, service_at
from mmsign.cli.display import in_zone, print_fields, print_rows
from mmsign.cli.options import (
    Authority,
    Document,
    Json,
    Key,
    NamedTenant,
    Since,
    Station,
    StricterBy,
    TimeZone,
    Until,
    Url,
)

if TYPE_CHECKING:
    from mmsign.serving.schemas import VerdictRecord

app, verdicts = typer.Typer(), typer.Typer(no_args_is_help=True)
app.add_typer(verdicts, name="verdicts", help="Look up, review and label verdicts, and check their receipts.")
COLUMNS = ("id", "time", "signer", "station", "transaction", "reason", "review", "label", "kept")
Limit = Annotated[int, Option(help="At most so many, up to 1,000.")]
Cursor = Annotated[str | None, Option(help="The last id of the page before.")]


@verdicts.command("list")
def list_verdicts(
    transaction: str | None = None,
    signer: str | None = None,
    station: Station = None,
    reason: Annotated[str | None, Option(help="Such as match, no_match or review.")] = None,
    review: Annotated[Literal["open", "approved", "declined"] | None, Option()] = None,
    since: Since = None,
    until: Until = None,
    time_zone: TimeZone = "UTC",
    before: Cursor = None,
    limit: Limit = 100,
    tenant: NamedTenant = None,
    as_json: Json = False,
    url: Url = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """List verdicts, the newest first."""
    chosen = {"transaction": transaction, "signer": signer, "station": station, "reason": reason, "review": review}
    chosen |= {"since": since, "until": until, "time_zone": time_zone, "before": before}
    found = connect(tenant, url, key, authority).verdicts(limit=limit, **chosen)
    _print_page(in_zone(found, time_zone), limit, "--before", as_json)


@verdicts.command()
def queue(
    after: Cursor = None,
    limit: Limit = 100,
    tenant: NamedTenant = None,
    as_json: Json = False,
    url: Url = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """List the verdicts that wait for a review, the oldest first."""
    _print_page(connect(tenant, url, key, authority).reviews(after or "", limit), limit, "--after", as_json)


def _print_page(found: list["VerdictRecord"], limit: int, option: str, as_json: bool) -> None:
    print_rows(found, COLUMNS, as_json)
    if len(found) == limit:
        print(f"mmsign: there may be more; add {option} {found[-1].id}", file=sys.stderr)


@verdicts.command()
def show(
    verdict: str,
    plot: Annotated[
        Path | None, Option(help="Draw the kept signature beside its references into this PNG file.")
    ] = None,
    signature: Annotated[Path | None, Option(help="Write the kept signature into this .mmsig file.")] = None,
    sensor: Annotated[Literal["pen", "radar"] | None, Option(help="Of a fused verdict. Default: the pen.")] = None,
    tenant: NamedTenant = None,
    as_json: Json = False,
    url: Url = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """Show a verdict, what made it, and its receipt."""
    from mmsign.formats.files import write_file

    found = (client := connect(tenant, url, key, authority)).verdict(verdict)
    if as_json:
        print(found.model_dump_json(indent=1))
    else:
        print_fields({name: value for name, value in found if value is not None})
    if signature:
        write_file(signature, client.kept_signature(verdict, sensor))
    if plot:
        from mmsign.pipelines.reports.plots import plot_case

        case = client.drawing(verdict, sensor)
        plot_case(plot, case.sensor, case.questioned, case.departure, case.references)


@verdicts.command()
def label(
    verdict: str,
    label: Literal["genuine", "skilled", "imitative"],
    note: Annotated[str | None, Option(help="Why, for whoever looks it up.")] = None,
    tenant: NamedTenant = None,
    url: Url = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """Say whose hand it was. `genuine` approves an open review, and a forgery's label declines it."""
    found = connect(tenant, url, key, authority).label(verdict, label, note)
    print(f"labelled {found.label}" + (f"; the review is {found.review}" if found.review else ""))


@verdicts.command("receipt-keys")
def receipt_keys(url: Url = None, key: Key = "", authority: Authority = None) -> None:
    """Print the public keys that check receipts, as a JSON Web Key Set."""
    print(json.dumps(connect(None, url, key or "none is needed", authority).receipt_keys(), indent=1))


@verdicts.command("check-receipt")
def check_receipt(
    receipt: Annotated[str, Argument(help="The receipt itself.")],
    keys: Annotated[Path, Option(exists=True, dir_okay=False, help="What `verdicts receipt-keys` printed.")],
) -> None:
    """Check a receipt with no service or store, and show what it says."""
    from mmsign.formats.errors import InputError
    from mmsign.serving import receipts

    try:
        public_keys = json.loads(keys.read_bytes())
    except ValueError as error:
        raise InputError("bad_receipt", f"{keys} is no JSON Web Key Set ({error})") from None
    print_fields(receipts.check_receipt(receipt, public_keys))


@app.command()
def token(
    signer: str,
    transaction: Annotated[str, Option(help="Your own name for what is signed.")],
    url: Annotated[str, Option(envvar="MMSIGN_URL", help="The service.")],
    document_sha256: Document = None,
    stricter_by: StricterBy = None,
    lifetime_s: Annotated[int | None, Option(help="Default: 300.")] = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """Print a one-use token, with which a browser has one signature of this signer judged."""
    terms = {"document_sha256": document_sha256, "stricter_by": stricter_by, "lifetime_s": lifetime_s}
    print(service_at(None, url, key, authority).token(signer, transaction, **terms).token)
