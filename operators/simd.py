"""Sixteen float32 values as one numba value, so that kernels state their SIMD instead of hoping for it.

LLVM lowers the vectors to whatever the processor has: AVX-512, AVX2 or NEON. Indices are not checked.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import models, overload, register_model
from numpy.typing import NDArray

from mmsign.operators.kernel_cache import KernelCache

LANES = 16
Vector = Any
"""Sixteen floats as one value, which exists only inside kernels."""
VECTOR = np.dtype([("lanes", np.float32, LANES)])
COMPLEX_VECTOR = np.dtype([("real", np.float32, LANES), ("imag", np.float32, LANES)])
_compile = partial(njit, nogil=True, fastmath={"contract", "reassoc", "nsz", "arcp"}, error_model="numpy")
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic
"""Callers leave out an intrinsic's first parameter, which a type checker cannot know."""
inlined = njit(inline="always")

_I32 = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_I32, LANES)


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles at first use, and keeps the result on disk where there is a place for it."""
    compiled: Any = _compile(function)
    compiled._cache = KernelCache(function)
    return compiled


class _VectorType(types.Type):
    pass


_vector = _VectorType("Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> NDArray:
    """Starting on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * dtype.itemsize
    spare = np.zeros(size + VECTOR.itemsize, np.uint8)
    skip = -spare.ctypes.data % VECTOR.itemsize
    return spare[skip : skip + size].view(dtype).reshape(shape)


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, indices: list[Any]) -> Any:
    opened = context.make_array(array_type)(context, builder, array)
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, array_type, opened, indices), _FLOATS.as_pointer()
    )


def _indexed(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Where the first two arguments point: an array, and a tuple with an index for each of its axes."""
    array_type, index_type = signature.args[:2]
    given = zip(cgutils.unpack_tuple(builder, args[1]), index_type)
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    return _pointer(context, builder, array_type, args[0], indices)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(_INTS, order))


def _repeat(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, LANES), None), value, _I32(0))
    return _shuffle(builder, single, single, [0] * LANES)


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """The vector at this index: one element of a `VECTOR` array, or sixteen along a float array's last axis."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_indexed(context, builder, signature, args), align=1)

    return _vector(array, index), build


@intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _indexed(context, builder, signature, args), align=1)

    return types.none(array, index, _vector), build


@intrinsic
def load_complex(_typing: Any, array: Any, index: Any) -> Any:
    """The real and the imaginary vector of one element of a `COMPLEX_VECTOR` array."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _indexed(context, builder, signature, args)
        parts = [builder.load(builder.gep(start, [_I32(part)]), align=1) for part in range(2)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_vector, 2)(array, index), build


@intrinsic
def store_complex(_typing: Any, array: Any, index: Any, real: Any, imag: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _indexed(context, builder, signature, args)
        for part, value in enumerate(args[2:]):
            builder.store(value, builder.gep(start, [_I32(part)]), align=1)

    return types.none(array, index, _vector, _vector), build


@intrinsic
def store_interleaved(_typing: Any, array: Any, index: Any, even: Any, odd: Any) -> Any:
    """Thirty-two floats along an array's last axis, taken from the two vectors in turn."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _indexed(context, builder, signature, args)
        for part in range(2):
            order = [part * LANES // 2 + i // 2 + i % 2 * LANES for i in range(LANES)]
            builder.store(_shuffle(builder, args[2], args[3], order), builder.gep(start, [_I32(part)]), align=1)

    return types.none(array, index, _vector, _vector), build


@intrinsic
def prefetch(_typing: Any, array: Any, byte: Any) -> Any:
    """Asks for the cache line at this byte of an array, without waiting for it. Past the end it does nothing."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        start = builder.bitcast(context.make_array(array)(context, builder, args[0]).data, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        ask = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, into_second_cache, of_data = _I32(0), _I32(2), _I32(1)
        builder.call(ask, [builder.gep(start, [args[1]]), for_reading, into_second_cache, of_data])

    return types.none(array, types.intp), build


@intrinsic
def splat(_typing: Any, value: Any) -> Any:
    return _vector(types.float32), lambda _context, builder, _signature, args: _repeat(builder, args[0])


@intrinsic
def signed_field(_typing: Any, value: Any, above: Any, bits: Any) -> Any:
    """Reads each lane as an integer, and gives the signed field of `bits` that has `above` bits over it."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        top = builder.shl(builder.bitcast(args[0], _INTS), _repeat(builder, args[1]))
        return builder.sitofp(builder.ashr(top, _repeat(builder, builder.sub(_I32(32), args[2]))), _FLOATS)

    return _vector(_vector, types.int32, types.int32), build


@intrinsic
def transpose(_typing: Any, source: Any, chosen: Any, column: Any, target: Any, at: Any) -> Any:
    """Takes 64 bytes from `column` on of 16 `chosen` rows, and makes a vector of each four, from `target[at]` on."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        table = context.make_array(chosen)(context, builder, args[1]).data
        rows = []
        for row in range(LANES):
            start = [builder.load(builder.gep(table, [_I32(row)])), args[2]]
            rows.append(builder.load(_pointer(context, builder, source, args[0], start), align=1))
        half = LANES // 2
        for _ in range(4):
            rows = [
                _shuffle(builder, rows[row], rows[row + half], [base + i // 2 + i % 2 * LANES for i in range(LANES)])
                for row in range(half)
                for base in (0, half)
            ]
        out = _pointer(context, builder, target, args[3], [args[4]])
        for number, value in enumerate(rows):
            builder.store(value, builder.gep(out, [_I32(number)]), align=1)

    return types.none(source, chosen, types.intp, target, types.intp), build


@intrinsic
def total(_typing: Any, value: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        sums = args[0]
        for step in (8, 4, 2, 1):
            sums = builder.fadd(sums, _shuffle(builder, sums, sums, [i ^ step for i in range(LANES)]))
        return builder.extract_element(sums, _I32(0))

    return types.float32(_vector), build


@intrinsic
def root(_typing: Any, value: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        sqrt = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_FLOATS, [_FLOATS]), "llvm.sqrt.v16f32")
        return builder.call(sqrt, args)

    return _vector(_vector), build


@intrinsic
def lanes_at_most(_typing: Any, first: Any, second: Any) -> Any:
    """A bit for each lane, from the lowest, that is set where the first is no more than the second."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered("<=", *args), ir.IntType(LANES))

    return types.uint16(_vector, _vector), build


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_typing: Any, first: Any, second: Any) -> Any:
        return _vector(_vector, _vector), lambda _context, builder, _signature, args: emit(builder, *args)

    return apply


def _arithmetic(symbol: Any, instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))

    @overload(symbol)
    def choose(a, b):  # type: ignore[no-untyped-def]  # numba requires the signature of what it returns
        return (lambda a, b: apply(a, b)) if a == _vector and b == _vector else None


minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
for _symbols, _instruction in (
    ((operator.add, operator.iadd), "fadd"),
    ((operator.sub, operator.isub), "fsub"),
    ((operator.mul, operator.imul), "fmul"),
    ((operator.truediv, operator.itruediv), "fdiv"),
):
    for _symbol in _symbols:
        _arithmetic(_symbol, _instruction)
