"""Reads what a mapped file lacks in memory straight from its disk.

An archive is read once and is larger than any page cache. Filling that would take a core as long as the front end does.
"""

import ctypes
import mmap
import os
import sys
import weakref
from collections import deque
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

BLOCK_BYTES = 4096
"""A direct read's place, length and address are multiples of this."""
LEAST_BYTES = 1 << 20
"""Smaller reads are better served by the system's reading ahead."""
SPARE_BUFFERS = 40
"""Enough for a GPU's batch."""
_spare: deque[mmap.mmap] = deque(maxlen=SPARE_BUFFERS)


def read_at(file: pa.NativeFile, start: int, size: int) -> pa.Buffer:
    can_be_direct = isinstance(file, pa.MemoryMappedFile) and sys.platform == "linux"
    if can_be_direct and size >= LEAST_BYTES and 0 <= start <= file.size() - size:
        # Arrow has the system fetch all that is read of a mapping, so only its first byte is.
        file.seek(0)
        mapping = file.read_buffer(1)
        if _is_in_memory(mapping.address + start + size // 2):
            return pa.foreign_buffer(mapping.address + start, size, base=mapping)
        with suppress(OSError):  # Not every file system can.
            return _read_directly(file.fileno(), start, size)
    file.seek(start)
    return file.read_buffer(size)


def _is_in_memory(address: int) -> bool:
    page, flags = ctypes.c_void_p(address - address % mmap.PAGESIZE), ctypes.c_ubyte()
    return _c_library().mincore(page, ctypes.c_size_t(1), ctypes.byref(flags)) != 0 or bool(flags.value & 1)


@cache
def _c_library() -> ctypes.PyDLL:
    """Its calls keep the interpreter's lock, which would take longer to get back than they take."""
    return ctypes.PyDLL(None)


def _read_directly(descriptor: int, start: int, size: int) -> pa.Buffer:
    skipped = start % BLOCK_BYTES
    length = -(-(skipped + size) // BLOCK_BYTES) * BLOCK_BYTES
    blocks = _lent_memory(length)
    # By its descriptor, since its name may be another file's by now.
    direct = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY | os.O_DIRECT)
    try:
        if os.preadv(direct, [blocks.data], start - skipped) < skipped + size:
            raise OSError("the read ended early")
    finally:
        os.close(direct)
    return pa.py_buffer(blocks).slice(skipped, size)


def _lent_memory(length: int) -> NDArray[np.uint8]:
    """It serves again once nothing refers to it. New memory would cost more than the read."""
    try:
        memory = _spare.pop()
    except IndexError:
        memory = None
    if memory is None or len(memory) < length:
        memory = mmap.mmap(-1, 1 << length.bit_length(), mmap.MAP_PRIVATE)
        with suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    lent = np.frombuffer(memory, np.uint8, length)
    weakref.finalize(lent, _spare.append, memory)
    return lent
