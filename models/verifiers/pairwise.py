"""What verifiers share that compare a signature with each reference in turn."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from mmsign.models.verifier import Arrays, Prepared, Verifier


class PairwiseVerifier(Verifier):
    _remembered: dict[tuple[int, int], tuple[NDArray[np.float64], Prepared, Prepared]] | None = None

    @abstractmethod
    def compare(self, reference: Prepared, questioned: Prepared) -> NDArray[np.float64]:
        """Some measures of how far apart two signatures are."""

    @abstractmethod
    def judge(self, measures: NDArray[np.float64], among_references: NDArray[np.float64]) -> NDArray[np.float64]:
        """Scores from [questioned, reference, measure], given [pair, measure] for the references themselves."""

    def enrol(self, references: Sequence[Prepared], forgeries: Sequence[Prepared] = ()) -> Arrays:
        template = {f"reference.{number}": reference for number, reference in enumerate(references)}
        return template | {"among": np.array([self._measures(*pair) for pair in combinations(references, 2)])}

    def score(self, template: Arrays, questioned: Sequence[Prepared]) -> NDArray[np.float64]:
        return self.judge(self.measure(template, questioned), template["among"])

    def measure(self, template: Arrays, questioned: Sequence[Prepared]) -> NDArray[np.float64]:
        references = [template[f"reference.{number}"] for number in range(len(template) - 1)]
        return np.array([[self._measures(reference, one) for reference in references] for one in questioned])

    @contextmanager
    def remembering(self) -> Iterator[None]:
        self._remembered = {}
        try:
            yield
        finally:
            self._remembered = None

    def _measures(self, reference: Prepared, questioned: Prepared) -> NDArray[np.float64]:
        if self._remembered is None:
            return self.compare(reference, questioned)
        if (key := (id(reference), id(questioned))) not in self._remembered:
            # Holding both arrays keeps their ids from being used again.
            self._remembered[key] = (self.compare(reference, questioned), reference, questioned)
        return self._remembered[key][0]
