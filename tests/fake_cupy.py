"""Just enough of CuPy to run the GPU stage on a CPU. Its real kernels are compiled as loops by g++."""

import ctypes
import subprocess
import tempfile
from types import SimpleNamespace

import numpy as np

PRELUDE = """
#include <algorithm>
#include <cmath>
using std::max; using std::min;
#define __global__
#define __device__
struct float2 { float x, y; };
inline float2 make_float2(float x, float y) { return {x, y}; }
struct Index { long long x; } blockIdx, blockDim{1}, threadIdx{0};
typedef void Kernel(long long, void*, void*, void*, void*, void*);
extern "C" void launch(Kernel* kernel, long long threads, long long count, void** a) {
    for (blockIdx.x = 0; blockIdx.x < threads; blockIdx.x++) kernel(count, a[0], a[1], a[2], a[3], a[4]);
}
"""


class DeviceArray(np.ndarray):
    def get(self):
        return np.array(self)

    @property
    def data(self):
        return SimpleNamespace(
            copy_from_host_async=lambda source, size, _: ctypes.memmove(self.ctypes.data, source, size)
        )


class RawModule:
    def __init__(self, code):
        with tempfile.TemporaryDirectory() as folder:
            command = ["g++", "-O1", "-w", "-shared", "-fPIC", "-x", "c++", "-", "-o", f"{folder}/kernels.so"]
            subprocess.run(command, input=PRELUDE + code, text=True, check=True)
            self._library = ctypes.CDLL(f"{folder}/kernels.so")

    def get_function(self, name):
        def launch(grid, block, arguments):
            pointers = (ctypes.c_void_p * 5)(*(array.ctypes.data for array in arguments[1:]))
            counts = ctypes.c_longlong(grid[0] * block[0]), ctypes.c_longlong(int(arguments[0]))
            self._library.launch(getattr(self._library, name), *counts, pointers)

        return launch


def asarray(values):
    return np.ascontiguousarray(values).view(DeviceArray)


def empty(shape, dtype):
    return asarray(np.full(shape, 77, dtype))


def zeros(shape, dtype):
    return asarray(np.zeros(shape, dtype))


def _plan(length, _kind, batch):
    def fft(signals, out, _direction):
        out.reshape(batch, length)[:] = np.fft.fft(signals.reshape(batch, length))

    return SimpleNamespace(fft=fft)


_stream = SimpleNamespace(record=lambda: None, wait_event=lambda _: None)
cuda = SimpleNamespace(
    cufft=SimpleNamespace(Plan1d=_plan, CUFFT_C2C=0, CUFFT_FORWARD=-1),
    runtime=SimpleNamespace(pointerGetAttributes=lambda _: SimpleNamespace(type=0), memoryTypeHost=1),
    alloc_pinned_memory=bytearray,
    Stream=lambda **_: _stream,
    get_current_stream=lambda: _stream,
)
