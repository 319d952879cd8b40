import pytest
from support import pen, radar

from mmsign.formats import Labels, write_capture, write_pen
from mmsign.formats.dataset import write_manifest


@pytest.fixture
def dataset(tmp_path):
    """Two signers, each with two captures and two pen files."""
    (folder := tmp_path / "data").mkdir()
    listed = []
    for signer, name in enumerate("AB"):
        for number in range(2):
            write_capture(folder / f"{name}{number}.bin", radar(number, signer))
            write_pen(folder / f"{name}{number}.csv", pen(number, signer))
            listed += [
                Labels(f"{name}{number}{end}", name, "genuine", date=f"2026-0{number + 1}-01")
                for end in (".bin", ".csv")
            ]
    write_manifest(folder, listed)
    return folder
