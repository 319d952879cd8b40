"""Data sets: a folder with manifest.csv, SVC2004 as a folder or zip, or loose recordings in a folder a signer."""

import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import pairwise
from pathlib import Path, PurePosixPath

from mmsign.formats.errors import InputError
from mmsign.formats.pen.clock import NO_TIMES
from mmsign.formats.pen.files import MAX_PEN_BYTES, XML_START
from mmsign.formats.pen.json_file import JSON_START
from mmsign.formats.pen.trace import PenTrace
from mmsign.formats.radar.capture import CAPTURE_ENDINGS
from mmsign.formats.radar.siblings import SPLIT_NAME
from mmsign.formats.recording import Recording, parse_recording, read_recording
from mmsign.formats.signature import SIGNATURE_ENDING
from mmsign.formats.tables import decode_text, parse_table, unguarded, write_table

LABELS = ("genuine", "skilled", "imitative")
UNLABELLED = "unlabelled"
"""Claimed for a signer, but nobody knows the truth. It can be scored, never trained or measured on."""
DEFAULT_TENANT = "default"
"""Whose a signature is when its data set names no tenant."""
MANIFEST = "manifest.csv"
MANIFEST_COLUMNS = ("path", "signer", "label", "session", "tenant", "simulated", "date")
RESERVED_COLUMNS = frozenset(
    {*MANIFEST_COLUMNS, "id", "content", "name", "position", "archive", "shard", "shard_rows", "stamp", "settings"}
    | {"chunk", "chunks", "checksum", "data", "recipe", "sensor", "problem", "error", "track", "time_velocity"}
    | {"signature", "member"}
)
"""The names that mmsign's own tables use."""
SVC_NAME = re.compile(r"U(\d+)S(\d+)\.TXT", re.IGNORECASE)
LOOSE_ENDINGS = (*CAPTURE_ENDINGS, SIGNATURE_ENDING, ".csv", ".tsv", ".iso", ".sdi", ".inkml", ".svc", ".hwr")
UNCERTAIN_ENDINGS = (".json", ".jsonl", ".ndjson", ".txt", ".dat", ".xml", ".ink")
"""Such files may also be settings or notes, so only their content tells."""
CLOCK_FAULTS = ("ambiguous_time", "time_order", "too_long")
DATE_ORDERS = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%d-%b-%y",
    "%d-%b-%Y",
)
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
    date: str = ""
    """When it was made, as YYYY-MM-DD."""
    extra: tuple[tuple[str, str], ...] = ()
    """The manifest's other columns that are filled in, as names and text in the order of the names."""

    @property
    def identity(self) -> tuple[str, str]:
        """The tenant and the signer as the signer store spells them, which is what makes two rows one person's."""
        return normal_name(self.tenant) or DEFAULT_TENANT, normal_name(self.signer)

    @property
    def claimed(self) -> str:
        """The signer's name among all tenants."""
        tenant, signer = self.identity
        return signer if tenant == DEFAULT_TENANT and "/" not in signer else f"{tenant}/{signer}"


def normal_name(name: str) -> str:
    """Accents can be typed in two ways, which look the same and are one name."""
    return unicodedata.normalize("NFC", name)


@dataclass(frozen=True)
class Entry:
    labels: Labels
    path: Path
    member: str = ""
    """Its name within the zip at `path`."""

    def read(self, config: Path | None = None, layout: str = "") -> Recording:
        if self.member:
            return parse_recording(self.member, self.file_bytes())
        return read_recording(self.path, config, layout)

    def file_bytes(self) -> bytes:
        if not self.member:
            return self.path.read_bytes()
        try:
            with _open_zip(self.path, self.path.stat().st_mtime_ns).open(self.member) as file:
                return file.read(MAX_PEN_BYTES + 1)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise InputError("damaged", f"{self.member}: {error}") from error


def read_dataset(source: str | Path) -> list[Entry]:
    """Lists a data set's signatures with their labels. No recording is read until its entry is asked for it."""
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
        if not found and (loose := _loose(source)):
            return loose
    elif zipfile.is_zipfile(source):
        found = _svc_members(source)
    elif _is_manifest(source):
        return _from_manifest(source)
    else:
        return [Entry(Labels(source.name, source.parent.name, UNLABELLED), source)]
    if not found:
        raise InputError(
            "no_dataset", f"{source} has no {MANIFEST}, no SVC2004 files such as U1S1.TXT and no recordings"
        )
    return _from_svc(found)


def manifest_row(labels: Labels) -> dict[str, str]:
    named = {name: getattr(labels, name) for name in ("signer", "label", "session", "tenant")}
    return {"path": labels.name, **named, "simulated": str(labels.simulated).lower(), "date": labels.date}


def write_manifest(folder: Path, signatures: list[Labels]) -> None:
    header = [*MANIFEST_COLUMNS, *extra_columns(signatures)]
    rows = (manifest_row(one) | dict(one.extra) for one in signatures)
    write_table(folder / MANIFEST, header, ([row.get(name, "") for name in header] for row in rows))


def extra_columns(signatures: Iterable[Labels]) -> list[str]:
    return sorted({name for labels in signatures for name, _ in labels.extra})


def is_listed_as_simulated(path: Path) -> bool:
    """By the manifest of the data set that a recording lies in, if there is one."""
    path = path.resolve()
    for manifest in (folder / MANIFEST for folder in path.parents):
        with suppress(InputError, OSError):
            if any(entry.labels.simulated and entry.path.resolve() == path for entry in _from_manifest(manifest)):
                return True
    return False


def listed_path(folder: Path, cell: str) -> Path:
    """A path from a manifest or trial list, which may have been typed on Windows."""
    return folder / cell.replace("\\", "/")


def _is_manifest(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(4096)
    if JSON_START.match(head) or XML_START.match(head):  # A pad's export may name its signer too.
        return False
    return "manifest" in path.name.lower() or (b"signer" in head.lower() and b"path" in head.lower())


def _from_manifest(path: Path) -> list[Entry]:
    try:
        table = parse_table(decode_text(path.read_bytes()), ("path", "signer", "label"))
        table.require_regular()
    except InputError as error:
        raise InputError(error.code, f"{path.name}: {error}") from None
    entries = []
    for position, line in enumerate(table.lines):
        row = {name: unguarded(column[position]) for name, column in table.columns.items()}
        if not row["path"] or not row["signer"] or "\0" in row["path"]:
            raise InputError("bad_manifest", f"{path.name}, line {line}: a usable path and a signer must both be given")
        if (label := row["label"].lower()) not in (*LABELS, UNLABELLED):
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
            _day(row.get("date", ""), f"{path.name}, line {line}"),
            tuple(
                sorted((_extra_name(name), cell) for name, cell in row.items() if cell and name not in MANIFEST_COLUMNS)
            ),
        )
        entries.append(Entry(labels, listed_path(path.parent, row["path"])))
    if not entries:
        raise InputError("empty", f"{path.name} lists no signatures")
    return entries


def _extra_name(column: str) -> str:
    return f"manifest_{column}" if column in RESERVED_COLUMNS else column


def _day(cell: str, where: str) -> str:
    """A spreadsheet's own order of day and month is read wherever it leaves no doubt."""
    if not cell:
        return ""
    first, days = re.split(r"[ T]", cell)[0], set()
    for order in DATE_ORDERS:
        with suppress(ValueError):
            days.add(datetime.strptime(first, order).date().isoformat())
    if len(days) != 1:
        doubt = "could have its day or its month first" if days else "cannot be read"
        raise InputError("bad_manifest", f"{where}: the date {cell!r} {doubt}; write it as YYYY-MM-DD")
    return days.pop()


def _is_recording(path: Path) -> bool:
    if path.suffix.lower() not in UNCERTAIN_ENDINGS:
        return path.suffix.lower() in LOOSE_ENDINGS and not path.name.lower().endswith("logfile.csv")
    try:
        return isinstance(read_recording(path), PenTrace)
    except InputError as error:  # A pen file with unusable times is listed, so that it is set aside with the cause.
        return error.code in CLOCK_FAULTS or NO_TIMES in error.message


def _loose(folder: Path) -> list[Entry]:
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if _is_recording(path)
        if not (part := SPLIT_NAME.fullmatch(path.stem)) or int(part["number"]) == 0
    ]
    return [
        Entry(Labels(path.relative_to(folder).as_posix(), path.parent.name, UNLABELLED, position=position), path)
        for position, path in enumerate(paths)
    ]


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
            tasks[folder] = (
                named[-1] if named else _task_of([one for one in found if PurePosixPath(one[0]).parent == folder])
            )
        signer, number = map(int, SVC_NAME.findall(name)[-1])
        numbered.append((tasks[folder], signer, number, name, path, member))
    if twice := [name for (*one, name, _, _), other in pairwise(sorted(numbered)) if tuple(one) == other[:3]]:
        raise InputError("bad_manifest", f"{twice[0]} is also in another folder; list the files in a {MANIFEST}")
    entries = []
    for position, (task, signer, number, name, path, member) in enumerate(sorted(numbered)):
        label, session = ("genuine", "1" if number <= 10 else "2") if number <= 20 else ("skilled", "")
        entries.append(Entry(Labels(name, f"Task{task}-U{signer}", label, session, position=position), path, member))
    return entries


def _task_of(files: list[tuple[str, Path, str]]) -> str:
    for name, path, member in files:
        with suppress(InputError):
            return (
                "2" if "pressure" in getattr(Entry(Labels(name, "", ""), path, member).read(), "channels", ()) else "1"
            )
    return "1"
