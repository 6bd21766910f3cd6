"""Class lists and labels as users give them, checked and in one form."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate

from augreg.core import limits
from augreg.core.checks import integer, is_number, show


def class_names(classes: Any) -> tuple[str, ...]:
    """From a count, or from names in the order of their label indexes."""
    if is_number(classes):
        return tuple(map(str, range(integer("classes", classes, 1, limits.MAX_CLASSES))))
    if isinstance(classes, str | bytes | set | frozenset | Mapping) or not isinstance(classes, Iterable):
        raise TypeError(f"classes must be a count, or a list of names in label order, not {show(classes)}")
    listed = classes.tolist() if isinstance(classes, torch.Tensor) else classes
    names = tuple(
        name.decode() if isinstance(name, bytes) else str(name)
        for name in itertools.islice(listed, limits.MAX_CLASSES + 1)
    )
    if not 1 <= len(names) <= limits.MAX_CLASSES:
        raise ValueError(
            f"classes must hold at least 1 name, and at most the limit of {limits.MAX_CLASSES:,}"
        )
    return names


def class_indexes(labels: Any, count: int | None, needed_by: str, other: str = "") -> NDArray[np.int64]:
    """`labels` as int64 on the host. With no `count`, any index that is not negative will do.

    `other` names, for the message, what else `needed_by` would take.
    """
    if isinstance(labels, torch.Tensor):
        labels = labels.detach().cpu()
        labels = labels.float() if labels.is_floating_point() else labels
    array = np.asarray(labels)
    if array.ndim == 2 and array.shape[1] == 1 and array.dtype.kind in "iu":
        array = array[:, 0]
    if array.size and (array.dtype.kind not in "iu" or array.ndim > 1):
        raise TypeError(
            f"{needed_by} needs labels that are integer class indexes, one per image{other}, and these are "
            f"{array.dtype} with the shape {array.shape}"
        )
    if array.size and (array.min() < 0 or (count is not None and array.max() >= count)):
        wrong = array.min() if array.min() < 0 else array.max()
        allowed = "is never negative" if count is None else f"lies in 0..{count - 1} for {count} classes"
        raise ValueError(f"{needed_by} got the label {wrong}, and a class index {allowed}")
    return array.astype(np.int64)


def one_hot(labels: NDArray[np.int64], count: int) -> NDArray[np.float32]:
    targets = np.zeros((*labels.shape, count), np.float32)
    np.put_along_axis(targets, labels[..., None], 1, -1)
    return targets


def untouched(targets: Any, single: bool) -> Any:
    """Targets that no step reads: numbers as a tensor, class indexes as int64, anything else as it is."""
    if isinstance(targets, list | tuple) and targets and isinstance(targets[0], torch.Tensor):
        return untouched(torch.stack(targets), single) if len({t.shape for t in targets}) == 1 else targets
    if not isinstance(targets, torch.Tensor):
        try:
            array = np.array(targets, order="C")
        except ValueError:  # of unequal lengths
            return targets
        if array.dtype.kind not in "biufc":
            return targets
        targets = torch.from_numpy(array.astype(array.dtype.newbyteorder("="), copy=False))
    integers = not (targets.is_floating_point() or targets.is_complex() or targets.dtype == torch.bool)
    return targets.long() if integers and targets.ndim == (0 if single else 1) else targets


def collated(column: list[Any]) -> Any:
    """As torch would stack them. What it can't stack, such as None or a path, stays a list."""
    try:
        return default_collate(column)
    except (TypeError, RuntimeError, KeyError, IndexError):
        return column
