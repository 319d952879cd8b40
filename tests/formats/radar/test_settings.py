import io
import json
from dataclasses import replace

import numpy as np
import pytest
from support import SMALL, radar, refused, words

from mmsign.formats import read_capture, read_dataset, read_recording, write_capture
from mmsign.formats.radar.settings import cli_text, parse_profile
from mmsign.formats.recording import read_open_file
from mmsign.pipelines.inspection import inspect

AWR2944 = """% A comment in another code page: \xb5s
sensorStop
flushCfg
dfeDataOutputMode 1
channelCfg 15 15 0 0 0
adcCfg 2 0
adcbufCfg -1 1 1 1 1
profileCfg 0 77 40 6 70 0 0 55 0 384 6250 0 0 30
chirpCfg 0 0 0 0 0 0 0 1
chirpCfg 1 1 0 0 0 0 0 8  # the last transmitter
frameCfg 0 1 96 20 384 40 1 0
"""
XWRL6432 = (
    "channelCfg 7 3 0\nchirpComnCfg 20 0 0 128 4 30 0\nchirpTimingCfg 6 28 0 90 59.75\nframeCfg 2 0 600 16 50 0\n"
)
SETUP = json.dumps(
    {"configUsed": "a.mmwave.json", "captureHardware": "DCA1000", "DCA1000Config": {"packetDelay_us": 25}}
)
TOOL_LOG = "\nMon Jan 04 10:00:00 2027\nStart Record Command (req)\n\nMon Jan 04 10:00:00 2027\nReturn status : 0\n"
XML = '<?xml version="1.0" encoding="utf-8" ?>\n<configuration>\n\t<apiname_channel_cfg>'
LUA = "-- Set up\nif (ar1.ChanNAdcConfig(1, 1, 0, 1, 1, 1, 1, 2, 1, 0) == 0) then\nend\n"


def parsed(text):
    return parse_profile("settings", text.encode("cp1252"))


def cfg(masks, loops, phase_coded=False):
    lines = [
        "channelCfg 15 7 0\nadcCfg 2 1\nadcbufCfg -1 0 0 1 1\nprofileCfg 0 77 10 6 60 0 0 29.982 0 64 2000 0 0 30",
        *(f"chirpCfg {at} {at} 0 0 0 0 0 {mask}" for at, mask in enumerate(masks)),
        f"bpmCfg -1 {phase_coded:d} 0 1\nframeCfg 0 {len(masks) - 1} {loops} 8 1000 1 0",
    ]
    return "\n".join(lines)


def studio_json(masks, loops, phase_coded=False, dummies=0, **more):
    shape = {"profileId": 0, "startFreqConst_GHz": 77.0, "idleTimeConst_usec": 10.0, "adcStartTimeConst_usec": 6.0}
    shape |= {
        "rampEndTime_usec": 60.0,
        "freqSlopeConst_MHz_usec": 29.982,
        "numAdcSamples": 64,
        "digOutSampleRate": 2000,
    }
    plain = dict.fromkeys(
        ("startFreqVar_MHz", "freqSlopeVar_KHz_usec", "idleTimeVar_usec", "adcStartTimeVar_usec"), 0.0
    )
    frame = {"chirpStartIdx": 0, "chirpEndIdx": len(masks) - 1, "numLoops": loops, "numFrames": 8}
    rf = {
        "waveformType": "legacyFrameChirp",
        "rlChanCfg_t": {"rxChannelEn": "0xF"},
        "rlAdcOutCfg_t": {"fmt": {"b2AdcBits": 2, "b2AdcOutFmt": 1}},
        "rlProfiles": [{"rlProfileCfg_t": shape}],
        "rlChirps": [
            {"rlChirpCfg_t": {"chirpStartIdx": at, "chirpEndIdx": at, "profileId": 0, "txEnable": hex(mask)} | plain}
            for at, mask in enumerate(masks)
        ],
        "rlFrameCfg_t": frame | {"framePeriodicity_msec": 1000.0, "numDummyChirpsAtEnd": dummies},
        "rlBpmChirps": [
            {"rlBpmChirpCfg_t": {"chirpStartIdx": 1, "chirpEndIdx": 1, "constBpmVal": hex(12 * phase_coded)}}
        ],
    }
    capture = {
        "rlDevDataFmtCfg_t": {"iqSwapSel": 0, "chInterleave": 1},
        "rlDevDataPathCfg_t": {"transferFmtPkt0": "0x1"},
        "rlDevLaneEnable_t": {"laneEn": "0x3"},
    }
    return json.dumps({"mmWaveDevices": [{"rfConfig": rf | more, "rawDataCaptureConfig": capture}]})


def studio_log(masks, loops, phase_coded=False, bursts=1):
    calls = [
        *("select_chip_version,AR1642", "ChannelConfig,7,15", "DataFmtConfig,15,2,1,0,1", "LaneConfig,3"),
        "ProfileConfig,0,1435384036,1000,600,6000,0,0,621,0,64,2000,0,0,30",
        "ChirpConfig,0,511,0,0,0,0,0,2",
        *(f"ChirpConfig,{at},{at},0,0,0,0,0,{mask}" for at, mask in enumerate(masks)),
        f"FrameConfig,0,{len(masks) - 1},8,{loops},200000000,0,128",
        f"AdvancedFrameConfig,1,0,0,0,{len(masks)},{loops},200000000,0,{bursts},1,200000000" + ",0" * 44,
    ]
    if phase_coded:
        calls.append("BpmChirpConfig,1,1,12")
    return "".join(f"04-Jan-2027 10:00:00: API:{call},0,\r\n" for call in calls)


FORMATS = (cfg, studio_json, studio_log)


@pytest.mark.parametrize("written", FORMATS)
@pytest.mark.parametrize(
    ("masks", "loops", "expected"),
    [
        ([1] * 64, 2, ((1,), 128)),
        ([3] * 4, 32, ((3,), 128)),
        ([1, 4, 2] * 40, 1, ((1, 4, 2), 40)),
        ([1, 1, 4], 16, ((1, 1, 4), 16)),
        ([1] * 64, 128, ((1, 1), 4096)),
    ],
)
def test_a_loop_that_repeats_itself_is_more_loops(written, masks, loops, expected):
    profile = parsed(written(masks, loops))
    assert (profile.tx_masks, profile.loops) == expected
    assert profile.frame_bytes == len(masks) * loops * 4 * 64 * 4
    assert profile.loop_s == pytest.approx(len(expected[0]) * 70e-6)


@pytest.mark.parametrize("written", FORMATS)
def test_phase_coded_chirps_stay_apart(written):
    profile = parsed(written([5, 5], 16, phase_coded=True))
    assert (profile.tx_masks, profile.loops) == ((5, 5), 16)
    assert parsed(cli_text(profile)).tx_masks == (5, 5)
    with refused("undecodable", "64 phase-coded chirps"):
        parsed(written([5] * 64, 2, phase_coded=True))


def test_doppler_division_is_a_phase_code():
    assert parsed(cfg([15] * 6, 32) + "\nddmPhaseShiftAntOrder 0 2 3 1").chirps_per_loop == 6
    shifts = [{"rlRfPhaseShiftCfg_t": {"chirpStartIdx": 1, "chirpEndIdx": 1, "tx0PhaseShift": 0, "tx1PhaseShift": 16}}]
    assert parsed(studio_json([3] * 4, 32, rlRfPhaseShiftCfgs=shifts)).chirps_per_loop == 4


def test_dummy_chirps_are_not_in_the_stream():
    assert parsed(studio_json([1, 4], 32, dummies=4)).loops == 30
    with refused("undecodable", "dummy"):
        parsed(studio_json([1, 4], 32, dummies=3))


def test_one_sub_frame_of_one_burst_is_a_plain_frame():
    def as_cfg(bursts):
        return (
            cfg([1, 4], 2) + f"\ndfeDataOutputMode 3\nadvFrameCfg 1 0 5 1 0\nsubFrameCfg 0 0 1 1 48 20 0 {bursts} 1 40"
        )

    def as_json(bursts):
        sub = {"chirpStartIdx": 1, "numOfChirps": 1, "numLoops": 48, "numOfBurst": bursts, "numOfBurstLoops": 1}
        subs = [{"rlSubFrameCfg_t": sub | {"subFramePeriodicity_msec": 40.0}}] * 4
        sequence = {"numOfSubFrames": 1, "forceProfile": 0, "subFrameCfg": subs, "numFrames": 5}
        return studio_json([1, 4], 2, waveformType="advancedFrameChirp", rlAdvFrameCfg_t={"frameSeq": sequence})

    for profile in map(parsed, (as_cfg(1), as_json(1))):
        assert (profile.tx_masks, profile.loops, profile.frame_period_s, profile.planned_frames) == ((4,), 48, 0.04, 5)
    for text in (as_cfg(2), as_json(2), studio_log([1], 48, bursts=2)):
        with refused("undecodable", "bursts"):
            parsed(text)


def test_studio_files_as_other_programs_save_them():
    assert parsed(studio_log([1, 4], 32).replace("\r\n", " \r")) == parsed(studio_log([1, 4], 32))
    text = studio_json([1, 4], 32)
    assert parsed(json.dumps(json.loads(text, parse_int=float))) == parsed(text)
    with refused("bad_settings", "rampEndTime_usec is no number"):
        parsed(text.replace("60.0", "null"))


def test_an_awr294x_profile():
    profile = parsed(AWR2944)
    assert (profile.samples, profile.loops, profile.tx_masks, profile.planned_frames) == (384, 96, (1, 8), 20)
    assert (profile.frame_period_s, profile.is_complex, profile.frame_bytes) == (0.04, False, 96 * 2 * 4 * 384 * 2)
    with refused("undecodable", "AWR294x"):
        parsed(AWR2944.replace("adcbufCfg -1 1 1 1", "adcbufCfg -1 1 1 0")).require_decodable()


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (XWRL6432, "xWRLx432"),
        (AWR2944.replace("Mode 1", "Mode 4"), "advanced chirps"),
        (studio_json([1], 8, waveformType="continuousWave"), "continuous"),
    ],
    ids=lambda value: value[:16],
)
def test_settings_that_are_not_read_are_named(text, says):
    with refused("undecodable", says):
        parsed(text)


@pytest.mark.parametrize(
    ("name", "data", "says"),
    [
        ("a.xml", XML.encode(), "Studio's XML.*mmwave.json"),
        ("a.lua", b"dofile('other.lua')", "Lua.*mmwave.json"),
        ("script.txt", LUA.encode(), "Lua.*mmwave.json"),
        ("a.setup.json", SETUP.encode(), "setup.json.*mmwave.json"),
        ("cf.json", b'{"DCA1000Config": {}}', "capture tool's JSON.*cfg"),
        ("CLI_LogFile.txt", TOOL_LOG.encode(), "capture tool's log"),
        ("xwr68xx_processed_stream.dat", bytes([0, 0, 2, 1, 4, 3, 6, 5, 8, 7, 4, 0, 5, 3]) * 9, "Visualizer.*DCA1000"),
        ("uart.bin", bytes([2, 1, 4, 3, 6, 5, 8, 7, 4, 0, 5, 3]) * 9, "Visualizer.*DCA1000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_other_files_of_tis_tools_are_named_wherever_they_are_given(tmp_path, name, data, says):
    (path := tmp_path / name).write_bytes(data)
    for read in (
        lambda: inspect(path),
        lambda: parse_profile(name, data),
        lambda: read_open_file(name, io.BytesIO(data), None, has_config=True),
    ):
        with refused("undecodable", says):
            read()


@pytest.mark.parametrize(("name", "text"), [("b.xml", XML), ("b.lua", LUA), ("b.setup.json", SETUP)], ids=range(3))
def test_a_capture_with_only_such_a_file_is_told_what_to_add(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (tmp_path / "a.bin").write_bytes(bytes(100))
    with refused("undecodable", f"only {name}.*mmwave.json"):
        read_capture(tmp_path / "a.bin")


def test_such_files_beside_a_capture_change_nothing(tmp_path):
    write_capture(path := tmp_path / "a.bin", capture := radar(0))
    path.with_suffix(".cfg").rename(tmp_path / "profile.cfg")
    for name, text in {"a.setup.json": SETUP, "CLI_LogFile.txt": TOOL_LOG, "a.xml": XML, "a.lua": LUA}.items():
        (tmp_path / name).write_text(text)
    (entry,) = read_dataset(tmp_path)
    assert not entry.read().profile.reordered
    assert np.array_equal(words(entry.read()), words(capture))


@pytest.mark.parametrize("written", FORMATS)
def test_settings_are_known_under_any_name(tmp_path, written):
    (path := tmp_path / "radar.txt").write_text(written([1], 48))
    assert inspect(path)["loops"] == 48
    with refused("bad_request", "radar settings.*config"):
        read_recording(path)


def test_inspect_says_why_samples_of_these_settings_could_not_be_read(tmp_path):
    (path := tmp_path / "a.cfg").write_text(cli_text(replace(SMALL, rx_mask=7)))
    assert "never 3" in inspect(path)["notes"][0]


def test_the_reported_settings(outside_data):
    folder = outside_data / "reports/radar"
    names = ("samples", "loops", "chirps_per_loop", "frame_period_s", "notes")
    assert [inspect(folder / "awr2944.cfg")[name] for name in names] == [256, 128, 1, 0.05, []]
    assert [inspect(folder / "many_equal_chirps.cfg")[name] for name in names] == [64, 128, 1, 0.05, []]
    with refused("undecodable", "Studio's XML.*mmwave.json"):
        inspect(folder / "studio_config.xml")
