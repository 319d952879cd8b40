"""A private scratch folder that outlives its process in no case, not even a kill.

Run as a program, this file is the watcher: it waits for its parent to end, and then cleans up after it.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def scratch_folder(within: str | None = None) -> Iterator[Path]:
    """At the end, any process that has this folder as its HOME is ended too."""
    folder = tempfile.mkdtemp(prefix="mms", dir=within)
    # In a session of its own, a signal to the whole job does not reach it.
    command = [sys.executable, "-P", __file__, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        yield Path(folder)


def _residents(folder: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("HOME") == folder:
                found += [process, *process.children(recursive=True)]
    return found


def _clean_up(folder: str) -> None:
    # One that was starting may have started another meanwhile. An ended process shows no environment.
    while residents := _residents(folder):
        for process in residents:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    _clean_up(sys.argv[1])
