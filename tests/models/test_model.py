from dataclasses import replace

import numpy as np
import pytest
from support import pen, pen_signers, radar, refused

from mmsign.formats import PenTrace, read_dataset
from mmsign.models.evaluation.summary import summarise
from mmsign.models.evaluation.thresholds import recalibrated
from mmsign.models.evaluation.trials import GENUINE, RETIMED, SKILLED, Protocol, group_by_signer
from mmsign.models.model import INSTALLED_FOLDER, Decision, installed_model, load_model, parse_model
from mmsign.models.policy import fused, odd_one_out
from mmsign.models.verifiers.meta import MetaVerifier
from mmsign.operators import Features, derive
from mmsign.operators.features import RECIPES
from mmsign.pipelines.evaluate import score_signers


def results(signers, method="meta", draws=2):
    protocol = Protocol((5,), draws, random_forgeries=10)
    scored = score_signers(installed_model("pen", method), signers, list(range(len(signers))), protocol)
    return {(row["chosen"], row["forgery"]): row for row in summarise(scored.trials, scored.accepted, len(signers))}


def test_the_threshold_holds_on_unseen_signers():
    found = results(pen_signers(30, 10, 8))
    assert found["random", "skilled"]["false_accepts"] < 0.04 and found["random", "skilled"]["false_rejects"] < 0.15
    assert found["random", "random"]["false_accepts"] < 0.002
    assert found["first", "skilled"]["genuine_trials"] == 30 * 5


def test_shuffled_labels_give_chance():
    random, rows = np.random.default_rng(0), []
    for signer in pen_signers(30, 10, 8):
        samples = signer.every()
        rows += [(one.labels, samples[n].features) for one, n in zip(samples, random.permutation(len(samples)))]
    assert results(group_by_signer(rows), "dtw")["random", "skilled"]["eer"] == pytest.approx(0.5, abs=0.07)


def test_on_real_signatures_the_default_beats_plain_warping(outside_data):
    signers = group_by_signer((e.labels, derive(e.read())[1]) for e in read_dataset(outside_data / "svc2004/Task1.zip"))
    ours, plain = (results(signers, method, 0)["first", "skilled"] for method in ("meta", "dtw"))
    assert ours["eer"] < 0.75 * plain["eer"] < 0.085
    assert ours["false_accepts"] < 0.05


def test_without_forgeries_calibration_can_only_tighten():
    model = installed_model("pen")
    genuine_only = [replace(signer, samples=(signer.samples[GENUINE], [], [])) for signer in pen_signers(8)]
    refitted = recalibrated(model, genuine_only, 0.1).calibration
    assert all(new.threshold >= old.threshold for new, old in zip(refitted.levels, model.calibration.levels))
    assert "could only tighten" in refitted.basis and refitted.false_accept_rate == model.calibration.false_accept_rate


def test_with_enough_forgeries_calibration_follows_the_rate():
    signers = pen_signers(30, 10, 8)
    loose = recalibrated(installed_model("pen", "dtw"), signers, 0.2)
    scored = score_signers(loose, signers, list(range(30)), Protocol((3,), 2, 0, retimed=True))
    assert 0.1 < max(scored.accepted[scored.trials["kind"] == kind].mean() for kind in (SKILLED, RETIMED)) <= 0.2


def test_a_model_file_keeps_its_version_and_its_recipe(tmp_path, earlier_recipe):
    earlier_recipe.save(path := tmp_path / "model")
    loaded = load_model(path)
    assert loaded.version == earlier_recipe.version and loaded.recipe.name == "r0"
    with refused("other_recipe", "recipe=model.recipe"):
        loaded.prepare(derive(pen(0))[1])
    del RECIPES["r0"]
    with refused("newer_format"):
        parse_model(path.read_bytes())


def test_the_installed_models_are_small_and_from_generated_signers():
    paths = list(INSTALLED_FOLDER.glob("*.safetensors"))
    assert len(paths) == 6 and sum(path.stat().st_size for path in paths) < 5e6
    assert all("generated signers" in load_model(path).calibration.basis for path in paths)


def test_a_signature_without_pressure_is_judged_against_references_with_it():
    model = installed_model("pen")
    template = model.enrol([model.prepare(derive(pen(number))[1]) for number in range(5)])
    for trace, expected in ((pen(6), True), (pen(0, label="skilled"), False)):
        bare = PenTrace(trace.t, {axis: trace.channels[axis] for axis in "xy"})
        assert model.decide(template, model.prepare(derive(bare)[1])).accepted == expected


def test_a_model_refuses_the_other_sensor():
    with refused("wrong_sensor"):
        installed_model("pen").prepare(derive(radar(0))[1])


def test_the_odd_signature_is_named():
    own, other = ([derive(pen(number, signer))[1] for number in range(3)] for signer in (0, 1))
    assert odd_one_out([], own) is None
    assert odd_one_out([], [other[0], *own]) == 0
    assert odd_one_out(own[:2], [own[2], *other]) == 1


def test_among_several_references_a_stranger_is_all_but_always_named(outside_data):
    entries = read_dataset(outside_data / "svc2004/Task1.zip")
    every = [[derive(one.read())[1] for one in entries[first : first + 5]] for first in range(0, 1600, 40)]
    assert not any(odd_one_out([], own) is not None for own in every)
    sets = [[*own[:4], every[at - back][0]] for at, own in enumerate(every) for back in (1, 2, 3)]
    assert sum(odd_one_out([], one) != 4 for one in sets) <= 3


def test_the_odd_one_among_many_is_named_at_a_linear_cost(monkeypatch):
    own, compared, compare = [derive(pen(number))[1] for number in range(49)], [], MetaVerifier.compare
    monkeypatch.setattr(MetaVerifier, "compare", lambda *pair: compared.append(1) or compare(*pair))
    assert odd_one_out([], own) is None and len(compared) < 6 * len(own)
    assert odd_one_out([], [*own[:30], derive(pen(0, signer=1))[1], *own[30:]]) == 30


def test_a_strong_score_from_one_sensor_cannot_carry_a_bad_one():
    def decision(score):
        return Decision(score >= 0, score, 0, "")

    assert fused([decision(2), decision(-1)]).accepted
    assert not fused([decision(9), decision(-4)]).accepted


def test_a_rest_changes_no_verdict_and_an_unfinished_signature_is_refused():
    model, track = installed_model("pen"), derive(pen(6))[1].track
    template = model.enrol([model.prepare(derive(pen(number))[1]) for number in range(5)])
    rested = np.concatenate([track, track[-1:].repeat(200, axis=0)])
    for rows, expected in ((rested, True), (track[: len(track) * 2 // 3], False)):
        assert model.decide(template, model.prepare(Features("pen", rows))).accepted == expected
