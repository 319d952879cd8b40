"""Tells a copy of a radar recording: by its strokes if it was retimed, by its echoes if samples were left out."""

from collections.abc import Sequence

from mmsign.formats.signature import GatedSamples, Signature
from mmsign.operators.features import Features
from mmsign.operators.matching.echo_copies import EchoPrint
from mmsign.operators.matching.stroke_copies import StrokePrint

LENGTH_BYTES = 2
"""Open what is stored, and give the length of the strokes. The echoes follow those."""


class RadarPrint:
    def __init__(self, features: Features, signature: Signature | None) -> None:
        self._strokes = StrokePrint(features)
        self._echoes = EchoPrint(signature) if isinstance(signature, GatedSamples) else None
        strokes, echoes = self._strokes.stored, self._echoes.stored if self._echoes else b""
        self.stored = len(strokes).to_bytes(LENGTH_BYTES, "little") + strokes + echoes

    def copied_from(self, earlier: Sequence[bytes]) -> int | None:
        """The index of the `stored` recording that this is a copy of, if any."""
        ends = [LENGTH_BYTES + int.from_bytes(one[:LENGTH_BYTES], "little") for one in earlier]
        found = self._strokes.copied_from([one[LENGTH_BYTES:end] for one, end in zip(earlier, ends)])
        if found is None and self._echoes:
            return self._echoes.copied_from([one[end:] for one, end in zip(earlier, ends)])
        return found
