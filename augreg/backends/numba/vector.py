"""A SIMD vector type for Numba, so that kernels don't depend on what LLVM chooses to vectorize.

A vector holds float32 or int32 lanes. A scalar operand is converted to the lanes' type, so a Python literal
can't widen a loop to 64 bits. A vector has 16 lanes with AVX-512 and 8 elsewhere, and LLVM splits it into
whatever registers the processor has.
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

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512bw" in _FEATURES else 8
WIDE = 4 * LANES  # for long chains of dependent operations, which need several registers in flight

_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        element = {types.float32: ir.FloatType(), types.int32: _I32, types.boolean: ir.IntType(1)}[dtype]
        self.llvm = ir.VectorType(element, lanes)
        super().__init__(f"{dtype}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.llvm)


def shuffle(builder: Any, a: Any, b: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(picks)), list(picks)))


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, _I32(0))
    return shuffle(builder, one, one, [0] * lanes)


def _operands(
    context: Any, builder: Any, kinds: Sequence[Any], values: Sequence[Any], to: Vector
) -> list[Any]:
    return [
        value
        if isinstance(kind, Vector)
        else splat(builder, context.cast(builder, value, kind, to.dtype), to.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _common(*kinds: Any) -> Vector | None:
    vectors = {kind for kind in kinds if isinstance(kind, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _llvm(builder: Any, name: str, *operands: Any) -> Any:
    kind = operands[0].type
    signature = ir.FunctionType(kind, [kind] * len(operands))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{kind.count}f32")
    return builder.call(function, operands)


def _binary(symbols: Sequence[Any], emit: Callable[..., Any], compares: bool = False) -> None:
    def typer(a: Any, b: Any) -> Vector | None:
        kind = _common(a, b)
        return Vector(types.boolean, kind.lanes) if kind and compares else kind

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _common(*signature.args)
        assert kind
        return emit(
            builder, kind.dtype == types.float32, *_operands(context, builder, signature.args, values, kind)
        )

    for symbol in symbols:
        type_callable(symbol)(lambda context: typer)
        for pair in itertools.product((Vector, types.Number), repeat=2):
            if Vector in pair:
                lower_builtin(symbol, *pair)(lower)


def _arithmetic(for_ints: str, for_floats: str = "") -> Callable[..., Any]:
    def emit(builder: Any, floats: bool, a: Any, b: Any) -> Any:
        if floats:
            return getattr(builder, for_floats)(a, b, flags=["contract"])
        return getattr(builder, for_ints)(a, b)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, floats, a, b: (builder.fcmp_ordered if floats else builder.icmp_signed)(
        symbol, a, b
    )


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda builder, floats, a, b: builder.select(_comparison(symbol)(builder, floats, a, b), a, b)


_binary([operator.add, operator.iadd], _arithmetic("add", "fadd"))
_binary([operator.sub, operator.isub], _arithmetic("sub", "fsub"))
_binary([operator.mul, operator.imul], _arithmetic("mul", "fmul"))
_binary([operator.truediv], _arithmetic("", "fdiv"))
_binary([operator.and_], _arithmetic("and_"))
_binary([operator.or_], _arithmetic("or_"))
_binary([operator.xor], _arithmetic("xor"))
_binary([operator.lshift], _arithmetic("shl"))
_binary([operator.rshift], _arithmetic("lshr"))
_binary([operator.lt], _comparison("<"), compares=True)
_binary([operator.gt], _comparison(">"), compares=True)
_binary([operator.ge], _comparison(">="), compares=True)


def _two_operands(emit: Callable[..., Any]) -> Any:
    def define(typing: Any, a: Any, b: Any) -> Any:
        kind = _common(a, b)
        assert kind

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(
                builder, kind.dtype == types.float32, *_operands(context, builder, (a, b), values, kind)
            )

        return kind(a, b), lower

    return intrinsic(define)


# Both give their second operand for NaN, so a clamp also makes any coordinate safe to index with.
minimum = _two_operands(_pick("<"))
maximum = _two_operands(_pick(">"))


def _one_operand(emit: Callable[..., Any], dtype: Any = types.float32) -> Any:
    def define(typing: Any, a: Any) -> Any:
        kind = Vector(dtype, a.lanes)
        return kind(a), lambda context, builder, signature, values: emit(builder, values[0], kind.llvm)

    return intrinsic(define)


floor = _one_operand(lambda builder, a, to: _llvm(builder, "floor", a))
sqrt = _one_operand(lambda builder, a, to: _llvm(builder, "sqrt", a))
absolute = _one_operand(lambda builder, a, to: _llvm(builder, "fabs", a))
to_float = _one_operand(lambda builder, a, to: builder.sitofp(a, to))
to_int = _one_operand(lambda builder, a, to: builder.fptosi(a, to), types.int32)
bits_to_float = _one_operand(lambda builder, a, to: builder.bitcast(a, to))
float_to_bits = _one_operand(lambda builder, a, to: builder.bitcast(a, to), types.int32)


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    kind = Vector(types.float32, mask.lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *_operands(context, builder, (a, b), values[1:], kind))

    return kind(mask, a, b), lower


@intrinsic(prefer_literal=True)
def zeros(typing: Any, lanes: Any) -> Any:
    kind = Vector(types.float32, lanes.literal_value)
    return kind(lanes), lambda *_: kind.llvm(None)


@intrinsic(prefer_literal=True)
def count_up(typing: Any, lanes: Any) -> Any:
    """0, 1, 2, … as int32."""
    kind = Vector(types.int32, lanes.literal_value)
    return kind(lanes), lambda *_: kind.llvm(list(range(kind.lanes)))


@intrinsic
def lane_of(typing: Any, a: Any, index: Any) -> Any:
    return a.dtype(a, index), lambda context, builder, signature, values: builder.extract_element(*values)


@intrinsic
def permute(typing: Any, a: Any, picks: Any) -> Any:
    """a[picks]. x86 has an instruction for it, which LLVM uses only when asked by name."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if LANES == 16 or "+avx2" in _FEATURES:
            name = "llvm.x86.avx512.permvar.sf.512" if LANES == 16 else "llvm.x86.avx2.permps"
            kind = ir.FunctionType(a.llvm, [a.llvm, picks.llvm])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)
        result = values[0]
        for lane in map(_I32, range(a.lanes)):
            picked = builder.extract_element(values[0], builder.extract_element(values[1], lane))
            result = builder.insert_element(result, picked, lane)
        return result

    return a(a, picks), lower


@intrinsic
def total(typing: Any, a: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rest = values[0]
        while (half := rest.type.count // 2) >= 1:
            low, high = (shuffle(builder, rest, rest, range(start, start + half)) for start in (0, half))
            rest = builder.fadd(low, high)
        return builder.extract_element(rest, _I32(0))

    return types.float32(a), lower


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule; the highest power comes first."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms = _operands(context, builder, list(coefficients), cgutils.unpack_tuple(builder, values[1]), x)
        result = terms[0]
        for term in terms[1:]:
            result = _llvm(builder, "fmuladd", result, values[0], term)
        return result

    return x(x, coefficients), lower


@intrinsic
def clamp(typing: Any, x: Any, low: Any, high: Any) -> Any:
    """NaN becomes `low`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, least, most = _operands(context, builder, signature.args, values, x)
        floats = x.dtype == types.float32
        return _pick("<")(builder, floats, _pick(">")(builder, floats, value, least), most)

    return x(x, low, high), lower
