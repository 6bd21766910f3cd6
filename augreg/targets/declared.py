"""Bind a pipeline's declared targets to its steps, and take them along the route."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from augreg import backends
from augreg.backends.batching import Batching
from augreg.backends.plain import upload
from augreg.core.checks import show
from augreg.core.rng import Ints
from augreg.ops.plan import CORNER, KEYPOINT, PIXEL, Classes, Plan
from augreg.ops.stages import Join, Mix, Sizes, Stage, Warp, all_equal
from augreg.planning.program import Program
from augreg.steps.base import Traits
from augreg.steps.wrapped import Wrapped
from augreg.targets.base import Read
from augreg.targets.binary import BinaryMasks
from augreg.targets.geometry import Geometry, InverseGeometry
from augreg.targets.keypoints import Keypoints
from augreg.targets.objects import Objects
from augreg.targets.segmentation import Segmentation
from augreg.targets.target import Target
from augreg.targets.values import BadSample, length

_REGION_KINDS: dict[type[Target], set[int]] = {
    Objects: {CORNER, KEYPOINT},
    Keypoints: {KEYPOINT},
    Segmentation: {PIXEL},
    BinaryMasks: {PIXEL},
}


class _Values(NamedTuple):
    values: Any
    frames: int | None  # set if each frame of a clip has its own target
    classes: Classes | None  # with a row for each target
    given: Sequence[Any] | None  # kept if the outputs may differ in size, to be read again for each size


class Declared:
    """The `Follower` of one `Target`."""

    def __init__(
        self, target: Target, program: Program, backend: str | None, clips: bool, batching: Batching
    ) -> None:
        name = type(target).__name__
        holes = None
        for slot in program.slots:
            traits = slot.traits
            if holes and traits.mixes_samples:
                raise ValueError(
                    f"{holes} changes the targets, which can't follow its holes through {slot.name}. "
                    f"Move it after {slot.name}"
                )
            holes = holes or (slot.name if traits.covers_targets else None)
            if traits.hides_geometry and not isinstance(slot.step, Wrapped):
                fix = (
                    "Use augreg's own steps for geometry, or ar.convert"
                    if traits.is_external
                    else "Remove it"
                )
                raise ValueError(f"{slot.name} may move pixels in a way that {name} can't follow. {fix}")
            if traits.mixes_samples and not _follows(target, traits):
                does = (
                    "blends in"
                    if Mix in traits.actions and not traits.pastes_boxes
                    else "pastes in a part of"
                )
                raise ValueError(
                    f"{slot.name} {does} another image, and {name} can't describe the result. Remove it"
                )
            if traits.corrupts_labels:
                raise ValueError(
                    f"{slot.name} changes a sample's one class label, so it can't be used with {name}"
                )
        self.target, self._program, self._backend, self._clips = target.bind(program), program, backend, clips
        self._batching = batching
        self.has_classes = type(target).find_classes is not Target.find_classes
        self.region_kinds = next(
            (kinds for kind, kinds in _REGION_KINDS.items() if isinstance(target, kind)), set()
        )
        self.needed_by = program.reads_classes or program.region_step or program.pasting_step
        if program.pasting_step and clips:
            raise ValueError(f"{program.pasting_step} can't be used with clips=True")

    def read(self, values: Any, sizes: Sizes, single: bool, frames: int = 1) -> Read:
        target, program = self.target, self._program
        targets, own_frames = self._flattened([values] if single else values, len(sizes), frames)
        repeats = own_frames or 1
        try:
            read = target.read(targets, sizes.repeat(repeats, axis=0) if own_frames else sizes)
            classes = target.find_classes(read) if program.reads_classes else None
            regions = target.find_regions(read) if self.region_kinds & program.region_kinds else None
        except BadSample as bad:
            row, frame = divmod(bad.row, repeats)
            raise BadSample(row, f"in frame {frame}, {bad.problem}" if own_frames else bad.problem) from None
        if classes is None:
            by_sample = None
        else:
            rows = np.arange(len(classes.indexes)) if classes.rows is None else classes.rows
            classes, by_sample = Classes(classes.indexes, rows), Classes(classes.indexes, rows // repeats)
        regions = regions and regions._replace(rows=regions.rows // repeats)
        regroups = self._batching.mode != "stack" and target.outside is not None
        return Read(_Values(read, own_frames, classes, targets if regroups else None), by_sample, regions)

    def follow(self, values: _Values, plan: Plan, single: bool, device: torch.device) -> Any:
        read, frames, before, given = values
        backend = backends.choose(self._backend, None if device.type == "cpu" else device)
        geometry = Geometry.of(plan, backend, device, frames or 1)
        if (
            self._program.derived_crop
            and isinstance(self.target, Objects)
            and self.target.loses(read, geometry)
        ):
            warnings.warn(
                f"in evaluation, {self._program.derived_crop} becomes a central crop, and the objects outside it "
                "vanish from the ground truth. To evaluate on the whole image, give the pipeline "
                "eval_steps=[ar.Letterbox(size), …]",
                stacklevel=1,
            )
            self._program.derived_crop = None
        after = None if before is None or plan.classes is None else plan.classes.indexes
        if given is None or all_equal(geometry.sizes):
            result = self._applied(read, before, after, geometry)
        else:
            result = self._applied_by_size(given, before, after, geometry)
        if self._batching.mode == "pad" and len(plan) and (given is not None or isinstance(result, list)):
            canvas = self._batching.canvas(geometry.sizes)
            result = [self.target.padded(one, canvas) for one in _as_tensors(result, device)]
            result = result if self.target.outside is None else torch.stack(result)
        elif given is not None and self._batching.mode == "list":
            result = list(result)
        result = self._shaped(result, len(plan), frames, single, device)
        if frames and self._batching.mode == "list" and self.target.outside is not None:
            result = torch.stack(result) if single else list(map(torch.stack, result))
        return result

    def with_pastes(self, values: _Values, stages: Sequence[Stage]) -> tuple[Stage, ...]:
        """The stages, with the objects that each CopyPaste takes, if this target has them."""
        return (
            self.target.with_pastes(values.values, stages)
            if isinstance(self.target, Objects)
            else tuple(stages)
        )

    def _applied(self, read: Any, before: Classes | None, after: Ints | None, geometry: Geometry) -> Any:
        """`after` is what the guard has made of the classes `before`."""
        if before is not None and after is not None and (after != before.indexes).any():
            read = self.target.relabel(read, before, Classes(after, before.rows))
        return self.target.apply(read, geometry)

    def _applied_by_size(
        self, given: Sequence[Any], before: Classes | None, after: Ints | None, geometry: Geometry
    ) -> list[Any]:
        if not all(isinstance(stage, Warp) for stage in geometry.stages):
            raise ValueError(
                "images that have been mixed must come out in one size. Move the mixing step last"
            )
        results: list[Any] = [None] * len(given)
        groups = np.unique(geometry.sizes @ (2**32, 1), return_inverse=True)[1]
        for rows in (np.flatnonzero(groups == group) for group in range(groups.max() + 1)):
            own = geometry.take(rows)
            read = self.target.read([given[row] for row in rows.tolist()], own.source_sizes)
            if before is None or before.rows is None or after is None:
                applied = self.target.apply(read, own)
            else:
                shown = np.isin(before.rows, rows)
                classes = Classes(before.indexes[shown], rows.searchsorted(before.rows[shown]))
                applied = self._applied(read, classes, after[shown], own)
            for row, result in zip(rows.tolist(), applied, strict=True):
                results[row] = result
        return results

    def to_source(self, predictions: Any, plan: Plan, single: bool, frames: int) -> Any:
        if any(isinstance(stage, Join) for stage in plan.stages):
            raise ValueError(
                "this plan mixes images, so an output has no single source. Use pipeline.for_eval()"
            )
        single = single and not self._is_batch(predictions)
        targets, own_frames = self._flattened([predictions] if single else predictions, len(plan), frames)
        device = _device_of(targets)
        geometry = InverseGeometry.of(plan, backends.load("cpu"), device, own_frames or 1)
        try:
            result = self.target.to_source(targets, geometry)
        except BadSample as bad:
            raise ValueError(f"prediction {bad.row // (own_frames or 1)}: {bad.problem}") from None
        return self._shaped(result, len(plan), own_frames, single, device)

    def _is_batch(self, value: Any) -> bool:
        """A model's output for one image has a batch axis, and the pipeline's has none."""
        is_sequence = self.target.is_sequence
        return is_sequence(value) and len(value) == 1 and (not self._clips or is_sequence(value[0]))

    def _flattened(self, targets: Any, count: int, frames: int) -> tuple[Sequence[Any], int | None]:
        """A target for each sample, or for each frame, along with the number of frames."""
        if length(targets) < 0:
            raise TypeError(
                f"a batch of {count} images needs a list with a target for each, not {show(targets)}"
            )
        if len(targets) != count:
            raise ValueError(
                f"there are {count} images and {len(targets)} targets; give one target per image"
            )
        if not (self._clips and count and any(map(self.target.is_sequence, targets))):
            return targets, None
        for row, clip in enumerate(targets):
            if (given := len(clip) if self.target.is_sequence(clip) else 1) != frames:
                raise BadSample(row, f"it has {frames} frames, and targets for {given}")
        if isinstance(targets, np.ndarray | torch.Tensor):
            return targets.reshape(count * frames, *targets.shape[2:]), frames  # type: ignore[return-value]
        return list(itertools.chain.from_iterable(targets)), frames

    def _shaped(self, result: Any, count: int, frames: int | None, single: bool, device: torch.device) -> Any:
        """As tensors on `device`, with the frames of each clip together, and no batch axis for one image."""
        if isinstance(result, Mapping):
            return {key: self._shaped(item, count, frames, single, device) for key, item in result.items()}
        if length(result) != count * (frames or 1):
            raise ValueError(
                f"{type(self.target).__name__}.apply must return an entry for each of the {count} samples, "
                f"not {show(result)}"
            )
        result = _as_tensors(result, device)
        if frames and isinstance(result, torch.Tensor):
            result = result.unflatten(0, (count, frames))
        elif frames:
            result = [result[start : start + frames] for start in range(0, len(result), frames)]
        return result[0] if single else result


def _follows(target: Target, traits: Traits) -> bool:
    """Whether the target stays true under a step that mixes samples."""
    if isinstance(target, Objects):
        return not traits.pastes_boxes
    return target.follows_cutmix and (traits.pastes_boxes or Mix not in traits.actions)


def _as_tensors(result: Any, device: torch.device) -> Any:
    """A list's dicts are left as they are, since they may hold entries that must pass untouched."""
    if isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "biufc":
        return upload(np.asarray(result), device)
    if isinstance(result, list):
        return [_as_tensors(item, device) for item in result]
    return result.to(device) if isinstance(result, torch.Tensor) else result


def _device_of(value: Any) -> torch.device:
    while isinstance(value, Mapping | list | tuple) and value:
        value = value.get("boxes") if isinstance(value, Mapping) else value[0]
    return value.device if isinstance(value, torch.Tensor) else torch.device("cpu")
