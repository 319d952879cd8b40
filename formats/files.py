"""Writes local files that only their owner can read, and that appear whole or not at all."""

import logging
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

LOCK, DRAFTS = "_lock", "_*.draft"
WAITING = "another run is writing to %s; waiting for it to finish"


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
        if group := _group_rights(path.parent):
            path.chmod(stat.S_ISGID | 0o700 | group)


def _group_rights(folder: Path) -> int:
    """Setting a folder's group bit is how Unix says that what is made in it belongs to a team."""
    mode = folder.stat().st_mode
    return mode & stat.S_IRWXG if mode & stat.S_ISGID else 0


def _file_mode(folder: Path) -> int:
    return (0o700 | _group_rights(folder)) & 0o666


@contextmanager
def draft_in(folder: Path) -> Iterator[IO[bytes]]:
    """A file to fill and then `publish`. Otherwise it is deleted."""
    file = tempfile.NamedTemporaryFile(dir=folder, prefix="_", suffix=".draft", delete=False)  # noqa: SIM115
    try:
        with file:
            os.chmod(file.name, _file_mode(folder))
            yield file
    finally:
        Path(file.name).unlink(missing_ok=True)


def publish(draft: IO[bytes], path: Path, *, durable: bool = True) -> None:
    draft.flush()
    if durable:  # Else a power cut could leave the name with nothing behind it.
        os.fsync(draft.fileno())
    draft.close()
    os.replace(draft.name, path)


@contextmanager
def written(path: Path) -> Iterator[IO[bytes]]:
    """A file for `path`. What was there stays until the new one is complete."""
    if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"{path.parent} is not a folder, so {path.name} cannot be written there")
    with draft_in(path.parent) as draft:
        yield draft
        publish(draft, path, durable=path.exists())


def write_file(path: Path, data: bytes) -> None:
    with written(path) as file:
        file.write(data)


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Waits to be the folder's only writer. The system ends the lock with its process, so a kill leaves none."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK, mode=_file_mode(folder))
    try:
        lock.acquire(timeout=1)
    except Timeout:
        logging.getLogger(__name__).warning(WAITING, folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
