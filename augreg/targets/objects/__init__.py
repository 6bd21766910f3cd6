"""Objects, for detection and instance segmentation: boxes and labels, and polygons, masks or keypoints."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from augreg.backends.plain import upload
from augreg.core.checks import choice, flag, number, show
from augreg.core.rng import Ints
from augreg.ops.plan import Classes, Regions
from augreg.ops.stages import Sizes
from augreg.planning.program import Program
from augreg.targets import sides
from augreg.targets.geometry import Geometry, InverseGeometry
from augreg.targets.keypoints import Keypoints
from augreg.targets.objects import boxes as box_formats
from augreg.targets.objects import moving, outlines, reading
from augreg.targets.objects.reading import Table, has
from augreg.targets.points import ROUNDING
from augreg.targets.target import Target, set_fields
from augreg.targets.values import BadSample, as_tensor, check_size, numbers, to_numpy

_OWN_ENTRIES = ("boxes", "labels", "polygons", "masks", "keypoints", "index")
_UNNAMED = Keypoints(swap=())


@dataclass(frozen=True)
class Objects(Target):
    """A dict of `boxes` and `labels`, to a list of such dicts of tensors, as torchvision's detectors take.

    A dict may also have `polygons`, `masks`, `keypoints` and the `fields`, each with a row for each box. Other entries
    pass untouched. The result gains `index`, the rows that were kept: an object is dropped if less than
    `min_visibility` of it is left, or a side of its box is under `min_size` pixels. A box comes from the clipped
    polygon or mask, or else from the ellipse inside it, or with `fit="corners"` from its corners.
    With `rasterize`, polygons also become `masks`.
    """

    box_format: str
    output_format: str = "xyxy"
    keypoints: Keypoints | None = None
    fields: tuple[str, ...] = ("iscrowd", "area")
    min_visibility: float = 0
    min_size: float = 1
    fit: str = "ellipse"
    rasterize: bool = True

    def __post_init__(self) -> None:
        if isinstance(self.fields, str) or not isinstance(self.fields, Iterable):
            raise TypeError(f"fields must be a list of keys, such as ['iscrowd'], not {show(self.fields)}")
        if not isinstance(self.keypoints, Keypoints | list | tuple | None):
            raise TypeError(
                f"keypoints must be ar.Keypoints(…) or a list of names, not {show(self.keypoints)}"
            )
        set_fields(
            self,
            box_format=choice("box_format", self.box_format, box_formats.FORMATS),
            output_format=choice("output_format", self.output_format, box_formats.FORMATS),
            keypoints=Keypoints(self.keypoints)
            if isinstance(self.keypoints, list | tuple)
            else self.keypoints,
            fields=tuple(str(name) for name in self.fields if name not in _OWN_ENTRIES),
            min_visibility=number("min_visibility", self.min_visibility, 0, 1),
            min_size=number("min_size", self.min_size, 0),
            fit=choice("fit", self.fit, ("ellipse", "corners")),
            rasterize=flag("rasterize", self.rasterize),
        )

    def bind(self, program: Program) -> Objects:
        sides.refuse_reflection(program, "mirror images of the objects, which would have no boxes")
        if self.keypoints is None:  # it stays None only where keypoints that turn up would have to be refused
            return self if program.mirrors else dataclasses.replace(self, keypoints=_UNNAMED)
        return dataclasses.replace(self, keypoints=self.keypoints.bind(program))

    def read(self, targets: Sequence[Any], sizes: Sizes) -> Table:
        table = reading.read_boxes(targets, sizes, self.box_format)
        table = table._replace(labels=reading.read_labels(table))
        present = set().union(*table.samples)
        for name in present.intersection(self.fields):
            list(reading.entries(table, name))
        if "polygons" in present or "masks" in present:
            table = reading.with_shapes(table, sizes, self.box_format == "yolo")
        return self._with_keypoints(table, sizes, self.box_format) if "keypoints" in present else table

    def _with_keypoints(self, table: Table, sizes: Sizes, box_format: str) -> Table:
        table = reading.with_keypoints(table, sizes, self.keypoints or _UNNAMED, box_format == "yolo")
        if self.keypoints is None and table.keypoints is not None and table.keypoints.size:
            raise BadSample(
                next(reading.entries(table, "keypoints"))[0],
                "it has keypoints, the pipeline can mirror them, and no left and right pairs are known. Give Objects "
                "keypoints=ar.Keypoints(names), or keypoints=ar.Keypoints(swap=[]) if no keypoint has a side",
            )
        return table

    def apply(self, values: Table, geometry: Geometry) -> list[dict[str, Any]]:
        table = values
        if not len(geometry):
            return []
        moved = moving.moved(table, geometry, self.fit, needs_visibility=self.min_visibility > 0)
        sides_left = np.diff(moved.boxes.astype(np.float32).reshape(-1, 2, 2), axis=1)[:, 0].min(1)
        keep = (
            (sides_left > 0) & (moved.visibility > 0) & (moved.visibility >= self.min_visibility - ROUNDING)
        )
        keep &= (moved.boxes[:, 2:] - moved.boxes[:, :2]).min(1) >= self.min_size - ROUNDING
        kept = np.flatnonzero(keep)
        rows = table.rows[kept]
        counts, index = np.bincount(rows, minlength=len(geometry)).tolist(), kept - table.starts[rows]
        boxes = box_formats.from_corners(moved.boxes[kept], self.output_format, geometry.sizes[rows])
        columns = {"boxes": boxes.astype(np.float32), "labels": table.labels[kept], "index": index}
        if table.keypoints is not None:
            columns["keypoints"] = (self.keypoints or _UNNAMED).moved(table.keypoints[kept], rows, geometry)
        has_polygons = table.polygons is not None
        if any(has(sample, "masks") for sample in table.samples) or (has_polygons and self.rasterize):
            columns["masks"] = moving.kept_masks(table, moved, keep, geometry, self.rasterize)
        if moved.polygons is not None:
            columns["polygons"] = moving.padded(moved.polygons, kept).astype(np.float32)
        results = [dict(sample) for sample in table.samples]
        for name in self.fields:
            if any(has(sample, name) for sample in table.samples):
                column = moved.areas[kept].astype(np.float32) if name == "area" else _field(table, name, kept)
                if isinstance(column, np.ndarray):
                    columns[name] = column
                else:
                    for result, own in zip(results, column, strict=True):
                        result.update({} if own is None else {name: own})
        return _with_columns(results, columns, counts, geometry)

    def to_source(self, predictions: Sequence[Any], geometry: Geometry) -> list[dict[str, Any]]:
        """Every row is kept, so scores still match. Boxes are taken in `output_format`, and given in `box_format`."""
        assert isinstance(geometry, InverseGeometry)
        table = reading.read_boxes(predictions, geometry.source_sizes, self.output_format)
        rows, sizes, counts = table.rows, geometry.sizes[table.rows], np.diff(table.starts).tolist()
        objects = np.arange(len(rows))
        if self.fit == "ellipse":
            shapes = outlines.ellipses(table.boxes, objects, rows, geometry.matrices)
        else:
            shapes = outlines.rectangles(table.boxes, objects, rows)
        corners = shapes._replace(points=geometry.move(shapes.points, shapes.point_rows)[0]).boxes(len(rows))
        corners = box_formats.inside(np.nan_to_num(corners, posinf=0, neginf=0), sizes)
        columns = {"boxes": box_formats.from_corners(corners, self.box_format, sizes).astype(np.float32)}
        points = self._with_keypoints(table, geometry.source_sizes, "xyxy").keypoints
        if points is not None:
            columns["keypoints"] = (self.keypoints or _UNNAMED).moved(points, rows, geometry)
        results = _with_columns([dict(sample) for sample in table.samples], columns, counts, geometry)
        for row, result in enumerate(results):
            if has(result, "masks"):
                masks = as_tensor(result["masks"])
                check_size(tuple(masks.shape[-2:]), row, geometry.source_sizes, "objects' mask")
                mode = "bilinear" if masks.is_floating_point() else "nearest"
                back = geometry.resample(row, masks.flatten(0, -3), 0, mode)
                result["masks"] = back.reshape(*masks.shape[:-2], *back.shape[1:])
            if has(result, "polygons"):
                given = numbers(result["polygons"], row, "polygons")
                moved = geometry.move(given[None], np.array([row]))[0][0] * given.any((1, 2), keepdims=True)
                result["polygons"] = upload(moved.astype(np.float32), geometry.device)
            if has(result, "area") and "area" in self.fields:
                scale = abs(np.linalg.det(geometry.matrices[row, :2, :2] / geometry.matrices[row, 2, 2]))
                result["area"] = as_tensor(result["area"]) * float(scale)
        return results

    def find_classes(self, values: Table) -> Classes:
        if len(values.labels) and values.labels.min() < 0:
            row = values.rows[values.labels.argmin()]
            raise BadSample(
                row, f"it has the label {values.labels.min()}, and a class index is never negative"
            )
        return Classes(values.labels, values.rows)

    def relabel(self, values: Table, before: Classes, after: Classes) -> Table:
        return values._replace(labels=after.indexes)

    def find_regions(self, values: Table) -> Regions:
        real = (values.boxes[:, 2:] > values.boxes[:, :2]).all(1)
        corners = outlines.rectangles(values.boxes[real], np.flatnonzero(real), values.rows)
        found = [Regions(corners.points, corners.point_rows)]
        if values.keypoints is not None:
            found.append((self.keypoints or _UNNAMED).regions(values.keypoints, values.rows))
        return Regions(*map(np.concatenate, zip(*found, strict=True)))

    def is_sequence(self, value: Any) -> bool:
        return isinstance(value, list | tuple)


def _with_columns(
    results: list[dict[str, Any]], columns: dict[str, Any], counts: list[int], geometry: Geometry
) -> list[dict[str, Any]]:
    """Each sample gets its rows of the batch's arrays, as views of one tensor."""
    for name, column in zip(columns, geometry.on_device(list(columns.values())), strict=True):
        for result, part in zip(
            results, torch.as_tensor(column, device=geometry.device).split(counts), strict=True
        ):
            result[name] = part
    return results


def _field(table: Table, name: str, kept: Ints) -> np.ndarray | list[Any]:
    """The kept rows: one array if every object has numbers of one shape there, or else what each sample has."""
    given = dict(reading.entries(table, name))
    try:
        # With no objects at all, an empty entry still shows the type.
        arrays = list(map(to_numpy, given.values() or [next(s[name] for s in table.samples if has(s, name))]))
        joined = np.concatenate(arrays)
        if joined.dtype.kind in "biuf" and len(joined) == len(table.rows):
            return joined[kept]
    except ValueError:  # of unequal shapes
        pass
    results: list[Any] = []
    for row, sample in enumerate(table.samples):
        index = (kept[table.rows[kept] == row] - table.starts[row]).tolist()
        value = sample.get(name)
        is_array = isinstance(value, np.ndarray | torch.Tensor)
        results.append(value if value is None else value[index] if is_array else [value[at] for at in index])
    return results
