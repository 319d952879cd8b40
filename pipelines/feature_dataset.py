"""A feature store as a Ray Dataset."""

from collections.abc import Sequence
from functools import partial, reduce
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import pyarrow as pa

from mmsign.formats.errors import InputError
from mmsign.formats.stores.columns import to_rows
from mmsign.formats.stores.feature_store import FeatureStore, doubled_ids, feature_table
from mmsign.operators.features import Recipe
from mmsign.pipelines.feature_rows import derived_again, is_up_to_date
from mmsign.pipelines.runtime.cluster import arrow_location, keep_ray_running

if TYPE_CHECKING:
    from ray.data import Dataset


def read_features(store: str | Path, recipe: Recipe | None = None, *, signature: bool = False) -> "Dataset":
    """A lazy Dataset with one row a signature: its labels, `sensor`, `track`, `time_velocity` and any other columns.

    A row that cannot be judged has a `problem`, and no track. What the store lacks of the `recipe` is derived on the
    way. The kept `signature`, which is most of the bytes, is read only if asked for. Unless Ray is running, it starts.
    """
    opened, recipe = FeatureStore(store), recipe or Recipe()
    if not (parts := opened.parts(of_any_recipe=True)):
        raise InputError("empty", f"{opened.folder.root} holds no signatures")
    keep_ray_running()
    spare, datasets = _spare_rows(opened, parts), []
    is_ready = {part: is_up_to_date(opened, part, recipe) for part in parts}
    if ready := [part for part in parts if is_ready[part]]:
        datasets.append(_read_parts(opened, ready, spare, signature=signature))
    if outdated := [part for part in parts if not is_ready[part]]:
        kept = _read_parts(opened, outdated, spare, signature=True)
        datasets.append(kept.map_batches(partial(_derived, recipe, signature), batch_size=None, batch_format="pyarrow"))
    return reduce(lambda first, second: first.union(second), datasets)


def _spare_rows(store: FeatureStore, parts: Sequence[str]) -> dict[str, set[str]]:
    """By file name, the ids that an earlier part has too, such as under today's recipe."""
    doubled = doubled_ids({part: store.ids(part) for part in parts})
    return {PurePosixPath(part).name: ids for part, ids in doubled.items()}


def _read_parts(store: FeatureStore, parts: Sequence[str], spare: dict[str, set[str]], *, signature: bool) -> "Dataset":
    import ray.data

    system, root = arrow_location(store.location)
    # Parts differ in the columns that manifests and operators added.
    schema = pa.unify_schemas([store.schema(part).remove_metadata() for part in parts])
    columns = [name for name in schema.names if signature or name != "signature"]
    paths = [f"{root}/{part}" for part in parts]
    rows = ray.data.read_parquet(paths, filesystem=system, schema=schema, partitioning=None, include_paths=bool(spare))
    if not spare:
        return rows.select_columns(columns)
    return rows.select_columns([*columns, "path"]).map_batches(
        partial(_without, spare), batch_size=None, batch_format="pyarrow"
    )


def _without(spare: dict[str, set[str]], batch: pa.Table) -> pa.Table:
    places = zip(batch["path"].to_pylist(), batch["id"].to_pylist())
    kept = [one not in spare.get(PurePosixPath(path).name, ()) for path, one in places]
    return batch.filter(pa.array(kept, pa.bool_())).drop_columns("path")


def _derived(recipe: Recipe, signature: bool, batch: pa.Table) -> pa.Table:
    table = feature_table([derived_again(row, recipe) for row in to_rows(batch)], recipe.operator_versions)
    return table if signature else table.drop_columns("signature")
