"""A user's own names for the entries of a dict of objects."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from augreg.core.checks import choice, show

OWN_ENTRIES = ("boxes", "labels", "polygons", "masks", "keypoints", "index", "source")
_DISPLACED = "other "  # for an entry that has a standard name, beside the user's entry of that meaning


def checked(keys: Any) -> dict[str, str]:
    if not isinstance(keys, Mapping) or not all(isinstance(name, str) for name in keys.values()):
        raise TypeError(f"keys must be a dict such as {{'boxes': 'bbox'}}, not {show(keys)}")
    standard = (*OWN_ENTRIES, "area", "iscrowd")
    if not keys.keys() <= set(standard) and set(keys.values()) <= set(standard):
        turned = {name: own for own, name in keys.items()}
        raise ValueError(f"keys goes from augreg's names to yours. Write keys={turned}")
    result = {choice("each key of keys", name, standard): str(own) for name, own in keys.items()}
    if len(set(result.values())) < len(result):
        raise ValueError(f"keys gives one name to two entries: {result}")
    return {name: own for name, own in result.items() if name != own}


def to_standard(sample: Any, keys: Mapping[str, str]) -> Any:
    if not isinstance(sample, Mapping):
        return sample
    renamed = {name: _DISPLACED + name for name, own in keys.items() if own in sample}
    renamed |= {own: name for name, own in keys.items()}
    return {renamed.get(key, key): value for key, value in sample.items()}


def to_own(result: Mapping[str, Any], given: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    """An entry that was `given` under its standard name alone keeps that name too."""
    renamed = {_DISPLACED + name: name for name in keys} | dict(keys)
    both = {name: result[name] for name, own in keys.items() if name in given and own not in given}
    return both | {renamed.get(key, key): value for key, value in result.items()}
