"""Generated signers and their forgers. Every signature is a function of its seed and its numbers."""

from dataclasses import dataclass

import numpy as np

from mmsign.formats.pen.trace import PenTrace
from mmsign.formats.stores.dataset import LABELS, Labels
from mmsign.operators.simulation.distributions import LogNormal, Normal, Random
from mmsign.operators.simulation.habits import invent_plan
from mmsign.operators.simulation.hand import perform
from mmsign.operators.simulation.tablet import Tablet
from mmsign.operators.simulation.variation import HALTING, SKILLS, forged, varied, with_slips

FORGERS = 4
"""Of each kind, for each signer."""
SITTING = 10
"""Genuine signatures made at one time. A signer drifts between sittings."""
LOG_UNSTEADINESS, LOG_DRIFT = Normal(0, 0.22), Normal(-0.35, 0.35)
"""A signer's amount of variation between signatures, and the factor on it between sittings."""
FORGER_UNSTEADINESS = 1.15
MOOD = LogNormal(1, 0.2)
"""The factor on that amount for one signature."""
OWN_STREAM, SHARED_STREAM, SLIP_STREAM = 1, 2, 3
"""Random numbers for one signature, those that a sitting or a forger shares, and the draw that spares it slips."""


@dataclass(frozen=True)
class Generated:
    """Names one generated signature."""

    seed: int
    signer: int
    label: str
    number: int
    unsteadiness: float = 1.0
    """A factor on the signer's own variation. Below one, it is also the share of signatures that are open to slips."""

    def labels(self, position: int) -> Labels:
        signer = f"generated-{self.seed}-{self.signer}"
        session = str(self.number // SITTING + 1) if self.label == "genuine" else ""
        return Labels(f"{signer}/{self.label}-{self.number}", signer, self.label, session, "", position, True)

    def trace(self, tablet: Tablet | None = None) -> PenTrace:
        """The signature as this tablet records it; by default at 100 Hz, with every channel."""
        habit, kind = self._stream(), LABELS.index(self.label) + 1
        plan = invent_plan(habit)
        unsteadiness, drift = np.exp([LOG_UNSTEADINESS.draw(habit), LOG_DRIFT.draw(habit)])
        halting, now = HALTING.draw(habit), self._stream(kind, OWN_STREAM, self.number)
        may_slip = True
        if self.label == "genuine":
            unsteadiness *= self.unsteadiness
            may_slip = self._stream(kind, SLIP_STREAM, self.number).random() < self.unsteadiness
            plan = varied(plan, self._stream(kind, SHARED_STREAM, self.number // SITTING), unsteadiness * drift)
        else:
            plan, halting = forged(plan, self._stream(kind, SHARED_STREAM, self.number % FORGERS), SKILLS[self.label])
            unsteadiness = FORGER_UNSTEADINESS
        plan = varied(plan, now, unsteadiness * MOOD.draw(now))
        if may_slip:
            plan = with_slips(plan, now)
        return (tablet or Tablet()).record(perform(plan, halting, now), now)

    def own_random(self, purpose: int) -> Random:
        """Numbers that no other signature shares."""
        return self._stream(LABELS.index(self.label) + 1, purpose, self.number)

    def _stream(self, *key: int) -> Random:
        return np.random.default_rng([self.seed, self.signer, *key])


def generated_set(signers: int, genuine: int, skilled: int, imitative: int, seed: int) -> list[Generated]:
    """So many signatures of each kind for each signer."""
    counts = dict(zip(LABELS, (genuine, skilled, imitative)))
    return [Generated(seed, s, label, n) for s in range(signers) for label in LABELS for n in range(counts[label])]
