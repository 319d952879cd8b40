"""Finds a user's own class: by an entry point that its package declares, or as `package.module:Class`."""

import importlib
import sys
import uuid
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from mmsign.formats.errors import InputError

Base = TypeVar("Base")
_in_use: set[str] = set()


def load_class(name: str, base: type[Base], group: str) -> type[Base]:
    """Only for a name that the user gave, since loading runs the module's code."""
    if ":" not in name:
        if not (declared := entry_points(group=group, name=name)):
            raise InputError("bad_plugin", f"no package declares {name!r} in {group}; give it as package.module:Class")
        name = declared[name].value
    module, _, attribute = name.partition(":")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError("bad_plugin", f"{name} cannot be loaded ({error})") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError("bad_plugin", f"{name} is not a subclass of {base.__name__}")
    note_in_use(found)
    return found


def note_in_use(own: type) -> None:
    """Ray's workers will need this class's package. A class of the main script travels by itself."""
    if (package := own.__module__.partition(".")[0]) not in ("mmsign", "__main__"):
        _in_use.add(package)


def packages_in_use() -> list[Path]:
    """The folder or file of each."""
    return [_place(sys.modules[name]) for name in sorted(_in_use)]


def source_of(own: type) -> list[str]:
    """The text of the package or script that defines a user's class. Empty for one of mmsign's."""
    if (package := own.__module__.partition(".")[0]) == "mmsign":
        return []
    if not (hasattr(module := sys.modules[package], "__file__") and (place := _place(module)).exists()):
        return [uuid.uuid4().hex]  # Typed in, as in a notebook, so it may have changed at any time.
    return [file.read_text(errors="replace") for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place])]


def _place(module: ModuleType) -> Path:
    return Path(next(iter(module.__path__)) if hasattr(module, "__path__") else str(module.__file__))
