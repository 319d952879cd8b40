"""Captures as other recorders leave them: with the packets' headers, with packets missing, or from another card."""

import struct
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from cheap_captures import first_strokes, tones
from fastapi.testclient import TestClient
from support import SMALL, radar, refused, words

from mmsign.formats import PoorSignature, read_capture
from mmsign.formats.radar.settings import cli_text
from mmsign.formats.stores.archive import Archive, ShardReader
from mmsign.operators import extract
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.pipelines.ingest import ingest
from mmsign.pipelines.inspection import inspect
from mmsign.serving.http.app import build_api
from mmsign.serving.service import access
from mmsign.serving.service.service import VerificationService
from mmsign.serving.store.store import Store

PAYLOAD = 1456
SOUND = words(radar(0))[8:20].tobytes()
PACKETS = len(SOUND) // PAYLOAD
PROFILES = {
    "two lanes": SMALL,
    "four lanes": replace(SMALL, lanes=4, rx_mask=3, loops=16),
    "one receiver": replace(SMALL, rx_mask=1),
    "real": replace(SMALL, is_complex=False, samples=64, sample_rate_hz=2 * SMALL.sample_rate_hz),
    "one loop a frame": replace(SMALL, loops=1, tx_masks=(1, 2, 4), frame_period_s=0.005),
}


@cache
def simulated(profile, scene=Scene()):
    return words(simulate(first_strokes(), profile, scene, 3).capture).tobytes()


def save(folder, data, profile=SMALL, name="a.bin"):
    (folder / "radar.cfg").write_text(cli_text(profile))
    (folder / name).write_bytes(data)
    return folder / name


def stream_of(path):
    return words(read_capture(path)).tobytes()


def packets(data, header_bytes, payload=PAYLOAD, sequence=1, sent=0):
    """As SPRUIJ4A has them: the sequence number, in a file of TI's the length, and the bytes sent before."""
    pieces = [data[at : at + payload] for at in range(0, len(data), payload)]
    return [
        struct.pack("<I", sequence + number)
        + (struct.pack("<I", len(piece)) if header_bytes == 14 else b"")
        + (sent + number * payload).to_bytes(6, "little")
        + piece
        for number, piece in enumerate(pieces)
    ]


def without(data, first, count=1, fill=b""):
    return data[: first * PAYLOAD] + fill * (count * PAYLOAD) + data[(first + count) * PAYLOAD :]


both_headers = pytest.mark.parametrize("header_bytes", [10, 14])


@both_headers
@pytest.mark.parametrize("payload", [1456, 1462, 1024])
def test_headers_are_removed_from_packets_of_any_size(tmp_path, header_bytes, payload):
    assert stream_of(save(tmp_path, b"".join(packets(SOUND, header_bytes, payload)))) == SOUND


@both_headers
def test_packets_are_lost_late_and_repeated_in_files_split_anywhere(tmp_path, header_bytes):
    kept = packets(SOUND, header_bytes)
    order = [2, 2, 1, *range(3, 40), 90, *range(43, 90), *range(91, PACKETS - 1), PACKETS, PACKETS - 1]
    data = b"".join(kept[number] for number in order)
    for number, (start, stop) in enumerate([(0, 7), (7, 5 * len(kept[0])), (5 * len(kept[0]), 99_999), (99_999, None)]):
        path = save(tmp_path, data[start:stop], name=f"a_Raw_{number}.bin")
    assert stream_of(path) == without(without(SOUND, 0, fill=b"\0"), 40, 3, fill=b"\0")


@both_headers
@pytest.mark.parametrize("lost", [[], [22], [23, 24]], ids=["none", "the short one", "the next two"])
def test_a_card_that_ends_each_frame_with_a_short_packet_and_counts_on(tmp_path, header_bytes, lost):
    size, expected, kept = SMALL.frame_bytes, bytearray(SOUND), []
    for at in range(0, len(SOUND), size):
        kept += packets(SOUND[at : at + size], header_bytes, sequence=500 + len(kept), sent=9 * size + at)
    assert len(kept[22]) < len(kept[23])
    for number in reversed(lost):
        at, length = sum(map(len, kept[:number])) - number * header_bytes, len(kept.pop(number)) - header_bytes
        expected[at : at + length] = bytes(length)
    assert stream_of(save(tmp_path, b"".join(kept))) == expected


@both_headers
def test_the_first_packet_comes_several_small_frames_late(tmp_path, header_bytes):
    kept = packets(data := simulated(profile := PROFILES["one loop a frame"]), header_bytes)
    assert stream_of(save(tmp_path, b"".join([*kept[1:9], kept[0], *kept[9:]]), profile)) == data


@both_headers
def test_a_cut_packet_ends_the_file_and_a_broken_one_is_refused(tmp_path, header_bytes):
    kept = packets(SOUND, header_bytes)
    assert stream_of(save(tmp_path, b"".join(kept)[:-2000])) == SOUND[: -SMALL.frame_bytes]
    with refused("damaged", "packet at byte"):
        read_capture(save(tmp_path, b"".join([*kept[:50], kept[50][:-301], *kept[51:]])))
    with refused("damaged", "start again"):
        read_capture(save(tmp_path, b"".join(kept + packets(SOUND[::-1], header_bytes))))


def test_datagrams_are_not_reordered_by_the_capture_tool_nor_ended_by_their_samples(tmp_path):
    (tmp_path / "cf.json").write_text('{"DCA1000Config": {"dataFormatConfig": {"reorderEnable": 1}}}')
    data = SOUND[:-40] + struct.pack("<IIH", 1, 0, 0) + SOUND[-30:]
    capture = read_capture(save(tmp_path, b"".join(packets(data, 10))))
    assert (words(capture).tobytes(), capture.profile.reordered) == (data, False)


@pytest.mark.parametrize("name", PROFILES)
def test_a_dropped_packet_is_found_wherever_it_was(tmp_path, name):
    data = simulated(profile := PROFILES[name])
    assert stream_of(save(tmp_path, data, profile)) == data
    last = (len(data) - profile.frame_bytes) // PAYLOAD - 2
    for place in (0, 1, last // 3, last):
        with refused("packets_lost", "slips by a packet" if place > 1 else None):
            read_capture(save(tmp_path, without(data, place), profile))


@pytest.mark.parametrize("scene", [Scene(), Scene(noise_db=14)], ids=["quiet", "noisy"])
@pytest.mark.parametrize("count", [1, 7])
def test_a_slip_is_found_and_placed_where_the_size_tells_nothing(tmp_path, scene, count):
    data = simulated(SMALL, scene)
    slipped = without(data, len(data) // PAYLOAD // 2, count)[: -(SMALL.frame_bytes - count * PAYLOAD)]
    with pytest.raises(PoorSignature, match="slips") as caught:
        read_capture(save(tmp_path, slipped))
    assert caught.value.misplaced_share == pytest.approx(0.48, abs=0.03)


def test_the_size_shows_a_slip_where_movers_hide_the_static_echoes(tmp_path):
    data = simulated(SMALL, Scene(clutter_db=0))
    with refused("packets_lost"):
        read_capture(save(tmp_path, without(data, 200)))


def test_a_recording_that_begins_within_a_chirp(tmp_path):
    with refused("packets_lost", "begins within a chirp"):
        read_capture(save(tmp_path, SOUND[PAYLOAD:][: 8 * SMALL.frame_bytes]))


def test_what_only_resembles_a_slip_is_read(tmp_path):
    frames = np.frombuffer(SOUND, "<i2").reshape(-1, SMALL.loops, SMALL.loop_words)
    turned = frames.copy()  # A calibration of the chip turns every echo's phase at once.
    i, q = SMALL.word_offsets()
    turned[6:, :, i], turned[6:, :, q] = -frames[6:, :, q], frames[6:, :, i]
    lone_hand = simulated(SMALL, Scene(clutter_db=-60, noise_db=-40, crowd=0))
    noise = np.random.default_rng(0).integers(-99, 99, len(SOUND) // 2, np.int16).tobytes()
    filled = without(without(SOUND, 0, fill=b"\0"), PACKETS // 2, 9, fill=b"\0")
    for data in (turned.tobytes(), lone_hand, noise, filled, SOUND[:-PAYLOAD], SOUND[: 200 * PAYLOAD]):
        assert data.startswith(stream_of(save(tmp_path, data)))


@pytest.mark.parametrize("samples", [6, 10, 16])
def test_a_bump_that_turns_two_echoes_as_a_slip_would_is_read(tmp_path, samples):
    range_bins, is_bumped = np.array([5, 8]), np.arange(4 * SMALL.loops) >= 2 * SMALL.loops
    data = tones(range_bins, np.outer(is_bumped, 2 * np.pi * range_bins * samples / SMALL.samples)).tobytes()
    assert stream_of(save(tmp_path, data)) == data


@pytest.mark.parametrize("lacking", [1, 2, 3])
def test_a_sound_file_that_happens_to_lack_whole_packets_at_its_end_is_read(tmp_path, lacking):
    mover = tones([6.6], 0.3 * np.arange(4 * SMALL.loops)[:, None]).tobytes()
    filled_to_its_end = without(SOUND, PACKETS - 40, 41, fill=b"\0")[: len(SOUND)]
    for data in (mover, filled_to_its_end):
        assert stream_of(save(tmp_path, data[: -lacking * PAYLOAD])) == data[: -SMALL.frame_bytes]


def test_inspect_gives_short_frames_as_they_were_recorded(tmp_path):
    data = simulated(profile := PROFILES["one loop a frame"])
    found = inspect(save(tmp_path, data, profile))
    assert (found["loops"], found["frame_period_s"], found["frames"]) == (1, 0.005, len(data) // profile.frame_bytes)


@pytest.mark.parametrize(("bits", "idle_lanes"), [(16, 0), (16, 2), (16, 3), (14, 0), (12, 2)])
def test_a_tsw1400_file_is_named(tmp_path, bits, idle_lanes):
    lanes = np.frombuffer(SOUND, "<i2").reshape(-1, 4) // 4
    lanes[:, 4 - idle_lanes :] = 0
    offset_binary = (lanes.view("<u2") & (1 << bits) - 1) ^ 0x8000
    with refused("contradiction", "TSW1400"):
        read_capture(save(tmp_path, offset_binary.tobytes(), replace(SMALL, bits=bits)))


@pytest.mark.parametrize("gain", [30, 100, 10_000])
def test_clipping_is_not_offset_binary(tmp_path, gain):
    clipped = np.clip(np.frombuffer(SOUND, "<i2") * float(gain), -32768, 32767).astype("<i2")
    assert extract(read_capture(save(tmp_path, clipped.tobytes()))).problems[0].code == "clipped"


def on_four_lanes(data):
    """Two lanes' words and two of filler, with a few stale values."""
    slots = np.full((len(data) // 4, 4), -1, "<i2")
    slots[:, :2] = np.frombuffer(data, "<i2").reshape(-1, 2)
    slots[::9, 2:] = 77
    return slots.tobytes()


def test_real_samples_give_a_hand_from_two_lanes_or_four(tmp_path):
    data = simulated(profile := PROFILES["real"])
    assert extract(read_capture(save(tmp_path, data, profile))).gated.hand_range_m == pytest.approx(0.3, abs=0.05)
    stored = on_four_lanes(data)
    assert "idle" in read_capture(save(tmp_path, stored, profile)).notes[0]
    for kept in (stored, b"".join(packets(stored, 10, sent=6 * profile.frame_bytes, sequence=999))):
        assert stream_of(save(tmp_path, kept, profile)) == data
    late = b"".join(packets(stored, 10)[30:])
    assert stream_of(save(tmp_path, late, profile)) == bytes(15 * PAYLOAD) + data[15 * PAYLOAD :]
    with refused("contradiction", "idle"):
        read_capture(save(tmp_path, on_four_lanes(SOUND)))


def test_every_way_in_reads_these_files_alike(tmp_path):
    whole = words(radar(0)).tobytes()
    (folder := tmp_path / "set/ann").mkdir(parents=True)
    headers = save(folder, b"".join(packets(whole, 10)), name="headers.bin")
    slipped = save(folder, without(whole, 300), name="slipped.bin")
    tsw = save(folder, (np.frombuffer(whole, "<u2") ^ 0x8000).tobytes(), name="tsw.bin")

    found = inspect(slipped)
    assert found["problems"][0].startswith("packets_lost: slipped.bin: the stream slips")
    assert found["lost_share"] == pytest.approx(1 - 300 * PAYLOAD / len(whole), abs=0.02)

    outcome = ingest(folder.parent, tmp_path / "archive")
    assert sorted(one.code for one in outcome.set_aside) == ["contradiction", "packets_lost"]
    archive = Archive(tmp_path / "archive")
    ((item,), _) = archive.catalog()
    assert words(ShardReader(archive.folder, item.shard).recording(item)).tobytes() == whole

    key = access.create_key(Store(), access.local_caller("bank"), "admin")
    api = TestClient(build_api(VerificationService()), headers={"Authorization": f"Bearer {key}"})
    answers = [
        api.post(
            "/v1/signers/ann/signatures",
            files={"file": (path.name, path.read_bytes())},
            data={"config": cli_text(SMALL)},
        )
        for path in (headers, slipped, tsw)
    ]
    assert len(answers[0].json()["references"]) == 1
    assert [answer.json()["error"]["code"] for answer in answers[1:]] == ["packets_lost", "contradiction"]


def test_the_reported_captures(outside_data):
    folder = outside_data / "reports/radar"
    control = stream_of(folder / "control_reads_right.bin")
    assert stream_of(folder / "udp_headers_kept.bin") == control
    assert inspect(folder / "udp_headers_kept.bin")["hand_range_m"] == pytest.approx(0.315, abs=0.001)
    slipped = inspect(folder / "packet_dropped_no_fill.bin")
    assert "slips" in slipped["problems"][0]
    assert slipped["lost_share"] == pytest.approx(0.5, abs=0.02)
    with refused("contradiction", "TSW1400"):
        read_capture(folder / "tsw1400_idle_lanes.bin")
    capture = read_capture(folder / "one_chirp_frames.bin")
    assert (capture.frames, capture.profile.loops, capture.profile.tx_masks) == (400, 1, (1, 2, 4))


def test_a_slip_in_the_real_capture(outside_data, tmp_path):
    real = read_capture(outside_data / "radar/openradar/movers.bin")
    data, profile = words(real).tobytes(), replace(real.profile, loops=16)
    assert stream_of(save(tmp_path, data, profile)) == data
    for slipped in (without(data, 150), without(data, 150)[: 350 * PAYLOAD]):
        with refused("packets_lost", "slips"):
            read_capture(save(tmp_path, slipped, profile))
