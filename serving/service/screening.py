"""Picks, of the signatures on file for a customer, those that may be references. Nobody is there to sign again."""

from collections.abc import Sequence

from mmsign.formats.errors import InputError
from mmsign.models.policy import UNLIKE_ON_FILE, strays
from mmsign.operators.matching.complexity import require_protectable
from mmsign.serving.service.attempts import Attempt
from mmsign.serving.service.enrolment import MOST_REFERENCES, require_no_copy


def screened(offered: Sequence[Attempt]) -> tuple[list[Attempt], list[InputError]]:
    """Those of one sensor that pass the checks of an enrolment, and why each other does not."""
    kept: list[Attempt] = []
    faults = []
    for attempt in offered:
        try:
            if len(kept) == MOST_REFERENCES:
                raise InputError("too_many_references", f"{attempt.name} comes after the first {MOST_REFERENCES}")
            require_protectable(attempt.name, attempt.features)
            require_no_copy(attempt, [(one.name, one.fingerprint.mark) for one in kept])
            kept.append(attempt)
        except InputError as error:
            faults.append(error)
    odd = [kept[at] for at in strays([], [one.features for one in kept], UNLIKE_ON_FILE)]
    if odd and 2 * len(odd) >= len(kept):  # Without a majority, the ones that stay might be the stranger's.
        names = ", ".join(one.name for one in kept)
        return [], [*faults, InputError("different_signature", f"no signature is that of most of {names}")]
    faults += [
        InputError("different_signature", f"{one.name} is too unlike the signer's other signatures") for one in odd
    ]
    return [one for one in kept if one not in odd], faults
