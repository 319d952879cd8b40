"""What a batch run did."""

from dataclasses import astuple, dataclass, field

from mmsign.formats.folder import Folder
from mmsign.formats.records import SetAside
from mmsign.formats.tables import table_text

SET_ASIDE = "_set_aside.csv"


@dataclass
class Outcome:
    done: int = 0
    already: int = 0
    replaced: int = 0
    poor: int = 0
    """Of those done: sound recordings that hold no usable signature."""
    size: int = 0
    set_aside: list[SetAside] = field(default_factory=list)

    def add(self, other: "Outcome") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    def record(self, folder: Folder) -> None:
        """Lists what this run set aside. The next run tries each of them again."""
        if self.set_aside:
            folder.write(SET_ASIDE, table_text(("name", "code", "reason"), map(astuple, self.set_aside)).encode())
        else:
            folder.delete(SET_ASIDE)
        folder.clear_drafts(idle_s=600)  # A fresher one may be another run's.
