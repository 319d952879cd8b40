"""What verifiers share that compare a signature with each reference in turn."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from itertools import combinations
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from mmsign.models.verifier import Arrays, Prepared, Verifier

Result = TypeVar("Result")
AMONG = "among"
"""In a template: [pair, distance] between the references themselves, which shows how steady the signer is."""
Remembered = dict[tuple[object, ...], tuple[Any, ...]]
"""A result, and then the signatures whose ids are in its key."""
_REMEMBERED: ContextVar[Remembered | None] = ContextVar("remembered", default=None)
"""Each thread's own, since the service's threads share a verifier."""


class PairwiseVerifier(Verifier):
    prepared_type: ClassVar[Any]
    """A NamedTuple of arrays, which a template keeps for each reference."""

    @abstractmethod
    def compare(self, reference: Prepared, questioned: Prepared) -> NDArray:
        """Some distances between two signatures."""

    def enrol(self, references: Sequence[Prepared], forgeries: Sequence[Prepared] = ()) -> Arrays:
        return self.kept(references) | {
            AMONG: np.array([self._compared(*pair) for pair in combinations(references, 2)])
        }

    def kept(self, references: Sequence[Prepared]) -> Arrays:
        """The references as a template holds them."""
        return {
            f"{number}.{name}": values
            for number, reference in enumerate(references)
            for name, values in reference._asdict().items()
        }

    def references(self, template: Arrays) -> list[Prepared]:
        names = self.prepared_type._fields
        count = sum("." in key for key in template) // len(names)
        return [self.prepared_type(*(template[f"{number}.{name}"] for name in names)) for number in range(count)]

    def distances(self, references: Sequence[Prepared], questioned: Sequence[Prepared]) -> NDArray:
        """[questioned, reference, distance]."""
        return np.array([[self._compared(reference, one) for reference in references] for one in questioned])

    def distances_on_two_threads(self, references: Sequence[Prepared], questioned: Sequence[Prepared]) -> NDArray:
        """The same, for a `compare` that spends its time in kernels."""
        if not (half := len(references) // 2):
            return self.distances(references, questioned)
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(copy_context().run, self.distances, references[:half], questioned)
            rest = self.distances(references[half:], questioned)
        return np.concatenate([first.result(), rest], axis=1)

    @contextmanager
    def remembering(self) -> Iterator[None]:
        if _REMEMBERED.get() is not None:
            yield
            return
        _REMEMBERED.set({})
        try:
            yield
        finally:
            _REMEMBERED.set(None)

    def _compared(self, reference: Prepared, questioned: Prepared) -> NDArray:
        return self.recalled(self.compare, reference, questioned)

    def recalled(
        self, work: Callable[[Prepared, Prepared], Result], reference: Prepared, questioned: Prepared
    ) -> Result:
        """The work on one pair, which is done only once while `remembering`."""
        if (remembered := _REMEMBERED.get()) is None:
            return work(reference, questioned)
        # A signature is known by its first array. Holding both keeps their ids from being used again.
        if (key := (work, id(reference[0]), id(questioned[0]))) not in remembered:
            remembered[key] = (work(reference, questioned), reference, questioned)
        return remembered[key][0]

    def recalled_rows(
        self, work: Callable[[Sequence[Prepared]], NDArray], references: Sequence[Prepared], questioned: Sequence[Any]
    ) -> NDArray:
        """The work on some signatures, each against all of these references, likewise done only once."""
        rows: dict[int, tuple[NDArray, Any]] = {}
        if (remembered := _REMEMBERED.get()) is not None:
            rows = remembered.setdefault((self, *(id(one[0]) for one in references)), (rows, *references))[0]
        if new := [one for one in questioned if id(one) not in rows]:
            rows.update((id(one), (row, one)) for one, row in zip(new, work(new)))
        return np.array([rows[id(one)][0] for one in questioned])
