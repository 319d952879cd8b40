"""One writer at a time, and erasure that lasts, on disk and on S3 alike."""

import io
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
from signing import enrol
from support import extracted, pen, refused

from mmsign.formats import Labels, read_dataset, write_pen
from mmsign.formats.stores.archive import Archive, ShardWriter
from mmsign.formats.stores.dataset import write_manifest
from mmsign.formats.stores.folder import Folder
from mmsign.pipelines import ingest as ingestion
from mmsign.pipelines.ingest import ingest
from mmsign.serving.service.erasure import erase_signer
from mmsign.serving.service.service import VerificationService


def signers_in(location):
    """Of each recording that a plain Parquet reader finds."""
    folder = Folder.at(location)
    tables = [pq.read_table(io.BytesIO(folder.read(name))) for name in folder.files() if name.endswith(".parquet")]
    return sorted(row["signer"] for table in tables for row in table.to_pylist() if not row.get("chunk"))


def erase(signer, archives=(), features=(), tenant="default"):
    return [count for _, count in erase_signer(tenant, signer, archives, features, [])]


def at_once(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [running.result() for running in [pool.submit(job) for job in jobs]]


@pytest.fixture
def slow_shards(monkeypatch):
    """So that runs which begin together are sure to overlap."""
    finish = ShardWriter.finish
    monkeypatch.setattr(ShardWriter, "finish", lambda writer: time.sleep(0.3) or finish(writer))


def test_two_erasures_at_once_both_hold(dataset, place_for, slow_shards):
    ingest(dataset, archive := place_for("archive"))
    extracted(archive, features := place_for("features"))
    assert at_once(lambda: erase("A", [archive], [features]), lambda: erase("B", [archive], [features])) == [[4, 4]] * 2
    assert signers_in(archive) == signers_in(features) == []


def test_overlapping_ingests_add_each_recording_once(dataset, place_for, slow_shards):
    (dataset / "some-manifest.csv").write_text("path,signer,label,date\nA0.csv,A,genuine,2026-01-01\n")
    archive = place_for("archive")
    at_once(lambda: ingest(dataset, archive), lambda: ingest(dataset / "some-manifest.csv", archive))
    assert signers_in(archive) == ["A"] * 4 + ["B"] * 4


def test_doubled_recordings_are_mended_and_the_sound_copy_stays(dataset, tmp_path):
    ingest(dataset, archive := tmp_path / "archive")
    data = bytearray(next(archive.glob("*.parquet")).read_bytes())
    data[100_000] ^= 1
    (archive / "shard-z.parquet").write_bytes(data)
    ingest(dataset, archive)
    assert len(signers_in(archive)) == 8 and extracted(archive, tmp_path / "features").done == 8


@pytest.mark.parametrize("shard_files", [4, 100])
def test_an_erasure_during_features_damages_nothing(dataset, place_for, monkeypatch, shard_files):
    monkeypatch.setattr(ingestion, "SHARD_FILES", shard_files)
    ingest(dataset, location := place_for("archive"))
    planned = Archive(location).catalog()[0]
    erase("A", [location])
    outcome = extracted(location, place_for("features"), planned)
    assert (outcome.done, outcome.erased, outcome.set_aside) == (4, 4, [])
    assert signers_in(place_for("features")) == ["B"] * 4


def test_a_worker_that_outlives_its_run_publishes_nothing(place_for):
    with Folder.at(place_for("folder")).locked() as outlived:
        pass
    with Folder.at(place_for("folder")).locked(), refused("lock_lost"):
        outlived.write("late", b"")
    assert "late" not in outlived.files()


def test_erased_recordings_stay_out_and_a_returning_signers_new_ones_get_in(dataset, place_for):
    ingest(dataset, archive := place_for("archive"))
    erase("A", [archive])
    (dataset / "A0.csv").rename(dataset / "renamed.csv")
    write_pen(dataset / "new.csv", pen(9))
    listed = [entry.labels for entry in read_dataset(dataset) if entry.path.exists()]
    write_manifest(dataset, [*listed, *(Labels(name, "A", "genuine") for name in ("renamed.csv", "new.csv"))])
    assert ((again := ingest(dataset, archive)).done, again.erased, again.already) == (1, 4, 4)
    assert signers_in(archive) == ["A"] + ["B"] * 4


def test_an_erased_signer_is_not_named_among_what_was_set_aside(dataset, tmp_path):
    for name in ("A0.csv", "B0.csv"):
        (dataset / name).write_text("no signature")
    ingest(dataset, archive := tmp_path / "archive")
    erase("A", [archive])
    assert "B0.csv" in (listed := (archive / "_set_aside.csv").read_text()) and "A0" not in listed
    assert ingest(dataset, archive).erased == 4 and "A0" not in (archive / "_set_aside.csv").read_text()
    (archive / "_set_aside.csv").write_text("name,code,reason\nB0.csv,bad_table,as release 0.1.0 listed it\n")
    erase("B", [archive])
    assert not (archive / "_set_aside.csv").exists()


def test_a_signer_who_is_left_under_another_tenant_is_no_success(dataset, tmp_path):
    enrol(VerificationService(), pen(0))
    ingest(dataset, archive := tmp_path / "archive")
    with refused("other_tenant", "the store still holds A of tenant bank"):
        erase("A", [archive])
    enrol(VerificationService(), pen(0, signer=1), name="B")
    with refused("other_tenant", "archive still holds B of tenant default"):
        erase("B", [archive], tenant="bank")
    assert signers_in(archive) == ["B"] * 4


def test_another_tenants_namesake_is_left_alone(dataset, tmp_path):
    listed = [entry.labels for entry in read_dataset(dataset)]
    write_manifest(dataset, [replace(one, signer="4711", tenant=one.signer) for one in listed])
    ingest(dataset, archive := tmp_path / "archive")
    assert erase("4711", [archive], tenant="A") == [4] and len(signers_in(archive)) == 4
