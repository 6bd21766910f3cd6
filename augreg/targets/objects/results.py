"""Make each sample's dict from the objects that are kept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from augreg.core.rng import Ints
from augreg.ops.stages import Sizes
from augreg.targets.geometry import Geometry
from augreg.targets.objects import moving, polygons, reading
from augreg.targets.objects.masks import Masks, check_limit
from augreg.targets.objects.reading import Table, has
from augreg.targets.values import to_numpy

Column = np.ndarray | list[np.ndarray]  # a row for each of the batch's objects, or an array for each sample


def with_columns(
    samples: Sequence[Mapping[str, Any]], columns: Mapping[str, Column], counts: Ints, geometry: Geometry
) -> list[dict[str, Any]]:
    """Copies of the samples, each with its rows of the columns. They go to the device in one transfer."""
    arrays = [
        one for column in columns.values() for one in (column if isinstance(column, list) else [column])
    ]
    tensors = (torch.as_tensor(one, device=geometry.device) for one in geometry.on_device(arrays))
    results, lengths = [dict(sample) for sample in samples], counts.tolist()
    for name, column in columns.items():
        parts = [next(tensors) for _ in column] if isinstance(column, list) else next(tensors).split(lengths)
        for result, part in zip(results, parts, strict=True):
            result[name] = part
    return results


def masks(
    moved: moving.Moved, kept: Ints, owners: Ints, sizes: Sizes, stride: int, draws: bool
) -> list[Masks]:
    """Each sample's (n, H, W) masks for its `sizes`: an object's own, or with `draws` its polygon's, or an empty one.

    With a stride, each pixel is the one at the center of the pixels that it stands for.
    """
    sizes, counts = -(-sizes // stride), np.bincount(owners, minlength=len(sizes))
    ends = sizes.prod(1)[owners].cumsum()
    check_limit(total := int(ends[-1:].sum()), len(kept))
    flat, places = np.zeros(total, np.uint8), np.full(len(moved.boxes), -1)
    places[kept] = np.append(0, ends)[:-1]
    for at, owner in zip(kept.tolist(), owners.tolist(), strict=True) if moved.masks else ():
        if (mask := moved.masks.get(at)) is not None:
            centers, (height, width) = mask[stride // 2 :: stride, stride // 2 :: stride], sizes[owner]
            own = flat[places[at] :][: height * width].reshape(height, width)
            own[: len(centers), : centers.shape[1]], places[at] = centers, -1
    if moved.polygons is not None and draws:
        of_objects = np.zeros((len(places), 2), np.int64)
        of_objects[kept] = sizes[owners]
        polygons.draw(moved.polygons, places, of_objects, flat, stride)
    pieces = np.split(flat, (counts * sizes.prod(1)).cumsum()[:-1])
    return [piece.reshape(n, *size) for piece, n, size in zip(pieces, counts, sizes.tolist(), strict=True)]


def field(table: Table, name: str, origins: Ints, counts: Ints) -> np.ndarray | list[Any]:
    """These objects' rows of an entry: one array if all are numbers of one shape, or else a value for each sample."""
    given = dict(reading.entries(table, name))
    try:
        # With no objects at all, an empty entry still shows the type.
        arrays = list(map(to_numpy, given.values() or [next(s[name] for s in table.samples if has(s, name))]))
        joined = np.concatenate(arrays)
        if joined.dtype.kind in "biuf" and len(joined) == len(table.rows):
            return joined[origins]
    except ValueError:  # of unequal shapes
        pass
    results: list[Any] = []
    for row, own in enumerate(np.split(origins, counts.cumsum()[:-1])):
        sources, value = table.rows[own], table.samples[row].get(name)
        index = (own - table.starts[sources]).tolist()
        if (sources == row).all() and (value is None or isinstance(value, np.ndarray | torch.Tensor)):
            results.append(None if value is None else value[index])
        else:
            pairs = zip(sources.tolist(), index, strict=True)
            results.append([given[source][at] if source in given else None for source, at in pairs])
    return results
