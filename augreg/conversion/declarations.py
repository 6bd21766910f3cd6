"""The targets that another library's pipeline declares."""

from __future__ import annotations

from typing import Any

from augreg.steps.libraries import leaves
from augreg.targets import Keypoints, Objects, Target
from augreg.targets.target import Declaration

# Both libraries count keypoints in pixel indexes, and swap none.
KEYPOINTS = Keypoints(swap=(), origin="center")


def parameters_of(transform: Any, kind: str) -> Any:
    """An A.Compose's BboxParams for "bboxes", or its KeypointParams for "keypoints", or None."""
    processor = getattr(transform, "processors", {}).get(kind) if hasattr(transform, "transforms") else None
    return processor and processor.params


def fit_of(transform: Any) -> str:
    uses_ellipse = any(getattr(leaf, "rotate_method", None) == "ellipse" for leaf in leaves(transform))
    return "ellipse" if uses_ellipse else "corners"


def objects_of(transform: Any, boxes: Any) -> Objects:
    """From BboxParams. The boxes come out in the format that they go in with."""
    own_fields = tuple(boxes.label_fields or ())
    return Objects(
        boxes.format,
        boxes.format,
        fields=(*Objects.fields, *own_fields),
        min_visibility=boxes.min_visibility,
        min_size=boxes.min_width
        if boxes.min_width == boxes.min_height
        else (boxes.min_height, boxes.min_width),
        fit=fit_of(transform),
        min_area=boxes.min_area,
    )


def declared_by(transform: Any, messages: list[str]) -> Declaration | None:
    """One target, or for boxes and keypoints together, a dict with albumentations' keys."""
    found: dict[str, Target] = {}
    if boxes := parameters_of(transform, "bboxes"):
        found["bboxes"] = objects_of(transform, boxes)
        if boxes.max_accept_ratio is not None:
            messages.append("max_accept_ratio has no native form, so no box is dropped for its aspect ratio")
    if points := parameters_of(transform, "keypoints"):
        if points.format != "xy":
            raise ValueError(
                f"keypoint_params has the format {points.format!r}, and ar.Keypoints takes x, y and a visibility. "
                "Give the points as that, with targets=ar.Keypoints(…), or use ar.drop_in"
            )
        found["keypoints"] = KEYPOINTS
    if additional := getattr(transform, "additional_targets", None):
        messages.append(
            f"additional_targets {list(additional)} are not declared. Name them in targets=, as ar.Segmentation() or "
            "ar.PairedImage(), which gets only the geometry. Or use ar.drop_in"
        )
    return found if len(found) > 1 else next(iter(found.values()), None)
