"""Records one person's takes into a data set, from any sensor. It needs no service and no key."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mmsign.formats import files
from mmsign.formats.errors import InputError, PoorSignature
from mmsign.formats.stores.dataset import Labels, normal_name
from mmsign.serving.station.spool import erase_from_spool, spare_bytes, spooled

MOST_POOR_IN_A_ROW = 3
"""With nobody to ask, so many unusable takes end the run."""
FORGER = "forger"


@dataclass(frozen=True)
class Take:
    quality: str
    problems: list[PoorSignature]
    """Why it could not be judged."""
    keep: Callable[[Labels], Labels]
    """Adds it to the data set."""


Sensor = Callable[[Path, str], AbstractContextManager[Take]]
"""Records one take for the data set in this folder, and shows this prompt when it is ready."""


def take_labels(signer: str, label: str, session: int, forger: str, *, simulated: bool) -> Labels:
    signer, forger = (normal_name(name.strip()) for name in (signer, forger))
    if not signer or not (signer + forger).isprintable():
        raise InputError("bad_name", "a signer needs a name, and a name is printable text on one line")
    if forger and label == "genuine":
        raise InputError("bad_setting", "a forger makes no genuine signature; add --label skilled or imitative")
    return Labels("", signer, label, str(session), simulated=simulated, extra=((FORGER, forger),) if forger else ())


@dataclass(frozen=True)
class Recorder:
    folder: Path
    labels: Labels
    sensor: Sensor
    say: Callable[[str], None]
    ask: Callable[[str], str] | None = None
    """None where there is no terminal."""

    def run(self, count: int | None) -> None:
        """Until the data set holds `count` takes with these labels. With no count: until told to stop, or else one."""
        files.make_folder(self.folder)
        takes = [entry.labels.name for entry in spooled(self.folder) if _series(entry.labels) == _series(self.labels)]
        self.say(f"{self._title()}: {_counted(len(takes))} so far. {self._disk_use()}")
        try:
            self._extend(takes, count or (math.inf if self.ask else len(takes) + 1))
        finally:
            self.say(f"{self.folder} holds {_counted(len(takes))} of {self._title()}")

    def _extend(self, takes: list[str], wanted: float) -> None:
        poor = 0
        while (choice := self._choose(len(takes), wanted)) != "stop":
            name = self._record(_of(len(takes) if choice == "redo" else len(takes) + 1, wanted))
            poor = 0 if name else poor + 1
            if name:
                if choice == "redo":  # Only now that another has taken its place.
                    self._erase(takes.pop())
                takes.append(name)
                self.say(f"  kept as {name}. {self._disk_use()}")
            elif poor == MOST_POOR_IN_A_ROW and not self.ask:
                raise PoorSignature("poor_takes", f"{poor} takes in a row were unusable; try `mmsign doctor`")

    def _choose(self, done: int, wanted: float) -> Literal["next", "redo", "stop"]:
        if not self.ask:
            return "next" if done < wanted else "stop"
        question = f"Rest the hand in the box. Enter starts {_of(done + 1, wanted)}" if done < wanted else "Enter ends"
        question += f"; r redoes take {done}" if done else ""
        question += "; q stops: " if done < wanted else ": "
        while (answer := self._answer(question)) not in (("", "q", "r") if done else ("", "q")):
            continue
        if answer == "r":
            return "redo"
        return "next" if not answer and done < wanted else "stop"

    def _record(self, title: str) -> str | None:
        """The take's name in the data set, if it was kept."""
        signer = dict(self.labels.extra).get(FORGER, self.labels.signer)
        with self.sensor(self.folder, f"{signer} may sign now") as take:
            self.say(f"{title}: {take.quality}")
            for problem in take.problems:
                self.say(f"  unusable: {problem} [{problem.code}]")
            if take.problems and self._answer("  Enter signs again; k keeps it all the same: ") != "k":
                return None
            return take.keep(self.labels).name

    def _answer(self, question: str) -> str:
        try:
            return self.ask(question).strip().lower() if self.ask else ""
        except EOFError:
            return "q"

    def _erase(self, name: str) -> None:
        erase_from_spool(self.folder, lambda labels: labels.name == name)

    def _title(self) -> str:
        by = "".join(f" by {forger}" for _, forger in self.labels.extra)
        return f"{self.labels.signer}, {self.labels.label}{by}, session {self.labels.session}"

    def _disk_use(self) -> str:
        sizes, spare = [entry.path.stat().st_size for entry in spooled(self.folder)], max(spare_bytes(self.folder), 0)
        room = f", enough for about {_counted(spare * len(sizes) // sum(sizes))}" if sum(sizes) else ""
        return f"The data set takes {sum(sizes) / 1e6:,.0f} MB; {spare / 1e9:,.1f} GB are free{room}."


def _series(labels: Labels) -> tuple:
    """What the takes of one run have in common."""
    return labels.identity, labels.label, labels.session, dict(labels.extra).get(FORGER), labels.simulated


def _of(number: int, wanted: float) -> str:
    return f"take {number} of {wanted}" if number <= wanted < math.inf else f"take {number}"


def _counted(takes: int) -> str:
    return "1 take" if takes == 1 else f"{takes:,} takes"
