"""The images that a probe trains on and is judged on, in memory and at the size that it sees them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from augreg.data.datasets.arrays import ArrayDataset
from augreg.lab.auditing.examples import Examples, border_of, hold_out
from augreg.lab.progress import progress_bar
from augreg.lab.training.splits import balanced_rows
from augreg.ops.batch import as_batch
from augreg.pipeline import Pipeline
from augreg.steps import Resize
from augreg.steps.base import Step

_NEARLY_SQUARE, _MOST_OBLONG = 1.15, 8


@dataclass(frozen=True)
class ProbeData:
    """`training` and `held` have each class's rows of `dataset`. `border` has a pipeline's arguments."""

    dataset: ArrayDataset
    training: list[np.ndarray]
    held: list[np.ndarray]
    border: dict[str, Any]

    @classmethod
    def load(
        cls,
        examples: Examples,
        orient: list[Step],
        size: tuple[int, int],
        train_size: int | None,
        progress: bool,
    ) -> "ProbeData":
        training, held = hold_out(examples, train_size)
        groups, count = [*training, *held], len(examples.classes)
        lengths = list(map(len, groups))
        pixels = _shrunk(examples, np.concatenate(groups), orient, size, progress)
        dataset = ArrayDataset(pixels, np.repeat(np.arange(2 * count) % count, lengths), count)
        rows = np.split(np.arange(len(pixels)), np.cumsum(lengths)[:-1])
        return cls(dataset, rows[:count], rows[count:], border_of(list(pixels[:: max(1, len(pixels) // 64)])))

    @property
    def train_size(self) -> int:
        return sum(map(len, self.training))

    @property
    def balanced(self) -> np.ndarray:
        """The training rows, with small classes repeated to the size of the largest."""
        return balanced_rows(self.dataset.labels[: self.train_size])  # which come first


def stored_sizes(examples: Examples, orient: list[Step]) -> np.ndarray:
    """(N, 2) heights and widths of some upright images."""
    upright = Pipeline(orient, seed=0)
    return np.array([upright.plan(examples.images([index])).sizes[0] for index in examples.some(64)])


def pose_size(sizes: np.ndarray) -> tuple[int, int]:
    """The typical shape, at about 32×32 pixels, or at 48×48 for larger images."""
    aspects = np.clip(sizes[:, 0] / sizes[:, 1], 1 / _MOST_OBLONG, _MOST_OBLONG)
    low, aspect, high = np.quantile(aspects, (0.1, 0.5, 0.9)).tolist()
    if low < _NEARLY_SQUARE and high > 1 / _NEARLY_SQUARE:
        aspect = 1  # not nearly all are tall, or wide, and on a square every pose is exact
    side = float(np.median(np.sqrt(sizes.prod(1))))
    side = 48 if side >= 48 else min(max(side, 24), 32)
    return round(side * aspect**0.5), round(side / aspect**0.5)


def _shrunk(
    examples: Examples, indexes: np.ndarray, orient: list[Step], size: tuple[int, int], progress: bool
) -> np.ndarray:
    """(N, H, W, C) bytes of that size, each image scaled so that its own range fits."""
    sizes = stored_sizes(examples, orient)
    resize = Pipeline([*orient, Resize(size)], seed=0)
    step = int(np.clip(2**25 // sizes.prod(1).max(), 2, 256))
    enough = max(size) if np.median(sizes) >= 2 * max(size) else None  # asking costs a look at each header
    channels = as_batch(examples.images(indexes[:1])).channels
    pixels = np.empty((len(indexes), *size, channels), np.uint8)
    with progress_bar("Loading images", len(indexes), "image", progress, delay=1, leave=False) as bar:
        for start in range(0, len(indexes), step):
            images = resize(examples.images(indexes[start : start + step], enough))
            if not images.isfinite().all():
                raise ValueError("an image holds NaN or infinite values. Remove or replace them")
            low, high = (
                images.amin((1, 2, 3), keepdim=True).clamp(max=0),
                images.amax((1, 2, 3), keepdim=True),
            )
            # Bytes stay as they are, unless the image is so dark that rounding would cost its detail.
            span = (high - low).clamp(min=1e-6)
            scaled = (images - low) / torch.where(span < 0.1, 10 * span, span.clamp(min=1))
            pixels[start : start + step] = (255 * scaled).round().permute(0, 2, 3, 1).numpy()
            bar.update(len(images))
    return pixels
