"""Reads a .cfg: the commands that TI's demo firmware takes on its serial port."""

import re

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
from mmsign.formats.radar.foreign import LUA
from mmsign.formats.radar.profile import RadarProfile

COMMENT = re.compile(r"%|#|//")
PHASE_CODED = "% The chirps of a loop differ in phase."
"""mmsign writes this line where equal chirps are channels of their own, since a profile does not keep their codes."""
AWR294X_FRAME_VALUES = 8
"""Its frameCfg repeats the sample count before the period. The AWR2x44P's and the AWR2544's do too."""
LOW_POWER_FAMILY = (
    "these are the settings of a low-power chip (xWRLx432, xWRL684x), whose order of samples is not known; "
    "record with an xWR14xx, 16xx, 18xx, 68xx, AWR2243 or AWR294x"
)


class _Commands:
    """Each command's lines since the last flushCfg. Letter case does not matter."""

    def __init__(self, text: str) -> None:
        self.lines: dict[str, list[list[str]]] = {}
        for line in text.splitlines():
            name, *arguments = COMMENT.split(line, maxsplit=1)[0].lower().split() or [""]
            if name == "flushcfg":
                self.lines.clear()
            self.lines.setdefault(name, []).append(arguments)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self.lines

    def every(self, name: str, *counts: int) -> list[list[float]]:
        """The values of each line, which has one of these counts of them."""
        if name not in self:
            raise KeyError(f"a {name} line")
        for arguments in self.lines[name.lower()]:
            if len(arguments) not in counts:
                raise ValueError(f"{name} takes {' or '.join(map(str, sorted(counts)))} values, not {len(arguments)}")
        return [[float(value) for value in arguments] for arguments in self.lines[name.lower()]]

    def last(self, name: str, *counts: int) -> list[float]:
        return self.every(name, *counts)[-1]


def from_cli(text: str) -> RadarProfile:
    commands = _Commands(text)
    if any(name.startswith("ar1.") for name in commands.lines):
        raise InputError("undecodable", LUA)
    if "chirpComnCfg" in commands:
        raise InputError("undecodable", LOW_POWER_FAMILY)
    if not any(name in commands for name in ("channelCfg", "profileCfg", "frameCfg")):
        raise InputError("bad_settings", "no radar settings are in this; give a .cfg, .mmwave.json or _LogFile.txt")
    frame = _frame(commands)
    table = [Chirps(int(c[0]), int(c[1]), int(c[2]), any(c[3:7]), int(c[7])) for c in commands.every("chirpCfg", 8)]
    loop = shortest_loop(table, frame, phase_coded=PHASE_CODED in text or _has_phase_codes(commands))
    shape = profile_of(loop, {int(p[0]): p for p in commands.every("profileCfg", 14)})
    bits, adc_format = commands.last("adcCfg", 2)
    is_real, swap, separate, threshold = commands.last("adcbufCfg", 5, 4)[-4:]
    if bool(is_real) == bool(adc_format):
        raise InputError("bad_settings", "adcCfg and adcbufCfg disagree on whether the samples are complex")
    slope_step = chip_unit(shape[1]) * 900e15 / 2**26
    return RadarProfile(
        start_hz=shape[1] * 1e9,
        # The firmware truncates the slope to its step; the margin keeps a rounded, exact step whole.
        slope_hz_per_s=int(shape[7] * 1e12 / slope_step * (1 + 2e-5)) * slope_step,
        idle_s=shape[2] * 1e-6,
        adc_start_s=shape[3] * 1e-6,
        ramp_s=shape[4] * 1e-6,
        samples=int(shape[9]),
        sample_rate_hz=shape[10] * 1e3,
        rx_mask=int(commands.last("channelCfg", 3, 2, 5)[0]),
        tx_masks=loop.tx_masks,
        loops=loop.repeats,
        frame_period_s=frame.period_s,
        planned_frames=frame.planned_frames,
        bits=12 + 2 * int(bits),
        is_complex=not is_real,
        q_first=bool(swap),
        lanes=2 if separate else 4,
        undecodable=_why_undecodable(commands, separate=bool(separate), threshold=threshold),
    )


def _frame(commands: _Commands) -> Frame:
    unnamed_mode = 3 if "advFrameCfg" in commands else 1
    match commands.last("dfeDataOutputMode", 1)[0] if "dfeDataOutputMode" in commands else unnamed_mode:
        case 1:
            first, last, loops, frames, *_, period_ms, _, _ = commands.last("frameCfg", 7, AWR294X_FRAME_VALUES)
            return Frame(int(first), int(last), int(loops), period_ms * 1e-3, int(frames))
        case 2:
            raise InputError("undecodable", CONTINUOUS)
        case 3:
            return _only_sub_frame(commands)
        case 4 | 5:
            raise InputError("undecodable", ADVANCED_CHIRPS)
        case mode:
            raise ValueError(f"there is no dfeDataOutputMode {mode:g}")


def _only_sub_frame(commands: _Commands) -> Frame:
    """One sub-frame of one burst is a plain frame."""
    if "advFrameCfg" in commands and "subFrameCfg" in commands:
        sub_frames, forced_profile, frames, *_ = commands.last("advFrameCfg", 5, 6)
        number, _, first, chirps, loops, _, _, bursts, burst_loops, period_ms = commands.last("subFrameCfg", 10)
        if sub_frames == bursts == burst_loops == 1 and number == forced_profile == 0:
            return Frame(int(first), int(first + chirps - 1), int(loops), period_ms * 1e-3, int(frames))
    raise InputError("undecodable", SUB_FRAMES)


def _has_phase_codes(commands: _Commands) -> bool:
    """Most profiles have a bpmCfg line that turns it off. Each firmware has its own command for phase shifts."""
    has_bpm = "bpmCfg" in commands and any(enabled for *_, enabled, _, _ in commands.every("bpmCfg", 4, 3))
    return has_bpm or any(name != "bpmcfg" and re.search("bpm|phaseshift", name) for name in commands.lines)


def _why_undecodable(commands: _Commands, *, separate: bool, threshold: float) -> str:
    _, header, payload, user_data = commands.last("lvdsStreamCfg", 4) if "lvdsStreamCfg" in commands else (0, 0, 1, 0)
    if header or user_data or payload > 1:
        return "the stream has HSI headers or extra data among its samples; record with lvdsStreamCfg -1 0 1 0"
    if threshold != 1 and separate:
        return (
            f"a chirp threshold of {threshold:g} groups an unknown number of chirps by receiver; "
            "record with 1 as the last value of adcbufCfg"
        )
    if not separate and any(len(values) == AWR294X_FRAME_VALUES for values in commands.lines.get("framecfg", ())):
        return "the order of an AWR294x's interleaved channels is not known; record with adcbufCfg -1 1 1 1 1"
    return ""
