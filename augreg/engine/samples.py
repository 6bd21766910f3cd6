"""Take a list of data set samples apart into images and labels, and put the batch back in their form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from augreg.core.classes import collated
from augreg.targets.target import Declaration


class Parts(NamedTuple):
    images: Any
    labels: Any = None
    rest: Any = ()  # the samples' other fields, collated: a list for tuples, a dict for dicts
    keys: tuple[str, str | None] | None = None  # with no label key, the targets are entries of their own

    def join(self, images: Any, targets: Any) -> Any:
        if self.keys is not None:
            image_key, label_key = self.keys
            entries = {} if targets is None else targets if label_key is None else {label_key: targets}
            return {**self.rest, image_key: images, **entries}
        return images if targets is None else (images, targets, *self.rest)


def split(
    samples: Sequence[Any],
    image_key: str | None = None,
    label_key: str | None = None,
    needed_by: str | None = None,
    declared: Declaration | None = None,
) -> Parts:
    """`needed_by` names a step that can't work without labels."""
    first = samples[0]
    if isinstance(first, Mapping):
        image_key = image_key or "image"
        spread = isinstance(declared, Mapping) and (
            label_key is None or not declared.keys().isdisjoint(first)
        )
        if spread and needed_by and label_key not in (None, "label"):
            raise ValueError(f"beside a dict of targets, a sample's class must be 'label', not {label_key!r}")
        label_key = label_key or ("label" if "label" in first else None)
        if declared is not None and not spread and label_key is None and len(first) > 1:
            raise ValueError(
                f"the pipeline declares targets, and the samples have no key 'label', only {list(first)}. Set "
                "label_key= on ar.DataLoader, or declare a dict, such as targets={'mask': ar.Segmentation()}"
            )
        if needed_by and label_key is None and not spread:
            raise ValueError(
                f"{needed_by} needs labels, and the samples have no key 'label', only {list(first)}. "
                "Set label_key= on ar.DataLoader"
            )
        for name, key in (("image_key", image_key), ("label_key", label_key)):
            if key is not None and key not in first:
                raise ValueError(
                    f"the samples have no key {key!r}, only {list(first)}. Set {name}= on ar.DataLoader"
                )
        if spread:
            entries = [
                {key: value for key, value in sample.items() if key != image_key} for sample in samples
            ]
            images = [sample[image_key] for sample in samples]
            return Parts(images, entries if len(first) > 1 else None, {}, (image_key, None))
        columns = {key: [sample[key] for sample in samples] for key in first}
        images, labels = columns.pop(image_key), columns.pop(label_key, None)
        return Parts(
            images,
            labels,
            {key: collated(column) for key, column in columns.items()},
            (image_key, label_key),
        )
    if not isinstance(first, tuple | list):
        return Parts(list(samples))
    images, *others = map(list, zip(*samples, strict=True))
    return Parts(images, others[0], [collated(column) for column in others[1:]]) if others else Parts(images)
