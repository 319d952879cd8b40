"""References and labels reach an archive, through the store and through the service."""

from collections import Counter

import pytest
from signing import NOTARY, enrol, later, verify
from support import extracted, pen, plain_server

from mmsign.formats.signature import signature_bytes
from mmsign.formats.stores.archive import Archive, ShardReader
from mmsign.models.model import installed_model
from mmsign.pipelines.ingest import ingest
from mmsign.pipelines.samples import Samples
from mmsign.serving import export as exporting
from mmsign.serving.client import Client
from mmsign.serving.export import export
from mmsign.serving.schemas import TenantChanges
from mmsign.serving.service.adaptation import EnrolledSigners
from mmsign.serving.store.backup import back_up
from mmsign.serving.store.restore import restore


def held(location):
    """Each row's signer and label, by its bytes."""
    archive = Archive(location)
    items = archive.copies()[0]
    rows = {
        b"".join(ShardReader(archive.folder, item.shard).checked(item)): (
            item.record.labels.signer,
            item.record.labels.label,
        )
        for item in items
    }
    assert len(rows) == len(items)
    return rows


def done(outcome):
    return outcome.done, outcome.already, outcome.replaced, outcome.withdrawn


@pytest.fixture
def labelled(service, bank):
    """Gives the verdict that is labelled genuine."""
    bank.change_tenant(TenantChanges(keep_days=10, follow_drift=True))
    enrol(service, pen(0, signer=2), caller=NOTARY)
    genuine, _unlabelled = (verify(service, pen(number)) for number in (6, 7))
    bank.label(genuine.id, "genuine")
    bank.label(verify(service, pen(0, label="skilled")).id, "skilled")
    bank.label(verify(service, pen(0)).id, "skilled")  # A replay.
    return genuine


def test_only_what_a_person_vouches_for_is_exported_and_only_once(service, bank, labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "MOST_IDS", 3)
    expected = {signature_bytes(pen(number)): ("A", "genuine") for number in (0, 1, 2, 3, 4, 6)}
    expected[signature_bytes(pen(0, label="skilled"))] = ("A", "skilled")
    with plain_server(bank.store) as url, Client(url, bank.create_key("", "admin").key) as client:
        assert done(export(client, tmp_path / "archive")) == (7, 0, 0, 0) and held(tmp_path / "archive") == expected
        enrol(service, pen(0, signer=1), name="B")
        assert done(export(bank, tmp_path / "archive")) == (1, 7, 0, 0)
        bank.delete("B")
        assert done(export(client, tmp_path / "archive")) == (0, 7, 0, 1) and held(tmp_path / "archive") == expected
    assert [(one.signer, one.outcome) for one in bank.audit(1, action="export")] == [("B", "signatures: 1")]
    for_adapt = EnrolledSigners(bank.store, "bank", installed_model("pen"))
    assert Counter(labels.label for labels, _ in for_adapt.rows(["bank/A"])) == {"genuine": 6, "skilled": 1}


def test_an_export_outlasts_expiry_and_follows_corrections_and_removals(bank, labelled, tmp_path, monkeypatch):
    export(bank, archive := tmp_path / "archive")
    later(monkeypatch, 11)
    bank.label(labelled.id, "imitative")
    bank.remove_reference("A", bank.signer("A").references[0].id)
    assert done(export(bank, archive)) == (0, 5, 1, 1) and done(export(bank, archive)) == (0, 6, 0, 0)
    assert held(archive)[signature_bytes(pen(6))] == ("A", "imitative") and signature_bytes(pen(0)) not in held(archive)
    assert extracted(archive, tmp_path / "features").done == 6
    (signer,) = Samples(tmp_path / "features", "pen").signers()
    assert [len(kind) for kind in signer.samples] == [4, 1, 1]


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_erase_finds_the_export_and_leaves_other_rows(bank, labelled, dataset, mmsign, tmp_path):
    ingest(dataset, tmp_path / "archive")
    assert mmsign("export archive --tenant bank")[0] == 0 and len(held(tmp_path / "archive")) == 8 + 7
    status, text = mmsign("erase A --tenant bank")
    assert status == 0 and f"7 signatures erased from {tmp_path / 'archive'}" in text
    assert mmsign("export archive --tenant bank")[0] == 0 and len(held(tmp_path / "archive")) == 8


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_an_erasure_fails_until_it_has_reached_every_export(bank, mmsign, tmp_path):
    for name in ("away", "gone", "here"):
        export(bank, tmp_path / name)
    away, _ = ((tmp_path / name).rename(tmp_path / f"{name}.moved") for name in ("away", "gone"))
    status, text = mmsign("erase A --tenant bank")
    assert status == 2 and text.count("may still hold the signer") == 2 and not held(tmp_path / "here")
    away.rename(tmp_path / "away")
    assert [mmsign("export gone --forget --tenant bank")[0] for _ in range(2)] == [0, 2]
    assert mmsign("erase A --tenant bank")[0] == 0 and not held(tmp_path / "away")


def test_a_deletion_also_reaches_an_enrolment_that_a_restore_dropped(service, bank, tmp_path):
    back_up(bank.store, tmp_path / "before")
    enrol(service, pen(0, signer=1), name="late")
    export(bank, tmp_path / "archive")
    back_up(bank.store, tmp_path / "after")
    restore(bank.store, tmp_path / "before", replace=True)
    enrol(service, pen(1, signer=1), name="late")
    bank.delete("late")
    restore(bank.store, tmp_path / "after", replace=True)
    export(bank, tmp_path / "archive")
    assert {name for name, _ in held(tmp_path / "archive").values()} == {one.id for one in bank.signers()} == {"A"}


def test_a_signature_that_was_labelled_and_then_enrolled_is_trained_on_once(service, bank, labelled, tmp_path):
    enrol(service, pen(6))
    export(bank, tmp_path / "archive")
    extracted(tmp_path / "archive", tmp_path / "features")
    for_adapt = EnrolledSigners(bank.store, "bank", installed_model("pen")).read(["bank/A"])
    for (signer,) in (Samples(tmp_path / "features", "pen").signers(), for_adapt):
        assert [len(kind) for kind in signer.samples] == [6, 1, 0]
