"""Who trains and who validates."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from zlib import crc32

from mmsign.formats.errors import InputError
from mmsign.formats.stores.dataset import Labels
from mmsign.models.evaluation.calibration import FEWEST_FORGED_SIGNERS

VALIDATION_SHARE = 0.25
FEWEST_VALIDATED, MOST_VALIDATED = 2, 200
ENOUGH_FOR_A_THRESHOLD = 25
"""From so many signers on, the validation signers are at least as many as a threshold needs."""
FEWEST_SIGNERS, FEWEST_A_GROUP = 6, 3


@dataclass(frozen=True)
class Split:
    groups: list[list[str]]
    """Of the training signers. Each worker takes whole groups."""
    validation: list[str]
    has_forgeries: bool
    """Among the training signers."""
    skilled: Counter[str]
    """Each signer's number of skilled forgeries."""

    @property
    def training(self) -> list[str]:
        return [name for group in self.groups for name in group]


def split_signers(labels: Iterable[Labels], seed: int, group_count: int = 2) -> Split:
    """By a hash of each name and the seed, so the order of the rows does not matter."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for one in labels:
        counts[one.label][one.claimed] += 1
    names = [name for name, count in counts["genuine"].items() if count >= 2]
    if len(names) < (needed := max(FEWEST_SIGNERS, FEWEST_A_GROUP * group_count)):
        message = f"training needs {needed} signers with two or more genuine signatures, and there are {len(names)}"
        raise InputError("too_few_signers", message)
    names.sort(key=lambda name: (crc32(f"{seed}/{name}".encode()), name))
    fewest = FEWEST_FORGED_SIGNERS if len(names) >= ENOUGH_FOR_A_THRESHOLD else FEWEST_VALIDATED
    held = min(max(round(len(names) * VALIDATION_SHARE), fewest), MOST_VALIDATED)
    validation, training = names[:held], names[held:]
    groups = [training[group::group_count] for group in range(group_count)]
    has_forgeries = any(counts["skilled"][name] or counts["imitative"][name] for name in training)
    return Split(groups, validation, has_forgeries, counts["skilled"])
