"""Steps that hide a box or scattered parts. They work in the units at their place in the pipeline."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from augreg.core import limits
from augreg.core.checks import choice, integer, is_number, number
from augreg.ops import noise
from augreg.ops.stages import Effect, Parameter
from augreg.steps.arguments import WholeRange, pair, several, span
from augreg.steps.base import Action, DrawRequest, Step, Traits
from augreg.steps.crops import fitting_box
from augreg.steps.noise import noise_keys

Value = float | tuple[float, ...] | str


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

    Examples:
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

    Examples:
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
