"""Draw the steps that frame a sample's targets, once it is settled where the earlier steps have put those."""

from __future__ import annotations

import numpy as np

from augreg.ops.plan import Regions, Samples
from augreg.planning.draws import Draws, draw
from augreg.steps.base import Move


def framed(draws: Draws, samples: Samples, regions: Regions) -> Draws:
    """`regions` are in the source's coordinates. Displacement fields are left to the step's margin."""
    points, rows = regions
    result, product = list(draws), np.tile(np.eye(3), (len(samples.keys), 1, 1))
    centered = np.column_stack([points - samples.sizes[rows, ::-1] / 2, np.ones(len(points))])
    for at, drawn in enumerate(draws):
        if drawn and drawn.slot.traits.needs_regions:
            moved = np.einsum("pij,pj->pi", product[rows], centered)
            front = moved[:, 2] > 0
            here = Regions(
                moved[front, :2] / moved[front, 2:] + drawn.sizes[rows[front], ::-1] / 2, rows[front]
            )
            request = drawn.request
            result[at] = drawn = draw(
                drawn.slot, samples._replace(regions=here), drawn.sizes, request.rows, request.class_names
            )
        for action in drawn.actions if drawn else ():
            if drawn and isinstance(action, Move):
                own = slice(None) if drawn.request.rows is None else drawn.request.rows
                product[own] = action.matrices @ product[own]
    return result
