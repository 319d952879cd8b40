"""The feature store: Parquet parts with one row for each signature."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.formats.stores.folder import Changed
from mmsign.formats.stores.record_store import DAMAGE, RecordStore
from mmsign.formats.stores.records import RECORD_FIELDS, Record, digest, with_ids

FEATURES_VERSION = 1
OTHER_RECIPES = "_other_recipes"
MATRICES = ("track", "time_velocity")
SCHEMA = pa.schema(
    [
        *RECORD_FIELDS,
        ("recipe", pa.string()),
        ("sensor", pa.string()),
        ("problem", pa.string()),
        *((name, pa.list_(pa.list_(pa.float32()))) for name in MATRICES),
        ("signature", pa.large_binary()),
    ],
    metadata={"mmsign.features.version": str(FEATURES_VERSION)},
)
LISTED = [name for name in SCHEMA.names if name not in (*MATRICES, "signature")]


class FeatureStore(RecordStore):
    kind, version, made_by = "features", FEATURES_VERSION, "mmsign features or mmsign simulate --features"

    def parts(self, *, of_any_recipe: bool = False) -> list[str]:
        names = [*self.folder.files(), *(self.folder.files(OTHER_RECIPES) if of_any_recipe else ())]
        return [name for name in names if name.endswith(".parquet")]

    def move_other_recipes_aside(self, recipe: str) -> None:
        with self.folder.locked() as folder:
            for part in self.parts():
                if not part.startswith(f"part-{recipe}-"):
                    folder.move(part, f"{OTHER_RECIPES}/{part}")

    def write(self, recipe: str, rows: Sequence[dict[str, Any]]) -> None:
        """The part is named by what it holds, so writing it again changes nothing."""
        columns = [
            _matrices([row.get(field.name) for row in rows])
            if field.name in MATRICES
            else pa.array([row.get(field.name) for row in rows], field.type)
            for field in SCHEMA
        ]
        self._put(f"part-{recipe}-{digest([row['id'] for row in rows])}.parquet", pa.table(columns, SCHEMA))

    def rows(self, part: str, columns: Sequence[str] = ()) -> list[dict[str, Any]]:
        """The labels of every row, and these other columns."""
        with self._open(part) as file:
            table = file.read([*LISTED, *columns], use_threads=False)
        rows = table.drop_columns([name for name in MATRICES if name in columns]).to_pylist()
        for name in set(MATRICES) & set(columns):
            for row, value in zip(rows, table[name]):
                row[name] = value.values.flatten().to_numpy().reshape(len(value), -1) if value.is_valid else None
        return rows

    def records(self, part: str) -> list[Record]:
        return [Record.from_row(row) for row in self.rows(part)]

    def remove_doubles(self, parts: dict[str, list[Record]]) -> None:
        """Of a row that several of these parts hold, the first stays. The store must be locked."""
        earlier: set[str] = set()
        for part, records in parts.items():
            ids = {record.id for record in records}
            if doubled := ids & earlier:
                self._remove_from(part, with_ids(doubled))
            earlier |= ids

    def _data_files(self) -> list[str]:
        return self.parts(of_any_recipe=True)

    def _marked(self, name: str) -> list[tuple[Record, set[str]]]:
        return [(record, {record.recording}) for record in self.records(name)]

    def _remove_from(self, name: str, doomed: Callable[[Record], bool]) -> int:
        kept = [not doomed(record) for record in self.records(name)]
        if not any(kept):
            self.folder.delete(name)
        elif not all(kept):
            with self._open(name) as file:
                table = file.read(use_threads=False).filter(kept)
            self._put(name, table, durable=True)
        return kept.count(False)

    def _put(self, part: str, table: pa.Table, *, durable: bool = False) -> None:
        with self.folder.locked() as folder, folder.draft() as draft:
            pq.write_table(
                table, draft, compression="none", use_dictionary=False, write_statistics=False, write_page_checksum=True
            )
            folder.publish(draft, part, durable=durable)

    @contextmanager
    def _open(self, part: str) -> Iterator[pq.ParquetFile]:
        try:
            source = self.folder.open(part)
        except FileNotFoundError:
            raise Changed.of(self.folder.path(part)) from None
        try:
            with source:
                yield pq.ParquetFile(source, pre_buffer=False, page_checksum_verification=True)
        except DAMAGE as error:
            message = f"{part} cannot be read ({error}); delete it and run the command that made it again"
            raise InputError("damaged", message) from error


def _matrices(values: Sequence[NDArray[np.float32] | None]) -> pa.Array:
    present = [value for value in values if value is not None]
    widths = np.concatenate([[0], *(np.full(len(value), value.shape[1]) for value in present)])
    flat = np.concatenate([np.empty(0, np.float32), *(value.ravel() for value in present)], dtype=np.float32)
    lines = pa.ListArray.from_arrays(widths.cumsum().astype(np.int32), flat)
    ends = np.cumsum([0, *(0 if value is None else len(value) for value in values)], dtype=np.int32)
    return pa.ListArray.from_arrays(ends, lines, mask=pa.array([value is None for value in values]))
