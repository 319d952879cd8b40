"""Lists the recordings of a data set or an archive alike, so that workers can read them where they lie."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from mmsign.formats.errors import InputError
from mmsign.formats.radar.capture import CAPTURE_ENDINGS
from mmsign.formats.recording import Recording
from mmsign.formats.signature import SIGNATURE_ENDING, Sensor
from mmsign.formats.stores.archive import Archive, Archived, ShardReader
from mmsign.formats.stores.dataset import MANIFEST, Entry, Labels, read_dataset
from mmsign.formats.stores.folder import Folder

Located = Entry | Archived


def labels_of(one: Located) -> Labels:
    return one.labels if isinstance(one, Entry) else one.record.labels


def likely_sensor(one: Located) -> Sensor | None:
    """Without reading it. A kept signature may be either's."""
    if (name := labels_of(one).name.lower()).endswith(SIGNATURE_ENDING):
        return None
    return "radar" if (name.endswith(CAPTURE_ENDINGS) if isinstance(one, Entry) else one.settings) else "pen"


@dataclass(frozen=True)
class RecordingSource:
    location: str
    config: Path | None = None
    layout: str = ""

    def listed(self) -> Sequence[Located]:
        """In the data set's order."""
        folder = Folder.at(self.location)
        if folder.read(f"_{Archive.kind}.json") is None:
            if "://" in self.location:
                raise InputError("no_dataset", "on S3, the source must be an archive; `mmsign ingest` makes one")
            return read_dataset(self.location)
        if folder.read(MANIFEST) is not None:
            raise InputError("ambiguous", f"the folder is an archive, and has a {MANIFEST} too; move one of them out")
        held, damaged = Archive(self.location).catalog()
        if damaged:
            raise InputError(damaged[0].code, damaged[0].reason)
        return sorted(held, key=lambda item: item.record.labels.position)

    def read(self, located: Sequence[Located]) -> Iterator[tuple[Located, Recording | InputError]]:
        """In the order that reads fastest. What has been erased from its archive meanwhile is passed over."""
        for entry in (one for one in located if isinstance(one, Entry)):
            yield entry, _or_fault(entry.read, self.config, self.layout)
        items = sorted((one for one in located if isinstance(one, Archived)), key=lambda one: (one.shard, one.chunks))
        for shard, run in groupby(items, lambda item: item.shard):
            with suppress(FileNotFoundError):
                reader, own = ShardReader(Folder.at(self.location), shard), list(run)
                for item, now in zip(own, reader.still_held(own)):
                    if now:
                        yield item, _or_fault(reader.recording, now)


def _or_fault(read: Callable[..., Recording], *arguments: object) -> Recording | InputError:
    try:
        return read(*arguments)
    except InputError as error:
        return error
