"""Test-time augmentation."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from augreg.core.checks import choice, show
from augreg.core.rng import Ints
from augreg.guard.poses import POSES
from augreg.guard.rules import FORBIDDEN
from augreg.pipeline import Pipeline
from augreg.targets import BinaryMasks, Segmentation, sides

_Kind = TypeVar("_Kind")


@torch.no_grad()
def tta(
    model: Callable[[Tensor], Any],
    pipeline: Pipeline,
    images: Any,
    poses: Iterable[str] = ("identity", "hflip"),
) -> Tensor:
    """The model's class probabilities for `pipeline.for_eval()(images)`, averaged over `poses`.

    The model runs in evaluation mode, on its own device. One logit is read as a binary model's, and so is each
    plane if the pipeline has `targets=ar.BinaryMasks()`. A segmenter's masks are turned back before they are averaged,
    and the classes in `Segmentation(swap=)` trade places again. With the pipeline's guard table, a mirrored image's
    "d" counts for "b". A guarded class that has no meaning in a pose keeps the probability that the upright image
    gives it.

    Args:
        model: returns (N, K) or (N, K, H, W) logits, an object with `.logits`, or torchvision's {"out": logits}.
        pipeline: its evaluation form prepares the images.
        images: one image or a batch, as a pipeline takes them.
        poses: the flips and quarter turns to average over, by the guard's names for them.

    Examples:
        >>> segmenter = torch.nn.Conv2d(3, 5, 1)
        >>> ar.tta(segmenter, ar.Pipeline([ar.Resize(8)]), np.zeros((2, 16, 24, 3), np.uint8)).shape
        torch.Size([2, 5, 8, 12])
    """
    if not isinstance(pipeline, Pipeline):
        raise TypeError(
            f"pipeline must be an ar.Pipeline, not {show(pipeline)}: call tta(model, pipeline, images)"
        )
    if isinstance(poses, str) or not isinstance(poses, Iterable):
        raise TypeError(f"poses must be a list such as ['identity', 'hflip'], not {show(poses)}")
    poses = [choice("each of poses", pose, POSES) for pose in poses]
    if not poses:
        raise ValueError("poses is empty, so there is nothing to average")

    batch = pipeline.for_eval()(images)
    if not isinstance(batch, Tensor):
        raise ValueError("tta needs a stacked batch, so the pipeline must have batching='stack'")
    single = batch.ndim == 3 + pipeline.spec.clips
    weights = model.parameters() if isinstance(model, nn.Module) else iter(())
    if (like := next((weight for weight in weights if weight.is_floating_point()), None)) is not None:
        batch = batch.to(like.device, like.dtype)
    batch = batch[None] if single else batch

    with _evaluating(model):
        logits = {pose: _logits(model, batch, pose) for pose in dict.fromkeys(poses)}
        width, is_mask = logits[poses[0]].shape[1], logits[poses[0]].ndim > 2
        if is_mask and _declared(pipeline, BinaryMasks) is not None:
            mean = sum(logits[pose].sigmoid() for pose in poses) / len(poses)
        else:
            meanings = {pose: _meanings(pipeline, pose, max(width, 2), is_mask) for pose in logits}
            if "identity" not in logits and any((one == FORBIDDEN).any() for one in meanings.values()):
                logits["identity"] = _logits(model, batch, "identity")
            if width == 1:  # the logit of class 1 against class 0
                logits = {pose: torch.cat([torch.zeros_like(one), one], 1) for pose, one in logits.items()}
            mean = sum(_probabilities(logits, pose, meanings[pose]) for pose in poses) / len(poses)
    assert isinstance(mean, Tensor)
    return mean[0, -width:] if single else mean[:, -width:]


@contextlib.contextmanager
def _evaluating(model: object) -> Iterator[None]:
    """Restores each module's own mode, because a frozen backbone may differ from its head."""
    modes = {module: module.training for module in model.modules()} if isinstance(model, nn.Module) else {}
    try:
        if isinstance(model, nn.Module):
            model.eval()
        yield
    finally:
        for module, training in modes.items():
            module.training = training


def _turned(images: Tensor, matrix: np.ndarray) -> Tensor:
    upright = images if matrix[0, 0] else images.transpose(-1, -2)
    return upright.flip([axis for axis, row in zip((-1, -2), matrix, strict=True) if row.sum() < 0])


def _logits(model: Callable[[Tensor], Any], batch: Tensor, pose: str) -> Tensor:
    """For the batch in this pose. Masks are turned back."""
    output = model(_turned(batch, POSES[pose]))
    logits = (
        output["out"]
        if isinstance(output, Mapping) and "out" in output
        else getattr(output, "logits", output)
    )
    if not isinstance(logits, Tensor) or logits.ndim not in (2, 4):
        given = f"the shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else type(logits).__name__
        raise ValueError(
            f"tta needs (N, K) logits, or (N, K, H, W) for masks, and the model returned {given}"
        )
    return logits.float() if logits.ndim == 2 else _turned(logits.float(), POSES[pose].T)


def _declared(pipeline: Pipeline, kind: type[_Kind]) -> _Kind | None:
    targets = pipeline.spec.targets
    declared = targets.values() if isinstance(targets, Mapping) else [targets]
    masks = [one for one in declared if isinstance(one, Segmentation | BinaryMasks)]
    return masks[0] if masks and isinstance(masks[0], kind) else None


def _meanings(pipeline: Pipeline, pose: str, count: int, is_mask: bool) -> Ints:
    """The class that each class looks like in this pose, or FORBIDDEN."""
    classes, meanings = np.arange(count), np.arange(count)
    if is_mask and (masks := _declared(pipeline, Segmentation)) and np.linalg.det(POSES[pose]) < 0:
        pairs = masks.bind(pipeline.route.program).swap
        if pairs and np.max(pairs) >= count:
            raise ValueError(f"the model returns {count} logits, and swap has the index {np.max(pairs)}")
        meanings = sides.permutation(pairs, count)
    if pipeline.guard is None:
        return meanings
    guard = copy.copy(pipeline.guard)
    guard.relabel = True  # the table says what a pose shows, whether or not training may use it
    rules = guard.bind(pipeline.classes)
    guarded = rules.guarded(classes)
    meanings[guarded] = rules.judge(classes[guarded], np.tile(POSES[pose], (guarded.sum(), 1, 1)))
    known = len(pipeline.classes) if pipeline.classes else max(count, meanings.max() + 1)
    if known != count:
        raise ValueError(f"the model returns {count} logits, and the pipeline's guard is for {known} classes")
    return meanings


def _probabilities(logits: dict[str, Tensor], pose: str, meanings: Ints) -> Tensor:
    known = np.flatnonzero(meanings != FORBIDDEN)
    among_known = logits[pose][:, meanings[known].tolist()].softmax(1)
    if len(known) == len(meanings):
        return among_known
    result = logits["identity"].softmax(1)
    result[:, known.tolist()] = among_known * result[:, known.tolist()].sum(1, keepdim=True)
    return result
