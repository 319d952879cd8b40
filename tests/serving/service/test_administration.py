"""Keys, the search for signers, the audit trail and the history of models."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
from signing import BANK, NOTARY, enrol, later, verify
from support import pen, refused

from mmsign.formats import MmsignError
from mmsign.models import model_file
from mmsign.models.model import installed_model, parse_model
from mmsign.serving.local_client import LocalClient
from mmsign.serving.schemas import TenantChanges
from mmsign.serving.service import access, publications
from mmsign.serving.store import audit
from mmsign.serving.store.store import Store, record


def test_a_key_works_through_its_last_day(store, monkeypatch):
    bank, tomorrow = LocalClient(store, "bank"), datetime.now(UTC).date() + timedelta(days=1)
    key = bank.create_key("temp", "enroller", tomorrow).key
    later(monkeypatch, 1)
    assert access.authenticate(store, key).role == "enroller"
    later(monkeypatch, 1)
    with refused("bad_key"):
        access.authenticate(store, key)
    with refused("bad_request", "expired already"):
        bank.create_key("late", "station", tomorrow)


def test_the_last_admin_key_is_not_revoked_by_accident(store):
    bank = LocalClient(store, "bank")
    admins = [bank.create_key("", "admin").id for _ in range(4)]
    admin = access.authenticate(
        store, bank.create_key("nearly over", "admin", datetime.now(UTC) + timedelta(hours=1)).key
    )

    def revoke(key_id):
        try:
            access.revoke_key(Store(store.config), admin, key_id)
        except MmsignError as error:
            return error.code

    with ThreadPoolExecutor(4) as pool:
        assert [code for code in pool.map(revoke, admins) if code] == ["last_admin_key"]
    for key_id in admins:
        access.revoke_key(store, admin, key_id, force=True)
    assert [key.revoked for key in access.list_keys(store, "bank")] == [True] * 4 + [False]


def test_signers_are_searched_and_lookalikes_pointed_out(service, bank):
    for name in ("Jürgen Groß", "100%", "x_y"):
        assert not enrol(service, pen(0), name=name).similar
    assert not enrol(service, pen(0), name="jürgen groß", caller=NOTARY).similar
    assert enrol(service, pen(0), name="JÜRGEN  GROSS").similar == ["Jürgen Groß"]
    found = {text: {row.id for row in bank.signers(search=text)} for text in ("Üenn", "ÜRGENGR", "%", "_")}
    assert found == {"Üenn": set(), "ÜRGENGR": {"Jürgen Groß", "JÜRGEN  GROSS"}, "%": {"100%"}, "_": {"x_y"}}


def test_signers_who_wait_or_often_fail_are_listed(service, bank, monkeypatch):
    def listed():
        return [[row.id for row in bank.signers(only=only)] for only in ("delayed", "failing")]

    enrol(service, pen(0), name="B")
    for number, expected in enumerate(([[], []], [[], []], [[], ["A"]], [[], ["A"]], [["A"], ["A"]])):
        verify(service, pen(number, signer=1))
        assert listed() == expected
    later(monkeypatch, 1)
    assert verify(service, pen(6)).accepted and listed() == [[], ["A"]]
    later(monkeypatch, 30)
    assert listed() == [[], []]


def test_removing_a_reference_says_what_goes_with_it(service, bank):
    bank.change_tenant(TenantChanges(follow_drift=True))
    verify(service, pen(6))
    first, *_, drifted = bank.signer("A").references
    asked = bank.remove_reference("A", first.id, dry_run=True)
    assert asked.removed == [first, drifted] and len(asked.references) == 6
    done = bank.remove_reference("A", first.id)
    assert done.removed == asked.removed and len(done.references) == 4


def test_the_trail_is_filtered_and_paged(store, monkeypatch):
    bank = LocalClient(store, "bank")
    old, new = (bank.create_key("desk", "station").id for _ in range(2))
    with store.database.writing() as connection:
        for hour, (actor, signer) in enumerate([(old, "A"), (new, "B"), ("local", "A"), (new, "A")]):
            at = datetime(2026, 3, 1, 21, tzinfo=UTC).timestamp() + 3600 * hour + 0.1234567
            record(
                connection, "bank", actor, "enrol" if hour == 2 else "verify", signer=signer, subject=str(hour), time=at
            )

    def found(**filters):
        return "".join(event.subject for event in bank.audit(**{"until": "2026-12-31"} | filters))

    assert [found(signer="A"), found(station="desk"), found(station=old), found(action="enrol")] == [
        "320",
        "310",
        "0",
        "2",
    ]
    assert [found(until="2026-03-01"), found(since="2026-03-02"), found(since="2026-03-01T23:00+01:00")] == [
        "210",
        "3",
        "321",
    ]
    assert found(since="2026-03-02", time_zone="Europe/Berlin") == "32" and found(signer="a") == ""
    assert found(signer="A", station="desk", action="verify") == "30" and found(station=new, outcome="match") == ""
    monkeypatch.setattr(audit, "EXPORTED_AT_ONCE", 3)
    exported = csv.DictReader(io.StringIO("".join(bank.audit_csv(until="2026-12-31"))))
    assert [(row["subject"], datetime.fromisoformat(row["time"])) for row in exported] == [
        (event.subject, event.time) for event in bank.audit(until="2026-12-31")
    ]
    second = bank.audit(2, until="2026-12-31")[1]
    assert found(since=second.time, until=second.time) == "2" and found(before=second.id, limit=1) == "1"
    assert [event.station for event in bank.audit(2, until="2026-12-31")] == ["desk", None]


def test_the_csv_states_its_zone_and_keeps_names_as_text(store):
    names = ["0047110", "4711", "12345678901234567", "3-1", "x;=1+1;y", 'x; "@a', "=1+1", "Ann"]
    bank = LocalClient(store, "bank")
    bank.create_key("", "station")
    with store.database.writing() as connection:
        for name in reversed(names):
            record(connection, "bank", "local", "enrol", signer=name, time=1782864000.0)
    text = "".join(bank.audit_csv(action="enrol", time_zone="Europe/Berlin")).removeprefix("\ufeff")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["signer"] for row in rows] == [
        "'0047110",
        "4711",
        "'12345678901234567",
        "'3-1",
        "x;'=1+1;y",
        "x;' \"@a",
        "'=1+1",
        "Ann",
    ]
    assert (rows[0]["time"], rows[0]["time_zone"]) == ("2026-07-01T02:00:00+02:00", "Europe/Berlin")
    for separator in ",;":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
        assert not any(cell.lstrip(' "').startswith(tuple("=+-@")) for cell in cells)


def test_models_have_a_history_and_come_back_as_they_went(service, bank):
    dtw, aligned, installed = (installed_model("pen", method) for method in ("dtw", "aligned", "meta"))
    for model in (dtw, aligned):
        publications.publish_upload(bank.store, BANK, model.to_bytes())
    bank.roll_back("pen")
    listed = [(one.version, one.served, bool(one.withdrawn)) for one in bank.models() if one.sensor == "pen"]
    assert listed == [(aligned.version, False, True), (dtw.version, True, False), (installed.version, False, False)]
    for name, model in (("pen", dtw), (aligned.version, aligned), (installed.version, installed)):
        assert parse_model(bank.model_file(name)).version == model.version
    with refused("not_found"):
        publications.model_file(bank.store, NOTARY, dtw.version)


def test_an_upload_that_gives_no_verdict_is_not_served(home):
    bank, model = LocalClient(Store(), "default"), installed_model("pen")
    weights = {name: np.zeros(3, np.float32) for name in model.verifier.weights}
    _, about = model_file.unpack(model.to_bytes())
    huge = model_file.pack(weights, about | {"method": "maml", "sizes": {"width": 4096, "layers": 4096}})
    for data, code in (
        (replace(model, verifier=model.verifier.with_weights(weights)).to_bytes(), "bad_model"),
        (huge, "bad_model"),
        (b"not a model", "damaged"),
    ):
        with refused(code):
            publications.publish_upload(bank.store, bank.caller, data)
    assert all(one.published is None for one in bank.models())
