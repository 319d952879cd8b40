"""A signing box that has moved since enrolment, or during it."""

import csv
import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from signing import enrol, verify
from support import QUIET, SMALL, pen, radar, refused

from mmsign.formats.signature import signature_bytes
from mmsign.models.model import ModelChoice, installed_model
from mmsign.models.places import Place, centre, group_by_place, matching_place
from mmsign.models.verifiers import meta
from mmsign.operators import derive
from mmsign.operators.simulation.scene import simulate
from mmsign.pipelines.score import score_trials
from mmsign.serving.service.service import VerificationService
from mmsign.serving.store import signer_record
from mmsign.serving.store.store import Store


@cache
def signed(number, sideways_m=0.0, distance_m=0.3, label="genuine", rx_mask=15):
    """The simulated box moves to the signer's right as `sideways_m` rises."""
    scene = replace(QUIET, sideways_m=sideways_m, distance_m=distance_m)
    return derive(simulate(pen(number, 0, label), replace(SMALL, rx_mask=rx_mask), scene, number).capture)[0]


def upside_down(signature):
    return replace(signature, samples=signature.samples[:, ::-1].copy())


def verdict(references, questioned):
    return installed_model("radar").verify(references, questioned)


USUAL = [0, 1, 2, 3, 4]


@pytest.mark.parametrize("mounted", [lambda signature: signature, upside_down])
@pytest.mark.parametrize(
    ("sideways_m", "distance_m", "way"),
    [(0.15, 0.3, "15 cm left"), (-0.25, 0.3, "25 cm right"), (0, 0.52, "20 cm nearer"), (0.1, 0.15, "15 cm farther")],
)
def test_a_moved_box_is_told_the_way_back_whichever_way_up_the_board_is(mounted, sideways_m, distance_m, way):
    with refused("misplaced", way):
        verdict([mounted(signed(n)) for n in USUAL], mounted(signed(5, sideways_m, distance_m)))


@pytest.mark.parametrize(("sideways_m", "distance_m"), [(0, 0.3), (0.03, 0.3), (0, 0.15), (0, 0.44)])
def test_a_harmless_move_changes_no_score(sideways_m, distance_m):
    model = installed_model("radar")
    features = [derive(one)[1] for one in (*map(signed, USUAL), signed(5, sideways_m, distance_m))]
    *references, questioned = (model.prepare(replace(one, placement=None)) for one in features)
    unplaced = model.decide(model.enrol(references), questioned)
    assert verdict([signed(n) for n in USUAL], signed(5, sideways_m, distance_m)) == unplaced


def test_each_place_is_judged_by_its_own_references():
    here, there = [signed(n) for n in (0, 1, 2)], [signed(n, 0.15) for n in (3, 4)]
    mixed = [there[0], *here, there[1]]
    assert verdict(mixed, signed(5)) == verdict(here, signed(5))
    assert verdict(mixed, signed(5, 0.15)) == verdict(there, signed(5, 0.15))
    with refused("misplaced", "25 cm right"):
        verdict(mixed, signed(5, -0.25))


def test_references_from_beside_the_body_are_a_place_of_their_own():
    near, far = [signed(n) for n in (0, 1)], [signed(n, 0, 0.52) for n in (2, 3, 5)]
    assert verdict(near + far, signed(6)) == verdict(near, signed(6))
    assert verdict(near + far, signed(6, 0, 0.52)) == verdict(far, signed(6, 0, 0.52))


def test_references_of_one_receiver_are_held_to_a_stricter_score(monkeypatch):
    def scores():
        return [verdict([signed(n, rx_mask=mask) for n in (0, 1)], signed(5)).score for mask in (1, 15)]

    strict = scores()
    monkeypatch.setattr(meta, "ONE_RECEIVER_GAIN", 0)
    assert np.subtract(scores(), strict) == pytest.approx([0.6, 0], abs=0.02)


def test_one_receiver_knows_only_the_range():
    references = [signed(n, rx_mask=1) for n in (0, 1)]
    assert math.isfinite(verdict(references, signed(5, 0.15)).score)
    assert math.isfinite(verdict([signed(0), *references], signed(5, 0.15, rx_mask=1)).score)
    with refused("misplaced", "20 cm nearer"):
        verdict(references, signed(5, 0, 0.52))


@pytest.mark.parametrize("error_deg", [2.6, 5.5])
@pytest.mark.parametrize("count", [1, 5, 50])
def test_errors_of_bearing_hardly_ever_split_a_place_or_ask_again(error_deg, count):
    drawn = np.random.default_rng(0).normal(0, error_deg, (500 // (count + 4), count + 1))
    for bearings in drawn.tolist():
        hand, *references = (Place(1, 0.3, bearing, error_deg, 1) for bearing in bearings)
        assert len(group_by_place(references)) == 1 and matching_place([centre(references)], hand) == 0


def test_the_service_and_score_give_a_forger_and_the_signer_the_same_answer(home, tmp_path):
    service, moved = VerificationService(Store()), [signed(5, 0.15), signed(0, 0.15, label="skilled")]
    enrol(service, *map(signed, USUAL))
    verdicts = [verify(service, one) for one in moved]
    assert [(one.reason, one.score) for one in verdicts] == [("sign_again", None)] * 2
    assert verdicts[0].message.startswith("move about 15 cm left")
    for number, one in enumerate([*map(signed, USUAL), *moved]):
        (tmp_path / f"{number}.mmsig").write_bytes(signature_bytes(one))
    listed = "|".join(f"{number}.mmsig" for number in USUAL)
    (tmp_path / "trials.csv").write_text(f"references,questioned\n{listed},5.mmsig\n{listed},6.mmsig\n")
    score_trials(tmp_path / "trials.csv", tmp_path / "out.csv", ModelChoice())
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [(row["score"], row["error"]) for row in rows] == [("", f"misplaced: {one.message}") for one in verdicts]


def test_signing_again_is_no_failure_and_leaves_nothing_to_replay(home, monkeypatch):
    monkeypatch.setattr(signer_record, "REMEMBERED", {"accepted": 2, "rejected": 2, "undecided": 2})
    service, moved = VerificationService(Store()), signed(5, 0.15)
    enrol(service, *map(signed, USUAL))
    assert verify(service, missed := signed(7), stricter_by=20).reason == "no_match"
    flood = [signed(0, 0.15, label="skilled")] * 6
    assert [verify(service, one).reason for one in (moved, *flood)] == ["sign_again"] * 7
    assert verify(service, missed).reason == "replay"
    steering = np.exp(-1j * np.pi * math.sin(math.atan(0.15 / 0.3)) * np.arange(4)).astype(np.complex64)
    assert verify(service, replace(moved, samples=moved.samples * steering[:, None, None])).reason == "replay"
    assert verify(service, signed(6)).accepted


def test_enrolment_notices_references_from_two_places(home):
    service = VerificationService(Store())
    assert "places" not in enrol(service, *map(radar, USUAL)).quality[0].advice
    quality = enrol(service, signed(6, 0.15)).quality[0]
    assert quality.add_signature and "2 places before the radar (5 + 1)" in quality.advice
    stranger = simulate(pen(0, signer=1), SMALL, replace(QUIET, sideways_m=-0.25), 0).capture
    with refused("different_signature", "box was moved"):
        enrol(service, stranger)
