"""Objects, for detection and instance segmentation: boxes and labels, and polygons, masks or keypoints."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from augreg.backends.plain import upload
from augreg.core import limits
from augreg.core.checks import choice, flag, integer, is_number, number, show
from augreg.core.rng import Ints
from augreg.ops.joins import Paste
from augreg.ops.plan import CORNER, Classes, Regions
from augreg.ops.stages import Bools, Join, Sizes, Stage, Warp
from augreg.planning.program import Program
from augreg.steps import arguments
from augreg.targets import sides
from augreg.targets.geometry import Geometry, InverseGeometry
from augreg.targets.holes import HoleSet
from augreg.targets.keypoints import Keypoints
from augreg.targets.objects import boxes as box_formats
from augreg.targets.objects import moving, names, oriented, outlines, pasting, polygons, reading, results
from augreg.targets.objects.reading import Table, has
from augreg.targets.parts import Parts
from augreg.targets.points import ROUNDING
from augreg.targets.target import Target, set_fields
from augreg.targets.values import BadSample, as_tensor, length, numbers, padded_to

_UNNAMED = Keypoints(swap=())


@dataclass(frozen=True)
class Objects(Target):
    """A dict of `boxes` and `labels`, to a list of such dicts of tensors, as torchvision's detectors take.

    A dict may also have `polygons`, `masks`, `keypoints` and the `fields`, each with a row for each box. Other entries
    pass untouched. The result gains `index`, the rows that were kept, and where samples are mixed `source`, each
    object's sample in the batch. A box comes from the object's clipped polygon or
    mask, if it has one.

    Args:
        box_format: "xyxy" (or "pascal_voc"), "xywh" (or "coco") or "cxcywh" in pixels; "yolo" and "albumentations",
            which are cxcywh and xyxy in 0..1; or, for oriented boxes, torchvision's "cxcywhr" or "xyxyxyxy".
        output_format: the result's format. It is "xyxy" by default, and `box_format` for oriented boxes.
        keypoints: the keypoints' names, or an `ar.Keypoints`.
        fields: the other entries that have a row for each box.
        min_visibility: an object is dropped if less than this fraction of it is left.
        min_size: it is also dropped if a side of its box is under this many output pixels; or (height, width).
        fit: the shape of an object that has only its box: the "ellipse" inside it, or its "corners".
        rasterize: whether polygons also become `masks`.
        min_area: an object is dropped if its box has fewer output pixels than this.
        drop_crowds: whether to drop the objects whose `iscrowd` is set.
        mask_stride: `masks` come at 1/mask_stride of the image's size, rounded up.
        keys: your own names for the entries, such as {"boxes": "bbox", "labels": "category"}.

    Examples:
        >>> pipeline = ar.Pipeline([ar.Flip(p=1)], targets=ar.Objects("coco", keys={"boxes": "bbox"}))
        >>> image, target = pipeline(np.zeros((10, 20, 3), np.uint8), {"bbox": [[2, 1, 4, 3]], "labels": [5]})
        >>> target["bbox"].tolist()
        [[14.0, 1.0, 18.0, 4.0]]
    """

    box_format: str
    output_format: str | None = None
    keypoints: Keypoints | None = None
    fields: tuple[str, ...] = ("iscrowd", "area")
    min_visibility: float = 0
    min_size: float | tuple[float, float] = 1
    fit: str = "ellipse"
    rasterize: bool = True
    _: KW_ONLY
    min_area: float = 0
    drop_crowds: bool = False
    mask_stride: int = 1
    keys: dict[str, str] | None = dataclasses.field(default=None, hash=False)

    def __post_init__(self) -> None:
        if isinstance(self.fields, str) or not isinstance(self.fields, Iterable):
            raise TypeError(f"fields must be a list of keys, such as ['iscrowd'], not {show(self.fields)}")
        if not isinstance(self.keypoints, Keypoints | list | tuple | None):
            raise TypeError(
                f"keypoints must be ar.Keypoints(…) or a list of names, not {show(self.keypoints)}"
            )
        given = _format("box_format", self.box_format)
        is_oriented = given in box_formats.ORIENTED
        output = _format("output_format", self.output_format or (given if is_oriented else "xyxy"))
        if is_oriented != (output in box_formats.ORIENTED):
            raise ValueError(
                f"box_format={given!r} and output_format={output!r} must both be oriented formats "
                f"({' or '.join(map(repr, box_formats.ORIENTED))}), or neither"
            )
        if not is_number(self.min_size) and length(self.min_size) != 2:
            raise ValueError(f"min_size must be a number or (height, width), not {show(self.min_size)}")
        keys = {} if self.keys is None else names.checked(self.keys)
        standard = {own: name for name, own in keys.items()}
        fields = dict.fromkeys(standard.get(name, str(name)) for name in self.fields)
        set_fields(
            self,
            box_format=given,
            output_format=output,
            keypoints=Keypoints(self.keypoints)
            if isinstance(self.keypoints, list | tuple)
            else self.keypoints,
            fields=tuple(name for name in fields if name not in names.OWN_ENTRIES),
            min_visibility=number("min_visibility", self.min_visibility, 0, 1),
            min_size=number("min_size", self.min_size, 0)
            if is_number(self.min_size)
            else arguments.several("min_size", self.min_size, 0, limits.MAX_SIDE),
            fit=choice("fit", self.fit, ("ellipse", "corners")),
            rasterize=flag("rasterize", self.rasterize),
            min_area=number("min_area", self.min_area, 0),
            drop_crowds=flag("drop_crowds", self.drop_crowds),
            mask_stride=integer("mask_stride", self.mask_stride, 1, limits.MAX_SIDE),
            keys=keys or None,
        )

    def bind(self, program: Program) -> Objects:
        sides.refuse_reflection(program, "mirror images of the objects, which would have no boxes")
        if self.keypoints is None:  # it stays None only where keypoints that turn up would have to be refused
            return self if program.mirroring_step else dataclasses.replace(self, keypoints=_UNNAMED)
        return dataclasses.replace(self, keypoints=self.keypoints.bind(program))

    def read(self, targets: Sequence[Any], sizes: Sizes) -> Table:
        table = self._read_boxes(targets, sizes, self.box_format)
        table = table._replace(labels=reading.read_labels(table))
        present = set().union(*table.samples)
        for name in present.intersection(self.fields):
            list(reading.entries(table, name))
        if "polygons" in present or "masks" in present:
            table = reading.with_shapes(table, sizes, self.box_format in box_formats.RELATIVE)
        return self._with_keypoints(table, sizes, self.box_format) if "keypoints" in present else table

    def _read_boxes(self, targets: Sequence[Any], sizes: Sizes, box_format: str) -> Table:
        samples = [names.to_standard(one, self.keys) for one in targets] if self.keys else targets
        return reading.read_boxes(samples, sizes, box_format)._replace(given=list(targets))

    def _with_keypoints(self, table: Table, sizes: Sizes, box_format: str) -> Table:
        table = reading.with_keypoints(
            table, sizes, self.keypoints or _UNNAMED, box_format in box_formats.RELATIVE
        )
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
        assert self.output_format
        parts, moved = self._followed(table, geometry.stages, geometry.holes)
        wanted = ~reading.crowds(table)[parts.objects] if self.drop_crowds else True
        kept = np.flatnonzero(self._stays(moved) & wanted)
        origins, rows = parts.objects[kept], parts.owners[parts.object_parts[kept]]
        counts, sources = np.bincount(rows, minlength=len(geometry)), table.rows[origins]
        if moved.quads is None:
            boxes = box_formats.from_corners(moved.boxes[kept], self.output_format, geometry.sizes[rows])
        else:
            boxes = oriented.from_quads(moved.quads[kept], self.output_format)
        columns: dict[str, results.Column] = {"boxes": boxes.astype(np.float32)}
        columns["labels"] = parts.relabeled(table.labels[origins], parts.object_parts[kept])
        columns["index"] = origins - table.starts[sources]
        if len(geometry.stages) > len(geometry.warps):
            columns["source"] = sources
        if moved.keypoints is not None:
            columns["keypoints"] = moved.keypoints[kept]
        present = {name for sample in table.samples for name, value in sample.items() if value is not None}
        if "masks" in present or (moved.polygons is not None and self.rasterize):
            columns["masks"] = results.masks(
                moved, kept, rows, geometry.sizes, self.mask_stride, self.rasterize
            )
        if moved.polygons is not None:
            slots = np.full(len(parts.objects), -1)
            slots[kept] = np.arange(len(kept))
            columns["polygons"] = [*polygons.padded(moved.polygons, slots, rows, len(geometry))]
        samples = [dict(sample) for sample in table.samples]
        for name in (name for name in self.fields if name in present):
            column = (
                moved.areas[kept].astype(np.float32)
                if name == "area"
                else results.field(table, name, origins, counts)
            )
            if isinstance(column, np.ndarray):
                columns[name] = column
            else:
                for sample, own in zip(samples, column, strict=True):
                    sample.update({} if own is None else {name: own})
        if unlisted := present.difference(self.fields, names.OWN_ENTRIES):
            reading.warn_of_unlisted(table, unlisted, not np.array_equal(origins, np.arange(len(table.rows))))
        return self._named(results.with_columns(samples, columns, counts, geometry), table)

    def _followed(
        self, table: Table, stages: Sequence[Warp | Join], holes: Sequence[HoleSet] = ()
    ) -> tuple[Parts, moving.Moved]:
        """The parts of the pictures after these stages, and what has become of the objects in them."""
        parts = Parts.of(stages, table.rows).under(holes)
        if len(parts.warps) < len(stages):
            table = table.take(parts.objects, parts.object_parts, len(parts.owners))
        geometry = Geometry.on_host(parts.warps)
        moved = moving.moved(table, geometry, self.fit, needs_visibility=self.min_visibility > 0)
        if table.keypoints is not None:
            moved = moved._replace(
                keypoints=(self.keypoints or _UNNAMED).moved(table.keypoints, table.rows, geometry)
            )
        return parts, pasting.uncovered(table, moved, geometry, parts.covers) if parts.covers else moved

    def with_pastes(self, values: Table, stages: Sequence[Stage]) -> tuple[Stage, ...]:
        """The stages, with the objects and the masks of each `Paste` filled in."""
        has_shape = moving.has_shape(values)
        if len(values.rows) and values.polygons is None and not values.masks:
            raise ValueError(
                "CopyPaste pastes objects by their 'masks' or 'polygons', and these have only boxes"
            )
        result, can_be_pasted = list(stages), has_shape & ~reading.crowds(values)
        for at, stage in enumerate(stages):
            if isinstance(stage, Paste):
                parts, moved = self._followed(
                    values, [one for one in result[:at] if isinstance(one, Warp | Join)]
                )
                owners = parts.owners[parts.object_parts]
                result[at] = pasting.chosen(
                    stage, moved, owners, can_be_pasted[parts.objects] & self._stays(moved)
                )
        return tuple(result)

    def loses(self, values: Table, geometry: Geometry) -> bool:
        """Whether the geometry crops away so much of an object that it is dropped."""
        visibility = self._followed(values, geometry.stages)[1].visibility
        real = (values.boxes[:, 2:] > values.boxes[:, :2]).all(1)
        return bool((real & ((visibility <= 0) | (visibility < self.min_visibility - ROUNDING))).any())

    def padded(self, result: dict[str, Any], canvas: tuple[int, int]) -> dict[str, Any]:
        height, width = (-(-side // self.mask_stride) for side in canvas)
        keys = {"masks", (self.keys or {}).get("masks")}
        return result | {
            key: padded_to(masks, (height, width), 0)
            for key, masks in result.items()
            if key in keys and getattr(masks, "ndim", 0) == 3
        }

    def _stays(self, moved: moving.Moved) -> Bools:
        least_sides = np.broadcast_to(self.min_size, 2)[::-1] - ROUNDING
        return (
            ((moved.sides > 0) & (moved.sides >= least_sides)).all(1)
            & (moved.sides.prod(1) >= self.min_area - ROUNDING)
            & (moved.visibility > 0)
            & (moved.visibility >= self.min_visibility - ROUNDING)
        )

    def _named(self, samples: list[dict[str, Any]], table: Table) -> list[dict[str, Any]]:
        if not self.keys:
            return samples
        return [names.to_own(*pair, self.keys) for pair in zip(samples, table.given, strict=True)]

    def to_source(self, predictions: Sequence[Any], geometry: Geometry) -> list[dict[str, Any]]:
        """Every row is kept, so scores still match. Boxes are taken in `output_format`, and given in `box_format`."""
        assert isinstance(geometry, InverseGeometry) and self.output_format
        table = self._read_boxes(predictions, geometry.source_sizes, self.output_format)
        rows, sizes = table.rows, geometry.sizes[table.rows]
        if table.quads is None:
            shapes = moving.box_shapes(table, np.arange(len(rows)), geometry, self.fit)
            corners = shapes._replace(points=geometry.move(shapes.points, shapes.point_rows)[0]).boxes(
                len(rows)
            )
            corners = box_formats.inside(np.nan_to_num(corners, posinf=0, neginf=0), sizes)
            boxes = box_formats.from_corners(corners, self.box_format, sizes)
        else:
            boxes = oriented.from_quads(oriented.moved(table.quads, rows, geometry), self.box_format)
        columns = {"boxes": boxes.astype(np.float32)}
        points = self._with_keypoints(table, geometry.source_sizes, "xyxy").keypoints
        if points is not None:
            columns["keypoints"] = (self.keypoints or _UNNAMED).moved(points, rows, geometry)
        samples = results.with_columns(table.samples, columns, np.diff(table.starts), geometry)
        for row, result in enumerate(samples):
            if has(result, "masks"):
                masks = as_tensor(result["masks"])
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
        return self._named(samples, table)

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
        found = [Regions.of(corners.points, corners.point_rows, CORNER)]
        if values.keypoints is not None:
            found.append((self.keypoints or _UNNAMED).regions(values.keypoints, values.rows))
        return Regions(*map(np.concatenate, zip(*found, strict=True)))

    def is_sequence(self, value: Any) -> bool:
        return isinstance(value, list | tuple)


def _format(name: str, value: str) -> str:
    value = choice(name, value, box_formats.FORMATS)
    return box_formats.ALIASES.get(value, value)
