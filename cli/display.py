"""Progress and results on the terminal. Progress goes to standard error, and leaves the output clean."""

import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import typer

if TYPE_CHECKING:
    from pydantic import BaseModel

    from mmsign.pipelines.outcome import Outcome

SOME_SET_ASIDE = 1
LISTED = 20


class Notices(logging.Handler):
    """Prints the library's notices to the standard error of the moment, which keeps them above any progress bars."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"mmsign: {record.getMessage()}", file=sys.stderr)


@contextmanager
def progress_bars() -> Iterator[Callable[[str, float, float], None]]:
    """A bar for each stage. What follows a tab in a stage's name is a note on it."""
    from rich import progress as bars
    from rich.console import Console

    name, note = (bars.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[note]}"))
    columns = (
        name,
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        note,
    )
    tasks: dict[str, Any] = {}
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as shown:

        def progress(stage: str, done: float, total: float) -> None:
            stage, _, note = stage.partition("\t")
            if stage not in tasks:
                tasks[stage] = shown.add_task(stage, note="")
            elif not done:
                shown.reset(tasks[stage])
            shown.update(tasks[stage], completed=done, total=total, note=note)

        yield progress


def print_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    lines = [list(header), *([_text(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())


def in_zone(rows: Sequence[Any], time_zone: str) -> list[Any]:
    return [row.model_copy(update={"time": row.time.astimezone(ZoneInfo(time_zone))}) for row in rows]


def print_rows(rows: Sequence["BaseModel"], columns: Sequence[str], as_json: bool = False) -> None:
    """As a table of these fields, or whole as JSON."""
    if as_json:
        print(json.dumps([row.model_dump(mode="json") for row in rows], indent=1))
    else:
        print_table(columns, ([getattr(row, name) for name in columns] for row in rows))


def print_fields(fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        if value not in ([], {}):
            print(f"{name:<34}{_text(value)}")


def finish(outcome: "Outcome", verb: str) -> None:
    counts = {
        "already there": outcome.already,
        "given new columns": outcome.extended,
        "replaced under corrected labels or settings": outcome.replaced,
        "left out as erased": outcome.erased,
        "erased as they were deleted from the store": outcome.withdrawn,
        "without a usable signature": outcome.poor,
        "set aside": len(outcome.set_aside),
    }
    print(", ".join([f"{outcome.done:,} {verb}", *(f"{count:,} {what}" for what, count in counts.items() if count)]))
    for fault in outcome.set_aside[:LISTED]:
        print(f"set aside: {_text(fault.name)}: {_text(fault.reason)} [{fault.code}]", file=sys.stderr)
    if outcome.set_aside:
        raise typer.Exit(SOME_SET_ASIDE)


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_text(one)}" for name, one in value.items() if one not in (None, []))
    if isinstance(value, list):
        return "; ".join(map(_text, value))
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    text = "-" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)
