"""A data set of images that are already in memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from augreg.core import limits
from augreg.core.classes import class_indexes, class_names
from augreg.ops.batch import as_batch, as_clips


class ArrayDataset(Dataset[tuple[Any, Any]]):
    """Images in memory, with their labels. `ar.DataLoader` takes whole batches from it at once.

    Args:
        images: (N, H, W), a channels-last array or a channels-first tensor. Clips have a fifth axis. A loader with
            `device=` reads a tensor that is on that device in place.
        labels: One for each image.
        classes: The names in label order, or a count. By default, integer labels give the names "0", "1" and so on.

    Examples:
        >>> ar.ArrayDataset(np.zeros((4, 8, 8), np.uint8), [0, 1, 0, 1], ["cat", "dog"]).classes
        ['cat', 'dog']
    """

    _given: tuple[np.ndarray, torch.Tensor] | None = None
    targets = None  # class labels need no declaration in a pipeline

    def __init__(self, images: Any, labels: Any, classes: int | Sequence[str] | None = None) -> None:
        self._tensor = isinstance(images, torch.Tensor)
        images = images.detach() if self._tensor else np.asarray(images)
        if images.ndim not in (3, 4, 5):
            raise ValueError(
                f"images must have the shape (N, H, W) or 4 axes, or 5 for clips, not {tuple(images.shape)}"
            )
        if images.ndim == 3:
            images = images[:, None] if self._tensor else images[..., None]
        as_clips(images[:1]) if images.ndim == 5 else as_batch(images)
        self.images = images
        if self._tensor:
            host = images.cpu()
            self.images = (host.float() if host.dtype == torch.bfloat16 else host).movedim(-3, -1).numpy()
            self._given = self.images, images
        self.labels = np.asarray(labels.detach().cpu() if isinstance(labels, torch.Tensor) else labels)
        if self.labels.shape[:1] != self.images.shape[:1]:
            raise ValueError(
                f"there are {len(self.images)} images, and the labels have the shape {self.labels.shape}"
            )
        self.classes = None if classes is None else list(class_names(classes))
        if self.labels.dtype.kind in "iu" and self.labels.ndim == 1:
            if self.classes is not None:
                class_indexes(self.labels, len(self.classes), "ArrayDataset")
            self.labels = self.labels.astype(np.int64, copy=False)
            if (
                classes is None
                and len(self)
                and self.labels.min() >= 0
                and self.labels.max() < limits.MAX_CLASSES
            ):
                self.classes = list(class_names(self.labels.max() + 1))

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        """An image in the form that it was given in, so that any collate function reads its axes right."""
        image, label = self.images[index], self.labels[index]
        if self._tensor:
            image = torch.from_numpy(image).movedim(-1, -3)
        return image, label.item() if self.labels.dtype == np.int64 and label.ndim == 0 else label

    def take(self, indexes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.images[indexes], self.labels[indexes]

    def tensor_on(self, device: torch.device) -> torch.Tensor | None:
        """The channels-first images, if they were given on that device and have not been replaced."""
        images, tensor = self._given or (None, None)
        return tensor if tensor is not None and images is self.images and tensor.device == device else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_given": None}
