"""Keeps compiled kernels on disk, by what they were compiled from and not by where their source lies.

numba's own cache is of no use to a user who cannot write to the install, or to the copy of the source that a cluster's
workers run. It also misses a change to a callee in another file.
"""

import hashlib
import logging
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from io import BytesIO
from pathlib import Path
from types import CodeType
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from platformdirs import user_cache_path

INTRINSICS = Path(__file__).with_name("simd.py")
"""It also holds the compiler's options."""
DIGEST_BYTES = 32
CONSTANTS = int | float | complex | str | tuple | np.generic | np.ndarray | np.dtype


class KernelCache(NullCache):
    """Stands in for a numba dispatcher's cache. One file is one kernel, for one set of types and one processor."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, types: Any, context: Any) -> CompileResult | None:
        name = self._file_name(types, context.codegen())
        for folder in folders():
            if data := _intact(folder / name):
                compiled = _Loader(BytesIO(data)).load()
                # numba would load all of its compiler here, which takes a third of a short command's time.
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *compiled)
        _announce()
        return None

    def save_overload(self, types: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # Addresses in this process.
            return
        if folder := writable_folder():
            draft = folder / f"{uuid.uuid4().hex}.draft"
            try:
                data = dumps(compiled._reduce())
                draft.write_bytes(hashlib.sha256(data).digest() + data)
                draft.chmod(0o644)  # Whatever the umask: every user may run it, and no other may change it.
                draft.replace(folder / self._file_name(types, compiled.codegen))
            except OSError:  # A full disk must not cost a verdict.
                draft.unlink(missing_ok=True)

    def _file_name(self, types: Any, codegen: Any) -> str:
        made_by = sys.implementation.cache_tag, numba.__version__, np.__version__, os.getenv("NUMBA_BOUNDSCHECK")
        key = repr((self._source_digest, types, codegen.magic_tuple(), made_by))
        name = f"{self._function.__module__}.{self._function.__name__}"
        return f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    @cached_property
    def _source_digest(self) -> str:
        digest = hashlib.sha256(_file_digest(str(INTRINSICS)))
        for function in with_callees(self._function):
            digest.update(_file_digest(function.__code__.co_filename))
            for value in _globals_of(function):
                if isinstance(value, CONSTANTS):  # They are compiled in, and may come from any module.
                    digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
        return digest.hexdigest()


class _Loader(pickle.Unpickler):
    """numba imports the module of each of its functions that was compiled in, for globals that no kernel reads.

    SciPy's linear algebra would come with them.
    """

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name != "_rebuild_env":
            return found
        return lambda home, *rest: found("numba" if home.startswith("numba.") else home, *rest)


def _intact(path: Path) -> bytes | None:
    """A kernel's bytes, if its file is there and whole. Damaged machine code would abort the process."""
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(data := content[DIGEST_BYTES:]).digest() == content[:DIGEST_BYTES]:
            return data
    return None


def folders() -> list[Path]:
    """Where kernels are looked for: with the Python environment, for all its users, and then in the user's cache."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "mmsign")]
    return [Path(sys.prefix, "var", "cache", "mmsign"), user_cache_path("mmsign", appauthor=False) / "kernels"]


def writable_folder() -> Path | None:
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(0o755, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def with_callees(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    """A kernel's Python function, and those of all that is compiled into it."""
    found = [function]
    for caller in found:
        callees = (value.py_func for value in _globals_of(caller) if hasattr(value, "py_func"))
        found += [callee for callee in dict.fromkeys(callees) if callee not in found]
    return found


def _globals_of(function: Callable[..., Any]) -> list[Any]:
    """And what it closes over."""
    named = [function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__]
    return named + [cell.cell_contents for cell in function.__closure__ or ()]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


@cache
def _file_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


@cache
def _announce() -> None:
    after = "This is done only once" if writable_folder() else "To do it only once, set NUMBA_CACHE_DIR to a folder"
    logging.getLogger(__name__).warning("compiling for this machine, which takes some seconds. %s.", after)
