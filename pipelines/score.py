"""Scores a list of comparisons and stores nothing. Each file is read once, and a bad row stops no other."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from mmsign.formats.errors import InputError
from mmsign.formats.radar.capture import CAPTURE_ENDINGS
from mmsign.formats.recording import read_recording, sensor_of
from mmsign.formats.stores.dataset import listed_path
from mmsign.formats.tables import decode_text, parse_table, write_table
from mmsign.models.model import Model, ModelChoice, Template
from mmsign.models.verifier import Prepared
from mmsign.operators.features import derive
from mmsign.pipelines.runtime.cluster import cores
from mmsign.pipelines.runtime.progress import ProgressCallback, silent

ADDED = ("score", "accepted", "error")
MOST_REFERENCES = 100


class _Read(NamedTuple):
    model: Model
    prepared: Prepared
    motion: int
    """A hash of its track."""


Loaded = _Read | InputError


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

    def load(path: Path) -> Loaded:
        try:
            model = models(sensor_of(recording := read_recording(path, config)))
            features = derive(recording, recipe=model.recipe)[1]
            return _Read(model, model.prepare(features), hash(features.track.tobytes()))
        except InputError as error:
            return InputError(error.code, error.message if path.name in error.message else f"{path.name}: {error}")
        except ValueError as error:
            return InputError("unreadable", f"{path.name!r}: {error}")

    lists = [tuple(filter(None, map(str.strip, cell.split("|")))) for cell in table.columns["references"]]
    paths = {
        cell: located(cell) for cell in {*table.columns["questioned"], *(c for cells in lists for c in cells)} if cell
    }
    files, loaded = sorted(set(paths.values())), {}
    with ThreadPoolExecutor(cores()) as pool:
        # Threads pay for captures, whose kernels let go of the interpreter, and only hinder small files.
        mapped = pool.map if any(path.suffix.lower() in CAPTURE_ENDINGS for path in files) else map
        for path, result in zip(files, mapped(load, files)):
            loaded[path] = result
            progress("reading", len(loaded), len(files))
    templates: dict[tuple, Template] = {}
    results: list[tuple] = [()] * len(lists)
    overflowing = set(table.overflowing)
    # Rows that share their references are taken together, so that one template is held at a time.
    for done, row in enumerate(sorted(range(len(lists)), key=lists.__getitem__), 1):
        try:
            if table.lines[row] in overflowing:
                raise InputError("bad_table", "this row has more cells than the header")
            if not (cell := table.columns["questioned"][row]):
                raise InputError("empty", "no questioned file is named")
            if isinstance(questioned := loaded[paths[cell]], InputError):
                raise questioned.with_traceback(None)
            model, prepared, _ = questioned
            if (key := (lists[row], model)) not in templates:
                templates = {key: _template(model, [loaded[paths[cell]] for cell in lists[row]])}
            decision = model.decide(templates[key], prepared)
            results[row] = (round(decision.score, 6), str(decision.accepted).lower(), "")
        except InputError as error:
            results[row] = ("", "false", f"{error.code}: {error}")
        progress("scoring", done, len(lists))
    kept = {name: heading for name, heading in zip(table.columns, table.header) if name not in ADDED}
    header = [name if name in ("references", "questioned") else heading for name, heading in kept.items()]
    rows = zip(zip(*(table.columns[name] for name in kept)), results)
    write_table(out, [*header, *ADDED], ((*given, *result) for given, result in rows))
    return Counter(
        "error" if error else "accepted" if accepted == "true" else "rejected" for _, accepted, error in results
    )


def _template(model: Model, references: list[Loaded]) -> Template:
    # A copy would make the signer look steadier than anyone is.
    usable = {
        one.motion: one.prepared for one in references if isinstance(one, _Read) and one.model.sensor == model.sensor
    }
    if len(usable) > MOST_REFERENCES:
        raise InputError("too_large", f"a row may have {MOST_REFERENCES} references at most")
    if not usable:
        causes = [str(one) if isinstance(one, InputError) else "it is from the other sensor" for one in references]
        raise InputError("no_references", f"no reference is usable ({causes[0] if causes else 'none is named'})")
    return model.enrol(list(usable.values()))
