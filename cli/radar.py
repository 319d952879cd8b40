"""Commands that drive a radar."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from mmsign.cli.options import Authority, Config, Document, Json, Key, Layout, StricterBy, Transaction
from mmsign.cli.signing import enrolment_text, exit_status, verdict_text

if TYPE_CHECKING:
    from mmsign.serving.station.radar import Radar

app = typer.Typer()
CardAddress = Annotated[str | None, Option("--card", help="The DCA1000's address. There is no default.")]
Serial = Annotated[str | None, Option(help="The radar's command port. Leave out if mmWave Studio starts it.")]
Replay = Annotated[Path | None, Option(help="Play this capture as a card would, on loopback, in place of --card.")]
CARD_ADDRESS_ADVICE = "A card comes with the address 192.168.33.180"
SOME_CHECK_FAILED = 1


@app.command()
def doctor(
    card: CardAddress = None, serial: Serial = None, config: Config = None, layout: Layout = "", replay: Replay = None
) -> None:
    """Check a radar's set-up, and show where the hand is."""
    from mmsign.serving.station.doctor import Doctor

    line = StatusLine()
    examiner = Doctor(line.say)
    with opened_radar(card, serial, config, layout, replay, config_needed=False) as radar:
        try:
            if examiner.check_card(radar):
                if serial or config or replay:
                    examiner.check_radar(radar, line.show if sys.stdout.isatty() else None)
                else:
                    examiner.ask_for_radar()
        except KeyboardInterrupt:
            if not line.shown:  # Ctrl-C ends the live view, but checks that were cut short have not passed.
                raise
    line.say(f"checks that failed: {examiner.faults}" if examiner.faults else "all checks passed")
    if examiner.faults:
        raise typer.Exit(SOME_CHECK_FAILED)


@app.command()
def station(
    url: Annotated[str, Option(envvar="MMSIGN_URL", help="The service.")],
    key: Key = "",
    signer: Annotated[
        str | None, Option(help="Take one signature and stop. Else each line of input names a signer.")
    ] = None,
    transaction: Transaction = None,
    document_sha256: Document = None,
    stricter_by: StricterBy = None,
    card: CardAddress = None,
    serial: Serial = None,
    config: Config = None,
    layout: Layout = "",
    replay: Replay = None,
    enroll: Annotated[bool, Option("--enroll", help="Enrol what is signed. Needs an enroller or admin key.")] = False,
    keep: Annotated[Path | None, Option(help="Keep raw captures in this folder, for `ingest`.")] = None,
    thin: Annotated[bool, Option("--thin", help="Stream raw frames, and leave the front end to the service.")] = False,
    authority: Authority = None,
    as_json: Json = False,
) -> None:
    """Record signatures with a radar, and have the service judge them."""
    from mmsign.formats.errors import MmsignError
    from mmsign.serving.client import Client
    from mmsign.serving.parameters import Terms, checked
    from mmsign.serving.schemas import Verdict
    from mmsign.serving.station.station import Station

    if thin and (enroll or keep):
        raise typer.BadParameter("a thin station only verifies, and keeps nothing")
    if (transaction or document_sha256) and not signer:
        raise typer.BadParameter("these are one signer's; in the input, they follow each name after tabs")
    with opened_radar(card, serial, config, layout, replay) as radar, Client(url, key, authority=authority) as client:
        for caution in radar.cautions():
            notice(caution)
        taker = Station(client, radar, enroll, thin, keep, notice)
        lines = (line.strip().split("\t", 2) for line in sys.stdin if line.strip())
        for name, *bound in [[signer, transaction or "", document_sha256 or ""]] if signer else lines:
            try:
                terms = checked(Terms, **dict(zip(("transaction", "document_sha256"), bound)), stricter_by=stricter_by)
                answer = taker.take(name, terms)
            except MmsignError as error:
                if signer or error.code in ("bad_key", "forbidden"):
                    raise
                print(f"mmsign: {name}: {error} [{error.code}]", file=sys.stderr)
                continue
            text = verdict_text(answer) if isinstance(answer, Verdict) else enrolment_text(answer)
            print(answer.model_dump_json(exclude_none=True) if as_json else text, flush=True)
            if signer and isinstance(answer, Verdict):
                raise typer.Exit(exit_status(answer))


@contextmanager
def opened_radar(
    card: str | None,
    serial: str | None,
    config: Path | None,
    layout: str,
    replay: Path | None,
    *,
    config_needed: bool = True,
) -> Iterator["Radar"]:
    from mmsign.formats.radar.capture import read_capture
    from mmsign.formats.radar.settings import DEMO_FIRMWARE
    from mmsign.formats.stores.dataset import is_listed_as_simulated
    from mmsign.serving.station.dca1000 import Card
    from mmsign.serving.station.emulator import played
    from mmsign.serving.station.radar import Radar

    if replay and not card:
        capture = read_capture(replay, config, layout)
        simulated = capture.simulated or is_listed_as_simulated(replay)
        with played(capture) as player:
            yield Radar(player, capture.profile, replayed=True, simulated=simulated)
    elif replay or not card:
        raise typer.BadParameter(f"give either --card or --replay. {CARD_ADDRESS_ADVICE}")
    elif config_needed and not (config or serial):
        raise typer.BadParameter("give the radar's command port with --serial, or its settings with --config")
    else:
        yield Radar.configured(Card(card), str(config or DEMO_FIRMWARE), layout, serial)


def notice(text: str) -> None:
    print(text, file=sys.stderr)


class StatusLine:
    """A terminal's last line, which is written over again and again."""

    def __init__(self) -> None:
        self.shown = ""

    def show(self, text: str) -> None:
        text = text[: shutil.get_terminal_size().columns - 1]  # A line that wraps cannot be written over.
        print(f"\r{text:<{len(self.shown)}}", end="", flush=True)
        self.shown = text

    def say(self, text: str) -> None:
        print(f"\n{text}" if self.shown else text, flush=True)
        self.shown = ""
