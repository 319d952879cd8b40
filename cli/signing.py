"""Commands for one signature at a time."""

import json
import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from mmsign.cli.connection import announcing_new_tenant, connect, service_at
from mmsign.cli.display import SOME_SET_ASIDE, print_fields, progress_bars
from mmsign.cli.options import (
    Address,
    Authority,
    Config,
    Document,
    Json,
    Key,
    Layout,
    NamedTenant,
    OwnMethods,
    StricterBy,
    Transaction,
    Url,
)

if TYPE_CHECKING:
    from mmsign.serving.schemas import Signer, Verdict

app = typer.Typer()


@app.command()
def inspect(
    file: Path,
    config: Config = None,
    layout: Layout = "",
    as_json: Json = False,
    plot: Annotated[Path | None, Option(help="Draw it into this PNG file.")] = None,
) -> None:
    """Show what is in a capture, pen file, settings file or model."""
    from mmsign.pipelines import inspection

    found = inspection.inspect(file, config, layout, plot)
    if as_json:
        print(json.dumps(found, indent=1))
        for note in found.get("notes", ()):
            print(f"mmsign: {note}", file=sys.stderr)
    else:
        print_fields(found)


@app.command()
def enroll(
    signer: Annotated[str | None, Argument()] = None,
    files: Annotated[list[Path] | None, Argument(help="Genuine signatures. Five are a good number.")] = None,
    forgery: Annotated[list[Path] | None, Option(help="A forgery of this signer, for the model to adapt to.")] = None,
    source: Annotated[
        str | None, Option("--from", help="Enrol every signer of this data set or archive instead.")
    ] = None,
    left_out: Annotated[
        Path, Option(dir_okay=False, help="With --from: the list of who and what was left out.")
    ] = Path("left-out.csv"),
    include_deleted: Annotated[
        bool, Option("--include-deleted", help="With --from: also signers and references that were deleted.")
    ] = False,
    address: Address = None,
    config: Config = None,
    layout: Layout = "",
    tenant: NamedTenant = None,
    url: Url = None,
    key: Key = "",
    authority: Authority = None,
    method: OwnMethods = None,
) -> None:
    """Add reference signatures to a signer, or enrol many signers at once."""
    from mmsign.formats.recording import read_recording
    from mmsign.formats.stores.dataset import DEFAULT_TENANT

    if source:
        if signer or forgery:
            raise typer.BadParameter("--from takes the signers and their signatures from its source; name none")
        if url:
            raise typer.BadParameter(
                "--from writes to the store itself, also while it serves; leave out --url and MMSIGN_URL"
            )
        return _enrol_many(
            source, tenant, left_out, include_deleted=include_deleted, config=config, layout=layout, address=address
        )
    if not signer or not (files or forgery):
        raise typer.BadParameter("name a signer and at least one signature file, or give --from")
    genuine, forged = (
        [(path.name, read_recording(path, config, layout)) for path in paths or ()] for paths in (files, forgery)
    )
    if url:
        enrolled = service_at(tenant, url, key, authority).enrol(signer, *genuine, forgeries=forged)
    else:
        from mmsign.serving.local_client import LocalClient
        from mmsign.serving.store.store import Store

        client = LocalClient(Store(), tenant := DEFAULT_TENANT if tenant is None else tenant)
        with nullcontext() if tenant == DEFAULT_TENANT else announcing_new_tenant(client.store, client.caller.tenant):
            enrolled = client.enrol(signer, *genuine, forgeries=forged)
    print(enrolment_text(enrolled))


def _enrol_many(source: str, tenant: str | None, listed_in: Path, **options: Any) -> None:
    from mmsign.formats.tables import as_typed, write_table
    from mmsign.serving.service.bulk_enrolment import enrol_from
    from mmsign.serving.service.bulk_worker import Finding

    if not listed_in.absolute().parent.is_dir():
        raise typer.BadParameter(f"there is no folder {listed_in.parent} for --left-out")
    with progress_bars() as progress:
        report = enrol_from(source, tenant, progress=progress, **options)
    kinds = Counter(finding.left_out for finding in report.findings)
    counts = {
        "already enrolled": report.already,
        "signers left out": kinds["signer"],
        "signatures left out": kinds["signature"],
        "with a similar name": kinds["nothing"],
    }
    print(
        ", ".join(
            [f"{report.enrolled:,} signers enrolled", *(f"{count:,} {what}" for what, count in counts.items() if count)]
        )
    )
    if report.findings or listed_in.exists():  # An earlier run's list must not pass for this one's.
        write_table(listed_in, Finding._fields, (one._replace(signer=as_typed(one.signer)) for one in report.findings))
    if report.findings:
        print(f"who and why: {listed_in}")
    if kinds["signer"]:
        raise typer.Exit(SOME_SET_ASIDE)


@app.command()
def verify(
    signer: str,
    files: Annotated[list[Path], Argument(help="A signature; or a pen's and a radar's record of one, to fuse.")],
    transaction: Transaction = None,
    document_sha256: Document = None,
    stricter_by: StricterBy = None,
    config: Config = None,
    layout: Layout = "",
    tenant: NamedTenant = None,
    url: Url = None,
    key: Key = "",
    authority: Authority = None,
    as_json: Json = False,
    method: OwnMethods = None,
) -> None:
    """Judge a signature. Exit 0: accepted, 1: rejected, 2: could not tell, or under review."""
    from mmsign.formats.recording import read_recording

    named = [(path.name, read_recording(path, config, layout)) for path in files]
    terms: dict[str, Any] = {"transaction": transaction, "document_sha256": document_sha256, "stricter_by": stricter_by}
    verdict = connect(tenant, url, key, authority).verify(signer, *named, **terms)
    print(verdict.model_dump_json(exclude_none=True) if as_json else verdict_text(verdict))
    raise typer.Exit(exit_status(verdict))


def enrolment_text(signer: "Signer") -> str:
    lines = [f"{signer.id} has {len(signer.references)} reference{'s' if len(signer.references) > 1 else ''}"]
    for quality in signer.quality or ():
        lines.append(f"{quality.sensor} quality {quality.grade}: {quality.advice}")
        lines += [f"reference {one} is left out: {why}" for one, why in quality.left_out.items()]
    lines += [
        f"{name} is enrolled too, and differs only in case or spacing; is it the same person?"
        for name in signer.similar
    ]
    return "\n".join(lines)


def exit_status(verdict: "Verdict") -> int:
    return 0 if verdict.accepted else 2 if verdict.reason in ("sign_again", "review") else 1


def verdict_text(verdict: "Verdict") -> str:
    word = {"match": "accepted", "sign_again": "sign again", "review": "under review"}.get(verdict.reason, "rejected")
    text = f"{word}: {verdict.message}"
    if verdict.reason == "replay":
        text += " (replay)"
    if verdict.score is not None:
        text += f"\nscore {verdict.score:.2f}, threshold {verdict.threshold:.2f}, model {verdict.model_version}"
        text += f"\ncalibrated on {verdict.calibration}"
    if verdict.reason == "review" or verdict.transaction:
        text += f"\nverdict {verdict.id}"
    return text
