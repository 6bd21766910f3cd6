"""Vector loads and stores on flat arrays. With NUMBA_BOUNDSCHECK=1 each one checks its whole width.

A block is a square of LANES rows in one long vector. Loads convert integer pixels to float32, without scaling.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from augreg.backends.numba.vector import LANES, WIDE, Vector, shuffle, splat

BLOCK = LANES * LANES
_FLOATS, _INTS, _BLOCK = Vector(types.float32), Vector(types.int32), Vector(types.float32, BLOCK)
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class _Array:
    """Emits the accesses to one flat array."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self.context, self.builder, self.dtype = context, builder, kind.dtype
        self.array = context.make_array(kind)(context, builder, value)
        self.element = context.get_data_type(kind.dtype)

    def _pointer(self, at: Any, count: int, kind: Any) -> Any:
        if self.context.enable_boundscheck:
            for index in (at, self.builder.add(at, _I64(count - 1))):
                cgutils.do_boundscheck(self.context, self.builder, index, self.array.nitems)
        return self.builder.bitcast(self.builder.gep(self.array.data, [at]), kind.as_pointer())

    def scalar(self, at: Any, offset: int = 0) -> Any:
        return self.builder.load(self._pointer(self.builder.add(at, _I64(offset)), 1, self.element))

    def word(self, at: Any, bits: int) -> Any:
        return self.builder.load(self._pointer(at, bits // self.dtype.bitwidth, ir.IntType(bits)), align=1)

    def stored(self, at: Any, lanes: int) -> Any:
        return self.builder.load(self._pointer(at, lanes, ir.VectorType(self.element, lanes)), align=1)

    def vector(self, at: Any, lanes: int) -> Any:
        return self.widen(self.stored(at, lanes))

    def widen(self, vector: Any) -> Any:
        if self.dtype in (types.float32, types.int32):
            return vector
        return self.builder.uitofp(vector, Vector(types.float32, vector.type.count).llvm)

    def store(self, at: Any, vector: Any) -> Any:
        self.builder.store(vector, self._pointer(at, vector.type.count, vector.type), align=1)
        return self.context.get_dummy_value()

    def positions(self, at: Any, offset: Any) -> list[Any]:
        """LANES indexes from this array, each plus `offset`."""
        return [self.builder.add(self.builder.sext(self.scalar(at, n), _I64), offset) for n in range(LANES)]


def _define(result: Any, kinds: tuple[Any, ...], emit: Any) -> Any:
    """Hand `emit` each array as an `_Array`, and each integer as 64 bits."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(
            builder, *(_Array(context, builder, *p) if isinstance(p[0], types.Array) else p[1] for p in pairs)
        )

    return result(*(types.int64 if isinstance(kind, types.Integer) else kind for kind in kinds)), lower


def _join(builder: Any, vectors: list[Any]) -> Any:
    while len(vectors) > 1:
        width = 2 * vectors[0].type.count
        vectors = [
            shuffle(builder, a, b, range(width)) for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    return vectors[0]


def _rows(builder: Any, block: Any) -> list[Any]:
    return [shuffle(builder, block, block, range(start, start + LANES)) for start in range(0, BLOCK, LANES)]


def _pack(builder: Any, scalars: list[Any]) -> Any:
    vector = ir.VectorType(scalars[0].type, len(scalars))(ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, _I32(lane))
    return vector


def _loader(lanes: int) -> Any:
    def define(typing: Any, array: Any, at: Any) -> Any:
        result = Vector(types.int32 if array.dtype == types.int32 else types.float32, lanes)
        return _define(result, (array, at), lambda builder, array, at: array.vector(at, lanes))

    return intrinsic(define)


load, load_wide = _loader(LANES), _loader(WIDE)


@intrinsic
def load_rgb(typing: Any, array: Any, at: Any) -> Any:
    """Three vectors, from pixels whose channels lie side by side."""

    def emit(builder: Any, array: _Array, at: Any) -> Any:
        pixels = array.stored(at, 3 * LANES)
        planes = [shuffle(builder, pixels, pixels, range(channel, 3 * LANES, 3)) for channel in range(3)]
        return cgutils.pack_array(builder, list(map(array.widen, planes)))

    return _define(types.UniTuple(_FLOATS, 3), (array, at), emit)


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    assert array.dtype == vector.dtype
    return _define(
        types.none, (array, at, vector), lambda builder, array, at, vector: array.store(at, vector)
    )


@intrinsic
def gather(typing: Any, array: Any, indexes: Any, at: Any, offset: Any) -> Any:
    """array[indexes[at : at + LANES] + offset]. Indexes come from memory, which beats extracting lanes."""

    def emit(builder: Any, array: _Array, indexes: _Array, at: Any, offset: Any) -> Any:
        return array.widen(_pack(builder, [array.scalar(index) for index in indexes.positions(at, offset)]))

    return _define(_FLOATS, (array, indexes, at, offset), emit)


def _word_gatherer(bits: int) -> Any:
    def emit(builder: Any, array: _Array, indexes: _Array, at: Any, offset: Any) -> Any:
        words = _pack(builder, [array.word(index, bits) for index in indexes.positions(at, offset)])
        if bits == 32:
            return words
        halves = builder.bitcast(words, ir.VectorType(_I32, 2 * LANES))
        return cgutils.pack_array(
            builder, [shuffle(builder, halves, halves, range(n, 2 * LANES, 2)) for n in (0, 1)]
        )

    def define(typing: Any, array: Any, indexes: Any, at: Any, offset: Any) -> Any:
        return _define(_INTS if bits == 32 else types.UniTuple(_INTS, 2), (array, indexes, at, offset), emit)

    return intrinsic(define)


# Like `gather`, but each lane gets the bytes that start there. Eight bytes come as a low and a high vector.
gather_4_bytes, gather_8_bytes = map(_word_gatherer, (32, 64))


@intrinsic
def gather_block(typing: Any, array: Any, indexes: Any, at: Any, offset: Any) -> Any:
    """Like `gather`, but each index starts a row of a block."""

    def emit(builder: Any, array: _Array, indexes: _Array, at: Any, offset: Any) -> Any:
        return _join(builder, [array.vector(index, LANES) for index in indexes.positions(at, offset)])

    return _define(_BLOCK, (array, indexes, at, offset), emit)


@intrinsic
def spread(typing: Any, array: Any, at: Any) -> Any:
    """A block whose row n is array[at + n] in every lane."""

    def emit(builder: Any, array: _Array, at: Any) -> Any:
        return _join(builder, [splat(builder, array.scalar(at, row), LANES) for row in range(LANES)])

    return _define(_BLOCK, (array, at), emit)


def _transposition() -> Iterator[tuple[int, list[int], list[int]]]:
    """Rounds that swap ever larger squares between pairs of rows, each in a shuffle that processors have."""
    for distance, picks in ((1, (0, LANES, 1, LANES + 1)), (2, (0, 1, LANES, LANES + 1))):
        low = [start + pick for start in range(0, LANES, 4) for pick in picks]
        yield distance, low, [pick + 2 for pick in low]
    for distance in (4, 8)[: LANES // 8]:
        low = [LANES + lane - distance if lane & distance else lane for lane in range(LANES)]
        yield distance, low, [pick + distance for pick in low]


@intrinsic
def store_transposed(typing: Any, array: Any, at: Any, stride: Any, block: Any) -> Any:
    """Store column n of the block at `at + n * stride`."""

    def emit(builder: Any, array: _Array, at: Any, stride: Any, block: Any) -> Any:
        rows = _rows(builder, block)
        for distance, low, high in _transposition():
            for n in range(LANES):
                if not n & distance:
                    pair = rows[n], rows[n + distance]
                    rows[n], rows[n + distance] = shuffle(builder, *pair, low), shuffle(builder, *pair, high)
        # In order, because with a stride under LANES each store overwrites the end of the one before.
        for column in range(LANES):
            place = column - column % 4 + (0, 2, 1, 3)[column % 4]
            done = array.store(builder.add(at, builder.mul(stride, _I64(column))), rows[place])
        return done

    return _define(types.none, (array, at, stride, block), emit)
