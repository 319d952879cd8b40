"""A folder on local disk or S3, whose files appear whole or not at all."""

import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from mmsign.formats.errors import InputError

UNFINISHED = "_unfinished"


@dataclass(frozen=True)
class Folder:
    system: fs.FileSystem
    root: str

    @staticmethod
    def at(location: str | Path) -> "Folder":
        if "://" not in str(location):
            return Folder(fs.LocalFileSystem(), Path(location).absolute().as_posix())
        try:
            system, root = fs.FileSystem.from_uri(str(location))
        except pa.ArrowException as error:
            raise InputError("bad_location", f"this location cannot be used: {error}") from error
        return Folder(system, root.rstrip("/"))

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, fs.LocalFileSystem)

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def files(self, within: str = "", recursive: bool = False) -> dict[str, fs.FileInfo]:
        selector = fs.FileSelector(self.path(within).rstrip("/"), allow_not_found=True, recursive=recursive)
        found = {info.path[len(self.root) + 1 :]: info for info in self.system.get_file_info(selector) if info.is_file}
        return dict(sorted(found.items()))

    def open(self, name: str) -> pa.NativeFile:
        return pa.memory_map(self.path(name)) if self.is_local else self.system.open_input_file(self.path(name))

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.system.delete_file(self.path(name))

    def move(self, name: str, to: str) -> None:
        self._make_parent(to)
        self.system.move(self.path(name), self.path(to))

    @contextmanager
    def draft(self) -> Iterator[str]:
        """The name of a file to write and then `publish`. Whatever is left under that name is deleted."""
        name = f"{UNFINISHED}/_{uuid.uuid4().hex}"
        self._make_parent(name)
        try:
            yield name
        finally:
            self.delete(name)

    def publish(self, draft: str, name: str, *, durable: bool = True) -> None:
        if self.is_local and durable:  # Else a power cut could leave the name with nothing behind it.
            with open(self.path(draft), "rb+") as file:
                os.fsync(file.fileno())
        self.move(draft, name)

    def write(self, name: str, data: bytes) -> None:
        with self.draft() as draft:
            with self.system.open_output_stream(self.path(draft), compression=None) as file:
                file.write(data)
            self.publish(draft, name)

    def clear_drafts(self, idle_s: float = 0) -> None:
        for name, info in self.files(UNFINISHED).items():
            if not idle_s or time.time() - info.mtime_ns / 1e9 > idle_s:
                self.delete(name)

    def holds(self, kind: str) -> bool:
        return self.system.get_file_info(self.path(f"_{kind}.json")).is_file

    def require(self, kind: str, version: int, *, create: bool = False) -> "Folder":
        """Checks the marker that says what this folder is, and in which format."""
        if create and not self.holds(kind):
            if any(name.endswith(".parquet") for name in self.files()):
                raise InputError("wrong_folder", f"{self.root} holds other Parquet files; choose an empty folder")
            self.write(f"_{kind}.json", json.dumps({"version": version}).encode())
        try:
            with self.open(f"_{kind}.json") as file:
                found = json.loads(file.read())["version"]
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            maker = "ingest" if kind == "archive" else "features or mmsign simulate --features"
            raise InputError("wrong_folder", f"{self.root} holds no {kind}; make that with mmsign {maker}") from None
        if found != version:
            raise InputError("newer_format", f"{self.root} has format {found}; upgrade mmsign to read it")
        return self

    def _make_parent(self, name: str) -> None:
        if self.is_local:
            Path(self.path(name)).parent.mkdir(parents=True, exist_ok=True)
