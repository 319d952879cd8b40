"""The service and its store, on SQLite and PostgreSQL alike."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from signing import BANK, BIOMETRIC, NOTARY, counts, enrol, verify
from sqlalchemy import select
from support import disguised, pen, radar, refused

from mmsign.formats import PenTrace
from mmsign.models.model import installed_model
from mmsign.operators.features import RECIPES
from mmsign.operators.simulation import desk
from mmsign.serving.schemas import TenantChanges
from mmsign.serving.service import access, publications, refusals, signers, tenants
from mmsign.serving.service.service import VerificationService
from mmsign.serving.store import audit, signer_record, tables
from mmsign.serving.store.store import Store, StoreConfig


def test_the_migrations_make_the_tables_that_the_code_uses(store):
    with store.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_verdicts(service):
    assert verify(service, pen(6)).accepted
    assert [verify(service, one).reason for one in (pen(0, label="skilled"), pen(0, signer=1))] == ["no_match"] * 2
    assert [verify(service, one).reason for one in (pen(0), disguised(pen(6)))] == ["replay"] * 2
    dot = PenTrace(pen(0).t, {"x": 0 * pen(0).t, "y": 0 * pen(0).t})
    assert verify(service, dot).reason == "sign_again"
    assert signers.describe_signer(service.store, "bank", "A").failures == 4
    assert [event.outcome for event in audit.events(service.store, "bank")[:2]] == ["sign_again", "replay"]
    with refused("unknown_signer"):
        verify(service, pen(7), caller=NOTARY)


def test_a_near_miss_on_a_slow_pad_is_no_failure(service):
    def missing_by(margin, trace):
        decision = installed_model("pen").verify([pen(number) for number in range(5)], trace)
        tenants.change_tenant(
            service.store, BANK, TenantChanges(threshold_shift=decision.score - decision.threshold + margin)
        )
        return verify(service, trace).reason, signers.describe_signer(service.store, "bank", "A").failures

    slow = [desk.at_rate(pen(number), np.random.default_rng(0), 30) for number in (6, 7)]
    assert missing_by(0.3, pen(8)) == ("no_match", 1)
    assert missing_by(0.3, slow[0]) == ("sign_again", 1)
    assert missing_by(0.3, slow[0]) == ("replay", 2)
    assert missing_by(1.5, slow[1]) == ("no_match", 3)


def test_unusable_signatures_cannot_fill_the_trail(service, monkeypatch):
    monkeypatch.setattr(refusals, "UNUSABLE_EACH_WINDOW", 2)
    dot = PenTrace(pen(0).t, {"x": 0 * pen(0).t, "y": 0 * pen(0).t})
    assert [verify(service, dot).reason for _ in range(2)] == ["sign_again"] * 2
    with refused("rate_limited"):
        verify(service, dot)
    assert verify(service, pen(6)).accepted


def test_a_retry_gets_its_first_answer(service):
    first = verify(service, pen(6), key="k")
    assert first.accepted and verify(VerificationService(service.store), pen(6), key="k") == first
    with refused("key_reused"):
        verify(service, pen(0, signer=1), key="k")
    assert enrol(service, pen(8), key="e") == enrol(service, pen(8), key="e")


def test_of_two_simultaneous_copies_only_one_is_accepted(service):
    with ThreadPoolExecutor(4) as pool:
        verdicts = list(pool.map(lambda _: verify(VerificationService(Store(service.store.config)), pen(6)), range(4)))
    assert sorted(verdict.reason for verdict in verdicts) == ["match", "replay", "replay", "replay"]


def test_five_failures_delay_the_signer_on_every_replica(service):
    assert not any(verify(service, pen(number, signer=1)).accepted for number in range(5))
    for key in (None, "k"):
        with refused("delayed"):
            verify(VerificationService(service.store), pen(6), key=key)
    signers.lift_delay(service.store, BANK, "A")
    assert verify(service, pen(6)).accepted


def test_failures_cannot_push_an_accepted_signature_out_of_the_history(service, monkeypatch):
    monkeypatch.setattr(signer_record, "REMEMBERED", {"accepted": 2, "rejected": 2})
    verify(service, pen(6))
    for number in range(4):
        verify(service, pen(number, signer=1))
    assert verify(service, pen(6)).reason == "replay"
    assert counts(service.store)[2] == 5 + 1 + 2


def test_enrolment_takes_all_or_nothing_and_names_the_culprit(service):
    with refused("duplicate", "file 1"):
        enrol(service, pen(7), disguised(pen(2)))
    with refused("different_signature", "file 1"):
        enrol(service, pen(7), pen(0, signer=1))
    assert counts(service.store)[0] == 5


def test_concurrent_enrolments_all_count(store):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: enrol(VerificationService(Store(store.config)), pen(number)), range(8)))
    assert len(signers.describe_signer(store, "bank", "A").references) == 8


def test_an_acknowledged_enrolment_outlives_a_kill(store):
    script = f"""
import os, pathlib, support
from mmsign.serving.service import publications, access
from mmsign.serving.service import publications, attempts
from mmsign.serving.service import publications, service
from mmsign.serving.store import store
place = store.StoreConfig(pathlib.Path({str(store.config.home)!r}), {store.config.database_url!r})
offered = [(attempts.Attempt.of("", support.pen(0)), "genuine")]
service.VerificationService(store.Store(place)).enrol(access.local_caller("bank"), "A", offered)
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2]).returncode == -9
    assert verify(VerificationService(store), pen(0)).reason == "replay"


def test_a_change_on_one_replica_holds_at_once_on_another(service):
    other = VerificationService(Store(service.store.config))
    assert verify(other, pen(6)).accepted
    signers.delete_signer(service.store, BANK, "A")
    assert counts(service.store) == [0] * 4
    enrol(service, *(pen(number, signer=1) for number in range(5)))
    assert not verify(other, pen(7)).accepted


def test_a_tenant_rolls_to_a_model_and_back_without_signing_again(service):
    enrol(service, *map(pen, range(5)), caller=NOTARY)
    publications.publish(service.store, BANK, installed_model("pen", "dtw"))
    assert verify(service, pen(6)).model_version.startswith("dtw")
    assert verify(service, pen(6), caller=NOTARY).model_version.startswith("meta")
    publications.roll_back(service.store, BANK, "pen")
    tenants.change_tenant(service.store, BANK, TenantChanges(threshold_shift=20))
    assert (strict := verify(service, pen(7))).model_version.startswith("meta") and not strict.accepted


def test_a_tenant_keeps_its_model_when_the_recipe_changes(service, earlier_recipe):
    publications.publish(service.store, BANK, earlier_recipe)
    tenants.change_tenant(service.store, BANK, TenantChanges(follow_drift=True))
    assert (verdict := verify(service, pen(6))).accepted and verdict.model_version == earlier_recipe.version
    assert not verify(service, pen(0, label="skilled")).accepted


def test_no_other_model_stands_in_for_one_that_cannot_be_used(service, earlier_recipe):
    publications.publish(service.store, BANK, earlier_recipe)
    del RECIPES["r0"]
    with refused("unavailable", "upgrade mmsign"):
        verify(service, pen(6))


def test_a_tenant_that_differs_only_in_case_is_refused(service):
    for name in ("Bank", "DEFAULT"):
        with refused("similar_tenant", name.lower()):
            enrol(service, pen(0), caller=access.local_caller(name))


def test_drift_is_followed_only_where_asked_and_can_be_undone(service):
    def drifted():
        return [one for one in signers.describe_signer(service.store, "bank", "A").references if one.origin == "drift"]

    assert verify(service, pen(6)).accepted and not drifted()
    tenants.change_tenant(service.store, BANK, TenantChanges(follow_drift=True))
    assert not verify(service, pen(0, label="skilled")).accepted and not drifted()
    assert all(verify(service, pen(number)).accepted for number in (7, 8)) and drifted()
    for one in drifted():
        signers.remove_reference(service.store, BANK, "A", one.id)
    assert counts(service.store)[0] == 5


def test_two_sensors_get_one_verdict(service):
    enrol(service, *map(radar, range(5)))
    assert (both := verify(service, pen(6), radar(6))).accepted and "+" in both.model_version
    assert verify(service, pen(7), radar(0, signer=1)).reason == "sensors_disagree"


def test_sealed_data_opens_for_no_other_signer(service):
    enrol(service, pen(0, signer=1), name="B")
    with service.store.database.writing() as connection:
        ids = dict(connection.execute(select(tables.signers.c.name, tables.signers.c.id)).all())
        assert not any(
            b"about" in sealed for table in BIOMETRIC[:2] for sealed in connection.scalars(select(table.c.sealed))
        )
        connection.execute(tables.templates.delete())
        connection.execute(
            tables.references.update().where(tables.references.c.signer == ids["B"]).values(signer=ids["A"])
        )
    with refused("unavailable", "another signer"):
        verify(VerificationService(service.store), pen(1, signer=1))


def test_a_deleted_signer_leaves_no_bytes_in_the_files(home):
    enrol(service := VerificationService(Store(StoreConfig(home))), *map(pen, range(3)))
    with service.store.database.reading() as connection:
        pieces = [sealed[:40] for sealed in connection.scalars(select(tables.references.c.sealed))]
    assert any(pieces[0] in path.read_bytes() for path in home.glob("store.db*"))
    signers.delete_signer(service.store, BANK, "A")
    assert not any(piece in path.read_bytes() for path in home.glob("store.db*") for piece in pieces)
    assert all(path.stat().st_mode & 0o077 == 0 for path in (home, home / "store.db", home / "keys/keyring.json"))


def test_a_trimmed_copy_or_one_with_a_longer_pause_is_a_replay(service):
    trace = pen(0)
    trimmed = PenTrace(trace.t[6:-10], {name: values[6:-10] for name, values in trace.channels.items()})
    paused = PenTrace(trace.t + 0.3 * (trace.t > trace.t[np.diff(trace.t).argmax()]), trace.channels)
    assert [verify(service, one).reason for one in (trimmed, paused)] == ["replay"] * 2


def test_another_keys_retry_is_a_replay(service):
    assert verify(service, pen(6), key="1").accepted
    assert verify(service, pen(6), key="1", caller=BANK.model_copy(update={"id": "other"})).reason == "replay"


def test_removing_an_enrolled_reference_takes_the_drifted_ones_with_it(service):
    tenants.change_tenant(service.store, BANK, TenantChanges(follow_drift=True))
    assert verify(service, pen(6)).accepted and counts(service.store)[0] == 6
    first = signers.describe_signer(service.store, "bank", "A").references[0]
    assert len(signers.remove_reference(service.store, BANK, "A", first.id).references) == 4
