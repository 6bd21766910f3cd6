"""Steps that blur. All but MedianBlur take any range of values, and all take any number of channels."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from augreg.core.checks import flag, integer, show
from augreg.core.rng import Floats, Ints, Stream
from augreg.ops import filters
from augreg.ops.operation import Operation
from augreg.ops.stages import Parameter, Sizes
from augreg.steps.arguments import Range, WholeRange, around, ends, span
from augreg.steps.base import OperationStep

# OpenCV's Gaussian kernels of up to seven weights, where it is given no sigma. Each starts at its middle.
_SMALL_KERNELS = np.array([[32, 0, 0, 0], [16, 8, 0, 0], [12, 8, 2, 0], [9, 7, 3.5, 1]]) / 32


@dataclass(frozen=True)
class Blur(OperationStep):
    """A Gaussian blur, with mirrored edges.

    Args:
        sigma: The standard deviation in pixels, as the value or a range.
        p: The chance that a sample gets the step.
        size: The kernel's width in pixels, as the value or a range of whole numbers. An even one grows by 1, and 0
            reaches out to 3σ. A small kernel cuts the Gaussian off, and so blurs less.
        height: The kernel's height, if that differs from `size`.

    Examples:
        >>> ar.Pipeline([ar.Blur(100, size=3)])(np.array([[0, 0, 3, 0, 0]], np.float32)).round()
        tensor([[[0., 1., 1., 1., 0.]]])
    """

    sigma: Range = (0.1, 2.0)
    p: float = 1.0
    _: KW_ONLY
    size: WholeRange = 0
    height: int | None = None

    def checked(self) -> dict[str, Any]:
        size = span("size", self.size, 0, 601, check=integer)
        if self.height is not None and not 1 <= ends(size)[0] <= ends(size)[1] <= 63:
            integer("height", self.height, 1, 63)
            raise ValueError(f"with a height, size must be between 1 and 63, not {show(size)}")
        height = None if self.height is None else integer("height", self.height, 1, 63)
        return {"sigma": span("sigma", self.sigma, 0, 100), "size": size, "height": height}

    @property
    def operation(self) -> Operation:  # type: ignore[override]
        return filters.separable_convolution if self.height is None else filters.convolution

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        sigma, largest = rng.uniform(*ends(self.sigma)), ends(self.sigma)[1]
        rng.note("blur {:.1f}", sigma)
        if self.size == 0:
            return {"weights": gaussian_weights(sigma, largest)}
        sizes, (least, most) = rng.integers(*ends(self.size)), ends(self.size)
        widest = max(most // 2, (self.height or 0) // 2, 0 if least else math.ceil(3 * largest))
        across = cut_gaussian(sigma, np.where(sizes, sizes // 2, np.ceil(3 * sigma)), widest)
        if self.height is None:
            return {"weights": across}
        return {
            "weights": cut_gaussian(sigma, np.array([self.height // 2]), widest)[..., None] * across[:, None]
        }


def gaussian_weights(sigma: Floats, largest: float) -> Floats:
    """(N, k) weights out to 3σ, padded with zeros to the width that the `largest` sigma needs."""
    sigma = sigma.astype(np.float32).astype(np.float64)[:, None]
    widest = math.ceil(3 * float(np.float32(largest)))
    distances = np.abs(np.arange(-widest, widest + 1))
    weights = np.exp(-0.5 * (distances / np.maximum(sigma, 1e-6)) ** 2) * (distances <= np.ceil(3 * sigma))
    return weights / weights.sum(1, keepdims=True)


def cut_gaussian(sigma: Floats, radius: Floats | Ints, widest: int) -> Floats:
    """(N, 2 · widest + 1) weights, which are 0 past each sample's `radius`, and past 6σ, where they have no effect."""
    distances, sigma = np.abs(np.arange(-widest, widest + 1)), np.maximum(sigma, 1e-6)[:, None]
    weights = np.exp(-0.5 * (distances / sigma) ** 2) * (distances <= np.minimum(radius[:, None], 6 * sigma))
    return weights / weights.sum(1, keepdims=True)


def opencv_gaussian(sigma: Floats, sizes: Ints, largest: int) -> Floats:
    """As `cut_gaussian`, for kernels of odd `sizes`. A sigma of 0 stands for the one that OpenCV gives the size."""
    radius, distances = sizes // 2, np.abs(np.arange(-(largest // 2), largest // 2 + 1))
    weights = cut_gaussian(np.where(sigma > 0, sigma, 0.3 * radius + 0.5), radius, largest // 2)
    small = _SMALL_KERNELS[np.minimum(radius, 3)][:, np.minimum(distances, 3)] * (distances <= 3)
    return np.where(((sigma == 0) & (radius <= 3))[:, None], small, weights)


def odd_sizes(name: str, value: Any, most: int) -> WholeRange:
    checked: WholeRange = span(name, value, 1, most, check=integer)
    if not all(end % 2 for end in ends(checked)):
        raise ValueError(f"{name} must be odd, so that the kernel has a middle, not {show(value)}")
    return checked


def draw_odd(rng: Stream, sizes: Range) -> Ints:
    low, high = ends(sizes)
    return 2 * rng.integers(int(low) // 2, int(high) // 2) + 1


@dataclass(frozen=True)
class BoxBlur(OperationStep):
    """Average over a square, with mirrored edges.

    Args:
        size: The square's side in pixels: an odd number, or a range whose odd numbers are equally likely.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.BoxBlur(3)])(np.array([[0, 0, 3, 0, 0]], np.float32)).round()
        tensor([[[0., 1., 1., 1., 0.]]])
    """

    size: WholeRange = (3, 7)
    p: float = 1.0
    operation = filters.separable_convolution

    def checked(self) -> dict[str, Any]:
        return {"size": odd_sizes("size", self.size, 601)}

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        sizes, widest = draw_odd(rng, self.size), ends(self.size)[1] // 2
        rng.note("box blur {}", sizes)
        return {"weights": (np.abs(np.arange(-widest, widest + 1)) <= sizes[:, None] // 2) / sizes[:, None]}


@dataclass(frozen=True)
class MedianBlur(OperationStep):
    """Take the median of a square, which removes specks and keeps edges. It works on 256 levels of 0..1.

    Args:
        size: The square's side in pixels, up to 15: an odd number, or a range whose odd numbers are equally likely.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.MedianBlur(3)])(np.array([[0, 255, 0, 0, 255, 255]], np.uint8))
        tensor([[[0., 0., 0., 0., 1., 1.]]])
    """

    size: WholeRange = (3, 7)
    p: float = 1.0
    operation = filters.median

    def checked(self) -> dict[str, Any]:
        return {"size": odd_sizes("size", self.size, 15)}  # the kernel counts a square's pixels in a byte

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        sizes = draw_odd(rng, self.size)
        rng.note("median {}", sizes)
        return {"size": sizes}


@dataclass(frozen=True)
class Defocus(OperationStep):
    """Average over a disk, as a lens does that is out of focus. Edges are mirrored.

    Args:
        radius: The disk's radius in whole pixels, as the value or a range.
        softness: The sigma of a small Gaussian that softens the disk's rim, as the value or a range.
        p: The chance that a sample gets the step.

    Examples:
        >>> dot = np.pad(np.ones((1, 1), np.float32), 4)
        >>> int((ar.Pipeline([ar.Defocus(2, 0.1)])(dot) > 0.01).sum())
        13
    """

    radius: WholeRange = (3, 10)
    softness: Range = (0.1, 0.5)
    p: float = 1.0
    operation = filters.convolution

    def checked(self) -> dict[str, Any]:
        radius = span("radius", self.radius, 1, 31, check=integer)
        return {"radius": radius, "softness": span("softness", self.softness, 0, 10)}

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        radius, softness = rng.integers(*ends(self.radius)), rng.uniform(*ends(self.softness))
        rng.note("defocus {}", radius)
        offsets = np.arange(-(widest := max(ends(self.radius)[1], 8)), widest + 1)
        disks = (offsets**2 + offsets[:, None] ** 2 <= radius[:, None, None] ** 2).astype(float)
        # ImageNet-C softens the disk inside a square of 17 pixels or more, whose edges it mirrors.
        taps, reach = (
            opencv_gaussian(softness, np.where(radius > 8, 5, 3), 5),
            np.maximum(radius, 8)[:, None, None],
        )
        read = offsets[:, None] + np.arange(-2, 3)
        read = np.where(np.abs(read) > reach, np.sign(read) * 2 * reach - read, read)
        along = ((read[..., None] == offsets) * taps[:, None, :, None]).sum(2) * (
            np.abs(offsets[:, None]) <= reach
        )
        weights = along @ disks @ along.transpose(0, 2, 1) / disks.sum((1, 2), keepdims=True)
        return {"weights": np.where(weights > 1e-7, weights, 0)}


@dataclass(frozen=True)
class MotionBlur(OperationStep):
    """Average along a line, with mirrored edges, as a moving camera does.

    Args:
        length: The line's length in pixels, as the value or a range.
        degrees: Its angle, counter-clockwise from the horizontal. One number x is −x..x, and a pair gives the range.
        p: The chance that a sample gets the step.
        whole_pixels: Use the pixels nearest to the line with equal weights, as albumentations does. `length` is then
            odd, and the next two arguments apply.
        direction: At 1 only the line's front half is left, and at −1 its back half. One number x is −x..x.
        shift: Move the line by up to a quarter of its length along each axis.

    Examples:
        >>> ar.Pipeline([ar.MotionBlur(3, degrees=0)])(np.array([[0, 0, 3, 0, 0]], np.float32)).round()
        tensor([[[0., 1., 1., 1., 0.]]])
    """

    length: Range = (3.0, 9.0)
    degrees: Range = 90.0
    p: float = 1.0
    _: KW_ONLY
    whole_pixels: bool = False
    direction: Range = 0.0
    shift: bool = False
    operation = filters.convolution

    def checked(self) -> dict[str, Any]:
        checked = {
            "length": span("length", self.length, 1, 63),
            "degrees": span("degrees", self.degrees, -360, 360),
            "direction": span("direction", self.direction, -1, 1),
            "shift": flag("shift", self.shift),
        }
        if flag("whole_pixels", self.whole_pixels):
            return checked | {"length": odd_sizes("length", self.length, 63)}
        if checked["direction"] or checked["shift"]:
            raise ValueError("direction and shift need whole_pixels=True")
        return checked

    def _nearest_pixels(self, rng: Stream) -> Floats:
        lengths, degrees = draw_odd(rng, self.length), rng.uniform(*around(self.degrees))
        rng.note("motion blur {} px at {:+z.0f}°", lengths, degrees)
        direction, radius, widest = (
            rng.uniform(*around(self.direction)),
            lengths // 2,
            ends(self.length)[1] // 2,
        )
        start, end = radius * (direction.clip(0) - 1), radius * (1 - (-direction).clip(0))
        parts = (np.arange(2 * widest + 1)[:, None] / np.maximum(lengths - 1, 1)).clip(max=1)
        heading = np.array([np.cos(np.radians(degrees)), -np.sin(np.radians(degrees))])[:, None]
        places = heading * (start + (end - start) * parts) + rng.block(2, -0.5, 0.5)[:, None] * (
            radius * self.shift
        )
        x, y = ((places + radius).round() - radius).clip(-radius, radius).astype(int) + widest
        weights = np.zeros((len(lengths), 2 * widest + 1, 2 * widest + 1))
        weights[np.arange(len(lengths)), y, x] = 1
        return weights / weights.sum((1, 2), keepdims=True)

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        if self.whole_pixels:
            return {"weights": self._nearest_pixels(rng)}
        length, degrees = rng.uniform(*ends(self.length)), rng.uniform(*around(self.degrees))
        rng.note("motion blur {:.1f} px at {:+z.0f}°", length, degrees)
        radius = math.ceil((ends(self.length)[1] - 1) / 2)
        offsets = np.arange(-radius, radius + 1)
        x, y, radians = offsets, offsets[:, None], np.radians(degrees)[:, None, None]
        cos, sin = (
            np.cos(radians).round(12),
            np.sin(radians).round(12),
        )  # so that an axis has exact zeros beside it
        along, across = np.abs(x * cos - y * sin), np.abs(x * sin + y * cos)
        weights = ((length[:, None, None] + 1) / 2 - along).clip(0, 1) * (1 - across).clip(0, 1)
        return {"weights": weights / weights.sum((1, 2), keepdims=True)}
