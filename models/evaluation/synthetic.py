"""Trials against forgeries that were made from a signer's own genuine signatures."""

from collections.abc import Sequence
from dataclasses import replace
from zlib import crc32

import numpy as np

from mmsign.models.evaluation.trials import GENUINE, SKILLED, Sample, Signer, Trials
from mmsign.operators.simulation.forging import synthetic_forgery

FORGERIES_EACH = 12


class ForgedSigner(Signer):
    """One whose skilled forgeries are synthetic."""

    def original_of(self, forgery: int) -> int:
        """The last genuine signatures come first, since the first ones are most often references."""
        return -(forgery + 1) % len(self.samples[GENUINE])


def forged(signer: Signer) -> Signer:
    """With synthetic forgeries in place of any others. They follow the name, so every model meets the same ones.

    An operator's output cannot be forged, so a signer who has some gets none.
    """
    genuine, random = signer.samples[GENUINE], np.random.default_rng(crc32(signer.name.encode()))
    made = ForgedSigner(signer.name, (genuine, [], []))
    for number in range(FORGERIES_EACH if genuine and not genuine[0].features.extra else 0):
        original = genuine[made.original_of(number)]
        labels = replace(original.labels, label="skilled", simulated=True)
        made.samples[SKILLED].append(Sample(labels, synthetic_forgery(original.features, random)))
    return made


def fair_trials(trials: Trials, signers: Sequence[Signer]) -> Trials:
    """Without those in which a synthetic forgery met its own original among the references."""
    keys = trials[["signer", "references", "draw", "kind", "number"]].tolist()
    # A genuine signature is questioned exactly when it is no reference.
    questioned = set(keys)

    def is_fair(signer: int, references: int, draw: int, kind: int, number: int) -> bool:
        if kind != SKILLED or not isinstance(own := signers[signer], ForgedSigner):
            return True
        return (signer, references, draw, GENUINE, own.original_of(number)) in questioned

    return trials[np.array([is_fair(*key) for key in keys], bool)]
