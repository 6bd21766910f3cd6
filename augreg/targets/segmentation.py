"""Masks that hold a class, or any other integer, for each pixel."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import PIL.Image
import torch

from augreg.backends import joining
from augreg.backends.pieces import Pieces
from augreg.core import limits
from augreg.core.checks import flag, integer, show
from augreg.core.rng import Ints
from augreg.io import config
from augreg.ops.batch import Stack
from augreg.ops.joins import PIECES, Collage, Paste, picked
from augreg.ops.plan import PIXEL, Classes, Regions
from augreg.ops.stages import Bools, Mix, Sizes, Warp
from augreg.planning.program import Program
from augreg.targets import sides
from augreg.targets.geometry import Geometry, InverseGeometry
from augreg.targets.target import Target, set_fields
from augreg.targets.values import BadSample, as_tensor, check_size, mask_from_pil, numbers, plain, to_numpy

_MOST_PIXELS = 509  # of a mask's foreground. A prime, so that they don't line up in a rectangle's columns


class _Masks(NamedTuple):
    masks: Any  # a (1, H, W) array or tensor for each sample, stacked or in a list
    relabeled: Ints | None = None  # (3, M): the sample, the class before and the class after


@dataclass(frozen=True)
class Segmentation(Target):
    """(H, W) integers, or a palette or gray PIL image, to (N, H, W) int64.

    Args:
        ignore: The value of pixels that belong to no class.
        swap: The pairs of classes, by name or index, that trade places in a mirror image.
        fill: The value outside the source, such as in the corners of a rotation. None is `ignore`.
        reduce_labels: Whether 0 becomes `ignore` and each other class one less, as for ADE20K in Hugging Face.

    Examples:
        >>> pipeline = ar.Pipeline([ar.Shift(x=(1, 1))], targets=ar.Segmentation(fill=0))
        >>> pipeline(np.zeros((1, 3, 3), np.uint8), np.array([[7, 8, 9]]))[1]
        tensor([[0, 7, 8]])
    """

    follows_cutmix: ClassVar[bool] = True
    ignore: int = 255
    swap: sides.Pairs = ()
    fill: int | None = dataclasses.field(default=None, kw_only=True)
    reduce_labels: bool = dataclasses.field(default=False, kw_only=True)

    __repr__ = config.as_call

    def __post_init__(self) -> None:
        ignore = integer("ignore", self.ignore, -(2**63), 2**63 - 1)
        fill = None if self.fill is None else integer("fill", self.fill, -(2**63), 2**63 - 1)
        set_fields(self, ignore=ignore, swap=sides.checked_pairs(self.swap), fill=fill)
        set_fields(self, reduce_labels=flag("reduce_labels", self.reduce_labels))

    @property
    def outside(self) -> int:
        return self.ignore if self.fill is None else self.fill

    def bind(self, program: Program) -> Segmentation:
        pairs = sides.as_indexes(self.swap, program.class_names, "give the pipeline classes=, or use indexes")
        if any(self.ignore in pair for pair in pairs):
            raise ValueError(f"swap has the index {self.ignore}, which is the value of ignore and no class")
        if pairs or program.guard:
            sides.refuse_reflection(
                program, "mirror images of classes that a mirror changes, under their old labels"
            )
        return dataclasses.replace(self, swap=pairs)

    def read(self, targets: Sequence[Any], sizes: Sizes) -> _Masks:
        if self.reduce_labels:
            masks = (
                to_numpy(_checked_mask(one, row, sizes)).astype(np.int64) for row, one in enumerate(targets)
            )
            return _Masks(
                [np.where((one == 0) | (one == self.ignore), self.ignore, one - 1) for one in masks]
            )
        if isinstance(targets, np.ndarray | torch.Tensor) and len(targets):
            _checked_mask(targets[0], 0, sizes)
            if (sizes == sizes[0]).all():
                return _Masks(plain(targets).reshape(len(sizes), 1, *sizes[0].tolist()))
        return _Masks([_checked_mask(mask, row, sizes) for row, mask in enumerate(targets)])

    def apply(self, values: _Masks, geometry: Geometry) -> torch.Tensor:
        masks: Any = values.masks
        relabeled = values.relabeled
        if not len(geometry):
            return torch.empty((0, 0, 0), dtype=torch.int64)
        masks = geometry.on_device(masks) if isinstance(masks, list) else geometry.on_device([masks])[0]
        for warping, group in itertools.groupby(
            geometry.stages, lambda stage: isinstance(stage, Warp | Collage)
        ):
            if warping:
                masks = self._warped(
                    masks, Geometry(list(group), geometry.backend, geometry.device), relabeled
                )
                relabeled = None  # the guard allows no flip or rotation after mixing
                continue
            for stage in group:
                if isinstance(stage, Paste):
                    joining.paste(masks, stage)
                else:
                    assert isinstance(stage, Mix)
                    masks = _pasted(masks, stage)
        return geometry.with_holes(masks, int)[:, 0]

    def _warped(self, masks: Any, geometry: Geometry, relabeled: Ints | None) -> torch.Tensor:
        """Through warps, which may have a mosaic among them."""
        found = ((at, stage) for at, stage in enumerate(geometry.stages) if isinstance(stage, Collage))
        at, collage = next(found, (0, None))
        if collage is None:
            return geometry.warp_classes(masks, self.outside, self._tables(geometry, relabeled))
        pieces = Pieces.of(collage, geometry.warps[at:])
        warps = [*(warp.take(pieces.sources) for warp in geometry.warps[:at]), *pieces.warps]
        if relabeled is not None:
            items, places = picked(relabeled[0], pieces.sources)
            relabeled = np.vstack([places, relabeled[1:, items]])
        elif collage.relabels is not None:
            relabels = collage.relabels.repeat(PIECES, axis=0)
            changed = np.nonzero(relabels != np.arange(relabels.shape[1]))
            relabeled = np.vstack([*changed, relabels[changed]])
        of_pieces = Geometry(warps, geometry.backend, geometry.device)
        return of_pieces.joined_classes(masks, self.outside, pieces, self._tables(of_pieces, relabeled))

    def _tables(self, geometry: Geometry, relabeled: Ints | None) -> Ints | None:
        """For each sample, what its classes become. The guard's word holds over `swap`, so nothing swaps twice."""
        if not self.swap and relabeled is None:
            return None
        count = 1 + max(np.max(self.swap or 0), 0 if relabeled is None else relabeled[1].max(initial=0))
        tables = np.where(geometry.mirrored[:, None], sides.permutation(self.swap, count), np.arange(count))
        if relabeled is not None:
            tables[relabeled[0], relabeled[1]] = relabeled[2]
        return tables

    def to_source(self, predictions: Sequence[Any], geometry: Geometry) -> Any:
        """Class indexes come back with `ignore` where the output doesn't reach, and (C, H, W) scores with 0."""
        assert isinstance(geometry, InverseGeometry)
        results, tables = [], self._tables(geometry, None)
        for row, given in enumerate(predictions):
            maps = as_tensor(given)
            if maps.is_floating_point() and maps.ndim in (2, 3):
                scores = geometry.resample(row, maps.reshape(-1, *maps.shape[-2:]), 0, "bilinear")
                if self.swap and geometry.mirrored[row] and len(scores) > 1:
                    scores = scores[sides.permutation(self.swap, len(scores)).tolist()]
                results.append(scores if maps.ndim == 3 else scores[0])
                continue
            mask = (maps[None] if maps.ndim == 2 else _checked_mask(maps, row, geometry.source_sizes)).long()
            if tables is not None:
                table = torch.from_numpy(tables[row]).to(mask.device)
                mask = torch.where(
                    (mask >= 0) & (mask < len(table)), table[mask.clamp(0, len(table) - 1)], mask
                )
            results.append(geometry.resample(row, mask, self.ignore)[0])
        return geometry.stacked(results)

    def find_classes(self, values: _Masks) -> Classes:
        found = []
        for mask in map(to_numpy, values.masks):
            # Masks are mostly long runs of one class, and only each run's first pixel need be sorted.
            flat = mask.ravel()
            present = np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])).astype(np.int64)
            found.append(present[(present >= 0) & (present < limits.MAX_CLASSES) & (present != self.ignore)])
        rows = np.arange(len(found)).repeat(list(map(len, found))) if found else np.zeros(0, np.int64)
        return Classes(np.concatenate([rows[:0], *found]), rows)

    def find_regions(self, values: _Masks) -> Regions:
        return foreground((mask[0] != 0) & (mask[0] != self.ignore) for mask in map(to_numpy, values.masks))

    def relabel(self, values: _Masks, before: Classes, after: Classes) -> _Masks:
        assert before.rows is not None
        changed = before.indexes != after.indexes
        return values._replace(relabeled=np.stack([before.rows, before.indexes, after.indexes])[:, changed])

    def is_sequence(self, value: Any) -> bool:
        if isinstance(value, list | tuple):
            return bool(value) and np.ndim(value[0]) >= 2
        return getattr(value, "ndim", 2) >= 3 and value.shape[2:] != (1,)


def foreground(masks: Iterable[Bools]) -> Regions:
    """Some of the pixels that are set in each sample's (H, W) mask, evenly spread over all of them."""
    points = [np.zeros((0, 2))]
    for mask in masks:
        found = np.flatnonzero(mask)
        found = found[np.linspace(0, len(found) - 1, min(len(found), _MOST_PIXELS)).astype(np.int64)]
        points.append(np.stack(np.divmod(found, mask.shape[1])[::-1], axis=1) + 0.5)
    rows = np.arange(-1, len(points) - 1).repeat(list(map(len, points)))
    return Regions.of(np.concatenate(points), rows, PIXEL)


def _checked_mask(given: Any, row: int, sizes: Sizes) -> Stack:
    """As (1, H, W)."""
    if isinstance(given, PIL.Image.Image):
        mask: Any = mask_from_pil(given)
    else:
        mask = plain(given) if isinstance(given, torch.Tensor) else numbers(given, row, "mask")
    shape, size = tuple(mask.shape), tuple(sizes[row].tolist())
    if len(shape) == 3 and size in (shape[1:], shape[:2]) and np.prod(shape) != np.prod(size):
        raise BadSample(
            row,
            f"its mask has the shape {shape}, and must hold one class index for each pixel. Convert colors to "
            "indexes, or use ar.BinaryMasks() for a plane of 0 and 1 for each class",
        )
    if len(shape) not in (2, 3):
        raise BadSample(row, f"its mask must be (H, W) integers, not {show(given)}")
    if shape not in ((1, *size), (*size, 1)):
        check_size(shape, row, sizes, "mask")
    if mask.is_floating_point() if isinstance(mask, torch.Tensor) else mask.dtype.kind == "f":
        raise BadSample(
            row,
            f"its mask is {mask.dtype}, and class indexes are integers. Convert it, or use ar.BinaryMasks() for "
            "values in 0..1, or ar.PairedImage() for values such as depth",
        )
    return mask.reshape(1, *size)


def _pasted(masks: torch.Tensor, mix: Mix) -> torch.Tensor:
    result = masks.clone()
    for row in np.flatnonzero(mix.amounts).tolist():
        left, top, right, bottom = mix.boxes[row].tolist()
        result[row, :, top:bottom, left:right] = masks[row + int(mix.offsets[row]), :, top:bottom, left:right]
    return result
