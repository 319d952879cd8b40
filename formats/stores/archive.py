"""The archive: Parquet shards of recordings, exactly as they were made.

A capture is one row for each few frames, each in its own row group. A pen file is one row, and shares its group.
"""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_hexdigest

from mmsign.formats.errors import InputError
from mmsign.formats.radar.capture import Capture, Frames
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.recording import Recording, parse_recording
from mmsign.formats.stores.dataset import Labels, extra_columns
from mmsign.formats.stores.direct import read_at
from mmsign.formats.stores.folder import Changed, Folder, LocalFolder
from mmsign.formats.stores.record_store import DAMAGE, RecordStore
from mmsign.formats.stores.records import RECORD_FIELDS, Record, SetAside, digest, text_fields, with_ids

ARCHIVE_VERSION = 1
CHUNK_BYTES = 8 << 20
CHUNKS_AHEAD = 3
CATALOG_KEY = b"mmsign"
SCHEMA = pa.schema(
    [
        *RECORD_FIELDS,
        ("settings", pa.string()),
        ("chunk", pa.int32()),
        ("checksum", pa.string()),
        pa.field("data", pa.large_binary(), nullable=False),
    ]
)
DATA_COLUMN = SCHEMA.get_field_index("data")
CHUNK_FIELDS = [("group", pa.int64()), ("row", pa.int64()), ("size", pa.int64()), ("checksum", pa.string())]
LOCATORS = {
    "archive": pa.string(),
    "shard": pa.string(),
    "shard_rows": pa.int64(),
    "member": pa.string(),
    "settings": pa.string(),
    "chunks": pa.list_(pa.struct(CHUNK_FIELDS)),
}
"""The columns of a catalog's table that say where a recording lies, and how it is read."""


@dataclass(frozen=True)
class Archived:
    record: Record
    stamp: str
    """Of the source file's place, size and time, so that ingesting again need not read it."""
    settings: str
    """A capture's RadarProfile as JSON. Empty for a file that is kept whole."""
    chunks: tuple[tuple[int, int, int, str], ...]
    """Row group, row within it, size and checksum."""
    shard: str
    shard_rows: int
    """A shard is only ever rewritten to lose rows, so this tells whether `chunks` still lie where they did."""

    @property
    def size(self) -> int:
        return sum(chunk[2] for chunk in self.chunks)

    @property
    def samples(self) -> str:
        return samples_digest(chunk[3] for chunk in self.chunks)

    @staticmethod
    def from_row(row: dict[str, Any]) -> "Archived":
        """Enough to read a row of `catalog_table`, whose labels a user's pipeline may have changed or dropped."""
        chunks = tuple(tuple(chunk.values()) for chunk in row["chunks"])
        return Archived(
            Record("", Labels(row["member"], "", "")), "", row["settings"], chunks, row["shard"], row["shard_rows"]
        )


def catalog_table(location: str, items: Sequence[Archived], extras: Sequence[str]) -> pa.Table:
    """The labels and LOCATORS of some of an archive's recordings."""
    rows = [item.record.row() | vars(item) | {"archive": location, "member": item.record.labels.name} for item in items]
    return pa.Table.from_pylist(rows, pa.schema([*RECORD_FIELDS, *text_fields(extras), *LOCATORS.items()]))


def samples_digest(checksums: Iterable[str]) -> str:
    """Knows a recording again under any name or labels."""
    return digest(*checksums)


class Archive(RecordStore):
    kind, version, made_by = "archive", ARCHIVE_VERSION, "mmsign ingest"

    def catalog(self) -> tuple[list[Archived], list[SetAside]]:
        """Every recording once, from the shards' footers alone; and the shards that cannot be read."""
        copies, damaged = self.copies()
        return list({item.record.id: item for item in copies}.values()), damaged

    def copies(self) -> tuple[list[Archived], list[SetAside]]:
        """As `catalog`, with a recording as often as it is held."""
        with ThreadPoolExecutor(1 if isinstance(self.folder, LocalFolder) else 16) as pool:
            shards = list(pool.map(self._listed, self._data_files()))
        copies = [item for items in shards if isinstance(items, list) for item in items]
        return copies, [items for items in shards if isinstance(items, SetAside)]

    def _listed(self, shard: str) -> list[Archived] | SetAside:
        try:
            return ShardReader(self.folder, shard).catalog()
        except FileNotFoundError:  # It was erased since the folder was listed.
            return []
        except Changed:
            return self._listed(shard)
        except InputError as error:
            return SetAside(shard, error.code, error.message)

    @contextmanager
    def new_shard(self, compress: bool, extras: Sequence[str], name: str = "") -> Iterator["ShardWriter"]:
        """`extras` are the columns that its recordings' manifests add."""
        with self.folder.locked() as folder, folder.draft() as draft:
            with pq.ParquetWriter(
                draft,
                pa.schema([*SCHEMA, *text_fields(extras)]),
                compression="zstd" if compress else "none",
                use_dictionary=["settings"],
                write_statistics=["tenant", "signer", "date"],
            ) as file:
                writer = ShardWriter(file)
                yield writer
                writer.finish()
            if writer.catalog:
                ids = [row["id"] for row in writer.catalog]
                folder.publish(draft, name or f"shard-{digest(ids)}.parquet")
            elif name:
                folder.delete(name)

    def remove_doubles(self, copies: Sequence[Archived]) -> None:
        """Of a recording that several shards hold, one sound copy stays. The archive must be locked."""
        by_id, spare = defaultdict(list), defaultdict(set)
        for item in copies:
            by_id[item.record.id].append(item)
        reader_of = lru_cache(4)(partial(ShardReader, self.folder))
        for held in (held for held in by_id.values() if len(held) > 1):
            if kept := next((item for item in reversed(held) if reader_of(item.shard).is_sound(item)), None):
                for shard in {item.shard for item in held} - {kept.shard}:
                    spare[shard].add(kept.record.id)
        for shard, ids in spare.items():
            self._remove_from(shard, with_ids(ids))

    def _data_files(self) -> list[str]:
        return [name for name in self.folder.files() if name.endswith(".parquet") and name[0] not in "_."]

    def _marked(self, name: str) -> list[tuple[Record, set[str]]]:
        return [
            (item.record, {item.record.recording, item.samples}) for item in ShardReader(self.folder, name).catalog()
        ]

    def _remove_from(self, name: str, doomed: Callable[[Record], bool]) -> int:
        items = (reader := ShardReader(self.folder, name)).catalog()
        if len(kept := [item for item in items if not doomed(item.record)]) < len(items):
            with self.new_shard(
                reader.is_compressed, extra_columns(item.record.labels for item in kept), name
            ) as writer:
                for item in kept:
                    # Damage is carried over with its checksum, so it neither passes for sound nor stops an erasure.
                    chunks = ((reader.chunk(*chunk[:3]), chunk[3]) for chunk in item.chunks)
                    writer.add(item.record, item.stamp, item.settings, chunks)
        return len(items) - len(kept)


def capture_chunks(capture: Capture) -> Iterator[Frames]:
    return capture.blocks(max(CHUNK_BYTES // capture.profile.frame_bytes, 1))


class ShardWriter:
    def __init__(self, file: pq.ParquetWriter) -> None:
        self._file = file
        self.catalog: list[dict[str, Any]] = []
        self._rows: list[dict[str, Any]] = []
        self._group = self._waiting_bytes = 0

    def add(self, record: Record, stamp: str, settings: str, chunks: Iterable[tuple[Any, str]]) -> None:
        """Each chunk is a buffer and its checksum."""
        places, row = [], record.row()
        for number, (data, checksum) in enumerate(chunks):
            if settings or self._waiting_bytes > CHUNK_BYTES:
                self._flush()
            buffer = pa.py_buffer(data)
            places.append((self._group, len(self._rows), buffer.size, checksum))
            self._rows.append(row | {"settings": settings, "chunk": number, "checksum": checksum, "data": buffer})
            self._waiting_bytes += CHUNK_BYTES + 1 if settings else buffer.size
        self.catalog.append(row | {"stamp": stamp, "settings": settings, "chunks": places})

    def finish(self) -> None:
        self._flush()
        listed = json.dumps(self.catalog)
        about = {"version": ARCHIVE_VERSION, "checksum": digest(listed), "catalog": listed}
        self._file.add_key_value_metadata({CATALOG_KEY: json.dumps(about)})

    def _flush(self) -> None:
        if not self._rows:
            return
        buffers = [row.pop("data") for row in self._rows]
        offsets = pa.py_buffer(np.cumsum([0, *map(len, buffers)], dtype=np.int64))
        joined = buffers[0] if len(buffers) == 1 else pa.py_buffer(b"".join(buffers))
        data = pa.Array.from_buffers(pa.large_binary(), len(buffers), [None, offsets, joined])
        labels = pa.Table.from_pylist(self._rows, self._file.schema.remove(DATA_COLUMN))
        self._file.write_table(labels.add_column(DATA_COLUMN, SCHEMA.field("data"), data))
        self._rows, self._group, self._waiting_bytes = [], self._group + 1, 0


class ShardReader:
    def __init__(self, folder: Folder, shard: str) -> None:
        self._shard = shard
        self._decoded: tuple[int, Any] = (-1, None)
        self._source = folder.open(shard)
        with self._reading():
            self._file = pq.ParquetFile(self._source, pre_buffer=False)
            self.is_compressed = self._file.metadata.row_group(0).column(DATA_COLUMN).compression != "UNCOMPRESSED"

    def catalog(self) -> list[Archived]:
        with self._reading():
            about = json.loads(self._file.metadata.metadata[CATALOG_KEY])
            if about["version"] != ARCHIVE_VERSION:
                raise InputError("newer_format", f"{self._shard} has format {about['version']}; upgrade mmsign")
            if about["checksum"] != digest(about["catalog"]):
                raise ValueError("its catalog fails its checksum")
            shard = self._shard, self._file.metadata.num_rows
            return [
                Archived(Record.from_row(row), row["stamp"], row["settings"], tuple(map(tuple, row["chunks"])), *shard)
                for row in json.loads(about["catalog"])
            ]

    def still_held(self, items: list[Archived]) -> Sequence[Archived | None]:
        """Each item of an earlier catalog as it lies now, or None if an erasure or a correction has removed it."""
        if all(item.shard_rows == self._file.metadata.num_rows for item in items):
            return items
        now = {(item.record.labels.name, item.samples): item for item in self.catalog()}
        return [now.get((item.record.labels.name, item.samples)) for item in items]

    def is_sound(self, item: Archived) -> bool:
        try:
            return all(self._checked_chunk(place).size == place[2] for place in item.chunks)
        except InputError:
            return False

    def recording(self, item: Archived) -> Recording:
        if not item.settings:
            return parse_recording(item.record.labels.name, next(self.checked(item)).to_pybytes())
        profile = RadarProfile.from_dict(json.loads(item.settings))

        def blocks(count: int) -> Iterator[Frames]:
            for chunk in self.checked(item):
                yield from Capture.from_words(profile, np.frombuffer(chunk, "<i2")).blocks(count)

        return Capture(profile, item.size // profile.frame_bytes, blocks)

    def checked(self, item: Archived) -> Iterator[pa.Buffer]:
        """A capture's later chunks are fetched and checked while the earlier ones are worked on."""
        if len(item.chunks) == 1:
            yield self._checked_chunk(item.chunks[0])
            return
        with ThreadPoolExecutor(1) as ahead:
            coming: deque[Future[pa.Buffer]] = deque()
            for place in item.chunks:
                coming.append(ahead.submit(self._checked_chunk, place))
                if len(coming) > CHUNKS_AHEAD:
                    yield coming.popleft().result()
            while coming:
                yield coming.popleft().result()

    def _checked_chunk(self, place: tuple[int, int, int, str]) -> pa.Buffer:
        if xxh3_64_hexdigest(chunk := self.chunk(*place[:3])) != place[3]:
            remedy = "move that shard away, and ingest its sources again"
            raise InputError("damaged", f"its bytes in {self._shard} fail their checksum; {remedy}")
        return chunk

    def chunk(self, group: int, row: int, size: int) -> pa.Buffer:
        with self._reading():
            rows = self._file.metadata.row_group(group)
            if rows.num_rows == 1 and not self.is_compressed:
                # A lone plain value ends its column, so it is taken where it lies. Decoding it would copy it twice.
                column = rows.column(DATA_COLUMN)
                return read_at(self._source, column.data_page_offset + column.total_compressed_size - size, size)
            if self._decoded[0] != group:
                table = self._file.read_row_group(group, ["data"], use_threads=False)
                self._decoded = (
                    group,
                    table["data"].combine_chunks() if table["data"].num_chunks > 1 else table["data"].chunk(0),
                )
            _, offsets, values = self._decoded[1].buffers()
            return values.slice(int(np.frombuffer(offsets, np.int64)[row]), size)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except DAMAGE as error:
            remedy = "move it away, and ingest its sources again"
            raise InputError("damaged", f"{self._shard} cannot be read ({error}); {remedy}") from error
