"""Check the samples' dicts of objects, and join them into arrays for the whole batch."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import PIL.Image

from augreg.core import limits
from augreg.core.checks import show, suggest
from augreg.core.rng import Floats, Ints
from augreg.ops.stages import Bools, Sizes
from augreg.targets.keypoints import Keypoints
from augreg.targets.objects import boxes as box_formats
from augreg.targets.objects import masks as object_masks
from augreg.targets.objects import oriented
from augreg.targets.objects.outlines import Outlines
from augreg.targets.values import BadSample, check_size, length, mask_from_pil, numbers

FRACTION_SLACK = 0.5  # how far outside 0..1 a YOLO value may lie before it is taken for pixels
_ABOUT_THE_IMAGE = ("image_id", "size", "orig_size")  # their lengths can match the boxes' by chance


class InPixels(np.ndarray):
    """Points that are known to be in pixels, however near the corner they lie. Others may be fractions of the image."""


class Table(NamedTuple):
    """A batch's M objects, sample after sample."""

    samples: list[Mapping[str, Any]]
    starts: Ints  # (N + 1,)
    rows: Ints  # (M,): the sample
    boxes: Floats  # (M, 4): x1, y1, x2, y2 in pixels, inside the image
    labels: Ints
    quads: Floats | None = None  # (M, 4, 2): oriented boxes, whose extents are then the `boxes`
    polygons: Outlines | None = None  # inside the image
    masks: Mapping[int, object_masks.Masks] = {}  # an (H, W) mask for each object that has one
    keypoints: Floats | None = None  # (M, K, 3)
    given: Sequence[Mapping[str, Any]] = ()  # the samples under the user's own names

    def take(self, objects: Ints, rows: Ints, count: int) -> Table:
        """These objects, as those of `count` other samples. `rows` has each one's, in ascending order."""
        masks = {
            at: self.masks[old]
            for at, old in enumerate(objects.tolist() if self.masks else ())
            if old in self.masks
        }
        quads, keypoints = (None if one is None else one[objects] for one in (self.quads, self.keypoints))
        starts, polygons = (
            rows.searchsorted(np.arange(count + 1)),
            self.polygons and self.polygons.take(objects, rows),
        )
        return Table(
            [], starts, rows, self.boxes[objects], self.labels[objects], quads, polygons, masks, keypoints
        )


def has(sample: Mapping[str, Any], key: str) -> bool:
    return sample.get(key) is not None


def read_boxes(samples: Sequence[Any], sizes: Sizes, box_format: str) -> Table:
    """A table with no labels yet."""
    given = [_boxes(sample, row, sizes, box_format) for row, sample in enumerate(samples)]
    counts = np.array(list(map(len, given)), np.int64)
    starts, rows = np.append(0, counts.cumsum()), np.arange(len(given)).repeat(counts)
    values = np.concatenate(
        [np.zeros((0, box_formats.ORIENTED.get(box_format, 4))), *given], dtype=np.float64
    )

    def refuse(wrong: Bools, problem: str) -> None:
        if wrong.any():
            at = int(wrong.any(1).argmax())
            shown = ", ".join(f"{value:g}" for value in values[at])
            raise BadSample(rows[at], f"its box {at - starts[rows[at]]}, ({shown}), {problem}")

    refuse(~np.isfinite(values), "is not finite")
    relative = box_format in box_formats.RELATIVE
    if relative:
        refuse(
            np.abs(values - 0.5) > 0.5 + FRACTION_SLACK,
            f"is not in 0..1, as {box_format!r} boxes are. For pixels, use box_format='cxcywh', 'xywh' or 'xyxy'",
        )
    own_sizes, quads, places = sizes[rows], None, values
    if box_format in box_formats.ORIENTED:
        if box_format == "cxcywhr":
            places = values[:, :4]
            refuse(places[:, 2:] < 0, "has a negative width or height")
        quads = oriented.to_quads(values, box_format)
        corners = np.concatenate([quads.min(1), quads.max(1)], axis=1)
    else:
        corners = box_formats.to_corners(values, box_format, own_sizes)
    refuse(
        corners[:, 2:] < corners[:, :2],
        "has x2 < x1 or y2 < y1. If these are a width and a height, as in COCO, use box_format='xywh'"
        if box_format == "xyxy"
        else "has a negative width or height",
    )
    if not relative and len(places) and places.max() <= 1 and (places % 1).any() and sizes.min() > 8:
        warnings.warn(
            f"every box lies in 0..1, and box_format={box_format!r} takes them as pixels. If they are fractions of "
            "the image, scale them, or use box_format='yolo'",
            stacklevel=1,
        )
    return Table(list(samples), starts, rows, box_formats.inside(corners, own_sizes), rows[:0], quads)


def read_labels(table: Table) -> Ints:
    given = []
    for row, count in enumerate(np.diff(table.starts).tolist()):
        sample = table.samples[row]
        if count and not has(sample, "labels"):
            raise BadSample(row, f"it has boxes and no 'labels'.{suggest('labels', map(str, sample))}")
        labels = numbers(sample["labels"], row, "labels") if has(sample, "labels") else table.rows[:0]
        if labels.size != count:
            raise BadSample(row, f"it has {count} boxes and {labels.size} labels")
        if labels.dtype.kind == "f" and not (np.isfinite(labels).all() and (labels == labels.round()).all()):
            raise BadSample(row, f"its labels must be whole numbers, not {show(labels.tolist())}")
        given.append(labels.reshape(-1))
    return np.concatenate([table.rows[:0], *given], dtype=np.int64, casting="unsafe")


def entries(table: Table, key: str) -> Iterator[tuple[int, Any]]:
    """Each sample that has objects and this entry, with the entry, which has a row for each object."""
    for row, sample in enumerate(table.samples):
        if (value := sample.get(key)) is None:
            continue
        count = table.starts[row + 1] - table.starts[row]
        if length(value) < 0:
            raise BadSample(row, f"its {key!r} must have a row for each box, and is {show(value)}")
        if len(value) != count:
            raise BadSample(row, f"it has {count} boxes and {len(value)} rows of {key!r}")
        if count:
            yield row, value


def crowds(table: Table) -> Bools:
    result = np.zeros(len(table.rows), bool)
    for row, given in entries(table, "iscrowd"):
        result[table.starts[row] : table.starts[row + 1]] = numbers(given, row, "iscrowd").reshape(-1)
    return result


def warn_of_unlisted(table: Table, unlisted: Iterable[str], changed: bool) -> None:
    """Of entries that have a row for each box in every sample, if the objects have `changed`."""
    if not changed:
        return
    counts = np.diff(table.starts).tolist()
    for name in unlisted:
        pairs = [
            (one[name], count) for one, count in zip(table.samples, counts, strict=True) if has(one, name)
        ]
        if name not in _ABOUT_THE_IMAGE and all(length(value) == count for value, count in pairs):
            warnings.warn(
                f"the entry {name!r} has a row for each box, and its rows no longer match the boxes. List it in "
                f"Objects(fields=['iscrowd', 'area', {name!r}])",
                stacklevel=1,
            )


def with_shapes(table: Table, sizes: Sizes, in_fractions: bool) -> Table:
    """With polygons and masks. COCO lists a crowd's RLE among the polygons, and here it becomes a mask."""
    stacks, encoded = dict(entries(table, "masks")), dict[int, Any]()
    parts, owners = list[Floats](), list[int]()
    for row, given in entries(table, "polygons"):
        first_part = len(parts)
        for at, shape in enumerate(given, int(table.starts[row])):
            if not isinstance(shape, Mapping):
                parts += (own := _polygons(shape, row))
                owners += [at] * len(own)
            elif row not in stacks:
                encoded[at] = shape
        if in_fractions and _are_fractions(parts[first_part:]):
            parts[first_part:] = [part * sizes[row, ::-1] for part in parts[first_part:]]
    if stacks or encoded:
        rows = np.concatenate([table.rows[np.isin(table.rows, list(stacks))], table.rows[list(encoded)]])
        object_masks.check_limit(int(sizes[rows].prod(1).sum()), len(rows))  # before any RLE is decoded
        masks = {at: object_masks.decode(rle, table.rows[at], sizes) for at, rle in encoded.items()}
        for row, given in stacks.items():
            masks.update(enumerate(_masks(given, row, sizes), int(table.starts[row])))
        table = table._replace(masks=masks)
    if any(has(sample, "polygons") for sample in table.samples):
        points = np.concatenate([np.zeros((0, 2)), *parts], dtype=np.float64).view(np.ndarray)
        outlines = Outlines.of(
            points, np.array(list(map(len, parts))), np.array(owners, np.int64), table.rows
        )
        if not (finite := np.isfinite(points).all(1)).all():
            raise BadSample(outlines.point_rows[finite.argmin()], "one of its polygons is not finite")
        table = table._replace(polygons=outlines.checked_for_tangles(len(table.rows)).clipped(sizes))
    return table


def with_keypoints(table: Table, sizes: Sizes, kind: Keypoints, in_fractions: bool) -> Table:
    """Objects that are given none get unlabeled ones."""
    points = None
    for row, given in entries(table, "keypoints"):
        array = numbers(given, row, "keypoints")
        if array.ndim == 2 and array.shape[1] % 3 == 0:  # COCO's x, y, v, x, y, v, …
            array = array.reshape(len(array), -1, 3)
        if array.ndim != 3:
            raise BadSample(
                row, f"its keypoints have the shape {array.shape}, and must be (boxes, K, 2 or 3)"
            )
        kind.check_shape(array.shape, row)
        points = np.zeros((len(table.rows), array.shape[1], 3)) if points is None else points
        if array.shape[1] != points.shape[1]:
            raise BadSample(
                row, f"its objects have {array.shape[1]} keypoints, and others have {points.shape[1]}"
            )
        own = points[table.starts[row] : table.starts[row + 1]]
        own[..., : array.shape[2]], own[..., array.shape[2] :] = array, 2
        if in_fractions and not isinstance(given, InPixels) and _are_fractions([own[..., :2]]):
            own[..., :2] *= sizes[row, ::-1]
    empty = [
        np.shape(sample["keypoints"])
        for sample in table.samples
        if points is None and has(sample, "keypoints")
    ]
    if empty:
        count = len(kind.names or ()) or max((shape[1] for shape in empty if len(shape) == 3), default=0)
        points = np.zeros((len(table.rows), count, 3))
    return table._replace(keypoints=points)


def _are_fractions(arrays: list[Floats]) -> bool:
    return not any(isinstance(one, InPixels) or (one > 1 + FRACTION_SLACK).any() for one in arrays)


def _boxes(sample: Any, row: int, sizes: Sizes, box_format: str) -> Floats:
    width = box_formats.ORIENTED.get(box_format, 4)
    if isinstance(sample, Mapping) and set(sample) <= {"image_id"}:  # torchvision's form of an empty image
        return np.zeros((0, width))
    if not isinstance(sample, Mapping) or "boxes" not in sample:
        found = f"has only {show(list(sample))}" if isinstance(sample, Mapping) else f"is {show(sample)}"
        hint = ". For other names, give Objects keys={'boxes': …}" * isinstance(sample, Mapping)
        raise BadSample(row, f"its target must be a dict with 'boxes' and 'labels', and {found}{hint}")
    given = sample["boxes"]
    stated = getattr(getattr(given, "format", None), "name", None)  # torchvision's BoundingBoxes
    if stated is not None and stated.lower() != box_format:
        raise BadSample(row, f"its BoundingBoxes have the format {stated}, and box_format is {box_format!r}")
    if stated is not None:
        check_size(tuple(given.canvas_size), row, sizes, "BoundingBoxes' canvas")
    boxes = numbers(() if given is None else given, row, "boxes")
    if width == 8 and boxes.shape[-2:] == (4, 2):
        boxes = boxes.reshape(-1, 8)
    if boxes.size and (boxes.ndim > 2 or boxes.shape[-1:] != (width,)):
        raise BadSample(row, f"its boxes have the shape {boxes.shape}, and must be (objects, {width})")
    if boxes.size > width * limits.MAX_OBJECTS:
        raise BadSample(
            row, f"it has {len(boxes):,} objects, which is past the limit of {limits.MAX_OBJECTS:,}"
        )
    return boxes.reshape(-1, width)


def _masks(given: Any, row: int, sizes: Sizes) -> object_masks.Masks:
    if isinstance(given, list | tuple):
        given = [_mask(one, row, sizes) for one in given]
    masks = numbers(given, row, "masks")
    masks = masks[:, 0] if masks.ndim == 4 and masks.shape[1] == 1 else masks
    check_size(masks.shape[1:], row, sizes, "objects' mask")
    if masks.dtype != np.uint8:
        masks = masks if masks.dtype == bool else masks > 0.5 if masks.dtype.kind == "f" else masks != 0
    return masks.view(np.uint8)


def _mask(given: Any, row: int, sizes: Sizes) -> Any:
    if isinstance(given, Mapping):
        return object_masks.decode(given, row, sizes)
    return mask_from_pil(given) if isinstance(given, PIL.Image.Image) else given


def _polygons(shape: Any, row: int) -> list[Floats]:
    """One object's, from x, y, x, y, … or (P, 2), or a list of either. Those of under three points are left out."""
    if shape is not None and length(shape) < 0:
        raise BadSample(row, f"a polygon must be a list of points, not {show(shape)}")
    if shape is None or not len(shape):
        return []
    if isinstance(shape, list | tuple):
        several = any(length(part) > 2 for part in shape) if length(shape[0]) >= 0 else False
    else:
        several = shape.ndim > 2 or (shape.ndim == 2 and shape.shape[1] != 2)
    given = shape if several else [shape]
    parts = [part if isinstance(part, InPixels) else numbers(part, row, "polygons") for part in given]
    if any(part.size % 2 for part in parts):
        raise BadSample(
            row, "one of its polygons has an odd number of coordinates, and must be x, y, x, y, …"
        )
    return [part.reshape(-1, 2) for part in parts if part.size >= 6]
