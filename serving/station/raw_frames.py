"""Holds a signature's raw frames until it is known whether they are kept."""

import tempfile
from collections import deque
from dataclasses import replace
from functools import partial
from pathlib import Path

from mmsign.formats import files
from mmsign.formats.radar.capture import Frames, write_settings
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.stores.dataset import Labels
from mmsign.serving.station.spool import add_to_spool, require_room

WAITING_S = 3.0
"""Longer than the rest that is kept before a signature."""


class RawFrames:
    """Frames wait in memory while nobody signs, and go to disk once somebody may be.

    Until it is kept, a capture lies in a file without a name, which neither an erasure nor a kill can leave damaged.
    """

    def __init__(self, spool: Path, profile: RadarProfile) -> None:
        files.make_folder(spool)
        self._spool, self._profile = spool, profile
        self._frames = tempfile.TemporaryFile(dir=spool)  # noqa: SIM115 (see `close`)
        self._waiting: deque[Frames] = deque()
        self._first = 0

    def add(self, frame: Frames, first_needed: int) -> None:
        self._waiting.append(frame)
        if first_needed > self._first:
            self._first += self._frames.tell() // self._profile.frame_bytes
            self._frames.seek(0)
            self._frames.truncate()
            while self._waiting and self._first < first_needed:
                self._waiting.popleft()
                self._first += 1
        elif len(self._waiting) * self._profile.frame_period_s > WAITING_S:
            # Keeping them takes a copy of all that is on disk.
            require_room(self._spool, self._frames.tell() + 2 * len(self._waiting) * self._profile.frame_bytes)
            self._write()

    def keep(self, frames: range, labels: Labels) -> Labels:
        """Call it once."""
        self._write()
        self._frames.truncate((frames.stop - self._first) * self._profile.frame_bytes)
        self._frames.seek(0)
        describe = partial(write_settings, profile=replace(self._profile, planned_frames=0), simulated=labels.simulated)
        return add_to_spool(self._spool, labels, ".bin", self._frames, describe)

    def close(self) -> None:
        self._frames.close()

    def _write(self) -> None:
        while self._waiting:
            self._frames.write(self._waiting.popleft().data)
