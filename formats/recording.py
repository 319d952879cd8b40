"""Opens any one recording of a signature, whatever its sensor and file format."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO

from mmsign.formats.errors import InputError
from mmsign.formats.pen import iso19794
from mmsign.formats.pen.files import MAX_PEN_BYTES, parse_pen
from mmsign.formats.pen.foreign import foreign_file
from mmsign.formats.pen.trace import PenTrace
from mmsign.formats.radar.capture import CAPTURE_ENDINGS, Capture, read_capture
from mmsign.formats.radar.foreign import HEAD_BYTES, foreign_radar_file, foreign_samples
from mmsign.formats.radar.packets import PCAP_MAGICS
from mmsign.formats.radar.settings import is_settings
from mmsign.formats.signature import SIGNATURE_ENDING, Sensor, Signature, parse_signature

MAX_KEPT_BYTES = 8 * MAX_PEN_BYTES

Recording = Capture | Signature
Given = str | Path | Recording | tuple[str, Recording]
"""A file, or a recording already read, perhaps with a name for messages."""


def sensor_of(recording: Recording) -> Sensor:
    return "pen" if isinstance(recording, PenTrace) else "radar"


def read_recording(path: str | Path, config: str | Path | None = None, layout: str = "") -> Recording:
    """A pen file, a kept signature, or a raw capture. `config` and `layout` are as for `read_capture`."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            return read_open_file(path.name, file, partial(read_capture, path, config, layout), config is not None)
    except OSError as error:
        raise InputError("unreadable", f"{error.filename or path}: {error.strerror}") from error


def named_recordings(signatures: Sequence[Given]) -> Iterator[tuple[str, Recording]]:
    for number, given in enumerate(signatures, 1):
        if isinstance(given, str | Path):
            given = (Path(given).name, read_recording(given))
        yield given if isinstance(given, tuple) else (f"signature {number}", given)


def read_open_file(name: str, file: IO[bytes], as_capture: Callable[[], Capture], has_config: bool) -> Recording:
    """Tells the kind of a file or upload from its first bytes. Only its caller knows where a capture's settings are."""
    if not (head := file.read(HEAD_BYTES)):
        raise InputError("empty", f"{name}: the file is empty")
    if not _is_capture(name, head[: iso19794.MAX_WRAPPER_BYTES], has_config=has_config):
        return parse_recording(name, head + file.read(MAX_KEPT_BYTES))
    if refusal := foreign_samples(head):  # No settings would help, so none are asked for.
        raise InputError(refusal.code, f"{name}: {refusal}")
    return as_capture()


def parse_recording(name: str, data: bytes) -> Signature:
    """A pen file, or a signature as mmsign keeps it."""
    try:
        return parse_signature(data) if name.lower().endswith(SIGNATURE_ENDING) or _is_kept(data) else parse_pen(data)
    except InputError as error:
        cause = foreign_radar_file(name, data) or error
        if cause is error and is_settings(name, data):
            cause = InputError("bad_request", "these are radar settings; give them with their capture, as its config")
        raise InputError(cause.code, f"{name}: {cause}") from None


def _is_kept(head: bytes) -> bool:
    return head[3:10] == b'\0\0\0\0\0{"'


def _is_capture(name: str, head: bytes, *, has_config: bool) -> bool:
    if iso19794.MAGIC + iso19794.VERSION in head or _is_kept(head):
        return False
    is_binary = min(head) < 9 and not foreign_file(head)
    return head[:4] in PCAP_MAGICS or name.lower().endswith(CAPTURE_ENDINGS) or (has_config and is_binary)
