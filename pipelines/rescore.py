"""Scores stored signatures again under a new model, and lists the verdicts that change."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mmsign.formats.dataset import Labels
from mmsign.models.model import Model
from mmsign.operators.features import Features
from mmsign.pipelines.jobs import Advance, silent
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


def rescore(
    samples: Samples,
    old: Model,
    new: Model,
    references: int,
    enrolled: Callable[[Labels], list[Features]] = lambda _: [],
    advance: Advance = silent,
) -> Iterator[Rescored | Labels]:
    """A signer's references are those `enrolled`, else their first genuine rows. Bare labels could not be scored."""
    names = sorted({labels.claimed for labels in samples.labels()})
    for first in range(0, len(names), SIGNERS_AT_ONCE):
        by_signer: dict[str, list[tuple[Labels, Features]]] = defaultdict(list)
        for labels, features in sorted(
            samples.rows(set(names[first : first + SIGNERS_AT_ONCE])), key=lambda row: row[0].position
        ):
            if features:
                by_signer[labels.claimed].append((labels, features))
            else:
                yield labels
        for number, rows in enumerate(by_signer.values(), first + 1):
            chosen = (
                enrolled(rows[0][0])
                or [features for labels, features in rows if labels.label == "genuine"][:references]
            )
            templates = [model.enrol([model.prepare(one) for one in chosen]) for model in (old, new) if chosen]
            for labels, features in (row for row in rows if row[1] not in chosen):
                if not chosen:
                    yield labels
                    continue
                was, now = (
                    model.decide(template, model.prepare(features)) for model, template in zip((old, new), templates)
                )
                yield Rescored(
                    labels.name,
                    labels.claimed,
                    labels.label,
                    labels.date,
                    was.score,
                    was.accepted,
                    now.score,
                    now.accepted,
                )
            advance("scoring", number, len(names))
