"""Vector loads and stores on spans.

Where a span's channels lie side by side, a vector has one part for each channel. Loads convert integer pixels to
float32, without scaling, and stores convert float32 to the span's type.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from augreg.backends.numba.spans import I64, Access, Span, define
from augreg.backends.numba.vector import (
    CAN_PERMUTE,
    FEATURES,
    I32,
    LANES,
    WIDE_PARTS,
    Vector,
    call_llvm,
    from_parts,
    parts_of,
    permuted,
    register,
    shuffle,
    splat,
)

_FLOATS, _INTS = register(types.float32), register(types.int32)
_WHITE = {"uint8": 255.0, "uint16": 65535.0}


def _loaded(span: Span, parts: int) -> Vector:
    return Vector(types.int32 if span.dtype == types.int32 else types.float32, parts)


def _widen(builder: Any, span: Access, vector: Any) -> Any:
    if span.kind.dtype == types.float64:
        return builder.fptrunc(vector, _FLOATS)
    return builder.uitofp(vector, _FLOATS) if span.kind.encoding in _WHITE else vector


def _unpack(builder: Any, span: Access, words: list[Any], element: int) -> Any:
    """One value in each lane, from the 32-bit words that hold a run of them."""
    word, byte = words[element * span.itemsize // 4], element * span.itemsize % 4
    if span.itemsize == 4:
        return builder.bitcast(word, _FLOATS)
    if span.itemsize == 1 and CAN_PERMUTE:  # one byte shuffle does the work of a shift and a mask
        return _bytes_to_floats(builder, word, [4 * lane + byte for lane in range(LANES)])
    word = builder.and_(builder.lshr(word, _INTS(8 * byte)), _INTS(256**span.itemsize - 1))
    return builder.sitofp(word, _FLOATS)


def _bytes_to_floats(builder: Any, words: Any, places: list[int]) -> Any:
    kind = ir.VectorType(ir.IntType(8), 4 * LANES)
    picks = [pick for place in places for pick in (place, *[4 * LANES] * 3)]
    picked = shuffle(builder, builder.bitcast(words, kind), kind(None), picks)
    return builder.sitofp(builder.bitcast(picked, _INTS), _FLOATS)


def _pack(builder: Any, scalars: list[Any]) -> Any:
    vector = ir.VectorType(scalars[0].type, len(scalars))(ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, I32(lane))
    return vector


def _join(builder: Any, vectors: list[Any]) -> Any:
    while len(vectors) > 1:
        vectors = vectors + vectors[-1:] * (len(vectors) % 2)
        picks = range(2 * vectors[0].type.count)
        vectors = [shuffle(builder, *pair, picks) for pair in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]


def _shuffle_words(builder: Any, low: Any, high: Any, picks: Sequence[int]) -> Any:
    if LANES == 16:  # by name, or LLVM merges it with the shuffles around it into slower ones
        return call_llvm(builder, "x86.avx512.vpermi2var.d.512", _INTS, low, _INTS(list(picks)), high)
    return shuffle(builder, low, high, picks)


def _rgb_bytes(builder: Any, span: Access, at: Any) -> list[Any]:
    """Move every four pixels to 16 bytes of their own, because a byte shuffle can't reach further."""
    halves = [
        span.read(at, offset, 4 * words, ir.VectorType(I32, words))
        for offset, words in ((0, LANES // 2), (2 * LANES, LANES // 4))
    ]
    low, high = (shuffle(builder, half, half, [n % half.type.count for n in range(LANES)]) for half in halves)
    wanted = [3 * (n // 4) + min(n % 4, 2) for n in range(LANES)]
    picks = [n if n < LANES // 2 else n + LANES // 2 for n in wanted]
    words = _shuffle_words(builder, low, high, picks)
    return [
        _bytes_to_floats(builder, words, [16 * (n // 4) + 3 * (n % 4) + channel for n in range(LANES)])
        for channel in range(3)
    ]


@intrinsic
def load(typing: Any, span: Any, at: Any) -> Any:
    """LANES pixels."""

    def emit(builder: Any, span: Access, at: Any) -> Any:
        group = span.kind.group
        if span.itemsize == 1 and group == 3 and CAN_PERMUTE:
            return from_parts(builder, _rgb_bytes(builder, span, at))
        if span.itemsize * group == 4 and group > 1:
            words = [span.read(at, 0, group * LANES, _INTS)]
            return from_parts(builder, [_unpack(builder, span, words, channel) for channel in range(group)])
        run = span.read(at, 0, group * LANES)
        parts = [shuffle(builder, run, run, range(channel, group * LANES, group)) for channel in range(group)]
        return from_parts(builder, [_widen(builder, span, part) for part in parts])

    return define(_loaded(span, span.group), (span, at), emit)


@intrinsic
def load_wide(typing: Any, span: Any, at: Any) -> Any:
    def emit(builder: Any, span: Access, at: Any) -> Any:
        return from_parts(builder, [span.read(at, part * LANES, LANES) for part in range(WIDE_PARTS)])

    return define(_loaded(span, WIDE_PARTS), (span, at), emit)


@intrinsic
def load_planes(typing: Any, span: Any, at: Any, stride: Any, like: Any) -> Any:
    """A vector from each of as many planes as `like` has channels side by side."""

    def emit(builder: Any, span: Access, at: Any, stride: Any, like: Access) -> Any:
        starts = (builder.add(at, builder.mul(stride, I64(plane))) for plane in range(like.kind.group))
        return from_parts(builder, [span.read(start, 0, LANES) for start in starts])

    return define(_loaded(span, like.group), (span, at, stride, like), emit)


@intrinsic
def store_planes(typing: Any, span: Any, at: Any, stride: Any, vector: Any) -> Any:
    def emit(builder: Any, span: Access, at: Any, stride: Any, vector: Any) -> None:
        for plane, part in enumerate(parts_of(builder, vector)):
            span.write(builder.add(at, builder.mul(stride, I64(plane))), 0, part)

    return define(types.none, (span, at, stride, vector), emit)


def _rounded_off(builder: Any, bits: Any, dropped: int) -> Any:
    """Without its lowest bits, rounded to the nearest with ties to even."""
    odd = builder.and_(builder.lshr(bits, _INTS(dropped)), _INTS(1))
    return builder.lshr(builder.add(builder.add(bits, _INTS(2 ** (dropped - 1) - 1)), odd), _INTS(dropped))


def _half_bits(builder: Any, floats: Any) -> Any:
    """Without an instruction for it, LLVM would call a library function that may be missing."""
    bits = builder.bitcast(floats, _INTS)
    size = builder.and_(bits, _INTS(0x7FFFFFFF))
    normal = _rounded_off(builder, builder.sub(size, _INTS(112 << 23)), 13)
    # The last bit of 0.5 is worth the smallest float16, so the addition does the rounding.
    tiny = builder.bitcast(builder.fadd(builder.bitcast(size, _FLOATS), _FLOATS(0.5)), _INTS)
    result = builder.sub(tiny, _INTS(126 << 23))
    for least, then in ((113 << 23, normal), (143 << 23, _INTS(0x7C00)), (0x7F800001, _INTS(0x7E00))):
        result = builder.select(builder.icmp_signed(">=", size, _INTS(least)), then, result)
    return builder.or_(result, builder.and_(builder.lshr(bits, _INTS(16)), _INTS(0x8000)))


def _narrow(builder: Any, span: Access, vector: Any) -> Any:
    stored = ir.VectorType(span.element, LANES)
    if span.kind.encoding == "bfloat16":
        rounded = _rounded_off(builder, builder.bitcast(vector, _INTS), 16)
        vector = builder.select(builder.fcmp_unordered("uno", vector, vector), _INTS(0x7FC0), rounded)
    elif span.kind.encoding == "float16" and "+f16c" in FEATURES:
        return builder.bitcast(builder.fptrunc(vector, ir.VectorType(ir.HalfType(), LANES)), stored)
    elif span.kind.encoding == "float16":
        vector = _half_bits(builder, vector)
    return builder.trunc(vector, stored)


def _levels(builder: Any, floats: Any) -> Any:
    """0..1 as 0..255 in the lowest byte of each lane. NaN becomes 0."""
    for comparison, bound in ((">", 0.0), ("<", 1.0)):
        floats = builder.select(
            builder.fcmp_ordered(comparison, floats, _FLOATS(bound)), floats, _FLOATS(bound)
        )
    # The last bit of 2 ** 23 is worth 1, so the addition does the rounding.
    return builder.bitcast(builder.fadd(builder.fmul(floats, _FLOATS(255.0)), _FLOATS(2.0**23)), _INTS)


def _store_levels(builder: Any, span: Access, at: Any, parts: list[Any]) -> None:
    """Up to four channels are gathered in a word for each pixel, so that one byte shuffle puts them in order."""
    group, words = len(parts), []
    for first in range(0, group, 4):
        word = builder.and_(parts[first], _INTS(255))
        for byte, part in enumerate(parts[first + 1 : first + 4], 1):
            word = builder.or_(word, builder.shl(builder.and_(part, _INTS(255)), _INTS(8 * byte)))
        words.append(builder.bitcast(word, ir.VectorType(ir.IntType(8), 4 * LANES)))
    joined = _join(builder, words)
    order = [
        channel // 4 * 4 * LANES + 4 * pixel + channel % 4
        for pixel in range(LANES)
        for channel in range(group)
    ]
    span.write(at, 0, shuffle(builder, joined, joined, order))


@intrinsic
def store(typing: Any, span: Any, at: Any, vector: Any) -> Any:
    to_levels = vector.dtype == types.float32 and span.encoding == "uint8"  # from 0..1, rounded and clamped
    assert to_levels or (vector.dtype == types.float32) == ("float" in span.encoding)

    def emit(builder: Any, span: Access, at: Any, vector: Any) -> None:
        parts, group = parts_of(builder, vector), span.kind.group
        if to_levels:
            return _store_levels(builder, span, at, [_levels(builder, part) for part in parts])
        if group > 1:
            planes = _join(builder, parts)
            order = [n % group * LANES + n // group for n in range(group * LANES)]
            parts = [shuffle(builder, planes, planes, order[n * LANES :][:LANES]) for n in range(group)]
        for n, part in enumerate(parts):
            if part.type == _FLOATS and CAN_PERMUTE and LANES == 8:
                # Or LLVM makes `where(mask, new, old)` a masked store, which takes 18 cycles on AMD's AVX2 processors.
                part = call_llvm(builder, "arithmetic.fence.v8f32", _FLOATS, part)
            span.write(at, n * LANES, _narrow(builder, span, part))

    return define(types.none, (span, at, vector), emit)


@intrinsic
def per_channel(typing: Any, values: Any, first: Any, like: Any) -> Any:
    """values[first + n] in all lanes of part n, for the channels of `like`. A single value serves them all."""

    def emit(builder: Any, values: Access, first: Any, like: Access) -> Any:
        single = builder.icmp_signed("==", values.length, I64(1))
        places = (builder.select(single, I64(0), builder.add(first, I64(n))) for n in range(like.kind.group))
        scalars = (builder.fptrunc(values.scalar(place), ir.FloatType()) for place in places)
        return from_parts(builder, [splat(builder, scalar) for scalar in scalars])

    return define(Vector(types.float32, like.group), (values, first, like), emit)


@intrinsic
def black_like(typing: Any, span: Any) -> Any:
    """Zeros, with a part for each channel."""
    kind = Vector(types.float32, span.group)
    return define(kind, (span,), lambda _, span: span.context.get_constant_null(kind))


@intrinsic
def white_of(typing: Any, span: Any) -> Any:
    """The stored value that means 1."""
    return define(
        types.float64, (span,), lambda _, span: ir.DoubleType()(_WHITE.get(span.kind.encoding, 1.0))
    )


@intrinsic
def look_up(typing: Any, span: Any, at: Any, picks: Any) -> Any:
    """span[at + picks % (2 · LANES)], for floats."""

    def emit(builder: Any, span: Access, at: Any, picks: Any) -> Any:
        if not CAN_PERMUTE:
            picks = builder.zext(builder.and_(picks, _INTS(2 * LANES - 1)), ir.VectorType(I64, LANES))
            places = (builder.add(at, builder.extract_element(picks, I32(n))) for n in range(LANES))
            return _pack(builder, [span.scalar(place) for place in places])
        low, high = span.read(at, 0, LANES), span.read(at, LANES, LANES)
        if LANES == 16:
            return call_llvm(builder, "x86.avx512.vpermi2var.ps.512", _FLOATS, low, picks, high)
        in_high = builder.icmp_signed("<", builder.shl(picks, _INTS(28)), _INTS(0))
        return builder.select(in_high, permuted(builder, high, picks), permuted(builder, low, picks))

    return define(Vector(types.float32), (span, at, picks), emit)


def _places(builder: Any, indexes: Access, at: Any, offset: Any) -> list[Any]:
    """Indexes come from memory, which beats extracting lanes."""
    return [builder.add(builder.sext(indexes.scalar(at, lane), I64), offset) for lane in range(LANES)]


def _gather(builder: Any, span: Access, places: list[Any]) -> Any:
    parts = (_pack(builder, [span.scalar(place, n) for place in places]) for n in range(span.kind.group))
    return from_parts(builder, [_widen(builder, span, part) for part in parts])


@intrinsic
def gather(typing: Any, span: Any, indexes: Any, at: Any, offset: Any) -> Any:
    """The pixels at indexes[at : at + LANES] + offset."""

    def emit(builder: Any, span: Access, indexes: Access, at: Any, offset: Any) -> Any:
        places = _places(builder, indexes, at, offset)
        if (span.itemsize, span.kind.group) != (1, 3):
            return _gather(builder, span, places)
        # One word holds an RGB pixel, but for the last pixel it would reach past the image.
        last = builder.trunc(builder.sub(builder.sub(span.length, offset), I64(4)), I32)
        past = builder.icmp_signed(">", indexes.read(at, 0, LANES), splat(builder, last))
        slot, bits = cgutils.alloca_once(builder, span.context.get_value_type(result)), ir.IntType(LANES)
        with builder.if_else(builder.icmp_unsigned("==", builder.bitcast(past, bits), bits(0))) as (
            fits,
            ends,
        ):
            with fits:
                words = _gather_words(builder, span, places, 0, 1)
                builder.store(from_parts(builder, [_unpack(builder, span, words, n) for n in range(3)]), slot)
            with ends:
                builder.store(_gather(builder, span, places), slot)
        return builder.load(slot)

    result = _loaded(span, span.group)
    return define(result, (span, indexes, at, offset), emit)


@intrinsic
def gather_ids(typing: Any, span: Any, indexes: Any, coverage: Any, at: Any, fill: Any, out: Any) -> Any:
    """Store LANES integers from `indexes` in `out`, with `fill` where the coverage has no bits set."""

    def emit(builder: Any, span: Access, indexes: Access, coverage: Access, *rest: Any) -> None:
        at, fill, out = rest
        ids = _pack(builder, [span.scalar(place) for place in _places(builder, indexes, at, I64(0))])
        ids = (builder.sext if span.kind.dtype.signed else builder.zext)(ids, ir.VectorType(I64, LANES))
        inside = builder.icmp_signed("!=", coverage.read(at, 0, LANES), _INTS(0))
        ids = builder.select(inside, ids, splat(builder, fill))
        out.write(at, 0, builder.trunc(ids, ir.VectorType(out.element, LANES)))

    return define(types.none, (span, indexes, coverage, at, fill, out), emit)


def _gather_words(builder: Any, span: Access, places: list[Any], offset: int, words: int) -> list[Any]:
    """One, two or four vectors, with the 32-bit words that start at each place."""
    kind = ir.VectorType(I32, 4) if words == 4 else ir.IntType(32 * words)
    runs = [span.read(place, offset, 4 * words // span.itemsize, kind) for place in places]
    if words == 2 and LANES == 16:
        low, high = (builder.bitcast(_pack(builder, half), _INTS) for half in (runs[:8], runs[8:]))
        return [_shuffle_words(builder, low, high, range(n, 2 * LANES, 2)) for n in (0, 1)]
    if words == 2:  # in this order of the loads, no shuffle crosses the halves of a vector
        low, high = (
            builder.bitcast(_pack(builder, runs[n : n + 2] + runs[n + 4 : n + 6]), _INTS) for n in (0, 2)
        )
        return [shuffle(builder, low, high, [n + at for at in (0, 2, 8, 10, 4, 6, 12, 14)]) for n in (0, 1)]
    if words < 4:
        mixed = builder.bitcast(_pack(builder, runs), ir.VectorType(I32, words * LANES))
        return [shuffle(builder, mixed, mixed, range(n, words * LANES, words)) for n in range(words)]
    # Squares of 4×4 words are transposed where they lie, with shuffles that every processor has.
    rows = [_join(builder, runs[n::4]) for n in range(4)]
    for distance, picks in ((1, (0, LANES, 1, LANES + 1)), (2, (0, 1, LANES, LANES + 1))):
        low = [start + pick for start in range(0, LANES, 4) for pick in picks]
        for n in (0, 3 - distance):
            pair = rows[n], rows[n + distance]
            rows[n], rows[n + distance] = (shuffle(builder, *pair, [at + up for at in low]) for up in (0, 2))
    return [rows[n] for n in (0, 2, 1, 3)]


@intrinsic(prefer_literal=True)
def gather_run(typing: Any, span: Any, indexes: Any, at: Any, offset: Any, length: Any, early: Any) -> Any:
    """Like `gather`, but a tuple of `length` pixels in a row, read in few loads.

    The loads of a run of two or more may take in spare bytes, no more than the run has. These lie before the run
    if `early`, and otherwise after it.
    """
    count, group, itemsize = length.literal_value, span.group, span.dtype.bitwidth // 8
    sizes, left = [], count * group * itemsize
    while left > 0:
        sizes.append(4 if left > 8 else 2 if left > 4 else 1)
        left -= 4 * sizes[-1]

    def read(builder: Any, span: Access, places: list[Any], before: int) -> Any:
        words: list[Any] = []
        for size in sizes:
            words += _gather_words(builder, span, places, 4 * len(words) // itemsize - before, size)
        values = [_unpack(builder, span, words, before + n) for n in range(count * group)]
        return cgutils.pack_array(
            builder, [from_parts(builder, values[n * group :][:group]) for n in range(count)]
        )

    def emit(builder: Any, span: Access, indexes: Access, at: Any, offset: Any, _: Any, early: Any) -> Any:
        places = _places(builder, indexes, at, offset)
        if count == 1:
            return cgutils.pack_array(builder, [_gather(builder, span, places)])
        if not left:
            return read(builder, span, places, 0)
        slot = cgutils.alloca_once(builder, span.context.get_value_type(result))
        with builder.if_else(early) as branches:
            for branch, before in zip(branches, (-left // itemsize, 0), strict=True):
                with branch:
                    builder.store(read(builder, span, places, before), slot)
        return builder.load(slot)

    result = types.UniTuple(_loaded(span, group), count)
    return define(result, (span, indexes, at, offset, length, types.boolean), emit)


@intrinsic
def prefetch(typing: Any, address: Any, stride: Any, like: Any) -> Any:
    """Start to bring a cache line into the second level for each channel of `like`. No address is a fault."""

    def emit(builder: Any, address: Any, stride: Any, like: Access) -> None:
        for n in range(like.kind.group):
            pointer = builder.inttoptr(builder.add(address, builder.mul(stride, I64(n))), cgutils.voidptr_t)
            call_llvm(builder, "prefetch.p0i8", ir.VoidType(), pointer, I32(0), I32(2), I32(1))

    return define(types.none, (address, stride, like), emit)
