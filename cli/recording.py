"""The command that records a data set."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from mmsign.cli.options import Config, Layout
from mmsign.cli.radar import CARD_ADDRESS_ADVICE, CardAddress, Replay, Serial, notice, opened_radar

app = typer.Typer()


@app.command()
def record(
    out: Annotated[Path, Argument(file_okay=False, help="The data set's folder. Takes are added to what it holds.")],
    signer: Annotated[str, Option(help="Whose signature it is, or claims to be.")],
    label: Annotated[
        Literal["genuine", "skilled", "imitative"], Option(help="The last two are forgeries.")
    ] = "genuine",
    forger: Annotated[str, Option(help="Who makes the forgeries.")] = "",
    session: Annotated[int, Option(min=0, help="The sitting.")] = 1,
    count: Annotated[
        int | None,
        Option(
            min=1,
            help="The takes wanted, earlier runs' included. Default: until stopped, or one by radar with no terminal.",
        ),
    ] = None,
    card: CardAddress = None,
    serial: Serial = None,
    config: Config = None,
    layout: Layout = "",
    replay: Replay = None,
    pad: Annotated[
        bool, Option("--pad", help="Record a pen, finger or mouse in a browser, in place of a radar.")
    ] = False,
    port: Annotated[int, Option(min=0, max=65535, help="Of the pad's page, on loopback. Default: a free one.")] = 0,
) -> None:
    """Record signatures with a radar or a pen into a data set. It needs no service."""
    from mmsign.serving.station.series import take_labels

    if pad and (card or serial or config or layout or replay):
        raise typer.BadParameter("--pad records no radar, so it takes none of a radar's options")
    if not (pad or card or replay):
        raise typer.BadParameter("give --pad for a pen, or --card or --replay for a radar. " + CARD_ADDRESS_ADVICE)
    has_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    if has_terminal and label != "genuine" and not forger:
        forger = typer.prompt("Who forges? Enter leaves it open", "", show_default=False)
    labels, say = partial(take_labels, signer, label, session, forger), partial(print, flush=True)
    if pad:
        from mmsign.serving.station.pad_recorder import record_at_pad

        return record_at_pad(out, labels(simulated=False), count, port, say, open_browser=has_terminal)

    from mmsign.serving.station.radar_takes import radar_take
    from mmsign.serving.station.recorder import Recorder

    with opened_radar(card, serial, config, layout, replay) as radar:
        chosen = labels(simulated=radar.simulated)
        for caution in radar.cautions():
            notice(caution)
        Recorder(out, chosen, partial(radar_take, radar, notice), say, input if has_terminal else None).run(count)
