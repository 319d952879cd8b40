"""The installed radar models, simulated: on the motion of the data set that SVC2004 names, and on generated forgers."""

import os

from benchmarks.timing import heading, row
from mmsign.formats import PoorSignature, read_dataset
from mmsign.models.evaluation.summary import summarise
from mmsign.models.evaluation.trials import Protocol, group_by_signer
from mmsign.models.methods import INSTALLED_METHODS
from mmsign.models.model import installed_model
from mmsign.operators import derive
from mmsign.operators.simulation.devices import short_chirps
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.operators.simulation.signers import generated_set
from mmsign.pipelines.evaluate import score_signers

PROFILE, SCENE = short_chirps(128), Scene(noise_db=-15)
"""Short chirps, with the noise lowered to match, in the full scene."""
SHOTS, DRAWS = (1, 3, 5, 10), 3
IMITATED_SEED = 700


def by_radar(motions):
    def features(labels, trace):
        try:
            return derive(simulate(trace, PROFILE, SCENE, labels.position).capture)[1]
        except PoorSignature:
            return None

    return group_by_signer((labels, features(labels, trace)) for labels, trace in motions)


def results(method, signers, protocol):
    scored = score_signers(installed_model("radar", method), signers, list(range(len(signers))), protocol)
    rows = summarise(scored.trials, scored.accepted, len(signers))
    return {(one["chosen"], one["references"], one["forgery"]): one for one in rows}


def percent(*rates):
    return [f"{100 * rate:.1f}" for rate in rates]


def methods(signers):
    first = ("first 5: EER", "false rejects", "false accepts", "random-forgery EER")
    drawn = [f"{figure}, random {count}" for figure in ("EER", "accuracy") for count in SHOTS]
    heading(f"Skilled forgeries; {sum(one.unusable for one in signers)} not acquired", "model", *first, *drawn)
    for method, with_forgeries in [(INSTALLED_METHODS[0], True), *((method, False) for method in INSTALLED_METHODS)]:
        found = results(method, signers, Protocol(SHOTS, DRAWS, 10, with_forgeries))
        five = found["first", 5, "skilled"]
        rates = [five["eer"], five["false_rejects"], five["false_accepts"], found["first", 5, "random"]["eer"]]
        rates += [
            found["random", count, "skilled"][name] for name in ("eer", "accuracy_at_even_odds") for count in SHOTS
        ]
        row(method + (", given forgeries" if with_forgeries else ""), *percent(*rates))


def run(_scratch):
    motions = [(entry.labels, entry.read()) for entry in read_dataset(os.environ["SVC2004"])]
    methods(by_radar(motions))
    generated = enumerate(generated_set(30, 14, 8, 8, IMITATED_SEED))
    found = results(
        INSTALLED_METHODS[0], by_radar((one.labels(n), one.trace()) for n, one in generated), Protocol(SHOTS, DRAWS, 0)
    )
    heading("Generated signers, first / random references", "accepted", *map(str, SHOTS))
    for name, kind, rate in (
        ("skilled", "skilled", "false_accepts"),
        ("imitative", "imitative", "false_accepts"),
        ("genuine rejected", "skilled", "false_rejects"),
    ):
        row(
            name,
            *(
                " / ".join(percent(*(found[chosen, count, kind][rate] for chosen in ("first", "random"))))
                for count in SHOTS
            ),
        )
