"""Draws the default verifier's episodes: one signer's references, and signatures to judge against them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmsign.models.evaluation.trials import GENUINE
from mmsign.models.training.tasks import SampleIndex
from mmsign.operators.features import Features
from mmsign.operators.simulation.distributions import LogNormal, Random, Uniform
from mmsign.operators.simulation.forging import synthetic_forgery
from mmsign.operators.simulation.track_edits import at_rate, retimed, unfinished

REFERENCES, REFERENCE_SHARES = (1, 2, 3, 5, 7, 10), (0.2, 0.12, 0.2, 0.38, 0.06, 0.04)
FIRST_SHARE = 0.6
"""Of episodes enrol from among a signer's first signatures, as a desk does, and so must allow for drift."""
GENUINE_EACH, FORGED_EACH, MOST_SHOWN = 3, 3, 4
SHOWN_SHARE = 0.35
"""Of episodes have known forgeries to adapt to."""
RETIMED_SHARES, RETIMED_MISS = {"pen": 0.7, "radar": 0.1}, LogNormal(1, 0.03)
"""Of forgeries are evenly sped up to the references' duration, which anyone can do to a file."""
HESITANT_SHARE, HESITANT_SLOWNESS = 0.15, Uniform(1.1, 1.7)
"""Of enrolments start with a slow signature, on an unfamiliar pad."""
SLOW_PAD_SHARE, SLOW_PAD_HZ = 0.2, Uniform(26, 50)
"""Of episodes are questioned on a slow pad, so that what it loses is not taken for a forger's doing."""


class Episode(NamedTuple):
    references: list[Features]
    shown: list[Features]
    """Known forgeries, which join the references in the support set."""
    genuine: list[Features]
    forged: list[Features]
    unfinished: Features
    stranger: Features

    @property
    def questioned(self) -> list[Features]:
        return [*self.shown, *self.genuine, *self.forged, self.unfinished, self.stranger]


def draw_episode(index: SampleIndex, held: Sequence[Features], random: Random) -> Episode:
    """`held` has the signatures in the index's rows. A signer without forgeries gets synthetic ones."""

    def features(rows: np.ndarray) -> list[Features]:
        return [held[row] for row in rows]

    signer = random.choice(index.eligible)
    own = index.rows[signer][GENUINE]
    count = min(random.choice(REFERENCES, p=REFERENCE_SHARES), len(own) - 1)
    chosen = random.permutation(own[: max(count, len(own) // 2)] if random.random() < FIRST_SHARE else own)[:count]
    references, others = features(chosen), features(random.permutation(np.setdiff1d(own, chosen)))
    rows = np.mean([len(one.track) for one in references])
    if count > 2 and random.random() < HESITANT_SHARE:
        references[0] = retimed(references[0], len(references[0].track) * HESITANT_SLOWNESS.draw(random))
    shown = min(count, MOST_SHOWN) if random.random() < SHOWN_SHARE else 0
    forged = features(random.permutation(index.forgeries(signer))[: FORGED_EACH + shown])
    forged += [
        synthetic_forgery(others[-1 - n % len(others)], random) for n in range(FORGED_EACH + shown - len(forged))
    ]
    asked = [
        retimed(one, rows * RETIMED_MISS.draw(random)) if random.random() < RETIMED_SHARES[one.sensor] else one
        for one in forged[:FORGED_EACH]
    ]
    genuine = others[:GENUINE_EACH]
    if references[0].sensor == "pen" and random.random() < SLOW_PAD_SHARE:
        rate_hz = SLOW_PAD_HZ.draw(random)
        genuine, asked = ([at_rate(one, random, rate_hz) for one in some] for some in (genuine, asked))
    (stranger,) = features(index.strangers(signer, 1, random))
    return Episode(references, forged[FORGED_EACH:], genuine, asked, unfinished(others[-1], random), stranger)
