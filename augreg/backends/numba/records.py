"""What the routines are given, and how they are called.

A routine is compiled on its own, when a sample first needs it, and `render` calls it by its address. There are:

- readers, `(image, source, tile, parameters, work)`, which fill a tile from a whole image. A warp may take several
  in a row, which hand over through `work`. The writer has the same arguments, with the output as its image;
- point operations, `(tile, parameters, spare)`, which change a tile in place.

`work` keeps its values from one tile of a sample to the next. A routine that finds it too short returns the
length that it needs, and is called again. `spare` has room for two planes of a tile.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from augreg.backends.numba import spans
from augreg.backends.numba.memory import prefetch
from augreg.backends.numba.spans import I64, Access, Span
from augreg.backends.numba.vector import LANES
from augreg.core.jit import inlined


class Layout(NamedTuple):
    """Of an image in its span. Strides count values."""

    height: int
    width: int
    row_stride: int
    column_stride: int
    channel_stride: int
    frame_stride: int
    frames: int
    from_integers: int  # whether the pipeline's input held integers


class Tile(NamedTuple):
    """Some whole rows of one frame, as a float32 plane for each channel.

    A plane has room for a wide vector past its last pixel, so that no loop needs a scalar tail.
    """

    values: Any
    stride: int  # between planes
    capacity: int  # of a plane that holds any tile of this image
    channels: int
    frame: int
    top: int
    rows: int
    height: int
    width: int
    # The memory that will be written soon, and the bytes from there to the next channel and the next pixel.
    output: int
    output_channel: int
    output_pixel: int


class Parameters(NamedTuple):
    """One sample's parameters for one instruction. `places` has the start, stride and length of each in `values`."""

    values: Any
    places: Any
    row: int


FLOATS, _VALUES, _PLACES = Span("float32"), Span("float64"), Span("int64")
LAYOUT = types.NamedUniTuple(types.int64, len(Layout._fields), Layout)
TILE = types.NamedTuple([FLOATS, *[types.int64] * (len(Tile._fields) - 1)], Tile)
PARAMETERS = types.NamedTuple([_VALUES, _PLACES, types.int64], Parameters)


def _find(context: Any, builder: Any, parameters: Any, index: Any) -> tuple[Access, Any, Any]:
    values, places, row = cgutils.unpack_tuple(builder, parameters, 3)
    places, at = Access(context, builder, _PLACES, places), builder.mul(index, I64(3))
    start = builder.add(places.scalar(at), builder.mul(row, places.scalar(at, 1)))
    return Access(context, builder, _VALUES, values), start, places.scalar(at, 2)


@intrinsic
def array(typing: Any, parameters: Any, index: Any) -> Any:
    """A parameter as a flat span of float64."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, start, length = _find(context, builder, *arguments)
        return spans.make(context, builder, _VALUES, builder.gep(values.data, [start]), length)

    return _VALUES(parameters, types.int64), lower


@intrinsic(prefer_literal=True)
def numbers(typing: Any, parameters: Any, count: Any) -> Any:
    """The first parameters as float32, in the order that the operation declares them."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = (_find(context, builder, arguments[0], I64(n)) for n in range(count.literal_value))
        return cgutils.pack_array(
            builder, [builder.fptrunc(a.scalar(at), ir.FloatType()) for a, at, _ in found]
        )

    return types.UniTuple(types.float32, count.literal_value)(parameters, count), lower


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call a routine. It may have been compiled for other types of span, which are all passed alike."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, tuple(arguments)
        function = builder.inttoptr(values[0], convention.get_function_type(types.int64, kinds).as_pointer())
        given = cgutils.unpack_tuple(builder, values[1], len(kinds))
        status, result = convention.call_function(builder, function, types.int64, kinds, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result  # it starts as 0, and stays so if the routine returns nothing

    return types.int64(types.int64, arguments), lower


@inlined
def whole(count: int) -> int:
    """Rounded up to whole vectors."""
    return (count + LANES - 1) & -LANES


@inlined
def prefetch_output(tile: Tile, channel: int, at: int, like: Any) -> None:
    """Slow loops call this as they go, so that the wait for the output's memory overlaps their arithmetic."""
    prefetch(tile.output + channel * tile.output_channel + at * tile.output_pixel, tile.output_channel, like)
