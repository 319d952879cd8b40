"""What a review band buys, on the data set that SVC2004 names: the share reviewed against the rejections saved."""

import os

import numpy as np

from benchmarks.timing import heading, row
from mmsign.formats import read_dataset
from mmsign.models.evaluation.trials import group_by_signer
from mmsign.models.model import installed_model
from mmsign.operators import derive
from mmsign.serving.service.rates import BANDS

REFERENCES = 5


def shortfalls(model, signer):
    """By how much the signer's other genuine signatures, and their forgeries, miss the threshold."""
    genuine, forged = ([model.prepare(sample.features) for sample in kind] for kind in signer.samples[:2])
    template = model.enrol(genuine[:REFERENCES])
    return [
        [one.threshold - one.score for one in model.decide_each(template, kind)]
        for kind in (genuine[REFERENCES:], forged)
    ]


def run(_scratch):
    model, entries = installed_model("pen"), read_dataset(os.environ["SVC2004"])
    signers = group_by_signer((entry.labels, derive(entry.read())[1]) for entry in entries)
    genuine, forged = map(np.concatenate, zip(*(shortfalls(model, signer) for signer in signers)))
    columns = "genuine reviewed", "genuine still rejected", "rejections saved", "forgeries reviewed", "accepted"
    heading(f"Review bands, {len(genuine)} genuine and {len(forged)} forged", "band", *columns)
    for band in (0, *BANDS):
        own, theirs = (np.mean((kind > 0) & (kind <= band)) for kind in (genuine, forged))
        shares = own, np.mean(genuine > band), own / np.mean(genuine > 0), theirs, np.mean(forged <= 0)
        row(band, *(f"{share:.1%}" for share in shares))
