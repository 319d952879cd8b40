"""Commands that run until stopped: the service and the station."""

import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mmsign.cli.options import Address, Authority, Config, Json, Key, Layout, OwnMethods
from mmsign.cli.signing import enrolment_text, exit_status, verdict_text

app = typer.Typer()
Pem = Annotated[Path | None, Option(exists=True, help="For TLS, in PEM.")]


@app.command()
def serve(
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    host: Annotated[str, Option(help="Anything but loopback needs TLS.")] = "127.0.0.1",
    certificate: Pem = None,
    private_key: Pem = None,
    behind_proxy: Annotated[bool, Option("--behind-proxy", help="A proxy in front provides TLS.")] = False,
    replicas: Annotated[int, Option(min=1, help="The fewest. More start under load.")] = 1,
    max_replicas: Annotated[int | None, Option(min=1, help="Default: one a core, or 32 on a cluster.")] = None,
    address: Address = None,
    method: OwnMethods = None,
) -> None:
    """Run the verification service and its console."""
    from mmsign.formats.stores.dataset import DEFAULT_TENANT
    from mmsign.pipelines.runtime.cluster import own_logs
    from mmsign.serving.server import Listening, serving
    from mmsign.serving.service import access
    from mmsign.serving.store.store import StoreConfig

    listening = Listening(host, port, certificate, private_key, behind_proxy)
    with serving(listening, StoreConfig.from_environment(), replicas, max_replicas, address) as store:
        print(f"serving at {listening.url}; Ctrl-C stops it", flush=True)
        if logs := own_logs():
            print(f"the replicas' logs, until then: {logs}/serve", flush=True)
        # A key is only ever shown to a person, never written to a log.
        if not access.has_keys(store) and sys.stdout.isatty():
            key = access.create_key(store, access.local_caller(DEFAULT_TENANT), "admin", "first console")
            print(f"the console, with a first admin key that is shown only now: {listening.url}/#key={key}")
        else:
            print(f"the console there takes a key: mmsign keys create {DEFAULT_TENANT} --role admin", flush=True)
        while True:
            time.sleep(3600)


@app.command()
def station(
    url: Annotated[str, Option(envvar="MMSIGN_URL", help="The service.")],
    key: Key = "",
    signer: Annotated[
        str | None, Option(help="Take one signature and stop. Else each line of input names a signer.")
    ] = None,
    card: Annotated[str | None, Option(help="The DCA1000's address. There is no default.")] = None,
    serial: Annotated[
        str | None, Option(help="The radar's command port. Leave out if mmWave Studio starts it.")
    ] = None,
    config: Config = None,
    layout: Layout = "",
    replay: Annotated[Path | None, Option(help="Play this capture as a card would, on loopback.")] = None,
    enroll: Annotated[bool, Option("--enroll", help="Enrol what is signed. Needs an admin key.")] = False,
    keep: Annotated[Path | None, Option(help="Keep raw captures in this folder, for `ingest`.")] = None,
    thin: Annotated[bool, Option("--thin", help="Stream raw frames, and leave the front end to the service.")] = False,
    authority: Authority = None,
    as_json: Json = False,
) -> None:
    """Record signatures with a radar, and have the service judge them."""
    from mmsign.formats.errors import MmsignError
    from mmsign.formats.radar.capture import read_capture
    from mmsign.formats.stores.dataset import is_listed_as_simulated
    from mmsign.serving.client import Client
    from mmsign.serving.schemas import Verdict
    from mmsign.serving.station.dca1000 import Card
    from mmsign.serving.station.emulator import played
    from mmsign.serving.station.station import Radar, Station

    if bool(card) == bool(replay) or (card and not config):
        raise typer.BadParameter("give either --card with --config, or --replay")
    if thin and (enroll or keep):
        raise typer.BadParameter("a thin station only verifies, and keeps nothing")
    with ExitStack() as stack:
        if replay:
            capture = read_capture(replay, config, layout)
            radar = Radar(stack.enter_context(played(capture)), capture.profile)
            simulated = capture.simulated or is_listed_as_simulated(replay)
        else:
            simulated = False
            radar = Radar.configured(Card(str(card)), str(config), layout, serial)
        client = stack.enter_context(Client(url, key, authority=authority))
        taker = Station(client, radar, enroll, thin, keep, not replay, partial(print, file=sys.stderr), simulated)
        for name in [signer] if signer else filter(None, map(str.strip, sys.stdin)):
            try:
                answer = taker.take(name)
            except MmsignError as error:
                if signer or error.code in ("bad_key", "forbidden"):
                    raise
                print(f"mmsign: {name}: {error} [{error.code}]", file=sys.stderr)
                continue
            text = verdict_text(answer) if isinstance(answer, Verdict) else enrolment_text(answer)
            print(answer.model_dump_json(exclude_none=True) if as_json else text, flush=True)
            if signer and isinstance(answer, Verdict):
                raise typer.Exit(exit_status(answer))
