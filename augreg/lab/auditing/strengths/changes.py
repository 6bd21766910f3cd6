"""The changes that the audit tries, each at a ladder of strengths."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from augreg.guard import Guard
from augreg.steps import Blur, ColorJitter, Erase, GaussianNoise, Grayscale, Invert, OneOf, RandomResizedCrop
from augreg.steps.base import Step

_HUES = (0.02, 0.04, 0.07, 0.1, 0.14, 0.18, 0.23, 0.3, 0.4, 0.5)
_FACTORS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8)
_AREAS_KEPT = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
_AREAS_ERASED = (0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.33, 0.4, 0.5)
_SIGMAS = (0.3, 0.5, 0.7, 1, 1.5, 2, 3, 4)  # in the probe's pixels, up to a tenth of its side
_DEVIATIONS = (0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3)
_DRAWS = 3  # for each image, where a change lands at a random place


class Level(NamedTuple):
    strength: float
    step: Step
    caption: str


@dataclass(frozen=True)
class Change:
    """`ladders` go from mild to strong, one for each direction. The probe trains on `training`."""

    name: str
    training: Step
    ladders: list[list[Level]]
    draws: int = 1
    neutral: float = 0  # the strength that changes nothing
    least_harm: float = 0.25  # the rise in the fraction of a class that one other class takes
    guard: Guard | None = None
    unchanged: Step | None = None  # for a step with a chance of its own: what a sample gets that it skips

    @property
    def strongest(self) -> float:
        return self.ladders[0][-1].strength


def usual_changes(size: tuple[int, int], shrink: float, colored: bool) -> list[Change]:
    """For a probe that sees images of `size`, which is `shrink` times their stored size."""
    ratio = (size[1] / size[0] * 3 / 4, size[1] / size[0] * 4 / 3)
    sigmas = [float(f"{s / shrink:.2g}") for s in _SIGMAS if s <= max(1, math.sqrt(size[0] * size[1]) / 10)]

    def crop(low: float, high: float) -> Step:
        return RandomResizedCrop(size, (low, high), ratio)

    def noise(low: float, high: float) -> Step:
        return GaussianNoise((low * shrink, high * shrink))  # shrinking an image averages its noise

    changes = [
        _jitter("hue", _HUES, 0, "hue {:+g}"),
        _jitter("saturation", (*_FACTORS, 1), 1, "saturation × {:g}"),
        _jitter("brightness", _FACTORS, 1, "brightness × {:g}"),
        _jitter("contrast", _FACTORS, 1, "contrast × {:g}"),
        Change("grayscale", Grayscale(), [[Level(1, Grayscale(), "in gray")]]),
        Change("invert", Invert(), [[Level(1, Invert(), "inverted")]]),
        _graded("crop", crop, _AREAS_KEPT, "cropped to {:.0%} of the area", _DRAWS, neutral=1),
        _graded("erase", lambda *scale: Erase(scale), _AREAS_ERASED, "{:.0%} erased", _DRAWS),
        _graded(
            "blur", lambda low, high: Blur((low * shrink, high * shrink)), sigmas, "blurred by sigma {:g}"
        ),
        # An image shows how much noise it has, so the probe can learn every level, up to beyond the strongest.
        replace(_graded("noise", noise, _DEVIATIONS, "with noise of std {:g}"), training=noise(0, 0.4)),
    ]
    return [one for one in changes if colored or one.name not in ("hue", "saturation", "grayscale")]


def _jitter(name: str, strengths: Sequence[float], center: float, caption: str) -> Change:
    def step(low: float, high: float) -> Step:
        return ColorJitter(**{name: (low, high)})  # type: ignore[arg-type]

    ladders = [
        [
            Level(x, step(value, value), caption.format(value))
            for x in strengths
            for value in [center + sign * x]
        ]
        for sign in (-1, 1)
    ]
    return Change(name, _mostly_mild(lambda x: step(center - x, center + x), strengths), ladders)


def _graded(
    name: str,
    step: Callable[[float, float], Step],
    strengths: Sequence[float],
    caption: str,
    draws: int = 1,
    neutral: float = 0,
) -> Change:
    ladder = [Level(x, step(x, x), caption.format(x)) for x in strengths]
    training = _mostly_mild(lambda x: step(min(x, neutral), max(x, neutral)), strengths)
    return Change(name, training, [ladder], draws, neutral)


def _mostly_mild(up_to: Callable[[float], Step], strengths: Sequence[float]) -> Step:
    """With mild strengths the likelier, the probe gives an image between two classes to the nearer one."""
    return OneOf(tuple(up_to(strengths[(len(strengths) - 1) * quarter // 4]) for quarter in (1, 2, 3, 4, 4)))
