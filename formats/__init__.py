"""Bytes to and from captures, pen traces and radar settings; data sets; the stored formats."""

from mmsign.formats.errors import InputError, MmsignError, PoorSignature, Unavailable
from mmsign.formats.pen.files import write_pen
from mmsign.formats.pen.trace import PenTrace
from mmsign.formats.radar.capture import Capture, read_capture, write_capture
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.radar.settings import read_profile
from mmsign.formats.recording import Recording, read_recording
from mmsign.formats.signature import GatedSamples, Sensor, Signature
from mmsign.formats.stores.dataset import Entry, Labels, read_dataset

__all__ = [
    "Capture",
    "Entry",
    "GatedSamples",
    "InputError",
    "Labels",
    "MmsignError",
    "PenTrace",
    "PoorSignature",
    "RadarProfile",
    "Recording",
    "Sensor",
    "Signature",
    "Unavailable",
    "read_capture",
    "read_dataset",
    "read_profile",
    "read_recording",
    "write_capture",
    "write_pen",
]
