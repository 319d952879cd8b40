"""A new model replaces an old one only where held-out signers show it no looser and no worse."""

import numpy as np
import pytest
from support import pen_signers

from mmsign.models.evaluation.calibration import Calibration, Level
from mmsign.models.evaluation.comparison import GENERATED, SYNTHETIC, table_rows
from mmsign.models.evaluation.strictness import as_strict_as, objections
from mmsign.models.evaluation.synthetic import fair_trials, forged
from mmsign.models.evaluation.trials import GENUINE, SKILLED, TRIAL, Protocol, run_trials
from mmsign.models.verifier import Verifier

OLD = Calibration((Level(3, 1, 0, 0, 0),), 0.02, "")


def margins(signers, seed, genuine_gain=0.0, forged_gain=0.0):
    """Of an old model that rejects 16% and accepts 2%, and of a new one that differs by signer and by these gains."""
    random, old = np.random.default_rng(seed), np.zeros((signers, 2, 12), TRIAL)
    old["signer"], old["references"], old["kind"] = np.arange(signers)[:, None, None], 3, [[GENUINE], [SKILLED]]
    old["score"] = random.normal([[2.0], [-4.0]], 1.2, (signers, 2, 1)) + random.normal(0, 1.6, old.shape)
    new = old.copy()
    new["score"] += random.normal([[genuine_gain], [forged_gain]], 0.3, (signers, 2, 1))
    new["score"] += random.normal(0, 0.3, old.shape)
    return {SYNTHETIC: old.ravel()}, {SYNTHETIC: new.ravel()}


def judged(old, new):
    return objections(old, new, table_rows(old, new, False))


def share_passed(signers, *gains):
    return np.mean([not judged(*margins(signers, seed, *gains)) for seed in range(200)])


@pytest.mark.parametrize("signers", [5, 12, 60])
def test_noise_seldom_lets_a_slightly_looser_or_worse_model_through(signers):
    assert share_passed(signers, 2, 0.15) <= 0.05
    assert share_passed(signers, -0.1, -2) <= 0.05


def test_a_better_model_passes_unless_the_signers_are_too_few():
    assert share_passed(12, 0.7, -0.7) > 0.8
    assert share_passed(4, 2, -2) == 0


def test_an_objection_names_its_cause():
    assert "accepts more synthetic forgeries" in judged(*margins(30, 0, 2, 1))[0]
    assert "rejects more genuine signatures" in judged(*margins(30, 0, -1, -2))[0]
    old, new = margins(30, 0, 1, -1)
    old[GENERATED], new[GENERATED] = (one[SYNTHETIC] for one in margins(20, 1, 0, 1))
    assert [one.partition(":")[0] for one in judged(old, new)] == ["it accepts more forgeries of generated signers"]


def test_with_fewer_references_than_are_enrolled_a_model_may_reject_more_but_not_accept_more():
    def with_one_reference(*gains):
        both = []
        for full, single in zip(margins(30, 0, 1, -1), margins(30, 1, *gains)):
            single[SYNTHETIC]["references"] = 1
            both.append({SYNTHETIC: np.r_[full[SYNTHETIC], single[SYNTHETIC]]})
        return judged(*both)

    assert not with_one_reference(-1, -1)
    assert "accepts more synthetic forgeries" in with_one_reference(1, 1)[0]


def test_a_model_whose_scores_all_rose_is_made_as_strict_again_and_keeps_its_gain():
    calibration = as_strict_as(OLD, *margins(60, 0, 4.5, 3))
    old, new = margins(60, 1, 4.5, 3)
    assert judged(old, new)
    new[SYNTHETIC]["score"] = calibration.apply(new[SYNTHETIC]["score"], 3)
    assert not judged(old, new) and calibration.level(3).threshold == 0


def test_no_synthetic_forgery_is_tried_against_its_own_original():
    signers = [forged(signer) for signer in pen_signers(8)[:2]]
    names = {sample.features: sample.labels.name for signer in signers for sample in signer.every()}

    class SameName(Verifier):
        def prepare(self, features):
            return names[features]

        def enrol(self, references, forgeries=()):
            return references

        def score(self, template, questioned):
            return np.isin(questioned, template).astype(float)

    trials = run_trials(SameName("pen", {}), signers, Protocol((1, 5), 3, 0))
    assert trials["score"].any() and np.array_equal(fair_trials(trials, signers), trials[trials["score"] == 0])
