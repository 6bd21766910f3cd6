"""Draw again what depends on earlier steps, once those are settled.

The guard may have redrawn a step that sets the size. Other steps frame a sample's targets, wherever the earlier steps
have put those, and may set the size by them.
"""

from __future__ import annotations

import numpy as np

from augreg.core.rng import Floats, Ints
from augreg.ops.plan import Regions, Samples
from augreg.ops.stages import Matrices, Sizes
from augreg.planning.draws import Draws, collage_of, draw, sizes_after_draw
from augreg.planning.mosaic import regions_in_pictures
from augreg.steps.base import Move


def settled(
    draws: Draws, sizes_after: list[Sizes], samples: Samples, externals: list[int]
) -> tuple[Draws, list[Sizes]]:
    """The draws and the sizes after each slot. The `externals` are slots whose output sizes are given.

    The samples' regions are in the source's coordinates. Displacement fields are left to a step's margin.
    """
    result, result_sizes, sizes, regions = list(draws), [], samples.sizes, samples.regions
    product, first_sizes = np.tile(np.eye(3), (len(samples.keys), 1, 1)), sizes
    for at, drawn in enumerate(draws):
        if drawn and drawn.actions and not drawn.slot.traits.is_external:
            request, frames = drawn.request, regions is not None and drawn.slot.traits.needs_regions
            if frames or (sizes is not drawn.sizes and (sizes != drawn.sizes).any()):
                own = request.samples  # with the keys that the guard has chosen
                if frames and regions is not None:
                    own = own._replace(regions=_moved(regions, first_sizes, product, sizes))
                result[at] = drawn = draw(drawn.slot, own, sizes, request.rows, request.class_names)
            assert drawn
            if regions is not None and drawn.slot.traits.is_mosaic:
                regions = regions_in_pictures(
                    _moved(regions, first_sizes, product, sizes), collage_of(drawn, sizes)
                )
                product[:], first_sizes = np.eye(3), sizes
            sizes = sizes_after_draw(drawn)
            for action in drawn.actions if regions is not None else ():
                if isinstance(action, Move):
                    rows: slice | Ints = slice(None) if request.rows is None else request.rows
                    product[rows] = action.matrices @ product[rows]
        sizes = sizes_after[at] if at in externals else sizes
        result_sizes.append(sizes)
    return result, result_sizes


def _moved(regions: Regions, source_sizes: Sizes, matrices: Matrices, sizes: Sizes) -> Regions:
    points, rows = regions.points, regions.rows
    centered = np.column_stack([points - source_sizes[rows, ::-1] / 2, np.ones(len(points))])
    moved: Floats = np.einsum("pij,pj->pi", matrices[rows], centered)
    depths = np.where(moved[:, 2:] > 0, moved[:, 2:], np.nan)
    return regions._replace(points=moved[:, :2] / depths + sizes[rows, ::-1] / 2)
