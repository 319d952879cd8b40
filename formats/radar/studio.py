"""Reads the settings that mmWave Studio exports as .mmwave.json, or logs in _LogFile.txt."""

import re
from typing import Any

from mmsign.formats.errors import InputError
from mmsign.formats.radar.chirps import (
    ADVANCED_CHIRPS,
    CONTINUOUS,
    SUB_FRAMES,
    Chirps,
    Frame,
    chip_unit,
    profile_of,
    shortest_loop,
)
from mmsign.formats.radar.profile import RadarProfile

VARIATIONS = ("startFreqVar_MHz", "freqSlopeVar_KHz_usec", "idleTimeVar_usec", "adcStartTimeVar_usec")
SUCCESSFUL_CALL = re.compile(r": API:(\w+),([-\w,]*),0,[ \t]*(?![^\r\n])")
"""Its name and its values. The last value of a line is the call's status."""


def from_studio_json(document: dict[str, Any]) -> RadarProfile:
    if len(document["mmWaveDevices"]) != 1:
        raise InputError("undecodable", "cascaded radars are not read; record with one device")
    device = document["mmWaveDevices"][0]
    rf, capture = device["rfConfig"], device["rawDataCaptureConfig"]
    (frame, unsent), adc = _json_frame(rf), rf["rlAdcOutCfg_t"]["fmt"]
    table = [_json_chirps(entry["rlChirpCfg_t"]) for entry in rf["rlChirps"]]
    loop = shortest_loop(table, frame, phase_coded=_has_phase_codes(rf))
    unsent_loops, odd_chirps = divmod(unsent, len(loop.tx_masks))
    if odd_chirps:
        raise InputError("undecodable", "dummy chirps cut the frame's last loop short; record with none")
    shapes = (entry["rlProfileCfg_t"] for entry in rf["rlProfiles"])
    shape = profile_of(loop, {_whole(shape, "profileId"): shape for shape in shapes})
    return RadarProfile(
        start_hz=_number(shape, "startFreqConst_GHz") * 1e9,
        slope_hz_per_s=_number(shape, "freqSlopeConst_MHz_usec") * 1e12,
        idle_s=_number(shape, "idleTimeConst_usec") * 1e-6,
        adc_start_s=_number(shape, "adcStartTimeConst_usec") * 1e-6,
        ramp_s=_number(shape, "rampEndTime_usec") * 1e-6,
        samples=_whole(shape, "numAdcSamples"),
        sample_rate_hz=_number(shape, "digOutSampleRate") * 1e3,
        rx_mask=_mask(rf["rlChanCfg_t"], "rxChannelEn"),
        tx_masks=loop.tx_masks,
        loops=loop.repeats - unsent_loops,
        frame_period_s=frame.period_s,
        planned_frames=frame.planned_frames,
        **_stream(
            bits=_whole(adc, "b2AdcBits"),
            adc_format=_whole(adc, "b2AdcOutFmt"),
            swap=_whole(capture["rlDevDataFmtCfg_t"], "iqSwapSel"),
            separate=_whole(capture["rlDevDataFmtCfg_t"], "chInterleave"),
            lane_mask=_mask(capture["rlDevLaneEnable_t"], "laneEn"),
            payload=_mask(capture["rlDevDataPathCfg_t"], "transferFmtPkt0"),
        ),
    )


def _number(section: dict[str, Any], key: str) -> float:
    try:
        return float(section[key])
    except (ValueError, TypeError):
        raise ValueError(f"{key} is no number") from None


def _whole(section: dict[str, Any], key: str) -> int:
    return int(_number(section, key))


def _mask(section: dict[str, Any], key: str) -> int:
    """Studio writes masks as hexadecimal text."""
    return int(section[key], 16) if isinstance(section[key], str) else _whole(section, key)


def _json_chirps(entry: dict[str, Any]) -> Chirps:
    first, last, profile_id = (_whole(entry, key) for key in ("chirpStartIdx", "chirpEndIdx", "profileId"))
    return Chirps(first, last, profile_id, any(_number(entry, key) for key in VARIATIONS), _mask(entry, "txEnable"))


def _json_frame(rf: dict[str, Any]) -> tuple[Frame, int]:
    """With the number of dummy chirps at its end, whose samples the chip does not send."""
    waveform = str(rf["waveformType"]).lower()
    if "continuous" in waveform:
        raise InputError("undecodable", CONTINUOUS)
    if waveform == "advancedframechirp":
        return _only_sub_frame(rf["rlAdvFrameCfg_t"]["frameSeq"]), 0
    if "advanced" in waveform:
        raise InputError("undecodable", ADVANCED_CHIRPS)
    plain = rf["rlFrameCfg_t"]
    first, last, loops = (_whole(plain, key) for key in ("chirpStartIdx", "chirpEndIdx", "numLoops"))
    period_s, frames = _number(plain, "framePeriodicity_msec") * 1e-3, _whole(plain, "numFrames")
    return Frame(first, last, loops, period_s, frames), int(plain.get("numDummyChirpsAtEnd", 0))


def _only_sub_frame(sequence: dict[str, Any]) -> Frame:
    """One sub-frame of one burst is a plain frame."""
    sub = sequence["subFrameCfg"][0]["rlSubFrameCfg_t"]
    if sequence["forceProfile"] or not sequence["numOfSubFrames"] == sub["numOfBurst"] == sub["numOfBurstLoops"] == 1:
        raise InputError("undecodable", SUB_FRAMES)
    first, chirps, loops = (_whole(sub, key) for key in ("chirpStartIdx", "numOfChirps", "numLoops"))
    period_s, frames = _number(sub, "subFramePeriodicity_msec") * 1e-3, _whole(sequence, "numFrames")
    return Frame(first, first + chirps - 1, loops, period_s, frames)


def _has_phase_codes(rf: dict[str, Any]) -> bool:
    """Studio may list a code that changes nothing."""
    has_bpm = any(_mask(entry["rlBpmChirpCfg_t"], "constBpmVal") for entry in rf.get("rlBpmChirps", ()))
    shifts = (entry["rlRfPhaseShiftCfg_t"] for entry in rf.get("rlRfPhaseShiftCfgs", ()))
    return has_bpm or any(value for shift in shifts for key, value in shift.items() if key.endswith("PhaseShift"))


def from_studio_log(text: str) -> RadarProfile:
    """A log holds a whole session, so the last successful call of each kind counts."""
    calls: dict[str, list[str]] = {}
    for name, values in SUCCESSFUL_CALL.findall(text):
        calls.setdefault(name, []).append(values)

    def every(name: str) -> list[list[int]]:
        if name not in calls:
            raise KeyError(f"a successful {name} call")
        return [[int(value) for value in values.split(",")] for values in calls[name]]

    # Studio logs an advanced frame beside every plain one, with one sub-frame of one burst, sent once.
    advanced = every("AdvancedFrameConfig")[-1] if "AdvancedFrameConfig" in calls else [1]
    if max([advanced[0], *advanced[8:10]]) > 1:
        raise InputError("undecodable", SUB_FRAMES)
    first, last, frames, loops, period, *_ = every("FrameConfig")[-1]
    frame = Frame(first, last, loops, period * 5e-9, frames)
    table = [Chirps(c[0], c[1], c[2], any(c[3:7]), c[7]) for c in every("ChirpConfig")]
    loop = shortest_loop(table, frame, phase_coded=any(re.search("(?i)bpm|phaseshift", name) for name in calls))
    shape = profile_of(loop, {p[0]: p for p in every("ProfileConfig")})
    # The log is in chip units, and a 60 GHz and a 77 GHz part count their bands with much the same numbers.
    sixty = re.match(r"\D*6[48]\d\d", calls.get("select_chip_version", [""])[-1])
    unit = chip_unit(60 if sixty or shape[1] * chip_unit(77) / 2**26 > 81.01 else 77)
    _, bits, adc_format, swap, separate, *_ = every("DataFmtConfig")[-1]
    return RadarProfile(
        start_hz=shape[1] * unit * 1e9 / 2**26,
        slope_hz_per_s=shape[7] * unit * 900e15 / 2**26,
        idle_s=shape[2] * 1e-8,
        adc_start_s=shape[3] * 1e-8,
        ramp_s=shape[4] * 1e-8,
        samples=shape[9],
        sample_rate_hz=shape[10] * 1e3,
        rx_mask=every("ChannelConfig")[-1][1],
        tx_masks=loop.tx_masks,
        loops=loop.repeats,
        frame_period_s=frame.period_s,
        planned_frames=frame.planned_frames,
        **_stream(
            bits=bits,
            adc_format=adc_format,
            swap=swap,
            separate=separate,
            lane_mask=every("LaneConfig")[-1][0],
            payload=every("DataPathConfig")[-1][1] & 0x3F if "DataPathConfig" in calls else 1,
        ),
    )


def _stream(*, bits: int, adc_format: int, swap: int, separate: int, lane_mask: int, payload: int) -> dict[str, Any]:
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
