"""A raw radar capture: its settings, and its frames read a block at a time."""

import json
import mmap
import os
import re
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.formats.files import write_file, written
from mmsign.formats.radar import packets
from mmsign.formats.radar.foreign import HEAD_BYTES, STUDIO_SETUP, foreign_radar_file, foreign_samples, head_of
from mmsign.formats.radar.plausibility import check_samples
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.radar.settings import SETTINGS_ENDINGS, cli_text, read_profile
from mmsign.formats.radar.siblings import SPLIT_NAME, siblings

CAPTURE_ENDINGS = (".bin", ".pcap", ".pcapng", ".raw")
SIMULATED = b"% Simulated by mmsign."
"""Opens the settings of a capture that no radar recorded, so that it is never taken for a real one."""
SIBLINGS_TRIED = 4
"""Of the files beside a capture that may be its settings, so that a large folder costs no more than a small one."""

Frames = NDArray[np.int16]
"""[frame, loop, word], in the order that the card sent them."""


@dataclass(frozen=True)
class Capture:
    profile: RadarProfile
    frames: int
    blocks: Callable[[int], Iterator[Frames]]
    """Yields every frame in order, at most so many at a time."""
    notes: tuple[str, ...] = ()
    simulated: bool = False

    @staticmethod
    def from_words(profile: RadarProfile, words: NDArray[np.int16]) -> "Capture":
        frames = words.reshape(-1, profile.loops, profile.loop_words)
        return Capture(profile, len(frames), lambda n: (frames[at : at + n] for at in range(0, len(frames), n)))


def read_capture(path: str | Path, config: str | Path | None = None, layout: str = "") -> Capture:
    """Opens a DCA1000 recording. Only its first chirps are read until the frames are asked for."""
    path = Path(path)
    paths = split_parts(path)
    is_pcap = head_of(paths[0])[:4] in packets.PCAP_MAGICS
    profile = read_profile(config or find_settings(path))
    if not is_pcap:  # A pcap holds what was on the wire, which the capture tool never touched.
        profile = _with_capture_tool(profile, path, settled="plain" in layout or "reordered" in layout)
    capture = open_capture(path.name, paths, profile.with_layout(layout))
    return replace(capture, simulated=_says_simulated(path.with_suffix(".cfg")))


def _says_simulated(settings: Path) -> bool:
    return settings.is_file() and head_of(settings).startswith(SIMULATED)


def open_capture(name: str, parts: Sequence[Path | IO[bytes]], profile: RadarProfile) -> Capture:
    source = _Stream([(part, os.stat(part if isinstance(part, Path) else part.fileno()).st_size) for part in parts])
    head = source.read(0, 4096).tobytes()
    try:
        profile.require_decodable()
        if head[:4] in packets.PCAP_MAGICS or packets.has_record_headers(head):
            stream = tempfile.TemporaryFile(buffering=1 << 20)  # noqa: SIM115 (it lives as long as the capture)
            parse = packets.pcap_packets if head[:4] in packets.PCAP_MAGICS else packets.recorded_packets
            source = _Stream([(stream, packets.reassemble(_packets(parts, parse), profile.frame_bytes, stream))])
            weakref.finalize(source, stream.close)
        return _open(source, profile)
    except InputError as error:
        raise InputError(error.code, f"{name}: {error}") from None


def _opened(part: Path | IO[bytes]) -> AbstractContextManager[IO[bytes]]:
    return part.open("rb") if isinstance(part, Path) else nullcontext(part)


def _packets(parts: Sequence[Path | IO[bytes]], parse: Callable[[IO[bytes]], Iterator]) -> Iterator[packets.Packet]:
    for part in parts:
        with _opened(part) as file:
            file.seek(0)
            yield from parse(file)


def write_capture(path: Path, capture: Capture) -> None:
    """Writes the samples as the card does, with their settings in a .cfg of the same stem."""
    with written(path) as file:
        for block in capture.blocks(16):
            file.write(block.data)
    write_settings(path, replace(capture.profile, planned_frames=capture.frames), simulated=capture.simulated)


def write_settings(capture: Path, profile: RadarProfile, *, simulated: bool) -> None:
    text = cli_text(profile).encode()
    write_file(capture.with_suffix(".cfg"), SIMULATED + b"\n" + text if simulated else text)


def split_parts(path: Path) -> list[Path]:
    """Every file of a recording that was split into _Raw_0, _Raw_1 and so on."""
    named = SPLIT_NAME.fullmatch(path.stem)
    if not named or not path.exists():
        return [path]
    parts = siblings(path.parent).parts.get((named["stem"], path.suffix), {})
    if missing := [number for number in range(len(parts)) if number not in parts]:
        raise InputError(
            "missing_part", f"{named['stem']}_Raw_{missing[0]}{path.suffix} is missing from this recording"
        )
    return [parts[number] for number in range(len(parts))]


def find_settings(path: Path) -> Path:
    """The settings file of the same stem beside a capture, else the folder's only one."""
    named = SPLIT_NAME.fullmatch(path.stem)
    stems = (path.stem, named["stem"]) if named else (path.stem,)
    if (beside := path.with_suffix(".cfg")).is_file():
        return beside
    listing = siblings(path.parent)
    names = listing.settings
    for name in (f"{stem}{ending}".lower() for stem in stems for ending in SETTINGS_ENDINGS):
        if name in names:
            return names[name]
    found = list(islice(names.values(), SIBLINGS_TRIED))
    if len(found) == 1:
        return found[0]
    if found:
        listed = ", ".join(sibling.name for sibling in found)
        raise InputError("no_settings", f"{path.name}: several settings files could apply ({listed}); use --config")
    for unread in filter(Path.is_file, listing.unread_settings[:SIBLINGS_TRIED]):
        if refusal := foreign_radar_file(unread.name, head_of(unread)):
            raise InputError(refusal.code, f"{path.name} has only {unread.name} for settings: {refusal}")
    raise InputError(
        "no_settings",
        f"{path.name} has no radar settings; put its .cfg, .mmwave.json or _LogFile.txt beside it, or use --config",
    )


def _with_capture_tool(profile: RadarProfile, path: Path, *, settled: bool) -> RadarProfile:
    """Applies what TI's capture tool did to the words, if its JSON lies beside the capture."""
    stem = named["stem"] if (named := SPLIT_NAME.fullmatch(path.stem)) else path.stem
    every, own = set(), set()
    for candidate in siblings(path.parent).json:
        with candidate.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(1 << 16)
        if '"DCA1000Config"' not in text or re.search(STUDIO_SETUP, text.encode()):
            continue
        try:
            tool = json.loads(text)["DCA1000Config"]
            words = tool.get("dataFormatConfig", {})
            # The tool reorders unless told not to.
            choice = (int(words.get("reorderEnable", 1)) == 1, int(words.get("MSBToggle", 0)) == 1)
            prefix = tool.get("captureConfig", {}).get("filePrefix")
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError("bad_settings", f"{candidate.name}: the capture tool's JSON is malformed") from error
        every.add(choice)
        if stem in (candidate.stem, prefix):
            own.add(choice)
    choices = own or every
    if len(choices) > 1 and not settled:
        raise InputError("no_settings", f"{path.name}: the capture tool's JSON files disagree; use --layout")
    reordered, toggled = choices.pop() if len(choices) == 1 else (False, False)
    return replace(profile, reordered=reordered, msb_toggled=toggled and reordered)


class _Stream:
    """Files joined end to end. Each read maps only its own bytes, so memory does not grow with the capture."""

    def __init__(self, parts: Sequence[tuple[Path | IO[bytes], int]]) -> None:
        self.parts = parts
        self.size = sum(size for _, size in parts)

    def read(self, start: int, length: int) -> NDArray[np.uint8]:
        pieces = []
        for part, size in self.parts:
            if (count := min(start + length, size) - max(start, 0)) > 0:
                skipped = max(start, 0) % mmap.ALLOCATIONGRANULARITY
                with _opened(part) as file:
                    offset = max(start, 0) - skipped
                    mapped = mmap.mmap(file.fileno(), count + skipped, offset=offset, access=mmap.ACCESS_READ)
                pieces.append(np.frombuffer(mapped, np.uint8)[skipped:])
            start -= size
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces or [np.empty(0, np.uint8)])


def _open(stream: _Stream, profile: RadarProfile) -> Capture:
    if refusal := foreign_samples(stream.read(0, HEAD_BYTES).tobytes()):
        raise refusal
    frames, left_over = divmod(stream.size, profile.frame_bytes)
    if not frames:
        raise InputError(
            "no_whole_frame",
            f"{stream.size:,} bytes hold no whole frame of {profile.frame_bytes:,}; "
            "check that the settings are those of this recording",
        )
    notes = []
    if left_over:
        notes.append(f"the last frame is cut ({left_over:,} of {profile.frame_bytes:,} bytes) and was dropped")
    if profile.planned_frames not in (0, frames):
        notes.append(f"the settings plan {profile.planned_frames} frames, and the recording holds {frames}")
    blocks = partial(_blocks, stream, profile, frames)
    checked = check_samples(replace(profile, msb_toggled=False), next(blocks(1))[0])
    return Capture(checked, frames, blocks, tuple(notes))


def _blocks(stream: _Stream, profile: RadarProfile, frames: int, count: int) -> Iterator[Frames]:
    for first in range(0, frames, count):
        raw = stream.read(first * profile.frame_bytes, min(count, frames - first) * profile.frame_bytes)
        words = raw.view("<i2").reshape(-1, profile.loops, profile.loop_words)
        if profile.msb_toggled:
            # Zero fill may or may not be toggled; either way it must come out as zeros.
            words = np.where(words == 0, words, words ^ np.int16(-0x8000))
        yield words
