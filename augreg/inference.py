"""Test-time augmentation."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from augreg.core.checks import choice, show
from augreg.core.rng import Ints
from augreg.guard.poses import POSES
from augreg.guard.rules import FORBIDDEN
from augreg.pipeline import Pipeline


@torch.no_grad()
def tta(
    model: Callable[[Tensor], Any],
    pipeline: Pipeline,
    images: Any,
    poses: Iterable[str] = ("identity", "hflip"),
) -> Tensor:
    """The model's class probabilities for `pipeline.for_eval()(images)`, averaged over `poses`.

    `model` returns (N, K) logits, or an object with `.logits`; one logit is read as a binary classifier's. It runs
    in evaluation mode, on its own device. With the pipeline's guard table, a mirrored image's "d" counts for "b".
    A guarded class that has no meaning in a pose keeps the probability that the upright image gives it.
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
    single = batch.ndim == 3 + pipeline.spec.clips
    weights = model.parameters() if isinstance(model, nn.Module) else iter(())
    if (like := next((weight for weight in weights if weight.is_floating_point()), None)) is not None:
        batch = batch.to(like.device, like.dtype)
    batch = batch[None] if single else batch

    with _evaluating(model):
        logits = {pose: _logits(model(_posed(batch, pose))) for pose in dict.fromkeys(poses)}
        width = logits[poses[0]].shape[1]
        if width == 1:  # the logit of class 1 against class 0
            logits = {pose: nn.functional.pad(one, (1, 0)) for pose, one in logits.items()}
        meanings = {pose: _meanings(pipeline, pose, max(width, 2)) for pose in logits}
        if "identity" not in logits and any((one == FORBIDDEN).any() for one in meanings.values()):
            logits["identity"] = nn.functional.pad(_logits(model(batch)), (int(width == 1), 0))
    mean = torch.stack([_probabilities(logits, pose, meanings[pose]) for pose in poses]).mean(0)[:, -width:]
    return mean[0] if single else mean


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


def _posed(batch: Tensor, pose: str) -> Tensor:
    matrix = POSES[pose]
    upright = batch if matrix[0, 0] else batch.transpose(-1, -2)
    return upright.flip([axis for axis, row in zip((-1, -2), matrix, strict=True) if row.sum() < 0])


def _logits(output: Any) -> Tensor:
    logits = getattr(output, "logits", output)
    if not isinstance(logits, Tensor) or logits.ndim != 2:
        given = f"the shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else type(logits).__name__
        raise ValueError(f"tta needs a classifier that returns (N, K) logits, and the model returned {given}")
    return logits.float()


def _meanings(pipeline: Pipeline, pose: str, count: int) -> Ints:
    """The class that each class looks like in this pose, or FORBIDDEN."""
    meanings = np.arange(count)
    if pipeline.guard is None:
        return meanings
    guard = copy.copy(pipeline.guard)
    guard.relabel = True  # the table says what a pose shows, whether or not training may use it
    rules = guard.bind(pipeline.classes)
    guarded = rules.guarded(meanings)
    meanings[guarded] = rules.judge(meanings[guarded], np.tile(POSES[pose], (guarded.sum(), 1, 1)))
    classes = len(pipeline.classes) if pipeline.classes else max(count, meanings.max() + 1)
    if classes != count:
        raise ValueError(
            f"the model returns {count} logits, and the pipeline's guard is for {classes} classes"
        )
    return meanings


def _probabilities(logits: dict[str, Tensor], pose: str, meanings: Ints) -> Tensor:
    known = np.flatnonzero(meanings != FORBIDDEN)
    among_known = logits[pose][:, meanings[known].tolist()].softmax(1)
    if len(known) == len(meanings):
        return among_known
    result = logits["identity"].softmax(1)
    result[:, known.tolist()] = among_known * result[:, known.tolist()].sum(1, keepdim=True)
    return result
