"""Sorts a request's files into recordings, as a folder's are: a capture's parts together, and with its settings."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import PurePosixPath

from starlette.datastructures import UploadFile

from mmsign.formats.errors import InputError
from mmsign.formats.radar import packets
from mmsign.formats.radar.capture import (
    TOOL_JSON_BYTES,
    Capture,
    is_capture_tool_json,
    open_capture,
    own_settings_names,
    parts_in_order,
    with_capture_tool,
)
from mmsign.formats.radar.foreign import HEAD_BYTES
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.radar.settings import MAX_SETTINGS_BYTES, SHIPPED_PROFILES, is_settings, parse_profile, read_profile
from mmsign.formats.radar.siblings import SPLIT_NAME
from mmsign.formats.recording import Recording, read_open_file

LONGEST_FILE_NAME = 100


def named_or_written(config: str) -> RadarProfile:
    """Only a shipped profile is ever looked up: a caller's text is never a path."""
    return (
        read_profile(SHIPPED_PROFILES[config])
        if config in SHIPPED_PROFILES
        else parse_profile("config", config.encode())
    )


class UploadedRecordings:
    def __init__(self, files: Sequence[UploadFile], config: UploadFile | str | None, layout: str) -> None:
        """`config` holds for every capture, in place of any settings among the files."""
        self._config, self._layout = config, layout
        self._settings: list[UploadFile] = []
        self._tool_files: list[tuple[str, bytes]] = []
        self._samples: list[UploadFile] = []
        for file in files:
            if len(files) == 1:  # It is read as a recording, which says best what is wrong with it.
                self._samples.append(file)
            elif is_capture_tool_json(head := _read(file, TOOL_JSON_BYTES)):
                self._tool_files.append((_name(file), head))
            else:
                (self._settings if is_settings(_name(file), head) else self._samples).append(file)

    def read(self, most: int) -> Iterator[tuple[str, Recording]]:
        """Each with its name, in the order sent."""
        if not (groups := _grouped(self._samples)):
            raise InputError("bad_request", "these are radar settings; send them with their capture")
        if len(groups) > most:
            raise InputError("too_large", f"these are {len(groups)} signatures, and this route takes {most} at most")
        has_settings = bool(self._config or self._settings)
        for parts in groups:
            name = _name(parts[0])
            yield name, read_open_file(name, parts[0].file, partial(self._capture, name, parts), has_settings)

    def _capture(self, name: str, parts: list[UploadFile]) -> Capture:
        for part in parts:
            part.file.fileno()  # A small upload is in memory until this puts it on disk, where it can be mapped.
            part.file.flush()
        try:
            profile = self._profile(name)
            if not packets.is_as_sent(_read(parts[0], HEAD_BYTES)):
                profile = with_capture_tool(profile, name, self._tool_files, self._layout)
            return open_capture(name, [part.file for part in parts], profile.with_layout(self._layout))
        except InputError as error:  # The readers' advice names the command's option.
            raise type(error)(error.code, str(error).replace("use --layout", "give the layout")) from None

    def _profile(self, name: str) -> RadarProfile:
        if not (config := self._config or self._settings_of(name)):
            message = f"{name} is a raw capture; send its radar settings with it: a .cfg, .mmwave.json or _LogFile.txt"
            raise InputError("no_settings", message)
        if isinstance(config, str):
            return named_or_written(config)
        return parse_profile(_name(config), _read(config, MAX_SETTINGS_BYTES + 1))

    def _settings_of(self, name: str) -> UploadFile | None:
        """Those of the same stem, else the only ones."""
        by_own_name = ([one for one in self._settings if _name(one).lower() == own] for own in own_settings_names(name))
        found = next(filter(None, by_own_name), self._settings)
        if len(found) > 1:
            listed = ", ".join(map(_name, found[:4]))
            raise InputError("no_settings", f"{name}: several settings files could apply ({listed}); send only its own")
        return found[0] if found else None


def _grouped(files: Sequence[UploadFile]) -> list[list[UploadFile]]:
    """Recordings from several folders may share a name, so a part that comes again starts the next one."""
    groups: list[tuple[str, dict[int, UploadFile]]] = []
    latest: dict[tuple[str, str], dict[int, UploadFile]] = {}
    for file in files:
        path = PurePosixPath(name := _name(file))
        if not (split := SPLIT_NAME.fullmatch(path.stem)):
            groups.append((name, {0: file}))
            continue
        recording, number = (split["stem"], path.suffix), int(split["number"])
        if recording not in latest or number in latest[recording]:
            latest[recording] = {}
            groups.append((name, latest[recording]))
        latest[recording][number] = file
    return [parts_in_order(name, parts) for name, parts in groups]


def _read(upload: UploadFile, most: int) -> bytes:
    upload.file.seek(0)
    data = upload.file.read(most)
    upload.file.seek(0)
    return data


def _name(upload: UploadFile) -> str:
    return (upload.filename or "file")[-LONGEST_FILE_NAME:]
