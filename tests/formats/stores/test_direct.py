import os
import sys

import numpy as np
import pyarrow as pa
import pytest

from mmsign.formats.stores import direct

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux reads directly")
DATA = np.random.default_rng(0).bytes(3_000_001)


@pytest.fixture
def uncached(tmp_path):
    with (path := tmp_path / "shard").open("wb") as file:
        file.write(DATA)
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    source = pa.memory_map(str(path))
    if direct._is_in_memory(source.read_buffer(1).address + len(DATA) // 2):
        pytest.skip("this file system keeps its files in memory")
    return path, source


def test_what_is_not_in_memory_is_read_past_the_cache_from_the_file_that_was_opened(uncached):
    path, source = uncached
    path.unlink()
    path.write_bytes(bytes(len(DATA)))
    places = (0, 1 << 20), (4097, 2_000_003), (1_000_000, 2_000_001)
    held = [direct.read_at(source, *place) for place in places]
    for (start, size), read in zip(places, held):
        assert read.to_pybytes() == DATA[start : start + size]
    source.seek(0)
    assert not direct._is_in_memory(source.read_buffer(1).address + len(DATA) // 2)


def test_what_is_in_memory_is_not_copied(uncached):
    path, source = uncached
    path.read_bytes()
    assert direct.read_at(source, 5, 2_000_000).address == direct.read_at(source, 0, 9).address + 5
    held = direct.read_at(source, 5, 2_000_000)
    assert direct.read_at(source, 2_000_000, 2_000_000).size == len(DATA) - 2_000_000
    source.close()
    assert held.to_pybytes() == DATA[5:2_000_005]


def test_a_file_system_without_direct_reads_is_mapped(uncached, monkeypatch):
    monkeypatch.setattr(direct, "BLOCK_BYTES", 7)  # The system refuses such a read in the same way.
    assert direct.read_at(uncached[1], 100, 2_000_000).to_pybytes() == DATA[100:2_000_100]
