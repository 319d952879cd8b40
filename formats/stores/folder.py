"""A folder on local disk or S3. It has one writer at a time, and its files appear whole or not at all.

Readers take no lock. A file that they have open keeps its content, or else raises `Changed`.
"""

import os
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, NamedTuple, Self
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pyarrow as pa

from mmsign.formats import files
from mmsign.formats.errors import Unavailable

UNFINISHED = "_unfinished"


class Changed(Unavailable):
    """Another run replaced or removed a file while this one was reading it."""

    @staticmethod
    def of(path: str) -> "Changed":
        return Changed("changed", f"another run changed {path} while this one read it; run this one again")


class FileInfo(NamedTuple):
    size: int
    modified_ns: int


@dataclass(frozen=True)
class Folder(ABC):
    root: str
    writer: str = ""
    """Names the lock that this copy writes under. It goes to workers with the copy, and is void once the lock is."""

    @staticmethod
    def at(location: str | Path) -> "Folder":
        if str(location).startswith("file://"):
            location = url2pathname(urlsplit(str(location)).path)
        if "://" not in str(location):
            return LocalFolder(Path(location).absolute().as_posix())
        from mmsign.formats.stores.s3 import S3Folder

        return S3Folder.from_url(str(location))

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def read(self, name: str) -> bytes | None:
        """A small file's content, or None if there is no such file."""
        try:
            with self.open(name) as file:
                return file.read()
        except FileNotFoundError:
            return None

    def write(self, name: str, data: bytes) -> None:
        with self.locked() as folder, folder.draft() as draft:
            draft.write(data)
            folder.publish(draft, name)

    @contextmanager
    def locked(self) -> Iterator[Self]:
        """Waits for any other writer, and gives the copy of this folder that may draft, publish, move and delete."""
        if self.writer:
            yield self
            return
        own = replace(self, writer=uuid.uuid4().hex)
        with own._lock():
            yield own

    def _lock_lost(self) -> Unavailable:
        return Unavailable("lock_lost", f"this run no longer holds the lock on {self.root}; run it again")

    @abstractmethod
    def _lock(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def files(self, within: str = "") -> dict[str, FileInfo]:
        """The files of this folder or of one within it, in order, each by its path from the root."""

    @abstractmethod
    def open(self, name: str) -> pa.NativeFile:
        """Raises FileNotFoundError if there is no such file, and Unavailable if the storage fails."""

    @abstractmethod
    def draft(self) -> AbstractContextManager[IO[bytes]]:
        """A file to fill and then `publish`. Otherwise nothing is left of it."""

    @abstractmethod
    def publish(self, draft: IO[bytes], name: str, *, durable: bool = True) -> None: ...

    @abstractmethod
    def move(self, name: str, to: str) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None: ...


class LocalFolder(Folder):
    @property
    def _drafts(self) -> Path:
        """The next writer removes this folder, so a worker that outlived its run has nothing left to publish."""
        drafts = Path(self.root, UNFINISHED, self.writer)
        if not (self.writer and drafts.is_dir()):
            raise self._lock_lost()
        return drafts

    @contextmanager
    def _lock(self) -> Iterator[None]:
        files.make_folder(root := Path(self.root))
        with files.folder_lock(root):
            with suppress(FileNotFoundError):
                shutil.rmtree(root / UNFINISHED)
            files.make_folder(root / UNFINISHED / self.writer)
            try:
                yield
            finally:
                shutil.rmtree(root / UNFINISHED, ignore_errors=True)

    def files(self, within: str = "") -> dict[str, FileInfo]:
        found = {}
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.path(within)) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if entry.is_file():
                        status = entry.stat()
                        found[Path(within, entry.name).as_posix()] = FileInfo(status.st_size, status.st_mtime_ns)
        return dict(sorted(found.items()))

    def open(self, name: str) -> pa.NativeFile:
        try:
            return pa.memory_map(self.path(name))
        except (FileNotFoundError, NotADirectoryError):
            raise FileNotFoundError(self.path(name)) from None
        except OSError as error:
            raise Unavailable("storage", f"{self.path(name)} cannot be opened ({error})") from error

    def draft(self) -> AbstractContextManager[IO[bytes]]:
        return files.draft_in(self._drafts)

    def publish(self, draft: IO[bytes], name: str, *, durable: bool = True) -> None:
        try:
            files.publish(draft, Path(self.path(name)), durable=durable)
        except FileNotFoundError:
            raise self._lock_lost() from None

    def move(self, name: str, to: str) -> None:
        files.make_folder(Path(self.path(to)).parent)
        os.replace(self.path(name), self.path(to))

    def delete(self, name: str) -> None:
        Path(self.path(name)).unlink(missing_ok=True)
