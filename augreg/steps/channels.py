"""Steps that reorder, drop, mix or recount the channels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core.checks import integer, is_number, number, show
from augreg.core.rng import Stream
from augreg.ops import channels, color
from augreg.ops.stages import Effect, Parameter, Sizes
from augreg.steps.arguments import WholeRange, ends, several, span
from augreg.steps.base import Action, DrawRequest, OperationStep, Step, Traits
from augreg.steps.noise import noise_keys


@dataclass(frozen=True)
class ChannelShuffle(OperationStep):
    """Put the channels in a random order.

    Args:
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.ChannelShuffle()])(np.array([[[0, 1, 2]]], np.float32)).flatten().sort().values
        tensor([0., 1., 2.])
    """

    p: float = 1.0
    operation = channels.shuffle_channels

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        rng.note("shuffle channels")
        return noise_keys(rng)


@dataclass(frozen=True)
class ChannelDropout(OperationStep):
    """Set random channels to one value. At least one channel is always kept.

    Args:
        count: How many channels, as the value or a range.
        value: What they become, in the image's units.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.ChannelDropout(2)])(np.ones((1, 1, 3), np.float32)).sum().item()
        1.0
    """

    count: WholeRange = 1
    value: float = 0.0
    p: float = 1.0
    operation = channels.drop_channels

    def checked(self) -> dict[str, Any]:
        count = span("count", self.count, 1, 1000, check=integer)
        return {"count": count, "value": number("value", self.value, -1e12, 1e12)}

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        keys, count = noise_keys(rng), rng.integers(*ends(self.count))
        rng.note("drop channels: {}", count)
        return keys | {"count": count, "value": self.value}


@dataclass(frozen=True)
class ChannelMix(OperationStep):
    """Replace red, green and blue by weighted sums of them, clamped to 0..1. A gray image stays as it is.

    Args:
        matrix: Three rows of three weights, with a row for each channel of the result. The default gives sepia.
        p: The chance that a sample gets the step.

    Examples:
        >>> to_bgr = ar.ChannelMix([[0, 0, 1], [0, 1, 0], [1, 0, 0]])
        >>> ar.Pipeline([to_bgr])(np.array([[[255, 0, 0]]], np.uint8)).flatten()
        tensor([0., 0., 1.])
    """

    matrix: tuple[tuple[float, ...], ...] = (
        (0.393, 0.769, 0.189),
        (0.349, 0.686, 0.168),
        (0.272, 0.534, 0.131),
    )
    p: float = 1.0
    operation = channels.mix_channels

    def checked(self) -> dict[str, Any]:
        given = self.matrix if isinstance(self.matrix, Iterable) and not is_number(self.matrix) else ()
        rows = tuple(several("matrix", row, -100, 100) for row in given)
        if [len(row) for row in rows] != [3, 3, 3]:
            raise ValueError(f"matrix must have three rows of three numbers, not {show(self.matrix)}")
        return {"matrix": rows}

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        rng.note("mix channels")
        return {"matrix": np.array([[(*row, 0.0) for row in self.matrix]])}


@dataclass(frozen=True)
class Channels(Step):
    """Give every image one channel, its luma, or three, by repeating a gray image's. The same in evaluation.

    Args:
        count: 1 or 3.

    Examples:
        >>> ar.Pipeline([ar.Channels(1)])(np.zeros((8, 8, 3), np.uint8)).shape
        torch.Size([1, 8, 8])
    """

    count: int = 1

    def checked(self) -> dict[str, Any]:
        if (count := integer("count", self.count, 1, 3)) == 2:
            raise ValueError("count must be 1 or 3, not 2")
        return {"count": count}

    @property
    def traits(self) -> Traits:
        actions = (*[color.saturation] * (self.count == 1), channels.set_channel_count)
        return Traits(actions=actions, unconditional=True, gives_channels=self.count)

    def act(self, request: DrawRequest) -> list[Action]:
        request.rng.note("gray" if self.count == 1 else "RGB")
        to_gray = [Effect(color.saturation, None, {"factor": 0})] * (self.count == 1)
        return [*to_gray, Effect(channels.set_channel_count, None, {"count": self.count})]

    def for_eval(self) -> Step:
        return self
