"""The front end as a Ray Data operator. A row says where a recording lies and the operator reads it there, so that
no raw bytes pass through Ray's object store."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from mmsign.formats.errors import InputError
from mmsign.formats.radar.capture import Capture
from mmsign.formats.recording import Recording, read_recording
from mmsign.formats.stores.archive import LOCATORS, Archive, Archived, ShardReader, catalog_table
from mmsign.formats.stores.feature_store import feature_columns
from mmsign.formats.stores.folder import Changed, Folder
from mmsign.formats.stores.records import Selection
from mmsign.operators.device import resolve_device, why_no_gpu
from mmsign.operators.features import Recipe
from mmsign.operators.radar.front_end import extract_each
from mmsign.operators.radar.outputs import RadarFeatures
from mmsign.pipelines.feature_rows import Row, feature_cells
from mmsign.pipelines.runtime.cluster import keep_ray_running, use_gpus
from mmsign.pipelines.runtime.jobs import actor_pool, batched

if TYPE_CHECKING:
    from ray.data import Dataset

BLOCK_BYTES, BLOCK_ROWS = 512 << 20, 1000
"""A block names recordings of one shard, up to so many or so large."""
GPU_BATCH_ROWS = 8


def read_archive(archive: str | Path, selection: Selection = Selection()) -> "Dataset":
    """One small row for each recording: its labels, and where its bytes lie. Unless Ray is running, it starts."""
    opened = Archive(archive)
    held, damaged = opened.catalog()
    if damaged:
        raise InputError(damaged[0].code, damaged[0].reason)
    if not (chosen := [item for item in held if selection.admits(item.record.labels)]):
        raise InputError("empty", f"{opened.folder.root} holds no such recordings")
    keep_ray_running()
    import ray.data

    return ray.data.from_blocks(catalog_blocks(opened, chosen))


def catalog_blocks(archive: Archive, items: Sequence[Archived]) -> list[pa.Table]:
    extras = sorted({name for item in items for name, _ in item.record.labels.extra})
    return [
        catalog_table(archive.location, block, extras)
        for _, of_shard in groupby(items, lambda item: item.shard)
        for block in batched(list(of_shard), lambda item: max(item.size / BLOCK_BYTES, 1 / BLOCK_ROWS))
    ]


def extract_features(recordings: "Dataset", recipe: Recipe | None = None, *, device: str = "auto") -> "Dataset":
    """Maps `ExtractFeatures` over a Dataset, on a pool of actors that fits the cluster's CPUs or GPUs."""
    keep_ray_running()
    gpu = use_gpus(device, why_no_gpu)
    return recordings.map_batches(
        ExtractFeatures,
        fn_constructor_args=(recipe, "cuda" if gpu else "cpu"),
        batch_format="pyarrow",
        batch_size=GPU_BATCH_ROWS if gpu else None,
        **actor_pool(None, gpu=gpu),
    )


class ExtractFeatures:
    """For `map_batches`, with batch_format="pyarrow". A row is one of `read_archive`, or has the `path` of a file.

    Each row keeps its other columns and gains those of a feature store. It also gains an `error`, which is null unless
    the recording could not be read. A row that has been erased from its archive is dropped.
    """

    def __init__(self, recipe: Recipe | None = None, device: str = "auto") -> None:
        self._recipe, self._device = recipe or Recipe(), resolve_device(device)

    def __call__(self, batch: pa.Table) -> pa.Table:
        cells: Sequence[Row | None]
        if set(LOCATORS) <= set(batch.column_names):
            cells, batch = self._from_archive(batch), batch.drop_columns(list(LOCATORS))
        elif "path" in batch.column_names:
            cells = self._cells(read_recording, batch["path"].to_pylist())
        else:
            raise InputError("bad_table", "the front end takes rows of read_archive, or rows with a `path`")
        batch, rows = batch.filter(pa.array([one is not None for one in cells], pa.bool_())), list(filter(None, cells))
        errors = (pa.field("error", pa.string()), pa.array([row.get("error") for row in rows], pa.string()))
        for field, column in (*feature_columns(rows, self._recipe.operator_versions), errors):
            if field.name in batch.column_names:
                raise InputError("bad_table", f"the rows already have a column {field.name}, which the front end adds")
            batch = batch.append_column(field, column)
        return batch

    def _from_archive(self, batch: pa.Table) -> list[Row | None]:
        cells: list[Row | None] = []
        for (location, _), rows in groupby(batch.to_pylist(), lambda row: (row["archive"], row["shard"])):
            cells += self._from_shard(Folder.at(location), [Archived.from_row(row) for row in rows])
        return cells

    def _from_shard(self, archive: Folder, items: list[Archived]) -> list[Row | None]:
        while True:  # An erasure or a correction may rewrite the shard at any time.
            with suppress(Changed):
                try:
                    reader = ShardReader(archive, items[0].shard)
                    held = reader.still_held(items)
                except FileNotFoundError:
                    return [None] * len(items)
                except InputError as error:
                    return [_error_cells(error)] * len(items)
                cells = iter(self._cells(reader.recording, [item for item in held if item]))
                return [next(cells) if item else None for item in held]

    def _cells(self, read: Callable[[Any], Recording], places: Sequence[Any]) -> list[Row]:
        """Captures go through the front end as one stream, so that a GPU takes several at once."""
        cells: dict[int, Row] = {}
        under_way: deque[int] = deque()

        def captures() -> Iterator[Capture]:
            for number, place in enumerate(places):
                try:
                    recording = read(place)
                except InputError as error:
                    cells[number] = _error_cells(error)
                    continue
                if isinstance(recording, Capture):
                    under_way.append(number)
                    yield recording
                else:
                    cells[number] = self._derived(recording)

        for found in extract_each(captures(), self._device, self._recipe.front_end):
            cells[under_way.popleft()] = _error_cells(found) if isinstance(found, InputError) else self._derived(found)
        return [cells[number] for number in range(len(places))]

    def _derived(self, recording: Recording | RadarFeatures) -> Row:
        try:
            return feature_cells(recording, self._recipe)
        except InputError as error:
            return _error_cells(error)


def _error_cells(error: InputError) -> Row:
    return {"error": f"{error.code}: {error}"}
