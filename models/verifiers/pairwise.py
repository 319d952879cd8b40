"""What verifiers share that compare a signature with each reference in turn."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mmsign.models.verifier import Arrays, Prepared, Verifier

AMONG = "among"
"""In a template: [pair, distance] between the references themselves, which shows how steady the signer is."""


class PairwiseVerifier(Verifier):
    prepared_type: ClassVar[Any]
    """A NamedTuple of arrays, which a template keeps for each reference."""
    _remembered: dict[tuple[int, int], tuple[NDArray[np.float64], Prepared, Prepared]] | None = None

    @abstractmethod
    def compare(self, reference: Prepared, questioned: Prepared) -> NDArray[np.float64]:
        """Some distances between two signatures."""

    def enrol(self, references: Sequence[Prepared], forgeries: Sequence[Prepared] = ()) -> Arrays:
        template = {
            f"{number}.{name}": values
            for number, reference in enumerate(references)
            for name, values in reference._asdict().items()
        }
        return template | {AMONG: np.array([self._compared(*pair) for pair in combinations(references, 2)])}

    def references(self, template: Arrays) -> list[Prepared]:
        names = self.prepared_type._fields
        count = (len(template) - 1) // len(names)
        return [self.prepared_type(*(template[f"{number}.{name}"] for name in names)) for number in range(count)]

    def distances(self, references: Sequence[Prepared], questioned: Sequence[Prepared]) -> NDArray[np.float64]:
        """[questioned, reference, distance]."""
        return np.array([[self._compared(reference, one) for reference in references] for one in questioned])

    @contextmanager
    def remembering(self) -> Iterator[None]:
        self._remembered = {}
        try:
            yield
        finally:
            self._remembered = None

    def _compared(self, reference: Prepared, questioned: Prepared) -> NDArray[np.float64]:
        if self._remembered is None:
            return self.compare(reference, questioned)
        # A signature is known by its first array. Holding both keeps their ids from being used again.
        if (key := (id(reference[0]), id(questioned[0]))) not in self._remembered:
            self._remembered[key] = (self.compare(reference, questioned), reference, questioned)
        return self._remembered[key][0]
