"""Steps that add noise. They work in the units at their place in the pipeline."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from augreg import _old_pickles
from augreg.core.checks import flag
from augreg.core.rng import Stream
from augreg.ops import noise
from augreg.ops.operation import Operation
from augreg.ops.stages import Parameter, Sizes
from augreg.steps.arguments import Range, around, ends, span
from augreg.steps.base import OperationStep, Traits


def noise_keys(rng: Stream) -> dict[str, Parameter]:
    """Two keys for the per-pixel hash. With 24 bits each, they are exact as float32."""
    key_1, key_2 = np.floor(rng.block(2, 0, 2**24))
    return {"key_1": key_1, "key_2": key_2}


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

    Examples:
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

    Examples:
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

    Examples:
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

    Examples:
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

    Examples:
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

    Examples:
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

    Examples:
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


__getattr__ = _old_pickles.module_getattr(__name__)
