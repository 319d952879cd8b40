"""Opens any one recording of a signature, whatever its sensor and file format."""

from pathlib import Path

from mmsign.formats.errors import InputError
from mmsign.formats.pen import iso19794
from mmsign.formats.pen.files import MAX_PEN_BYTES, parse_pen
from mmsign.formats.pen.trace import PenTrace
from mmsign.formats.radar.capture import CAPTURE_ENDINGS, Capture, read_capture
from mmsign.formats.radar.packets import PCAP_MAGICS
from mmsign.formats.signature import SIGNATURE_ENDING, Sensor, Signature, parse_signature

MAX_KEPT_BYTES = 8 * MAX_PEN_BYTES

Recording = Capture | Signature


def sensor_of(recording: Recording) -> Sensor:
    return "pen" if isinstance(recording, PenTrace) else "radar"


def read_recording(path: str | Path, config: str | Path | None = None, layout: str = "") -> Recording:
    path = Path(path)
    try:
        with path.open("rb") as file:
            head = file.read(iso19794.MAX_WRAPPER_BYTES)
            if not head:
                raise InputError("empty", f"{path.name}: the file is empty")
            if is_capture(path.name, head, has_config=config is not None):
                return read_capture(path, config, layout)
            return parse_recording(path.name, head + file.read(MAX_KEPT_BYTES))
    except OSError as error:
        raise InputError("unreadable", f"{error.filename or path}: {error.strerror}") from error


def parse_recording(name: str, data: bytes) -> Signature:
    """A pen file, or a signature as mmsign keeps it."""
    try:
        return parse_signature(data) if name.lower().endswith(SIGNATURE_ENDING) or _is_kept(data) else parse_pen(data)
    except InputError as error:
        raise InputError(error.code, f"{name}: {error}") from None


def _is_kept(head: bytes) -> bool:
    return head[3:10] == b'\0\0\0\0\0{"'


def is_capture(name: str, head: bytes, *, has_config: bool) -> bool:
    if iso19794.MAGIC + iso19794.VERSION in head or _is_kept(head):
        return False
    is_binary = min(head) < 9
    return head[:4] in PCAP_MAGICS or name.lower().endswith(CAPTURE_ENDINGS) or (has_config and is_binary)
