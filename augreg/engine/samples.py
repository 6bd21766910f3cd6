"""Take a list of data set samples apart into images and labels, and put the batch back in their form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch.utils.data import default_collate


class Parts(NamedTuple):
    images: Any
    labels: Any = None
    rest: Any = ()  # the samples' other fields, collated: a list for tuples, a dict for dicts
    keys: tuple[str, str | None] | None = None

    def join(self, images: Any, targets: Any) -> Any:
        if self.keys is not None:
            image_key, label_key = self.keys
            return {**self.rest, image_key: images, **({} if targets is None else {label_key: targets})}
        return images if targets is None else (images, targets, *self.rest)


def split(
    samples: Sequence[Any],
    image_key: str | None = None,
    label_key: str | None = None,
    needed_by: str | None = None,
) -> Parts:
    """`needed_by` names a step that can't work without labels."""
    first = samples[0]
    if isinstance(first, Mapping):
        image_key = image_key or "image"
        label_key = label_key or ("label" if "label" in first else None)
        if needed_by and label_key is None:
            raise ValueError(
                f"{needed_by} needs labels, and the samples have no key 'label', only {list(first)}. "
                "Set label_key= on ar.DataLoader"
            )
        for name, key in (("image_key", image_key), ("label_key", label_key)):
            if key is not None and key not in first:
                raise ValueError(
                    f"the samples have no key {key!r}, only {list(first)}. Set {name}= on ar.DataLoader"
                )
        columns = {key: [sample[key] for sample in samples] for key in first}
        images, labels = columns.pop(image_key), columns.pop(label_key, None)
        return Parts(
            images,
            labels,
            {key: _collated(column) for key, column in columns.items()},
            (image_key, label_key),
        )
    if not isinstance(first, tuple | list):
        return Parts(list(samples))
    images, *others = map(list, zip(*samples, strict=True))
    return Parts(images, others[0], [_collated(column) for column in others[1:]]) if others else Parts(images)


def _collated(column: list[Any]) -> Any:
    """As torch would stack them. What it can't stack, such as None or a path, stays a list."""
    try:
        return default_collate(column)
    except (TypeError, RuntimeError):
        return column
