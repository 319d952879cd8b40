"""What lies beside a capture. A folder is listed once, or a large one would cost its size for every capture."""

import re
import time
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from mmsign.formats.radar.settings import SETTINGS_ENDINGS

SPLIT_NAME = re.compile(r"(?P<stem>.*)_Raw_(?P<number>\d+)", re.IGNORECASE)
CAPTURE_TOOL_LOG = "cli_logfile.txt"
"""It is named like Studio's log, and holds no settings."""
QUIET_NS = 2_000_000_000


@dataclass
class Siblings:
    settings: dict[str, Path] = field(default_factory=dict)
    """By lower-case name."""
    parts: dict[tuple[str, str], dict[int, Path]] = field(default_factory=dict)
    """The numbered files of each split recording, by its stem and ending."""
    json: list[Path] = field(default_factory=list)
    unread_settings: list[Path] = field(default_factory=list)
    """Files that may be those of Studio's that are not read."""


def siblings(folder: Path) -> Siblings:
    changed_ns, now_ns = folder.stat().st_mtime_ns, time.time_ns()
    # A folder's clock is coarse, so a listing is only trusted once the folder has been quiet.
    return _listed(folder.absolute(), changed_ns, now_ns if abs(now_ns - changed_ns) < QUIET_NS else 0)


@lru_cache(maxsize=8)
def _listed(folder: Path, *_changed: int) -> Siblings:
    found = Siblings()
    for path in sorted(folder.glob("[!.]*")):
        if (name := path.name.lower()).endswith(SETTINGS_ENDINGS) and name != CAPTURE_TOOL_LOG:
            found.settings[name] = path
        elif name.endswith(".json"):
            found.json.append(path)
        elif part := SPLIT_NAME.fullmatch(path.stem):
            found.parts.setdefault((part["stem"], path.suffix), {})[int(part["number"])] = path
        if name.endswith((".lua", ".xml", ".setup.json")):
            found.unread_settings.append(path)
    return found
