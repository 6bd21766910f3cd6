"""Labels as people save them (integers, names, a column, one-hot rows) to class indexes."""

import re
from collections import Counter

import numpy as np

from augreg.core import limits


def class_indexes(
    splits: dict[str, np.ndarray], classes: np.ndarray | None
) -> tuple[dict[str, np.ndarray], list[str]]:
    """int64 labels for each array, on one numbering, and the names of the classes."""
    values = {key: _flat(key, labels) for key, labels in splits.items()}
    distinct = {key: np.unique(labels, return_inverse=True) for key, labels in values.items()}
    for key, (found, _) in distinct.items():
        if len(found) > limits.MAX_CLASSES:
            raise ValueError(f"{key} has {len(found):,} classes, over the limit of {limits.MAX_CLASSES:,}")
    if classes is None:
        names = in_order({str(value) for found, _ in distinct.values() for value in found})
    else:
        names = _names(classes)
        for key, labels in splits.items():
            if _is_one_hot(labels) and labels.shape[1] != len(names):
                raise ValueError(f"{key} has {labels.shape[1]} columns, but classes has {len(names)} names")

    index = {name: at for at, name in enumerate(names)}
    numbers = [found for found, _ in distinct.values() if found.dtype.kind == "i"]
    are_indexes = classes is not None and all(((n >= 0) & (n < len(names))).all() for n in numbers)
    result = {}
    for key, (found, inverse) in distinct.items():
        if found.dtype.kind == "i" and are_indexes:
            result[key] = values[key]
            continue
        if unknown := [str(value) for value in found if str(value) not in index]:
            raise _unknown(key, unknown[0], numbers if found.dtype.kind == "i" else [], len(names))
        result[key] = np.array([index[str(value)] for value in found], np.int64)[inverse]
    return result, names


def _is_one_hot(labels: np.ndarray) -> bool:
    return labels.ndim == 2 and min(labels.shape) > 1 and labels.dtype.kind in "buif"


def _flat(key: str, labels: np.ndarray) -> np.ndarray:
    """One int64 or one string per sample."""
    if _is_one_hot(labels):
        ones = (labels == 1).sum(1)
        bad = np.flatnonzero((ones != 1) | (np.count_nonzero(labels, axis=1) != 1))
        if len(bad):
            raise ValueError(
                f"row {bad[0]} of {key} is not one-hot, so these are soft labels or several labels per "
                "image. Give one class per image"
            )
        return labels.argmax(1).astype(np.int64)
    if labels.size != max(labels.shape):
        raise ValueError(f"{key} has shape {labels.shape}. Give one label per image, or one-hot rows")
    labels = labels.ravel()
    if labels.dtype.kind in "SU":
        return _text(labels)
    if labels.dtype.kind not in "buif":
        raise ValueError(f"{key} holds {labels.dtype} values. Give integers or names")
    if labels.dtype.kind == "f":
        bad = np.flatnonzero(~np.isfinite(labels) | (labels != np.rint(labels)))
        if len(bad):
            raise ValueError(f"{key} holds {labels[bad[0]]}, which is no class. Give whole numbers or names")
    return labels.astype(np.int64)


def _text(values: np.ndarray) -> np.ndarray:
    return np.char.decode(values, "utf-8", "backslashreplace") if values.dtype.kind == "S" else values


def _names(classes: np.ndarray) -> list[str]:
    if classes.size > limits.MAX_CLASSES:
        raise ValueError(f"classes has {classes.size:,} names, over the limit of {limits.MAX_CLASSES:,}")
    names = [str(name) for name in _flat("classes", classes)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"classes lists {repeated[0]!r} more than once. Give each class its own name")
    return names


def in_order(names: set[str]) -> list[str]:
    """Numbers sort as numbers, so that 10 and "10" get the same index."""
    if all(re.fullmatch(r"-?[0-9]{1,19}", name) for name in names):
        return sorted(names, key=lambda name: (int(name), name))
    return sorted(names)


def _unknown(key: str, label: str, numbers: list[np.ndarray], count: int) -> ValueError:
    if not numbers:
        return ValueError(f"{key} has the label {label!r}, which is not in classes. Add it there")
    low, high = min(n.min() for n in numbers), max(n.max() for n in numbers)
    fix = "Subtract 1 from the labels" if (low, high) == (1, count) else "Give a name for every label"
    return ValueError(f"the labels run from {low} to {high}, but classes names 0 to {count - 1}. {fix}")
