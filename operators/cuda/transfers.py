"""Copies between the host and a GPU. They are queued on the current stream, and never waited for here."""

from collections.abc import Sequence

import cupy
import numpy as np
from numpy.typing import DTypeLike, NDArray

from mmsign.operators.device import to_host
from mmsign.operators.portable import Array
from mmsign.operators.threads import map_in_threads

STAGED_BYTES = 8 << 20
"""One core copies at a fraction of the bus's rate, so several each take so much at a time."""


def pinned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """Host memory that the GPU can reach directly. It comes from CuPy's pool, and goes back there."""
    count = int(np.prod(shape))
    memory = cupy.cuda.alloc_pinned_memory(count * np.dtype(dtype).itemsize)
    return np.frombuffer(memory, dtype, count).reshape(shape)


def download(array: Array) -> NDArray:
    """It holds the values once the stream has been waited for."""
    return array.get(out=pinned_empty(array.shape, array.dtype), blocking=False)


class Upload:
    """Joins flat pieces into one array on the GPU. It must be kept until the stream has been waited for.

    Unless the GPU can reach them all, they go straight into one pinned buffer, which crosses in one copy.
    """

    def __init__(self, pieces: Sequence[Array]) -> None:
        self._sources = pieces if all(map(_is_reachable, pieces)) else [_staged(pieces)]
        self.joined = cupy.empty(sum(piece.size for piece in pieces), pieces[0].dtype)
        runtime, stream, target = cupy.cuda.runtime, cupy.cuda.get_current_stream(), self.joined.data.ptr
        for source in self._sources:
            address = source.data.ptr if isinstance(source, cupy.ndarray) else source.ctypes.data
            runtime.memcpyAsync(target, address, source.nbytes, runtime.memcpyDefault, stream.ptr)
            target += source.nbytes


def _is_reachable(piece: Array) -> bool:
    if isinstance(piece, cupy.ndarray):
        return True
    return cupy.cuda.runtime.pointerGetAttributes(piece.ctypes.data).type == cupy.cuda.runtime.memoryTypeHost


def _staged(pieces: Sequence[Array]) -> NDArray:
    step = STAGED_BYTES // pieces[0].itemsize
    parts = [piece[first : first + step] for piece in map(to_host, pieces) for first in range(0, piece.size, step)]
    ends = np.cumsum([part.size for part in parts])
    staging = pinned_empty((ends[-1],), pieces[0].dtype)
    map_in_threads(lambda pair: np.copyto(*pair), zip(np.split(staging, ends[:-1]), parts))
    return staging
