"""Declaring a data set's masks or objects to the pipeline, in the form that is drawn."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from augreg.targets import BinaryMasks, Keypoints, Objects, Segmentation, Target
from augreg.targets.target import Declaration


def declared_for(own: Target, given: Declaration | None) -> tuple[Target, list[str]]:
    """The config's target of the kind that the data has, with the data's `own` formats, and notes for the user."""
    listed = list(given.values()) if isinstance(given, Mapping) else [given]
    if not isinstance(own, Objects):
        return next((one for one in listed if isinstance(one, Segmentation | BinaryMasks)), own), []
    objects = next((one for one in listed if isinstance(one, Objects)), own)
    declared = [objects.keypoints if objects is not own else None, *listed]
    points, notes = next((one for one in declared if isinstance(one, Keypoints)), None), []
    if points is None and (points := own.keypoints) and points.swap is None:
        notes = (
            [] if points.pairs() else ["The data shows no left and right pairs of keypoints, so none swap."]
        )
        points = dataclasses.replace(points, swap=points.pairs())
    changes: dict[str, Any] = {
        "box_format": own.box_format,
        "output_format": None,
        "keypoints": points,
        "fields": (*objects.fields, *own.fields),
        "keys": None,
    }
    return dataclasses.replace(objects, **changes), notes
