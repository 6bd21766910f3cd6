"""Which routine does what, and the table of the addresses of those that are compiled."""

from __future__ import annotations

import numpy as np

from augreg.backends.numba import (
    channels,
    clahe,
    coordinates,
    copying,
    downscale,
    filters,
    holes,
    jpeg,
    median,
    noise,
    opcodes,
    pieces,
    points,
    resize,
    statistics,
    tracing,
    warp,
    weather,
)
from augreg.backends.numba.records import FLOATS, LAYOUT, PARAMETERS, TILE
from augreg.core.jit import address_of_compiled
from augreg.ops import channels as channel_ops
from augreg.ops import color, histograms
from augreg.ops import filters as filter_ops
from augreg.ops import jpeg as jpeg_ops
from augreg.ops import noise as noise_ops
from augreg.ops import weather as weather_ops

# An operation that is in neither of these runs its own torch code.
_READERS = {
    color.contrast: statistics.contrast,
    color.autocontrast: statistics.autocontrast,
    color.equalize: statistics.equalize,
    filter_ops.sharpness: filters.sharpness,
    filter_ops.separable_convolution: filters.separable_convolution,
    filter_ops.convolution: filters.convolution,
    filter_ops.unsharp_mask: filters.unsharp_mask,
    filter_ops.median: median.median,
    filter_ops.downscale: downscale.downscale,
    color.scale_and_shift_by_mean: statistics.scale_and_shift_by_mean,
    histograms.equalize_from_darkest: statistics.equalize_from_darkest,
    histograms.clahe: clahe.clahe,
    jpeg_ops.jpeg: jpeg.jpeg,
    noise_ops.iso_noise: noise.iso_noise,
    weather_ops.fog: weather.fog,
    weather_ops.rain: weather.rain,
}
_POINTS = {
    color.normalize: points.normalize,
    noise_ops.gaussian_noise: noise.gaussian_noise,
    noise_ops.speckle_noise: noise.speckle_noise,
    noise_ops.general_gaussian_noise: noise.general_gaussian_noise,
    noise_ops.poisson_noise: noise.poisson_noise,
    color.brightness: points.brightness,
    color.saturation: points.saturation,
    color.hue: points.hue,
    color.solarize: points.solarize,
    color.solarize_add: points.solarize_add,
    color.posterize: points.posterize,
    color.gamma: points.gamma,
    color.color_matrix: points.color_matrix,
    color.lookup_table: points.lookup_table,
    noise_ops.channel_gain: noise.channel_gain,
    noise_ops.salt_and_pepper: noise.salt_and_pepper,
    noise_ops.uneven_salt_and_pepper: noise.uneven_salt_and_pepper,
    noise_ops.uniform_noise: noise.uniform_noise,
    noise_ops.tone_curve: noise.tone_curve,
    noise_ops.erase: holes.erase,
    noise_ops.erase_with_noise: holes.erase_with_noise,
    noise_ops.fill_boxes: holes.fill_boxes,
    color.scale_and_shift: points.scale_and_shift,
    color.shift_rgb: points.shift_rgb,
    color.darken: points.darken,
    color.hsv: points.hsv,
    channel_ops.mix_channels: points.mix_channels,
    channel_ops.shuffle_channels: channels.shuffle_channels,
    channel_ops.drop_channels: channels.drop_channels,
    weather_ops.shade: weather.shade,
    weather_ops.bleach: weather.bleach,
    weather_ops.paint_disks: weather.paint_disks,
}
assert opcodes.FIRST_FILTER + len(_READERS) <= opcodes.FIRST_POINT <= opcodes.COUNT - len(_POINTS)

OPCODES = {
    operation: first + number
    for first, operations in ((opcodes.FIRST_FILTER, _READERS), (opcodes.FIRST_POINT, _POINTS))
    for number, operation in enumerate(operations)
}
assert (OPCODES[color.normalize], OPCODES[noise_ops.poisson_noise]) == (opcodes.NORMALIZE, opcodes.LAST_NOISE)
_ROUTINES = {
    opcodes.LOCATE: coordinates.locate,
    opcodes.LOCATE_NEAREST: coordinates.locate_nearest,
    opcodes.TRACE: tracing.trace,
    opcodes.TRACE_NEAREST: tracing.trace_nearest,
    opcodes.FIND_WINDOWS: resize.find_windows,
    opcodes.WRITE: copying.write,
    opcodes.COPY: copying.copy,
    opcodes.PICK: copying.pick,
    opcodes.RESIZE_DOWN: resize.filter_down,
    opcodes.RESIZE_ACROSS: resize.filter_across,
    opcodes.BILINEAR: warp.bilinear,
    opcodes.BILINEAR_PAIRED: warp.bilinear_paired,
    opcodes.BICUBIC: warp.bicubic,
    opcodes.FILTERED: warp.filtered,
    opcodes.FILTERED_NARROW: warp.filtered_narrow,
    opcodes.MOSAIC: pieces.mosaic,
    opcodes.MIX: copying.mix,
    **{OPCODES[operation]: routine for operation, routine in (_READERS | _POINTS).items()},
}

ADDRESSES = np.zeros(
    opcodes.FORMATS * opcodes.COUNT, np.int64
)  # by format and opcode; 0 until it is compiled


def address(slot: int) -> int:
    """Of the routine in this slot of ADDRESSES, which is compiled or loaded from disk if need be."""
    if not ADDRESSES[slot]:
        pixel_format, opcode = divmod(slot, opcodes.COUNT)
        if opcode < opcodes.WRITE:
            pixel_format = opcodes.PLANAR_FLOATS
        elif (
            opcode == opcodes.FILTERED_NARROW
        ):  # it reads one value at a time, so one version serves all layouts
            pixel_format -= pixel_format % opcodes.MOST_INTERLEAVED
        arguments: tuple[object, ...] = (TILE, PARAMETERS, FLOATS)
        if opcode < opcodes.FIRST_POINT:
            arguments = (opcodes.span_type(pixel_format), LAYOUT, *arguments)
        ADDRESSES[slot] = address_of_compiled(_ROUTINES[opcode], arguments)
    return int(ADDRESSES[slot])
