"""What `adapt` publishes. Its steps on Ray are tested with the pipelines."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
from signing import BANK
from support import refused
from tenant import enrol_tenant

from mmsign.models.evaluation import comparison
from mmsign.models.evaluation.spreading import in_process
from mmsign.models.model import installed_model, load_model, signer_mark
from mmsign.models.training import adapting
from mmsign.models.training.aligned_learner import AlignedLearner
from mmsign.serving.service import adaptation, publications, signers
from mmsign.serving.store.store import Store


def served_version():
    return publications.served_model(Store(), "bank", "pen").version


@pytest.fixture
def served(monkeypatch):
    """A tenant with no forgeries, whose training only damages the encoder."""
    enrol_tenant(Store(), 11)
    publications.publish(Store(), BANK, model := installed_model("pen", "aligned"))
    damaged = {"near": model.verifier.weights["near"][..., ::-1].copy()}
    monkeypatch.setattr(AlignedLearner, "needs_forgeries", False)
    monkeypatch.setattr(comparison, "GENERATED_SIGNERS", 5)
    monkeypatch.setattr(adaptation, "ray_running", nullcontext)
    monkeypatch.setattr(adaptation, "sealed_runner", lambda _: in_process)
    monkeypatch.setattr(adaptation, "take_steps", lambda *_: (damaged, []))
    return model


def test_a_worse_model_is_not_published_and_the_reason_is_given(served, mmsign):
    status, text = mmsign("adapt --tenant bank")
    assert status == 0 and "not published" in text and "against synthetic forgeries is higher" in text
    assert all(words in text for words in ("on 5 held-out signers", "synthetic", "generated"))
    assert served_version() == served.version


def test_a_model_without_objections_is_published_unless_it_is_written_out(served, mmsign, monkeypatch):
    monkeypatch.setattr(adapting, "objections", lambda *_: [])
    assert mmsign("adapt --tenant bank --out new/model.safetensors")[0] == 0 and served_version() == served.version
    written = load_model("new/model.safetensors")
    assert sum(written.has_seen(f"bank/{signer}") for signer in range(11)) == 11 - 5
    assert "published to bank" in mmsign("adapt --tenant bank")[1] and served_version() == written.version


def test_without_forgeries_the_weights_go_half_the_way(served, monkeypatch):
    monkeypatch.setattr(comparison, "margins", lambda *_: {})
    monkeypatch.setattr(adapting, "as_strict_as", lambda calibration, *_: calibration)
    before = served.verifier.weights["near"]
    after = adaptation.adapt_tenant(Store(), BANK, "pen", publish=False).model.verifier.weights["near"]
    assert after == pytest.approx((before + before[..., ::-1]) / 2, abs=1e-6)


def test_a_model_that_was_published_meanwhile_stays(served):
    publications.publish(Store(), BANK, other := installed_model("pen", "dtw"))
    with refused("changed"):
        publications.publish(Store(), BANK, installed_model("pen"), in_place_of=served)
    assert served_version() == other.version


def test_a_method_that_needs_forgeries_takes_no_step_without(served, mmsign, monkeypatch):
    monkeypatch.setattr(AlignedLearner, "needs_forgeries", True)
    assert "aligned learns only where forgeries are enrolled" in mmsign("adapt --tenant bank")[1]
    assert served_version() == served.version


def test_too_few_signers_are_refused_and_a_deleted_one_is_passed_over(served, mmsign):
    enrolled = adaptation.EnrolledSigners(Store(), "bank", served)
    signers.delete_signer(Store(), BANK, "3")
    assert [signer.name for signer in enrolled.read(["bank/3", "bank/4"])] == ["bank/4"]
    status, text = mmsign("adapt --tenant bank")
    assert status == 2 and "needs 11 signers" in text


def test_adapting_is_refused_at_once_where_too_few_signers_could_judge_it(served, mmsign):
    publications.publish(Store(), BANK, replace(served, seen=frozenset(signer_mark(f"bank/{one}") for one in range(8))))
    status, text = mmsign("adapt --tenant bank")
    assert status == 2 and "not trained or calibrated on, and there are 3" in text
