import json
import struct
from dataclasses import replace

import numpy as np
import pytest
from support import SMALL, radar, refused, words

from mmsign.formats import Capture, read_capture, read_profile, write_capture
from mmsign.formats.radar.live_frames import FrameAssembler
from mmsign.formats.radar.packets import parse_datagram
from mmsign.formats.radar.settings import cli_text
from mmsign.operators import extract
from mmsign.pipelines.inspection import inspect
from mmsign.serving.station.emulator import datagrams

PROFILE = replace(SMALL, loops=8, tx_masks=(1, 4), idle_s=1e-4)


def tones(profile):
    """[frame, loop, chirp, receiver, sample]: a target in bin 5, with another phase in every channel."""
    shape = (2, profile.loops, profile.chirps_per_loop, profile.receivers, profile.samples)
    frame, loop, chirp, rx, n = np.indices(shape)
    return np.round(1000 * np.exp(1j * (2 * np.pi * 5 * n / profile.samples + rx + 0.3 * chirp + 0.02 * loop + frame)))


def two_lanes(first, second):
    return np.stack([part.reshape(-1, 2) for part in (first, second)], axis=1)


def four_lanes(*parts):
    return np.stack([part.swapaxes(-1, -2) for part in parts], axis=-2)


def save(folder, profile, values, name="a"):
    (folder / f"{name}.cfg").write_text(cli_text(profile))
    (folder / f"{name}.bin").write_bytes(np.asarray(values).astype("<i2").tobytes())
    return folder / f"{name}.bin"


LAYOUTS = {
    "two lanes": ({}, lambda z: two_lanes(z.real, z.imag)),
    "Q first": ({"q_first": True}, lambda z: two_lanes(z.imag, z.real)),
    "one receiver": ({"rx_mask": 2}, lambda z: two_lanes(z.real, z.imag)),
    "four lanes": ({"lanes": 4}, lambda z: four_lanes(z.real, z.imag)),
    "real": ({"is_complex": False}, lambda z: z.real),
    "real on four lanes": ({"is_complex": False, "lanes": 4}, lambda z: four_lanes(z.real)),
    "12 bits": ({"bits": 12}, lambda z: two_lanes(z.real, z.imag).astype(int) & 0xFFF),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_back_its_samples(tmp_path, name):
    changes, packed = LAYOUTS[name]
    z = tones(profile := replace(PROFILE, **changes))
    capture = read_capture(save(tmp_path, profile, packed(z)))
    assert np.array_equal(capture.profile.decode(words(capture)).reshape(z.shape), z if profile.is_complex else z.real)


def test_reordered_output_is_known_from_the_capture_tool_or_refused(tmp_path):
    z = tones(PROFILE)
    path = save(tmp_path, PROFILE, np.stack([z.real, z.imag], axis=-1))
    with refused("contradiction", "--layout"):
        read_capture(path)
    by_option = read_capture(path, layout="reordered")
    (tmp_path / "tool.json").write_text(json.dumps({"DCA1000Config": {"dataFormatConfig": {"reorderEnable": 1}}}))
    for capture in (by_option, read_capture(path)):
        assert np.array_equal(capture.profile.decode(words(capture)).reshape(z.shape), z)


def test_split_files_are_joined_in_numeric_order(tmp_path):
    whole = words(radar(0))[:3]
    (tmp_path / "only.cfg").write_text(cli_text(SMALL))
    for number, part in enumerate(np.array_split(whole.ravel(), 12)):
        (tmp_path / f"a_Raw_{number}.bin").write_bytes(part.tobytes())
    assert np.array_equal(words(read_capture(tmp_path / "a_Raw_0.bin")), whole)
    (tmp_path / "a_Raw_4.bin").unlink()
    with refused("missing_part", "a_Raw_4"):
        read_capture(tmp_path / "a_Raw_0.bin")


def test_packet_headers_are_removed_and_late_packets_put_in_place(tmp_path):
    packets = [d[:4] + struct.pack("<I", len(d) - 10) + d[4:] for d in datagrams(radar(0))]
    packets[5], packets[9] = packets[9], packets[5]
    (path := save(tmp_path, SMALL, [])).write_bytes(b"".join(packets))
    assert np.array_equal(words(read_capture(path)), words(radar(0)))


def test_live_frames_survive_loss_reordering_and_repeats():
    packets, expected = list(datagrams(radar(0))), words(radar(0))
    packets[20], packets[25] = packets[25], packets[20]
    packets[100] = packets[99]
    expected.reshape(-1)[100 * 728 : 101 * 728] = 0
    assembler = FrameAssembler(SMALL)
    frames = [frame for datagram in packets for frame in assembler.push(parse_datagram(datagram))]
    assert np.array_equal(np.concatenate([*frames, *assembler.flush()]), expected)


def test_lost_packets_are_measured_and_are_not_motion():
    still = np.repeat(words(radar(0))[:1, :1], SMALL.loops * 20, axis=1).reshape(-1)
    for packet in range(7, still.size // 728, 31):
        still[packet * 728 : (packet + 1) * 728] = 0
    gated = extract(Capture.from_words(SMALL, still)).gated
    assert gated.hand_range_m is None
    assert 1 / 31 < gated.lost_share < 2 / 31


def test_a_cut_last_frame_is_dropped_with_a_message(tmp_path):
    write_capture(path := tmp_path / "a.bin", radar(0))
    path.write_bytes(path.read_bytes()[:-100])
    capture = read_capture(path)
    assert capture.frames == radar(0).frames - 1
    assert "cut" in capture.notes[0]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("lvdsStreamCfg -1 0 1 0", "lvdsStreamCfg -1 1 1 0", "HSI"),
        ("adcbufCfg -1 0 0 1 1", "adcbufCfg -1 0 0 1 0", "threshold"),
        ("dfeDataOutputMode 1", "dfeDataOutputMode 3", "sub-frames"),
        ("dfeDataOutputMode 1", "ar1.FrameConfig(0, 0, 8, 128, 40, 0, 1)", "Lua"),
    ],
)
def test_what_cannot_be_decoded_is_refused(tmp_path, old, new, cause):
    path = save(tmp_path, SMALL, words(radar(0))[:1])
    path.with_suffix(".cfg").write_text(cli_text(SMALL).replace(old, new))
    with refused("undecodable", cause):
        read_capture(path)


def test_a_file_shorter_than_a_frame_is_refused(tmp_path):
    with refused("no_whole_frame"):
        read_capture(save(tmp_path, SMALL, np.arange(500)))


def test_the_reference_capture_has_its_stated_size():
    profile = read_profile("reference")
    assert 80 * profile.frame_bytes == 83_558_400
    assert profile.range_resolution_m == pytest.approx(0.045, abs=0.001)


def test_the_real_mover(outside_data, tmp_path):
    found = inspect(outside_data / "radar/openradar/movers.bin", plot=tmp_path / "plot.png")
    assert [found[name] for name in ("loops", "chirps_per_loop", "receivers", "samples")] == [128, 2, 4, 128]
    assert round(found["strongest_mover_range_m"] / found["range_resolution_m"]) == 60
    assert round(found["strongest_mover_velocity_m_per_s"] / found["max_velocity_m_per_s"] * 64) == 7
    assert (tmp_path / "plot.png").stat().st_size > 20_000


def test_the_real_packets(outside_data):
    found = inspect(outside_data / "radar/udp/test_one_frame.pcap")
    assert round(found["strongest_range_m"] / found["range_resolution_m"]) == 59
    assert found["hand_range_m"] is None


def test_the_real_settings(outside_data):
    for path in (outside_data / "radar/configs").iterdir():
        if path.name == "advanced-subframes.cfg":
            with refused("undecodable", "sub-frames"):
                read_profile(path)
        else:
            assert read_profile(path).frame_bytes > 0
    log = read_profile(outside_data / "radar/configs/move_LogFile.txt")
    assert (log.planned_frames, log.loops, log.samples, round(log.slope_hz_per_s / 1e12, 3)) == (100, 128, 256, 29.982)
