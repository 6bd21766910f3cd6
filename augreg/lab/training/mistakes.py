"""Where a trained classifier goes wrong on the test set, and how sure that measurement is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypedDict

import numpy as np

from augreg.data.datasets.image_files import ImageFiles
from augreg.data.datasets.layout import listed
from augreg.lab.auditing.evidence import Proportion
from augreg.lab.training.metrics import balanced_error
from augreg.lab.training.splits import Split, Splits

_TINY_CLASS = 20  # test images. With fewer, even a perfect recall may truly be below 85%
_UNEQUAL = 3  # the largest training class over the smallest
_MOST_CONFUSIONS, _MOST_FILES = 20, 20
_PRINTED_CLASSES, _PRINTED_CONFUSIONS, _PRINTED_FILES = 30, 5, 3


class Recall(TypedDict):
    recall: float
    interval: list[float]
    images: int


class Confusion(TypedDict):
    """`files` are the first few images, by their path or else by their place in the test set."""

    true: str
    predicted: str
    count: int
    files: list[str]


class Mistakes(TypedDict):
    """Intervals are Wilson's, at 95%."""

    test_interval: list[float]
    balanced_error: float
    per_class: dict[str, Recall]
    confusions: list[Confusion]
    warnings: list[str]


def find_mistakes(predictions: Sequence[int], splits: Splits, balanced: bool) -> Mistakes:
    """`splits` as they were opened, so that they know their files. `balanced` is how the model was trained."""
    names, labels, chosen = splits.classes, splits.test.labels, np.asarray(predictions)
    wrong = chosen != labels
    error = Proportion(int(wrong.sum()), len(labels))
    recalls = {
        names[label]: Proportion(int((~wrong[labels == label]).sum()), int((labels == label).sum()))
        for label in np.unique(labels)
    }
    pairs = defaultdict(list)
    for row in np.flatnonzero(wrong).tolist():
        pairs[names[labels[row]], names[chosen[row]]].append(row)
    commonest = sorted(pairs.items(), key=lambda item: -len(item[1]))[:_MOST_CONFUSIONS]
    return {
        "test_interval": [error.low, error.high],
        "balanced_error": balanced_error(chosen, labels),
        "per_class": {
            name: {"recall": one.value, "interval": [one.low, one.high], "images": one.total}
            for name, one in recalls.items()
        },
        "confusions": [
            {"true": a, "predicted": b, "count": len(rows), "files": _files(splits.test, rows[:_MOST_FILES])}
            for (a, b), rows in commonest
        ],
        "warnings": list(_warnings(recalls, splits, balanced)),
    }


def _files(test: Split, rows: list[int]) -> list[str]:
    return [str(test.paths[row]) if isinstance(test, ImageFiles) else f"test image {row}" for row in rows]


def _warnings(recalls: dict[str, Proportion], splits: Splits, balanced: bool) -> Iterator[str]:
    tiny = sorted((one.total, name) for name, one in recalls.items() if one.total < _TINY_CLASS)
    if tiny:
        yield (
            f"Some classes have too few test images for their recall to mean much: "
            f"{listed(f'{name!r} has only {count}' for count, name in tiny)}."
        )
    sizes = np.unique(splits.train.labels, return_counts=True)[1]
    if sizes.max() >= _UNEQUAL * sizes.min() and not balanced:
        yield (
            f"The classes have from {sizes.min():,} to {sizes.max():,} training images. If each matters equally, "
            "go by the balanced error, and try 'training: {balance_classes: true}'."
        )


def described(found: Mistakes) -> str:
    low, high = found["test_interval"]
    lines = [
        f"The test error's 95% interval is {low:.1%} to {high:.1%}. "
        f"The balanced error, in which every class counts the same, is {found['balanced_error']:.2%}.",
        "",
    ]
    worst = sorted(found["per_class"].items(), key=lambda item: item[1]["recall"])[:_PRINTED_CLASSES]
    width = max(len(name) for name, _ in [*worst, ("class", None)])
    lines.append(f"{'class':{width}}  recall  95% interval  test images")
    for name, one in worst:
        interval = "{:.0%} to {:.0%}".format(*one["interval"])
        lines.append(f"{name:{width}}  {one['recall']:6.1%}  {interval:>12}  {one['images']:11,}")
    if found["confusions"]:
        lines += ["", "The commonest confusions:"]
    for pair in found["confusions"][:_PRINTED_CONFUSIONS]:
        files = ", ".join(pair["files"][:_PRINTED_FILES])
        lines.append(f"  {pair['count']:,} of {pair['true']!r} taken for {pair['predicted']!r}: {files}")
    return "\n".join([*lines, "", *(f"Warning: {warning}" for warning in found["warnings"])]).rstrip()
