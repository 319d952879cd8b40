"""Whether quality foretells false rejects, and its advice cuts them, on the data set that SVC2004 names."""

import os

import numpy as np

from benchmarks.timing import heading, row
from mmsign.formats import read_dataset
from mmsign.models.evaluation.trials import group_by_signer
from mmsign.models.model import installed_model
from mmsign.models.template_quality import ADVISED_REFERENCES, template_quality
from mmsign.operators import derive
from mmsign.operators.matching.complexity import FEWEST_STROKES, stroke_count

SITTING, MOST_ADDED = 10, 2


def errors(model, references, genuine, forged):
    """The shares of genuine signatures rejected, and of forgeries accepted."""
    template = model.enrol([model.prepare(one) for one in references])
    passed = [
        np.mean([model.decide(template, model.prepare(one)).accepted for one in kind]) for kind in (genuine, forged)
    ]
    return 1 - passed[0], passed[1]


def advised(model, references, spare):
    for one in spare:
        if template_quality(model, references).add_signature:
            references = [*references, one]
    return references


def enrolments(signers):
    """Each signer enrols once from either sitting. Gives the references, spare ones of each sitting, and the tests."""
    for signer in signers:
        genuine, forged = ([sample.features for sample in kind] for kind in signer.samples[:2])
        for own, other in ((genuine[:SITTING], genuine[SITTING:]), (genuine[SITTING:], genuine[:SITTING])):
            references, rest = own[:ADVISED_REFERENCES], own[ADVISED_REFERENCES:]
            yield references, rest[:MOST_ADDED], other[:MOST_ADDED], rest[MOST_ADDED:] + other[MOST_ADDED:], forged


def by_grade(model, signers):
    found = {"weak": [], "fair": [], "good": []}
    for references, today, later, *tests in enrolments(signers):
        choices = (references, advised(model, references, today), advised(model, references, later))
        rates = [errors(model, chosen, *tests) for chosen in choices]
        found[template_quality(model, references).grade].append(np.ravel(np.transpose(rates)))
    found["all"] = [rates for own in found.values() for rates in own]
    stages = ("", ", adding at once", ", adding on another day")
    columns = [f"{error}{stage}" for error in ("false rejects", "false accepts") for stage in stages]
    heading(f"{model.verifier.method}: five references, and up to two more as advised", "grade", "templates", *columns)
    for grade, own in found.items():
        row(grade, len(own), *(f"{rate:.1%}" for rate in (np.mean(own, axis=0) if own else ())))


def run(_scratch):
    model = installed_model("pen")
    entries = read_dataset(os.environ["SVC2004"])
    signers = group_by_signer((entry.labels, derive(entry.read(), recipe=model.recipe)[1]) for entry in entries)
    fewest = min(stroke_count(sample.features) for signer in signers for sample in signer.samples[0])
    print(f"\nThe plainest genuine signature has {fewest} strokes, and enrolment needs {FEWEST_STROKES['pen']}.")
    by_grade(model, signers)
