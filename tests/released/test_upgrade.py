"""All that a release stored opens whole, and gives the verdicts that it gave. `write.py` made each zip."""

import csv
import json
import shutil
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from signing import BANK, enrol, verify
from support import refused

from mmsign.formats import PenTrace, read_recording
from mmsign.formats.stores.archive import Archive, ShardReader
from mmsign.models.model import load_model
from mmsign.operators import Recipe, derive
from mmsign.operators.matching.fingerprint import mark_version
from mmsign.operators.simulation.disguises import mapped, noised, resampled, retimed
from mmsign.pipelines.features import build_features
from mmsign.pipelines.ingest import ingest
from mmsign.pipelines.samples import Samples
from mmsign.serving.local_client import LocalClient
from mmsign.serving.receipts import check_receipt
from mmsign.serving.service import access, publications, signers, tenants
from mmsign.serving.service.service import VerificationService
from mmsign.serving.store import audit
from mmsign.serving.store.restore import restore
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store, StoreConfig

RECIPES = {"0.1.0": "r1", "0.2.0": "r2"}
"""By release."""


def only(*releases):
    return pytest.mark.parametrize("released", releases, indirect=True)


@pytest.fixture(autouse=True, params=RECIPES)
def released(request, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parent / f"{request.param}.zip", tmp_path / "released")
    monkeypatch.chdir(tmp_path / "released")
    return request.param


def signature(name):
    return read_recording(f"signatures/{name}")


def rows(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines()))


def test_the_archive_gives_back_every_byte_and_knows_its_sources():
    archive = Archive("archive")
    held, damaged = archive.catalog()
    assert len(held) == 18 and not damaged
    for item in held:
        data = b"".join(ShardReader(archive.folder, item.shard).checked(item))
        assert data == Path("signatures", item.record.labels.name).read_bytes()
    assert ((again := ingest("signatures", "archive")).done, again.already, again.replaced) == (0, 18, 0)


def test_the_features_are_what_their_recipe_still_derives(released):
    recipe = Recipe(RECIPES[released])
    found = [row for sensor in ("pen", "radar") for row in Samples("features", sensor).rows(recipe=recipe)]
    assert len(found) == 18
    for labels, stored in found:
        fresh = derive(signature(labels.name), recipe=recipe)[1]
        assert np.allclose(stored.track, fresh.track, atol=1e-3, equal_nan=True)
        assert labels.name.endswith(".csv") or np.allclose(stored.time_velocity, fresh.time_velocity, atol=1e-4)
    assert not (again := build_features("archive", "features")).set_aside and again.done + again.already == 18


def test_a_signer_can_be_erased_from_all_of_it(mmsign, monkeypatch, tmp_path):
    monkeypatch.setenv("MMSIGN_HOME", "released/home")
    status, text = mmsign(f"erase A --tenant bank --archive {tmp_path}/released/archive --features released/features")
    assert status == 0 and [line.split()[0] for line in text.splitlines()] == ["8", "14", "14"]


def test_each_model_scores_as_it_did():
    methods = [path.stem for path in Path().glob("*.safetensors")]
    assert len(methods) >= 4
    for method in methods:
        check_model(method)


def check_model(method):
    model = load_model(f"{method}.safetensors")

    def prepared(path):
        return model.prepare(derive(read_recording(path), recipe=model.recipe)[1])

    then = rows(f"{method}-scores.csv")
    template = model.enrol([prepared(path) for path in then[0]["references"].split("|")])
    now = [model.decide(template, prepared(row["questioned"])) for row in then]
    assert [one.score for one in now] == pytest.approx([float(row["score"]) for row in then], abs=0.02)
    assert [one.accepted for one in now] == [row["accepted"] == "true" for row in then]
    assert model.has_seen("generated-0-0") and model.to_bytes() == Path(f"{method}.safetensors").read_bytes()


def check_signer_store(store):
    keys, service = json.loads(Path("api-keys.json").read_text()), VerificationService(store)
    assert [access.authenticate(store, keys[role]).role for role in ("admin", "station")] == ["admin", "station"]
    with refused("bad_key"):
        access.authenticate(store, keys["revoked"])
    assert [(row.id, row.references) for row in signers.list_signers(store, "bank")] == [("A", 8)]
    assert tenants.describe_tenant(store, "bank").threshold_shift == 0.25
    assert sum(event.action == "enrol" for event in audit.events(store, "bank")) == 10
    bank = LocalClient(store, "bank")
    earlier = [row for row in rows("trail.csv") if row["action"] == "verify" and row["signer"] == "A"]
    assert earlier and [(one.id, one.reason) for one in bank.verdicts()] == [
        (row["subject"], row["outcome"]) for row in earlier
    ]
    assert [row.id for row in bank.signers(search="a")] == ["A"]
    published = [(one.version.partition("-")[0], one.served) for one in bank.models() if one.published]
    assert published == [("aligned", True), ("dtw", False)]
    expected = {"g6-pen.mmsig": "match", "g0.csv": "replay", "g5.csv": "replay", "f0.csv": "no_match"}
    expected |= {"g6-radar.mmsig": "match", "g0.bin": "replay", "s0-radar.mmsig": "no_match"}
    assert {name: verify(service, signature(name)).reason for name in expected} == expected
    verdict = verify(service, signature("g7.csv"))
    assert check_receipt(verdict.receipt, bank.receipt_keys())["accepted"]
    assert verdict.accepted and verdict.model_version == load_model("aligned.safetensors").version
    assert publications.roll_back(store, BANK, "pen").pen_model == load_model("dtw.safetensors").version
    assert len(enrol(service, signature("g8.csv")).references) == 9


def test_the_signer_store_serves_on():
    store = Store(StoreConfig(Path("home").absolute()))
    assert [event.id for event in audit.events(store, "bank")] == [int(row["id"]) for row in rows("trail.csv")]
    check_signer_store(store)


@only("0.1.0")
def test_stored_marks_catch_copies_and_references_get_new_ones():
    service, random = VerificationService(Store(StoreConfig(Path("home").absolute()))), np.random.default_rng(0)
    accepted, reference = (signature(name) for name in ("g5.csv", "g1.csv"))
    assert verify(service, mapped(noised(accepted, 0.001, random), random)).reason == "replay"
    assert verify(service, resampled(retimed(reference, 0.2, random), 60, random)).reason == "replay"
    with service.store.database.reading() as connection:
        history = SignerRecord(service.store, connection, "bank", "A").history("pen")
    assert [(kind, mark_version(mark)) for _, kind, mark in history] == [("reference", 2)] * 5 + [("accepted", 1)]


@only("0.1.0")
def test_a_signature_with_the_timing_of_a_stored_mark_but_other_ink_is_no_copy():
    service, trace = VerificationService(Store(StoreConfig(Path("home").absolute()))), signature("g5.csv")
    # Release 0.1.0 took this for a copy, as it did a practised signer's next signature.
    missed = 0.05 * np.nanstd(trace.channels["x"])
    moved = {axis: trace.channels[axis] + missed * np.sin(rate * trace.t) for axis, rate in (("x", 19), ("y", 23))}
    assert verify(service, PenTrace(trace.t, trace.channels | moved)).reason != "replay"


def test_the_backup_restores_into_either_database(store):
    shutil.copytree("home/keys", store.config.home / "keys", dirs_exist_ok=True)
    restore(store, Path("backup.db"))
    check_signer_store(store)


@only("0.2.0")
def test_a_reviewed_verdict_keeps_its_receipts_and_its_signature():
    notary = LocalClient(Store(StoreConfig(Path("home").absolute())), "notary")
    (verdict,) = notary.verdicts(transaction="T-1")
    first, reviewed = (check_receipt(one, notary.receipt_keys()) for one in (verdict.receipt, verdict.review_receipt))
    assert (first["reason"], reviewed["review"], verdict.label) == ("review", "approved", "genuine")
    assert first["signature_sha256"] == [sha256(notary.kept_signature(verdict.id)).hexdigest()]


@only("0.2.0")
def test_an_erased_signer_stays_out():
    ingest("signatures", "erased")
    assert {item.record.labels.signer for item in Archive("erased").catalog()[0]} == {"A"}
