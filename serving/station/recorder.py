"""Records one person's takes into a data set, prompted in a terminal. It needs no service and no key."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mmsign.formats.errors import PoorSignature
from mmsign.formats.stores.dataset import Labels
from mmsign.serving.station.series import Series, recorded_series

MOST_POOR_IN_A_ROW = 3
"""With nobody to ask, so many unusable takes end the run."""


@dataclass(frozen=True)
class Take:
    quality: str
    problems: list[PoorSignature]
    """Why it could not be judged."""
    keep: Callable[[Labels], Labels]
    """Adds it to the data set."""


Sensor = Callable[[Path, str], AbstractContextManager[Take]]
"""Records one take for the data set in this folder, and shows this prompt when it is ready."""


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
        with recorded_series(self.folder, self.labels, self.say) as series:
            self._extend(series, count or (math.inf if self.ask else len(series.takes) + 1))

    def _extend(self, series: Series, wanted: float) -> None:
        takes, poor = series.takes, 0
        while (choice := self._choose(len(takes), wanted)) != "stop":
            name = self._record(series, _of(len(takes) if choice == "redo" else len(takes) + 1, wanted))
            poor = 0 if name else poor + 1
            if name:
                if choice == "redo":  # Only now that another has taken its place.
                    series.erase(takes[-1])
                series.add(name)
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

    def _record(self, series: Series, title: str) -> str | None:
        """The take's name in the data set, if it was kept."""
        with self.sensor(self.folder, f"{series.writer} may sign now") as take:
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


def _of(number: int, wanted: float) -> str:
    return f"take {number} of {wanted}" if number <= wanted < math.inf else f"take {number}"
