"""Backup, restore and key rotation, on SQLite and PostgreSQL alike."""

import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing

import pytest
from signing import BANK, enrol, verify
from support import pen, refused

from mmsign.models.model import installed_model
from mmsign.serving.schemas import TenantChanges
from mmsign.serving.server import Listening, serving
from mmsign.serving.service import access, publications, signers, tenants
from mmsign.serving.service.service import VerificationService
from mmsign.serving.store import audit, backup
from mmsign.serving.store.restore import restore
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store, StoreConfig, record


def test_a_restore_brings_back_nothing_that_was_deleted_or_revoked(service, tmp_path):
    store, key = service.store, access.create_key(service.store, BANK, "admin")
    enrol(service, pen(0, signer=1), name="B")
    backup.back_up(store, tmp_path / "backup")
    signers.delete_signer(store, BANK, "B")
    access.revoke_key(store, BANK, access.authenticate(store, key).id)
    signers.remove_reference(store, BANK, "A", signers.describe_signer(store, "bank", "A").references[0].id)
    with refused("exists", "--replace"):
        restore(store, tmp_path / "backup")
    restore(store, tmp_path / "backup", replace=True)
    assert [(row.id, row.references) for row in signers.list_signers(store, "bank")] == [("A", 4)]
    assert verify(service, pen(6)).accepted
    with refused("bad_key"):
        access.authenticate(store, key)


def test_a_restore_keeps_the_newer_trail_and_what_was_seen(service, tmp_path):
    backup.back_up(service.store, tmp_path / "backup")
    assert verify(service, pen(6)).accepted
    restore(service.store, tmp_path / "backup", replace=True)
    assert [event.action for event in audit.events(service.store, "bank")[:3]] == ["restore", "verify", "enrol"]
    assert verify(service, pen(6)).reason == "replay"


def test_the_master_key_rotates_under_a_running_desk(service):
    before = service.store.keyring.current()
    assert backup.rotate_key(Store(service.store.config), drop_old=True) == 1
    assert before not in (service.store.config.home / "keys/keyring.json").read_text()
    assert verify(service, pen(6)).accepted


def test_a_reference_that_a_restore_drops_is_still_no_new_signature(service, tmp_path):
    backup.back_up(service.store, tmp_path / "backup")
    enrol(service, pen(6))
    assert any("1 references" in note for note in restore(service.store, tmp_path / "backup", replace=True))
    assert verify(service, pen(6)).reason == "replay"
    assert len(enrol(service, pen(6)).references) == 6


def test_a_restore_loosens_nothing_and_says_what_stays(service, tmp_path):
    store = service.store
    tenants.change_tenant(store, BANK, TenantChanges(follow_drift=True))
    backup.back_up(store, tmp_path / "backup")
    tenants.change_tenant(store, BANK, TenantChanges(threshold_shift=2, follow_drift=False))
    before = publications.publish(store, BANK, installed_model("pen", "dtw"))
    for number in range(5):
        verify(service, pen(number, signer=1))
    notes = "\n".join(restore(store, tmp_path / "backup", replace=True))
    assert tenants.describe_tenant(store, "bank") == before
    assert "threshold_shift is 2" in notes and "pen model" in notes and "1 signers stay delayed" in notes
    with refused("delayed"):
        verify(service, pen(6))


def test_a_lost_store_comes_back_with_its_settings_model_and_trail(service, tmp_path):
    tenants.change_tenant(service.store, BANK, TenantChanges(threshold_shift=0.5))
    before = publications.publish(service.store, BANK, installed_model("pen", "dtw"))
    backup.back_up(service.store, tmp_path / "backup")
    trail = [event.action for event in audit.events(service.store, "bank")]
    fresh = Store(StoreConfig(service.store.config.home, f"sqlite:///{tmp_path}/fresh.db"))
    access.create_key(fresh, BANK, "admin")
    restore(fresh, tmp_path / "backup", replace=True)
    assert [event.action for event in audit.events(fresh, "bank")] == ["restore", "create key", *trail]
    assert tenants.describe_tenant(fresh, "bank") == before and verify(VerificationService(fresh), pen(6)).accepted


def test_a_restore_mends_a_signer_whose_newer_master_key_is_lost(service, tmp_path):
    backup.back_up(store := service.store, tmp_path / "backup")
    keyring = (path := store.config.home / "keys/keyring.json").read_text()
    backup.rotate_key(store)
    path.write_text(keyring)
    restore(store := Store(store.config), tmp_path / "backup", replace=True)
    assert verify(VerificationService(store), pen(6)).accepted


def test_a_reference_that_a_second_restore_brings_back_is_one_again(service, tmp_path):
    backup.back_up(service.store, tmp_path / "older")
    enrol(service, pen(6))
    backup.back_up(service.store, tmp_path / "newer")
    for name in ("older", "newer"):
        restore(service.store, tmp_path / name, replace=True)
    with refused("duplicate"):
        enrol(service, pen(6))


def while_uncommitted(store, change, work):
    """Starts the work while another process has made a change, and commits that a little later."""
    with ThreadPoolExecutor(1) as pool:
        with Store(store.config).database.writing() as connection:
            change(connection)
            running = pool.submit(work)
            time.sleep(0.7)
        running.result()


def test_dropping_the_old_key_waits_for_an_enrolment_under_way(service):
    store = service.store
    while_uncommitted(
        store,
        lambda connection: SignerRecord.opened_or_created(store, connection, "bank", "B"),
        lambda: backup.rotate_key(Store(store.config), drop_old=True),
    )
    assert enrol(VerificationService(Store(store.config)), pen(0, signer=1), name="B").references


def test_a_restore_loses_no_audit_row_that_is_committed_meanwhile(service, tmp_path):
    backup.back_up(store := service.store, tmp_path / "backup")
    while_uncommitted(
        store,
        lambda connection: record(connection, "bank", "someone", "meanwhile"),
        lambda: restore(store, tmp_path / "backup", replace=True),
    )
    assert [event.action for event in audit.events(store, "bank")[:3]] == ["restore", "meanwhile", "enrol"]


@pytest.mark.parametrize("store", ["postgresql"], indirect=True)
def test_32_busy_replicas_fit_postgresqls_default_connections(store):
    with ExitStack() as stack:
        for _ in range(32):
            database = Store(store.config).database
            stack.callback(database.engine.dispose)
            pool = database.engine.pool
            for _ in range(pool.size() + pool._max_overflow):
                stack.enter_context(database.reading())
        assert store.database.most_replicas() == 45
    with refused("bad_setting", "max_connections"), serving(Listening(port=0), store.config, max_replicas=46):
        pass


def test_the_keyring_needs_no_hard_links(home, monkeypatch):
    monkeypatch.delattr(os, "link")
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: Store().keyring.current(), range(4)))) == 1


def test_a_first_start_waits_for_another_that_is_making_the_store(home):
    home.mkdir(parents=True)
    with closing(sqlite3.connect(home / "store.db", isolation_level=None)) as other, ThreadPoolExecutor(1) as pool:
        other.execute("BEGIN IMMEDIATE")
        opening = pool.submit(Store, StoreConfig(home))
        assert not wait([opening], timeout=0.3).done
        other.execute("COMMIT")
        assert opening.result().keyring.exists()


def test_sqlite_is_refused_on_a_cluster_before_anything_is_made(home):
    with refused("needs_postgres"), serving(Listening(), StoreConfig(home), address="127.0.0.1:9"):
        pass
    assert not home.exists()
