"""Every parser gives a usable result or a named error, whatever it is fed. FUZZ=N tries N fresh inputs each."""

import json
import struct
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL, pen, radar, words

from mmsign.formats import Capture, InputError, PenTrace, read_dataset, read_recording, write_pen
from mmsign.formats.radar.live_frames import FrameAssembler
from mmsign.formats.radar.packets import parse_datagram
from mmsign.formats.radar.settings import cli_text, parse_profile
from mmsign.formats.signature import signature_bytes
from mmsign.formats.stores.archive import Archive, ShardReader
from mmsign.models.model import installed_model, parse_model
from mmsign.operators import derive
from mmsign.operators.matching.fingerprint import Fingerprint
from mmsign.pipelines.ingest import ingest
from mmsign.serving.station.emulator import datagrams

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
TOKENS = [
    b"",
    b"-",
    b"0",
    b"nan",
    b"1e308",
    b"99999999999",
    b'"',
    b"\n",
    b",",
    b"null",
    b"[",
    b"\xff\xff\xff\x7f",
    b"\0\0",
]
PLACES = st.one_of(st.integers(0, 400), st.integers(-900, -1), st.integers(0, 1 << 20))
EDITS = st.lists(
    st.tuples(PLACES, st.sampled_from([None, 0, 1, 3, 1 << 20]), st.sampled_from(TOKENS) | st.binary(max_size=4)),
    min_size=1,
    max_size=4,
)


def edited(data, edits):
    for place, length, new in edits:
        at = place % (len(data) + 1)
        data = data[:at] + new + data[at + (len(new) if length is None else length) :]
    return data


@cache
def sample(ending):
    trace = PenTrace(pen(0).t[:60], {name: values[:60] for name, values in pen(0).channels.items()})
    short = Capture.from_words(SMALL, words(radar(0))[12:20])
    if ending == ".txt":
        return ("60\n" + "".join(f"{n * n} {n % 7} {n * 10} 1\n" for n in range(60))).encode()
    if ending == ".inkml":
        channels = "".join(f'<channel name="{name}" units="{unit}"/>' for name, unit in zip("XYT", ("cm", "cm", "ms")))
        points = "0 0 0,'3'1'10," + ",".join(f"{n % 9} {n % 7 - 3}*" for n in range(30))
        traces = "".join(f'<trace contextRef="#c" timeOffset="{start}">{points}</trace>' for start in (0, 400))
        source = f'<inkSource><traceFormat>{channels}</traceFormat></inkSource><timestamp time="5"/>'
        return f'<ink><definitions><context xml:id="c">{source}</context></definitions>{traces}</ink>'.encode()
    if ending == ".pad.json":
        points = [{"time": 16 * n, "x": n * n, "y": n % 7, "pressure": 0.5} for n in range(60)]
        return json.dumps([{"penColor": "red", "points": part} for part in (points[:4], points[4:])]).encode()
    if ending == ".events.txt":
        rows = (f"10:00:0{n / 50:.3f} {'move' if n % 30 else 'down'} {n * n} {n % 7} {n // 30}" for n in range(60))
        return "\n".join(["time action x y stroke", *rows]).encode()
    if ending in (".mmsig", ".radar.mmsig"):
        return signature_bytes(trace if ending == ".mmsig" else derive(short)[0])
    if ending == ".bin":
        return b"".join(d[:4] + struct.pack("<I", len(d) - 10) + d[4:] for d in datagrams(short))
    if ending == ".pcap":
        frames = [
            bytes(12)
            + b"\x08\0\x45"
            + bytes(8)
            + b"\x11"
            + bytes(10)
            + struct.pack(">4H", 1024, 4098, len(d) + 8, 0)
            + d
            for d in datagrams(short)
        ]
        head = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
        return head + b"".join(struct.pack("<4I", 0, 0, len(frame), len(frame)) + frame for frame in frames)
    with tempfile.TemporaryDirectory() as folder:
        write_pen(path := Path(folder) / f"a{ending}", trace)
        return path.read_bytes()


@pytest.mark.parametrize(
    "ending",
    [".csv", ".json", ".iso", ".txt", ".inkml", ".pad.json", ".events.txt", ".mmsig", ".radar.mmsig", ".bin", ".pcap"],
)
@given(edits=EDITS)
def test_a_damaged_recording(tmp_path, ending, edits):
    path = tmp_path / f"a{ending}"
    if not path.exists():
        (tmp_path / "only.cfg").write_text(cli_text(SMALL))
        path.write_bytes(sample(ending))
        derive(read_recording(path))
    path.write_bytes(edited(sample(ending), edits))
    with suppress(InputError):
        features = derive(read_recording(path))[1]
        assert np.isfinite(features.track[:, :2]).all()
        model = installed_model(features.sensor)
        stranger = model.enrol([model.prepare(derive((pen if features.sensor == "pen" else radar)(0, signer=1))[1])])
        assert not model.decide(stranger, model.prepare(features)).accepted
        assert Fingerprint(features).copied_from([Fingerprint(features).mark]) == 0


@given(edits=EDITS)
def test_damaged_settings(edits):
    with suppress(InputError):
        assert parse_profile("a.cfg", edited(cli_text(SMALL).encode(), edits)).frame_bytes > 0


@pytest.mark.parametrize("pattern", ["*.mmwave.json", "*LogFile.txt"])
@given(edits=EDITS)
def test_damaged_studio_settings(outside_data, pattern, edits):
    path = min((outside_data / "radar/configs").glob(pattern))
    with suppress(InputError):
        assert parse_profile(path.name, edited(path.read_bytes(), edits)).frame_bytes > 0


@given(edits=EDITS)
def test_a_damaged_manifest(tmp_path, edits):
    (tmp_path / "manifest.csv").write_bytes(edited(b"path,signer,label\na.csv,A,genuine\nb.csv,A,skilled\n", edits))
    with suppress(InputError):
        assert all(entry.labels.signer for entry in read_dataset(tmp_path))


@given(edits=EDITS)
def test_a_damaged_model(edits):
    model = installed_model("pen")
    with suppress(InputError):
        assert parse_model(edited(model.to_bytes(), edits)).to_bytes() == model.to_bytes()


@given(edits=EDITS)
def test_a_damaged_shard(tmp_path, edits):
    if not (kept := tmp_path / "kept").exists():
        write_pen(tmp_path / "a.csv", pen(0))
        ingest(tmp_path / "a.csv", tmp_path / "archive")
        next((tmp_path / "archive").glob("*.parquet")).rename(kept)
    (tmp_path / "archive/shard.parquet").write_bytes(edited(kept.read_bytes(), edits))
    archive = Archive(tmp_path / "archive")
    items, damaged = archive.catalog()
    assert len(items) + len(damaged) == 1
    with suppress(InputError):
        assert all(
            np.array_equal(ShardReader(archive.folder, item.shard).recording(item).t, pen(0).t) for item in items
        )


@given(st.lists(st.binary(max_size=40), max_size=30))
def test_stray_datagrams(strays):
    assembler = FrameAssembler(SMALL)
    frames = [frame for stray in strays for frame in assembler.push(parse_datagram(stray))]
    assert len(frames) <= 60 * len(strays)
