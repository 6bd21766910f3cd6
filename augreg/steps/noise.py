"""Steps that add noise or hide parts. They work in the units at their place in the pipeline."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from augreg.core import limits
from augreg.core.checks import choice, flag, integer, is_number, number
from augreg.core.rng import Stream
from augreg.ops import noise
from augreg.ops.operation import Operation
from augreg.ops.stages import Effect, Parameter, Sizes
from augreg.steps.arguments import Range, WholeRange, around, ends, pair, several, span
from augreg.steps.base import Action, DrawRequest, OperationStep, Step, Traits
from augreg.steps.crops import fitting_box

Value = float | tuple[float, ...] | str


def noise_keys(rng: Stream) -> dict[str, Parameter]:
    """Two keys for the per-pixel hash. With 24 bits each, they are exact as float32."""
    key_1, key_2 = np.floor(rng.block(2, 0, 2**24))
    return {"key_1": key_1, "key_2": key_2}


def checked_value(value: Any, names: Collection[str]) -> Value:
    if isinstance(value, str):
        return choice("value", value, names)
    if (checked := (number if is_number(value) else several)("value", value, -1e12, 1e12)) == ():
        raise ValueError("value is empty. Give one number, or one for each channel")
    return checked


def channels_of(value: Value) -> int | None:
    return len(value) if isinstance(value, tuple) and len(value) > 1 else None


def box_parameters(boxes: NDArray[Any], value: float | tuple[float, ...]) -> dict[str, Parameter]:
    """For `fill_boxes`, with a plain value and no effect on the targets."""
    unused: dict[str, Parameter] = {"key_1": 0, "key_2": 0, "mask_value": math.nan, "hides_objects": False}
    return unused | {"content": noise.VALUE, "boxes": boxes, "value": np.atleast_2d(value)}


class Clipping(OperationStep):
    """A step for any range of values, unless `clip` has it clamp its result to 0..1."""

    clip: bool

    def checked(self) -> dict[str, Any]:
        return {"clip": flag("clip", self.clip)}

    @property
    def traits(self) -> Traits:
        return Traits(actions=(self.operation,), unit_range=self.clip)


@dataclass(frozen=True)
class GaussianNoise(Clipping):
    """Add independent noise to each pixel and channel.

    Args:
        std: The standard deviation, as the value or a range, in the image's units.
        clip: Clamp the result to 0..1.
        p: The chance that a sample gets the step.
        mean: The noise's mean. One number x is −x..x, and a pair gives the range itself.
        per_channel: With `False`, a pixel's channels share their noise, so it has no color.
        truncate: Move each value of the noise half an 8-bit level toward 0, as casting it to integers does on average.

    Example:
        >>> round(ar.Pipeline([ar.GaussianNoise(0.1)], seed=0)(np.zeros((99, 99), np.uint8)).std().item(), 2)
        0.1
    """

    std: Range
    clip: bool = False
    p: float = 1.0
    _: KW_ONLY
    mean: Range = 0.0
    per_channel: bool = True
    truncate: bool = False

    def checked(self) -> dict[str, Any]:
        return {
            "std": span("std", self.std, 0, 1e6),
            "mean": span("mean", self.mean, -1e6, 1e6),
            "per_channel": flag("per_channel", self.per_channel),
            "truncate": flag("truncate", self.truncate),
        } | super().checked()

    @property
    def operation(self) -> Operation:  # type: ignore[override]
        is_plain = self.per_channel and not self.mean and not self.truncate
        return noise.gaussian_noise if is_plain else noise.general_gaussian_noise

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        keys, std = noise_keys(rng), rng.uniform(*ends(self.std))
        rng.note("noise {:.2g}", std)
        plain: dict[str, Parameter] = {**keys, "std": std, "clip": self.clip}
        if self.operation is noise.gaussian_noise:
            return plain
        mean = rng.uniform(*around(self.mean))
        return plain | {"mean": mean, "shrink": self.truncate * 0.5 / 255, "per_channel": self.per_channel}


@dataclass(frozen=True)
class UniformNoise(Clipping):
    """Add uniform noise to each pixel and channel, or multiply by it.

    Args:
        amount: One number x gives noise in −x..x, or factors in 1−x..1+x. A pair gives the range itself.
        multiply: Multiply by the noise.
        clip: Clamp the result to 0..1.
        p: The chance that a sample gets the step.
        per_channel: With `False`, a pixel's channels share their noise.

    Example:
        >>> bool(ar.Pipeline([ar.UniformNoise(0.1)])(np.zeros((9, 9), np.uint8)).abs().max() <= 0.1)
        True
    """

    amount: Range = 0.1
    multiply: bool = False
    clip: bool = False
    p: float = 1.0
    _: KW_ONLY
    per_channel: bool = True
    operation = noise.uniform_noise

    def checked(self) -> dict[str, Any]:
        flags = {name: flag(name, getattr(self, name)) for name in ("multiply", "clip", "per_channel")}
        return {"amount": span("amount", self.amount, -1e6, 1e6)} | flags

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        low, high = around(self.amount, int(self.multiply))
        rng.note("noise in {:.2g}..{:.2g}", low, high)
        flags = {"clip": self.clip, "multiply": self.multiply, "per_channel": self.per_channel}
        return noise_keys(rng) | {"low": low, "high": high, **flags}


@dataclass(frozen=True)
class ISONoise(OperationStep):
    """Scatter bright specks over the image and disturb its hue, as a camera does at a high ISO setting.

    Args:
        intensity: How far a speck goes toward white, as the value or a range. The mean number of specks in a pixel is
            this times the standard deviation of the image's lightness.
        hue: The standard deviation of the hue at an intensity of 1, in degrees, as the value or a range.
        p: The chance that a sample gets the step.

    Example:
        >>> ramp = np.tile(np.arange(200, dtype=np.uint8), (20, 1))
        >>> bool(ar.Pipeline([ar.ISONoise(0.5)])(ramp).mean() > ramp.mean() / 255)
        True
    """

    intensity: Range = (0.1, 0.5)
    hue: Range = (0.01, 0.05)
    p: float = 1.0
    operation = noise.iso_noise

    def checked(self) -> dict[str, Any]:
        return {"intensity": span("intensity", self.intensity, 0, 2), "hue": span("hue", self.hue, 0, 180)}

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        keys, intensity = noise_keys(rng), rng.uniform(*ends(self.intensity))
        rng.note("ISO noise {:.2f}", intensity)
        return keys | {"intensity": intensity, "hue_std": rng.uniform(*ends(self.hue)) * intensity / 360}


@dataclass(frozen=True)
class SpeckleNoise(Clipping):
    """Multiply each pixel and channel by 1 + Gaussian noise, so bright areas are noisier, as in ultrasound.

    Args:
        std: The noise's deviation, or a range of it.
        clip: Whether to clamp the result to 0..1.
        p: The chance that a sample gets the step.

    Example:
        >>> ar.Pipeline([ar.SpeckleNoise((0.05, 0.4))])(np.zeros((8, 8, 3), np.uint8)).shape
        torch.Size([3, 8, 8])
    """

    std: Range = 0.1
    clip: bool = False
    p: float = 1.0
    operation = noise.speckle_noise

    def checked(self) -> dict[str, Any]:
        return {"std": span("std", self.std, 0, 1e6)} | super().checked()

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        keys, std = noise_keys(rng), rng.uniform(*ends(self.std))
        rng.note("speckle {:.2g}", std)
        return keys | {"std": std, "clip": self.clip}


@dataclass(frozen=True)
class PoissonNoise(Clipping):
    """The shot noise of low light, microscopy and X-rays. It needs values in 0..1.

    Args:
        peak: The mean photon count of the value 1, or a range of it. A value's variance is `value / peak`.
        clip: Whether to clamp the result to 0..1.
        p: The chance that a sample gets the step.

    Example:
        >>> ar.Pipeline([ar.PoissonNoise((5, 100))])(np.zeros((8, 8, 3), np.uint8)).shape
        torch.Size([3, 8, 8])
    """

    peak: Range = 100.0
    clip: bool = False
    p: float = 1.0
    operation = noise.poisson_noise

    def checked(self) -> dict[str, Any]:
        return {"peak": span("peak", self.peak, 1e-6, 1e9)} | super().checked()

    @property
    def traits(self) -> Traits:
        return super().traits._replace(unit_range=True)  # a count has no meaning after Normalize

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        keys, peak = noise_keys(rng), rng.uniform(*ends(self.peak))
        rng.note("poisson {:.3g}", peak)
        return keys | {"peak": peak, "clip": self.clip}


@dataclass(frozen=True)
class ChannelGain(Clipping):
    """Multiply each channel by a factor of its own: a change of white balance, stain or sensor calibration.

    Args:
        gain: 0.1 draws factors from 0.9..1.1, and a pair gives the factors themselves.
        clip: Whether to clamp the result to 0..1.
        p: The chance that a sample gets the step.

    Example:
        >>> ar.Pipeline([ar.ChannelGain((2, 2))])(np.array([[0.25, 0.75]], np.float32)).flatten()
        tensor([0.5000, 1.5000])
    """

    gain: Range = 0.1
    clip: bool = False
    p: float = 1.0
    operation = noise.channel_gain

    def checked(self) -> dict[str, Any]:
        return {"gain": span("gain", self.gain, 0, 100, most=1)} | super().checked()

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        low, high = around(self.gain, 1)
        rng.note("gains in {:.2f}..{:.2f}", low, high)
        return noise_keys(rng) | {"low": low, "high": high, "clip": self.clip}


@dataclass(frozen=True)
class SaltAndPepper(OperationStep):
    """Set a fraction of the pixels to 0 or 1.

    Args:
        amount: The fraction, as the value or a range.
        p: The chance that a sample gets the step.
        salt: The fraction of those pixels that become 1, as the value or a range. With 0, this is pixel dropout.
        per_channel: Choose the pixels for each channel on its own.

    Example:
        >>> ar.Pipeline([ar.SaltAndPepper(1, salt=1)])(np.zeros((1, 2), np.uint8))
        tensor([[[1., 1.]]])
    """

    amount: Range = 0.02
    p: float = 1.0
    _: KW_ONLY
    salt: Range = 0.5
    per_channel: bool = False

    def checked(self) -> dict[str, Any]:
        fractions = {name: span(name, getattr(self, name), 0, 1) for name in ("amount", "salt")}
        return fractions | {"per_channel": flag("per_channel", self.per_channel)}

    @property
    def operation(self) -> Operation:  # type: ignore[override]
        return (
            noise.salt_and_pepper
            if self.salt == 0.5 and not self.per_channel
            else noise.uneven_salt_and_pepper
        )

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        keys, amount = noise_keys(rng), rng.uniform(*ends(self.amount))
        rng.note("salt {:.0%}", amount)
        if self.operation is noise.salt_and_pepper:
            return keys | {"amount": amount}
        return keys | {
            "amount": amount,
            "salt": rng.uniform(*ends(self.salt)),
            "per_channel": self.per_channel,
        }


@dataclass(frozen=True)
class Erase(Step):
    """Cover a box that takes a random fraction of the area, with a random aspect, as torchvision and timm do.

    Args:
        scale: The range of the box's fraction of the area.
        ratio: The range of its height over its width, which is drawn on a log scale.
        value: What fills it, in the image's units: a number, one for each channel, or `"random"` for standard normal
            noise.
        p: The chance that a sample gets the step.
        count: The greatest number of boxes, or a range. Each box's area is divided by the number drawn.

    Example:
        >>> ar.Pipeline([ar.Erase((0.25, 0.25), (1, 1))])(np.ones((8, 8), np.float32)).mean().item()
        0.75
    """

    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: Value = 0.0
    p: float = 1.0
    count: WholeRange = 1

    def checked(self) -> dict[str, Any]:
        return {
            "scale": pair("scale", self.scale, 0, 1),
            "ratio": pair("ratio", self.ratio, 1e-3, 1e3),
            "value": checked_value(self.value, ["random"]),
            "count": span("count", self.count, 1, 100, check=integer),
        }

    @property
    def _counts(self) -> tuple[int, int]:
        return self.count if isinstance(self.count, tuple) else (1, self.count)

    @property
    def traits(self) -> Traits:
        plain = noise.erase_with_noise if self.value == "random" else noise.erase
        operation = noise.fill_boxes if isinstance(self.value, tuple) else plain
        return Traits(actions=(operation,) * self._counts[1], channels=channels_of(self.value))

    def act(self, request: DrawRequest) -> list[Action]:
        rng, size = request.rng, request.size
        fewest, most = self._counts
        counts = rng.integers(fewest, most) if most > 1 else None
        effects: list[Action] = []
        for index, operation in enumerate(self.traits.operations):
            # As in torchvision, this ratio is height over width.
            height, width = fitting_box(rng, size, self.scale, (1 / self.ratio[1], 1 / self.ratio[0]), counts)
            top, left = rng.integers(0, size[:, 0] - height), rng.integers(0, size[:, 1] - width)
            if index == 0 and counts is None:
                rng.note("erase {:.0f}×{:.0f}", height, width)
            elif index == 0:
                rng.note("erase {:.0f}×{:.0f} (box 1 of {})", height, width, counts)
            box: dict[str, Parameter] = {
                "left": left,
                "top": top,
                "right": left + width,
                "bottom": top + height,
            }
            if isinstance(self.value, tuple):
                box = box_parameters(np.column_stack([*box.values()])[:, None], self.value)
            else:
                box |= noise_keys(rng) if isinstance(self.value, str) else {"value": self.value}
            effects.append(
                Effect(operation, request.on if counts is None else request.mask & (index < counts), box)
            )
        return effects


@dataclass(frozen=True)
class Mask(Step):
    """Cover bands of a spectrogram.

    Args:
        axis: "time" covers columns, and "frequency" rows.
        width: A band's greatest width in pixels, or its range.
        count: The number of bands.
        value: What they are set to.
        p: The chance that a sample gets the step.

    Example:
        >>> ar.Pipeline([ar.Mask("time", 3)])(np.zeros((8, 8, 3), np.uint8)).shape
        torch.Size([3, 8, 8])
    """

    axis: str
    width: WholeRange
    count: int = 1
    value: float = 0.0
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        return {
            "axis": choice("axis", self.axis, ("time", "frequency")),
            "width": span("width", self.width, 0, limits.MAX_SIDE, check=integer),
            "count": integer("count", self.count, 0, 100),
            "value": number("value", self.value, -1e12, 1e12),
        }

    @property
    def traits(self) -> Traits:
        return Traits(actions=(noise.erase,) * self.count)

    def act(self, request: DrawRequest) -> list[Action]:
        rng, (rows, columns) = request.rng, request.size.T
        length = columns if self.axis == "time" else rows
        effects: list[Action] = []
        for _ in range(self.count):
            width = np.minimum(
                rng.integers(*(self.width if isinstance(self.width, tuple) else (0, self.width))), length
            )
            start = rng.integers(0, length - width)
            rng.note(self.axis + " mask {}+{}", start, width)
            box = (
                (start, 0, start + width, rows) if self.axis == "time" else (0, start, columns, start + width)
            )
            parameters = dict(zip(noise.erase.parameters, (*box, self.value), strict=True))
            effects.append(Effect(noise.erase, request.on, parameters))
        return effects
