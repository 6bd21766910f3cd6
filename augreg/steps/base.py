"""What a step is: a frozen dataclass that checks its arguments and draws for a whole batch."""

from __future__ import annotations

import dataclasses
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from augreg.core.checks import number, show, suggest
from augreg.core.rng import Floats, Stream
from augreg.io import config
from augreg.ops.plan import Bools, Call, Foreign, Matrices, Mix, Sizes

_KINDS: dict[str, type[Step]] = {}
_IDENTITY = np.eye(3)


class Request(NamedTuple):
    """What a step draws for. A mask of None means every sample."""

    rng: Stream
    size: Sizes
    chosen: Bools | None = None  # not passed over by a OneOf
    on: Bools | None = None  # chosen, and lucky with `p`

    @property
    def mask(self) -> Bools:
        return np.ones(len(self.size), bool) if self.on is None else self.on


class Move(NamedTuple):
    matrices: Matrices
    sizes: Sizes
    ends_warp: bool = False


class Ripple(NamedTuple):
    waves: Floats  # as in plan.Warp, but measured from the center


class Effect(NamedTuple):
    operation: int
    on: Bools | None
    parameters: tuple[Any, ...]  # each a number, or an array with a value per sample


Action = Move | Ripple | Effect | Call | Mix | Foreign


class Step:
    unit_range: ClassVar[bool] = False  # whether it is defined only for values in 0..1
    turns: ClassVar[bool] = False  # whether it can change orientation, and so answers to the guard

    def __init_subclass__(cls) -> None:
        if not _shadows_ours(cls):
            _KINDS[cls.__name__] = cls

    def __post_init__(self) -> None:
        try:
            checked = self.checked()
            if hasattr(self, "p"):
                checked["p"] = number("p", self.p, 0, 1)
        except (ValueError, TypeError) as error:
            raise type(error)(f"{type(self).__name__}: {error}") from None
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def checked(self) -> dict[str, Any]:
        """The arguments in their standard form."""
        return {}

    def act(self, request: Request) -> list[Action]:
        return []

    def for_eval(self) -> Step | None:
        return None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(
            f"a step can't be called by itself. Put it in a pipeline: ar.Pipeline([ar.{self!r}])(image)"
        )

    @classmethod
    def from_config(cls, value: Any) -> Step:
        """From `Flip`, `Rotate: 15` or `Rotate: {degrees: 15}`."""
        if isinstance(value, dict) and len(value) > 1:
            raise config.error(
                list(value)[1],
                f"one step has the keys {show(list(map(str, value)))}. Start each step with '- ', and indent "
                "its arguments further than its name",
            )
        name, arguments = next(iter(value.items())) if isinstance(value, dict) and value else (value, None)
        kinds: dict[str, Any] = {key: kind for key, kind in _KINDS.items() if dataclasses.is_dataclass(kind)}
        if not isinstance(name, str) or name not in kinds:
            raise config.error(name, f"{show(config.plain(name))} is not a step.{suggest(name, kinds)}")
        fields = dataclasses.fields(kinds[name])
        if fields and not isinstance(arguments, dict) and not config.is_null(arguments):
            arguments = {fields[0].name: arguments}
        with config.located(name):
            return config.build(kinds[name], arguments, name)

    def to_config(self) -> Any:
        name = type(self).__name__
        if _shadows_ours(type(self)) or not dataclasses.is_dataclass(self):
            raise ValueError(
                f"the step {name} can't be saved: it must be a dataclass, with a name of its own"
            )
        return {name: {key: value for key, value in config.arguments(self).items() if value is not None}}


def _shadows_ours(kind: type[Step]) -> bool:
    """A user's class may replace an earlier one of theirs, as in a notebook, but never one of augreg's."""
    known = _KINDS.get(kind.__name__, kind)
    return known is not kind and known.__module__.startswith("augreg.")


class GeometricStep(Step):
    """Subclass this, as a frozen dataclass with a `draw`, to add a step that moves pixels."""

    turns: ClassVar[bool] = True

    def draw(self, rng: Stream, size: Sizes) -> Floats:
        """A matrix per sample, (N, 2, 2), (N, 2, 3) or (N, 3, 3), that says where each point goes.

        Points are (x, y) in pixels from the image's center, with y pointing down. `size` is (N, 2): height
        and width.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method draw(self, rng, size)")

    def act(self, request: Request) -> list[Action]:
        drawn = np.asarray(self.draw(request.rng, request.size), np.float64)
        if drawn.shape != (len(request.size), 3, 3):
            if drawn.ndim not in (2, 3) or drawn.shape[-2:] not in ((2, 2), (2, 3), (3, 3)):
                raise ValueError(
                    f"{type(self).__name__}.draw gave the shape {drawn.shape}, not (N, 2, 2), (N, 2, 3) or (N, 3, 3)"
                )
            whole = np.tile(_IDENTITY, (len(request.size), 1, 1))
            whole[:, : drawn.shape[-2], : drawn.shape[-1]] = drawn
            drawn = whole
        return [Move(only(request.on, drawn), request.size)]


class PixelStep(Step):
    """Subclass this, as a frozen dataclass with a `draw` and an `apply`, to add a step that changes values."""

    def draw(self, rng: Stream, size: Sizes) -> Floats | tuple[Floats, ...]:
        """An array with a value per sample, or a tuple of such arrays."""
        return ()

    def apply(self, images: torch.Tensor, *drawn: torch.Tensor) -> torch.Tensor:
        """New images from (n, C, H, W) float32 `images`. Each of `drawn` has the shape (n, 1, 1, 1)."""
        raise NotImplementedError(f"{type(self).__name__} needs a method apply(self, images, *drawn)")

    def act(self, request: Request) -> list[Action]:
        drawn = self.draw(request.rng, request.size)
        columns = drawn if isinstance(drawn, tuple) else (drawn,)
        table = np.empty((len(request.size), len(columns)), np.float32)
        for index, column in enumerate(columns):
            table[:, index] = column
        return [Call(self.apply, request.mask, table)]


def only(on: Bools | None, matrices: Matrices) -> Matrices:
    """`matrices`, with no change for the samples that are not on."""
    if on is None:
        return matrices
    return np.where(on, matrices.transpose(1, 2, 0), _IDENTITY[..., None]).transpose(2, 0, 1)


def affine(
    count: int, xx: Any = None, xy: Any = None, yx: Any = None, yy: Any = None, x: Any = None, y: Any = None
) -> Matrices:
    """The identity, but for the entries given. Samples lie side by side in memory, where NumPy is fastest."""
    entries = np.zeros((9, count))
    entries[::4] = 1
    for index, entry in enumerate((xx, xy, x, yx, yy, y)):
        if entry is not None:
            entries[index] = entry
    return entries.T.reshape(count, 3, 3)
