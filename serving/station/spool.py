"""A station's kept raw captures: a data set that `ingest` reads. Like an archive, it has one writer at a time."""

import shutil
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from mmsign.formats import files
from mmsign.formats.errors import InputError
from mmsign.formats.radar.capture import Frames, split_parts, write_settings
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.stores.dataset import MANIFEST, Entry, Labels, manifest_row, read_dataset
from mmsign.formats.tables import decode_text, parse_table, table_text, unguarded

WAITING_FRAMES = 32
ABANDONED_S = 600


class Spool:
    """Frames wait in memory while nobody signs, and go to disk once somebody may be.

    Until it is kept, a capture lies in a file without a name, which neither an erasure nor a kill can leave damaged.
    """

    def __init__(self, folder: Path, profile: RadarProfile) -> None:
        files.make_folder(folder)
        self._folder, self._profile = folder, profile
        self._frames = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (see `close`)
        self._waiting: deque[Frames] = deque()
        self._first = 0

    def add(self, frame: Frames, first_needed: int) -> None:
        self._waiting.append(frame)
        if first_needed > self._first:
            self._first += self._frames.tell() // self._profile.frame_bytes
            self._frames.seek(0)
            self._frames.truncate()
            while self._waiting and self._first < first_needed:
                self._waiting.popleft()
                self._first += 1
        elif len(self._waiting) > WAITING_FRAMES:
            self._write()

    def keep(self, frames: range, labels: Labels) -> None:
        """Call it once. The files are named by time alone: a signer's name goes only into the manifest."""
        self._write()
        self._frames.truncate((frames.stop - self._first) * self._profile.frame_bytes)
        self._frames.seek(0)
        now = datetime.now(UTC)
        path = self._folder / f"{now:%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}.bin"
        row = manifest_row(replace(labels, name=path.name, date=now.date().isoformat()))
        with files.folder_lock(self._folder), files.draft_in(self._folder) as draft:
            shutil.copyfileobj(self._frames, draft)
            # Listed before it has its name, since no erasure could find a capture that is not listed.
            files.write_file(self._folder / MANIFEST, _manifest_bytes([*_manifest_rows(self._folder), row]))
            write_settings(path, replace(self._profile, planned_frames=0), simulated=labels.simulated)
            files.publish(draft, path)

    def close(self) -> None:
        self._frames.close()

    def _write(self) -> None:
        while self._waiting:
            self._frames.write(self._waiting.popleft().data)


def erase_from_spool(folder: Path, doomed: Callable[[Labels], bool]) -> int:
    require_spool(folder)
    with files.folder_lock(folder):
        _delete_abandoned_drafts(folder)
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
