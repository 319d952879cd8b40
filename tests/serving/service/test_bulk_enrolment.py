"""Many customers at once. The same on Ray Data is in tests/pipelines/test_on_ray.py."""

import csv
from pathlib import Path

import numpy as np
import pytest
from support import disguised, pen, radar, refused

from mmsign.formats import Labels, PenTrace, read_dataset, write_capture, write_pen
from mmsign.formats.stores.archive import Archive
from mmsign.formats.stores.dataset import write_manifest
from mmsign.models.policy import odd_one_out
from mmsign.pipelines.ingest import ingest
from mmsign.serving.local_client import LocalClient
from mmsign.serving.service import bulk_enrolment
from mmsign.serving.service.attempts import Attempt
from mmsign.serving.service.bulk_enrolment import enrol_from
from mmsign.serving.service.screening import screened
from mmsign.serving.store.store import Store

DASH = PenTrace(np.arange(100) / 100, {"x": np.arange(100.0), "y": np.arange(100.0) / 9})


def data_set(folder, customers, tenant=""):
    folder.mkdir(exist_ok=True)
    listed = []
    for place, (name, recordings) in enumerate(customers.items()):
        for number, one in enumerate(recordings):
            file = f"{place}-{number}.{'csv' if one is None or isinstance(one, PenTrace) else 'bin'}"
            if one is not None:
                (write_pen if isinstance(one, PenTrace) else write_capture)(folder / file, one)
            listed.append(Labels(file, name, "skilled" if name == "forged" else "genuine", tenant=tenant))
    write_manifest(folder, listed)
    return folder


@pytest.fixture
def customers(tmp_path):
    return data_set(
        tmp_path / "customers",
        {
            "007": [pen(0, signer=1), *map(pen, range(4)), disguised(pen(1)), DASH, None],
            "Ann": [pen(number, signer=1) for number in range(3)],
            "ann": [pen(0, signer=2)],
            "tie": [pen(0), pen(0, signer=1)],
            "a/b": [pen(0)],
            "forged": [pen(0, label="skilled")],
        },
    )


FINDINGS = [
    *(("007", "signature", code) for code in ("different_signature", "duplicate", "too_simple", "unreadable")),
    ("Ann", "nothing", "similar_name"),
    ("a/b", "signer", "bad_name"),
    ("ann", "nothing", "similar_name"),
    ("forged", "signer", "no_genuine"),
    ("tie", "signer", "different_signature"),
]


def test_an_odd_signature_is_left_out_and_not_its_customer_however_often_it_stops(store, customers, monkeypatch):
    def interrupt(_stage, done, _total):
        if done:
            raise KeyboardInterrupt

    monkeypatch.setattr(bulk_enrolment, "PEN_FILES_A_JOB", 8)
    with pytest.raises(KeyboardInterrupt):
        enrol_from(customers, "bank", store=store, progress=interrupt)
    report, bank = enrol_from(customers, "bank", store=store), LocalClient(store, "bank")
    assert (report.enrolled, report.already, [one[1:4] for one in report.findings]) == (2, 1, FINDINGS)
    assert "0-0.csv" in report.findings[0].reason
    assert [(row.id, row.references) for row in sorted(bank.signers(), key=lambda row: row.id)] == [
        ("007", 4),
        ("Ann", 3),
        ("ann", 1),
    ]
    assert [bank.verify("007", one).reason for one in (pen(6), pen(2), pen(5, signer=1))] == [
        "match",
        "replay",
        "no_match",
    ]


def test_the_command_lists_who_was_left_out_and_no_deleted_signer_returns(customers, mmsign):
    ingest(customers, "archive")
    status, text = mmsign("enroll --from archive --tenant bank")
    assert status == 1 and "3 signers enrolled, 3 signers left out, 3 signatures left out" in text
    assert next(csv.DictReader(Path("left-out.csv").read_text().splitlines()))["signer"] == "'007"
    mmsign("signers delete Ann --tenant bank")
    assert (
        "0 signers enrolled, 2 already enrolled, 4 signers left out" in mmsign("enroll --from archive --tenant bank")[1]
    )
    assert "1 signers enrolled" in mmsign("enroll --from archive --tenant bank --include-deleted")[1]


def test_another_sensor_is_added_and_tenants_stay_apart(tmp_path):
    assert enrol_from(data_set(tmp_path / "pens", {"A": [pen(0), pen(1)]}, "bank")).enrolled == 1
    assert enrol_from(data_set(tmp_path / "both", {"A": [pen(2), radar(0), radar(1)]}), "bank").enrolled == 1
    assert [one.sensor for one in LocalClient(Store(), "bank").signer("A").references] == ["pen"] * 2 + ["radar"] * 2
    for name in ("pens", "both"):
        ingest(tmp_path / name, tmp_path / "archive")
    with refused("other_tenant", "bank, default"):
        enrol_from(tmp_path / "archive", "notary")
    assert enrol_from(tmp_path / "archive", "default").enrolled == 1
    assert len(LocalClient(Store(), "default").signer("A").references) == 3


def test_references_that_were_removed_do_not_return_unasked(store, tmp_path):
    folder, bank = data_set(tmp_path / "set", {"A": [pen(0)], "B": [pen(0), pen(1)]}), LocalClient(store, "bank")
    enrol_from(folder, "bank", store=store)
    for name in "AB":
        bank.remove_reference(name, bank.signer(name).references[0].id)
    report = enrol_from(folder, "bank", store=store)
    assert (report.enrolled, report.already, [one[1:4] for one in report.findings]) == (
        0,
        1,
        [("A", "signer", "deleted")],
    )
    assert enrol_from(folder, "bank", store=store, include_deleted=True).enrolled == 1


def test_a_misfiled_signature_that_a_desk_would_take_is_left_out(outside_data):
    entries = {Path(entry.labels.name).stem: entry for entry in read_dataset(outside_data / "svc2004/Task2.zip")}
    offered = [Attempt.of(name, entries[name].read()) for name in ("U5S1", "U5S2", "U6S1")]
    assert odd_one_out([], [one.features for one in offered]) is None
    assert screened(offered)[0] == offered[:2]


def test_a_folder_that_is_both_a_data_set_and_an_archive_is_refused(tmp_path):
    Archive(folder := data_set(tmp_path / "set", {"A": [pen(0)]}), create=True)
    with refused("ambiguous", "manifest.csv"):
        enrol_from(folder)
