"""Steps that change color and tone. All but Normalize work on values in 0..1, and clamp to that range."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from augreg import _old_pickles
from augreg.core.checks import choice, flag, integer, is_number, number
from augreg.core.rng import Stream
from augreg.ops import color, filters, histograms
from augreg.ops.operation import Operation
from augreg.ops.stages import Effect, Parameter, Sizes
from augreg.steps.arguments import Range, WholeRange, around, ends, several, span
from augreg.steps.base import Action, DrawRequest, OperationStep, Step, Traits

_JITTER = (color.brightness, color.contrast, color.saturation, color.hue, filters.sharpness)


@dataclass(frozen=True)
class ColorJitter(Step):
    """Pillow's `ImageEnhance` factors, and a shift of the hue, in the order of the arguments.

    One number x gives factors in 1−x..1+x, or a hue in −x..x. A pair gives the range itself.

    Args:
        brightness: The factor on all values.
        contrast: The factor on the distance from the image's mean luma.
        saturation: The factor on the distance from each pixel's luma.
        hue: The shift, as a fraction of the color wheel, up to ±0.5.
        sharpness: The factor on the distance from a slightly smoothed image.
        p: The chance that a sample gets the step.
        shuffle: Draw the order for each sample, as torchvision and albumentations do.
        darken: How many 8-bit levels to subtract from the result, except at white. Other libraries lose half a
            level whenever they truncate to 8 bits, and `convert` matches that with this argument.

    Examples:
        >>> ar.Pipeline([ar.ColorJitter(brightness=(2, 2))])(np.full((1, 1, 1), 0.25, np.float32)).item()
        0.5
    """

    brightness: Range = 0.0
    contrast: Range = 0.0
    saturation: Range = 0.0
    hue: Range = 0.0
    sharpness: Range = 0.0
    p: float = 1.0
    _: KW_ONLY
    shuffle: bool = False
    darken: float = 0.0

    def checked(self) -> dict[str, Any]:
        return {
            op.name: span(op.name, getattr(self, op.name), *((-0.5, 0.5) if op is color.hue else (0, 100)))
            for op in _JITTER
        } | {"shuffle": flag("shuffle", self.shuffle), "darken": number("darken", self.darken, 0, 255)}

    @property
    def _operations(self) -> list[Operation]:
        return [op for op in _JITTER if getattr(self, op.name) != 0]

    @property
    def traits(self) -> Traits:
        # Going through the list again and again reaches every order, if each sample gets each operation in one round.
        used = self._operations
        actions = used * (len(used) - 1) + used[:1] if self.shuffle else used
        return Traits(actions=(*actions, *[color.darken] * bool(self.darken)), unit_range=True)

    def act(self, request: DrawRequest) -> list[Action]:
        effects: list[Effect] = []
        for op, draw in zip(_JITTER, request.rng.block(len(_JITTER)), strict=True):
            if (value := getattr(self, op.name)) != 0:
                low, high = around(value, 0 if op is color.hue else 1)
                low = low if op is color.hue else max(low, 0)
                amount = low + (high - low) * draw
                request.rng.note(op.name + " {:z.2f}", amount)
                effects.append(Effect(op, request.on, {op.parameters[0]: amount}))
        if self.shuffle and len(effects) > 1:
            effects = _in_random_order(effects, request)
        return [*effects, *darkening(self.darken, request)]


def _in_random_order(effects: list[Effect], request: DrawRequest) -> list[Effect]:
    count = len(effects)
    order = request.rng.block(count).argsort(0)
    rounds = np.zeros_like(order)  # a new round starts wherever a sample's order goes back in the list
    np.put_along_axis(rounds, order[1:], (order[1:] < order[:-1]).cumsum(0), 0)
    on = (rounds == np.arange(count)[:, None, None]) & request.mask
    return [effects[at % count]._replace(on=on[divmod(at, count)]) for at in range(count * (count - 1) + 1)]


def darkening(levels: float, request: DrawRequest) -> list[Effect]:
    return [Effect(color.darken, request.on, {"amount": levels / 255})] if levels else []


@dataclass(frozen=True)
class Grayscale(OperationStep):
    """Replace each channel by the luma. The image keeps its channels.

    Args:
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.Grayscale()])(np.array([[[1, 0, 0]]], np.float32)).flatten()
        tensor([0.2990, 0.2990, 0.2990])
    """

    p: float = 1.0
    operation = color.saturation

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        rng.note("gray")
        return {"factor": 0}


@dataclass(frozen=True)
class Solarize(OperationStep):
    """Invert the values at or above a threshold.

    Args:
        threshold: In 0..1, or a range.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.Solarize(0.5)])(np.array([[0.25, 0.75]], np.float32)).flatten()
        tensor([0.2500, 0.2500])
    """

    threshold: Range = 0.5
    p: float = 1.0
    operation = color.solarize

    def checked(self) -> dict[str, Any]:
        return {"threshold": span("threshold", self.threshold, 0, 1)}

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        threshold = rng.uniform(*ends(self.threshold))
        rng.note("solarize {:.2f}", threshold)
        return {"threshold": threshold}


@dataclass(frozen=True)
class Invert(OperationStep):
    """Replace each value by 1 − value, as in a negative.

    Args:
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.Invert()])(np.array([[0.25, 0.75]], np.float32)).flatten()
        tensor([0.7500, 0.2500])
    """

    p: float = 1.0
    operation = color.solarize

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        rng.note("invert")
        return {"threshold": 0}


@dataclass(frozen=True)
class Gamma(OperationStep):
    """Raise each value to a power, so black and white stay. An exponent above 1 darkens.

    Args:
        gamma: 0.2 draws exponents from 0.8..1.2, and a pair gives the exponents themselves.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.Gamma((2, 2))])(np.array([[0.25, 0.75]], np.float32)).flatten()
        tensor([0.0625, 0.5625])
    """

    gamma: Range = 0.2
    p: float = 1.0
    operation = color.gamma

    def checked(self) -> dict[str, Any]:
        return {"gamma": span("gamma", self.gamma, 0.01, 100, most=0.99)}

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        exponent = rng.uniform(*around(self.gamma, 1))
        rng.note("gamma {:.2f}", exponent)
        return {"exponent": exponent}


@dataclass(frozen=True)
class Posterize(OperationStep):
    """Keep the highest bits of each 8-bit value.

    Args:
        bits: How many, or a range.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.Posterize(1)])(np.array([[0.25, 0.75]], np.float32)).flatten()
        tensor([0.0000, 0.5020])
    """

    bits: WholeRange = 4
    p: float = 1.0
    operation = color.posterize

    def checked(self) -> dict[str, Any]:
        return {"bits": span("bits", self.bits, 1, 8, check=integer)}

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        bits = rng.integers(*ends(self.bits))
        rng.note("{} bits", bits)
        return {"spacing": 256 >> bits}


@dataclass(frozen=True)
class AutoContrast(OperationStep):
    """Stretch each channel to span 0..1.

    Args:
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.AutoContrast()])(np.array([[0.25, 0.75]], np.float32)).flatten()
        tensor([0., 1.])
    """

    p: float = 1.0
    operation = color.autocontrast

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        rng.note("autocontrast")
        return {}


@dataclass(frozen=True)
class Equalize(Step):
    """Flatten each channel's histogram of 256 levels.

    Args:
        p: The chance that a sample gets the step.
        method: `"pillow"` or `"opencv"` for that library's rule. `"luma"` is OpenCV's rule on the luma alone, which
            keeps the colors. `"without_white"` is OpenCV's rule with pure white left out of the histogram.

    Examples:
        >>> ar.Pipeline([ar.Equalize(method="opencv")])(np.array([[90, 100]], np.uint8))
        tensor([[[0., 1.]]])
    """

    p: float = 1.0
    _: KW_ONLY
    method: str = "pillow"

    def checked(self) -> dict[str, Any]:
        return {"method": choice("method", self.method, ("pillow", "opencv", "luma", "without_white"))}

    @property
    def traits(self) -> Traits:
        return Traits(
            actions=(color.equalize if self.method == "pillow" else histograms.equalize_from_darkest,)
        )

    def act(self, request: DrawRequest) -> list[Action]:
        request.rng.note("equalize")
        rule = {"of_luma": self.method == "luma", "bins": 255 if self.method == "without_white" else 256}
        return [Effect(self.traits.operations[0], request.on, {} if self.method == "pillow" else rule)]


@dataclass(frozen=True)
class Normalize(OperationStep):
    """(value − mean) / std, where integer images have been scaled to 0..1. It stays in evaluation.

    Args:
        mean: One number for all channels, or one for each.
        std: Likewise.
        max_value: If given, values are divided by this and not by their type's maximum, floats too. It is
            albumentations' `max_pixel_value`.

    Examples:
        >>> ar.Pipeline([ar.Normalize(0.5, 0.25)])(np.full((2, 2), 255, np.uint8)).max().item()
        2.0
    """

    mean: float | tuple[float, ...]
    std: float | tuple[float, ...]
    max_value: float | None = field(default=None, kw_only=True)

    @property
    def operation(self) -> Operation:  # type: ignore[override]
        return color.normalize if self.max_value is None else color.normalize_stored

    def checked(self) -> dict[str, Any]:
        checked = {
            name: (number if is_number(value) else several)(name, value, low, 1e12)
            for name, value, low in (("mean", self.mean, -1e12), ("std", self.std, 1e-12))
        }
        lengths = [len(value) if isinstance(value, tuple) else 1 for value in checked.values()]
        if 0 in lengths or len({1, *lengths}) > 2:
            raise ValueError(
                f"mean has {lengths[0]} values and std has {lengths[1]}; give one, or one per channel"
            )
        if self.max_value is not None:
            checked["max_value"] = number("max_value", self.max_value, 1e-12, 1e12)
        return checked

    def per_channel(self) -> list[tuple[float, float]]:
        """(mean, std) for each channel, or once for all."""
        means, stds = (value if isinstance(value, tuple) else (value,) for value in (self.mean, self.std))
        return [(means[c % len(means)], stds[c % len(stds)]) for c in range(max(len(means), len(stds)))]

    @property
    def traits(self) -> Traits:
        pairs = self.per_channel()
        only_scales = self.max_value in (255, 65535) and set(pairs) == {(0, 1)}
        looks_unscaled = self.max_value is None and any(mean > 2 or std >= 16 for mean, std in pairs)
        return Traits(
            actions=(self.operation,),
            unconditional=True,
            normalizes=not only_scales,
            looks_unscaled=looks_unscaled,
            channels=len(pairs) if len(pairs) > 1 else None,
        )

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        terms = np.array(
            [(1 / (std * (self.max_value or 1)), -mean / std) for mean, std in self.per_channel()]
        )
        return {"scale": terms[None, :, 0], "offset": terms[None, :, 1]}

    def for_eval(self) -> Step:
        return self


__getattr__ = _old_pickles.module_getattr(__name__)
