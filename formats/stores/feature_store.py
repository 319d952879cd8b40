"""The feature store: Parquet parts with one row for each signature."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mmsign.formats.errors import InputError
from mmsign.formats.stores.columns import nested_type, to_column, to_rows
from mmsign.formats.stores.dataset import extra_columns
from mmsign.formats.stores.folder import Changed
from mmsign.formats.stores.record_store import DAMAGE, RecordStore
from mmsign.formats.stores.records import RECORD_FIELDS, Record, digest, text_fields, with_ids

FEATURES_VERSION = 1
OTHER_RECIPES = "_other_recipes"
MATRICES = ("track", "time_velocity")
FEATURE_FIELDS = [
    *text_fields(("recipe", "sensor", "problem")),
    *(pa.field(name, nested_type(2)) for name in MATRICES),
    pa.field("signature", pa.large_binary()),
]
SMALL_TYPES = (pa.string(), pa.int64(), pa.bool_())
OPERATOR_VERSION = b"mmsign.operator.version"
FRONT_END = "_front_end.json"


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

    def write(self, recipe: str, table: pa.Table) -> None:
        """The part is named by what it holds, so writing it again changes nothing."""
        if len(table):
            self._put(f"part-{recipe}-{digest(table['id'].to_pylist())}.parquet", table)

    def replace(self, part: str, table: pa.Table) -> None:
        self._put(part, table, durable=True)

    def read(self, part: str, columns: Sequence[str] | None = None) -> pa.Table:
        with self._open(part) as file:
            return file.read(columns, use_threads=False)

    def schema(self, part: str) -> pa.Schema:
        with self._open(part) as file:
            return file.schema_arrow

    def ids(self, part: str) -> set[str]:
        return set(self.read(part, ["id"])["id"].to_pylist())

    def rows(self, part: str, columns: Sequence[str] = (), ids: Collection[str] | None = None) -> list[dict[str, Any]]:
        """The labels and these other columns, of every row or of those with these ids."""
        with self._open(part) as file:
            small = [field.name for field in file.schema_arrow if field.type in SMALL_TYPES]
            table = file.read([*small, *columns], use_threads=False)
        if ids is not None:  # A copy, or one row's arrays would keep the whole part in memory.
            table = table.filter([one in ids for one in table["id"].to_pylist()])
        return to_rows(table)

    def operator_versions(self, part: str) -> dict[str, int]:
        """Of the operators whose columns a part has."""
        marked = (field for field in self.schema(part) if OPERATOR_VERSION in (field.metadata or ()))
        return {field.name: int(field.metadata[OPERATOR_VERSION]) for field in marked}

    def front_end(self) -> dict[str, Any]:
        """The settings that its captures were gated with. Empty for the usual ones."""
        try:
            listed = json.loads(self.folder.read(FRONT_END) or '{"version": 1, "settings": {}}')
            if listed["version"] != 1:
                raise InputError("newer_format", f"{self.folder.path(FRONT_END)} has a newer format; upgrade mmsign")
            return listed["settings"]
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError("damaged", f"{self.folder.path(FRONT_END)} cannot be read") from error

    def set_front_end(self, settings: dict[str, Any]) -> None:
        self.folder.write(FRONT_END, json.dumps({"version": 1, "settings": settings}).encode())

    def records(self, part: str) -> list[Record]:
        return [Record.from_row(row) for row in self.rows(part)]

    def remove_doubles(self, parts: dict[str, list[Record]]) -> None:
        """Of a row that several of these parts hold, the first stays. The store must be locked."""
        for part, ids in doubled_ids({part: {one.id for one in records} for part, records in parts.items()}).items():
            self._remove_from(part, with_ids(ids))

    def _data_files(self) -> list[str]:
        return self.parts(of_any_recipe=True)

    def _marked(self, name: str) -> list[tuple[Record, set[str]]]:
        return [(record, {record.recording}) for record in self.records(name)]

    def _remove_from(self, name: str, doomed: Callable[[Record], bool]) -> int:
        kept = [not doomed(record) for record in self.records(name)]
        if not any(kept):
            self.folder.delete(name)
        elif not all(kept):
            self.replace(name, self.read(name).filter(kept))
        return kept.count(False)

    def _put(self, part: str, table: pa.Table, *, durable: bool = False) -> None:
        table = table.replace_schema_metadata({"mmsign.features.version": str(FEATURES_VERSION)})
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


def doubled_ids(parts: Mapping[str, set[str]]) -> dict[str, set[str]]:
    """From each part's ids, those that an earlier part has too. Parts with none are left out."""
    earlier: set[str] = set()
    doubled = {}
    for part, ids in parts.items():
        if again := ids & earlier:
            doubled[part] = again
        earlier |= ids
    return doubled


def feature_columns(
    rows: Sequence[dict[str, Any]], operators: Mapping[str, int]
) -> Iterator[tuple[pa.Field, pa.Array]]:
    """The columns that follow the labels, and last one for each of these operators and versions."""
    for field in FEATURE_FIELDS:
        values = [row.get(field.name) for row in rows]
        yield field, to_column(values, 2) if field.name in MATRICES else pa.array(values, field.type)
    for name, version in operators.items():
        values = [row.get(name) for row in rows]
        if len(axes := sorted({value.ndim for value in values if value is not None})) > 1:
            raise InputError("bad_plugin", f"{name} has {axes[0]} axes for one signature, and {axes[1]} for another")
        column = to_column(values, axes[0]) if axes else pa.nulls(len(rows))
        yield pa.field(name, column.type, metadata={OPERATOR_VERSION: str(version)}), column


def feature_table(rows: Sequence[dict[str, Any]], operators: Mapping[str, int]) -> pa.Table:
    """Rows that have their labels and their features."""
    extras = extra_columns(Record.from_row(row).labels for row in rows)
    table = pa.Table.from_pylist(rows, pa.schema([*RECORD_FIELDS, *text_fields(extras)]))
    for field, column in feature_columns(rows, operators):
        table = table.append_column(field, column)
    return table
