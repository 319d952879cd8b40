"""The features of kept signatures. A release or a model may refuse one that was good enough when it was enrolled."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmsign.formats.errors import PoorSignature
from mmsign.formats.signature import Signature
from mmsign.operators.features import Features, Recipe, derive


def usable_features(
    references: Sequence[Any], signatures: Mapping[str, Signature], recipe: Recipe | None = None
) -> tuple[list[tuple[Any, Features]], dict[str, str]]:
    """Each usable reference with its features, and by id why each other is left out."""
    usable, left_out = [], {}
    for one in references:
        if one.id not in signatures:  # It was removed meanwhile.
            continue
        try:
            usable.append((one, derive(signatures[one.id], recipe=recipe)[1]))
        except PoorSignature as error:
            left_out[one.id] = str(error)
    return usable, left_out
