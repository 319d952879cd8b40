"""What the archive and the feature store share: a format marker, one writer at a time, and erasure."""

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, fields
from pathlib import Path
from typing import ClassVar, Self

import pyarrow as pa

from mmsign.formats.errors import InputError
from mmsign.formats.stores.dataset import Labels
from mmsign.formats.stores.folder import Folder
from mmsign.formats.stores.records import Record, SetAside
from mmsign.formats.tables import decode_text, parse_table, table_text, unguarded

DAMAGE = (pa.ArrowException, OSError, ValueError, KeyError, TypeError, IndexError)
"""What parsing a damaged file may raise. A failure of the storage is an `Unavailable`, which is none of these."""
SET_ASIDE = "_set_aside.csv"
SET_ASIDE_COLUMNS = [field.name for field in fields(SetAside)]
ERASED, ERASED_VERSION = "_erased.json", 1


class RecordStore(ABC):
    kind: ClassVar[str]
    version: ClassVar[int]
    made_by: ClassVar[str]

    def __init__(self, location: str | Path, *, create: bool = False) -> None:
        self.folder = folder = Folder.at(location)
        self.location = str(location) if "://" in str(location) else folder.root
        """Opens it from any working folder. A URL may hold credentials, so messages name `folder.root`."""
        marker = f"_{self.kind}.json"
        if create and folder.read(marker) is None:
            # Another run may have made the marker, and then a first file, since the marker was looked for.
            if any(name.endswith(".parquet") for name in folder.files()) and folder.read(marker) is None:
                raise InputError("wrong_folder", f"{folder.root} holds other Parquet files; choose an empty folder")
            folder.write(marker, json.dumps({"version": self.version}).encode())
        try:
            found = json.loads(folder.read(marker) or "")["version"]
        except (ValueError, KeyError, TypeError):
            message = f"{folder.root} holds no {self.kind}; make that with {self.made_by}"
            raise InputError("wrong_folder", message) from None
        if found != self.version:
            raise InputError("newer_format", f"{folder.root} has format {found}; upgrade mmsign to read it")

    @contextmanager
    def locked(self) -> Iterator[Self]:
        """For a run that decides what to write by what is there. Other writers wait until it ends."""
        with self.folder.locked() as folder:
            own = copy.copy(self)
            own.folder = folder
            yield own

    @abstractmethod
    def _data_files(self) -> list[str]: ...

    @abstractmethod
    def _marked(self, name: str) -> list[tuple[Record, set[str]]]:
        """One file's records, each with the digests by which it would be known again."""

    @abstractmethod
    def _remove_from(self, name: str, doomed: Callable[[Record], bool]) -> int: ...

    def remove(self, doomed: Callable[[Record], bool]) -> int:
        """Rewrites each file that holds such a record, without it. Returns how many went."""
        with self.locked() as store:
            return store._remove(store._data_files(), doomed, [])

    def _remove(self, names: Sequence[str], doomed: Callable[[Record], bool], damage: list[str]) -> int:
        removed = 0
        for name in names:
            try:
                removed += self._remove_from(name, doomed)
            except InputError as error:
                damage.append(error.message)
        if damage:
            raise InputError("damaged", f"all other files are done, but {'; '.join(damage)}")
        return removed

    def erase(self, doomed: Callable[[Labels], bool]) -> int:
        """Removes these signatures for good: they are not taken in again from wherever they came."""
        with self.locked() as store:
            faults = store._set_aside()
            own_faults = {one for one in faults if doomed(Labels(one.name, one.signer, "", tenant=one.tenant))}
            marks = {fault.origin for fault in own_faults if fault.origin}
            holders, damage = [], []
            for name in store._data_files():
                try:
                    found = [own for record, own in store._marked(name) if doomed(record.labels)]
                except InputError as error:
                    damage.append(error.message)
                    continue
                if found:
                    holders.append(name)
                    marks.update(*found)
            if marks:  # Listed first, so that an interruption cannot lose them.
                listed = {"version": ERASED_VERSION, "digests": sorted(marks | store.erased())}
                store.folder.write(ERASED, json.dumps(listed).encode())
            store.list_set_aside([fault for fault in faults if fault not in own_faults])
            return store._remove(holders, lambda record: doomed(record.labels), damage)

    def erased(self) -> frozenset[str]:
        """Digests of the erased recordings. They hold no name, and a signer's new recordings have others."""
        if (data := self.folder.read(ERASED)) is None:
            return frozenset()
        try:
            if (listed := json.loads(data))["version"] != ERASED_VERSION:
                raise InputError("newer_format", f"{self.folder.path(ERASED)} has a newer format; upgrade mmsign")
            return frozenset(listed["digests"])
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
            message = f"{self.folder.path(ERASED)} cannot be read; without it, erased recordings could come back"
            raise InputError("damaged", message) from error

    def list_set_aside(self, faults: Sequence[SetAside]) -> None:
        """What the last run set aside. The next run tries each of them again."""
        with self.folder.locked() as folder:
            if faults:
                folder.write(SET_ASIDE, table_text(SET_ASIDE_COLUMNS, map(astuple, faults)).encode())
            else:
                folder.delete(SET_ASIDE)

    def _set_aside(self) -> list[SetAside]:
        """Empty for a list that does not say whose each line is: it could name anyone, so an erasure drops it."""
        try:
            table = parse_table(decode_text(self.folder.read(SET_ASIDE) or b""), SET_ASIDE_COLUMNS)
        except InputError:
            return []
        return [SetAside(*map(unguarded, row)) for row in zip(*(table.columns[name] for name in SET_ASIDE_COLUMNS))]
