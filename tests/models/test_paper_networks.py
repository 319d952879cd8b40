"""The two papers' networks learn what carries over to signers that they have not seen."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from support import pen, pen_signers, radar, refused

from mmsign.models.evaluation.trials import GENUINE, RANDOM, SKILLED, Protocol, run_trials
from mmsign.models.training import pen_augmentation, pretraining
from mmsign.models.training.loop import TrainingLoop
from mmsign.models.training.maml_learner import SUPPORT
from mmsign.models.training.settings import Training
from mmsign.models.verifiers.maml import ADAPTATION, COHORT
from mmsign.models.verifiers.paper_inputs import PEN_POINTS, map_canvas
from mmsign.models.verifiers.revision import REVISION, REVISION_KEY
from mmsign.models.verifiers.triplet import TripletVerifier
from mmsign.operators import derive

BOTH = pytest.mark.parametrize("method", ["maml", "triplet"])


def learner(method, steps, groups=(0,), start=None, **settings):
    training, held = Training(method, steps, **settings), dict.fromkeys(groups, pen_signers(40, 4, 2))
    return training.verifier_class.learner()(training, "pen", held, torch.device("cpu"), start)


def verifier_of(learner):
    verifier = learner.training.verifier_class("pen", learner.arrays(), learner.sizes)
    return verifier.with_weights(learner.completed(verifier, None, []))


def unseen_errors(learner, with_forgeries=False):
    """The area over the ROC curve, which is steadier than one rate: against skilled forgers, and against strangers."""
    protocol = Protocol((3,), 0, 11, with_forgeries)
    trials = run_trials(verifier_of(learner), pen_signers(24, 7, 5, seed=13), protocol)
    chosen = (trials[np.isin(trials["kind"], (GENUINE, kind))] for kind in (SKILLED, RANDOM))
    return [1 - roc_auc_score(own["kind"] == GENUINE, own["score"]) for own in chosen]


@pytest.mark.parametrize(("method", "steps"), [("maml", 64), ("triplet", 96)])
def test_training_cuts_the_errors_on_unseen_signers(method, steps):
    one = learner(method, steps, tasks=6)
    untrained = unseen_errors(one)
    list(TrainingLoop(one, 1, []).run())
    for with_forgeries in {False, one.training.verifier_class.learns_from_forgeries}:
        skilled, strangers = unseen_errors(one, with_forgeries)
        assert skilled < 0.9 * untrained[0] and strangers < 0.08


def test_given_forgeries_maml_still_adapts_against_strangers_and_scales_its_scores_by_them():
    verifier = verifier_of(learner("maml", 1))
    own, forged = (
        [verifier.prepare(derive(pen(n, 0, label))[1]) for n in range(3)] for label in ("genuine", "skilled")
    )
    cohort = verifier.weights[COHORT]
    fewer = verifier.with_weights(verifier.weights | {COHORT: cohort[::-1][:2]})
    assert not np.allclose(*(one.enrol(own, forged)["head"] for one in (verifier, fewer)), rtol=0.1)
    template = verifier.enrol(own, forged)
    assert verifier.score(template, cohort).mean() == pytest.approx(0, abs=1e-4)
    assert verifier.score(template, own).mean() == pytest.approx(1, abs=1e-4)


def test_a_signer_whom_maml_cannot_tell_from_strangers_scores_as_one():
    verifier = verifier_of(learner("maml", 1))
    cohort = verifier.weights[COHORT]
    assert np.abs(verifier.score(verifier.enrol(cohort), cohort)).max() < 0.01


def test_a_tasks_support_set_is_weighted_as_an_enrolment_is():
    one, shown = learner("maml", 1, tasks=12, augmentations=()), set()
    cohort = {canvas.tobytes() for canvas in verifier_of(one).weights[COHORT]}
    for canvases, weights in zip(*(part[:, SUPPORT] for part in one.draw(0)[:2])):
        shots, strangers = np.sum(weights > 0), sum(canvas.tobytes() in cohort for canvas in canvases)
        shown.add(forgeries := np.sum(weights < 0) - strangers)
        assert strangers and weights[weights != 0] == pytest.approx(
            ADAPTATION.signed_weights(shots, forgeries, strangers)
        )
    assert 0 in shown and len(shown) > 1


@pytest.mark.parametrize("model_input", [map_canvas, TripletVerifier.model_input])
def test_a_slower_signature_fills_the_same_input_and_differs_in_its_duration(model_input):
    usual = derive(radar(0))[1]
    slower = replace(usual, track=usual.track.repeat(2, axis=0), time_velocity=usual.time_velocity.repeat(2, axis=0))
    first, second = model_input(usual), model_input(slower)
    assert second[:, -1] - first[:, -1] == pytest.approx(np.log(2), abs=1e-5)
    assert first[:, :-1].any(axis=1).mean() > 0.9
    assert np.corrcoef(first[:, :-1].ravel(), second[:, :-1].ravel())[0, 1] > 0.8


def test_augmenting_a_sample_is_changing_the_signature_itself():
    features, turn = derive(pen(0))[1], np.array([[0.6, 0.8], [-0.8, 0.6]], np.float32)
    track = features.track[::-1].copy()
    track[:, :2] = track[:, :2] @ turn
    sample, expected = (TripletVerifier.model_input(one) for one in (features, replace(features, track=track)))
    choices = np.arange(PEN_POINTS)[::-1].copy(), turn, np.zeros((1, 1), np.float32), np.ones((1, 1), np.float32)
    changed = pen_augmentation.augment(*(torch.tensor(one)[None] for one in (sample, *choices)))[0].numpy()
    assert np.quantile(np.abs(changed - expected), 0.99, axis=0).max() < 0.02


def test_a_signers_samples_are_mirrored_and_reversed_alike():
    points, matrices, *_ = pen_augmentation.draw_choices(np.random.default_rng(0), np.arange(40).repeat(6))
    for flipped in (points[:, 0] > points[:, -1], matrices[:, 0, 0] < 0, matrices[:, 1, 1] < 0):
        assert set(flipped.reshape(40, 6).sum(axis=1)) == {0, 6}


def test_a_run_starts_on_generated_signers_and_ends_on_the_real_ones():
    def real_share(one, step):
        source = pretraining.Pretraining(one, 2, 0).source
        return np.mean([source(step, 0, np.random.default_rng(n))[0] is one.indexes[0] for n in range(40)])

    fresh = learner("triplet", 48)
    assert real_share(fresh, 0) == 0 and 0.3 < real_share(fresh, 24) < 0.7 and real_share(fresh, 47) > 0.9
    assert real_share(learner("triplet", 48, start=fresh.arrays()), 0) == 1


@BOTH
def test_pretraining_does_not_depend_on_which_worker_holds_a_group(method):
    whole, *parts = (
        torch.cat([part.flatten() for part in learner(method, 180, groups, tasks=1).gradient(0)[1]])
        for groups in ((2, 5), (2,), (5,))
    )
    assert (whole - sum(parts)).norm() < 1e-4 * whole.norm() < (parts[0] - parts[1]).norm()


@BOTH
def test_weights_of_another_revision_are_never_misread(method):
    verifier = verifier_of(learner(method, 1))
    with refused("newer_format", "upgrade"):
        verifier.with_weights(verifier.weights | {REVISION_KEY: np.array([REVISION + 1])}).prepare(derive(pen(0))[1])
    with refused("wrong_model", "train a new one"):
        learner(method, 1, start={name: values for name, values in verifier.weights.items() if name != REVISION_KEY})
