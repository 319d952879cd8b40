"""Reads a radar's settings from a CLI profile, or from mmWave Studio's JSON or log."""

import json
import re
from functools import lru_cache
from pathlib import Path

from mmsign.formats.errors import InputError
from mmsign.formats.radar.cli_profile import PHASE_CODED, from_cli
from mmsign.formats.radar.foreign import HEAD_BYTES, foreign_radar_file
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.radar.studio import from_studio_json, from_studio_log

SETTINGS_ENDINGS = (".cfg", ".mmwave.json", "_logfile.txt")
SHIPPED_PROFILES = {path.stem: path for path in sorted((Path(__file__).parent / "profiles").glob("*.cfg"))}
DEMO_FIRMWARE = "demo-firmware"
"""The profile of the chip that answers on a serial port. With none to ask, the chirp that the 77 GHz chips share."""
SHIPPED_PROFILES[DEMO_FIRMWARE] = SHIPPED_PROFILES["xwr1642"]
MAX_SETTINGS_BYTES = 8 << 20
SETTINGS_SIGN = re.compile(
    rb'"(configGenerator|mmWaveDevices)"\s*:|: API:\w|^[ \t]*(channelCfg|profileCfg)[ \t]+\d', re.MULTILINE
)
"""What tells a settings file under any name from a recording."""


def settings_path(path: str | Path) -> Path:
    return Path(path) if Path(path).exists() else SHIPPED_PROFILES.get(str(path), Path(path))


def read_profile(path: str | Path) -> RadarProfile:
    """The settings in a file, or those of a shipped profile given by name."""
    with (path := settings_path(path)).open("rb") as file:
        # Asking for the limit at once would take as much memory for every file.
        head = file.read(HEAD_BYTES)
        return parse_profile(path.name, head + file.read(MAX_SETTINGS_BYTES) if len(head) == HEAD_BYTES else head)


def parse_profile(name: str, data: bytes) -> RadarProfile:
    if len(data) > MAX_SETTINGS_BYTES:
        raise InputError("too_large", f"{name} is over the 8 MiB limit for radar settings")
    try:
        return _parsed(data)
    except InputError as error:
        cause = foreign_radar_file(name, data) or error
        raise InputError(cause.code, f"{name}: {cause}") from None


@lru_cache(maxsize=4)  # A data set's captures mostly share their settings.
def _parsed(data: bytes) -> RadarProfile:
    # Only ASCII commands matter; comments come in any code page.
    text = data.decode("utf-8-sig", errors="replace")
    try:
        if text.lstrip().startswith("{"):
            return from_studio_json(json.loads(text))
        return from_studio_log(text) if ": API:" in text else from_cli(text)
    except InputError:
        raise
    except KeyError as error:
        raise InputError("bad_settings", f"the radar settings lack {error.args[0]}") from None
    except (ValueError, IndexError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError("bad_settings", f"the radar settings are malformed ({error})") from None


def is_settings(name: str, data: bytes) -> bool:
    """By a file's name, or by its first bytes."""
    return name.lower().endswith(SETTINGS_ENDINGS) or bool(SETTINGS_SIGN.search(data[:HEAD_BYTES]))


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
    if len(set(p.tx_masks)) < p.chirps_per_loop:
        lines.append(PHASE_CODED)
    return "\n".join(lines) + "\n"
