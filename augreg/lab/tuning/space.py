"""What a search varies, and where it starts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from augreg.lab.training.defaults import Appearance
from augreg.lab.tuning.allowed import Allowed
from augreg.lab.tuning.recipes import Recipe, takes_color_steps

Point = tuple[int, ...]  # a level for each factor

# Of the images that the audit's probe recognizes upright, the fraction that it must still recognize in a pose.
_WORTH_TRYING, _LIKELY_GOOD = 0.65, {"hflip": 0.85, "vflip": 0.95, "rot90": 0.95}
_USUAL_SPREAD, _WIDE_SPREAD = 0.02, 0.05


@dataclass(frozen=True)
class Factor:
    """One choice. Each of `levels` sets some fields of a recipe, and `label` is a template that describes one.

    `start` is the likeliest level before any trial, and `spread` is how much one level may be expected to change
    the loss, as a fraction. If `ordered`, the levels go from weak to strong.
    """

    name: str
    label: str
    levels: tuple[Recipe, ...]
    start: int
    spread: float = _USUAL_SPREAD
    ordered: bool = True

    def describe(self, level: int) -> str:
        recipe = self.levels[level]
        if recipe == Recipe() and "warped" not in self.label:
            return "off"
        return self.label.format(**asdict(recipe)) or ", ".join(
            name if value is True else f"{name} {value}" for name, value in _changes(recipe).items()
        )

    def held_to(self, allowed: Allowed) -> Factor:
        held = [level.held_to(allowed.limits) for level in self.levels]
        levels = tuple(dict.fromkeys(held))
        return replace(self, levels=levels, start=levels.index(held[self.start]))


def recipe_at(factors: Sequence[Factor], point: Point) -> Recipe:
    recipe = Recipe()
    for factor, level in zip(factors, point, strict=True):
        recipe = replace(recipe, **_changes(factor.levels[level]))  # type: ignore[arg-type]
    return recipe


def for_small_images(look: Appearance, allowed: Allowed, resized: bool, few_epochs: bool) -> list[Factor]:
    """Drawings, such as letters, start with more geometry, and natural images with more color."""
    drawn = look.ground is not None and look.channels == 1
    # The far ends of a long, thin image would leave the frame.
    squareness = min(look.height, look.width) / max(look.height, look.width)
    angles = [round(degrees * squareness**0.5) for degrees in (0, 7, 14, 25)]
    factors = [
        _factor("shift", "±{shift:.0%}", (0, 0.04, 0.08, 0.14), 1 if drawn else 2, spread=0.03),
        _factor("rotate", "±{rotate:g}°", angles, 1),
        _factor("scale", "±{scale:.0%}", (0, 0.08, 0.16, 0.28), 2),
        _factor("shear", "±{shear:g}°", (0, 8, 16), int(drawn)),
        _factor("elastic", "{elastic:.1%} of the side", (0, 0.025, 0.05), int(drawn)),
        _factor("warped", "{warped:.0%} of the images", (0.5, 0.8, 1), 1),
        _factor("erase", "up to {erase:.0%}", (0, 0.15, 0.35), 1),
        _factor("noise", "up to {noise:g}", (0, look.noise(0.25), look.noise(0.7)), 0),
        *_color(look, start=0 if drawn else 1),
    ]
    if takes_color_steps(look) and not drawn:
        factors.append(_factor("invert", "half of the images", (0, 0.5), 0, spread=_WIDE_SPREAD))
    if few_epochs:
        factors = [replace(factor, start=max(0, factor.start - 1)) for factor in factors]
    if not resized:  # or it would change the preprocessing too
        factors.append(_factor("interpolation", "{interpolation}", ("bilinear", "bicubic"), 1, spread=0.01))
    return _held([*_poses(look, allowed), *factors, *_shared(look)], allowed)


def for_photos(look: Appearance, allowed: Allowed) -> list[Factor]:
    factors = [
        _factor("crop", "at least {crop:.0%}", (1, 0.7, 0.35, 0.15), 1, spread=0.03),
        _factor("rotate", "±{rotate:g}°", (0, 10, 25), 0),
        _factor("erase", "up to {erase:.0%}", (0, 0.15, 0.35), 0),
        *_color(look, start=1),
    ]
    if takes_color_steps(look):
        factors.append(_factor("trivial_augment", "{trivial_augment:.0%} of the images", (0, 0.5, 1), 1))
    return _held([*_poses(look, allowed), *factors, *_shared(look)], allowed)


def for_a_head(look: Appearance, allowed: Allowed, pipelines: int) -> list[Factor]:
    """Each pipeline needs features of its own, so only that many are tried, the likeliest first."""
    poses = _poses(look, allowed)
    likely = recipe_at(poses, tuple(pose.start for pose in poses))
    every = recipe_at(poses, (1,) * len(poses))
    recipes = [
        replace(likely, crop=0.6),
        likely,
        replace(likely, crop=0.3),
        replace(likely, crop=0.6, light=0.3, saturation=0.3, hue=0.05, grayscale=0.2),
        replace(every if every != likely else Recipe(), crop=0.6),
        replace(likely, crop=0.85),
    ]
    levels = (Recipe(), *recipes[:pipelines])
    pipeline = Factor("pipeline", "", levels, min(1, pipelines), _WIDE_SPREAD, ordered=False)
    return _held([pipeline, _factor("smoothing", "{smoothing:g}", (0, 0.03, 0.1), 0)], allowed)


def _poses(look: Appearance, allowed: Allowed) -> list[Factor]:
    """Where the audit could not say, only photos start with a flip, and the trials decide."""
    factors = []
    for pose in ("hflip", "vflip", "rot90")[: 2 + (look.height == look.width)]:
        kept = allowed.recognized.get(pose)
        is_photo_flip = pose == "hflip" and look.channels == 3
        likely = is_photo_flip if kept is None else kept >= _LIKELY_GOOD[pose]
        if kept is None or kept >= _WORTH_TRYING:
            factors.append(_factor(pose, "on", (False, True), int(likely), spread=_WIDE_SPREAD))
    return factors


def _color(look: Appearance, start: int) -> list[Factor]:
    if not takes_color_steps(look):
        return []
    light = _factor("light", "±{light:.0%}", (0, 0.25, 0.5), start)
    if look.channels == 1:
        return [light]
    colors = (Recipe(), Recipe(saturation=0.25, hue=0.02), Recipe(saturation=0.5, hue=0.08))
    return [
        light,
        Factor("color", "saturation ±{saturation:.0%}, hue ±{hue:g}", colors, start),
        _factor("grayscale", "{grayscale:.0%} of the images", (0, 0.2), 0),
    ]


def _shared(look: Appearance) -> list[Factor]:
    borders = ("reflect", "edge", "constant")
    return [
        _factor("border", "{border}", borders, 0 if look.ground is None else 2, ordered=False),
        _factor("mixing", "{mixing}", (None, "MixUp", "CutMix"), 0, ordered=False),
        _factor("smoothing", "{smoothing:g}", (0, 0.1, 0.25), 1),
    ]


def _factor(
    name: str,
    label: str,
    values: Sequence[float | str | None],
    start: int,
    spread: float = _USUAL_SPREAD,
    ordered: bool = True,
) -> Factor:
    """For the recipe's field of that name."""
    levels = tuple(Recipe(**{name: value}) for value in values)  # type: ignore[arg-type]
    return Factor(name, label, levels, start, spread, ordered)


def _held(factors: list[Factor], allowed: Allowed) -> list[Factor]:
    return [factor.held_to(allowed) for factor in factors]


def _changes(recipe: Recipe) -> dict[str, object]:
    return {name: value for name, value in asdict(recipe).items() if value != getattr(Recipe, name)}
