"""Reads a radar's settings from a CLI profile, or from mmWave Studio's JSON or log."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mmsign.formats.errors import InputError
from mmsign.formats.radar.profile import RadarProfile

SETTINGS_ENDINGS = (".cfg", ".mmwave.json", "_logfile.txt")
SHIPPED_PROFILES = {path.stem: path for path in sorted((Path(__file__).parent / "profiles").glob("*.cfg"))}
DEMO_FIRMWARE = "demo-firmware"
"""The profile of the chip that answers on a serial port. With none to ask, the chirp that the 77 GHz chips share."""
SHIPPED_PROFILES[DEMO_FIRMWARE] = SHIPPED_PROFILES["xwr1642"]
MAX_SETTINGS_BYTES = 8 << 20

SUB_FRAMES = "sub-frames (advanced frames) mix several chirp shapes in one stream; record with one plain frame"
LUA = "a Lua script may compute its settings, so it is not read; give Studio's .mmwave.json or _LogFile.txt instead"

Chirp = tuple[int, int, int, bool, int]
"""First index, last index, profile, whether it varies from the profile, transmitter mask."""


def settings_path(path: str | Path) -> Path:
    return Path(path) if Path(path).exists() else SHIPPED_PROFILES.get(str(path), Path(path))


def read_profile(path: str | Path) -> RadarProfile:
    """The settings in a file, or those of a shipped profile given by name."""
    with (path := settings_path(path)).open("rb") as file:
        return parse_profile(path.name, file.read(MAX_SETTINGS_BYTES + 1))


def parse_profile(name: str, data: bytes) -> RadarProfile:
    if len(data) > MAX_SETTINGS_BYTES:
        raise InputError("too_large", f"{name} is over the 8 MiB limit for radar settings")
    # Only ASCII commands matter; comments come in any code page.
    text = data.decode("utf-8-sig", errors="replace")
    try:
        if text.lstrip().startswith("{"):
            return _from_studio_json(json.loads(text))
        if re.search(r"^[ \t]*(if\b.{0,200})?ar1\.\w+\(", text, re.MULTILINE) or name.lower().endswith(".lua"):
            raise InputError("undecodable", LUA)
        return _from_studio_log(text) if ": API:" in text else _from_cli(text)
    except InputError as error:
        raise InputError(error.code, f"{name}: {error}") from None
    except KeyError as error:
        raise InputError("bad_settings", f"{name}: the radar settings lack {error.args[0]}") from None
    except (ValueError, IndexError, TypeError, OverflowError, RecursionError) as error:
        raise InputError("bad_settings", f"{name}: the radar settings are malformed ({error})") from None


def _from_cli(text: str) -> RadarProfile:
    commands: dict[str, list[list[str]]] = {}
    for line in text.splitlines():
        name, *arguments = line.split("%")[0].split() or [""]
        if name.lower() == "flushcfg":
            commands.clear()
        commands.setdefault(name.lower(), []).append(arguments)

    def every(name: str, *counts: int) -> list[list[float]]:
        if name.lower() not in commands:
            raise KeyError(f"a {name} line")
        for arguments in commands[name.lower()]:
            if len(arguments) not in counts:
                raise ValueError(f"{name} takes {counts[0]} values, not {len(arguments)}")
        return [[float(value) for value in arguments] for arguments in commands[name.lower()]]

    mode = every("dfeDataOutputMode", 1)[-1][0] if "dfedataoutputmode" in commands else 1
    if mode == 3 or "advframecfg" in commands:
        raise InputError("undecodable", SUB_FRAMES)
    if mode != 1:
        raise InputError("undecodable", "continuous mode has no chirps; record with dfeDataOutputMode 1")
    first, last, loops, frames, period_ms, *_ = every("frameCfg", 7)[-1]
    chirps = [(int(c[0]), int(c[1]), int(c[2]), any(c[3:7]), int(c[7])) for c in every("chirpCfg", 8)]
    profile_id, tx_masks = _loop_of(chirps, int(first), int(last))
    shape = _profile_numbered(profile_id, {int(p[0]): p for p in every("profileCfg", 14)})
    bits, adc_format = every("adcCfg", 2)[-1]
    is_real, swap, separate, threshold = every("adcbufCfg", 5, 4)[-1][-4:]
    if bool(is_real) == bool(adc_format):
        raise InputError("bad_settings", "adcCfg and adcbufCfg disagree on whether the samples are complex")
    _, header, payload, user_data = every("lvdsStreamCfg", 4)[-1] if "lvdsstreamcfg" in commands else (0, 0, 1, 0)
    undecodable = ""
    if header or user_data or payload > 1:
        undecodable = "the stream has HSI headers or extra data among its samples; record with lvdsStreamCfg -1 0 1 0"
    elif threshold != 1 and separate:
        undecodable = (
            f"a chirp threshold of {threshold:g} groups an unknown number of chirps by receiver; "
            "record with 1 as the last value of adcbufCfg"
        )
    slope_step = _chip_unit(shape[1]) * 900e15 / 2**26
    return RadarProfile(
        start_hz=shape[1] * 1e9,
        # The firmware truncates the slope to its step; the margin keeps a rounded, exact step whole.
        slope_hz_per_s=int(shape[7] * 1e12 / slope_step * (1 + 2e-5)) * slope_step,
        idle_s=shape[2] * 1e-6,
        adc_start_s=shape[3] * 1e-6,
        ramp_s=shape[4] * 1e-6,
        samples=int(shape[9]),
        sample_rate_hz=shape[10] * 1e3,
        rx_mask=int(every("channelCfg", 3, 2)[-1][0]),
        tx_masks=tx_masks,
        loops=int(loops),
        frame_period_s=period_ms * 1e-3,
        planned_frames=int(frames),
        bits=12 + 2 * int(bits),
        is_complex=not is_real,
        q_first=bool(swap),
        lanes=2 if separate else 4,
        undecodable=undecodable,
    )


def _from_studio_json(document: dict[str, Any]) -> RadarProfile:
    if "DCA1000Config" in document:
        raise InputError("bad_settings", "this is the capture tool's JSON, which has no chirp; give the radar's .cfg")
    if len(document["mmWaveDevices"]) != 1:
        raise InputError("undecodable", "cascaded radars are not read; record with one device")
    device = document["mmWaveDevices"][0]
    rf, capture = device["rfConfig"], device["rawDataCaptureConfig"]
    if "advanced" in str(rf["waveformType"]).lower():
        raise InputError("undecodable", SUB_FRAMES)
    frame, adc = rf["rlFrameCfg_t"], rf["rlAdcOutCfg_t"]["fmt"]
    variations = ("startFreqVar_MHz", "freqSlopeVar_KHz_usec", "idleTimeVar_usec", "adcStartTimeVar_usec")
    chirps = [
        (c["chirpStartIdx"], c["chirpEndIdx"], c["profileId"], any(c[v] for v in variations), int(c["txEnable"], 16))
        for c in (entry["rlChirpCfg_t"] for entry in rf["rlChirps"])
    ]
    profile_id, tx_masks = _loop_of(chirps, frame["chirpStartIdx"], frame["chirpEndIdx"])
    shape = _profile_numbered(
        profile_id, {p["rlProfileCfg_t"]["profileId"]: p["rlProfileCfg_t"] for p in rf["rlProfiles"]}
    )
    return RadarProfile(
        start_hz=shape["startFreqConst_GHz"] * 1e9,
        slope_hz_per_s=shape["freqSlopeConst_MHz_usec"] * 1e12,
        idle_s=shape["idleTimeConst_usec"] * 1e-6,
        adc_start_s=shape["adcStartTimeConst_usec"] * 1e-6,
        ramp_s=shape["rampEndTime_usec"] * 1e-6,
        samples=int(shape["numAdcSamples"]),
        sample_rate_hz=shape["digOutSampleRate"] * 1e3,
        rx_mask=int(rf["rlChanCfg_t"]["rxChannelEn"], 16),
        tx_masks=tx_masks,
        loops=int(frame["numLoops"]),
        frame_period_s=frame["framePeriodicity_msec"] * 1e-3,
        planned_frames=int(frame["numFrames"]),
        **_studio_stream(
            bits=int(adc["b2AdcBits"]),
            adc_format=int(adc["b2AdcOutFmt"]),
            swap=capture["rlDevDataFmtCfg_t"]["iqSwapSel"],
            separate=capture["rlDevDataFmtCfg_t"]["chInterleave"],
            lane_mask=int(capture["rlDevLaneEnable_t"]["laneEn"], 16),
            payload=int(capture["rlDevDataPathCfg_t"]["transferFmtPkt0"], 16),
        ),
    )


def _from_studio_log(text: str) -> RadarProfile:
    calls: dict[str, list[list[int]]] = {}
    for name, arguments in re.findall(r": API:(\w+),([-\d,]*\d),0,\s*$", text, re.MULTILINE):
        calls.setdefault(name, []).append([int(value) for value in arguments.split(",")])
    # Studio logs an advanced frame beside every plain one; only several sub-frames are a different waveform.
    if calls.get("AdvancedFrameConfig", [[1]])[-1][0] > 1:
        raise InputError("undecodable", SUB_FRAMES)
    first, last, frames, loops, period, *_ = calls["FrameConfig"][-1]
    chirps = [(c[0], c[1], c[2], any(c[3:7]), c[7]) for c in calls["ChirpConfig"]]
    profile_id, tx_masks = _loop_of(chirps, first, last)
    shape = _profile_numbered(profile_id, {p[0]: p for p in calls["ProfileConfig"]})
    # The log is in chip units, and a 60 GHz and a 77 GHz part count their bands with much the same numbers.
    sixty = re.findall(r"select_chip_version,\w*?(\d{2})\d{2}", text)[-1:] in (["68"], ["64"])
    unit = _chip_unit(60 if sixty or shape[1] * 3.6 / 2**26 > 81.01 else 77)
    _, bits, adc_format, swap, separate, *_ = calls["DataFmtConfig"][-1]
    return RadarProfile(
        start_hz=shape[1] * unit * 1e9 / 2**26,
        slope_hz_per_s=shape[7] * unit * 900e15 / 2**26,
        idle_s=shape[2] * 1e-8,
        adc_start_s=shape[3] * 1e-8,
        ramp_s=shape[4] * 1e-8,
        samples=shape[9],
        sample_rate_hz=shape[10] * 1e3,
        rx_mask=calls["ChannelConfig"][-1][1],
        tx_masks=tx_masks,
        loops=loops,
        frame_period_s=period * 5e-9,
        planned_frames=frames,
        **_studio_stream(
            bits=bits,
            adc_format=adc_format,
            swap=swap,
            separate=separate,
            lane_mask=calls["LaneConfig"][-1][0],
            payload=calls.get("DataPathConfig", [[1, 1]])[-1][1] & 0x3F,
        ),
    )


def _studio_stream(
    *, bits: int, adc_format: int, swap: int, separate: int, lane_mask: int, payload: int
) -> dict[str, Any]:
    undecodable = ""
    if payload != 1:
        undecodable = "the stream has chirp parameters or quality data among its samples; record ADC data only"
    elif separate and lane_mask != 0b11:
        undecodable = "separate channels have a known order on two lanes only; record on two, or interleave them"
    return {
        "bits": 12 + 2 * bits,
        "is_complex": adc_format in (1, 2),
        "q_first": bool(swap),
        "lanes": 2 if separate else 4,
        "lane_mask": 0b1111 if separate else lane_mask,
        "undecodable": undecodable,
    }


def _chip_unit(start_ghz: float) -> float:
    return 2.7 if start_ghz < 70 else 3.6


def _profile_numbered(number: int, profiles: dict[int, Any]) -> Any:
    if number not in profiles:
        raise KeyError(f"profile {number}, which the chirps use")
    return profiles[number]


def _loop_of(chirps: Iterable[Chirp], first: int, last: int) -> tuple[int, tuple[int, ...]]:
    """The one profile of a loop's chirps, and their transmitters. A later definition replaces an earlier one."""
    if not 0 <= first <= last < 512:
        raise ValueError(f"the frame runs from chirp {first} to {last}")
    defined = {index: chirp for chirp in chirps for index in range(max(chirp[0], first), min(chirp[1], last) + 1)}
    if missing := [index for index in range(first, last + 1) if index not in defined]:
        raise KeyError(f"chirp {missing[0]}, which the frame uses")
    loop = [defined[index] for index in range(first, last + 1)]
    if len({chirp[2] for chirp in loop}) > 1 or any(chirp[3] for chirp in loop):
        raise InputError("undecodable", "the frame's chirps differ in shape; record with one profile and no variations")
    return loop[0][2], tuple(chirp[4] for chirp in loop)


def cli_text(profile: RadarProfile) -> str:
    """The commands of a .cfg that `read_profile` reads back as these settings."""
    p = profile
    tx_mask = 0
    for mask in p.tx_masks:
        tx_mask |= mask
    lines = [
        "dfeDataOutputMode 1",
        f"channelCfg {p.rx_mask} {tx_mask} 0",
        f"adcCfg {(p.bits - 12) // 2} {p.is_complex:d}",
        f"adcbufCfg -1 {not p.is_complex:d} {p.q_first:d} {p.lanes == 2:d} 1",
        f"profileCfg 0 {p.start_hz / 1e9:.8g} {p.idle_s * 1e6:.8g} {p.adc_start_s * 1e6:.8g} {p.ramp_s * 1e6:.8g} 0 0 "
        f"{p.slope_hz_per_s / 1e12:.8g} 1 {p.samples} {p.sample_rate_hz / 1e3:.8g} 0 0 30",
        *(f"chirpCfg {index} {index} 0 0 0 0 0 {mask}" for index, mask in enumerate(p.tx_masks)),
        f"frameCfg 0 {p.chirps_per_loop - 1} {p.loops} {p.planned_frames} {p.frame_period_s * 1e3:.8g} 1 0",
        "lvdsStreamCfg -1 0 1 0",
    ]
    return "\n".join(lines) + "\n"
