"""Which images each run of a study trains, validates and tests on: one split, or cross-validation."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from augreg.data.datasets.layout import listed
from augreg.lab.training.groups import assign_groups, joined_groups
from augreg.lab.training.splits import Split, Splits, joined, stratified_order, subset

FOLDS = 5
_FEWEST_IMAGES, _MOST_IMAGES = 100, 1000  # between these, a study cross-validates unless told otherwise


@dataclass(frozen=True)
class Folds:
    """`parts` are disjoint. Each of `layouts` is one fold: the parts of its train, val and test splits."""

    whole: Splits
    parts: tuple[Split, ...]
    layouts: tuple[dict[str, tuple[int, ...]], ...]

    def __len__(self) -> int:
        return len(self.layouts)

    def splits(self, fold: int) -> Splits:
        named = {name: joined([self.parts[at] for at in parts]) for name, parts in self.layouts[fold].items()}
        return replace(self.whole, train=named["train"], val=named.get("val"), test=named["test"])

    def first_id(self, part: int) -> int:
        return sum(map(len, self.parts[:part]))

    def labels(self, split: str) -> np.ndarray:
        """Of that split's images in each fold, one fold after the other."""
        return np.concatenate([self.parts[at].labels for at in self._parts_of(split)])

    def per_image(self, split: str, values: np.ndarray) -> np.ndarray:
        """From (seeds, images in the order of `labels`) to each distinct image's mean over the folds."""
        repeats = len(self._parts_of(split)) // len(set(self._parts_of(split)))
        return values.reshape(len(values), repeats, -1).mean(1)

    def distinct_labels(self, split: str) -> np.ndarray:
        return np.concatenate([self.parts[at].labels for at in dict.fromkeys(self._parts_of(split))])

    @property
    def validated(self) -> bool:
        return "val" in self.layouts[0]

    @property
    def tests_on_validation_images(self) -> bool:
        """Whether the images that validate one fold test another, so that a choice has seen them."""
        return self.validated and bool(set(self._parts_of("val")) & set(self._parts_of("test")))

    def warnings(self) -> list[str]:
        if not self.tests_on_validation_images:
            return self.whole.untested()
        counts = np.bincount(self.labels("test"), minlength=len(self.whole.classes))
        rare = [
            repr(name)
            for name, count in zip(self.whole.classes, counts, strict=True)
            if 0 < count < len(self)
        ]
        return [
            f"Classes with fewer than {len(self)} images are missing from the test set of some folds "
            f"({listed(rare)}), so the test error says next to nothing about them."
        ] * bool(rare)

    def _parts_of(self, split: str) -> list[int]:
        return [at for layout in self.layouts for at in layout[split]]


def make_folds(splits: Splits, count: int | None) -> Folds:
    """`count` folds, or as many as suit the data. A test split that came with the data is never trained on."""
    named = splits.present()
    keeps_test = "test" in splits.given
    pooled = {name: split for name, split in named.items() if name != "test" or not keeps_test}
    size, groups = (
        sum(map(len, pooled.values())),
        joined_groups([splits.groups.get(name) for name in pooled], map(len, pooled.values())),
    )
    most = size if groups is None else len(np.unique(groups))
    if count is None:
        count = FOLDS if _FEWEST_IMAGES <= size < _MOST_IMAGES and most >= FOLDS else 1
    if count == 1:
        return Folds(splits, tuple(named.values()), ({name: (at,) for at, name in enumerate(named)},))
    if not 3 <= count <= size // 2:
        raise ValueError(
            f"{size:,} images can't make {count:,} folds. Use 1 fold, or at least 3 with two images in each"
        )
    if count > most:
        raise ValueError(
            f"{most:,} groups can't make {count:,} folds, since a group stays in one. Use fewer folds"
        )
    pool = joined(list(pooled.values()))
    if groups is None:
        shuffled = stratified_order(pool.labels)
        by_class = shuffled[np.argsort(pool.labels[shuffled], kind="stable")]
        parts = [subset(pool, by_class[fold::count]) for fold in range(count)]
    else:
        folds = assign_groups(pool.labels, groups, [1] * count)
        parts = [subset(pool, np.flatnonzero(folds == fold)) for fold in range(count)]
    layouts = []
    for fold in range(count):
        test = count if keeps_test else (fold + 1) % count
        train = tuple(at for at in range(count) if at not in (fold, test))
        layouts.append({"train": train, "val": (fold,), "test": (test,)})
    if keeps_test:
        note = (
            f"The {size:,} training and validation images are cross-validated in {count} folds. Each fold's "
            f"model is tested on the {len(splits.test):,} test images."
        )
    else:
        note = (
            f"There is no test split, so all {size:,} images are cross-validated in {count} folds: each image "
            "tests one model, validates another and trains the rest."
        )
    notes = (note, *(line for line in splits.notes if not line.startswith("There is no test split")))
    return Folds(replace(splits, notes=notes), (*parts, *[splits.test] * keeps_test), tuple(layouts))
