"""The one list of verification methods, and how a user's own joins it.

Nothing heavy is imported until a method is asked for, since the command line reads this list to start.
"""

import os
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mmsign.models.verifier import Verifier

BUILT_IN = {
    "meta": "mmsign.models.verifiers.meta:MetaVerifier",
    "aligned": "mmsign.models.verifiers.aligned:AlignedVerifier",
    "dtw": "mmsign.models.verifiers.dtw:DtwVerifier",
    "maml": "mmsign.models.verifiers.maml:MamlVerifier",
    "triplet": "mmsign.models.verifiers.triplet:TripletVerifier",
}
DEFAULT_METHOD = "meta"
INSTALLED_METHODS = (DEFAULT_METHOD, "aligned", "dtw")
"""These ship with a trained and calibrated model."""
ENTRY_POINTS = "mmsign.methods"
METHODS_VARIABLE = "MMSIGN_METHODS"
"""Holds `package.module:Class` names, joined by commas, for every command and for the service's replicas."""
_own: dict[str, "type[Verifier]"] = {}


def find_method(given: "str | type[Verifier]") -> "type[Verifier]":
    """A method that the user chose: by name, by entry point, as `package.module:Class`, or as the class itself.

    From then on, model files of that method can be opened.
    """
    from mmsign.formats.errors import InputError
    from mmsign.models.verifier import Verifier
    from mmsign.operators import plugins

    if isinstance(given, str) and ":" not in given:
        return known_method(given)
    found = plugins.load_class(given, Verifier, ENTRY_POINTS) if isinstance(given, str) else given  # type: ignore[type-abstract]
    name = getattr(found, "method", "")
    if BUILT_IN.get(name) != _import_name(found):
        if not name or name in BUILT_IN or ":" in name:
            raise InputError(
                "bad_plugin", f"{found.__name__} needs a `method` name of its own, which its files will hold"
            )
        if missing := sorted(found.__abstractmethods__):
            raise InputError("bad_plugin", f"{found.__name__} must define {', '.join(missing)}")
        plugins.note_in_use(found)
        _own[name] = found
    return found


def known_method(name: str) -> "type[Verifier]":
    """A method by its bare name, as a model file holds it. The name only chooses among what the user has set up."""
    from mmsign.formats.errors import InputError

    if name in BUILT_IN:
        return find_method(BUILT_IN[name])
    if name not in _own:
        load_own_methods(only_entry_point=name)
    if name not in _own:
        choices = ", ".join([*BUILT_IN, *sorted({*_own, *entry_points(group=ENTRY_POINTS).names})])
        remedy = f"name one of your own as --method package.module:Class, or in {METHODS_VARIABLE}"
        raise InputError("bad_method", f"the method {name[:80]!r} is none of {choices}; {remedy}")
    return _own[name]


def load_own_methods(only_entry_point: str | None = None) -> list[str]:
    """Loads those of the environment and of the entry points. Returns the import name of each own method in use."""
    from mmsign.formats.errors import InputError

    for name in os.environ.get(METHODS_VARIABLE, "").replace(",", " ").split():
        if ":" in name:
            find_method(name)
    for point in entry_points(group=ENTRY_POINTS):
        is_wanted = only_entry_point in (None, point.name) and ":" in point.value
        if is_wanted and (name := find_method(point.value).method) != point.name:
            raise InputError("bad_plugin", f"the entry point {point.name} must have its method's name, {name}")
    return [_import_name(method) for method in _own.values() if method.__module__ != "__main__"]


def _import_name(method: type) -> str:
    return f"{method.__module__}:{method.__qualname__}"
