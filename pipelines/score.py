"""Scores a list of comparisons and stores nothing. Each file is read once, and a bad row stops no other."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mmsign.formats.errors import InputError
from mmsign.formats.radar.capture import CAPTURE_ENDINGS
from mmsign.formats.recording import read_recording, sensor_of
from mmsign.formats.signature import Sensor
from mmsign.formats.stores.dataset import listed_path
from mmsign.formats.tables import decode_text, parse_table, write_table
from mmsign.models.model import Model, ModelChoice, Template
from mmsign.models.verifier import Prepared
from mmsign.operators.features import Features, derive
from mmsign.pipelines.runtime.jobs import batched
from mmsign.pipelines.runtime.local_jobs import keeping_helpers, run_on_cores, run_on_threads
from mmsign.pipelines.runtime.progress import ProgressCallback, silent

ADDED = ("score", "accepted", "error")
MOST_REFERENCES = 100
FILES_A_JOB, ROWS_A_JOB = 200, 200
Loaded = Features | InputError
Cells = tuple[float | str, str, str]
"""Those that are ADDED to a row."""


class _Row(NamedTuple):
    place: int
    references: tuple[Path, ...]
    questioned: Path


@keeping_helpers()
def score_trials(
    trials: Path, out: Path, models: ModelChoice, config: Path | None = None, progress: ProgressCallback = silent
) -> Counter[str]:
    """Returns how many rows were accepted, rejected and in error. Paths are relative to the list, or else to here."""
    try:
        table = parse_table(decode_text(trials.read_bytes()), ("references", "questioned"))
    except InputError as error:
        raise InputError(error.code, f"{trials.name}: {error}") from None
    if not out.absolute().parent.is_dir():
        raise InputError("unreadable", f"{out.parent} is not a folder")

    def located(cell: str) -> Path:
        beside, here = listed_path(trials.parent, cell), listed_path(Path(), cell)
        try:
            return (here if not beside.exists() and here.exists() else beside).resolve()
        except (OSError, ValueError):
            return beside

    lists = [tuple(filter(None, map(str.strip, cell.split("|")))) for cell in table.columns["references"]]
    paths = {cell: located(cell) for cell in {*table.columns["questioned"], *chain(*lists)} if cell}
    loaded = _load_all(sorted(set(paths.values())), models, config, progress)
    results: dict[int, Cells] = {}
    rows, overflowing = [], set(table.overflowing)
    for place, (references, cell) in enumerate(zip(lists, table.columns["questioned"])):
        if table.lines[place] in overflowing:
            results[place] = _failed(InputError("bad_table", "this row has more cells than the header"))
        elif not cell:
            results[place] = _failed(InputError("empty", "no questioned file is named"))
        else:
            rows.append(_Row(place, tuple(paths[one] for one in references), paths[cell]))
    # Rows that share their references are taken together, so that they share a template.
    jobs = batched(sorted(rows, key=lambda row: lists[row.place]), lambda _: 1 / ROWS_A_JOB)
    for some in run_on_cores(_Scorer(models, loaded), jobs, "scoring", progress):
        results |= some
    kept = {name: heading for name, heading in zip(table.columns, table.header) if name not in ADDED}
    header = [name if name in ("references", "questioned") else heading for name, heading in kept.items()]
    given = zip(*(table.columns[name] for name in kept))
    write_table(out, [*header, *ADDED], ((*cells, *results[place]) for place, cells in enumerate(given)))
    return Counter(
        "error" if error else "accepted" if accepted == "true" else "rejected"
        for _, accepted, error in results.values()
    )


def _load_all(
    files: list[Path], models: ModelChoice, config: Path | None, progress: ProgressCallback
) -> dict[Path, Loaded]:
    load = partial(_load, models, config)
    if not any(path.suffix.lower() in CAPTURE_ENDINGS for path in files):
        jobs = batched(files, lambda _: 1 / FILES_A_JOB)
        return dict(zip(files, chain(*run_on_cores(lambda some: list(map(load, some)), jobs, "reading", progress))))
    # A capture's kernels let go of the interpreter.
    return dict(zip(files, run_on_threads(load, files, "reading", progress)))


def _load(models: ModelChoice, config: Path | None, path: Path) -> Loaded:
    try:
        model = models(sensor_of(recording := read_recording(path, config)))
        return derive(recording, recipe=model.recipe)[1]
    except ValueError as error:
        return _named(path, error)


def _named(path: Path, error: ValueError) -> InputError:
    if not isinstance(error, InputError):
        return InputError("unreadable", f"{path.name!r}: {error}")
    return InputError(error.code, error.message if path.name in error.message else f"{path.name}: {error}")


def _failed(error: InputError) -> Cells:
    return "", "false", f"{error.code}: {error}"


class _Ready(NamedTuple):
    sensor: Sensor
    prepared: Prepared
    motion: int
    """A hash of its track."""


@dataclass
class _Scorer:
    """Each process prepares a signature once, when it first needs it."""

    models: ModelChoice
    loaded: dict[Path, Loaded]

    def __post_init__(self) -> None:
        self._ready: dict[Path, _Ready | InputError] = {}

    def __reduce__(self) -> tuple[type, tuple[ModelChoice, dict[Path, Loaded]]]:
        return _Scorer, (self.models, self.loaded)

    def __call__(self, rows: Sequence[_Row]) -> dict[int, Cells]:
        results: dict[int, Cells] = {}
        asked: dict[tuple[tuple[Path, ...], Sensor], dict[int, Prepared]] = defaultdict(dict)
        for row in rows:
            if isinstance(questioned := self._prepared(row.questioned), InputError):
                results[row.place] = _failed(questioned)
            else:
                asked[row.references, questioned.sensor][row.place] = questioned.prepared
        for (references, sensor), own in asked.items():
            try:
                template = self._template(model := self.models(sensor), references)
            except InputError as error:
                results |= dict.fromkeys(own, _failed(error))
            else:
                results |= {place: _decided(model, template, prepared) for place, prepared in own.items()}
        return results

    def _prepared(self, path: Path) -> _Ready | InputError:
        if isinstance(features := self.loaded[path], InputError):
            return features
        if path not in self._ready:
            try:
                prepared = self.models(features.sensor).prepare(features)
                self._ready[path] = _Ready(features.sensor, prepared, hash(features.track.tobytes()))
            except ValueError as error:
                self._ready[path] = _named(path, error)
        return self._ready[path]

    def _template(self, model: Model, paths: Sequence[Path]) -> Template:
        references = list(map(self._prepared, paths))
        # A copy would make the signer look steadier than anyone is.
        usable = {
            one.motion: one.prepared for one in references if isinstance(one, _Ready) and one.sensor == model.sensor
        }
        if len(usable) > MOST_REFERENCES:
            raise InputError("too_large", f"a row may have {MOST_REFERENCES} references at most")
        if not usable:
            causes = [str(one) if isinstance(one, InputError) else "it is from the other sensor" for one in references]
            raise InputError("no_references", f"no reference is usable ({causes[0] if causes else 'none is named'})")
        return model.enrol(list(usable.values()))


def _decided(model: Model, template: Template, questioned: Prepared) -> Cells:
    """One at a time, since a score's last digits would otherwise depend on the rows around it."""
    try:
        decision = model.decide(template, questioned)
    except InputError as error:
        return _failed(error)
    return round(decision.score, 6), str(decision.accepted).lower(), ""
