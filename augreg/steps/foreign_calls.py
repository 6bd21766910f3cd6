"""Call other libraries' transforms: with a seed, with the type of image that they expect, and with the targets."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import os
import random
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
import torch

from augreg.core.rng import Floats
from augreg.steps import libraries

UNKNOWN_ROW = -1


class Annotations(NamedTuple):
    """One sample's targets, in the terms that every library has. A transform may drop or repeat rows."""

    masks: list[np.ndarray]  # each (H, W) or (H, W, K)
    boxes: Floats  # (M, 6): x1, y1, x2, y2, the label, and a number that tells the row
    points: Floats  # (K, 3): x and y as pixel indexes, and a number that tells the row
    min_visibility: float = 0.0


Caller = Callable[[Any, int, Annotations | None], tuple[Any, Annotations | None]]


def seedable(transform: Any) -> Any:
    """albumentations keeps its generators in the transform, so the user's own object must not be the one we seed."""
    return copy.deepcopy(transform) if libraries.is_albumentations(transform) else transform


@functools.cache
def _lock(process: int) -> threading.RLock:
    return threading.RLock()


@contextlib.contextmanager
def seeded(transforms: Sequence[Any], seed: int) -> Iterator[None]:
    """Seed all that the transforms may draw from. The global generators are put back afterward."""
    with _lock(os.getpid()), contextlib.ExitStack() as restore:
        theirs = [transform for transform in transforms if libraries.is_albumentations(transform)]
        if theirs:
            # One pair of generators that all children draw from in turn. Seeding each child, as Compose(seed=)
            # does, would make them all draw the same numbers.
            generators = np.random.default_rng(seed), random.Random(seed)
            for transform in theirs:
                transform.set_random_state(*generators)
        if len(theirs) < len(transforms) or any(map(_has_own_code, theirs)):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            restore.callback(random.setstate, random.getstate())
            restore.callback(np.random.set_state, np.random.get_state())
            # All three are Mersenne Twisters, which one seed would make draw alike.
            first, second, third = np.random.SeedSequence(seed).generate_state(3).tolist()
            torch.default_generator.manual_seed(first)
            random.seed(second)
            np.random.seed(third)
        yield


def _has_own_code(transform: Any) -> bool:
    inside = libraries.members(transform)
    is_theirs = libraries.library_of(type(transform)) and libraries.name_of(transform) != "A.Lambda"
    return not is_theirs or any(map(_has_own_code, inside or ()))


def in_form(image: np.ndarray, form: str) -> Any:
    """From (H, W, C)."""
    if form in ("array", "pil"):
        image = image[..., 0] if image.shape[2] == 1 else image
        if form == "array":
            return image
        return PIL.Image.fromarray(
            image if image.dtype == np.uint8 else np.rint(image * 255).astype(np.uint8)
        )
    tensor = torch.from_numpy(image).permute(2, 0, 1).contiguous()
    return import_module("torchvision.tv_tensors").Image(tensor) if form == "tv_tensor" else tensor


def takes_targets(transform: Any) -> bool:
    """Whether it must be given the targets, since it may move them."""
    if libraries.is_albumentations(transform):
        return any(
            libraries.may_move_pixels(leaf) or getattr(leaf, "fill_mask", None) is not None
            for leaf in libraries.leaves(transform)
        )
    if not libraries.may_move_pixels(transform):
        return False
    try:
        signature = inspect.signature(getattr(transform, "forward", transform))
        signature.bind("image", "target")
    except (TypeError, ValueError):
        return False
    second = [*signature.parameters.values()][:2][-1]
    return second.default is second.empty or second.name in ("target", "targets", "mask")


def caller(transforms: Sequence[Any], forced: bool) -> Caller:
    if libraries.is_albumentations(transforms[0]):
        return _ByKeywords(transforms, forced)
    return _ByPosition(transforms)


class _ByKeywords:
    """As albumentations calls transforms."""

    def __init__(self, transforms: Sequence[Any], forced: bool) -> None:
        self.transforms, self.options = transforms, {"force_apply": True} if forced else {}
        self._composed: dict[tuple[int, float], Any] = {}

    def __call__(self, image: Any, seed: int, given: Annotations | None) -> tuple[Any, Annotations | None]:
        data: dict[str, Any] = {"image": image}
        if given is None:
            with seeded(self.transforms, seed):
                for transform in self.transforms:
                    data = transform(**data, **self.options)
            return data["image"], None
        keys = [f"mask{number or ''}" for number in range(len(given.masks))]
        data |= dict(zip(keys, given.masks, strict=True)) | {"bboxes": given.boxes, "keypoints": given.points}
        composed = self._with_targets(keys, given.min_visibility)
        with seeded([composed], seed):
            data = composed(**data)
        boxes, points = np.reshape(data["bboxes"], (-1, 6)), np.reshape(data["keypoints"], (-1, 3))
        return data["image"], given._replace(
            masks=[np.asarray(data[key]) for key in keys], boxes=boxes, points=points
        )

    def _with_targets(self, keys: list[str], min_visibility: float) -> Any:
        """Only a Compose converts boxes and keypoints to the form that the transforms work on."""
        if (key := (len(keys), min_visibility)) not in self._composed:
            A = import_module("albumentations")
            members = [*copy.deepcopy(self.transforms), A.NoOp(p=0)]  # or it warns that nothing takes boxes
            self._composed[key] = A.Compose(
                [A.OneOf(members, p=1)] if self.options else members,
                bbox_params=A.BboxParams("pascal_voc", min_visibility=min_visibility, clip=True),
                keypoint_params=A.KeypointParams("xy", remove_invisible=False),
                additional_targets=dict.fromkeys(keys[1:], "mask"),
                is_check_shapes=False,
            )
        return self._composed[key]


class _ByPosition:
    """As torchvision calls transforms: with the image, and then a mask or a dict of targets."""

    def __init__(self, transforms: Sequence[Any]) -> None:
        self.transforms, self.want_targets = transforms, list(map(takes_targets, transforms))

    def __call__(self, image: Any, seed: int, given: Annotations | None) -> tuple[Any, Annotations | None]:
        target = None if given is None else _as_tv_tensors(given, _size_of(image))
        with seeded(self.transforms, seed):
            for transform, wants_target in zip(self.transforms, self.want_targets, strict=True):
                if target is not None and wants_target:
                    image, target = transform(image, target)
                else:
                    image = transform(image)
        return image, None if given is None else _from_tv_tensors(target, given)


def _size_of(image: Any) -> tuple[int, int]:
    if isinstance(image, PIL.Image.Image):
        return image.height, image.width
    return image.shape[:2] if isinstance(image, np.ndarray) else tuple(image.shape[-2:])


def _as_tv_tensors(given: Annotations, size: tuple[int, int]) -> Any:
    tv_tensors = import_module("torchvision.tv_tensors")
    masks = [
        tv_tensors.Mask(mask if mask.ndim == 2 else mask.transpose(2, 0, 1).copy()) for mask in given.masks
    ]
    if len(masks) == 1 and not len(given.boxes) + len(given.points):
        return masks[0]
    boxes = torch.tensor(given.boxes[:, :4], dtype=torch.float32)
    target = {
        "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=size),
        "labels": torch.tensor(given.boxes[:, 4], dtype=torch.int64),
        **{f"masks{number or ''}": mask for number, mask in enumerate(masks)},
    }
    if len(given.points):
        target["keypoints"] = tv_tensors.KeyPoints(given.points[:, :2].astype(np.float32), canvas_size=size)
    return target


def _from_tv_tensors(target: Any, given: Annotations) -> Annotations:
    target = target if isinstance(target, Mapping) else {"masks": target}
    masks = [np.asarray(target[f"masks{number or ''}"]) for number in range(len(given.masks))]
    given = given._replace(masks=[mask if mask.ndim == 2 else mask.transpose(1, 2, 0) for mask in masks])
    if "boxes" in target:
        boxes = np.asarray(target["boxes"]).reshape(-1, 4)
        rows = given.boxes[:, 5] if len(boxes) == len(given.boxes) else np.full(len(boxes), UNKNOWN_ROW)
        given = given._replace(boxes=np.column_stack([boxes, np.asarray(target["labels"]), rows]))
    if "keypoints" in target:
        given = given._replace(points=np.column_stack([np.asarray(target["keypoints"]), given.points[:, 2]]))
    return given
