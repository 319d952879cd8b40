"""How long work tells of its progress."""

from collections.abc import Callable

ProgressCallback = Callable[[str, float, float], None]
"""Told a stage's name, how much of it is done, and how much there is. What follows a tab in the name is a note."""


def silent(_stage: str, _done: float, _total: float) -> None:
    return
