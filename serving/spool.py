"""A station's kept raw captures: a data set that `ingest` reads."""

import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from mmsign.formats.capture import Frames
from mmsign.formats.dataset import MANIFEST, Labels, read_dataset, write_manifest
from mmsign.formats.errors import InputError
from mmsign.formats.profile import RadarProfile
from mmsign.formats.settings import cli_text

WAITING_FRAMES = 32
UNFINISHED = "*.unfinished"


class Spool:
    """Frames wait in memory while nobody signs, and go to disk once somebody may be."""

    def __init__(self, folder: Path, profile: RadarProfile) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self._folder, self._profile = folder, profile
        self._draft = folder / f"_{uuid.uuid4().hex}.unfinished"
        self._waiting: deque[Frames] = deque()
        self._first = 0

    def add(self, frame: Frames, first_needed: int) -> None:
        self._waiting.append(frame)
        if first_needed > self._first:
            if self._draft.exists():
                self._first += self._draft.stat().st_size // self._profile.frame_bytes
                self._draft.unlink()
            while self._waiting and self._first < first_needed:
                self._waiting.popleft()
                self._first += 1
        elif len(self._waiting) > WAITING_FRAMES:
            self._write()

    def keep(self, frames: range, labels: Labels) -> None:
        """The files are named by time alone: a signer's name goes only into the manifest."""
        self._write()
        now, size = datetime.now(UTC), self._profile.frame_bytes
        path = self._folder / f"{now:%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}.bin"
        start, self._first = self._first, self._first + self._draft.stat().st_size // size
        with self._draft.open("rb+") as file:
            file.truncate((frames.stop - start) * size)
        path.with_suffix(".cfg").write_text(cli_text(replace(self._profile, planned_frames=0)))
        self._draft.rename(path)
        write_manifest(self._folder, [replace(labels, name=path.name, date=now.date().isoformat())], append=True)

    def close(self) -> None:
        self._draft.unlink(missing_ok=True)

    def _write(self) -> None:
        with self._draft.open("ab") as file:
            while self._waiting:
                file.write(self._waiting.popleft().data)


def erase_from_spool(folder: Path, doomed: Callable[[Labels], bool]) -> int:
    if not (folder / MANIFEST).is_file():
        raise InputError("wrong_folder", f"{folder} has no {MANIFEST}, so it is not a station's spool")
    try:
        entries = read_dataset(folder)
    except InputError as error:
        if error.code == "empty":
            return 0
        raise
    erased = [entry for entry in entries if doomed(entry.labels)]
    if outside := [entry for entry in erased if folder.resolve() not in entry.path.resolve().parents]:
        raise InputError(
            "wrong_folder", f"{outside[0].labels.name} lies outside {folder}, so it is not a station's spool"
        )
    for path in (
        *(entry.path for entry in erased),
        *(entry.path.with_suffix(".cfg") for entry in erased),
        *folder.glob(UNFINISHED),
    ):
        path.unlink(missing_ok=True)
    if erased:
        write_manifest(folder, [entry.labels for entry in entries if not doomed(entry.labels)])
    return len(erased)
