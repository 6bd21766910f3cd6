"""A flat run of values, for Numba: a pointer and a length.

It is far cheaper than an array to pass, to slice and to compile. `span + n` drops the first n values. With
NUMBA_BOUNDSCHECK=1 every access is checked, over its whole width.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

I64 = ir.IntType(64)
_STORED_AS = {"bfloat16": types.uint16, "float16": types.uint16}


class Span(types.Type):
    """`group` is the number of channels that lie side by side in each pixel, and so 1 for planar images."""

    def __init__(self, encoding: str, group: int = 1) -> None:
        self.encoding, self.group = encoding, group
        self.dtype = _STORED_AS.get(encoding) or getattr(types, encoding)
        super().__init__(f"span_of_{encoding}x{group}")


@register_model(Span)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, kind: Span) -> None:
        super().__init__(manager, kind, [("data", types.CPointer(kind.dtype)), ("length", types.int64)])


class Access:
    """Emits the accesses to one span."""

    def __init__(self, context: Any, builder: Any, kind: Span, value: Any) -> None:
        self.context, self.builder, self.kind = context, builder, kind
        self.data, self.length = builder.extract_value(value, 0), builder.extract_value(value, 1)
        self.element = context.get_data_type(kind.dtype)
        self.itemsize = kind.dtype.bitwidth // 8

    def pointer(self, at: Any, offset: int, count: int, to: Any) -> Any:
        """To `count` values from `at + offset`."""
        at = self.builder.add(at, I64(offset)) if offset else at
        if self.context.enable_boundscheck:
            for index in (at, self.builder.add(at, I64(count - 1))):
                cgutils.do_boundscheck(self.context, self.builder, index, self.length)
        return self.builder.bitcast(self.builder.gep(self.data, [at]), to.as_pointer())

    def scalar(self, at: Any, offset: int = 0) -> Any:
        return self.builder.load(self.pointer(at, offset, 1, self.element), align=1)

    def read(self, at: Any, offset: int, count: int, as_type: Any = None) -> Any:
        to = as_type or ir.VectorType(self.element, count)
        return self.builder.load(self.pointer(at, offset, count, to), align=1)

    def write(self, at: Any, offset: int, vector: Any) -> None:
        self.builder.store(vector, self.pointer(at, offset, vector.type.count, vector.type), align=1)


def make(context: Any, builder: Any, kind: Span, data: Any, length: Any) -> Any:
    value = context.get_value_type(kind)(ir.Undefined)
    convert = builder.inttoptr if data.type == I64 else builder.bitcast
    value = builder.insert_value(value, convert(data, value.type.elements[0]), 0)
    return builder.insert_value(value, length, 1)


def define(result: Any, kinds: tuple[Any, ...], emit: Any) -> Any:
    """An intrinsic's definition. `emit` gets the builder, each span as an `Access`, and each integer as 64 bits."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        done = emit(
            builder, *(Access(context, builder, *p) if isinstance(p[0], Span) else p[1] for p in pairs)
        )
        return context.get_dummy_value() if done is None else done

    # Literals stay as they are. Numba keeps one definition for each signature, and another literal needs its own.
    return result(*(types.int64 if type(kind) is types.Integer else kind for kind in kinds)), lower


@type_callable(len)
def _type_len(context: Any) -> Any:
    return lambda span: types.int64 if isinstance(span, Span) else None


@lower_builtin(len, Span)
def _len(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


def _indexed(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Access, Any]:
    span = Access(context, builder, signature.args[0], values[0])
    return span, context.cast(builder, values[1], signature.args[1], types.int64)


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    return lambda span, at: span.dtype if isinstance(span, Span) and isinstance(at, types.Integer) else None


@lower_builtin(operator.getitem, Span, types.Integer)
def _getitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    span, at = _indexed(context, builder, signature, values)
    return span.scalar(at)


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    return lambda span, at, value: types.none if isinstance(span, Span) else None


@lower_builtin(operator.setitem, Span, types.Integer, types.Any)
def _setitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    span, at = _indexed(context, builder, signature, values)
    value = context.cast(builder, values[2], signature.args[2], span.kind.dtype)
    builder.store(value, span.pointer(at, 0, 1, span.element), align=1)
    return context.get_dummy_value()


@type_callable(operator.add)
def _type_add(context: Any) -> Any:
    return lambda span, at: span if isinstance(span, Span) and isinstance(at, types.Integer) else None


@lower_builtin(operator.add, Span, types.Integer)
def _add(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    span, at = _indexed(context, builder, signature, values)
    return make(context, builder, span.kind, builder.gep(span.data, [at]), builder.sub(span.length, at))


@intrinsic
def span_of(typing: Any, array: Any) -> Any:
    """All of a C-contiguous array."""
    assert array.layout == "C"
    kind = Span(array.dtype.name)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = context.make_array(array)(context, builder, values[0])
        return make(context, builder, kind, fields.data, fields.nitems)

    return kind(array), lower


@intrinsic
def span_at(typing: Any, like: Any, address: Any, length: Any) -> Any:
    """A span of the same type as `like`."""
    return define(
        like,
        (like, address, length),
        lambda builder, like, *place: make(like.context, builder, like.kind, *place),
    )


@intrinsic
def address_of(typing: Any, span: Any) -> Any:
    return define(types.int64, (span,), lambda builder, span: builder.ptrtoint(span.data, I64))


@intrinsic
def view(typing: Any, span: Any, dtype: Any) -> Any:
    """The same bytes as another type, which is a NumPy type or that of another span."""
    kind = dtype if isinstance(dtype, Span) else Span(dtype.dtype.name)

    def emit(builder: Any, span: Access, _: Any) -> Any:
        length = builder.sdiv(builder.mul(span.length, I64(span.itemsize)), I64(kind.dtype.bitwidth // 8))
        return make(span.context, builder, kind, span.data, length)

    return define(kind, (span, dtype), emit)


@intrinsic
def group_of(typing: Any, span: Any) -> Any:
    return define(types.int64, (span,), lambda builder, span: I64(span.kind.group))


@intrinsic
def take_next(typing: Any, counter: Any) -> Any:
    """counter[0], which then goes up by one. No two threads get the same number."""

    def emit(builder: Any, counter: Access) -> Any:
        return builder.atomic_rmw("add", counter.pointer(I64(0), 0, 1, I64), I64(1), "monotonic")

    return define(types.int64, (counter,), emit)
