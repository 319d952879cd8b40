"""Turns an archive into a feature store, with the front end's Ray Data operator. Each actor writes its own parts.

A small archive goes through the same operator without Ray.
"""

import time
import traceback
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from mmsign.formats.errors import InputError, MmsignError, Unavailable
from mmsign.formats.stores.archive import Archive, Archived
from mmsign.formats.stores.columns import to_rows
from mmsign.formats.stores.feature_store import FeatureStore, feature_columns
from mmsign.formats.stores.records import Record, Selection, SetAside, with_ids
from mmsign.operators.device import resolve_device, why_no_gpu
from mmsign.operators.features import RECIPE, FeatureOperator, Recipe
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.pipelines.feature_rows import derived_again, is_up_to_date
from mmsign.pipelines.front_end import ExtractFeatures, catalog_blocks
from mmsign.pipelines.ingest import relabelled
from mmsign.pipelines.outcome import Outcome
from mmsign.pipelines.runtime.cluster import is_local, is_ray_running, quiet_ray_data, ray_running, use_gpus
from mmsign.pipelines.runtime.jobs import actor_pool, run_jobs
from mmsign.pipelines.runtime.local_jobs import each_on_cores
from mmsign.pipelines.runtime.progress import ProgressCallback, silent

REPORT = pa.schema([(name, pa.string()) for name in ("id", "result", "code", "message")])
"""What an actor tells of each recording: it is done, poor, erased or set aside. Or else why the run cannot go on."""
STOPS: dict[str, type[MmsignError]] = {"refused": InputError, "unavailable": Unavailable}
ROWS_WORTH_RAY, BYTES_WORTH_RAY = 50_000, 1 << 30
"""With less, most of the wait would be Ray's start."""
OnReport = Callable[[pa.Table], None]
Run = Callable[[list[pa.Table], OnReport], None]
"""Does the jobs of some blocks of a catalog, and hands on each report."""


def build_features(
    archive_location: str | Path,
    location: str | Path,
    *,
    device: str = "auto",
    selection: Selection = Selection(),
    operators: Iterable[FeatureOperator] = (),
    front_end: FrontEndSettings | None = None,
    address: str | None = None,
    progress: ProgressCallback = silent,
) -> Outcome:
    """Derives what the store lacks, and gives every row the `operators`' columns. A store has one `front_end`."""
    archive, recipe = Archive(archive_location), Recipe(operators=tuple(operators))
    if device != "auto" and is_local(address):
        resolve_device(device)  # A missing GPU is reported before anything is written.
    with FeatureStore(location, create=True).locked() as store:
        recipe = replace(recipe, front_end=settled_front_end(store, front_end))
        # Read under the store's lock, so that an erasure of both either is in this catalog or comes after this run.
        held, damaged = archive.catalog()
        erased = store.erased() | archive.erased()
        lacking = missing(store, (item.record for item in held), erased)
        chosen = [item for item in held if selection.admits(item.record.labels)]
        waiting = {item.record.id: item for item in chosen if item.record.id in lacking}
        left_out = sum(item.record.recording in erased for item in chosen)
        outcome = Outcome(already=len(chosen) - len(waiting) - left_out, erased=left_out, set_aside=damaged)
        incomplete = [part for part in store.parts() if not is_up_to_date(store, part, recipe)]
        if _is_small(waiting.values(), device) and is_local(address) and not (recipe.operators or is_ray_running()):
            _extract(archive, store, partial(_run_here, store, recipe), waiting, outcome, progress)
        elif waiting or incomplete:
            with ray_running(address):
                adding = partial(_add_operators, store, recipe)
                outcome.extended = sum(run_jobs(adding, incomplete, "adding columns", progress))
                if waiting:
                    on_ray = partial(_run_on_ray, store, recipe, use_gpus(device, why_no_gpu))
                    _extract(archive, store, on_ray, waiting, outcome, progress)
        store.list_set_aside(outcome.set_aside)
    return outcome


def _is_small(items: Collection[Archived], device: str) -> bool:
    """And with no captures for a GPU."""
    if len(items) >= ROWS_WORTH_RAY or sum(item.size for item in items) >= BYTES_WORTH_RAY:
        return False
    return not any(item.settings for item in items) or resolve_device(device) == "cpu"


def settled_front_end(store: FeatureStore, asked: FrontEndSettings | None) -> FrontEndSettings:
    """Captures that were gated in two ways must never mix, and a kept signature cannot be gated again."""
    held = FrontEndSettings(**store.front_end())
    if asked is None or asked == held:
        return held
    if store.parts(of_any_recipe=True):
        raise InputError("wrong_folder", f"{store.folder.root} was made with {held}; choose a new folder for others")
    store.set_front_end(asdict(asked))
    return asked


def missing(store: FeatureStore, wanted: Iterable[Record], erased: Collection[str]) -> set[str]:
    """The ids that a locked store lacks under today's recipe. Rows that are relabelled, erased or doubled go."""
    store.move_other_recipes_aside(RECIPE)
    parts = {part: store.records(part) for part in store.parts(of_any_recipe=True)}
    current, wanted = {part: parts[part] for part in store.parts()}, list(wanted)
    store.remove_doubles(current)
    outdated = relabelled(chain(*parts.values()), wanted)
    outdated |= {record.id for record in chain(*parts.values()) if record.recording in erased}
    if outdated:
        store.remove(with_ids(outdated))
    held = {record.id for record in chain(*current.values())}
    return {record.id for record in wanted if record.id not in held and record.recording not in erased}


def _add_operators(store: FeatureStore, recipe: Recipe, part: str) -> int:
    """From the kept signatures, so the archive is not read."""
    table, versions = store.read(part), recipe.operator_versions
    if taken := versions.keys() & set(table.column_names) - store.operator_versions(part).keys():
        raise InputError("bad_plugin", f"the data set has a column {taken.pop()}; give the operator another name")
    rows = [derived_again(row, recipe) for row in to_rows(table)]
    table = table.drop_columns([name for name in versions if name in table.column_names])
    for field, column in feature_columns(rows, versions):
        if field.name in versions:
            table = table.append_column(field, column)
    store.replace(part, table)
    return sum(any(row.get(name) is not None for name in versions) for row in rows)


class WritePart:
    """Takes one job: a row that lists recordings. Their features go straight into the store, not through Ray."""

    def __init__(self, store: FeatureStore, recipe: Recipe, device: str) -> None:
        self._store, self._recipe, self._device = store, recipe, device

    def __call__(self, job: pa.Table) -> pa.Table:
        try:
            report = self.write(pa.Table.from_struct_array(job["recordings"][0].values))
        except MmsignError as error:
            report = [(None, "refused" if isinstance(error, InputError) else "unavailable", error.code, error.message)]
        except OSError as error:
            report = [(None, "unavailable", "storage", str(error))]
        except Exception:  # Ray would drop the job without a word, as it must for a worker that was killed.
            report = [(None, "failed", None, traceback.format_exc())]
        return pa.table(list(zip(*report)), REPORT)

    def write(self, recordings: pa.Table) -> list[tuple[Any, ...]]:
        rows = ExtractFeatures(self._recipe, self._device)(recordings)
        self._store.write(self._recipe.name, rows.filter(rows["error"].is_null()).drop_columns("error"))
        report: dict[str, tuple[Any, ...]] = {one: (one, "erased", None, None) for one in recordings["id"].to_pylist()}
        for one, problem, error in zip(*(rows[name].to_pylist() for name in ("id", "problem", "error"))):
            report[one] = (
                (one, "set aside", *error.split(": ", 1)) if error else (one, "poor" if problem else "done", None, None)
            )
        return list(report.values())


def _extract(
    archive: Archive,
    store: FeatureStore,
    run: Run,
    waiting: dict[str, Archived],
    outcome: Outcome,
    progress: ProgressCallback,
) -> None:
    if not waiting:
        return
    total, started = len(waiting), time.monotonic()

    def count(report: pa.Table) -> None:
        for row in report.to_pylist():
            count_report(row, waiting, outcome)
        rate = outcome.size / (time.monotonic() - started) / 1e9
        progress(f"features\t{rate:.3g} GB/s", total - len(waiting), total)

    progress("features", 0, total)
    run(catalog_blocks(archive, list(waiting.values())), count)
    if waiting:
        # A lost job may have written its part all the same. If not, one capture may have killed its worker.
        for one in chain.from_iterable(map(store.ids, store.parts())):
            outcome.done += waiting.pop(one, None) is not None
        run([block for item in waiting.values() for block in catalog_blocks(archive, [item])], count)
    lost = "its worker died each time it was tried"
    outcome.set_aside += [SetAside.of(item.record.labels, "worker_lost", lost) for item in waiting.values()]


def _run_here(store: FeatureStore, recipe: Recipe, blocks: list[pa.Table], on_report: OnReport) -> None:
    each_on_cores(WritePart(store, recipe, "cpu"), list(map(as_job, blocks)), lambda _, report: on_report(report))


def _run_on_ray(store: FeatureStore, recipe: Recipe, gpu: bool, blocks: list[pa.Table], on_report: OnReport) -> None:
    if not blocks:
        return
    import ray.data

    quiet_ray_data()
    reports = ray.data.from_blocks([as_job(block) for block in blocks]).map_batches(
        WritePart,
        fn_constructor_args=(store, recipe, "cuda" if gpu else "cpu"),
        batch_format="pyarrow",
        batch_size=1,
        **actor_pool(len(blocks), gpu=gpu),
    )
    reports.context.max_errored_blocks = -1
    for report in reports.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        on_report(report)


def as_job(block: pa.Table) -> pa.Table:
    """With a GPU, Ray asks for a batch size and joins blocks to fill it. So a job is one row, and a batch one job."""
    return pa.table({"recordings": pa.ListArray.from_arrays([0, len(block)], block.to_struct_array().combine_chunks())})


def count_report(row: dict[str, Any], waiting: dict[str, Archived], outcome: Outcome) -> None:
    """Moves one row of a REPORT from what is waiting into the outcome."""
    if (result := row["result"]) in STOPS:
        raise STOPS[result](row["code"], row["message"])
    if result == "failed":
        raise RuntimeError(f"a worker failed:\n{row['message']}")
    item = waiting.pop(row["id"])
    if result == "erased":
        outcome.erased += 1
    elif result == "set aside":
        outcome.set_aside.append(SetAside.of(item.record.labels, row["code"], row["message"]))
    else:
        outcome.add(Outcome(done=1, poor=int(result == "poor"), size=item.size))
