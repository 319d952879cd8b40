from dataclasses import replace

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from support import QUIET, SMALL, extracted, pen, radar, refused, words

from mmsign.formats import read_dataset, write_capture
from mmsign.formats.stores import archive as shards
from mmsign.formats.stores.archive import Archive, ShardReader
from mmsign.formats.stores.dataset import write_manifest
from mmsign.formats.stores.feature_store import FeatureStore
from mmsign.operators.features import RECIPES, Recipe
from mmsign.operators.simulation.scene import simulate
from mmsign.pipelines import samples
from mmsign.pipelines.ingest import ingest
from mmsign.serving.service.erasure import erase_signer


@pytest.mark.parametrize("compress", [False, True])
def test_shards_give_the_samples_back_bit_for_bit(dataset, tmp_path, monkeypatch, compress):
    monkeypatch.setattr(shards, "CHUNK_BYTES", 300_000)
    assert ingest(dataset, tmp_path / "archive", compress=compress).done == 8
    archive = Archive(tmp_path / "archive")
    item = next(item for item in archive.catalog()[0] if item.record.labels.name == "B1.bin")
    assert len(item.chunks) > 2
    assert np.array_equal(words(ShardReader(archive.folder, item.shard).recording(item)), words(radar(1, 1)))
    for name in ("A0.bin", "A0.csv"):
        query = "SELECT data FROM read_parquet(?) WHERE name = ? ORDER BY chunk"
        rows = duckdb.execute(query, [f"{tmp_path}/archive/*.parquet", name]).fetchall()
        assert b"".join(row[0] for row in rows) == (dataset / name).read_bytes()
    assert pq.read_table(tmp_path / "archive").to_pandas()["name"].nunique() == 8


def test_ingesting_again_adds_only_what_is_new_and_follows_a_corrected_label(dataset, tmp_path):
    ingest(dataset, tmp_path / "archive")
    (dataset / "A0.bin").touch()
    assert (again := ingest(dataset, tmp_path / "archive")).already == 8 and not again.done
    manifest = dataset / "manifest.csv"
    manifest.write_text(manifest.read_text().replace("B1.csv,B,genuine", "B1.csv,B,skilled"))
    assert ingest(dataset, tmp_path / "archive").done == 1
    labels = [item.record.labels.label for item in Archive(tmp_path / "archive").catalog()[0]]
    assert sorted(labels) == ["genuine"] * 7 + ["skilled"]


def test_a_bad_file_is_set_aside_and_the_rest_go_in(dataset, tmp_path):
    (dataset / "A0.bin").write_bytes(b"\1\2\3")
    (dataset / "B0.csv").unlink()
    outcome = ingest(dataset, tmp_path / "archive")
    assert outcome.done == 6 and [fault.code for fault in outcome.set_aside] == ["no_whole_frame", "unreadable"]
    assert "A0.bin" in (tmp_path / "archive/_set_aside.csv").read_text()


def test_a_flipped_bit_sets_aside_one_capture(dataset, tmp_path):
    ingest(dataset, tmp_path / "archive")
    data = bytearray((shard := next((tmp_path / "archive").glob("*.parquet"))).read_bytes())
    data[100_000] ^= 1
    shard.write_bytes(data)
    outcome = extracted(tmp_path / "archive", tmp_path / "features")
    assert outcome.done == 7 and "checksum" in outcome.set_aside[0].reason


def test_a_full_disk_leaves_no_part_behind(dataset, tmp_path, monkeypatch):
    def full(_table, file, **_):
        file.write(b"PAR1")
        raise OSError(28, "No space left on device")

    ingest(dataset, tmp_path / "archive")
    monkeypatch.setattr(pq, "write_table", full)
    with refused("storage", "No space"):
        extracted(tmp_path / "archive", tmp_path / "features")
    assert sorted(path.name for path in (tmp_path / "features").rglob("*")) == ["_features.json", "_lock"]


def test_features_of_another_recipe_are_derived_again(dataset, tmp_path, monkeypatch):
    ingest(dataset, tmp_path / "archive")
    extracted(tmp_path / "archive", tmp_path / "features")
    before = [features.track for _, features in samples.Samples(tmp_path / "features", "radar").rows()]
    monkeypatch.setitem(RECIPES, "later", RECIPES["r1"])
    FeatureStore(tmp_path / "features").move_other_recipes_aside("later")
    assert not FeatureStore(tmp_path / "features").parts()
    after = [
        features.track for _, features in samples.Samples(tmp_path / "features", "radar").rows(recipe=Recipe("later"))
    ]
    assert len(after) == 4 and all(
        np.allclose(a, b, atol=2e-3) and not np.array_equal(a, b) for a, b in zip(before, after)
    )


def test_erasing_leaves_no_byte_of_the_signer(dataset, tmp_path):
    ingest(dataset, archive := tmp_path / "archive")
    extracted(archive, features := tmp_path / "features")
    piece = (dataset / "A0.bin").read_bytes()[5000:5100]
    assert [count for _, count in erase_signer("default", "A", [archive], [features], [dataset])] == [4, 4, 4]
    assert not any(piece in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert set(pq.read_table(features)["signer"].to_pylist()) == {"B"}
    assert extracted(archive, tmp_path / "again").done == 4
    with refused("unknown_signer"):
        list(erase_signer("default", "A", [archive], [], []))


def test_a_newer_archive_is_refused(dataset, tmp_path):
    ingest(dataset, tmp_path / "archive")
    (tmp_path / "archive/_archive.json").write_text('{"version": 2}')
    with refused("newer_format"):
        Archive(tmp_path / "archive")


def test_corrected_settings_replace_the_old_and_no_labels_replace_nothing(dataset, tmp_path):
    ingest(dataset, archive := tmp_path / "archive")
    settings = dataset / "A0.cfg"
    settings.write_text(settings.read_text().replace(" 100 1 0", " 150 1 0"))
    assert ((again := ingest(dataset, archive)).done, again.replaced) == (1, 1)
    (dataset / "manifest.csv").unlink()
    assert ingest(dataset, archive).done == 0
    held = Archive(archive).catalog()[0]
    assert len(held) == 8 and sum('"frame_period_s": 0.15' in item.settings for item in held) == 1


def test_a_damaged_shard_stops_no_erasure_elsewhere(dataset, tmp_path):
    ingest(dataset, archive := tmp_path / "archive")
    (archive / "a-shard.parquet").write_bytes(b"PAR1")
    with refused("damaged", "a-shard"):
        list(erase_signer("default", "A", [archive], [], []))
    assert {item.record.labels.signer for item in Archive(archive).catalog()[0]} == {"B"}


def test_naming_the_default_tenant_adds_no_second_copy(dataset, tmp_path):
    ingest(dataset, archive := tmp_path / "archive")
    write_manifest(dataset, [replace(entry.labels, tenant="default") for entry in read_dataset(dataset)])
    assert ((again := ingest(dataset, archive)).done, again.already) == (0, 8)


def test_a_simulated_capture_stays_simulated_without_its_manifest(tmp_path):
    (tmp_path / "A").mkdir()
    write_capture(tmp_path / "A/made.bin", simulate(pen(0), SMALL, QUIET, 0).capture)
    write_capture(tmp_path / "A/real.bin", radar(0))
    ingest(tmp_path / "A", tmp_path / "archive")
    labels = [item.record.labels for item in Archive(tmp_path / "archive").catalog()[0]]
    assert {one.name: one.simulated for one in labels} == {"made.bin": True, "real.bin": False}


def test_only_a_folder_that_is_set_up_for_a_team_is_shared(dataset, tmp_path):
    (team := tmp_path / "team").mkdir()
    team.chmod(0o2770)
    (dataset / "B0.csv").unlink()
    for place, group_rights in ((tmp_path / "own", 0), (team / "ours", 0o060)):
        ingest(dataset, place / "archive")
        extracted(place / "archive", place / "features")
        assert len(made := [place, *place.rglob("*")]) == 10
        assert {path.stat().st_mode & 0o067 for path in made} == {group_rights}


def test_a_manifests_own_columns_reach_the_archive_and_the_features_and_outlive_an_erasure(dataset, tmp_path):
    manifest = (
        "path,signer,label,Branch,forger,name\nA0.bin,A,genuine,north,,Ann\nB0.csv,B,skilled,{},7,\nB1.bin,C,genuine,,,"
    )
    (dataset / "manifest.csv").write_text(manifest.format("east"))
    ingest(dataset, archive := tmp_path / "archive")
    (dataset / "manifest.csv").write_text(manifest.format("south"))
    assert ((again := ingest(dataset, archive)).done, again.replaced) == (1, 1)
    extracted(archive, features := tmp_path / "features")
    list(erase_signer("default", "C", [archive], [features], []))
    for place in (archive, features):
        query = "SELECT DISTINCT signer, branch, forger, manifest_name FROM read_parquet(?, union_by_name = true)"
        rows = duckdb.execute(query, [f"{place}/*.parquet"]).fetchall()
        assert sorted(rows) == [("A", "north", None, "Ann"), ("B", "south", "7", None)]
    assert samples.Samples(features, "pen").labels()[0].extra == (("branch", "south"), ("forger", "7"))
