"""Thresholds loosen only when someone asks."""

from dataclasses import replace

import numpy as np
import pytest
from support import extracted, pen, pen_signers

from mmsign.formats import Labels, read_dataset
from mmsign.models.evaluation.calibration import Calibration, Level, fit_calibration, no_looser_than
from mmsign.models.evaluation.trials import GENUINE, IMITATIVE, RETIMED, SKILLED, TRIAL, Protocol, group_by_signer
from mmsign.models.model import installed_model, load_model, signer_mark
from mmsign.models.training.fitting import fit
from mmsign.models.training.settings import Training
from mmsign.operators import derive
from mmsign.pipelines.evaluate import score_signers
from mmsign.serving.service import access, publications
from mmsign.serving.store.store import Store


def with_forgeries(signers, count):
    return [replace(one, samples=(one.samples[GENUINE], one.samples[SKILLED][:count], [])) for one in signers]


def forgeries_accepted(model, signers, references):
    scored = score_signers(model, signers, list(range(len(signers))), Protocol(references, 0, 0))
    return scored.accepted[scored.trials["kind"] == SKILLED]


def strict(model):
    """As a site might have calibrated it."""
    levels = tuple(replace(level, threshold=level.threshold + 1) for level in model.calibration.levels)
    return replace(model, calibration=Calibration(levels, 0.015, "the site's own signers"))


@pytest.mark.parametrize("method", ["aligned", "dtw"])
@pytest.mark.parametrize("is_site_model", [False, True])
def test_training_without_forgeries_accepts_no_forgery_that_the_start_refuses(method, is_site_model):
    start = strict(installed_model("pen", method)) if is_site_model else installed_model("pen", method)
    trained = fit(with_forgeries(pen_signers(12), 0), "pen", Training(method), start if is_site_model else None)
    before, after = (forgeries_accepted(one, pen_signers(30, 10, 8, seed=13), (1, 5)) for one in (start, trained))
    assert not (after & ~before).any()
    assert all(new.threshold >= old.threshold for new, old in zip(trained.calibration.levels, start.calibration.levels))
    assert trained.calibration.basis.startswith(start.calibration.basis)
    assert trained.calibration.false_accept_rate == start.calibration.false_accept_rate


def test_a_threshold_is_carried_to_the_same_place_among_new_scores():
    trials = np.zeros(1000, TRIAL)
    trials["references"], trials["kind"], trials["score"] = 5, SKILLED, np.random.default_rng(0).normal(0, 1, 1000)
    old = Calibration((Level(5, 1, 0, 2.0, 0),), 0.02, "")
    shifted = trials.copy()
    shifted["score"] = 3 * trials["score"] + 7
    new = no_looser_than(replace(old, levels=(Level(5, 1, 0, 0.0, 0),)), shifted, old, trials)
    assert new.level(5).threshold == pytest.approx(3 * 2.0 + 7)


def test_new_weights_on_few_forgeries_keep_the_starts_strictness():
    start = strict(installed_model("pen", "aligned"))
    trained = fit(with_forgeries(pen_signers(12), 2), "pen", Training("aligned", 16), start)
    assert not np.array_equal(trained.verifier.weights["near"], start.verifier.weights["near"])
    assert np.array_equal(trained.verifier.weights["judge"], start.verifier.weights["judge"])
    before, after = (forgeries_accepted(one, pen_signers(30, 10, 8, seed=13), (1, 5)) for one in (start, trained))
    assert after.sum() <= before.sum() + 1 and "carried over" in trained.calibration.basis


def test_calibrating_for_a_tenant_starts_from_the_model_that_it_is_served(mmsign):
    mmsign("simulate generated site --sensor pen --signers 2 --genuine 4 --skilled 0 --imitative 0")
    mmsign("ingest site archive")
    extracted("archive", "features")
    publications.publish(Store(), access.local_caller("default"), served := strict(installed_model("pen")))
    assert mmsign("calibrate features out.safetensors --publish default")[0] == 0
    assert load_model("out.safetensors").calibration.level(5).threshold >= served.calibration.level(5).threshold


def test_more_references_than_were_calibrated_give_a_forgery_no_better_score():
    model = installed_model("pen")
    references = [model.prepare(derive(pen(number))[1]) for number in range(20)]
    forged = model.prepare(derive(pen(0, label="skilled"))[1])
    first, second, every = (
        model.decide(model.enrol(r), forged) for r in (references[:10], references[10:], references)
    )
    assert every.score == pytest.approx((first.score + second.score) / 2) and every.threshold == first.threshold


def test_on_real_signatures_nineteen_references_hold_the_rate(outside_data):
    signers = group_by_signer((e.labels, derive(e.read())[1]) for e in read_dataset(outside_data / "svc2004/Task2.zip"))
    assert forgeries_accepted(installed_model("pen"), signers, (19,)).mean() < 0.025


def test_each_spelling_of_a_name_is_one_signer():
    spellings = [("", "Zo\u00eb"), ("default", "Zo\u00eb"), ("", "Zoe\u0308")]
    others = [("bank", "Zo\u00eb"), ("", "bank/Zo\u00eb")]
    rows = [
        (Labels(str(n), signer, "genuine", tenant=tenant), None)
        for n, (tenant, signer) in enumerate(spellings + others)
    ]
    assert [signer.unusable for signer in group_by_signer(rows)] == [3, 1, 1]
    for marked in ("default/Zo\u00eb", "Zoe\u0308"):
        model = replace(installed_model("pen"), seen=frozenset([signer_mark(marked)]))
        assert [model.has_seen(labels.claimed) for labels, _ in rows] == [True] * 3 + [False] * 2


@pytest.mark.parametrize(("kind", "rate"), [(RETIMED, 0.02), (IMITATIVE, 0.08)])
def test_better_forgeries_than_the_skilled_ones_raise_the_threshold(kind, rate):
    trials = np.zeros(3000, TRIAL)
    trials["signer"], trials["number"] = np.arange(3000) % 20, np.arange(3000)
    trials["references"], trials["kind"] = 5, np.repeat([GENUINE, SKILLED, kind], 1000)
    trials["score"] = np.random.default_rng(0).normal(np.repeat([4, 0, 1.5], 1000))
    calibration = fit_calibration(trials, 0.02, "")
    passed = calibration.apply(trials["score"][2000:], 5) >= calibration.level(5).threshold
    assert rate / 2 < passed.mean() <= rate
