from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from support import SMALL, radar, words

from mmsign.formats import Labels, files, read_dataset
from mmsign.serving.station.raw_frames import WAITING_S, RawFrames
from mmsign.serving.station.spool import erase_from_spool


def sign(folder, signer, meanwhile=lambda: None):
    frames = np.concatenate([words(radar(0))] * 3)
    with closing(RawFrames(folder, SMALL)) as raw:
        for number, frame in enumerate(frames):
            raw.add(frame[None], 0)
            if number == round(WAITING_S / SMALL.frame_period_s) + 5:
                meanwhile()
        raw.keep(range(len(frames)), Labels("", signer, "unlabelled"))
    return frames


def erase(folder, signer):
    return erase_from_spool(folder, lambda labels: labels.signer == signer)


def test_an_erasure_spares_a_signature_that_is_under_way(tmp_path):
    sign(tmp_path, "A")
    frames = sign(tmp_path, "B", meanwhile=lambda: erase(tmp_path, "A"))
    (entry,) = read_dataset(tmp_path)
    assert entry.labels.signer == "B" and np.array_equal(words(entry.read()), frames)
    assert list(tmp_path.glob("*.bin")) == [entry.path]


def test_stations_and_erasures_at_once_lose_no_row(tmp_path):
    for number in range(6):
        sign(tmp_path, f"old {number}")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda number: (erase(tmp_path, f"old {number}"), sign(tmp_path, f"new {number}")), range(6)))
    assert sorted(entry.labels.signer for entry in read_dataset(tmp_path)) == [f"new {number}" for number in range(6)]


def test_a_failed_write_loses_no_row_and_running_again_finishes(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    sign(tmp_path, "A")
    sign(tmp_path, "B")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(files, "publish", full)
        erase(tmp_path, "A")
    assert [entry.labels.signer for entry in read_dataset(tmp_path)] == ["A", "B"]
    assert erase(tmp_path, "A") == 1 and len(read_dataset(tmp_path)) == 1


def test_a_manifest_that_someone_has_edited_keeps_their_columns(tmp_path):
    (tmp_path / "manifest.csv").write_text("Signer;Path;Label;Branch\nA;a.bin;genuine;north\nB;b.bin;skilled;south\n")
    sign(tmp_path, "C")
    erase(tmp_path, "A")
    assert [entry.labels.signer for entry in read_dataset(tmp_path)] == ["B", "C"]
    assert "south" in (tmp_path / "manifest.csv").read_text()
