"""What a batch run did."""

from dataclasses import dataclass, field

from mmsign.formats.stores.records import SetAside


@dataclass
class Outcome:
    done: int = 0
    already: int = 0
    replaced: int = 0
    extended: int = 0
    """Of those already there: rows that gained an operator's column."""
    erased: int = 0
    """Left out, because they were erased here or from the archive."""
    withdrawn: int = 0
    """Taken out of an export, because they were deleted from the store."""
    poor: int = 0
    """Of those done: sound recordings that hold no usable signature."""
    size: int = 0
    set_aside: list[SetAside] = field(default_factory=list)

    def add(self, other: "Outcome") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)
