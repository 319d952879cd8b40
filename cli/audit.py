"""Commands that read the audit trail and the rates of verdicts."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from mmsign.cli.connection import connect
from mmsign.cli.display import in_zone, print_rows, print_table
from mmsign.cli.options import AdminUrl, Authority, Json, Key, NamedTenant, Since, Station, TimeZone, Until

if TYPE_CHECKING:
    from mmsign.serving.client import Client
    from mmsign.serving.local_client import LocalClient
    from mmsign.serving.schemas import Band, Rates

app = typer.Typer()
EVENT_COLUMNS = ("id", "time", "actor", "station", "action", "signer", "outcome", "transaction", "subject")


@app.command()
def audit(
    out: Annotated[Path | None, Option(dir_okay=False, help="Write all that is selected as CSV.")] = None,
    signer: str | None = None,
    station: Station = None,
    action: Annotated[str | None, Option(help="Such as verify, enrol, label or review.")] = None,
    outcome: Annotated[str | None, Option(help="Such as match or no_match.")] = None,
    since: Since = None,
    until: Until = None,
    time_zone: TimeZone = "UTC",
    before: Annotated[int | None, Option(help="The last id of the page before.")] = None,
    limit: int = 100,
    tenant: NamedTenant = None,
    as_json: Json = False,
    url: AdminUrl = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """Show the audit trail, the newest first."""
    client = connect(tenant, url, key, authority)
    chosen = {"signer": signer, "station": station, "action": action, "outcome": outcome}
    chosen |= {"since": since, "until": until, "time_zone": time_zone}
    if out:
        write_audit(out, client, **chosen)
        return
    events = in_zone(client.audit(limit, before=before, **chosen), time_zone)
    print_rows(events, EVENT_COLUMNS, as_json)
    if len(events) == limit:
        print(f"mmsign: there may be more; add --before {events[-1].id}, or write all with --out", file=sys.stderr)


def write_audit(file: Path, client: "Client | LocalClient", **chosen: Any) -> None:
    from mmsign.formats.files import written

    client.tenant()  # The default one must exist too: leaving out --tenant must not empty the export.
    with written(file) as out:
        out.writelines(piece.encode() for piece in client.audit_csv(**chosen))


@app.command()
def rates(
    by: Annotated[str, Option(help="Any of day, station and model, joined by commas.")] = "day",
    bands: Annotated[bool, Option("--bands", help="Show what review bands of some widths would have done.")] = False,
    since: Since = None,
    until: Until = None,
    time_zone: TimeZone = "UTC",
    tenant: NamedTenant = None,
    as_json: Json = False,
    url: AdminUrl = None,
    key: Key = "",
    authority: Authority = None,
) -> None:
    """Show how verdicts came out, by default in the last 30 days."""
    client, period = connect(tenant, url, key, authority), {"since": since, "until": until, "time_zone": time_zone}
    if bands:
        _print_bands(client.bands(**period), as_json)
    else:
        _print_rates(client.rates(by=by, **period), by.split(",") if by else [], as_json)


def _print_rates(found: list["Rates"], groups: list[str], as_json: bool) -> None:
    if as_json:
        return print_rows(found, (), as_json)
    rows = []
    for one in found:
        names = {"day": one.day, "station": one.station or one.actor, "model": one.model_version}
        shares = (f"{share:.1%}" for share in one.rates.values())
        rows.append([*(names[group] for group in groups), one.verdicts, *shares, one.approved, one.declined])
    print_table([*groups, "verdicts", "accepted", "rejected", "sign again", "review", "approved", "declined"], rows)


def _print_bands(found: list["Band"], as_json: bool) -> None:
    if as_json:
        return print_rows(found, (), as_json)
    print_table(
        ("band", "reviewed", "of all verdicts", "of the misses", "labelled genuine", "labelled forged"),
        (
            (
                one.review_band,
                one.reviewed,
                f"{one.share_of_verdicts:.1%}",
                f"{one.share_of_misses:.1%}",
                one.labelled_genuine,
                one.labelled_forged,
            )
            for one in found
        ),
    )
