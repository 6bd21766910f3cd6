"""timm's RandAugment: its config strings, and what each of its operations does at a magnitude out of 10."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from augreg.core.checks import choice, integer, number, show
from augreg.core.rng import Floats, Ints, Stream, digest
from augreg.ops import color, filters
from augreg.ops.operation import Operation
from augreg.ops.stages import Effect, Parameter
from augreg.steps.base import Action, DrawRequest, Move, Step, Traits, affine
from augreg.steps.blur import gaussian_weights
from augreg.steps.color import AutoContrast, Equalize, Invert

_FULL = 10  # the magnitude at which an operation has its nominal strength
_EXAMPLE = "'rand-m9-mstd0.5-inc1'"

# The chance of each operation, up to a factor.
_SETS: dict[str, dict[str, float]] = {
    "": dict.fromkeys(
        """autocontrast equalize invert rotate posterize solarize solarize_add saturation contrast brightness
        sharpness shear_x shear_y shift_x shift_y""".split(),  # noqa: SIM905
        1,
    ),
    "3a": dict.fromkeys(["solarize", "desaturate", "blur"], 1),
    "3aw": {"solarize": 6, "desaturate": 6, "blur": 6, "rotate": 3, "shear_x": 2, "shear_y": 2}
    | dict.fromkeys(["posterize", "autocontrast", "saturation", "sharpness", "contrast", "brightness"], 1)
    | {"equalize": 1, "invert": 1},
    "weights": {"rotate": 3, "shear_x": 2, "shear_y": 2, "shift_x": 1, "shift_y": 1}
    | dict.fromkeys(["saturation", "sharpness", "autocontrast"], 0.25)
    | dict.fromkeys(
        ["solarize", "solarize_add", "contrast", "brightness", "equalize", "posterize", "invert"], 0.05
    ),
}
_WEIGHTED = ("3aw", "weights")


class Settings(NamedTuple):
    magnitude: int
    layers: int
    chance: float
    deviation: float  # infinite for a uniform magnitude
    greatest: int
    increasing: bool
    operations: str  # a key of _SETS

    def levels(self, rng: Stream) -> Floats:
        """Each sample's magnitude, as a fraction of the full one."""
        radial, angle = rng.block(2)
        if math.isinf(self.deviation):
            drawn = self.magnitude * radial
        else:
            drawn = self.magnitude + self.deviation * np.sqrt(-2 * np.log1p(-radial)) * np.cos(
                2 * np.pi * angle
            )
        return drawn.clip(0, self.greatest) / _FULL


def parse(config: Any) -> Settings:
    if not isinstance(config, str):
        raise TypeError(f"config must be a string such as {_EXAMPLE}, not {show(config)}")
    try:
        return _settings(*config.split("-"))
    except ValueError as error:
        raise ValueError(f"config {show(config)}: {error}") from None


def _settings(policy: str, *sections: str) -> Settings:
    if policy != "rand":
        raise ValueError(
            f"it starts with {show(policy)}, and only timm's 'rand' policy is supported, as in {_EXAMPLE}"
        )
    given: dict[str, Any] = {}
    for section in sections:
        found = re.fullmatch(r"(mstd|mmax|inc|m|n|p)(\d+\.?\d*(?:e\d+)?)|(t)(.*)", section, re.ASCII)
        if not found:
            raise ValueError(
                f"{show(section)} is not a key and its value. The keys are m, n, p, mstd, mmax, inc and t, "
                f"as in {_EXAMPLE}"
            )
        key = found[1] or found[3]
        if key in given:
            raise ValueError(f"{key} is given twice")
        given[key] = found[4] if key == "t" else int(found[2]) if found[2].isdigit() else float(found[2])
    operations = choice("t", given["t"], list(_SETS)[1:]) if "t" in given else ""
    deviation = number("mstd", given.get("mstd", 0), 0)
    return Settings(
        magnitude=integer("m", given.get("m", _FULL), 0, 100),
        layers=integer("n", given.get("n", 2), 0, len(_SETS[operations]) if operations in _WEIGHTED else 20),
        chance=number("p", given.get("p", 0.5), 0, 1),
        deviation=math.inf if deviation > 100 else deviation,
        greatest=integer("mmax", given.get("mmax", 0), 0, 100) or _FULL,
        increasing=bool(integer("inc", given.get("inc", 0), 0) or operations),
        operations=operations,
    )


class Layer(Step):
    """Picks one operation for each sample, and runs it with the policy's chance."""

    def __init__(self, settings: Settings, index: int) -> None:
        self.settings, self.index, self.p = settings, index, settings.chance

    @property
    def traits(self) -> Traits:
        steps = (_step(name, self.settings) for name in _SETS[self.settings.operations])
        return Traits(branches=tuple((step,) for step in steps), picks=True)

    def pick_branches(self, request: DrawRequest) -> Ints:
        weights = np.array(list(_SETS[self.settings.operations].values()))
        if self.settings.operations not in _WEIGHTED:
            return request.rng.integers(0, len(weights) - 1)
        # Without replacement: all layers hold the same race of exponential clocks, and each takes its own place.
        shared = Stream(request.select(request.samples.keys), digest(repr(self.settings)))
        return (-np.log1p(-shared.block(len(weights))) / weights[:, None]).argsort(0)[self.index]


def _step(name: str, settings: Settings) -> Step:
    if name in _PLAIN:
        return _PLAIN[name]
    return LevelEffect(name, settings) if name in _EFFECTS else LevelMove(name, settings)


def _signs(rng: Stream) -> Ints:
    return 2 * rng.integers(0, 1) - 1


class LevelMove(Step):
    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.settings = name, settings

    @property
    def traits(self) -> Traits:
        return Traits(
            actions=(Move,), changes_orientation=not self.name.startswith("shift"), pads_with_fill=True
        )

    def act(self, request: DrawRequest) -> list[Action]:
        rng, (height, width) = request.rng, request.size.T
        level, count = self.settings.levels(rng) * _signs(rng), len(rng)
        if self.name == "rotate":
            rng.note("rotate {:+z.0f}°", 30 * level)
            cos, sin = np.cos(np.radians(30 * level)), np.sin(np.radians(30 * level))
            matrices = affine(count, cos, sin, -sin, cos)
        elif self.name.startswith("shear"):
            rng.note("shear {:+z.0f}°", np.degrees(np.arctan(0.3 * level)))
            slope = -0.3 * level  # timm shears about the top left corner
            if self.name == "shear_x":
                matrices = affine(count, xy=slope, x=slope * height / 2)
            else:
                matrices = affine(count, yx=slope, y=slope * width / 2)
        else:
            x, y = (0.45 * level * width, 0) if self.name == "shift_x" else (0, 0.45 * level * height)
            rng.note("shift {:+z.0f},{:+z.0f}", x, y)
            matrices = affine(count, x=x, y=y)
        return [Move(matrices, request.size)]


class LevelEffect(Step):
    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.settings = name, settings

    @property
    def traits(self) -> Traits:
        return Traits(actions=(_EFFECTS[self.name][0],))

    def act(self, request: DrawRequest) -> list[Action]:
        operation, strength = _EFFECTS[self.name]
        shown, parameter = strength(request.rng, self.settings.levels(request.rng), self.settings.increasing)
        request.rng.note(_CAPTIONS.get(self.name, operation.name + " {:.2f}"), shown)
        return [Effect(operation, None, {operation.parameters[0]: parameter})]


# From a stream, the levels and `increasing`: the number for the caption, and the operation's parameter.
Strength = Callable[[Stream, Floats, bool], tuple[Floats, Parameter]]


def _factor(rng: Stream, level: Floats, increasing: bool) -> tuple[Floats, Parameter]:
    factor = np.maximum(1 + 0.9 * level * _signs(rng), 0.1) if increasing else 0.1 + 1.8 * level
    return factor, factor


def _posterize(rng: Stream, level: Floats, increasing: bool) -> tuple[Floats, Parameter]:
    bits = (4 - np.floor(4 * level) if increasing else np.floor(4 * level)).clip(0, 8)
    return bits, 2 ** (8 - bits)


def _solarize(rng: Stream, level: Floats, increasing: bool) -> tuple[Floats, Parameter]:
    first = np.minimum(np.floor(256 * level), 256)
    first = 256 - first if increasing else first  # the lowest 8-bit value that is inverted
    return first / 255, (first - 0.5) / 255


def _solarize_add(rng: Stream, level: Floats, increasing: bool) -> tuple[Floats, Parameter]:
    amount = np.minimum(np.floor(110 * level), 128) / 255
    return amount, amount


def _desaturate(rng: Stream, level: Floats, increasing: bool) -> tuple[Floats, Parameter]:
    factor = 0.5 - 0.5 * np.minimum(level, 1)
    return factor, factor


def _blur(rng: Stream, level: Floats, increasing: bool) -> tuple[Floats, Parameter]:
    sigma = 0.1 + 1.9 * np.minimum(level, 1)
    return sigma, gaussian_weights(sigma, 2)


_PLAIN: dict[str, Step] = {"autocontrast": AutoContrast(), "equalize": Equalize(), "invert": Invert()}
_EFFECTS: dict[str, tuple[Operation, Strength]] = {
    "brightness": (color.brightness, _factor),
    "contrast": (color.contrast, _factor),
    "saturation": (color.saturation, _factor),
    "sharpness": (filters.sharpness, _factor),
    "posterize": (color.posterize, _posterize),
    "solarize": (color.solarize, _solarize),
    "solarize_add": (color.solarize_add, _solarize_add),
    "desaturate": (color.saturation, _desaturate),
    "blur": (filters.separable_convolution, _blur),
}
_CAPTIONS = {"posterize": "{:.0f} bits", "solarize_add": "solarize-add {:.2f}", "blur": "blur {:.1f}"}
