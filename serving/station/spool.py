"""A data set that grows by one recording at a time, and that `ingest` reads. It has one writer at a time."""

import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from mmsign.formats import files
from mmsign.formats.errors import InputError, Unavailable
from mmsign.formats.radar.capture import split_parts
from mmsign.formats.stores.dataset import MANIFEST, Entry, Labels, manifest_row, read_dataset
from mmsign.formats.tables import decode_text, parse_table, table_text, unguarded

ABANDONED_S = 600
RESERVED_BYTES = 100_000_000
"""Left free on the disk, for the manifest and for the PC's other programs."""


def add_to_spool(
    folder: Path, labels: Labels, ending: str, content: IO[bytes], describe: Callable[[Path], None] = lambda _: None
) -> Labels:
    """Files are named by time alone: a signer's name goes only into the manifest.

    `describe` writes whatever must lie beside the recording. Returns the labels with the name and date filled in.
    """
    now = datetime.now(UTC)
    path = folder / f"{now:%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}{ending}"
    labels = replace(labels, name=path.name, date=now.date().isoformat())
    with _sole_writer(folder), files.draft_in(folder) as draft:
        shutil.copyfileobj(content, draft)
        # All else comes first, so that hardly any stop can fall between the row and its file.
        draft.flush()
        os.fsync(draft.fileno())
        describe(path)
        # Listed before it has its name, since no erasure could find a recording that is not listed.
        rows = [*_manifest_rows(folder), manifest_row(labels) | dict(labels.extra)]
        files.write_file(folder / MANIFEST, _manifest_bytes(rows))
        files.publish(draft, path, durable=False)
    return labels


def spooled(folder: Path) -> list[Entry]:
    """The recordings that are listed and present. A new spool has none."""
    return [entry for entry in read_dataset(folder) if entry.path.exists()] if _manifest_rows(folder) else []


def spare_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free - RESERVED_BYTES


def require_room(folder: Path, needed_bytes: float) -> None:
    if (spare := spare_bytes(folder)) < needed_bytes:
        raise Unavailable(
            "disk_full",
            f"the disk of {folder} is nearly full, with {(spare + RESERVED_BYTES) / 1e6:,.0f} MB free; "
            "what was kept is safe. Make room, and run this again",
        )


def erase_from_spool(folder: Path, doomed: Callable[[Labels], bool]) -> int:
    require_spool(folder)
    with _sole_writer(folder):
        if not (rows := _manifest_rows(folder)):
            return 0
        entries = read_dataset(folder)
        erased = [entry for entry in entries if doomed(entry.labels)]
        if outside := [entry for entry in erased if folder.resolve() not in entry.path.resolve().parents]:
            message = f"{outside[0].labels.name} lies outside {folder}, so it is not a station's spool"
            raise InputError("wrong_folder", message)
        if erased:
            kept = [entry for entry in entries if not doomed(entry.labels)]
            # The old manifest stays until the files are gone, so that running again finishes an interrupted erasure.
            with files.written(folder / MANIFEST) as manifest:
                manifest.write(_manifest_bytes([rows[entry.labels.position] for entry in kept], list(rows[0])))
                manifest.flush()
                for path in _files_of(erased) - _files_of(kept):
                    path.unlink(missing_ok=True)
    return len(erased)


def require_spool(folder: Path) -> None:
    if not (folder / MANIFEST).is_file():
        raise InputError("wrong_folder", f"{folder} has no {MANIFEST}, so it is not a station's spool")


def _files_of(entries: list[Entry]) -> set[Path]:
    found = {path for entry in entries for path in (entry.path, entry.path.with_suffix(".cfg"))}
    for entry in entries:
        with suppress(InputError):
            found.update(split_parts(entry.path))
    return found


@contextmanager
def _sole_writer(folder: Path) -> Iterator[None]:
    with files.folder_lock(folder):
        _delete_abandoned_drafts(folder)
        yield


def _delete_abandoned_drafts(folder: Path) -> None:
    """A killed station's draft could be anyone's. Release 0.1.0 drafted without the lock, so its must be old."""
    for path in folder.glob(files.DRAFTS):
        path.unlink()
    for path in folder.glob("_*.unfinished"):
        if time.time() - path.stat().st_mtime > ABANDONED_S:
            path.unlink()


def _manifest_rows(folder: Path) -> list[dict[str, str]]:
    """With any columns that someone has added."""
    if not (path := folder / MANIFEST).exists():
        return []
    table = parse_table(decode_text(path.read_bytes()), ("path", "signer", "label"))
    table.require_regular()
    return [dict(zip(table.columns, map(unguarded, cells))) for cells in zip(*table.columns.values())]


def _manifest_bytes(rows: list[dict[str, str]], header: list[str] | None = None) -> bytes:
    header = header or list(rows[0] | rows[-1])
    return table_text(header, ([row.get(name, "") for name in header] for row in rows)).encode()
