"""The `mmsign` command. Each command imports what it needs only when it runs, so that starting stays quick."""

import atexit
import gc
import logging
import os
import signal
import sys
import traceback

import typer

from mmsign.cli import (
    administration,
    archives,
    audit,
    compiling,
    demo,
    learning,
    measuring,
    radar,
    recording,
    service,
    signing,
    store,
    verdicts,
)
from mmsign.cli.display import Notices

COULD_NOT_TELL = 2
OBJECTS_BETWEEN_COLLECTIONS = 10_000
"""At Python's 700, a short command spends a seventh of its time looking for garbage among its imports."""

app = typer.Typer(
    help="Verifies a handwritten signature from how the hand moved, by mmWave radar or pen.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (
    demo,
    signing,
    archives,
    learning,
    measuring,
    service,
    radar,
    recording,
    verdicts,
    audit,
    administration,
    store,
    compiling,
):
    app.add_typer(module.app)


def main() -> None:
    # The matrices here are small, and waking threads for them costs more than it saves.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Else Python searches all that was imported for garbage, only to end.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.path.append(os.getcwd())  # So that `--method module:Class` finds a module in the working folder.
    logging.getLogger("mmsign").handlers = [Notices()]
    try:
        app()
    except Exception as error:  # Python's own status for a crash is 1, which would read as a verdict.
        from mmsign.formats.errors import MmsignError

        if isinstance(error, MmsignError):
            print(f"mmsign: {error} [{error.code}]", file=sys.stderr)
        elif isinstance(error, OSError):
            print(f"mmsign: {error}", file=sys.stderr)
        else:
            traceback.print_exc()
        sys.exit(COULD_NOT_TELL)
