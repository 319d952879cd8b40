"""Files of TI's tools that people take for a radar's settings or its samples, though they are neither."""

import re
from pathlib import Path

from mmsign.formats.errors import InputError

HEAD_BYTES = 8192
USE_STUDIO_JSON = "give the .mmwave.json that Studio exports, or the _LogFile.txt beside the capture"
LUA = f"a Lua script may compute its settings, so it is not read; {USE_STUDIO_JSON}"
STUDIO_SETUP = rb'"(captureHardware|mmWaveDeviceConfig|capturedFiles)"\s*:'
"""A .setup.json has a DCA1000Config too, which says nothing on the order of the words."""
NOT_SAMPLES = {
    rb"\xdc\x0a(\xda\x0c\xdc\x0a|\xdc\x0a\xda\x0c)\xda\x0c": (
        "the samples are wrapped in HSI headers; record with lvdsStreamCfg -1 0 1 0"
    ),
    rb"\x02\x01\x04\x03\x06\x05\x08\x07": (
        "this is a Visualizer recording of detections, which has no samples; record a .bin with a DCA1000"
    ),
}
NOT_SETTINGS = {
    rb"<apiname_\w+>": f"this is mmWave Studio's XML, which keeps only one of the chirps; {USE_STUDIO_JSON}",
    rb"\bar1\.\w+ ?\(": LUA,
    STUDIO_SETUP: "this is mmWave Studio's .setup.json, which has no chirp; give the .mmwave.json in its configUsed",
    rb'"DCA1000Config"\s*:': "this is the capture tool's JSON, which has no chirp; give the radar's .cfg",
    rb"Command \(req\)|Number of zero filled packets": (
        "this is the capture tool's log, which has no chirp; give the radar's .cfg, .mmwave.json or _LogFile.txt"
    ),
}


def head_of(path: Path, size: int = HEAD_BYTES) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def foreign_samples(head: bytes) -> InputError | None:
    """The refusal that says what a capture is, if it holds no plain samples."""
    return _refusal(NOT_SAMPLES, head)


def foreign_radar_file(name: str, data: bytes) -> InputError | None:
    """The refusal that says what a file is. Ask it only of what could not be read: a comment may quote any of these."""
    if name.lower().endswith(".lua"):
        return InputError("undecodable", LUA)
    return _refusal(NOT_SETTINGS | NOT_SAMPLES, data)


def _refusal(messages: dict[bytes, str], data: bytes) -> InputError | None:
    head = data[:HEAD_BYTES]
    return next((InputError("undecodable", says) for sign, says in messages.items() if re.search(sign, head)), None)
