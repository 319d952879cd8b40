"""The distributions that generated signers are drawn from, so that each can be a named constant."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Random = np.random.Generator


class Normal(NamedTuple):
    mean: Any
    spread: Any

    def draw(self, random: Random, count: int | None = None) -> Any:
        return random.normal(self.mean, self.spread, count)


class LogNormal(NamedTuple):
    median: float
    spread: float
    """Of the logarithm."""

    def draw(self, random: Random, count: int | None = None) -> Any:
        return np.exp(random.normal(np.log(self.median), self.spread, count))


class Uniform(NamedTuple):
    low: float
    high: float

    def draw(self, random: Random, count: int | None = None) -> Any:
        return random.uniform(self.low, self.high, count)


def correlated_noise(count: int, random: Random) -> Floats:
    """Unit noise, one value a stroke, that neighbouring strokes share."""
    return np.convolve(random.normal(size=count + 2), [0.5, 0.7, 0.5], "valid")
