"""The takes in a data set that share a signer, a label, a session and a sensor."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mmsign.formats import files
from mmsign.formats.errors import InputError
from mmsign.formats.stores.dataset import Labels, normal_name
from mmsign.serving.station.spool import erase_from_spool, spare_bytes, spooled

FORGER = "forger"
PAD_ENDING = ".json"


def take_labels(signer: str, label: str, session: int, forger: str, *, simulated: bool) -> Labels:
    signer, forger = (normal_name(name.strip()) for name in (signer, forger))
    if not signer or not (signer + forger).isprintable():
        raise InputError("bad_name", "a signer needs a name, and a name is printable text on one line")
    if forger and label == "genuine":
        raise InputError("bad_setting", "a forger makes no genuine signature; add --label skilled or imitative")
    return Labels("", signer, label, str(session), simulated=simulated, extra=((FORGER, forger),) if forger else ())


class Series:
    def __init__(self, folder: Path, labels: Labels, say: Callable[[str], None], *, at_pad: bool) -> None:
        self.folder, self.labels, self._say = folder, labels, say
        own = (entry for entry in spooled(folder) if (entry.path.suffix == PAD_ENDING) == at_pad)
        self.takes = [entry.labels.name for entry in own if _shared(entry.labels) == _shared(labels)]
        """Their names in the data set, the oldest first."""

    @property
    def title(self) -> str:
        by = "".join(f" by {forger}" for _, forger in self.labels.extra)
        return f"{self.labels.signer}, {self.labels.label}{by}, session {self.labels.session}"

    @property
    def writer(self) -> str:
        return dict(self.labels.extra).get(FORGER, self.labels.signer)

    def add(self, name: str) -> None:
        """Counts a take that the data set now holds."""
        self.takes.append(name)
        self._say(f"  kept as {name}. {self.disk_use()}")

    def erase(self, name: str) -> None:
        erase_from_spool(self.folder, lambda labels: labels.name == name)
        self.takes.remove(name)

    def disk_use(self) -> str:
        sizes, spare = [entry.path.stat().st_size for entry in spooled(self.folder)], max(spare_bytes(self.folder), 0)
        room = f", enough for about {_counted(spare * len(sizes) // sum(sizes))}" if sum(sizes) else ""
        return f"The data set takes {sum(sizes) / 1e6:,.0f} MB; {spare / 1e9:,.1f} GB are free{room}."


@contextmanager
def recorded_series(
    folder: Path, labels: Labels, say: Callable[[str], None], *, at_pad: bool = False
) -> Iterator[Series]:
    """Says what the data set holds before, and after, however the run ends."""
    files.make_folder(folder)
    series = Series(folder, labels, say, at_pad=at_pad)
    say(f"{series.title}: {_counted(len(series.takes))} so far. {series.disk_use()}")
    try:
        yield series
    finally:
        say(f"{folder} holds {_counted(len(series.takes))} of {series.title}")


def _shared(labels: Labels) -> tuple:
    return labels.identity, labels.label, labels.session, dict(labels.extra).get(FORGER), labels.simulated


def _counted(takes: int) -> str:
    return "1 take" if takes == 1 else f"{takes:,} takes"
