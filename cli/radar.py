"""Commands that drive a radar."""

import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mmsign.cli.options import Authority, Config, Json, Key, Layout
from mmsign.cli.signing import enrolment_text, exit_status, verdict_text

app = typer.Typer()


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
