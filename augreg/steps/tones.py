"""Steps that shift colors and bend tones. They work on values in 0..1, and clamp to that range."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from augreg.core.checks import choice, flag, number
from augreg.core.rng import Stream
from augreg.ops import color, histograms, noise
from augreg.ops.operation import Operation
from augreg.ops.stages import Effect, Parameter, Sizes
from augreg.steps.arguments import Range, Size, around, ends, span, two_sides
from augreg.steps.base import Action, DrawRequest, OperationStep, Step, Traits
from augreg.steps.color import darkening
from augreg.steps.noise import noise_keys


@dataclass(frozen=True)
class BrightnessContrast(OperationStep):
    """Multiply the values by a factor, and add an offset: `contrast · value + brightness`.

    Unlike in `ColorJitter`, the brightness is added, and the contrast scales about black.

    Args:
        brightness: The offset, where white is 1. One number x is −x..x, and a pair gives the range itself.
        contrast: The factor. One number x is 1−x..1+x, and a pair gives the factors themselves.
        p: The chance that a sample gets the step.
        relative: Take `brightness` as a fraction of the image's mean.
        avoid_clipping: Raise a negative offset to 0, and lower the factor until white stays within 1.

    Examples:
        >>> step = ar.BrightnessContrast(brightness=(0.25, 0.25), contrast=(2, 2))
        >>> ar.Pipeline([step])(np.full((1, 1), 0.25, np.float32)).item()
        0.75
    """

    brightness: Range = 0.2
    contrast: Range = 0.2
    p: float = 1.0
    _: KW_ONLY
    relative: bool = False
    avoid_clipping: bool = False

    def checked(self) -> dict[str, Any]:
        ranges = {name: span(name, getattr(self, name), -100, 100) for name in ("brightness", "contrast")}
        return ranges | {name: flag(name, getattr(self, name)) for name in ("relative", "avoid_clipping")}

    @property
    def operation(self) -> Operation:  # type: ignore[override]
        return color.scale_and_shift_by_mean if self.relative else color.scale_and_shift

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        offset, scale = rng.uniform(*around(self.brightness)), rng.uniform(*around(self.contrast, 1))
        rng.note("brightness {:+z.2f}, contrast {:.2f}", offset, scale)
        if self.relative:
            return {"scale": scale, "fraction": offset, "avoids_clipping": self.avoid_clipping}
        if self.avoid_clipping:
            offset = offset.clip(0, 1)
            scale = np.minimum(scale, 1 - offset)
        return {"scale": scale, "offset": offset}


@dataclass(frozen=True)
class HSVJitter(Step):
    """Change the hue, saturation and value of the HSV color space. Gray stays gray.

    One number x gives shifts in −x..x, or factors in 1−x..1+x. A pair gives the range itself.

    Args:
        hue: The shift of the hue, as a fraction of the color wheel.
        saturation: The shift of the saturation, which runs from 0 to 1, or its factor.
        value: The shift of the brightest channel, or its factor.
        mode: `"shift"` adds to the saturation and value, as in albumentations. `"gain"` multiplies them, as in YOLO.
        p: The chance that a sample gets the step.
        darken: As in `ColorJitter`.

    Examples:
        >>> red = np.array([[[255, 0, 0]]], np.uint8)
        >>> ar.Pipeline([ar.HSVJitter(hue=(0.5, 0.5), value=(0.5, 0.5), mode="gain")])(red).flatten()
        tensor([0.0000, 0.5000, 0.5000])
    """

    hue: Range = 0.0
    saturation: Range = 0.0
    value: Range = 0.0
    mode: str = "shift"
    p: float = 1.0
    _: KW_ONLY
    darken: float = 0.0

    def checked(self) -> dict[str, Any]:
        limits = (0, 100) if choice("mode", self.mode, ("shift", "gain")) == "gain" else (-1, 1)
        return {
            "hue": span("hue", self.hue, -2, 2),
            "saturation": span("saturation", self.saturation, *limits, most=1),
            "value": span("value", self.value, *limits, most=1),
            "darken": number("darken", self.darken, 0, 255),
        }

    @property
    def traits(self) -> Traits:
        return Traits(actions=(color.hsv, *[color.darken] * bool(self.darken)))

    def act(self, request: DrawRequest) -> list[Action]:
        rng, center = request.rng, int(self.mode == "gain")
        hue = rng.uniform(*around(self.hue))
        saturation, value = (rng.uniform(*around(one, center)) for one in (self.saturation, self.value))
        rng.note("hue {:+z.2f}, saturation {:z.2f}, value {:z.2f}", hue, saturation, value)
        amounts = (saturation, 0, value, 0) if center else (1, saturation, 1, value)
        parameters: dict[str, Any] = dict(zip(color.hsv.parameters, (hue, *amounts), strict=True))
        return [Effect(color.hsv, request.on, parameters), *darkening(self.darken, request)]


@dataclass(frozen=True)
class RGBShift(OperationStep):
    """Add an offset of its own to each channel. A gray image gets the first.

    One number x gives offsets in −x..x, where white is 1. A pair gives the range itself.

    Args:
        red: The offset of the first channel.
        green: The offset of the second.
        blue: The offset of the third.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.RGBShift((0.5, 0.5), 0, 0)])(np.zeros((1, 1, 3), np.uint8)).flatten()
        tensor([0.5000, 0.0000, 0.0000])
    """

    red: Range = 0.08
    green: Range = 0.08
    blue: Range = 0.08
    p: float = 1.0
    operation = color.shift_rgb

    def checked(self) -> dict[str, Any]:
        return {name: span(name, getattr(self, name), -1, 1) for name in ("red", "green", "blue")}

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        offsets = [rng.uniform(*around(one)) for one in (self.red, self.green, self.blue)]
        rng.note("shift RGB by {:+z.2f} {:+z.2f} {:+z.2f}", *offsets)
        return {"offsets": np.column_stack(offsets)}


@dataclass(frozen=True)
class ToneCurve(OperationStep):
    """Bend the shadows and the highlights by a random smooth curve, which keeps black and white.

    It is a cubic Bézier curve, with control values drawn around 1/4 and 3/4.

    Args:
        std: The standard deviation of the control values.
        per_channel: Draw a curve for each channel.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.ToneCurve(0)])(np.array([[0, 0.5, 1]], np.float32))
        tensor([[[0.0000, 0.5000, 1.0000]]])
    """

    std: float = 0.1
    per_channel: bool = False
    p: float = 1.0
    operation = noise.tone_curve

    def checked(self) -> dict[str, Any]:
        return {"std": number("std", self.std, 0, 1), "per_channel": flag("per_channel", self.per_channel)}

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        rng.note("tone curve")
        return noise_keys(rng) | {"std": self.std, "per_channel": self.per_channel}


@dataclass(frozen=True)
class CLAHE(OperationStep):
    """Raise the local contrast: OpenCV's contrast-limited adaptive histogram equalization.

    It equalizes each cell of a grid, and blends between the cells. In color, it changes the L of Lab.

    Args:
        clip_limit: The greatest factor on the contrast, as the value or a range.
        grid: The number of cells along each side, or (rows, columns).
        p: The chance that a sample gets the step.

    Examples:
        >>> faint = np.random.default_rng(0).integers(120, 136, (256, 256), np.uint8)
        >>> bool(ar.Pipeline([ar.CLAHE(4)])(faint).std() > 3 * faint.std() / 255)
        True
    """

    clip_limit: Range = (1.0, 4.0)
    grid: Size = 8
    p: float = 1.0
    operation = histograms.clahe

    def checked(self) -> dict[str, Any]:
        return {
            "clip_limit": span("clip_limit", self.clip_limit, 0, 1e4),
            "grid": two_sides("grid", self.grid, 128),
        }

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        limit, (rows, columns) = rng.uniform(*ends(self.clip_limit)), ends(self.grid)
        rng.note("CLAHE {:.1f}", limit)
        return {"clip_limit": limit, "rows": rows, "columns": columns}
