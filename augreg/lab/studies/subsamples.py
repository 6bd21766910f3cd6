"""A run on part of the images, with a new draw of training and validation images for each seed."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from augreg.lab.training.features import FeatureSet, Views
from augreg.lab.training.splits import Splits, joined, stratified_order, subset


@dataclass(frozen=True)
class Subsample:
    """How many images to train and to validate on, in the classes' proportions.

    Where the validation split is too small, training images that were not drawn make up the number.
    """

    train: int
    val: int

    def of_images(self, splits: Splits, seed: int) -> Splits:
        train, spare, val = self._drawn(
            splits.train.labels, None if splits.val is None else splits.val.labels, seed
        )
        parts = [subset(splits.train, spare)] if len(spare) else []
        parts += [] if splits.val is None else [subset(splits.val, val)]
        return replace(splits, train=subset(splits.train, train), val=joined(parts))

    def of_features(self, sets: dict[str, FeatureSet], seed: int) -> dict[str, FeatureSet]:
        whole, held = sets["train"], sets.get("val")
        train, spare, val = self._drawn(whole.labels, None if held is None else held.labels, seed)
        parts = [whole.plain.take(spare)] + ([] if held is None else [held.plain.take(val)])
        augmented = None if whole.augmented is None else whole.augmented.take(train)
        return {
            "train": FeatureSet(whole.plain.take(train), augmented),
            "val": FeatureSet(Views.joined(parts)),
        }

    def _drawn(
        self, train_labels: np.ndarray, val_labels: np.ndarray | None, seed: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Indexes to train on, and to validate on from the training split and from the validation split."""
        random = np.random.default_rng(seed % 2**64)

        def shuffled(labels: np.ndarray) -> np.ndarray:
            order = random.permutation(len(labels))
            return order[stratified_order(labels[order])]

        order = shuffled(train_labels)
        val = np.arange(0) if val_labels is None else shuffled(val_labels)[: self.val]
        return order[: self.train], order[self.train :][: self.val - len(val)], val
