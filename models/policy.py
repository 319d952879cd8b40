"""Decisions that rest on more than one score: enrolment, drift, and two sensors."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from mmsign.models.model import Decision, installed_model
from mmsign.operators.features import Features

PLAINLY_DIFFERENT = -4.5
"""The installed model's raw score against one reference, which a signer's own signatures all but never fall to."""
UNLIKE_SEVERAL, SEVERAL = -3.0, 3
"""The same for the best of their scores against so many others or more."""
UNLIKE_ON_FILE = -1.5
"""The same where nobody saw the signing: files get mixed up, and leaving one out costs little."""
COMPARED_WITH = 10
"""A signature is compared with at most so many held and so many offered ones, so that the cost stays linear."""
CONFIDENT_MARGIN = 1.0
DRIFTED_REFERENCES = 5
VETO_MARGIN = 3.0
SAME_MOTION = 0.85
"""The least correlation between two sensors' records of one signing."""


def likeness(references: Sequence[Features], questioned: Sequence[Features]) -> np.ndarray:
    """[reference, questioned]: the installed model's raw scores, one reference at a time."""
    verifier = installed_model(questioned[0].sensor).verifier
    prepared = {features: verifier.prepare(features) for features in {*references, *questioned}}
    asked = [prepared[features] for features in questioned]
    return np.array([verifier.score(verifier.enrol([prepared[features]]), asked) for features in references])


def odd_one_out(held: Sequence[Features], offered: Sequence[Features]) -> int | None:
    """The first offered signature that is plainly not the one that the others show."""
    least = UNLIKE_SEVERAL if len(held) + len(offered) > SEVERAL else PLAINLY_DIFFERENT
    return min(strays(held, offered, least), default=None)


def strays(held: Sequence[Features], offered: Sequence[Features], least: float) -> list[int]:
    """The places of the offered signatures that no raw score over `least` links to the others."""
    if len(held) + len(offered) < 2:
        return []
    verifier = installed_model(offered[0].sensor).verifier
    prepared = [verifier.prepare(features) for features in (*held, *offered)]

    @cache
    def passes_for(reference: int, questioned: int) -> bool:
        return verifier.score(verifier.enrol([prepared[reference]]), [prepared[questioned]])[0] > least

    def are_alike(member: int, other: int) -> bool:
        return passes_for(member, other) or (member >= len(held) and passes_for(other, member))

    def party(members: list[int], size: int) -> list[int]:
        """Those of the first `size` signatures whose likeness leads back to these members."""
        for member in members:  # The list grows as it is read.
            if members.index(member) >= len(held) + COMPARED_WITH:
                break
            members += [other for other in range(size) if other not in members and are_alike(member, other)]
        return members

    # Two strays may resemble each other, so likeness must lead back to what is held, or to the largest party.
    first = min(len(offered), COMPARED_WITH)
    core = list(range(len(held))) or party([0], first)
    if not held and len(core) < first:
        core = max((party([one], first) for one in range(first)), key=len)
    return sorted(at - len(held) for at in set(range(len(prepared))) - set(party(core, len(prepared))))


def is_confident(decision: Decision) -> bool:
    return decision.score >= decision.threshold + CONFIDENT_MARGIN


def may_update_template(current: Decision, by_first_references: Decision) -> bool:
    """The first references keep their say for ever, so no run of forgeries can walk a template away from them."""
    return is_confident(current) and is_confident(by_first_references)


def fused(decisions: Sequence[Decision]) -> Decision:
    """Two sensors see the same motion, so their evidence is averaged, not added. Either can veto."""
    score, threshold, doubt = np.mean([(one.score, one.threshold, one.device_doubt) for one in decisions], 0).tolist()
    vetoed = any(one.score < one.threshold - VETO_MARGIN for one in decisions)
    basis = "; ".join(dict.fromkeys(one.calibration for one in decisions))
    return Decision(score >= threshold and not vetoed, score, threshold, basis, 0.0 if vetoed else doubt)


def could_be_one_motion(signatures: Sequence[Features]) -> bool:
    """A radar's velocity must follow the pen's along some direction, at some delay. The tablet may lie any way up."""
    if len(signatures) < 2:
        return True
    pen, radar = (features.track for features in sorted(signatures, key=lambda features: features.sensor))
    velocity = np.gradient(pen[:, :2].astype(float), axis=0)
    directions, seen = np.linalg.qr(velocity)[0].T, radar[:, 0].astype(float)
    explained = sum(np.correlate(seen, direction, "full") ** 2 for direction in directions)
    return bool(np.max(explained) > SAME_MOTION**2 * (seen @ seen))
