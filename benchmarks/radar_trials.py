"""The default radar model's verdicts on the motion of the data set that SVC2004 names, in any scene by any radar."""

import os
from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.radar import PROFILE, SCENE, percent
from mmsign.formats import PoorSignature, read_dataset
from mmsign.models.evaluation.metrics import error_curve
from mmsign.models.model import installed_model
from mmsign.operators import derive
from mmsign.operators.simulation.scene import simulate

REFERENCES = 5
RATES = ("false rejects", "sign again", "false accepts", "EER")


@cache
def motions():
    """For each signer: the first references, every other later genuine signature, and every other forgery."""
    kinds = defaultdict(lambda: ([], []))
    for entry in read_dataset(os.environ["SVC2004"]):
        kinds[entry.labels.claimed][entry.labels.label != "genuine"].append((entry.labels.position, entry.read()))
    return [(genuine[:REFERENCES], genuine[REFERENCES::2], forged[::2]) for genuine, forged in kinds.values()]


@cache
def _recorded(kind, profile, scene):
    def features(seed, trace, sideways_m):
        try:
            return derive(simulate(trace, profile, replace(scene, sideways_m=sideways_m), seed).capture)[1]
        except PoorSignature:
            return None

    # Every other signer's box moves the other way.
    return [
        [features(*motion, scene.sideways_m * (-1) ** number) for motion in signer[kind]]
        for number, signer in enumerate(motions())
    ]


def references(profile=PROFILE, scene=SCENE):
    return _recorded(0, profile, scene)


def questioned(profile=PROFILE, scene=SCENE):
    return list(zip(_recorded(1, profile, scene), _recorded(2, profile, scene)))


def rates(enrolled, asked, *, placed=True):
    """RATES, of which the EER is among those that were judged. Unless `placed`, no signature's place is known."""
    model, margins = installed_model("radar"), ([], [])

    def prepared(features):
        return model.prepare(features if placed else replace(features, placement=None))

    def margin(template, features):
        try:
            decision = model.decide(template, prepared(features))
        except PoorSignature:
            return np.nan
        return decision.score - decision.threshold

    for own, kinds in zip(enrolled, asked):
        template = model.enrol([prepared(one) for one in own if one])
        for found, kind in zip(margins, kinds):
            found += [margin(template, one) if one else np.nan for one in kind]
    genuine, forged = map(np.array, margins)
    judged = [kind[~np.isnan(kind)] for kind in (genuine, forged)]
    equal = percent(error_curve(*judged).equal_error_rate) if min(map(len, judged)) > len(enrolled) else [""]
    return [*percent((genuine < 0).mean(), np.isnan(genuine).mean(), (forged >= 0).mean()), *equal]
