"""What planning must know of a mosaic: a picture then shows the classes and the regions of four samples."""

from __future__ import annotations

import numpy as np

from augreg.guard.rules import Rules
from augreg.ops.joins import PIECES, Collage, picked
from augreg.ops.plan import Regions, Samples
from augreg.planning import guarding
from augreg.planning.draws import Draw, Draws, collage_of


def enforce(rules: Rules, draws: Draws, samples: Samples, at: int) -> guarding.Enforced:
    """The guard, for the steps before the mosaic in slot `at`, and then for all that each picture shows."""
    before = guarding.enforce(rules, draws[:at], samples)
    mosaic = draws[at]
    shown = before.classes if mosaic is None else before.classes.in_pictures(collage_of(mosaic))
    after = guarding.enforce(rules, draws[at:], samples._replace(classes=shown))
    classes, later = after.classes if mosaic is None else before.classes, list(after.draws)
    if mosaic is not None and (changed := after.classes.indexes != shown.indexes).any():
        # One sample's class may be relabeled in one picture and not in another.
        assert shown.rows is not None
        relabels = np.tile(np.arange(shown.indexes[changed].max() + 1), (len(samples.keys), 1))
        relabels[shown.rows[changed], shown.indexes[changed]] = after.classes.indexes[changed]
        collage, move = mosaic.actions
        assert isinstance(collage, Collage)
        later[0] = mosaic._replace(actions=[collage._replace(relabels=relabels), move])
    outcomes = np.maximum(before.outcomes, after.outcomes)
    return guarding.Enforced([*before.draws, *later], classes, outcomes, after.guarded)


def regions_in_pictures(regions: Regions, mosaic: Draw) -> Regions:
    """All that each picture shows, in the coordinates of its sample's own image."""
    collage, order = collage_of(mosaic), regions.rows.argsort(kind="stable")
    pieces = np.flatnonzero(collage.shown)
    items, places = picked(regions.rows[order], collage.sources.ravel()[pieces])
    items, rows = order[items], pieces[places] // PIECES
    matrices = collage.placements().reshape(-1, 3, 3)[pieces[places]]
    centered = regions.points[items] - collage.sizes[regions.rows[items], ::-1] / 2
    points = centered * matrices[:, [0, 1], [0, 1]] + matrices[:, :2, 2] + collage.sizes[rows, ::-1] / 2
    return Regions(points, rows, regions.kinds[items])
