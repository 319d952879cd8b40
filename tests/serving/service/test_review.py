"""The review band, labels, and the rates of verdicts."""

from datetime import UTC, datetime, timedelta

import pytest
from signing import counts, later, verify
from support import pen, refused

from mmsign.models.model import installed_model
from mmsign.serving.receipts import check_receipt
from mmsign.serving.schemas import TenantChanges
from mmsign.serving.service import access, retention
from mmsign.serving.store import signer_record, tables


@pytest.fixture
def missing_by(service, bank):
    """Has a genuine signature miss the threshold by so much, under a review band of 1."""
    bank.change_tenant(TenantChanges(review_band=1))

    def judge(number, margin, **options):
        decision = installed_model("pen").verify([pen(one) for one in range(5)], pen(number))
        return verify(service, pen(number), stricter_by=decision.score - decision.threshold + margin, **options)

    return judge


def test_doubt_waits_for_a_person_whose_decision_the_caller_reads(bank, missing_by, monkeypatch):
    desk = access.authenticate(bank.store, bank.create_key("desk", "station").key)
    assert [missing_by(6, -0.01).reason, missing_by(7, 1.01).reason] == ["match", "no_match"]
    first, second = missing_by(8, 0.99, caller=desk, transaction="T"), missing_by(9, 0.01)
    assert (first.accepted, first.reason, first.score, bank.signer("A").failures) == (False, "review", None, 3)
    later(monkeypatch, 400)
    retention.expire(bank.store)
    assert [one.id for one in bank.reviews()] == [first.id, second.id] == [first.id, bank.reviews(first.id)[0].id]
    assert len(bank.drawing(first.id).references) == 5
    decided = bank.label(first.id, "genuine", "I know her")
    assert (decided.review, decided.accepted, decided.kept, bank.signer("A").failures) == ("approved", False, False, 2)
    claims = check_receipt(decided.review_receipt, bank.receipt_keys())
    assert (claims["review"], claims["transaction"], claims["id"]) == ("approved", "T", first.id)
    assert bank.label(first.id, "genuine") == decided and bank.signer("A").failures == 2
    assert bank.label(second.id, "imitative").review == "declined" and not bank.reviews()
    assert [event.outcome for event in bank.audit(action="review")] == ["declined", "approved"]
    assert counts(bank.store, [tables.questioned]) == [0]


def test_a_forgery_label_takes_an_approval_back_for_good(bank, missing_by):
    verdict = missing_by(6, 0.5)
    labels = ("genuine", "skilled", "genuine")
    assert [bank.label(verdict.id, label).review for label in labels] == ["approved", "declined", "declined"]


def test_reviews_are_no_free_tries_and_a_copy_gets_none(service, bank, missing_by, monkeypatch):
    monkeypatch.setattr(signer_record, "REMEMBERED", {"accepted": 2, "rejected": 2})
    bank.label(missing_by(6, 0.5).id, "genuine")
    waiting = [missing_by(number, 0.5) for number in (7, 8, 9, 10)]
    assert missing_by(6, 0.5).reason == "replay"
    with refused("delayed"):
        verify(service, pen(11))
    bank.label(waiting[0].id, "genuine")
    assert verify(service, pen(11)).accepted


@pytest.mark.parametrize("clearing", ["accept", "admin"])
def test_a_late_approval_takes_back_no_failure_of_another_signature(service, bank, missing_by, clearing):
    waiting = missing_by(6, 0.5)
    verify(service, pen(7)) if clearing == "accept" else bank.lift_delay("A")
    verify(service, pen(0, signer=1))
    bank.label(waiting.id, "genuine")
    assert bank.signer("A").failures == 1


@pytest.mark.parametrize("keep_days", [0, 5])
def test_fraud_that_comes_to_light_leaves_the_template(service, bank, keep_days):
    unkept = verify(service, pen(7))
    bank.change_tenant(TenantChanges(keep_days=keep_days, follow_drift=True))
    verdict = verify(service, pen(6))
    assert len(bank.signer("A").references) == 6
    assert bank.verdict(verdict.id).drift_references == [bank.signer("A").references[5].id]
    found = bank.label(verdict.id, "skilled")
    assert (found.accepted, found.label, found.review, len(bank.signer("A").references)) == (True, "skilled", None, 5)
    with refused("not_kept", "keep_days"):
        bank.label(unkept.id, "skilled")


def test_rates_by_day_station_and_model_and_what_a_band_buys(service, bank, missing_by, monkeypatch):
    desk = access.authenticate(bank.store, bank.create_key("desk", "station").key)
    noon = datetime.now(UTC).replace(hour=12) + timedelta(days=1)
    later(monkeypatch, (noon - datetime.now(UTC)) / timedelta(days=1))
    assert verify(service, pen(6)).accepted
    bank.label(missing_by(7, 0.4, caller=desk).id, "genuine")
    later(monkeypatch, 1)
    missing_by(8, 1.2, caller=desk)
    period = {"since": noon.date(), "until": noon.date() + timedelta(days=2)}

    def counted(*fields, **query):
        return [tuple(getattr(row, name) for name in fields) for row in bank.rates(**period | query)]

    day, next_day = noon.date(), noon.date() + timedelta(days=1)
    assert counted("day", "verdicts", "approved", by="day") == [(next_day, 1, 0), (day, 2, 1)]
    assert counted("day", by="day", time_zone="Pacific/Kiritimati") == [(next_day + timedelta(days=1),), (next_day,)]
    assert counted("station", "accepted", "rejected", "review", by="station") == [(None, 1, 0, 0), ("desk", 0, 1, 1)]
    assert counted("model_version", "verdicts", by="model", until=day) == [(installed_model("pen").version, 2)]
    assert [(one.review_band, one.reviewed, one.labelled_genuine) for one in bank.bands(**period)[:3]] == [
        (0.5, 1, 1),
        (1, 1, 1),
        (1.5, 2, 1),
    ]
    with refused("bad_request", "366 days"):
        bank.rates(since="2001-01-01")
