"""What `adapt` gains at a site whose pad is unlike any in training, on the data set that SVC2004 names."""

import os
from dataclasses import replace

import numpy as np

from benchmarks.timing import heading, row
from mmsign.formats import read_dataset
from mmsign.models.evaluation.summary import summarise
from mmsign.models.evaluation.trials import GENUINE, SKILLED, Protocol, group_by_signer
from mmsign.models.model import installed_model
from mmsign.models.training.adapting import adaptation_plan, adapted
from mmsign.models.training.fitting import steps_in_process
from mmsign.operators import derive
from mmsign.operators.simulation.disguises import noised
from mmsign.pipelines.evaluate import score_signers

JITTERS = (0.004, 0.01)
"""Of the signature's longer side. Nearly all tablets in training have under a third of the first."""
ENROLLED = [0, 1, 2, 3, 4, 10, 11, 12]
KNOWN_FORGERIES = 6


def rates(model, signers):
    scored = score_signers(model, signers, list(range(len(signers))), Protocol((1, 5), 3, 0))
    found = {(one["chosen"], one["references"]): one for one in summarise(scored.trials, scored.accepted, len(signers))}
    equal = [found[cell]["eer"] for cell in (("random", 1), ("random", 5), ("first", 5))]
    return [f"{rate:.1%}" for rate in (*equal, found["first", 5]["false_rejects"], found["first", 5]["false_accepts"])]


def adapted_on(site, served, forgeries):
    """The site holds only what it enrolled. The figures are then taken on all of the held-out signers' signatures."""
    enrolled = {
        one.name: replace(
            one, samples=([one.samples[GENUINE][n] for n in ENROLLED], one.samples[SKILLED][:forgeries], [])
        )
        for one in site
    }
    plan = adaptation_plan([sample.labels for one in enrolled.values() for sample in one.every()], served)

    def read(names):
        return [enrolled[name] for name in names]

    return adapted(plan, *steps_in_process(plan, read), read), [one for one in site if one.name in plan.split.held_out]


def on_pad(jitter):
    random, served = np.random.default_rng(0), installed_model("pen")
    entries = read_dataset(os.environ["SVC2004"])
    site = group_by_signer((entry.labels, derive(noised(entry.read(), jitter, random))[1]) for entry in entries)
    columns = ("EER, random 1", "random 5", "first 5", "false rejects, first 5", "false accepts", "published")
    heading(f"Held-out signers of a pad that jitters by {jitter:.1%}, against real forgeries", "model", *columns)
    for name, forgeries in (("adapted on genuine signatures", 0), ("and on labelled forgeries", KNOWN_FORGERIES)):
        result, held_out = adapted_on(site, served, forgeries)
        if not forgeries:
            row(f"as installed, {len(held_out)} signers", *rates(served, held_out), "")
        row(name, *rates(result.model, held_out), "; ".join(result.objections) or "yes")


def run(_scratch):
    for jitter in JITTERS:
        on_pad(jitter)
