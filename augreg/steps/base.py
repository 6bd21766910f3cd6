"""What a step is: a frozen dataclass that checks its arguments, declares its traits, and draws for a whole batch."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from augreg import _old_pickles
from augreg.core.checks import number
from augreg.core.rng import Floats, Ints, Stream
from augreg.io import config
from augreg.ops.joins import Collage, Paste
from augreg.ops.operation import Operation
from augreg.ops.plan import Samples
from augreg.ops.stages import Bools, Effect, External, Lattices, Matrices, Mix, Parameter, Sizes
from augreg.steps import registry

_IDENTITY = np.eye(3)


class DrawRequest(NamedTuple):
    """The samples that a step draws for. Inside a choice, these are only the samples that took its branch."""

    rng: Stream
    size: Sizes
    on: Bools | None  # those that get the step with its chance `p`; None for all
    samples: Samples  # all that are being planned
    rows: Ints | None  # where these are among `samples`; None for all
    class_names: tuple[str, ...] | None

    @property
    def mask(self) -> Bools:
        return np.ones(len(self.size), bool) if self.on is None else self.on

    def select(self, values: NDArray[Any]) -> NDArray[Any]:
        """This request's rows of an array that has a row for each of `samples`."""
        return values if self.rows is None else values[self.rows]


class Move(NamedTuple):
    matrices: Matrices
    sizes: Sizes


class Displacement(NamedTuple):
    waves: Floats  # as in a Warp


class Distortion(NamedTuple):
    """A displacement field of any shape, on the canvas as it is."""

    lattices: Lattices  # as in a Warp


class OwnSampling(NamedTuple):
    """How the steps inside a step read pixels. None leaves a setting to an enclosing step, or to the pipeline."""

    interpolation: str | None = None
    antialias: bool | None = None
    border: int | None = None
    fill: tuple[float, ...] | None = None
    mask_fill: int | None = None


Action = Move | Displacement | Distortion | Effect | Mix | Collage | Paste | External


class Traits(NamedTuple):
    """All that planning knows about a step, apart from what it draws."""

    # What `act` returns, in order. An operation stands for an Effect of it.
    actions: tuple[Operation | type[Action], ...] = ()

    changes_orientation: bool = False  # so the guard judges it
    can_mirror: bool = False  # so left and right may swap
    needs_regions: tuple[int, ...] = ()  # the kinds of Regions that it reads. The targets must have one
    drops_by_center: bool = False  # where it crops, objects whose centers it cuts away are dropped
    hides_geometry: bool = False  # it may move pixels in a way that no plan shows
    ends_warp: bool = False  # what it crops away must not come back
    fills_canvas: bool = False  # the whole input becomes the whole output
    stays_inside: bool = False  # the output shows nothing from outside the input, as with fills_canvas
    copies: bool = False  # it moves whole pixels, one to one
    hides_cropped: bool = False  # its padding must not show what earlier steps have cropped away
    pads_with_fill: bool = False  # whatever the pipeline's border is
    pastes_boxes: bool = False  # it mixes a part of each image only
    covers_targets: bool = False  # its holes fill masks or hide objects

    unconditional: bool = False  # it holds for every sample, so no choice may contain it
    comes_first: bool = False
    normalizes: bool = False  # values are no longer in 0..1 after it
    looks_unscaled: bool = False  # its arguments seem meant for values in 0..255
    unit_range: bool = False  # it needs values in 0..1, even if none of its operations does
    channels: int | None = None  # the one number of channels that it takes
    gives_channels: int | None = None  # the number of channels after it, if it sets that

    # A choice. If it `picks`, its `pick_branches` gives each sample's branch. Otherwise there is one branch.
    branches: tuple[tuple[Step, ...], ...] = ()
    fallback: tuple[Step, ...] = ()
    picks: bool = False
    picks_one: bool = False  # its branches are alternatives
    reads_classes: bool = False
    needs_epoch: bool = False
    sampling: OwnSampling | None = None  # for the steps in its branches

    corrupts_labels: bool = False
    smooths_labels: bool = False
    class_count: int | None = None

    @property
    def operations(self) -> list[Operation]:
        return [action for action in self.actions if isinstance(action, Operation)]

    @property
    def moves_pixels(self) -> bool:
        return Move in self.actions or Displacement in self.actions or Distortion in self.actions

    @property
    def mixes_samples(self) -> bool:
        return Mix in self.actions or Paste in self.actions or self.is_mosaic

    @property
    def is_mosaic(self) -> bool:
        return Collage in self.actions

    @property
    def is_external(self) -> bool:
        return External in self.actions

    @property
    def needs_unit_range(self) -> bool:
        return self.unit_range or any(operation.needs_unit_range for operation in self.operations)

    @property
    def needs_rgb(self) -> bool:
        return any(operation.needs_rgb for operation in self.operations)


class Step:
    if TYPE_CHECKING:  # subclasses give a constant or a property

        @property
        def traits(self) -> Traits: ...
    else:
        traits = Traits()

    __setstate__ = _old_pickles.set_fields

    def __init_subclass__(cls) -> None:
        registry.register(cls)
        if registry.is_built_in(cls) and "__repr__" not in vars(cls):  # or the dataclass would write its own
            cls.__repr__ = _as_call  # type: ignore[assignment, method-assign]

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

    def act(self, request: DrawRequest) -> list[Action]:
        return []

    def pick_branches(self, request: DrawRequest) -> Ints:
        """For a choice: each sample's branch, or -1 for the fallback."""
        return np.zeros(len(request.size), np.int64)

    def check_classes(self, names: tuple[str, ...] | None) -> None:
        """Refuse a pipeline whose classes the arguments don't fit."""

    def for_eval(self) -> Step | None:
        return None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(
            f"a step can't be called by itself. Put it in a pipeline: ar.Pipeline([ar.{self!r}])(image)"
        )

    @classmethod
    def from_config(cls, value: Any) -> Step:
        return registry.from_config(value)

    def to_config(self) -> Any:
        name = registry.name_in_file(type(self))
        given = config.stated_arguments(self) if registry.is_built_in(type(self)) else config.arguments(self)
        return {name: {key: value for key, value in given.items() if value is not None}}


def _as_call(step: Step) -> str:
    return config.as_call(step) if dataclasses.is_dataclass(step) else object.__repr__(step)


class OperationStep(Step):
    """A step that draws the parameters of one declared operation."""

    operation: ClassVar[Operation]

    @property
    def traits(self) -> Traits:
        return Traits(actions=(self.operation,))

    def parameters(self, rng: Stream, size: Sizes) -> Mapping[str, Parameter]:
        raise NotImplementedError

    def act(self, request: DrawRequest) -> list[Action]:
        return [Effect(self.operation, request.on, self.parameters(request.rng, request.size))]


class GeometricStep(Step):
    """Subclass this, as a frozen dataclass with a `draw`, to add a step that moves pixels.

    The step joins the warp, targets follow it, and the guard judges it. A field `p` is its chance to run.

    Examples:
        >>> import dataclasses
        >>> @dataclasses.dataclass(frozen=True)
        ... class Widen(ar.GeometricStep):
        ...     def draw(self, rng, size):
        ...         return np.array([np.diag([factor, 1]) for factor in rng.uniform(1, 2)])
        >>> ar.Pipeline([Widen()])(np.zeros((8, 8), np.uint8)).shape
        torch.Size([1, 8, 8])
    """

    @property
    def traits(self) -> Traits:
        unknown = not registry.is_built_in(type(self))
        return Traits(actions=(Move,), changes_orientation=True, can_mirror=unknown)

    def draw(self, rng: Stream, size: Sizes) -> Floats:
        """A matrix per sample, (N, 2, 2), (N, 2, 3) or (N, 3, 3), that says where each point goes.

        Points are (x, y) in pixels from the image's center, with y pointing down. `size` is (N, 2): height
        and width.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method draw(self, rng, size)")

    def act(self, request: DrawRequest) -> list[Action]:
        drawn = np.asarray(self.draw(request.rng, request.size), np.float64)
        if drawn.shape != (len(request.size), 3, 3):
            if drawn.ndim not in (2, 3) or drawn.shape[-2:] not in ((2, 2), (2, 3), (3, 3)):
                raise ValueError(
                    f"{type(self).__name__}.draw gave the shape {drawn.shape}, not (N, 2, 2), (N, 2, 3) or (N, 3, 3)"
                )
            whole = np.tile(_IDENTITY, (len(request.size), 1, 1))
            whole[:, : drawn.shape[-2], : drawn.shape[-1]] = drawn
            drawn = whole
        return moved(request, drawn, request.size)


def moved(request: DrawRequest, matrices: Matrices, sizes: Sizes) -> list[Action]:
    """A move of the samples that get the step. The others stay as they are, at their own size."""
    if request.on is not None:
        matrices = np.where(request.on, matrices.transpose(1, 2, 0), _IDENTITY[..., None]).transpose(2, 0, 1)
        sizes = sizes if sizes is request.size else np.where(request.on[:, None], sizes, request.size)
    return [Move(matrices, sizes)]


class PixelStep(Step):
    """Subclass this, as a frozen dataclass with a `draw` and an `apply`, to add a step that changes values.

    A field `p` is its chance to run.

    Examples:
        >>> import dataclasses
        >>> @dataclasses.dataclass(frozen=True)
        ... class Dim(ar.PixelStep):
        ...     def draw(self, rng, size):
        ...         return rng.uniform(0.5, 1)
        ...     def apply(self, images, factor):
        ...         return images * factor
        >>> bool(ar.Pipeline([Dim()])(np.ones((8, 8), np.float32)).max() < 1)
        True
    """

    @property
    def traits(self) -> Traits:
        return Traits(
            actions=(Operation(type(self).__name__, ("drawn",), _Applied(self), arrays=("drawn",)),)
        )

    def draw(self, rng: Stream, size: Sizes) -> Floats | tuple[Floats, ...]:
        """An array with a value per sample, or a tuple of such arrays."""
        return ()

    def apply(self, images: torch.Tensor, *drawn: torch.Tensor) -> torch.Tensor:
        """New images from (n, C, H, W) float32 `images`. Each of `drawn` has the shape (n, 1, 1, 1)."""
        raise NotImplementedError(f"{type(self).__name__} needs a method apply(self, images, *drawn)")

    def act(self, request: DrawRequest) -> list[Action]:
        drawn = self.draw(request.rng, request.size)
        columns = drawn if isinstance(drawn, tuple) else (drawn,)
        table = np.empty((len(request.size), len(columns)), np.float32)
        for index, column in enumerate(columns):
            table[:, index] = column
        return [Effect(self.traits.operations[0], request.on, {"drawn": table})]


@dataclasses.dataclass
class _Applied:
    """A user's `apply` as an operation's code. It sees the frames of a clip as images with equal draws."""

    step: PixelStep

    def __call__(self, images: torch.Tensor, drawn: torch.Tensor) -> torch.Tensor:
        frames = images.flatten(0, 1)
        columns = drawn[:, None].expand(-1, images.shape[1], -1).flatten(0, 1).clone().T
        result = self.step.apply(frames, *columns[..., None, None, None])
        if not isinstance(result, torch.Tensor) or result.shape != frames.shape:
            got = tuple(result.shape) if isinstance(result, torch.Tensor) else type(result).__name__
            raise ValueError(
                f"{type(self.step).__name__}.apply must return a tensor of the shape {tuple(frames.shape)}, not {got}"
            )
        return result.float().reshape(images.shape)


def normals(rng: Stream, count: int) -> Floats:
    """`count` rows of standard normal values, with a column per sample."""
    radius, turns = rng.block(2 * count).reshape(2, count, -1)
    return np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * turns)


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
