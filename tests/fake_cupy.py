"""Just enough of CuPy to run the GPU's code on a CPU, and to count what it asks for. g++ compiles its real kernels.

As with CuPy, an array is not NumPy's and does not mix with one. The host sees its values only by a copy, and those of
a copy that does not block only after a wait. An operation on arrays counts as one launch, though it may take a few.
"""

import ctypes
import re
import subprocess
import sys
import tempfile
import threading
import weakref
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np

counts = Counter()
"""Of launches, copies and waits."""
sources = []
"""Of every module that was compiled."""
_pinned = weakref.WeakValueDictionary()
_current = threading.local()
_launching = threading.Lock()


def install(modules):
    modules["cupy"] = sys.modules[__name__]


def _held(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was given where a device array belongs")
    return value.held if isinstance(value, ndarray) else value


def _launched(work):
    def launch(*arguments, **options):
        counts["launches"] += 1
        result = work(*map(_held, arguments), **options)
        return ndarray(result if result.flags.c_contiguous else result.copy())

    return launch


def _viewed(work):
    def view(array, *arguments):
        result = work(array.held, *arguments)
        counts["launches"] += result.size > 0 and not np.may_share_memory(result, array.held)
        return ndarray(result)

    return view


class ndarray:
    __array_ufunc__ = None

    def __init__(self, held):
        self.held = held
        self.shape, self.dtype, self.ndim, self.flags = held.shape, held.dtype, held.ndim, held.flags
        self.size, self.nbytes, self.itemsize = held.size, held.nbytes, held.itemsize
        self.data = SimpleNamespace(ptr=held.ctypes.data)

    def __len__(self):
        return len(self.held)

    def __bool__(self):
        raise TypeError("the host looked at a device array")

    def __array__(self, *_, **__):
        raise TypeError("a device array was given to NumPy")

    def get(self, out=None, blocking=True):
        counts["copies"] += 1
        if blocking:
            cuda.get_current_stream().synchronize()
            return self.held.copy()
        assert _is_pinned(out.ctypes.data) and (out.shape, out.dtype) == (self.shape, self.dtype)
        cuda.get_current_stream().arriving.append((out, self.held.copy()))
        return out

    __getitem__, reshape, ravel, view, swapaxes = (
        _viewed(getattr(np.ndarray, name)) for name in ("__getitem__", "reshape", "ravel", "view", "swapaxes")
    )
    __sub__, __isub__, __mul__, __matmul__ = (
        _launched(getattr(np.ndarray, f"__{name}__")) for name in ("sub", "isub", "mul", "matmul")
    )
    conj, astype, sum, mean = (_launched(getattr(np.ndarray, name)) for name in ("conj", "astype", "sum", "mean"))


def asarray(values, blocking=False):
    counts["copies"] += 1
    if blocking:
        cuda.get_current_stream().synchronize()
    return ndarray(np.array(values))


def _rubbish(shape, dtype):
    held = np.empty(shape, dtype)
    held.reshape(-1).view(np.uint8)[:] = 0xFF  # NaN, as a float.
    return held


def empty(shape, dtype):
    return ndarray(_rubbish(shape, dtype))


def concatenate(arrays):
    return _launched(lambda *held: np.concatenate(held))(*arrays)


zeros, ones, abs = map(_launched, (np.zeros, np.ones, np.abs))
linalg = SimpleNamespace(inv=_launched(np.linalg.inv))


class RawModule:
    def __init__(self, code, options=()):
        sources.append(code)
        exports = "".join(f"\nEXPORT({name})" for name in re.findall(r"__global__ void (\w+)", code))
        with tempfile.TemporaryDirectory() as folder:
            # A translated variable that would cut a fraction off is an error.
            command = ["g++", "-Og", *options, "-Werror=float-conversion" if "void run(" in code else "-w", "-shared"]
            command += ["-fPIC", "-pthread", "-x", "c++", "-", "-o", f"{folder}/kernels.so"]
            text = Path(__file__).with_suffix(".cpp").read_text() + code + exports
            subprocess.run(command, input=text, text=True, check=True)
            self._library = ctypes.CDLL(f"{folder}/kernels.so")
        self._together, self._any_grid = "__syncthreads" in code, code.count("FOR_EACH") > 1

    def get_function(self, name):
        run = getattr(self._library, f"launch_{name}")
        run.restype = ctypes.c_char_p

        def launch(grid, block, arguments):
            counts["launches"] += 1
            kinds, values = zip(*map(_argument, map(_held, arguments)))
            pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            blocks, threads = 2 if self._any_grid else grid[0], 3 if self._any_grid or self._together else block[0]
            with _launching:
                fault = run(blocks, threads, self._together, "".join(kinds).encode(), pointers)
            assert not fault, fault

        return launch


def _argument(value):
    if isinstance(value, np.ndarray):
        return chr(ord("a") + value.itemsize), ctypes.c_void_p(value.ctypes.data)
    return ("D", ctypes.c_double(value)) if isinstance(value, float) else ("I", ctypes.c_longlong(value))


class Stream:
    def __init__(self):
        self.ptr, self.arriving = id(self), []

    def record(self):
        return SimpleNamespace(stream=self)

    def wait_event(self, event):
        counts["waits for", event.stream] += 1

    def __enter__(self):
        self._outer, _current.stream = cuda.get_current_stream(), self

    def __exit__(self, *_):
        _current.stream = self._outer

    def synchronize(self):
        counts["waits"] += 1
        while self.arriving:
            np.copyto(*self.arriving.pop())


def _alloc_pinned(size):
    memory = _rubbish(size, np.uint8)
    _pinned[memory.ctypes.data] = memory
    return memory


def _is_pinned(address):
    return any(start <= address < start + memory.size for start, memory in list(_pinned.items()))


def _copy(target, source, size, _kind, _stream):
    counts["copies"] += 1
    counts["bytes from pinned memory"] += size * _is_pinned(source)
    ctypes.memmove(target, source, size)


_default_stream = Stream()
_default_stream.ptr = 0
cuda = SimpleNamespace(
    runtime=SimpleNamespace(
        getDeviceCount=lambda: 1,
        pointerGetAttributes=lambda address: SimpleNamespace(type=int(_is_pinned(address))),
        memoryTypeHost=1,
        memcpyAsync=_copy,
        memcpyDefault=4,
    ),
    alloc_pinned_memory=_alloc_pinned,
    Stream=Stream,
    get_current_stream=lambda: getattr(_current, "stream", _default_stream),
)
