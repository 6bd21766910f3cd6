"""What planning must know of a mosaic: a picture then shows the classes and the regions of four samples."""

from __future__ import annotations

import numpy as np

from augreg.core.rng import Ints
from augreg.guard.rules import Rules
from augreg.ops.joins import PIECES, Collage, picked
from augreg.ops.plan import Regions, Samples
from augreg.planning import guarding
from augreg.planning.draws import Draws, collage_of


def enforce(rules: Rules, draws: Draws, samples: Samples, at: int) -> tuple[guarding.Enforced, Ints | None]:
    """The guard, for the steps before the mosaic in slot `at`, and then for all that each picture shows.

    A sample's class may be relabeled in one picture and not in another, so that is left to the collage's `relabels`.
    """
    before, relabels = guarding.enforce(rules, draws[:at], samples), None
    shown = before.classes.in_pictures(collage_of(draws[at], samples.sizes))
    after = guarding.enforce(rules, draws[at:], samples._replace(classes=shown))
    if (changed := after.classes.indexes != shown.indexes).any():
        assert shown.rows is not None
        relabels = np.tile(np.arange(shown.indexes[changed].max() + 1), (len(samples.keys), 1))
        relabels[shown.rows[changed], shown.indexes[changed]] = after.classes.indexes[changed]
    outcomes = np.maximum(before.outcomes, after.outcomes)
    return guarding.Enforced([*before.draws, *after.draws], before.classes, outcomes, after.guarded), relabels


def regions_in_pictures(regions: Regions, collage: Collage) -> Regions:
    """All that each picture shows, in the coordinates of its sample's own image."""
    order, pieces = regions.rows.argsort(kind="stable"), np.flatnonzero(collage.shown)
    items, places = picked(regions.rows[order], collage.sources.ravel()[pieces])
    items, rows = order[items], pieces[places] // PIECES
    matrices = collage.placements().reshape(-1, 3, 3)[pieces[places]]
    centered = regions.points[items] - collage.sizes[regions.rows[items], ::-1] / 2
    points = centered * matrices[:, [0, 1], [0, 1]] + matrices[:, :2, 2] + collage.sizes[rows, ::-1] / 2
    return Regions(points, rows, regions.kinds[items])
