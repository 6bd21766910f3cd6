"""Dividing images so that each group, such as one patient's images, stays in one part."""

from collections.abc import Iterable, Sequence

import numpy as np


def assign_groups(
    labels: np.ndarray, groups: np.ndarray, shares: Sequence[float], seed: int = 0
) -> np.ndarray:
    """Each image's part. Every class is divided as nearly by `shares` as whole groups allow.

    The largest groups are placed first, each in the part that its classes lack most.
    """
    codes = np.unique(groups, return_inverse=True)[1]
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    shuffled = np.random.RandomState(seed).permutation(len(members))  # the legacy stream never changes
    totals, wanted = np.bincount(labels), np.array(shares, np.float64)
    counts, parts = np.zeros((len(wanted), len(totals))), np.empty(len(labels), np.int64)
    for own in sorted((members[at] for at in shuffled), key=len, reverse=True):
        classes, added = np.unique(labels[own], return_counts=True)
        # How far it would raise the squared distance from the shares, with each class counting alike.
        costs = (counts[:, classes] + added / 2) @ (added / totals[classes] ** 2) / wanted
        parts[own] = part = np.lexsort((counts.sum(1) / wanted, costs.round(12)))[0]
        counts[part, classes] += added
    return parts


def joined_groups(parts: Sequence[np.ndarray | None], lengths: Iterable[int]) -> np.ndarray | None:
    """Of several splits, one after the other. In a split that has no groups, each image is one."""
    if all(groups is None for groups in parts):
        return None
    return np.concatenate(
        [
            [f"image {at} of part {number}" for at in range(length)] if groups is None else groups
            for number, (groups, length) in enumerate(zip(parts, lengths, strict=True))
        ]
    )


def held_out_groups(labels: np.ndarray, groups: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Which images to hold out: about `count`, in whole groups, and never all the images of a class."""
    held = assign_groups(labels, groups, (len(labels) - count, count), seed) == 1
    for label in np.setdiff1d(labels, labels[~held]):
        if not (labels[~held] == label).any():
            held &= groups != groups[labels == label][0]
    # With few groups the shares leave a class, or all of them, with nothing held out. Its smallest group goes.
    for label in np.setdiff1d(labels, labels[held]):
        names, sizes = np.unique(groups[np.isin(groups, groups[labels == label])], return_counts=True)
        for name in names[np.argsort(sizes, kind="stable")] if not (labels[held] == label).any() else ():
            rest = ~held & (groups != name)
            if not len(np.setdiff1d(labels, labels[rest])):
                held = ~rest
                break
    return held
