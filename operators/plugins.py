"""Finds a user's own class: by an entry point that its package declares, or as `package.module:Class`."""

import importlib
import sys
from importlib.metadata import entry_points
from pathlib import Path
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
    modules = [sys.modules[name] for name in sorted(_in_use)]
    return [Path(next(iter(one.__path__)) if hasattr(one, "__path__") else str(one.__file__)) for one in modules]
