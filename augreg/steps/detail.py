"""Steps that sharpen fine detail, or lose it as scaling and compression do."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from augreg.core.checks import choice, flag, integer, number
from augreg.core.rng import Floats, Stream
from augreg.ops import color, filters, jpeg
from augreg.ops.stages import Effect, Parameter, Sizes
from augreg.steps.arguments import Range, WholeRange, ends, span
from augreg.steps.base import Action, DrawRequest, OperationStep, Step, Traits
from augreg.steps.blur import draw_odd, odd_sizes, opencv_gaussian

_CENTER = np.array([[0, 0, 0], [0, 1, 0], [0, 0, 0]])
_RESAMPLINGS = ("nearest", "bilinear")


class Blended(Step):
    """A step that moves the image toward the result of a 3×3 filter by `amount`, and clamps it to 0..1."""

    amount: Range
    traits = Traits(actions=(filters.convolution, color.brightness))

    def checked(self) -> dict[str, Any]:
        return {"amount": span("amount", self.amount, 0, 1)}

    def kernel(self, rng: Stream) -> Floats:
        raise NotImplementedError

    def act(self, request: DrawRequest) -> list[Action]:
        amount = request.rng.uniform(*ends(self.amount))
        request.rng.note(type(self).__name__.lower() + " {:.2f}", amount)
        weights = _CENTER + amount[:, None, None] * (self.kernel(request.rng) - _CENTER)
        clamp = Effect(color.brightness, request.on, {"factor": 1})
        return [Effect(filters.convolution, request.on, {"weights": weights}), clamp]


@dataclass(frozen=True)
class Sharpen(Blended):
    """Add each pixel's differences from its eight neighbors. For Pillow's gentler kind, see `ColorJitter`.

    Args:
        amount: How far the image moves toward the fully sharpened one, from 0 to 1, as the value or a range.
        lightness: The brightness of the fully sharpened image, where 1 is no change, as the value or a range.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.Sharpen(0.1, 1)])(np.array([[0.25, 0.25, 0.75, 0.75]], np.float32))
        tensor([[[0.2500, 0.1000, 0.9000, 0.7500]]])
    """

    amount: Range = (0.2, 0.5)
    lightness: Range = (0.5, 1.0)
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        return {"lightness": span("lightness", self.lightness, 0, 100)} | super().checked()

    def kernel(self, rng: Stream) -> Floats:
        return (9 + rng.uniform(*ends(self.lightness)))[:, None, None] * _CENTER - 1


@dataclass(frozen=True)
class Emboss(Blended):
    """Light the edges from one corner, so that the image looks raised.

    Args:
        amount: How far the image moves toward the fully embossed one, from 0 to 1, as the value or a range.
        strength: The depth of the relief, as the value or a range.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.Emboss(0.25, 0)])(np.array([[0.25, 0.25, 0.75, 0.75]], np.float32))
        tensor([[[0.2500, 0.3750, 0.8750, 0.7500]]])
    """

    amount: Range = (0.2, 0.5)
    strength: Range = (0.2, 0.7)
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        return {"strength": span("strength", self.strength, 0, 100)} | super().checked()

    def kernel(self, rng: Stream) -> Floats:
        slope = np.array([[-1, -1, 0], [-1, 0, 1], [0, 1, 1]])
        return np.diag([-1, 1, 1]) + rng.uniform(*ends(self.strength))[:, None, None] * slope


@dataclass(frozen=True)
class UnsharpMask(OperationStep):
    """Sharpen by adding back what a Gaussian blur takes away, but only near real edges.

    Args:
        amount: The factor on what is added, as the value or a range.
        size: The blur's kernel in pixels: an odd number, or a range whose odd numbers are equally likely.
        sigma: The blur's standard deviation in pixels, as the value or a range. With 0 it follows from `size`.
        threshold: The least difference from the blurred image that counts as an edge, where white is 1.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.UnsharpMask(1, 3)])(np.array([[0.25, 0.25, 0.75, 0.75]], np.float32))
        tensor([[[0.2500, 0.1562, 0.8438, 0.7500]]])
    """

    amount: Range = (0.2, 0.5)
    size: WholeRange = (3, 7)
    sigma: Range = 0.0
    threshold: float = 0.04
    p: float = 1.0
    operation = filters.unsharp_mask

    def checked(self) -> dict[str, Any]:
        ranges = {name: span(name, getattr(self, name), 0, 100) for name in ("amount", "sigma")}
        return ranges | {
            "size": odd_sizes("size", self.size, 601),
            "threshold": number("threshold", self.threshold, 0, 1),
        }

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        amount, sizes, sigma = (
            rng.uniform(*ends(self.amount)),
            draw_odd(rng, self.size),
            rng.uniform(*ends(self.sigma)),
        )
        rng.note("unsharp mask {:.2f}", amount)
        weights = opencv_gaussian(sigma, sizes, ends(self.size)[1])
        # Whole levels often meet the threshold exactly, and rounding errors should not decide those cases.
        return {"weights": weights, "amount": amount, "threshold": self.threshold + 2e-6}


@dataclass(frozen=True)
class Downscale(OperationStep):
    """Shrink the image without antialiasing and enlarge it again, so that it has the detail of a smaller one.

    Args:
        scale: The factor on the sides of the small image, as the value or a range.
        down: How it shrinks: `"nearest"` or `"bilinear"`.
        up: How it is enlarged, likewise.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.Downscale(0.5)])(np.array([[0, 1, 2, 3]], np.float32))
        tensor([[[0., 0., 2., 2.]]])
    """

    scale: Range = 0.25
    down: str = "nearest"
    up: str = "nearest"
    p: float = 1.0
    operation = filters.downscale

    def checked(self) -> dict[str, Any]:
        ways = {name: choice(name, getattr(self, name), _RESAMPLINGS) for name in ("down", "up")}
        return {"scale": span("scale", self.scale, 1e-3, 1)} | ways

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        scale = rng.uniform(*ends(self.scale))
        rng.note("downscale {:.2f}", scale)
        rows, columns = np.maximum((size.T * scale).round(), 1)
        ways = {"smooth_down": self.down == "bilinear", "smooth_up": self.up == "bilinear"}
        return {"ratio": 1 / scale, "rows": rows, "columns": columns, **ways}


@dataclass(frozen=True)
class JPEG(OperationStep):
    """Add the blocks, ringing and color bleeding of a JPEG file. It needs no codec, so it also runs on a GPU.

    Args:
        quality: libjpeg's quality from 1 to 100, as the value or a range.
        p: The chance that a sample gets the step.
        bgr: Compress the channels as blue, green and red, which is what OpenCV does to an RGB image.

    Examples:
        >>> noise = np.random.default_rng(0).integers(120, 136, (16, 16), np.uint8)
        >>> ar.Pipeline([ar.JPEG(1)])(noise).std().item()
        0.0
    """

    quality: WholeRange = (30, 95)
    p: float = 1.0
    _: KW_ONLY
    bgr: bool = False
    operation = jpeg.jpeg

    def checked(self) -> dict[str, Any]:
        return {"quality": span("quality", self.quality, 1, 100, check=integer), "bgr": flag("bgr", self.bgr)}

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        quality = rng.integers(*ends(self.quality))
        rng.note("JPEG {}", quality)
        return {"bgr": self.bgr, "steps": jpeg.quantization_steps(quality)}
