"""Which steps go into which stage of a plan. This is decided once, and each batch only fills in its draws."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from augreg.core.rng import Floats, Ints
from augreg.ops.operation import Operation
from augreg.ops.plan import Samples
from augreg.ops.stages import SHARP, Effect, External, Matrices, Mix, Parameter, Sizes, Stage, Warp
from augreg.planning.compose import compose
from augreg.planning.draws import Draw, Draws
from augreg.planning.slots import Slot
from augreg.steps.base import Displacement, Move, affine


class Sampling(NamedTuple):
    """A pipeline's settings for every warp."""

    border: int
    fill: tuple[float, ...]
    interpolation: str


class Filled(NamedTuple):
    """One batch's draws, as stage layouts need them."""

    samples: Samples
    draws: Draws
    sizes_after: list[Sizes]  # for each slot

    def sizes_before(self, slot: int) -> Sizes:
        return self.sizes_after[slot - 1] if slot else self.samples.sizes


@dataclass
class StageLayout:
    parts: list[tuple[int, int]] = field(default_factory=list)  # a slot, and one of its actions

    def drawn(self, filled: Filled) -> list[tuple[Draw, Any]]:
        return [(one, one.actions[action]) for slot, action in self.parts if (one := filled.draws[slot])]

    def build(self, filled: Filled) -> Iterator[Stage]:
        raise NotImplementedError


@dataclass(kw_only=True)
class WarpLayout(StageLayout):
    sampling: Sampling
    first_slot: int
    converts: bool  # it reads raw pixels, so it runs even if no sample moves

    def build(self, filled: Filled) -> Iterator[Stage]:
        drawn = self.drawn(filled)
        if not drawn and not self.converts:
            return
        source = filled.sizes_before(self.first_slot)
        count, product = len(source), None
        borders, waves = np.full(count, self.sampling.border, np.uint8), np.empty((count, 0, 5))
        for one, action in drawn:
            rows = one.request.rows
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
        sizes = filled.sizes_after[self.parts[-1][0]] if self.parts else source
        forward = affine(count) if product is None else product.transpose(2, 0, 1)
        yield Warp(forward, waves, source, sizes, borders, self.sampling.fill, self.sampling.interpolation)


@dataclass(kw_only=True)
class EffectLayout(StageLayout):
    """Steps in different branches of a choice share one of these, if they have the same operation."""

    operation: Operation

    def build(self, filled: Filled) -> Iterator[Stage]:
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

    def build(self, filled: Filled) -> Iterator[Stage]:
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


class ExternalLayout(StageLayout):
    def build(self, filled: Filled) -> Iterator[Stage]:
        drawn, count = self.drawn(filled), len(filled.samples.keys)
        on, seeds, guarded = np.zeros(count, bool), np.zeros(count, np.int64), np.zeros(count, bool)
        for one, external in drawn:
            rows = slice(None) if one.request.rows is None else one.request.rows
            on[rows], seeds[rows], guarded[rows] = external.on, external.seeds, external.guarded
        # Even if no sample drew it, it cuts the plan, and hands the images on as they are.
        yield External(drawn[0][1].function if drawn else None, on, seeds, guarded)


def lay_out(slots: Sequence[Slot], sampling: Sampling) -> list[list[StageLayout]]:
    """The stages, cut after each external step. Consecutive geometric steps are one warp."""
    segments: list[list[StageLayout]] = [[]]
    start = 0  # the first slot of the last segment
    for at, slot in enumerate(slots):
        for number, action in enumerate(slot.traits.actions):
            stages = segments[-1]
            last = stages[-1] if stages else None
            if not stages and action not in (Move, Displacement, External):
                stages.append(WarpLayout(sampling=sampling, first_slot=start, converts=True))
            if action in (Move, Displacement):
                if not isinstance(last, WarpLayout) or not _joins(slot, [slots[s] for s, _ in last.parts]):
                    stages.append(WarpLayout(sampling=sampling, first_slot=at, converts=not stages))
            elif isinstance(action, Operation):
                if shared := _shareable(action, slot, stages, slots):
                    shared.parts.append((at, number))
                    continue
                stages.append(EffectLayout(operation=action))
            elif action is External:
                stages.append(ExternalLayout())
                segments.append([])
                start = at + 1
            elif not isinstance(last, MixLayout):
                stages.append(MixLayout())
            stages[-1].parts.append((at, number))
    if not segments[-1]:
        segments[-1].append(WarpLayout(sampling=sampling, first_slot=start, converts=True))
    return segments


def _joins(slot: Slot, earlier: list[Slot]) -> bool:
    if earlier and earlier[-1].traits.ends_warp:
        return False
    # Padding must not show what an earlier step of the same warp has cropped away.
    return not slot.traits.pads_with_fill or all(
        one.traits.fills_canvas or one.excludes(slot) for one in earlier
    )


def _shareable(
    operation: Operation, slot: Slot, stages: list[StageLayout], slots: Sequence[Slot]
) -> StageLayout | None:
    """An earlier stage of this operation, if none of this slot's samples reaches it or anything after it."""
    for stage in reversed(stages if not operation.arrays else []):
        if not isinstance(stage, EffectLayout) or not all(slot.excludes(slots[at]) for at, _ in stage.parts):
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
