"""What enrolment says of a template, and references or signatures that cannot be judged."""

from dataclasses import replace

import numpy as np
import pytest
from signing import BANK, counts, enrol, verify
from support import pen, radar, refused

from mmsign.formats import PenTrace, PoorSignature
from mmsign.models.model import Model, installed_model
from mmsign.models.template_quality import TemplateQuality, template_quality
from mmsign.operators.features import RECIPE, RECIPES, Recipe, derive
from mmsign.operators.simulation.disguises import upsampled
from mmsign.operators.simulation.signers import Generated
from mmsign.serving.schemas import TenantChanges
from mmsign.serving.service import enrolment, publications, refusals, signers, tenants
from mmsign.serving.service.service import VerificationService
from mmsign.serving.store.store import Store

T = np.arange(80) / 100
TICK = PenTrace(T, {"x": T, "y": np.abs(T - 0.2)})


@pytest.fixture
def service(home):
    return VerificationService(Store())


@pytest.fixture
def too_coarse(service, monkeypatch):
    """A served model whose recipe refuses the traces in this list."""
    traces = []

    def choosy(trace, *arguments):
        if any(np.array_equal(trace.t, one.t) for one in traces):
            raise PoorSignature("too_coarse", "the recording is too coarse")
        return RECIPES[RECIPE](trace, *arguments)

    enrol(service, *map(pen, range(5)))
    monkeypatch.setitem(RECIPES, "choosy", choosy)
    publications.publish(service.store, BANK, replace(installed_model("pen", "dtw"), recipe=Recipe("choosy")))
    return traces


def test_a_tick_is_not_enrolled(service):
    with refused("too_simple", "file 1"):
        enrol(service, pen(0), TICK)
    assert counts(service.store) == [0] * 4


def test_a_tick_that_is_already_enrolled_is_still_judged(service, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(enrolment, "require_protectable", lambda *_: None)
        enrol(service, TICK)
    assert [verify(service, one).reason for one in (TICK, pen(0))] == ["replay", "no_match"]


def test_the_answer_gives_each_sensors_quality_and_says_when_to_add(service):
    def said(*recordings):
        return [
            (one.sensor, one.references, one.grade, one.add_signature) for one in enrol(service, *recordings).quality
        ]

    steady = [Generated(11, 2, "genuine", number, 0.5).trace() for number in range(6)]
    assert said(*steady[:2]) == [("pen", 2, "unknown", True)]
    assert said(*steady[2:5], radar(0)) == [("pen", 5, "good", False), ("radar", 1, "unknown", True)]
    tenants.change_tenant(service.store, BANK, TenantChanges(threshold_shift=20))
    assert said(steady[5])[0] == ("pen", 6, "weak", True)


def test_an_unsteady_signers_template_is_graded_lower():
    model = installed_model("pen")
    steady, unsteady = (
        template_quality(model, [derive(Generated(11, 2, "genuine", n, factor).trace())[1] for n in range(5)])
        for factor in (0.5, 3)
    )
    assert (steady.grade, unsteady.grade) == ("good", "weak") and "another day" in unsteady.advice
    assert not (full := TemplateQuality(10, unsteady.margin)).add_signature and "enrol anew" in full.advice


def test_grading_costs_no_more_for_many_references(monkeypatch):
    sizes, model_enrol = [], Model.enrol
    monkeypatch.setattr(Model, "enrol", lambda model, given: sizes.append(len(given)) or model_enrol(model, given))
    assert template_quality(installed_model("pen"), [derive(pen(n % 10))[1] for n in range(50)]).references == 50
    assert sizes == [8] * 5


def test_a_reference_that_is_refused_now_is_left_out(service, too_coarse):
    too_coarse.append(pen(0))
    assert verify(service, pen(6)).accepted
    answer = enrol(service, pen(5))
    assert answer.quality[0].references == 5
    assert answer.quality[0].left_out == {answer.references[0].id: "the recording is too coarse"}
    assert len(signers.genuine_references(service.store, "bank", "A", "pen", Recipe("choosy"))) == 5


def test_a_signer_with_no_usable_reference_is_told_to_enrol_anew(service, too_coarse):
    too_coarse += map(pen, range(5))
    with refused("no_references", "too coarse.*enrol new ones"):
        verify(service, pen(6))
    enrol(service, *map(pen, range(5, 9)))
    assert verify(service, pen(9)).accepted


def test_a_signature_that_the_model_refuses_gets_sign_again_and_is_no_failure(service, too_coarse, monkeypatch):
    too_coarse.append(pen(6))
    monkeypatch.setattr(refusals, "UNUSABLE_EACH_WINDOW", 1)
    assert ((verdict := verify(service, pen(6))).reason, verdict.message) == (
        "sign_again",
        "the recording is too coarse",
    )
    assert signers.describe_signer(service.store, "bank", "A").failures == 0
    with refused("rate_limited"):
        verify(service, pen(6))


def test_a_copy_drawn_up_from_too_few_points_is_not_judged(service):
    enrol(service, *map(pen, range(3)))
    copy = upsampled(pen(1), 18, np.random.default_rng(0))
    assert (verdict := verify(service, copy)).reason == "sign_again" and "too few to judge" in verdict.message
