"""A picture that shows several samples is made of parts. Each part is one sample, seen through plain warps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from augreg.backends.pieces import placed
from augreg.core.rng import Ints
from augreg.ops.joins import PIECES, Collage, Paste, picked
from augreg.ops.stages import Bools, Join, Mix, Warp
from augreg.targets.holes import HoleSet


class Cover(NamedTuple):
    """What a paste or a step's holes have put over some parts."""

    masks: NDArray[np.bool_] | Sequence[Bools]  # an (H, W) mask for each picture
    rows: Ints  # each part's mask, or -1
    first_warp: int  # of those that came later
    cuts_masks: bool = True  # otherwise it changes only boxes and keypoints


class Parts(NamedTuple):
    """In the order of their pictures, with a picture's own sample first."""

    sources: Ints  # each part's sample
    owners: Ints  # its picture
    warps: list[Warp]  # with a row for each part
    objects: Ints  # the source's objects that the parts hold, by their numbers in the batch
    object_parts: Ints
    relabels: Ints | None = None  # (P, L), as in a Collage
    covers: tuple[Cover, ...] = ()

    @classmethod
    def of(cls, stages: Sequence[Warp | Join], object_rows: Ints | None = None) -> Parts:
        """`object_rows` has the sample of each of the batch's objects."""
        rows = np.arange(len(stages[0].sizes))
        object_rows = rows[:0] if object_rows is None else object_rows
        parts, collage, pieces = cls(rows, rows, [], np.arange(len(object_rows)), object_rows), None, rows
        for stage in stages:
            if isinstance(stage, Warp):
                warp = stage.take(parts.owners)
                parts.warps.append(warp if collage is None else placed(warp, collage, pieces))
            elif isinstance(stage, Collage):
                shown = np.flatnonzero(stage.shown)
                parts, links = parts._linked(shown // PIECES, stage.sources.ravel()[shown])
                pieces = shown[links]
                parts = parts._replace(
                    relabels=None if stage.relabels is None else stage.relabels[parts.owners]
                )
            else:
                parts = parts._with_partners(stage)
            collage = stage if isinstance(stage, Collage) else None
        return parts

    def under(self, hole_sets: Sequence[HoleSet]) -> Parts:
        """With the holes that hide objects, which no join may follow."""
        covers = [
            Cover(
                [holes.mask(row) for row in range(len(holes.sizes))],
                np.where(holes.on[self.owners], self.owners, -1),
                holes.first_warp,
                holes.mask_value is not None,
            )
            for holes in hole_sets
            if holes.hides_objects
        ]
        return self._replace(covers=(*self.covers, *covers))

    def relabeled(self, classes: Ints, parts: Ints) -> Ints:
        """What the guard has made of each class, in its part's picture."""
        if self.relabels is None:
            return classes
        listed = classes.clip(0, self.relabels.shape[1] - 1)
        return np.where(listed == classes, self.relabels[parts, listed], classes)

    def _with_partners(self, stage: Mix | Paste) -> Parts:
        rows = np.arange(len(stage.offsets))
        has_partner = (stage.offsets != 0) & (isinstance(stage, Paste) or stage.amounts > 0)
        wanted = np.flatnonzero(np.stack([np.ones_like(has_partner), has_partner], axis=1))
        parts, links = self._linked(wanted // 2, np.stack([rows, stage.partners], axis=1).ravel()[wanted])
        if isinstance(stage, Mix):
            return parts
        assert stage.chosen is not None and stage.masks is not None
        pasted: Bools = wanted[links] % 2 == 1
        kept = np.ones(len(parts.objects), bool)
        kept[pasted[parts.object_parts]] = np.concatenate([kept[:0], *stage.chosen[has_partner]])
        cover = Cover(
            stage.masks, np.where(pasted | ~has_partner[parts.owners], -1, parts.owners), len(parts.warps)
        )
        return parts._replace(
            objects=parts.objects[kept], object_parts=parts.object_parts[kept], covers=(*parts.covers, cover)
        )

    def _linked(self, owners: Ints, rows: Ints) -> tuple[Parts, Ints]:
        """Each of the new `owners` gets the parts of a picture in `rows`. Also, each new part's place in those."""
        picks, links = picked(self.owners, rows)
        objects, object_parts = picked(self.object_parts, picks)
        parts = Parts(
            self.sources[picks],
            owners[links],
            [warp.take(picks) for warp in self.warps],
            self.objects[objects],
            object_parts,
            None if self.relabels is None else self.relabels[picks],
            tuple(cover._replace(rows=cover.rows[picks]) for cover in self.covers),
        )
        return parts, links
