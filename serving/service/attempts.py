"""A signature as it reaches the service."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from mmsign.formats.errors import InputError
from mmsign.formats.recording import Recording
from mmsign.formats.signature import Signature
from mmsign.operators.features import Features, Recipe, derive
from mmsign.operators.matching.fingerprint import Fingerprint
from mmsign.operators.pen.corners import Corners


@dataclass(frozen=True, eq=False)
class Attempt:
    name: str
    signature: Signature
    features: Features
    fingerprint: Fingerprint

    @staticmethod
    def of(name: str, recording: Recording) -> "Attempt":
        try:
            signature, features = derive(recording)
            if corners := Corners(features.track) if features.sensor == "pen" else None:
                corners.refuse_coarse_origin()
        except InputError as error:
            raise type(error)(error.code, f"{name}: {error}") from None
        return Attempt(name, signature, features, Fingerprint(features, signature, corners))

    def features_under(self, recipe: Recipe) -> Features:
        return self.features if recipe.is_met_by(self.features) else derive(self.signature, recipe=recipe)[1]


def retry_marks(caller: str, key: str | None, action: str, attempts: Sequence[Attempt]) -> tuple[str, str] | None:
    """Digests of an idempotency key and of its request. One caller's key means nothing from another."""
    if not key:
        return None
    request = hashlib.sha256(action.encode())
    for attempt in attempts:
        request.update(attempt.features.track.tobytes())
    return hashlib.sha256(f"{caller}/{key}".encode()).hexdigest(), request.hexdigest()
