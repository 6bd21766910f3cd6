"""torchvision's calling convention: an image, or in v2 any nest of images and `tv_tensors`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import PIL.Image
import torch

from augreg.conversion.context import Context
from augreg.conversion.native_run import NativeRun, Sample, Unsupported
from augreg.ops.batch import Stack
from augreg.steps.foreign_calls import seeded
from augreg.steps.libraries import is_v2, leaves, name_of
from augreg.targets import Objects

Inputs = tuple[Any, ...]

_TAKE_ARRAYS = ("tv.ToPILImage", "tv.ToTensor", "tv.ToImage", "timm.MaybeToTensor")


class PositionalConvention:
    chance = 1.0
    needs_original = False

    def __init__(self, transform: Any) -> None:
        self.members = list(transform.transforms) if name_of(transform) == "tv.Compose" else [transform]
        self._takes_targets = is_v2(transform) or all(map(is_v2, leaves(transform)))
        self._takes_arrays = name_of(next(leaves(transform), None)) in _TAKE_ARRAYS

    def pack(self, arguments: Inputs, keywords: dict[str, Any]) -> tuple[Inputs, bool]:
        if keywords or not arguments:
            raise TypeError("a torchvision transform takes the image, and any targets, by position")
        return arguments, False

    def unpack(self, inputs: Inputs) -> Any:
        return inputs[0] if len(inputs) == 1 else inputs

    def context(self, inputs: Inputs) -> Context:
        image = self._first_image(inputs)
        if isinstance(image, PIL.Image.Image):
            if image.mode not in ("RGB", "L"):
                raise Unsupported(f"its image has the mode {image.mode}")
            return Context("pil")
        if str(image.dtype).removeprefix("torch.") not in ("uint8", "float32"):
            raise Unsupported(f"its image is {image.dtype}")
        if isinstance(image, np.ndarray):
            return Context("array", floats=image.dtype == np.float32)
        if image.ndim != 3 or not image.is_cpu or image.requires_grad:
            raise Unsupported("it is a batch, is on a device, or needs gradients")
        return Context("tensor", image.is_floating_point(), options={"tv_tensor": _kind(image) == "Image"})

    def _first_image(self, inputs: Inputs) -> Any:
        """As in v2, a plain tensor is an image only if it is the first, and the sample has no other."""
        items = list(_items(inputs)) if self._takes_targets else inputs[: len(inputs) == 1]
        found = (
            item
            for kinds in (("PIL", "Image"), ("Tensor", "ndarray"))
            for item in items
            if _kind(item) in kinds
        )
        image = next(found, None)
        if image is None or (
            isinstance(image, np.ndarray) and not (self._takes_arrays and image.ndim in (2, 3))
        ):
            raise Unsupported("it has no image of a type that augreg takes here")
        return image

    def original(self, members: Sequence[Any]) -> Callable[[Inputs, int], Inputs]:
        def call(inputs: Inputs, seed: int) -> Inputs:
            with seeded(members, seed):
                for member in members:
                    inputs = member(*inputs) if len(inputs) > 1 else (member(*inputs),)
            return inputs

        return call

    def native(self, run: NativeRun, inputs: Inputs) -> Inputs:
        image = self._first_image(inputs)
        stack = _stack(image)
        if len(inputs) == 1 and inputs[0] is image:
            return (_image(run, run.draw(stack), stack),)
        boxes = next((item for item in _items(inputs) if _kind(item) == "BoundingBoxes"), None)
        sample = run.draw(stack, None if boxes is None else _objects(boxes.format.name), boxes)

        def moved(item: Any) -> Any:
            kind = _kind(item)
            if item is image:
                return _image(run, sample, stack)
            if kind in ("PIL", "Image", "Video") or (kind == "ndarray" and self._takes_arrays):
                if kind != _kind(image) or self.context((item,)) != self.context((image,)):
                    raise Unsupported("its images are of different types")
                return _image(run, sample, _stack(item))
            return _target(run, sample, item, kind) if kind in _TARGETS else item

        result: Inputs = _mapped(moved, inputs)
        return result


def _kind(item: Any) -> str:
    if isinstance(item, PIL.Image.Image):
        return "PIL"
    kind = type(item)
    if kind in (torch.Tensor, np.ndarray):
        return kind.__name__
    own = (base.__name__ for base in kind.__mro__ if base.__module__.startswith("torchvision.tv_tensors."))
    return next(own, "")


def _items(nest: Any) -> Iterator[Any]:
    if isinstance(nest, Mapping | list | tuple):
        for item in nest.values() if isinstance(nest, Mapping) else nest:
            yield from _items(item)
    else:
        yield nest


def _mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, Mapping):
        return {key: _mapped(function, item) for key, item in nest.items()}
    if isinstance(nest, list | tuple):
        return getattr(nest, "_make", type(nest))(_mapped(function, item) for item in nest)
    return function(nest)


def _stack(image: Any) -> Stack:
    if isinstance(image, torch.Tensor):
        return image.numpy()[None]
    array = np.asarray(image)
    return array[None, None] if array.ndim == 2 else array.transpose(2, 0, 1)[None]


def _image(run: NativeRun, sample: Sample, stack: Stack) -> Any:
    if run.after.form == "tensor":
        tensor = sample.image(stack, channels_last=False)
        return _tv_tensors().Image(tensor) if run.after.options.get("tv_tensor") else tensor
    if run.after.form == "array" or stack.shape[1] not in (1, 3):
        raise Unsupported("its image is an array, or has neither one channel nor three")
    planes = sample.image(stack, channels_last=True).numpy()
    return PIL.Image.fromarray(planes[0] if len(planes) == 1 else planes.transpose(1, 2, 0))


def _tv_tensors() -> Any:
    return sys.modules["torchvision.tv_tensors"]


@functools.cache
def _objects(box_format: str) -> Objects:
    return Objects(box_format.lower(), box_format.lower(), min_size=0, fit="corners")


def _mask(sample: Sample, mask: np.ndarray, like: Any) -> np.ndarray:
    planes = sample.masks(mask.reshape(-1, *mask.shape[-2:]))
    return planes.reshape(*mask.shape[:-2], *sample.size)


def _boxes(sample: Sample, boxes: np.ndarray, like: Any) -> np.ndarray:
    """torchvision keeps every row. A box that is gone has no area, so that SanitizeBoundingBoxes removes it."""
    if getattr(like, "clamping_mode", "soft") is None:
        raise Unsupported("its boxes are not clamped")
    result = np.zeros(boxes.shape, np.float32)
    moved, kept = sample.boxes(_objects(like.format.name), like)
    result[kept] = moved
    return result


def _keypoints(sample: Sample, points: np.ndarray, like: Any) -> np.ndarray:
    return sample.points(points.reshape(-1, 2))[0].reshape(points.shape)


_TARGETS = {"Mask": _mask, "BoundingBoxes": _boxes, "KeyPoints": _keypoints}


def _target(run: NativeRun, sample: Sample, target: Any, kind: str) -> Any:
    if not target.is_cpu or target.dtype == torch.bfloat16:
        raise Unsupported(f"its {kind} is on a device, or is bfloat16")
    values = target.numpy()
    moved = torch.from_numpy(_TARGETS[kind](sample, values, target) if run.moves_targets else values)
    if moved.is_floating_point() and not target.is_floating_point():
        moved = moved.round()
    moved = moved.to(target.dtype).to(run.after.options.get("target_dtypes", {}).get(kind) or target.dtype)
    if run.after.options.get("pure_targets"):
        return moved
    return _tv_tensors().wrap(moved, like=target, **({} if kind == "Mask" else {"canvas_size": sample.size}))
