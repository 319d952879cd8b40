"""Scores stored signatures again under a new model, and lists the verdicts that change."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from mmsign.formats.stores.dataset import Labels
from mmsign.models.model import Decision, Model
from mmsign.operators.features import Features, Recipe
from mmsign.pipelines.runtime.local_jobs import run_on_cores
from mmsign.pipelines.runtime.progress import ProgressCallback, silent
from mmsign.pipelines.samples import Samples

SIGNERS_AT_ONCE, SCORED_AT_ONCE = 2000, 64


class Rescored(NamedTuple):
    name: str
    signer: str
    label: str
    date: str
    old_score: float
    old_accepted: bool
    new_score: float
    new_accepted: bool


Row = tuple[Labels, Features, Features]
"""With its features for the old model, and for the new."""
Enrolled = Callable[[Labels, Recipe], list[Features]]
"""Gives the references that a row's signer has elsewhere, under a recipe."""


def rescore(
    samples: Samples,
    old: Model,
    new: Model,
    references: int,
    enrolled: Enrolled = lambda *_: [],
    progress: ProgressCallback = silent,
) -> Iterator[Rescored | Labels]:
    """A signer's references are those `enrolled`, else their first genuine rows. Bare labels could not be scored."""
    names = sorted({labels.claimed for labels in samples.labels()})
    for first in range(0, len(names), SIGNERS_AT_ONCE):
        some = set(names[first : first + SIGNERS_AT_ONCE])
        # Rows come in the same order under any recipe.
        read = {recipe: list(samples.rows(some, recipe)) for recipe in {old.recipe, new.recipe}}
        by_signer: dict[str, list[Row]] = defaultdict(list)
        for (labels, for_old), (_, for_new) in zip(read[old.recipe], read[new.recipe], strict=True):
            if for_old and for_new:
                by_signer[labels.claimed].append((labels, for_old, for_new))
            else:
                yield labels
        jobs = []
        for rows in by_signer.values():
            rows.sort(key=lambda row: row[0].position)
            elsewhere = {recipe: enrolled(rows[0][0], recipe) for recipe in read}
            jobs.append((rows, elsewhere[old.recipe], elsewhere[new.recipe]))
        work = partial(_rescore_signer, old, new, references)
        shown = partial(_overall, progress, first, len(names))
        for results in run_on_cores(work, jobs, "scoring", shown):
            yield from results


def _overall(progress: ProgressCallback, earlier: int, total: int, stage: str, done: float, _of: float) -> None:
    progress(stage, earlier + done, total)


def _rescore_signer(
    old: Model, new: Model, references: int, job: tuple[list[Row], list[Features], list[Features]]
) -> Sequence[Rescored | Labels]:
    """The job is a signer's rows, and their references from elsewhere for the old model and the new."""
    rows, for_old, for_new = job
    own = [] if for_old else [row for row in rows if row[0].label == "genuine"][:references]
    if not own and not for_old:
        return [labels for labels, *_ in rows]
    asked = [row for row in rows if row not in own]
    was = _decisions(old, for_old or [row[1] for row in own], [row[1] for row in asked])
    now = _decisions(new, for_new or [row[2] for row in own], [row[2] for row in asked])
    return [
        Rescored(one.name, one.claimed, one.label, one.date, before.score, before.accepted, after.score, after.accepted)
        for (one, *_), before, after in zip(asked, was, now)
    ]


def _decisions(model: Model, references: list[Features], asked: list[Features]) -> list[Decision]:
    template = model.enrol([model.prepare(one) for one in references])
    batches = (asked[first : first + SCORED_AT_ONCE] for first in range(0, len(asked), SCORED_AT_ONCE))
    return [one for some in batches for one in model.decide_each(template, list(map(model.prepare, some)))]
