"""Who trains, who picks the checkpoint, who sets the threshold, and who is kept out of all three."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from zlib import crc32

from mmsign.formats.errors import InputError
from mmsign.formats.stores.dataset import Labels
from mmsign.models.evaluation.calibration import FEWEST_FORGED_SIGNERS
from mmsign.models.training.shards import task_shards

CHECKED_SHARE, MOST_CHECKED = 0.1, 60
CALIBRATING_SHARE, MOST_CALIBRATING = 0.2, 300
FEWEST_A_PART = 2
"""So that each signer has someone to be told from."""
FEWEST_SIGNERS = 3 * FEWEST_A_PART
ENOUGH_FOR_A_THRESHOLD = 25
"""From so many signers on, those who set the threshold are at least as many as that needs."""


@dataclass(frozen=True)
class Split:
    training: list[str]
    """In a random order."""
    shards: list[list[str]]
    """The training signers again, in their task shards."""
    checked: list[str]
    """These pick the checkpoint."""
    calibrating: list[str]
    """These set the threshold."""
    held_out: list[str]
    has_forgeries: bool
    """Among the training signers."""
    skilled: Counter[str]
    """Each signer's number of skilled forgeries."""

    @property
    def used(self) -> list[str]:
        return self.calibrating + self.checked + self.training


def split_signers(
    labels: Iterable[Labels], seed: int, hold_out: float = 0, is_seen: Callable[[str], bool] = lambda _: False
) -> Split:
    """By a hash of each name and the seed, so the order of the rows does not matter.

    `hold_out` is a share under 1, or a count. Signers that an earlier model has seen are the first to train.
    """
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    positions: dict[str, int] = {}
    for one in labels:
        counts[one.label][name := one.claimed] += 1
        positions[name] = min(one.position, positions.get(name, one.position))
    names = [name for name, count in counts["genuine"].items() if count >= 2]
    names.sort(key=lambda name: (is_seen(name), crc32(f"{seed}/{name}".encode()), name))
    held_out = _held_out(names, hold_out, is_seen) if hold_out else []
    if len(names := names[len(held_out) :]) < FEWEST_SIGNERS:
        needed = f"{FEWEST_SIGNERS} signers with two or more genuine signatures"
        beside = f" beside the {len(held_out)} held out" if held_out else ""
        raise InputError("too_few_signers", f"training needs {needed}{beside}, and there are {len(names)}")
    fewest = FEWEST_FORGED_SIGNERS if len(names) >= ENOUGH_FOR_A_THRESHOLD else FEWEST_A_PART
    calibrating = names[: min(max(round(len(names) * CALIBRATING_SHARE), fewest), MOST_CALIBRATING)]
    checked = names[len(calibrating) :][: min(max(round(len(names) * CHECKED_SHARE), FEWEST_A_PART), MOST_CHECKED)]
    training = names[len(calibrating) + len(checked) :]
    # Neighbours in a data set lie in the same files, and were recorded alike, which makes them the harder strangers.
    shards = task_shards(sorted(training, key=lambda name: (positions[name], name)), seed)
    has_forgeries = any(counts["skilled"][name] or counts["imitative"][name] for name in training)
    return Split(training, shards, checked, calibrating, held_out, has_forgeries, counts["skilled"])


def _held_out(names: list[str], hold_out: float, is_seen: Callable[[str], bool]) -> list[str]:
    count = max(round(hold_out * len(names) if hold_out < 1 else hold_out), FEWEST_A_PART)
    unseen = [name for name in names[:count] if not is_seen(name)]
    if len(unseen) < FEWEST_A_PART <= len(names):
        message = f"holding out needs {FEWEST_A_PART} signers that the earlier model has not seen"
        raise InputError("all_seen", f"{message}, and there are {len(unseen)}")
    return unseen
