"""A step that runs an albumentations transform."""

from __future__ import annotations

import copy
import inspect
import os
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from augreg.core.checks import show, suggest
from augreg.io import config
from augreg.ops.stages import External
from augreg.steps import foreign_calls, libraries
from augreg.steps.base import Action, DrawRequest, Step, Traits
from augreg.steps.foreign_calls import Annotations

_PREPROCESSING = {"Normalize", "ToFloat", "FromFloat", "ToTensorV2", "ToTensor3D"}
# These take code or a file's path, which a config from a stranger must not be able to give.
_NOT_IN_FILES = {"Lambda", "TextImage"}
_COMPOSE_ONLY = ("bbox_params", "keypoint_params", "additional_targets", "is_check_shapes", "seed")


def _library() -> ModuleType:
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it would ask a server for updates
    try:
        import albumentations
    except ImportError as error:
        raise ImportError(
            "ar.Albumentations needs albumentations: pip install albumentations==2.0.8"
        ) from error
    return albumentations


@dataclass(frozen=True)
class Albumentations(Step):
    """Run an albumentations transform as it is: on the CPU, at its own speed, and in training only.

    Prefer `ar.convert`, which uses augreg's own steps where it can. The guard can't see into a transform, so guarded
    classes skip those that may change orientation. As the first step on uint8 images it gets uint8, and elsewhere
    floats in 0..1. A pipeline file may name only albumentations' own transforms, without `Lambda` and `TextImage`.

    Args:
        transform: A transform or a `Compose`, without `A.Normalize` and `ToTensorV2`. It is seeded for each sample.
        p: The chance that a sample gets the step.

    Examples:
        >>> import albumentations as A
        >>> ar.Pipeline([ar.Albumentations(A.FancyPCA())])(np.zeros((8, 8, 3), np.uint8)).shape
        torch.Size([3, 8, 8])
    """

    transform: Transform
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        return {
            "transform": self.transform
            if isinstance(self.transform, Transform)
            else Transform(self.transform)
        }

    @property
    def sets_size(self) -> str | None:
        """The first transform in it that resizes, crops or pads every image alike."""
        leaves = libraries.leaves(self.transform.wrapped)
        found = (
            leaf for leaf in leaves if libraries.is_preprocessing(leaf) and libraries.may_move_pixels(leaf)
        )
        return next(map(libraries.name_of, found), None)

    @property
    def traits(self) -> Traits:
        return Traits(
            actions=(External,),
            changes_orientation=libraries.may_reorient(self.transform.wrapped),
            hides_geometry=libraries.may_move_pixels(self.transform.wrapped),
        )

    def act(self, request: DrawRequest) -> list[Action]:
        request.rng.note("albumentations")
        seeds = request.rng.integers(0, 2**52)
        return [External(request.mask, seeds, np.zeros(len(seeds), bool))]

    def takes_bytes(self, input_has_bytes: bool) -> bool:
        """After other steps, it gets their floats."""
        return False

    def run(
        self, image: np.ndarray, seed: int, guarded: bool, annotations: Annotations | None
    ) -> tuple[Any, Annotations | None]:
        return self.transform(image, seed, guarded), annotations


class Transform:
    """A private copy of the user's transform, and a second one for guarded classes."""

    def __init__(self, transform: Any) -> None:
        library = _library()
        if not isinstance(transform, library.BasicTransform | library.BaseCompose):
            raise TypeError(
                f"transform must be an albumentations transform or Compose, not {show(transform)}"
            )
        for leaf in libraries.leaves(transform):
            if libraries.library_of(type(leaf)) and type(leaf).__name__ in _PREPROCESSING:
                raise ValueError(
                    f"{type(leaf).__name__} is preprocessing, and this step is off in evaluation. Remove it: the "
                    "pipeline gives float tensors, and ar.Normalize normalizes them"
                )
        self._transform = copy.deepcopy(transform)
        self._upright = _kept_upright(copy.deepcopy(transform))
        self._byte_fill = next((leaf for leaf in libraries.leaves(transform) if _fills_in_bytes(leaf)), None)

    @property
    def wrapped(self) -> Any:
        return self._transform

    def __call__(self, image: np.ndarray, seed: int, guarded: bool) -> np.ndarray:
        if self._byte_fill is not None and image.dtype != np.uint8:
            raise ValueError(
                f"{type(self._byte_fill).__name__} has fill={self._byte_fill.fill}, and at its place the values "
                "are floats in 0..1. Give fill in 0..1, or make Albumentations the first step, on uint8 images"
            )
        transform = self._upright if guarded else self._transform
        with foreign_calls.seeded([transform], seed):
            return transform(image=image)["image"]

    @classmethod
    def from_config(cls, value: Any) -> Transform:
        """From a list of transforms, which is a Compose, or from one transform."""
        return cls(_library().Compose(list(map(build, value))) if isinstance(value, list) else build(value))

    def to_config(self) -> Any:
        return describe(self._transform)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Transform) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return " ".join(repr(self._transform).split())


def _fills_in_bytes(leaf: Any) -> bool:
    fill = getattr(leaf, "fill", None)
    return isinstance(fill, int | float | tuple | list) and np.max(fill) > 1


def _kept_upright(transform: Any) -> Any:
    if isinstance(transform, _library().BaseCompose):
        transform.transforms = list(map(_kept_upright, transform.transforms))
        return transform
    return _library().NoOp(p=transform.p) if libraries.may_reorient(transform) else transform


def _catalog() -> dict[str, type]:
    library = _library()
    return {
        name: kind
        for name, kind in vars(library).items()
        if isinstance(kind, type)
        and issubclass(kind, library.BasicTransform | library.BaseCompose)
        and name not in _NOT_IN_FILES
    }


def build(value: Any) -> Any:
    name, written = (
        next(iter(value.items())) if isinstance(value, dict) and len(value) == 1 else (value, None)
    )
    catalog = _catalog()
    if not isinstance(name, str) or name not in catalog:
        raise config.error(
            name,
            f"{show(config.plain(name))} is not an albumentations transform that a file may name."
            + suggest(name, catalog),
        )
    given: Any = {"transforms": written} if isinstance(written, list) else written
    arguments = config.convert(given, dict[str, Any], name)
    # albumentations itself only warns of an argument that it doesn't know.
    known = inspect.signature(catalog[name]).parameters
    for key in given if isinstance(given, dict) else ():
        if key not in known:
            raise config.error(key, f"{name} has no argument {str(key)!r}.{suggest(key, known)}")
    if isinstance(arguments.get("transforms"), list):
        arguments["transforms"] = list(map(build, given["transforms"]))
    try:
        return catalog[name](**arguments)
    except Exception as error:
        raise config.error(name, f"{name}: {' '.join(str(error).split())}") from None


def describe(transform: Any) -> dict[str, Any]:
    name = type(transform).__name__
    kind = type(transform)
    if _catalog().get(name) is not kind:
        raise ValueError(
            f"{name} can't be saved: a file may name only albumentations' own transforms, and no code or paths"
        )
    known = inspect.signature(kind).parameters
    stored = transform.to_dict_private() if not hasattr(transform, "transforms") else vars(transform)
    arguments = {key: value for key, value in stored.items() if key in known and key not in _COMPOSE_ONLY}
    if "transforms" in arguments:
        arguments["transforms"] = list(map(describe, transform.transforms))
    return {name: arguments}
