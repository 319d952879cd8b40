"""Commands for one signature at a time."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from mmsign.cli.administration import announcing_new_tenant
from mmsign.cli.display import print_fields
from mmsign.cli.options import Authority, Config, Json, Key, Layout, OwnMethods, Tenant, Url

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
    signer: str,
    files: Annotated[list[Path] | None, Argument(help="Genuine signatures. Five are a good number.")] = None,
    forgery: Annotated[list[Path] | None, Option(help="A forgery of this signer, for the model to adapt to.")] = None,
    config: Config = None,
    layout: Layout = "",
    tenant: Tenant = "default",
    url: Url = None,
    key: Key = "",
    authority: Authority = None,
    method: OwnMethods = None,
) -> None:
    """Add reference signatures to a signer."""
    from mmsign.formats.recording import read_recording
    from mmsign.formats.stores.dataset import DEFAULT_TENANT

    labelled = {"genuine": files or [], "skilled": forgery or []}
    if not files and not forgery:
        raise typer.BadParameter("name at least one signature file")
    recordings = {
        label: [(path.name, read_recording(path, config, layout)) for path in paths]
        for label, paths in labelled.items()
    }
    if url:
        from mmsign.serving.client import Client

        enrolled = Client(url, key, authority=authority).enrol(
            signer, *recordings["genuine"], forgeries=recordings["skilled"]
        )
    else:
        from mmsign.serving.service.access import local_caller
        from mmsign.serving.service.attempts import Attempt
        from mmsign.serving.service.service import VerificationService

        offered = [(Attempt.of(*one), label) for label, named in recordings.items() for one in named]
        caller, service = local_caller(tenant), VerificationService()
        with nullcontext() if tenant == DEFAULT_TENANT else announcing_new_tenant(service.store, caller.tenant):
            enrolled = service.enrol(caller, signer, offered)
    print(enrolment_text(enrolled))


@app.command()
def verify(
    signer: str,
    files: Annotated[list[Path], Argument(help="A signature; or a pen's and a radar's record of one, to fuse.")],
    config: Config = None,
    layout: Layout = "",
    tenant: Tenant = "default",
    url: Url = None,
    key: Key = "",
    authority: Authority = None,
    as_json: Json = False,
    method: OwnMethods = None,
) -> None:
    """Judge a signature. Exit 0: accepted, 1: rejected, 2: could not tell."""
    from mmsign.formats.recording import read_recording

    named = [(path.name, read_recording(path, config, layout)) for path in files]
    if url:
        from mmsign.serving.client import Client

        verdict = Client(url, key, authority=authority).verify(signer, *named)
    else:
        from mmsign.serving.service.access import local_caller
        from mmsign.serving.service.attempts import Attempt
        from mmsign.serving.service.service import VerificationService
        from mmsign.serving.store.store import Store

        verdict = VerificationService(Store(create=False)).verify(
            local_caller(tenant), signer, lambda: [Attempt.of(*one) for one in named]
        )
    print(verdict.model_dump_json(exclude_none=True) if as_json else verdict_text(verdict))
    raise typer.Exit(exit_status(verdict))


def enrolment_text(signer: "Signer") -> str:
    lines = [f"{signer.id} has {len(signer.references)} reference{'s' if len(signer.references) > 1 else ''}"]
    for quality in signer.quality or ():
        lines.append(f"{quality.sensor} quality {quality.grade}: {quality.advice}")
        lines += [f"reference {one} is left out: {why}" for one, why in quality.left_out.items()]
    return "\n".join(lines)


def exit_status(verdict: "Verdict") -> int:
    return 0 if verdict.accepted else 2 if verdict.reason == "sign_again" else 1


def verdict_text(verdict: "Verdict") -> str:
    text = f"{('accepted', 'rejected', 'sign again')[exit_status(verdict)]}: {verdict.message}"
    if verdict.reason == "replay":
        text += " (replay)"
    if verdict.score is not None:
        text += f"\nscore {verdict.score:.2f}, threshold {verdict.threshold:.2f}, model {verdict.model_version}"
        text += f"\ncalibrated on {verdict.calibration}"
    return text
