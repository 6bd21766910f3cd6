"""A dict of declared targets: each follows one entry of a sample, and the other entries pass untouched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from augreg.backends.batching import Batching
from augreg.core.checks import show, suggest
from augreg.core.classes import collated
from augreg.core.rng import Ints
from augreg.ops.plan import CORNER, KEYPOINT, PIXEL, Classes, Plan, Regions
from augreg.ops.stages import Sizes, Stage
from augreg.planning.program import Program
from augreg.targets.base import Follower, Read
from augreg.targets.declared import Declared
from augreg.targets.labels import Labels
from augreg.targets.objects import Objects
from augreg.targets.target import Declaration, Target
from augreg.targets.undeclared import warn_if_undeclared
from augreg.targets.values import BadSample

LABEL = "label"  # this entry, unless it is declared, is the sample's class
_WITH_REGIONS = {CORNER: "ar.Objects(…)", KEYPOINT: "ar.Keypoints(…)", PIXEL: "ar.Segmentation()"}


class _Values(NamedTuple):
    entries: dict[str, Any]  # all of them, with None in the place of each that is read
    reads: dict[str, Read]
    order: Ints | None  # how the entries' classes, one entry after another, were sorted by sample


def follower(
    targets: Declaration | None, program: Program, backend: str | None, clips: bool, batching: Batching
) -> Labels | Declared | Entries:
    """What the route calls for a pipeline's targets. Steps that can't keep them true are refused here."""
    bound: Labels | Declared | Entries
    if targets is None:
        bound = Labels(program)
    elif isinstance(targets, Target):
        bound = Declared(targets, program, backend, clips, batching)
        if needy := program.label_step or (not bound.has_classes and program.reads_classes):
            name = type(targets).__name__
            raise ValueError(
                f"{needy} needs a class label, and {name} has none. Declare a dict, such as "
                f"targets={{'{name.lower()}': ar.{name}(…)}}, and give each sample's class as the entry {LABEL!r}"
            )
    else:
        bound = Entries(targets, program, backend, clips, batching)
    _check_needs(program, targets, getattr(bound, "region_kinds", set()))
    return bound


def _check_needs(program: Program, targets: Declaration | None, region_kinds: set[int]) -> None:
    for slot in program.slots:
        if (needed := slot.traits.needs_regions) and region_kinds.isdisjoint(needed):
            raise ValueError(
                f"{slot.name} is placed by a sample's targets, so the pipeline needs "
                + " or ".join(f"targets={_WITH_REGIONS[kind]}" for kind in needed)
            )
    declared = targets.values() if isinstance(targets, Mapping) else [targets]
    if program.pasting_step and sum(isinstance(one, Objects) for one in declared) != 1:
        raise ValueError(
            f"{program.pasting_step} pastes objects by their masks, so the pipeline needs exactly one "
            "targets=ar.Objects(…)"
        )
    mixers = [slot for slot in program.slots if slot.traits.pastes_boxes or slot.traits.is_mosaic]
    if targets is None and any(slot.traits.is_mosaic for slot in mixers[1:]):
        raise ValueError(
            f"Mosaic may crop away what {mixers[0].name} has pasted, and the labels can't follow that. "
            f"Move {mixers[0].name} after it"
        )


class Entries:
    """The `Follower` of a dict of targets."""

    def __init__(
        self,
        targets: Mapping[str, Target],
        program: Program,
        backend: str | None,
        clips: bool,
        batching: Batching,
    ) -> None:
        self._declared = {
            key: Declared(one, program, backend, clips, batching) for key, one in targets.items()
        }
        self._program, self._labels = program, Labels(program)
        self.region_kinds = {kind for one in self._declared.values() for kind in one.region_kinds}
        has_classes = any(one.has_classes for one in self._declared.values())
        self._label_needed_by = program.label_step or (None if has_classes else program.reads_classes)
        self.needed_by = (
            program.reads_classes or program.region_step or program.label_step or program.pasting_step
        )

    def read(self, values: Any, sizes: Sizes, single: bool, frames: int = 1) -> Read:
        entries, followers = self._columns(values, single), dict[str, Follower](self._declared)
        if LABEL in entries and LABEL not in followers and self._labels.needed_by:
            followers[LABEL] = self._labels
        elif self._label_needed_by:
            raise ValueError(f"{self._label_needed_by} needs each sample's class, as the entry {LABEL!r}")
        reads = {}
        for key, one in followers.items():
            if key not in entries:
                raise ValueError(
                    f"targets declares {key!r}, and the samples have only {list(entries)}."
                    + suggest(key, map(str, entries))
                )
            try:
                reads[key] = one.read(entries[key], sizes, single, frames)
            except BadSample as bad:
                raise BadSample(bad.row, f"in {key!r}, {bad.problem}") from None
        kept = {
            key: None if key in reads else column if isinstance(values, Mapping) else collated(column)
            for key, column in entries.items()
        }
        if len(sizes):
            warn_if_undeclared(kept, self._program, sizes[0], stacked=not single)
        classes, order = _merged([read.classes for read in reads.values() if read.classes])
        found = [read.regions for read in reads.values() if read.regions]
        regions = Regions(*map(np.concatenate, zip(*found, strict=True))) if found else None
        return Read(_Values(kept, reads, order), classes, regions)

    def follow(self, values: _Values, plan: Plan, single: bool, device: torch.device) -> dict[str, Any]:
        result, start = dict(values.entries), 0
        judged = (
            None
            if values.order is None or plan.classes is None
            else plan.classes.indexes[values.order.argsort()]
        )
        for key, read in values.reads.items():
            own = plan
            if read.classes and judged is not None:
                stop = start + len(read.classes.indexes)
                own, start = plan.with_classes(Classes(judged[start:stop], read.classes.rows)), stop
            result[key] = self._declared.get(key, self._labels).follow(read.values, own, single, device)
        return result

    def with_pastes(self, values: _Values, stages: Sequence[Stage]) -> tuple[Stage, ...]:
        for key, one in self._declared.items():
            stages = one.with_pastes(values.reads[key].values, stages)
        return tuple(stages)

    def to_source(self, predictions: Any, plan: Plan, single: bool, frames: int) -> dict[str, Any]:
        columns = self._columns(predictions, single=False)
        if self._declared.keys().isdisjoint(columns):
            raise ValueError(
                f"targets declares {list(self._declared)}, and the predictions have {list(columns)}"
            )
        return {
            key: self._declared[key].to_source(column, plan, single, frames)
            if key in self._declared
            else column
            for key, column in columns.items()
        }

    def _columns(self, values: Any, single: bool) -> dict[str, Any]:
        if isinstance(values, Mapping):
            return dict(values)
        if (
            single
            or not isinstance(values, list | tuple)
            or not all(isinstance(one, Mapping) for one in values)
        ):
            raise TypeError(
                f"targets is a dict, so each sample's target is a dict with {list(self._declared)}, not {show(values)}"
            )
        keys = dict.fromkeys(key for one in values for key in one) or self._declared
        for row, one in enumerate(values):
            for key in self._declared:
                if key in keys and key not in one:
                    raise BadSample(row, f"it has no entry {key!r}, only {list(one)}")
        return {key: [one.get(key) for one in values] for key in keys}


def _merged(parts: list[Classes]) -> tuple[Classes | None, Ints | None]:
    if not parts:
        return None, None
    rows = np.concatenate(
        [np.arange(len(part.indexes)) if part.rows is None else part.rows for part in parts]
    )
    order = rows.argsort(kind="stable")
    return Classes(np.concatenate([part.indexes for part in parts])[order], rows[order]), order
