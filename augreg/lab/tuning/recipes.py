"""A pipeline as a few numbers, which a search can vary and an audit can limit."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from augreg import steps
from augreg.lab.training.defaults import Appearance, with_crop
from augreg.lab.training.run_config import RunConfig
from augreg.steps.base import Step

_MAGNITUDES = ("shift", "rotate", "scale", "shear", "elastic", "light", "saturation", "hue", "erase", "noise")
_ELASTIC_SIGMA = 1 / 7  # of the image's side


@dataclass(frozen=True)
class Recipe:
    """Everything is off by default. A `border` or `interpolation` of None keeps the config's."""

    crop: float = 1  # the least fraction of the area
    shift: float = 0  # fraction of each side
    rotate: float = 0  # degrees
    scale: float = 0
    shear: float = 0  # degrees
    elastic: float = 0  # the displacement's deviation, as a fraction of the side
    warped: float = 1  # the fraction of the images that are rotated, scaled, sheared and bent
    hflip: bool = False
    vflip: bool = False
    rot90: bool = False
    light: float = 0  # brightness and contrast
    saturation: float = 0
    hue: float = 0
    grayscale: float = 0  # chance
    invert: float = 0  # chance
    trivial_augment: float = 0  # chance
    erase: float = 0  # the largest fraction of the area
    noise: float = 0  # the largest deviation
    mixing: str | None = None
    smoothing: float = 0
    border: str | None = None
    interpolation: str | None = None

    def scaled(self, factor: float) -> Recipe:
        """The same steps, each that many times as strong."""
        magnitudes = {name: _rounded(factor * getattr(self, name)) for name in _MAGNITUDES}
        return replace(self, crop=_rounded(self.crop**factor), **magnitudes)  # type: ignore[arg-type]

    def held_to(self, limits: Mapping[str, float]) -> Recipe:
        """`limits` are an audit's, for the steps that it found to harm."""

        def most(value: float, *names: str) -> float:
            return min([value, *(limits[name] for name in names if name in limits)])

        kept = math.sqrt(limits.get("crop", 1e-6))  # of each side. Zooming in and shifting crop too
        return replace(
            self,
            crop=max(self.crop, limits.get("crop", 0)),
            shift=min(self.shift, _rounded(1 - kept)),
            scale=min(self.scale, _rounded(1 / kept - 1)),
            light=most(self.light, "brightness", "contrast"),
            trivial_augment=0 if limits else self.trivial_augment,
            **{  # type: ignore[arg-type]
                name: most(getattr(self, name), name)
                for name in ("saturation", "hue", "grayscale", "invert", "erase", "noise")
            },
        )

    def applied_to(self, plain: RunConfig, look: Appearance) -> RunConfig:
        run = with_crop(plain, look, self.crop) if self.crop < 1 else plain
        geometry = self._geometry(look)
        run = run.with_steps([*geometry, *self._pixels(look), *self._labels()])
        if self.border and geometry:
            fill = plain.pipeline.fill if look.ground is None else look.ground
            run = run.with_pipeline(border=self.border, fill=fill)
        if self.interpolation and geometry:
            run = run.with_pipeline(interpolation=self.interpolation)
        return run

    def _geometry(self, look: Appearance) -> list[Step]:
        side = math.sqrt(look.height * look.width)
        warps: list[Step] = []
        if self.rotate:
            warps.append(steps.Rotate(self.rotate))
        if self.scale:
            warps.append(steps.Scale(self.scale))
        if self.shear:
            warps.append(steps.Shear(self.shear))
        if self.elastic:
            sigma = _rounded(max(1, _ELASTIC_SIGMA * side))
            warps.append(
                steps.Elastic(_rounded(self.elastic * side * math.sqrt(12 * math.pi) * sigma), sigma)
            )
        chosen: list[Step] = []
        if self.hflip:
            chosen.append(steps.Flip())
        if self.vflip:
            chosen.append(steps.Flip("vertical"))
        if self.rot90:
            chosen.append(steps.Rotate90())
        chosen += [steps.Group(tuple(warps), p=self.warped)] if warps and self.warped < 1 else warps
        across, down = round(self.shift * look.width), round(self.shift * look.height)
        if across or down:
            chosen.append(steps.Shift(x=across, y=down))
        return chosen

    def _pixels(self, look: Appearance) -> list[Step]:
        chosen: list[Step] = []
        if self.trivial_augment:
            chosen.append(steps.TrivialAugment(self.trivial_augment))
        if self.light or self.saturation or self.hue:
            chosen.append(steps.ColorJitter(self.light, self.light, self.saturation, self.hue))
        if self.grayscale:
            chosen.append(steps.Grayscale(p=self.grayscale))
        if self.invert:
            chosen.append(steps.Invert(p=self.invert))
        if self.erase:
            value = _rounded(look.mean) if look.ground is None else look.ground
            chosen.append(steps.Erase((min(0.02, self.erase), self.erase), value=value, p=0.5))
        if self.noise:
            chosen.append(steps.GaussianNoise((0, self.noise)))
        return chosen

    def _labels(self) -> list[Step]:
        chosen: list[Step] = []
        if self.mixing:
            chosen.append(steps.MixUp(0.4, p=0.5) if self.mixing == "MixUp" else steps.CutMix(1.0, p=0.5))
        if self.smoothing:
            chosen.append(steps.LabelSmoothing(self.smoothing))
        return chosen


def trivial_augment(plain: RunConfig, look: Appearance) -> RunConfig:
    """The baseline. Images that color steps can't take get its geometric operations alone."""
    if takes_color_steps(look):
        return plain.with_steps([steps.TrivialAugment()])
    (operations,) = steps.TrivialAugment().expand()
    moves = [step for step in operations.steps if isinstance(step, steps.GeometricStep)]
    return plain.with_steps([steps.OneOf(tuple(moves), p=_rounded(len(moves) / len(operations.steps)))])


def takes_color_steps(look: Appearance) -> bool:
    return look.unit_range and look.channels in (1, 3)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
