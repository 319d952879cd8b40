"""A raw radar capture: its settings, and its frames read a block at a time."""

import json
import mmap
import os
import re
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError, PoorSignature
from mmsign.formats.files import write_file, written
from mmsign.formats.radar import packets
from mmsign.formats.radar.foreign import HEAD_BYTES, STUDIO_SETUP, foreign_radar_file, foreign_samples, head_of
from mmsign.formats.radar.plausibility import FIRST_LOOPS, check_samples, idle_columns
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.radar.settings import SETTINGS_ENDINGS, cli_text, read_profile
from mmsign.formats.radar.siblings import SPLIT_NAME, siblings
from mmsign.formats.radar.slips import find_slip, missing_packet_bytes

CAPTURE_ENDINGS = (".bin", ".pcap", ".pcapng", ".raw")
SIMULATED = b"% Simulated by mmsign."
"""Opens the settings of a capture that no radar recorded, so that it is never taken for a real one."""
SIBLINGS_TRIED = 4
"""Of the files beside a capture that may be its settings, so that a large folder costs no more than a small one."""
CHUNK_BYTES = 1 << 16
"""Small enough to stay in the cache while it is cut into packets."""
LEAST_MAPPED_BYTES, MOST_MAPPED_BYTES = 1 << 18, 32 << 20
"""Less is quicker to read than to map. Frames are mapped many at a time, since a long mapping gets huge pages."""
TOOL_JSON_BYTES = 1 << 16
LATE_START = "begins within a chirp (or these are not its settings)"

Item = TypeVar("Item")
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


class SlippedCapture(PoorSignature):
    """Packets are missing with no fill. How many cannot be told, so the later samples have no known time."""

    capture: Capture
    """As the file has it, for inspection only."""
    misplaced_share: float

    @staticmethod
    def at(slip: int, name: str, capture: Capture) -> "SlippedCapture":
        frame, loop = divmod(slip, capture.profile.loops)
        seconds = frame * capture.profile.frame_period_s + loop * capture.profile.loop_s
        fault = f"slips by a packet or more near {seconds:.2f} s" if slip else LATE_START
        error = SlippedCapture(
            "packets_lost",
            f"{name}: the stream {fault}, so the later samples are out of place; "
            "record again with a tool that fills lost packets with zeros or keeps their headers",
        )
        error.capture, error.misplaced_share = capture, 1 - slip / (capture.frames * capture.profile.loops)
        return error


def read_capture(path: str | Path, config: str | Path | None = None, layout: str = "") -> Capture:
    """Opens a DCA1000 recording. Only a few of its chirps are read until the frames are asked for."""
    path = Path(path)
    paths = split_parts(path)
    as_sent = packets.is_as_sent(head_of(paths[0]))
    profile = read_profile(config or find_settings(path))
    if not as_sent:
        beside = ((one.name, head_of(one, TOOL_JSON_BYTES)) for one in siblings(path.parent).json)
        profile = with_capture_tool(profile, path.name, beside, layout)
    capture = open_capture(path.name, paths, profile.with_layout(layout))
    return replace(capture, simulated=_says_simulated(path.with_suffix(".cfg")))


def _says_simulated(settings: Path) -> bool:
    return settings.is_file() and head_of(settings).startswith(SIMULATED)


def open_capture(name: str, parts: Sequence[Path | IO[bytes]], profile: RadarProfile) -> Capture:
    source = _Stream([(part, os.stat(part if isinstance(part, Path) else part.fileno()).st_size) for part in parts])
    head = source.read(0, HEAD_BYTES).tobytes()
    try:
        profile.require_decodable()
        if head[:4] in packets.PCAP_MAGICS:
            source = _reassembled(_from_each(parts, packets.pcap_packets), profile)
        elif framing := packets.find_framing(head):
            source = _reassembled(packets.kept_packets(_from_each(parts, _chunks), framing), profile)
        capture, slip = _open(source, profile)
    except InputError as error:
        raise InputError(error.code, f"{name}: {error}") from None
    if slip is not None:
        raise SlippedCapture.at(slip, name, capture)
    return capture


def _opened(part: Path | IO[bytes]) -> AbstractContextManager[IO[bytes]]:
    return part.open("rb") if isinstance(part, Path) else nullcontext(part)


def _from_each(parts: Sequence[Path | IO[bytes]], read: Callable[[IO[bytes]], Iterator[Item]]) -> Iterator[Item]:
    for part in parts:
        with _opened(part) as file:
            file.seek(0)
            yield from read(file)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK_BYTES), b"")


def _reassembled(arrivals: Iterator[packets.Packet], profile: RadarProfile) -> "_Stream":
    """The sample stream, from the start of the first frame that has a packet."""
    if not (early := list(islice(arrivals, packets.LATEST_PACKETS))):
        raise InputError("no_samples", f"no sample packets (UDP port {packets.DATA_PORT}) are in this recording")
    offset, payload = min(early)
    frame_bytes = profile.frame_bytes * _lane_pairs(profile, payload)
    file = tempfile.TemporaryFile(buffering=1 << 20)  # noqa: SIM115 (it lives as long as the capture)
    stream = _Stream([(file, packets.reassemble(chain(early, arrivals), offset - offset % frame_bytes, file))])
    weakref.finalize(stream, file.close)
    return stream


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
    return parts_in_order(path.name, siblings(path.parent).parts.get((named["stem"], path.suffix), {}))


def parts_in_order(capture: str, parts: dict[int, Item]) -> list[Item]:
    """Of a split recording, from its parts by number."""
    if missing := [number for number in range(len(parts)) if number not in parts]:
        name = f"{_recording_stem(capture)}_Raw_{missing[0]}{Path(capture).suffix}"
        raise InputError("missing_part", f"{name} is missing from this recording")
    return [parts[number] for number in range(len(parts))]


def own_settings_names(capture: str) -> list[str]:
    """In lower case, the likeliest first."""
    stems = (Path(capture).stem, _recording_stem(capture))
    return [f"{stem}{ending}".lower() for stem in stems for ending in SETTINGS_ENDINGS]


def _recording_stem(capture: str) -> str:
    stem = Path(capture).stem
    return named["stem"] if (named := SPLIT_NAME.fullmatch(stem)) else stem


def find_settings(path: Path) -> Path:
    """The settings file of the same stem beside a capture, else the folder's only one."""
    if (beside := path.with_suffix(".cfg")).is_file():
        return beside
    listing = siblings(path.parent)
    names = listing.settings
    for name in own_settings_names(path.name):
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


def is_capture_tool_json(head: bytes) -> bool:
    return b'"DCA1000Config"' in head and not re.search(STUDIO_SETUP, head)


def with_capture_tool(
    profile: RadarProfile, capture: str, beside: Iterable[tuple[str, bytes]], layout: str
) -> RadarProfile:
    """Applies what TI's capture tool did to the words, if its JSON is among the named files beside the capture."""
    every, own = set(), set()
    for name, head in beside:
        if not is_capture_tool_json(head):
            continue
        try:
            tool = json.loads(head.decode("utf-8-sig", errors="replace"))["DCA1000Config"]
            words = tool.get("dataFormatConfig", {})
            # The tool reorders unless told not to.
            choice = (int(words.get("reorderEnable", 1)) == 1, int(words.get("MSBToggle", 0)) == 1)
            prefix = tool.get("captureConfig", {}).get("filePrefix")
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError("bad_settings", f"{name}: the capture tool's JSON is malformed") from error
        every.add(choice)
        if _recording_stem(capture) in (Path(name).stem, prefix):
            own.add(choice)
    choices = own or every
    if len(choices) > 1 and "plain" not in layout and "reordered" not in layout:
        raise InputError("no_settings", f"{capture}: the capture tool's JSON files disagree; use --layout")
    reordered, toggled = choices.pop() if len(choices) == 1 else (False, False)
    if (profile.reordered, profile.msb_toggled) == (reordered, toggled and reordered):
        return profile
    return replace(profile, reordered=reordered, msb_toggled=toggled and reordered)


class _Stream:
    """Files joined end to end. Each read holds only its own bytes, so memory does not grow with the capture."""

    def __init__(self, parts: Sequence[tuple[Path | IO[bytes], int]]) -> None:
        self.parts = parts
        self.size = sum(size for _, size in parts)

    def read(self, start: int, length: int) -> NDArray[np.uint8]:
        pieces = []
        for part, size in self.parts:
            if (count := min(start + length, size) - max(start, 0)) > 0:
                pieces.append(np.frombuffer(_bytes_of(part, max(start, 0), count), np.uint8))
            start -= size
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces or [np.empty(0, np.uint8)])


def _bytes_of(part: Path | IO[bytes], start: int, count: int) -> bytes | memoryview:
    if isinstance(part, Path) and count < LEAST_MAPPED_BYTES:
        with open(part, "rb", buffering=0) as file:
            file.seek(start)
            return file.read(count)
    skipped = start % mmap.ALLOCATIONGRANULARITY
    with _opened(part) as opened:
        mapped = mmap.mmap(opened.fileno(), count + skipped, offset=start - skipped, access=mmap.ACCESS_READ)
    return memoryview(mapped)[skipped:]


def _lane_pairs(profile: RadarProfile, piece: bytes) -> int:
    """Two if the card stored four lanes of a radar that sends real samples on two, as AWR294x captures often have."""
    if profile.is_complex or profile.lanes == 4 or profile.reordered:
        return 1
    return 2 if idle_columns(np.frombuffer(piece, "<i2", len(piece) // 2)) == [2, 3, 6, 7] else 1


def _open(stream: _Stream, profile: RadarProfile) -> tuple[Capture, int | None]:
    if refusal := foreign_samples(head := stream.read(0, HEAD_BYTES).tobytes()):
        raise refusal
    middle = stream.read(stream.size // 2 // HEAD_BYTES * HEAD_BYTES, HEAD_BYTES)  # The head may be zero fill.
    lane_pairs = _lane_pairs(profile, head + middle.tobytes())
    frames, left_over = divmod(stream.size, frame_bytes := profile.frame_bytes * lane_pairs)
    if not frames:
        raise InputError(
            "no_whole_frame",
            f"{stream.size:,} bytes hold no whole frame of {frame_bytes:,}; "
            "check that the settings are those of this recording",
        )
    notes = []
    if lane_pairs > 1:
        notes.append("the card stored four lanes, and the two idle ones were dropped")
    if left_over:
        notes.append(f"the last frame is cut ({left_over:,} of {frame_bytes:,} bytes) and was dropped")
    if profile.planned_frames not in (0, frames):
        notes.append(f"the settings plan {profile.planned_frames} frames, and the recording holds {frames}")
    read_loops = partial(_read_loops, stream, profile, lane_pairs)
    untoggled = replace(profile, msb_toggled=False) if profile.msb_toggled else profile
    checked = check_samples(untoggled, read_loops(0, min(profile.loops, FIRST_LOOPS)))
    missing_words = missing_packet_bytes(stream.size, frame_bytes) // (2 * lane_pairs)
    slip = find_slip(checked, frames * profile.loops, lambda number: read_loops(number, 1)[0], missing_words)
    return Capture(checked, frames, partial(_blocks, stream, profile, lane_pairs, frames), tuple(notes)), slip


def _read_loops(stream: _Stream, profile: RadarProfile, lane_pairs: int, first: int, count: int) -> NDArray[np.int16]:
    """[loop, word], counted from the start of the recording."""
    loop_bytes = 2 * profile.loop_words * lane_pairs
    return _loops_in(stream.read(first * loop_bytes, count * loop_bytes), profile, lane_pairs)


def _loops_in(data: NDArray[np.uint8], profile: RadarProfile, lane_pairs: int) -> NDArray[np.int16]:
    words = data.view("<i2")
    if lane_pairs > 1:
        words = words.view("<i4")[::lane_pairs].copy().view("<i2")
    if profile.msb_toggled:
        # Zero fill may or may not be toggled; either way it must come out as zeros.
        words = np.where(words == 0, words, words ^ np.int16(-0x8000))
    return words.reshape(-1, profile.loop_words)


def _blocks(stream: _Stream, profile: RadarProfile, lane_pairs: int, frames: int, most: int) -> Iterator[Frames]:
    frame_bytes = profile.frame_bytes * lane_pairs
    step, end = most * frame_bytes, frames * frame_bytes
    span = max(MOST_MAPPED_BYTES // step, 1) * step
    for start in range(0, end, span):
        data = stream.read(start, min(span, end - start))
        for first in range(0, len(data), step):
            loops = _loops_in(data[first : first + step], profile, lane_pairs)
            yield loops.reshape(-1, profile.loops, profile.loop_words)
