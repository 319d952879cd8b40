"""The radar paper's task generation (section 3.5.2): two-way, K-shot tasks, each against one kind of forgery."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.models.evaluation.trials import GENUINE, IMITATIVE, SKILLED, Signer

SHOTS = (1, 3, 5)
SLOTS = max(SHOTS)


class Tasks(NamedTuple):
    rows: NDArray[np.intp]
    """[task, support or query, slot]: rows of the index, genuine ones in the first half of the slots."""
    signed_weights: NDArray[np.float32]
    """The same shape, as `cross_entropy` takes them. An unused slot has none."""


class SampleIndex:
    """Numbers a group's signatures consecutively, from `first`."""

    def __init__(self, signers: Sequence[Signer], first: int = 0) -> None:
        self.samples = [sample for signer in signers for sample in signer.every()]
        sizes = [len(kind) for signer in signers for kind in signer.samples]
        pieces = np.split(first + np.arange(len(self.samples)), np.cumsum(sizes)[:-1])
        self.rows = [pieces[at : at + 3] for at in range(0, len(pieces), 3)]
        """[signer][kind]."""
        self.eligible = [signer for signer, rows in enumerate(self.rows) if len(rows[GENUINE]) >= 2]
        if len(self.eligible) < 2:
            raise InputError("too_few_signers", "training needs more signers with two or more genuine signatures")

    def forgeries(self, signer: int) -> NDArray[np.intp]:
        return np.concatenate([self.rows[signer][SKILLED], self.rows[signer][IMITATIVE]])

    def owner(self, row: int) -> int:
        """Whose genuine signature it is."""
        return next(signer for signer in self.eligible if row in self.rows[signer][GENUINE])

    def strangers(self, signer: int, count: int, random: np.random.Generator) -> NDArray[np.intp]:
        """Up to `count` distinct genuine signatures of other signers."""
        others = [
            other
            for other in random.choice(self.eligible, min(len(self.eligible), count + 1), replace=False)
            if other != signer
        ]
        return random.permutation(np.concatenate([self.rows[other][GENUINE] for other in others]))[:count]


def draw_tasks(index: SampleIndex, count: int, random: np.random.Generator, *, kinds: str = "apart") -> Tasks:
    """Support and query never share a signature, so they cannot share an augmented copy of one either.

    `kinds` is `apart` for the paper's tasks, `mixed` for its random-task baseline, `skilled` for transfer learning.
    """
    rows, signed_weights = np.zeros((count, 2, 2, SLOTS), np.intp), np.zeros((count, 2, 2, SLOTS), np.float32)
    for task in range(count):
        signer = index.eligible[random.integers(len(index.eligible))]
        own = index.rows[signer]
        pools = [own[kind] for kind in (SKILLED, IMITATIVE) if len(own[kind]) >= 2]
        choice = 0 if kinds == "skilled" else random.integers(len(pools) + 1)
        if kinds == "mixed":
            forged = np.concatenate([*pools, index.strangers(signer, max([2 * SLOTS, *map(len, pools)]), random)])
        else:
            forged = pools[choice] if choice < len(pools) else index.strangers(signer, 2 * SLOTS, random)
        shots = min(SHOTS[random.integers(len(SHOTS))], len(own[GENUINE]) // 2, len(forged) // 2)
        for side, (pool, sign) in enumerate(((own[GENUINE], 1), (forged, -1))):
            drawn = random.permutation(pool)
            for part, chosen in enumerate((drawn[:shots], drawn[shots : shots + SLOTS])):
                rows[task, part, side, : len(chosen)] = chosen
                signed_weights[task, part, side, : len(chosen)] = sign * 0.5 / len(chosen)
    return Tasks(rows.reshape(count, 2, -1), signed_weights.reshape(count, 2, -1))
