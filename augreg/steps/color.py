"""Steps that change color and tone. All but Normalize and Blur work on values in 0..1, and clamp to that."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from augreg.core.checks import integer, is_number, number
from augreg.ops import plan
from augreg.steps.arguments import Range, WholeRange, around, ends, several, span
from augreg.steps.base import Action, Effect, Request, Step

_JITTER = {
    "brightness": plan.BRIGHTNESS,
    "contrast": plan.CONTRAST,
    "saturation": plan.SATURATION,
    "hue": plan.HUE,
    "sharpness": plan.SHARPNESS,
}


@dataclass(frozen=True)
class ColorJitter(Step):
    """Pillow's `ImageEnhance` factors, and a turn of the hue, in the order of the arguments.

    One number x gives factors in 1−x..1+x, or a hue in −x..x. A pair gives the range itself.
    """

    brightness: Range = 0.0
    contrast: Range = 0.0
    saturation: Range = 0.0
    hue: Range = 0.0
    sharpness: Range = 0.0
    p: float = 1.0
    unit_range = True

    def checked(self) -> dict[str, Any]:
        return {
            name: span(name, getattr(self, name), *((-0.5, 0.5) if name == "hue" else (0, 100)))
            for name in _JITTER
        }

    def act(self, request: Request) -> list[Action]:
        effects: list[Action] = []
        for (name, operation), draw in zip(_JITTER.items(), request.rng.block(len(_JITTER)), strict=True):
            if (value := getattr(self, name)) != 0:
                low, high = around(value, 0 if name == "hue" else 1)
                low = low if name == "hue" else max(low, 0)
                amount = low + (high - low) * draw
                request.rng.note(name + " {:z.2f}", amount)
                effects.append(Effect(operation, request.on, (amount,)))
        return effects


@dataclass(frozen=True)
class Grayscale(Step):
    """Replace each channel by the luma. The image keeps its channels."""

    p: float = 1.0
    unit_range = True

    def act(self, request: Request) -> list[Action]:
        request.rng.note("gray")
        return [Effect(plan.SATURATION, request.on, (0,))]


@dataclass(frozen=True)
class Solarize(Step):
    """Invert the values at or above `threshold`, which is the value or a range, in 0..1."""

    threshold: Range = 0.5
    p: float = 1.0
    unit_range = True

    def checked(self) -> dict[str, Any]:
        return {"threshold": span("threshold", self.threshold, 0, 1)}

    def act(self, request: Request) -> list[Action]:
        threshold = request.rng.uniform(*ends(self.threshold))
        request.rng.note("solarize {:.2f}", threshold)
        return [Effect(plan.SOLARIZE, request.on, (threshold,))]


@dataclass(frozen=True)
class Posterize(Step):
    """Keep the highest `bits` of each 8-bit value. `bits` is the value or a range."""

    bits: WholeRange = 4
    p: float = 1.0
    unit_range = True

    def checked(self) -> dict[str, Any]:
        return {"bits": span("bits", self.bits, 1, 8, check=integer)}

    def act(self, request: Request) -> list[Action]:
        bits = request.rng.integers(*ends(self.bits))
        request.rng.note("{} bits", bits)
        return [Effect(plan.POSTERIZE, request.on, (256 >> bits,))]


@dataclass(frozen=True)
class AutoContrast(Step):
    """Stretch each channel to span 0..1."""

    p: float = 1.0
    unit_range = True

    def act(self, request: Request) -> list[Action]:
        request.rng.note("autocontrast")
        return [Effect(plan.AUTOCONTRAST, request.on, ())]


@dataclass(frozen=True)
class Equalize(Step):
    """Flatten each channel's histogram of 256 levels."""

    p: float = 1.0
    unit_range = True

    def act(self, request: Request) -> list[Action]:
        request.rng.note("equalize")
        return [Effect(plan.EQUALIZE, request.on, ())]


@dataclass(frozen=True)
class Blur(Step):
    """A Gaussian blur. `sigma` is the value or a range, in pixels."""

    sigma: Range = (0.1, 2.0)
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        return {"sigma": span("sigma", self.sigma, 0, 100)}

    def act(self, request: Request) -> list[Action]:
        sigma = request.rng.uniform(*ends(self.sigma))
        request.rng.note("blur {:.1f}", sigma)
        return [Effect(plan.BLUR, request.on, (sigma,))]


@dataclass(frozen=True)
class Normalize(Step):
    """(value − mean) / std, with one number for all channels or one for each."""

    mean: float | tuple[float, ...]
    std: float | tuple[float, ...]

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
        return checked

    def per_channel(self) -> list[tuple[float, float]]:
        """(mean, std) for each channel, or once for all."""
        means, stds = (value if isinstance(value, tuple) else (value,) for value in (self.mean, self.std))
        return [(means[c % len(means)], stds[c % len(stds)]) for c in range(max(len(means), len(stds)))]

    def act(self, request: Request) -> list[Action]:
        pairs = self.per_channel()
        terms = [term for mean, std in pairs for term in (1 / std, -mean / std)]
        return [Effect(plan.NORMALIZE, None, (len(pairs), *terms))]

    def for_eval(self) -> Step:
        return self
