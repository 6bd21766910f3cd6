"""A SIMD vector type for Numba, so that kernels don't depend on what LLVM chooses to vectorize.

A vector has 16 lanes with AVX-512 and 8 elsewhere, and LLVM splits it into whatever registers the processor has.
It may have several parts of that many lanes each: the channels of some pixels, or a longer run of values. An
operand with one part is repeated for all parts. A scalar operand is converted to the lanes' type, so a Python
literal can't widen a loop to 64 bits.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512bw" in FEATURES else 8
WIDE_PARTS = 4  # long chains of dependent operations need several registers in flight
WIDE = WIDE_PARTS * LANES
CAN_PERMUTE = "+avx2" in FEATURES

I32 = ir.IntType(32)
_LANE_TYPES = {
    types.float32: ir.FloatType(),
    types.float64: ir.DoubleType(),
    types.int32: I32,
    types.boolean: ir.IntType(1),
}


class Vector(types.Type):
    def __init__(self, dtype: Any, parts: int = 1) -> None:
        self.dtype, self.parts = dtype, parts
        super().__init__(f"{dtype}x{LANES}x{parts}")


def register(dtype: Any) -> Any:
    """The LLVM type of one part."""
    return ir.VectorType(_LANE_TYPES[dtype], LANES)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        one = register(kind.dtype)
        super().__init__(manager, kind, one if kind.parts == 1 else ir.ArrayType(one, kind.parts))


def parts_of(builder: Any, value: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, value) if isinstance(value.type, ir.ArrayType) else [value]


def from_parts(builder: Any, parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else cgutils.pack_array(builder, parts)


def shuffle(builder: Any, a: Any, b: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(picks)), list(picks)))


def splat(builder: Any, scalar: Any) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, LANES)(ir.Undefined), scalar, I32(0))
    return shuffle(builder, one, one, [0] * LANES)


def call_llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), operands)


def _is_float(value: Any) -> bool:
    return not isinstance(value.type.element, ir.IntType)


def _math(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        kind = operands[0].type
        return call_llvm(builder, f"{name}.v{LANES}{kind.element.intrinsic_name}", kind, *operands)

    return emit


def _common(kinds: Sequence[Any]) -> Vector | None:
    """The type that operands are brought to. A mask counts only if there is nothing else."""
    vectors = [kind for kind in kinds if isinstance(kind, Vector)]
    dtypes = {kind.dtype for kind in vectors}
    dtypes = dtypes - {types.boolean} or dtypes
    if len(dtypes) != 1 or len({kind.parts for kind in vectors} - {1}) > 1:
        return None
    return Vector(dtypes.pop(), max(kind.parts for kind in vectors))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Call `emit` for each part."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = _common(signature.args)
        assert common
        dtype = signature.return_type.dtype if common.dtype == types.boolean else common.dtype
        operands = [
            parts_of(builder, value)
            if isinstance(kind, Vector)
            else [splat(builder, context.cast(builder, value, kind, dtype))]
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return from_parts(
            builder, [emit(builder, *(one[n % len(one)] for one in operands)) for n in range(common.parts)]
        )

    return lower


def _result(kinds: Sequence[Any], dtype: Any = None) -> Vector | None:
    common = _common(kinds)
    return common and Vector(dtype or common.dtype, common.parts)


def _define(kinds: Sequence[Any], emit: Callable[..., Any], dtype: Any = None) -> Any:
    result = _result(kinds, dtype)
    return result and (result(*kinds), _lowering(emit))


def _operator(symbols: Sequence[Any], emit: Callable[..., Any], dtype: Any = None) -> None:
    for symbol in symbols:
        type_callable(symbol)(lambda context: lambda a, b: _result((a, b), dtype))
        for pair in itertools.product((Vector, types.Number), repeat=2):
            if Vector in pair:
                lower_builtin(symbol, *pair)(_lowering(emit))


def _arithmetic(for_ints: str, for_floats: str = "") -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        if _is_float(a):
            return getattr(builder, for_floats)(a, b, flags=["contract"])
        return getattr(builder, for_ints)(a, b)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: (builder.fcmp_ordered if _is_float(a) else builder.icmp_signed)(symbol, a, b)


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(_comparison(symbol)(builder, a, b), a, b)


_operator([operator.add, operator.iadd], _arithmetic("add", "fadd"))
_operator([operator.sub, operator.isub], _arithmetic("sub", "fsub"))
_operator([operator.mul, operator.imul], _arithmetic("mul", "fmul"))
_operator([operator.truediv], _arithmetic("", "fdiv"))
_operator([operator.and_], _arithmetic("and_"))
_operator([operator.or_], _arithmetic("or_"))
_operator([operator.xor], _arithmetic("xor"))
_operator([operator.lshift], _arithmetic("shl"))
_operator([operator.rshift], _arithmetic("lshr"))
_operator([operator.lt], _comparison("<"), types.boolean)
_operator([operator.gt], _comparison(">"), types.boolean)
_operator([operator.ge], _comparison(">="), types.boolean)


def _unary(emit: Callable[..., Any], dtype: Any = None) -> Any:
    return intrinsic(lambda typing, a: _define((a,), emit, dtype))


def _conversion(instruction: str, dtype: Any) -> Any:
    return _unary(lambda builder, a: getattr(builder, instruction)(a, register(dtype)), dtype)


floor, absolute, sqrt = (_unary(_math(name)) for name in ("floor", "fabs", "sqrt"))
to_float, to_double = _conversion("sitofp", types.float32), _conversion("sitofp", types.float64)
to_int = _conversion("fptosi", types.int32)
bits_to_float, float_to_bits = _conversion("bitcast", types.float32), _conversion("bitcast", types.int32)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """`b` if either is NaN, and so for `maximum`."""
    return _define((a, b), _pick("<"))


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return _define((a, b), _pick(">"))


@intrinsic
def clamp(typing: Any, x: Any, low: Any, high: Any) -> Any:
    """NaN becomes `low`, so a clamp makes any coordinate safe to index with."""
    return _define(
        (x, low, high), lambda builder, x, low, high: _pick("<")(builder, _pick(">")(builder, x, low), high)
    )


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c. Where two kernels must round alike, this leaves LLVM no choice of which product to fuse."""
    return _define((a, b, c), _math("fmuladd"))


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    dtype = None if isinstance(a, Vector) or isinstance(b, Vector) else types.float32
    return _define((mask, a, b), lambda builder, *operands: builder.select(*operands), dtype)


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule; the highest power comes first."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, *terms = (
            splat(builder, context.cast(builder, term, kind, x.dtype))
            for kind, term in zip(coefficients, cgutils.unpack_tuple(builder, values[1]), strict=True)
        )
        parts, results = parts_of(builder, values[0]), [first] * x.parts
        for term in terms:
            results = [_math("fmuladd")(builder, *pair, term) for pair in zip(results, parts, strict=True)]
        return from_parts(builder, results)

    return x(x, coefficients), lower


@intrinsic(prefer_literal=True)
def zeros(typing: Any, length: Any) -> Any:
    kind = Vector(types.float32, length.literal_value // LANES)
    return kind(length), lambda context, *_: context.get_constant_null(kind)


@intrinsic(prefer_literal=True)
def count_up(typing: Any, length: Any) -> Any:
    """0, 1, 2, … as int32."""
    starts = range(0, length.literal_value, LANES)
    parts = [register(types.int32)(list(range(start, start + LANES))) for start in starts]
    return Vector(types.int32, len(parts))(length), lambda context, builder, *_: from_parts(builder, parts)


@intrinsic
def permute(typing: Any, a: Any, picks: Any) -> Any:
    """a[picks], in each part."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return from_parts(
            builder, [permuted(builder, part, values[1]) for part in parts_of(builder, values[0])]
        )

    return a(a, picks), lower


def permuted(builder: Any, a: Any, picks: Any) -> Any:
    """x86 has an instruction for it, which LLVM uses only when asked by name."""
    if CAN_PERMUTE:
        return call_llvm(
            builder, "x86.avx512.permvar.sf.512" if LANES == 16 else "x86.avx2.permps", a.type, a, picks
        )
    result = a
    for lane in map(I32, range(LANES)):
        picked = builder.extract_element(a, builder.extract_element(picks, lane))
        result = builder.insert_element(result, picked, lane)
    return result


def _reduction(emit: Callable[..., Any]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rest, *others = parts_of(builder, values[0])
        for other in others:
            rest = emit(builder, rest, other)
        while half := rest.type.count // 2:
            rest = emit(builder, *(shuffle(builder, rest, rest, range(at, at + half)) for at in (0, half)))
        return builder.extract_element(rest, I32(0))

    return intrinsic(lambda typing, a: (a.dtype(a), lower))


total, least, most = map(_reduction, (_arithmetic("add", "fadd"), _pick("<"), _pick(">")))
