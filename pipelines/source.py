"""A data set to ingest, on local disk or S3."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from xxhash import xxh3_64_hexdigest

from mmsign.formats.errors import InputError
from mmsign.formats.radar.capture import CAPTURE_ENDINGS, find_settings, split_parts
from mmsign.formats.radar.settings import settings_path
from mmsign.formats.stores.dataset import Entry, read_dataset
from mmsign.formats.stores.records import digest
from mmsign.pipelines.runtime.scratch import scratch_folder

if TYPE_CHECKING:
    from mmsign.formats.stores.s3 import S3Folder

File = tuple[str, int, int]
"""Path, size and time."""


@dataclass(frozen=True)
class Listed:
    entry: Entry
    stamp: str
    """A digest of the file's place, size and time; then, after a dot, one of its labels and settings."""
    stated_date: str
    size: int
    downloads: tuple[tuple["S3Folder", str, Path], ...] = ()
    """Remote captures, and where each must lie while it is read."""

    @property
    def origin(self) -> str:
        return self.stamp.partition(".")[0]


@contextmanager
def listing(source: str | Path, config: Path | None, layout: str) -> Iterator[list[Listed]]:
    """From S3, the small files are mirrored at once and each capture only while it is read."""
    if "://" not in str(source):
        yield [_listed(entry, _local_files(entry), config, layout) for entry in read_dataset(source)]
        return
    from mmsign.formats.stores.s3 import S3Folder

    folder, start = S3Folder.from_url(str(source)), ""
    if not (remote := folder.files(recursive=True)) and "/" in folder.root:  # It may name a manifest or a zip.
        root, _, start = folder.root.rpartition("/")
        remote = (folder := replace(folder, root=root)).files(recursive=True)
    if not remote or (start and start not in remote):
        raise InputError("no_dataset", f"there are no files under {folder.path(start)}")
    with scratch_folder() as scratch:
        mirror = scratch / folder.root.rpartition("/")[2]
        names = {mirror / name: name for name in remote if ".." not in name.split("/") and not name.startswith("/")}
        for path, name in names.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            if path.suffix.lower() not in CAPTURE_ENDINGS:
                folder.download(name, path)
        found = []
        for entry in read_dataset(mirror / start):
            if mirror not in entry.path.parents or ".." in entry.path.parts:
                raise InputError("bad_manifest", f"{entry.labels.name} lies outside {folder.root}")
            parts = {names[part]: part for part in _parts(entry) if part in names}
            one = _listed(entry, [(folder.path(name), *remote[name]) for name in parts], config, layout)
            captures = [(folder, name, part) for name, part in parts.items() if part.suffix.lower() in CAPTURE_ENDINGS]
            found.append(replace(one, downloads=tuple(captures)))
        yield found


@contextmanager
def fetched(listed: Listed) -> Iterator[None]:
    try:
        for folder, name, path in listed.downloads:
            folder.download(name, path)
        yield
    finally:
        for *_, path in listed.downloads:
            path.unlink()
            path.touch()


def _parts(entry: Entry) -> list[Path]:
    try:
        return split_parts(entry.path)
    except InputError:
        return []  # Reading it reports the cause.


def _local_files(entry: Entry) -> list[File]:
    return [_local_file(part, bool(entry.member)) for part in _parts(entry) if part.is_file()]


def _local_file(path: Path, is_zip: bool = False) -> File:
    status = path.stat()
    return os.path.normpath(path), 0 if is_zip else status.st_size, status.st_mtime_ns


def _listed(entry: Entry, files: list[File], config: Path | None, layout: str) -> Listed:
    labels, settings = entry.labels, b""
    if entry.path.suffix.lower() in CAPTURE_ENDINGS:
        with suppress(InputError, OSError):  # Reading it reports the cause.
            settings = settings_path(config or find_settings(entry.path)).read_bytes()
    origin = digest(files or labels.name, entry.member, labels.tenant)
    stamp = digest(
        labels.signer, labels.label, labels.session, labels.date, xxh3_64_hexdigest(settings), layout, *labels.extra
    )
    if files and not labels.date:
        labels = replace(labels, date=datetime.fromtimestamp(files[0][2] / 1e9, UTC).date().isoformat())
    return Listed(replace(entry, labels=labels), f"{origin}.{stamp}", entry.labels.date, sum(file[1] for file in files))
