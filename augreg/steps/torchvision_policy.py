"""The operations of torchvision's policies, whose strengths come in steps, and AutoAugment's learned tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from augreg.core.rng import Floats, Ints
from augreg.ops import color, filters
from augreg.ops.stages import Effect
from augreg.steps.base import Action, DrawRequest, Move, Step, Traits, affine
from augreg.steps.choices import Part
from augreg.steps.color import AutoContrast, Equalize, Invert

MOVES = ("shear_x", "shear_y", "shift_x", "shift_y", "rotate")
FACTORS = {
    "brightness": color.brightness,
    "color": color.saturation,
    "contrast": color.contrast,
    "sharpness": filters.sharpness,
}
TONES = ("posterize", "solarize", "autocontrast", "equalize")
_EFFECTS = FACTORS | {"posterize": color.posterize, "solarize": color.solarize}
_PLAIN: dict[str, Step] = {"autocontrast": AutoContrast(), "equalize": Equalize(), "invert": Invert()}

# From Cubuk et al., "AutoAugment" (2019). Each pair of operations has their chances and their strengths out of 9.
_TABLES = {
    "imagenet": """
        posterize .4 8 rotate .6 9, solarize .6 5 autocontrast .6 0, equalize .8 0 equalize .6 0,
        posterize .6 7 posterize .6 6, equalize .4 0 solarize .2 4, equalize .4 0 rotate .8 8,
        solarize .6 3 equalize .6 0, posterize .8 5 equalize 1 0, rotate .2 3 solarize .6 8,
        equalize .6 0 posterize .4 6, rotate .8 8 color .4 0, rotate .4 9 equalize .6 0, equalize 0 0 equalize .8 0,
        invert .6 0 equalize 1 0, color .6 4 contrast 1 8, rotate .8 8 color 1 2, color .8 8 solarize .8 7,
        sharpness .4 7 invert .6 0, shear_x .6 5 equalize 1 0, color .4 0 equalize .6 0, equalize .4 0 solarize .2 4,
        solarize .6 5 autocontrast .6 0, invert .6 0 equalize 1 0, color .6 4 contrast 1 8,
        equalize .8 0 equalize .6 0""",
    "cifar10": """
        invert .1 0 contrast .2 6, rotate .7 2 shift_x .3 9, sharpness .8 1 sharpness .9 3, shear_y .5 8 shift_y .7 9,
        autocontrast .5 0 equalize .9 0, shear_y .2 7 posterize .3 7, color .4 3 brightness .6 7,
        sharpness .3 9 brightness .7 9, equalize .6 0 equalize .5 0, contrast .6 7 sharpness .6 5,
        color .7 7 shift_x .5 8, equalize .3 0 autocontrast .4 0, shift_y .4 3 sharpness .2 6,
        brightness .9 6 color .2 8, solarize .5 2 invert 0 0, equalize .2 0 autocontrast .6 0,
        equalize .2 0 equalize .6 0, color .9 9 equalize .6 0, autocontrast .8 0 solarize .2 8,
        brightness .1 3 color .7 0, solarize .4 5 autocontrast .9 0, shift_y .9 9 shift_y .7 9,
        autocontrast .9 0 solarize .8 3, equalize .8 0 invert .1 0, shift_y .7 9 autocontrast .9 0""",
    "svhn": """
        shear_x .9 4 invert .2 0, shear_y .9 8 invert .7 0, equalize .6 0 solarize .6 6, invert .9 0 equalize .6 0,
        equalize .6 0 rotate .9 3, shear_x .9 4 autocontrast .8 0, shear_y .9 8 invert .4 0, shear_y .9 5 solarize .2 6,
        invert .9 0 autocontrast .8 0, equalize .6 0 rotate .9 3, shear_x .9 4 solarize .3 3, shear_y .8 8 invert .7 0,
        equalize .9 0 shift_y .6 6, invert .9 0 equalize .6 0, contrast .3 3 rotate .8 4, invert .8 0 shift_y 0 2,
        shear_y .7 6 solarize .4 8, invert .6 0 rotate .8 4, shear_y .3 7 shift_x .9 3, shear_x .1 6 invert .6 0,
        solarize .7 2 shift_y .6 7, shear_y .8 4 invert .8 0, shear_x .7 9 shift_y .8 3, shear_y .8 5 autocontrast .7 0,
        shear_x .7 2 invert .1 0""",
}
POLICIES = tuple(_TABLES)


class Ranges(NamedTuple):
    """What each operation does at its full strength."""

    slope: float = 0.3
    shift: float = 150 / 331  # a fraction of the side, or above 1 pixels
    degrees: float = 30
    factor: float = 0.9
    bits: tuple[int, int] = (8, 4)  # at no strength, and at the full one


def operation(name: str, levels: Sequence[float], ranges: Ranges, judged: bool = True) -> Step:
    """The operation at one of `levels`, which are fractions of its full strength."""
    return _PLAIN.get(name) or Graded(name, np.array(levels), ranges, judged)


class Graded(Step):
    def __init__(self, name: str, levels: Floats, ranges: Ranges, judged: bool) -> None:
        self.name, self.levels, self.ranges, self.judged = name, levels, ranges, judged

    @property
    def traits(self) -> Traits:
        if self.name not in MOVES:
            return Traits(actions=(_EFFECTS[self.name],))
        turns = self.judged and not self.name.startswith("shift")
        return Traits(actions=(Move,), changes_orientation=turns, pads_with_fill=True)

    def act(self, request: DrawRequest) -> list[Action]:
        rng, name, ranges = request.rng, self.name, self.ranges
        level, sign = self.levels[rng.integers(0, len(self.levels) - 1)], 2 * rng.integers(0, 1) - 1
        if name in MOVES:
            return [self._move(request, level * sign)]
        if name == "posterize":
            bits = np.rint(ranges.bits[0] + level * (ranges.bits[1] - ranges.bits[0]))
            rng.note("{:.0f} bits", bits)
            value = 2 ** (8 - bits)
        elif name == "solarize":
            rng.note("solarize {:.2f}", 1 - level)
            value = (np.ceil(255 * (1 - level) - 1e-4) - 0.5) / 255  # between two 8-bit values
        else:
            rng.note(name + " {:.2f}", value := 1 + ranges.factor * level * sign)
        return [Effect(_EFFECTS[name], None, {_EFFECTS[name].parameters[0]: value})]

    def _move(self, request: DrawRequest, level: Floats) -> Move:
        rng, ranges, count = request.rng, self.ranges, len(level)
        across = self.name.endswith("x")
        if self.name == "rotate":
            rng.note("rotate {:+z.0f}°", degrees := ranges.degrees * level)
            cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
            matrices = affine(count, cos, sin, -sin, cos)
        elif self.name.startswith("shear"):
            slope, (height, width) = ranges.slope * level, request.size.T / 2  # about the top left corner
            rng.note("shear {:+z.0f}°", np.degrees(np.arctan(slope)))
            matrices = (
                affine(count, xy=slope, x=slope * height)
                if across
                else affine(count, yx=slope, y=slope * width)
            )
        else:
            side = 1 if ranges.shift > 1 else request.size[:, int(across)]
            pixels = np.trunc(ranges.shift * level * side * (1 + 1e-9))
            x, y = (pixels, 0) if across else (0, pixels)
            rng.note("shift {:+z.0f},{:+z.0f}", x, y)
            matrices = affine(count, x=x, y=y)
        return Move(matrices, request.size)


class LearnedLayer(Part):
    """The first or the second operation of the pair that a sample has drawn from one of AutoAugment's tables."""

    def __init__(self, policy: str, index: int) -> None:
        rows = [pair.split()[3 * index :][:3] for pair in _TABLES[policy].split(",")]
        self.index, self.chances = index, np.array([float(chance) for _, chance, _ in rows])
        self.operations = list(dict.fromkeys((name, int(strength)) for name, _, strength in rows))
        self.branches = np.array([self.operations.index((name, int(strength))) for name, _, strength in rows])

    @property
    def traits(self) -> Traits:
        steps = (operation(name, [strength / 9], Ranges()) for name, strength in self.operations)
        return Traits(branches=tuple((step,) for step in steps), picks=True)

    def pick_branches(self, request: DrawRequest) -> Ints:
        pair = request.rng.integers(0, len(self.chances) - 1)
        return np.where(request.rng.block(2)[self.index] < self.chances[pair], self.branches[pair], -1)
