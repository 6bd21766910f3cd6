"""The base class of declared targets, and how they are named in files."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch

from augreg import _old_pickles
from augreg.core.checks import show, suggest
from augreg.io import config
from augreg.ops.plan import Classes, Regions
from augreg.ops.stages import Sizes
from augreg.planning.program import Program
from augreg.steps.registry import is_built_in
from augreg.targets.geometry import Geometry
from augreg.targets.values import padded_to, to_numpy

BUILT_IN: dict[str, type[Target]] = {}
_CUSTOM: dict[str, type[Target]] = {}


class Target:
    """Subclass this, with an `apply`, to make any target follow the image. A dataclass also saves to YAML.

    Every method sees a whole batch. A call with one image is a batch of one. `apply(values, geometry)` gets one NumPy
    array if the targets are numbers of one shape, and otherwise a list. `geometry` has NumPy arrays:

    - `mirrored`: (N,) whether left and right have swapped.
    - `matrices`: (N, 3, 3) maps of (x, y, 1) from the source to the output, without any displacement field.
    - `source_sizes`, `sizes`: (N, 2) heights and widths, before and after.
    - `move(points, rows=None)`: takes (N, ..., 2) points through everything, and returns them with whether each is
      still in view. For ragged points, give (P, 2) and each one's sample in `rows`.

    Examples:
        >>> class Heading(ar.Target):
        ...     def apply(self, angles, geometry):
        ...         return np.where(geometry.mirrored, -angles, angles)
        >>> ar.Pipeline([ar.Flip(p=1)], targets=Heading())(np.zeros((2, 4, 4, 3), np.uint8), [0.5, -2.0])[1]
        tensor([-0.5000,  2.0000])
    """

    follows_cutmix: ClassVar[bool] = False
    __setstate__ = _old_pickles.set_fields

    def __init_subclass__(cls) -> None:
        (BUILT_IN if is_built_in(cls) else _CUSTOM)[cls.__name__] = cls

    def apply(self, values: Any, geometry: Geometry) -> Any:
        """The targets after `geometry`, with one entry per sample. NumPy arrays in the result become tensors."""
        raise NotImplementedError(f"{type(self).__name__} needs a method apply(self, values, geometry)")

    def read(self, targets: Sequence[Any], sizes: Sizes) -> Any:
        """The `values` that `apply` gets: one new array if the targets are numbers of one shape, or else a list."""
        given = [to_numpy(one) if isinstance(one, torch.Tensor) else one for one in targets]
        try:
            array = np.array(given)
        except ValueError:  # of unequal shapes
            return given
        if array.dtype.kind not in "biufc":
            return given
        from_python = array.dtype == np.float64 and not any(hasattr(one, "dtype") for one in given)
        return array.astype(np.float32) if from_python else array

    def to_source(self, predictions: Sequence[Any], geometry: Geometry) -> Any:
        """For `plan.to_source`. Here `geometry` leads from the output back to the source."""
        return self.apply(self.read(predictions, geometry.source_sizes), geometry)

    def bind(self, program: Program) -> Target:
        """This target as the pipeline uses it. It raises a ValueError if the steps can't keep it true."""
        return self

    def is_sequence(self, value: Any) -> bool:
        """Whether `value` is several targets in a row, such as one for each frame of a clip."""
        return False

    def find_classes(self, values: Any) -> Classes | None:
        """For the guard and `Group(classes=)`: the classes that the samples show."""
        return None

    def relabel(self, values: Any, before: Classes, after: Classes) -> Any:
        """`values` with what the guard has made of the classes from `find_classes`."""
        return values

    def find_regions(self, values: Any) -> Regions | None:
        """For `CropAround`: the points that it must frame."""
        return None

    @property
    def outside(self) -> float | tuple[float, ...] | None:
        """For a result that ends in the image's height and width: what it is padded with, or a value for each plane.

        Such a result is listed or padded as the images are, and `apply` is called once for each size of output.
        """
        return None

    def padded(self, result: Any, canvas: tuple[int, int]) -> Any:
        """One sample's result, for its image at the top left of a larger canvas."""
        return result if self.outside is None else padded_to(result, canvas, self.outside)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def to_config(self) -> Any:
        kind, name = type(self), type(self).__name__
        if not dataclasses.is_dataclass(self) and vars(self):
            raise ValueError(f"the target {name} can't be saved: it has settings, so it must be a dataclass")
        name = f"custom.{name}" if name in BUILT_IN and not is_built_in(kind) else name
        arguments: dict[str, Any] = config.arguments(self) if dataclasses.is_dataclass(self) else {}
        return {name: {key: value for key, value in arguments.items() if value is not None}}

    @classmethod
    def from_config(cls, value: Any) -> Target:
        """From `Segmentation`, `Objects: xyxy` or `Objects: {box_format: xyxy}`. A subclass needs no name."""
        name, arguments = _name_and_arguments(value)
        kind = _find(name)
        if kind is None and cls is not Target:
            kind, name, arguments = cls, cls.__name__, value
        if kind is None:
            hint = (
                suggest(name, BUILT_IN | _CUSTOM) or " Import a target of your own before you load its file."
            )
            raise config.error(name, f"{show(config.plain(name))} is not a kind of target.{hint}")
        if not dataclasses.is_dataclass(kind):
            return kind()
        fields = dataclasses.fields(kind)
        if fields and not isinstance(arguments, dict) and not config.is_null(arguments):
            arguments = {fields[0].name: arguments}
        with config.located(name):
            return config.build(kind, arguments, name)


if TYPE_CHECKING:
    Declaration = Target | Mapping[str, Target]
else:

    class Declaration:
        """A pipeline's `targets`: one target, or a mapping of them."""

        @staticmethod
        def from_config(value):
            name, arguments = _name_and_arguments(value)
            by_key = _find(_name_and_arguments(arguments)[0]) or not (_find(name) or suggest(name, BUILT_IN))
            if isinstance(value, dict) and by_key:
                return {str(key): Target.from_config(item) for key, item in value.items()}
            return Target.from_config(value)


def checked_targets(targets: Any) -> Declaration:
    if isinstance(targets, Mapping) and not (targets and all(isinstance(key, str) for key in targets)):
        raise ValueError(f"targets must have at least one key, and only strings as keys, not {show(targets)}")
    for one in targets.values() if isinstance(targets, Mapping) else [targets]:
        if isinstance(one, type) and issubclass(one, Target):
            raise TypeError(f"{one.__name__} is a class, not a target. Call it: {one.__name__}(…)")
        if not isinstance(one, Target):
            raise TypeError(
                "targets must be ar.Segmentation(), ar.BinaryMasks(), ar.Objects(…), ar.Keypoints(…), "
                f"ar.PairedImage(), a subclass of ar.Target or a dict of these, not {show(one)}"
            )
    return dict(targets) if isinstance(targets, Mapping) else targets


def set_fields(target: Target, **checked: Any) -> None:
    """For a frozen dataclass's `__post_init__`."""
    for name, value in checked.items():
        object.__setattr__(target, name, value)


def _name_and_arguments(value: Any) -> tuple[Any, Any]:
    return next(iter(value.items())) if isinstance(value, dict) and len(value) == 1 else (value, None)


def _find(name: Any) -> type[Target] | None:
    return (
        (BUILT_IN.get(name) or _CUSTOM.get(name.removeprefix("custom."))) if isinstance(name, str) else None
    )
