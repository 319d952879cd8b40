"""Data sets: a folder with manifest.csv, or SVC2004 as a folder or zip."""

import re
import zipfile
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath

from mmsign.formats.errors import InputError
from mmsign.formats.pen_files import MAX_PEN_BYTES
from mmsign.formats.recording import Recording, parse_recording, read_recording
from mmsign.formats.tables import decode_text, parse_table, write_table

LABELS = ("genuine", "skilled", "imitative")
MANIFEST = "manifest.csv"
SVC_NAME = re.compile(r"U(\d+)S(\d+)\.TXT", re.IGNORECASE)
TRUE_WORDS = ("true", "yes", "1")


@dataclass(frozen=True)
class Labels:
    """What is known about one signature, apart from its motion."""

    name: str
    """Its path within the data set."""
    signer: str
    """Whose signature it is, or claims to be."""
    label: str
    session: str = ""
    tenant: str = ""
    position: int = 0
    """Its place in the data set, which settles what "the first K" means."""
    simulated: bool = False


@dataclass(frozen=True)
class Entry:
    labels: Labels
    path: Path
    member: str = ""
    """Its name within the zip at `path`."""

    def read(self, config: Path | None = None, layout: str = "") -> Recording:
        if not self.member:
            return read_recording(self.path, config, layout)
        try:
            with _open_zip(self.path, self.path.stat().st_mtime_ns).open(self.member) as file:
                return parse_recording(self.member, file.read(MAX_PEN_BYTES + 1))
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise InputError("damaged", f"{self.member}: {error}") from error


def read_dataset(source: str | Path) -> list[Entry]:
    source = Path(source).absolute()
    if not source.exists():
        raise InputError("unreadable", f"{source} does not exist")
    if source.is_dir():
        manifest = next((path for path in source.iterdir() if path.name.lower() == MANIFEST), None)
        if manifest:
            return _from_manifest(manifest)
        files = [path for path in source.rglob("*") if SVC_NAME.fullmatch(path.name)]
        found = [(path.relative_to(source).as_posix(), path, "") for path in files]
        for archive in sorted(source.glob("*.zip")) if not found else []:
            found += [(f"{archive.stem}/{name}", path, member) for name, path, member in _svc_members(archive)]
    elif zipfile.is_zipfile(source):
        found = _svc_members(source)
    else:
        return _from_manifest(source)
    if not found:
        raise InputError("no_dataset", f"{source} has neither a {MANIFEST} nor SVC2004 files such as U1S1.TXT")
    return _from_svc(found)


def write_manifest(folder: Path, signatures: list[Labels]) -> None:
    rows = [(s.name, s.signer, s.label, s.session, s.tenant, str(s.simulated).lower()) for s in signatures]
    write_table(folder / MANIFEST, ("path", "signer", "label", "session", "tenant", "simulated"), rows)


def listed_path(folder: Path, cell: str) -> Path:
    """A path from a manifest or trial list, which may have been typed on Windows."""
    return folder / cell.replace("\\", "/")


def _from_manifest(path: Path) -> list[Entry]:
    try:
        table = parse_table(decode_text(path.read_bytes()), ("path", "signer", "label"))
        table.require_regular()
    except InputError as error:
        raise InputError(error.code, f"{path.name}: {error}") from None
    entries = []
    for position, line in enumerate(table.lines):
        row = {name: column[position] for name, column in table.columns.items()}
        if not row["path"] or not row["signer"]:
            raise InputError("bad_manifest", f"{path.name}, line {line}: path and signer must both be given")
        if (label := row["label"].lower()) not in LABELS:
            raise InputError(
                "bad_manifest", f"{path.name}, line {line}: the label {row['label']!r} is none of {', '.join(LABELS)}"
            )
        labels = Labels(
            row["path"].replace("\\", "/"),
            row["signer"],
            label,
            row.get("session", ""),
            row.get("tenant", ""),
            position,
            row.get("simulated", "").lower() in TRUE_WORDS,
        )
        entries.append(Entry(labels, listed_path(path.parent, row["path"])))
    if not entries:
        raise InputError("empty", f"{path.name} lists no signatures")
    return entries


@lru_cache(maxsize=4)
def _open_zip(path: Path, _modified_ns: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


def _svc_members(path: Path) -> list[tuple[str, Path, str]]:
    try:
        names = _open_zip(path, path.stat().st_mtime_ns).namelist()
    except zipfile.BadZipFile as error:
        raise InputError("damaged", f"{path.name}: {error}") from error
    return [(name, path, name) for name in names if SVC_NAME.fullmatch(PurePosixPath(name).name)]


def _from_svc(found: list[tuple[str, Path, str]]) -> list[Entry]:
    """The tasks number their signers alike, so each is named with its task: Task 2 is the one with pressure."""
    tasks: dict[PurePosixPath, str] = {}
    numbered = []
    for name, path, member in found:
        folder = PurePosixPath(name).parent
        if folder not in tasks:
            named = re.findall(r"task[ _-]?([12])\b", f"{path.stem if member else path.parent.name}/{folder}", re.I)
            first = None if named else Entry(Labels(name, "", ""), path, member).read()
            tasks[folder] = named[-1] if named else "2" if "pressure" in getattr(first, "channels", ()) else "1"
        signer, number = map(int, SVC_NAME.findall(name)[-1])
        numbered.append((tasks[folder], signer, number, name, path, member))
    entries = []
    for position, (task, signer, number, name, path, member) in enumerate(sorted(numbered)):
        label, session = ("genuine", "1" if number <= 10 else "2") if number <= 20 else ("skilled", "")
        entries.append(Entry(Labels(name, f"Task{task}-U{signer}", label, session, position=position), path, member))
    return entries
