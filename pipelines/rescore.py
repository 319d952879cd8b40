"""Scores stored signatures again under a new model, and lists the verdicts that change."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mmsign.formats.stores.dataset import Labels
from mmsign.models.model import Model
from mmsign.operators.features import Features, Recipe
from mmsign.pipelines.runtime.progress import ProgressCallback, silent
from mmsign.pipelines.samples import Samples

SIGNERS_AT_ONCE = 2000


class Rescored(NamedTuple):
    name: str
    signer: str
    label: str
    date: str
    old_score: float
    old_accepted: bool
    new_score: float
    new_accepted: bool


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
        by_signer: dict[str, list[tuple[Labels, Features, Features]]] = defaultdict(list)
        for (labels, for_old), (_, for_new) in zip(read[old.recipe], read[new.recipe], strict=True):
            if for_old and for_new:
                by_signer[labels.claimed].append((labels, for_old, for_new))
            else:
                yield labels
        for number, rows in enumerate(by_signer.values(), first + 1):
            rows.sort(key=lambda row: row[0].position)
            yield from _rescore_signer(rows, old, new, references, enrolled)
            progress("scoring", number, len(names))


def _rescore_signer(
    rows: list[tuple[Labels, Features, Features]], old: Model, new: Model, references: int, enrolled: Enrolled
) -> Iterator[Rescored | Labels]:
    elsewhere = {recipe: enrolled(rows[0][0], recipe) for recipe in {old.recipe, new.recipe}}
    own = [] if elsewhere[old.recipe] else [row for row in rows if row[0].label == "genuine"][:references]
    if not own and not elsewhere[old.recipe]:
        yield from (labels for labels, *_ in rows)
        return
    old_template = old.enrol([old.prepare(one) for one in elsewhere[old.recipe] or [row[1] for row in own]])
    new_template = new.enrol([new.prepare(one) for one in elsewhere[new.recipe] or [row[2] for row in own]])
    for labels, for_old, for_new in (row for row in rows if row not in own):
        was, now = old.decide(old_template, old.prepare(for_old)), new.decide(new_template, new.prepare(for_new))
        yield Rescored(
            labels.name, labels.claimed, labels.label, labels.date, was.score, was.accepted, now.score, now.accepted
        )
