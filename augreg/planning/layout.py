"""Which steps go into which stage of a plan. This is decided once, and each batch only fills in its draws."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from augreg.core.rng import Floats, Ints
from augreg.ops.blending import blend
from augreg.ops.joins import Collage, Paste
from augreg.ops.operation import Operation
from augreg.ops.plan import Samples
from augreg.ops.stages import SHARP, Effect, External, Matrices, Mix, Parameter, Sizes, Stage, Warp
from augreg.planning.compose import compose
from augreg.planning.draws import Draws, SlotDraw, collage_of
from augreg.planning.links import Link, Sampling, joins, samplings
from augreg.planning.slots import Slot
from augreg.steps.base import Displacement, Distortion, Move, affine


class BatchDraws(NamedTuple):
    """One batch's draws, as stage layouts need them."""

    samples: Samples
    draws: Draws
    sizes_after: list[Sizes]  # for each slot

    def sizes_before(self, slot: int) -> Sizes:
        return self.sizes_after[slot - 1] if slot else self.samples.sizes

    def actions(self, parts: Sequence[tuple[int, int]]) -> list[tuple[SlotDraw, Any]]:
        return [(one, one.actions[action]) for slot, action in parts if (one := self.draws[slot])]


@dataclass
class StageLayout:
    parts: list[tuple[int, int]] = field(default_factory=list)  # a slot, and one of its actions

    def drawn(self, filled: BatchDraws) -> list[tuple[SlotDraw, Any]]:
        return filled.actions(self.parts)

    def build(self, filled: BatchDraws) -> Iterator[Stage]:
        raise NotImplementedError


@dataclass(kw_only=True)
class WarpLayout(StageLayout):
    """A chain of warps, which interpolates once."""

    links: list[Link]
    converts: bool  # it reads raw pixels, so it runs even if no sample moves

    @functools.cached_property
    def _fill(self) -> tuple[float, ...]:
        return next((link for link in self.links if link.shows_fill), self.links[0]).sampling.fill

    def build(self, filled: BatchDraws) -> Iterator[Stage]:
        joined = False
        for link in self.links:
            if drawn := filled.actions(link.parts):
                yield self._warp(link, drawn, filled, joined)
                joined = True
        if self.converts and not joined:
            yield self._warp(self.links[0], [], filled, joined)

    def _warp(self, link: Link, drawn: list[tuple[SlotDraw, Any]], filled: BatchDraws, joined: bool) -> Warp:
        source, sampling = filled.sizes_before(link.first_slot), link.sampling
        count, product, lattices, by_center = len(source), None, None, None
        borders, waves = np.full(count, sampling.border, np.uint8), np.empty((count, 0, 5))
        for one, action in drawn:
            rows = one.request.rows
            if isinstance(action, Distortion):
                lattices = np.full(count, None, object)
                lattices[slice(None) if rows is None else rows] = action.lattices
                continue
            if isinstance(action, Displacement):
                waves = np.concatenate([waves, _scattered(count, [(rows, action.waves)])], axis=1)
                continue
            if product is None and rows is None:
                product = action.matrices.transpose(1, 2, 0).copy()
            else:
                product = affine(count).transpose(1, 2, 0) if product is None else product
                compose(action.matrices, product, rows)
            own = slice(None) if rows is None else rows
            if waves.size:
                waves[own] = _carried(waves[own], action.matrices)
            if one.slot.traits.pads_with_fill:
                borders[own] = SHARP
            if one.slot.traits.drops_by_center:
                by_center = np.zeros(count, bool) if by_center is None else by_center
                by_center[own] = (action.sizes != one.request.size).any(1)
        sizes = filled.sizes_after[link.parts[-1][0]] if link.parts else source
        forward = affine(count) if product is None else product.transpose(2, 0, 1)
        return Warp(
            forward, waves, source, sizes, borders, self._fill, sampling.interpolation, None, sampling.own,
            sampling.antialias, sampling.mask_fill, lattices, joined, by_center,
        )  # fmt: skip


@dataclass(kw_only=True)
class EffectLayout(StageLayout):
    """Steps in different branches of a choice share one of these, if they have the same operation."""

    operation: Operation

    def build(self, filled: BatchDraws) -> Iterator[Stage]:
        drawn, count = self.drawn(filled), len(filled.samples.keys)
        if len(drawn) == 1 and drawn[0][0].request.rows is None:
            yield drawn[0][1]
        elif drawn:
            rows = [one.request.rows for one, _ in drawn]
            on = _scattered(
                count, [(own, e.on is None or e.on) for own, (_, e) in zip(rows, drawn, strict=True)], bool
            )
            parameters = {
                name: _scattered(
                    count, [(own, e.parameters[name]) for own, (_, e) in zip(rows, drawn, strict=True)]
                )
                for name in self.operation.parameters
            }
            yield Effect(drawn[0][1].operation, on, parameters)


class MixLayout(StageLayout):
    """Mixing steps in a row. Within a batch, two that touch different samples act at once, on unmixed partners."""

    def build(self, filled: BatchDraws) -> Iterator[Stage]:
        count, sizes = len(filled.samples.keys), filled.sizes_before(self.parts[0][0])
        batches = filled.samples.batch_numbers()
        layers: list[Mix] = []
        depth, busy = np.zeros(count, np.int64), np.zeros(count, bool)
        for one, mix in self.drawn(filled):
            own = np.flatnonzero(mix.fractions > 0)
            rows = own if one.request.rows is None else one.request.rows[own]
            if layers and busy[rows].any():
                deeper = np.isin(batches, batches[rows[busy[rows]]])
                depth, busy = depth + deeper, busy & ~deeper
            busy[rows] = True
            for level in range(int(depth.max()) + 1):
                if level == len(layers):
                    offsets, amounts = np.zeros(count, np.int64), np.zeros(count, np.float32)
                    layers.append(Mix(offsets, amounts, np.zeros((count, 4), np.int64), sizes))
                here = depth[rows] == level
                for name in ("offsets", "amounts", "boxes"):
                    getattr(layers[level], name)[rows[here]] = getattr(mix, name)[own[here]]
        yield from layers


class CollageLayout(StageLayout):
    def build(self, filled: BatchDraws) -> Iterator[Stage]:
        ((slot, _),) = self.parts
        yield collage_of(filled.draws[slot], filled.sizes_before(slot))


class PasteLayout(StageLayout):
    def build(self, filled: BatchDraws) -> Iterator[Stage]:
        for one, paste in self.drawn(filled):
            offsets, seeds = (
                _scattered(len(one.sizes), [(one.request.rows, values)], np.int64)
                for values in (paste.offsets, paste.seeds)
            )
            yield Paste(offsets, paste.fraction, seeds, one.sizes)


class ExternalLayout(StageLayout):
    def build(self, filled: BatchDraws) -> Iterator[Stage]:
        drawn, count = self.drawn(filled), len(filled.samples.keys)
        on, seeds, guarded = np.zeros(count, bool), np.zeros(count, np.int64), np.zeros(count, bool)
        for one, external in drawn:
            rows = slice(None) if one.request.rows is None else one.request.rows
            on[rows], seeds[rows], guarded[rows] = external.on, external.seeds, external.guarded
        # Even if no sample drew it, it cuts the plan, and hands the images on as they are.
        yield External(on, seeds, guarded)


def lay_out(slots: Sequence[Slot], sampling: Sampling) -> list[list[StageLayout]]:
    """The stages, cut after each external step. Consecutive geometric steps are one warp."""
    segments: list[list[StageLayout]] = [[]]
    start = 0  # the first slot of the last segment
    for at, (slot, own) in enumerate(zip(slots, samplings(slots, sampling), strict=True)):
        for number, action in enumerate(slot.traits.actions):
            stages = segments[-1]
            last = stages[-1] if stages else None
            if not stages and action not in (Move, Displacement, Distortion, External):
                stages.append(WarpLayout(links=[Link(sampling, start)], converts=True))
            if action in (Move, Displacement, Distortion):
                if isinstance(last, WarpLayout) and last.links[-1].takes(slot, number, own):
                    last.links[-1].add(at, number, slot, own)
                    continue
                link = Link(own, at)
                link.add(at, number, slot, own)
                if isinstance(last, WarpLayout) and joins(last.links, link):
                    last.links.append(link)
                    continue
                stages.append(
                    WarpLayout(links=[link], converts=not stages or isinstance(last, CollageLayout))
                )
            elif isinstance(action, Operation):
                if shared := _shareable(action, slot, stages, slots):
                    shared.parts.append((at, number))
                    continue
                stages.append(EffectLayout(operation=action))
            elif action is External:
                stages.append(ExternalLayout())
                segments.append([])
                start = at + 1
            elif action in (Collage, Paste):
                stages.append(CollageLayout() if action is Collage else PasteLayout())
            elif not isinstance(last, MixLayout):
                stages.append(MixLayout())
            stages[-1].parts.append((at, number))
    if not segments[-1]:
        segments[-1].append(WarpLayout(links=[Link(sampling, start)], converts=True))
    _share_mask_fill(
        [link for stage in chain(*segments) if isinstance(stage, WarpLayout) for link in stage.links]
    )
    return segments


def _share_mask_fill(links: Sequence[Link]) -> None:
    """A link that shows no fill takes its neighbor's, so that a mask goes through both at once."""
    mask_fill = next((link.sampling.mask_fill for link in links if link.shows_fill), None)
    for link in links:
        mask_fill = link.sampling.mask_fill if link.shows_fill else mask_fill
        link.sampling = link.sampling._replace(mask_fill=mask_fill)


def _shareable(
    operation: Operation, slot: Slot, stages: list[StageLayout], slots: Sequence[Slot]
) -> StageLayout | None:
    """An earlier stage of this operation, if none of this slot's samples reaches it or anything after it."""
    for stage in reversed(stages if not operation.arrays else []):
        if not isinstance(stage, EffectLayout) or not all(slot.excludes(slots[at]) for at, _ in stage.parts):
            break
        if stage.operation is blend:  # what lies before it acts on one of AugMix's chains alone
            break
        if stage.operation is operation:
            return stage
    return None


def _scattered(
    count: int, parts: Sequence[tuple[Ints | None, Parameter]], dtype: Any = float
) -> NDArray[Any]:
    """A row for every sample, from values for some of them. The others get zeros."""
    whole = np.zeros((count, *np.shape(parts[0][1])[1:]), dtype)
    for rows, values in parts:
        whole[slice(None) if rows is None else rows] = values
    return whole


def _carried(waves: Floats, matrices: Matrices) -> Floats:
    """The same displacement field, seen after a later move. A perspective is taken as it is at the center."""
    a, b, x, c, d, y = matrices[:, :2].reshape(-1, 6).T[..., None]
    kx, ky, phase, ax, ay = np.moveaxis(waves, 2, 0)
    kx, ky = (d * kx - c * ky) / (a * d - b * c), (a * ky - b * kx) / (a * d - b * c)
    return np.stack([kx, ky, phase - kx * x - ky * y, a * ax + b * ay, c * ax + d * ay], axis=2)
