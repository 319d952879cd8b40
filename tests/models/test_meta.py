import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import pen, pen_signers, refused

from mmsign.formats import PenTrace, write_pen
from mmsign.models.evaluation.trials import GENUINE, RETIMED, SKILLED, Protocol, ranked, run_trials
from mmsign.models.model import installed_model
from mmsign.models.training import meta_learner
from mmsign.models.training.episodes import draw_episode
from mmsign.models.training.loop import TrainingLoop
from mmsign.models.training.settings import Training
from mmsign.models.verifiers.meta import HEAD, MetaVerifier
from mmsign.models.verifiers.reader import each_left_out, summarised
from mmsign.operators import derive
from mmsign.operators.simulation import desk
from mmsign.pipelines.evaluate import score_signers


def prepared(trace):
    return installed_model("pen").prepare(derive(trace)[1])


def score(references, questioned):
    model = installed_model("pen")
    return model.decide(model.enrol([prepared(one) for one in references]), prepared(questioned)).score


def learner_on(signers, steps=1):
    groups = dict.fromkeys(range(4), signers)
    return meta_learner.MetaLearner(Training("meta", steps), "pen", groups, torch.device("cpu"))


def error(verifier, signers):
    trials = run_trials(verifier, signers, Protocol((3,), 1, 0))
    return ranked(trials, SKILLED)[0].curve().equal_error_rate


@pytest.mark.parametrize("count", [1, 5])
def test_two_threads_give_the_score_of_one(count, monkeypatch):
    references = [pen(number) for number in range(count)]
    alone = score(references, pen(6))
    monkeypatch.setattr("mmsign.models.verifiers.meta.LONG_ROWS", 0)
    assert score(references, pen(6)) == alone


@pytest.mark.parametrize("change", desk.HARMLESS)
def test_a_harmless_change_leaves_the_score_about_as_it_was(change):
    random, moved = np.random.default_rng(0), []
    for signer in range(6):
        references, questioned = [pen(number, signer) for number in range(3)], pen(6, signer)
        moved.append(
            score(references, desk.HARMLESS[change](questioned, random=random)) - score(references, questioned)
        )
    loses_detail = "Hz" in change or "rounded" in change
    assert np.abs(moved).mean() < (1.5 if loses_detail else 0.5)


def test_references_from_tablets_that_lay_differently_make_one_template():
    random, usual = np.random.default_rng(0), [pen(number) for number in range(5)]
    changes = ("a stray tap after", "y downwards", "y units 1.78 times x's", "turned 90 degrees", "a stray tap before")
    mixed = [desk.HARMLESS[change](one, random=random) for change, one in zip(changes, usual)]
    for questioned in (pen(6), pen(0, label="skilled")):
        assert score(mixed, questioned) == pytest.approx(score(usual, questioned), abs=1)


def test_a_dot_that_the_references_have_is_part_of_the_signature():
    def dotted(number):
        return desk.with_tap(pen(number), np.random.default_rng(1), before=False)

    references, tapped_too = (
        [dotted(number) for number in range(5)],
        desk.with_tap(dotted(6), np.random.default_rng(2), before=False),
    )
    assert score(references, dotted(6)) > score(references, pen(6)) + 2
    assert score(references, tapped_too) == pytest.approx(score(references, dotted(6)), abs=0.5)


def test_the_threshold_holds_against_forgeries_that_are_sped_up_and_without_pressure():
    scored = score_signers(
        installed_model("pen"), pen_signers(30, 10, 8), list(range(30)), Protocol((5,), 1, 0, retimed=True)
    )
    assert len(passed := scored.accepted[scored.trials["kind"] == RETIMED]) == 480 and passed.mean() < 0.03


def test_forgeries_gain_nothing_where_the_references_are_as_slow():
    random, gains = np.random.default_rng(0), []
    for signer in range(8):
        references = [pen(number, signer) for number in range(5)]
        slow = [desk.at_rate(one, random, 30) for one in references]
        for forgery in (pen(number, signer, "skilled") for number in range(3)):
            gains.append(score(slow, desk.at_rate(forgery, random, 30)) - score(references, forgery))
    assert np.mean(gains) < 0.1


def test_a_recording_too_coarse_to_judge_is_named():
    with refused("too_coarse", "15 points a second"):
        derive(desk.at_rate(pen(0), np.random.default_rng(0), 15))
    with refused("too_coarse", "sign larger"):
        derive(PenTrace(pen(0).t, {axis: np.rint(pen(0).channels[axis] / 160) for axis in "xy"}))


def test_a_left_out_reference_is_judged_as_by_a_template_without_it():
    verifier, own = installed_model("pen").verifier, [prepared(pen(number)) for number in range(4)]
    together = each_left_out(np, verifier._evidence(verifier.enrol(own), own[:1]))
    alone = verifier.score(verifier.enrol(own[:3]), own[3:])
    assert (summarised(np, verifier.weights, together) @ verifier.weights[HEAD])[3] == pytest.approx(alone[0], abs=1e-3)


def test_known_forgeries_lower_the_scores_of_their_like():
    verifier, signer = installed_model("pen").verifier, pen_signers(30, 10, 8)[0]
    genuine = [verifier.prepare(one.features) for one in signer.samples[GENUINE]]
    # The hardest forger there could be: one whose signatures the unadapted model accepts.
    plain, adapted = verifier.enrol(genuine[:5]), verifier.enrol(genuine[:5], genuine[5:8])
    assert (verifier.score(adapted, genuine[8:]) < verifier.score(plain, genuine[8:]) - 0.3).all()


@pytest.mark.parametrize("pressed", [(), (0, 2), (0, 1, 2)])
def test_signatures_score_together_as_alone_whichever_have_pressure(pressed):
    verifier, traces = installed_model("pen").verifier, [pen(number + 5) for number in range(3)]
    template = verifier.enrol([prepared(pen(number)) for number in range(3)])
    asked = [prepared(one if at in pressed else desk.without_pressure(one)) for at, one in enumerate(traces)]
    alone = [verifier.score(template, [one])[0] for one in asked]
    assert verifier.score(template, asked) == pytest.approx(alone, abs=1e-4)


def test_only_the_same_references_share_a_signatures_summary(monkeypatch):
    verifier, own = installed_model("pen").verifier, [prepared(pen(number)) for number in range(8)]
    templates = [verifier.enrol(own[:3]), verifier.enrol(own[:3], own[3:5]), verifier.enrol(own[1:4])]
    cases = list(zip(templates, (own[5:7], own[:4:-1], own[5:])))
    afresh, counts = [verifier.score(*case) for case in cases], []

    def counted(xp, weights, evidence):
        counts.append(len(evidence.gaps))
        return summarised(xp, weights, evidence)

    monkeypatch.setattr("mmsign.models.verifiers.meta.summarised", counted)
    with verifier.remembering():
        for case, expected in zip(cases, afresh):
            assert verifier.score(*case) == pytest.approx(expected, abs=1e-4)
    assert counts == [2, 1, 3]


def test_training_sees_what_verifying_does(monkeypatch):
    for name in ("SIGNER_SPREAD", "SIGNATURE_SPREAD", "NO_PRESSURE_SHARE"):
        monkeypatch.setattr(meta_learner, name, 0)
    learner, random = learner_on(pen_signers(8)), np.random.default_rng(1)
    episode = draw_episode(learner.indexes[0], learner.inputs, random)
    trained = summarised(torch, learner.parameters, learner._evidence(episode, random)) @ learner.parameters[HEAD]
    verifier = MetaVerifier("pen", learner.arrays())
    template = verifier.enrol([verifier.prepare(one) for one in episode.references])
    served = verifier.score(template, [verifier.prepare(one) for one in episode.genuine])
    assert served == pytest.approx(trained[len(episode.shown) :][: len(served)].tolist(), abs=1e-3)


def test_it_learns_every_weight_from_genuine_signatures_alone():
    signers = pen_signers(30, 10, 8)
    learner = learner_on([replace(one, samples=(one.samples[GENUINE], [], [])) for one in signers[:20]], 30)
    gradients = np.sum([[float(one.abs().sum()) for one in learner.gradient(step)[1]] for step in range(3)], axis=0)
    assert gradients.min() > 0
    list(TrainingLoop(learner, 4, []).run())
    assert error(MetaVerifier("pen", learner.arrays()), signers[20:]) < 0.12


def test_it_verifies_without_torch(tmp_path):
    for number in range(2):
        write_pen(tmp_path / f"{number}.csv", pen(number))
    script = """
import sys
from mmsign.models.model import installed_model
print(installed_model("pen").verify(["0.csv"], "1.csv").threshold, "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()[1] == "False"


def test_a_hopeless_forgery_leaves_the_template_as_it_was():
    model, references = installed_model("pen"), [prepared(pen(number)) for number in range(5)]
    assert not model.enrol(references, [prepared(pen(0, signer=1))]).with_forgeries
    assert model.enrol(references, [prepared(pen(0, signer=1)), prepared(pen(6))]).with_forgeries


def test_pressure_that_is_only_on_or_off_is_no_pressure():
    lifts = np.flatnonzero(np.diff(pen(6).t) > 0.03) + 1
    plain = PenTrace(pen(6).t, {axis: pen(6).channels[axis] for axis in "xy"})
    events = {axis: np.insert(values, lifts, values[lifts - 1]) for axis, values in plain.channels.items()}
    events["pressure"] = np.insert(np.full(len(plain.t), 0.5), lifts, 0)
    references = [pen(number) for number in range(5)]
    by_mouse = PenTrace(np.insert(plain.t, lifts, plain.t[lifts - 1] + 0.01), events)
    assert len(lifts) and score(references, by_mouse) == pytest.approx(score(references, plain), abs=0.3)
