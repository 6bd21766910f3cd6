"""A pipeline's steps, compiled once: all that never changes between batches."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Sequence

from augreg.core.rng import Stream, derive, digest
from augreg.guard import Guard
from augreg.ops.batch import Batch
from augreg.ops.joins import Collage, Paste
from augreg.ops.plan import Classes, Plan, PlanData, Samples
from augreg.ops.stages import MIRRORING, Bools, Sizes
from augreg.planning import guarding, mosaic, reflection, regions
from augreg.planning.draws import DrawHistory, draw_all
from augreg.planning.layout import BatchDraws, lay_out
from augreg.planning.links import Sampling, samplings
from augreg.planning.slots import Slot, check_order, flatten
from augreg.steps import registry
from augreg.steps.base import Distortion, Step, Traits
from augreg.steps.labels import LabelNoise, LabelSmoothing


class Program:
    """An attribute that ends in `_step` is the name of the first step of that kind, for messages, or else None."""

    def __init__(
        self,
        steps: Sequence[Step],
        class_names: tuple[str, ...] | None,
        guard: Guard | None,
        seed: int,
        sampling: Sampling,
    ) -> None:
        self.slots = flatten(steps)
        check_order(self.slots, guard is not None)
        self.class_names, self.guard, self.seed, self.sampling = class_names, guard, seed, sampling
        self.rules = guard.bind(class_names) if guard else None
        moving = list(zip(self.slots, samplings(self.slots, sampling), strict=True))
        self.samplings = {sampling, *(own for slot, own in moving if slot.traits.moves_pixels)}
        self.reflects = any(own.border in MIRRORING for own in self.samplings)
        unscaled = itertools.takewhile(lambda pair: not pair[0].traits.normalizes, moving)
        self._brightest_fill = max(
            (max(own.fill) for slot, own in unscaled if slot.traits.moves_pixels), default=0
        )
        self._segments = lay_out(self.slots, sampling)
        self._channel_needs = _channel_needs(self.slots, len(sampling.fill))
        leaves = [slot.step for slot in self.slots]
        self._unscaled_steps = [slot.step for slot in self.slots if slot.traits.looks_unscaled]
        self._label_noise = [
            (slot.step.corrupt, slot.stream) for slot in self.slots if isinstance(slot.step, LabelNoise)
        ]
        self.smoothings = [step.smooth for step in leaves if isinstance(step, LabelSmoothing)]
        for step in leaves:
            step.check_classes(class_names)

        self.mixing_step = self.first(lambda traits: traits.mixes_samples)
        self._mosaic_slot = next((at for at, slot in enumerate(self.slots) if slot.traits.is_mosaic), None)
        self.pasting_step = self.first(lambda traits: Paste in traits.actions)
        self.derived_crop: str | None = None  # a random crop that `for_eval` has made a central one
        self.external_step = self.first(lambda traits: traits.is_external)
        self.label_noise_step = self.first(lambda traits: traits.corrupts_labels)
        self.epoch_step = self.first(lambda traits: traits.needs_epoch)
        self.region_step = self.first(lambda traits: traits.needs_regions)
        self.region_kinds = {kind for slot in self.slots for kind in slot.traits.needs_regions}
        self.moving_step = self.first(lambda traits: traits.moves_pixels or traits.hides_geometry)
        self.mirroring_step = self.first(lambda traits: traits.can_mirror)
        self.unit_range_step = self.first(lambda traits: traits.needs_unit_range)
        self.label_step = self.first(lambda traits: traits.corrupts_labels or traits.smooths_labels)
        # Who reads the samples' classes while drawing. If nobody does, plans can be drawn before the labels are known.
        self.reads_classes = (
            "the guard"
            if guard
            else self.first(lambda traits: traits.reads_classes or traits.corrupts_labels)
        )
        # A lattice is far larger than other draws, so few samples should be planned ahead.
        self.has_lattices = any(Distortion in slot.traits.actions for slot in self.slots)
        self.has_custom_steps = not all(registry.is_built_in(type(slot.step)) for slot in self.slots)
        self.class_count = self._class_count()
        self.channels = next(filter(None, (slot.traits.gives_channels for slot in self.slots[::-1])), None)
        self._warn_of_hidden_crops()

    def first(self, trait: Callable[[Traits], object]) -> str | None:
        return next((slot.name for slot in self.slots if trait(slot.traits)), None)

    def _class_count(self) -> int | None:
        counts = {slot.traits.class_count for slot in self.slots if slot.traits.class_count}
        counts |= {len(self.class_names)} if self.class_names else set()
        if len(counts) > 1:
            raise ValueError(
                f"the pipeline and LabelSmoothing disagree on the number of classes: {sorted(counts)}"
            )
        count = counts.pop() if counts else None
        if self.label_step and count is None:
            raise ValueError(needs_classes(self.label_step))
        if self.label_step and count == 1:
            raise ValueError(f"{self.label_step} needs at least two classes, and there is one class only")
        return count

    def _warn_of_hidden_crops(self) -> None:
        paster = None
        for slot in self.slots:
            if paster and slot.traits.hides_geometry:
                warnings.warn(
                    f"{slot.name} may crop away what {paster} has pasted, and the targets can't follow that. "
                    f"Move {paster} after it",
                    stacklevel=1,
                )
            paster = paster or (slot.name if slot.traits.pastes_boxes or slot.traits.is_mosaic else None)

    def check(self, batch: Batch) -> None:
        """Refuse images that the steps have no meaning for."""
        try:
            self.check_channels(batch.channels, segment=0)
        except ValueError as error:
            if batch.frames == 1 or batch.channels <= 4:
                raise
            raise ValueError(
                f"{error}. These clips were read as {batch.frames} frames of {batch.channels} channels. The order of "
                "the axes is (N, T, C, H, W) in a tensor, and (N, T, H, W, C) in an array. If yours is "
                "(N, C, T, H, W), pass clips.transpose(1, 2)"
            ) from None
        if self.unit_range_step:
            batch.check_unit_range(self.unit_range_step)
        if (fill := self._brightest_fill) > 1 and batch.holds_integers:
            warnings.warn(
                f"fill is {fill:g}, and integer images are scaled to 0..1 before it is used, so it is far brighter "
                f"than white. Did you mean {fill:g} / {batch.white:g}?",
                stacklevel=1,
            )
        for step in self._unscaled_steps:
            if batch.holds_integers:
                warnings.warn(
                    f"{step!r} looks meant for values in 0..255, but integer images are scaled to 0..1 first. "
                    "Divide mean and std by 255 (or by 65535 for uint16)",
                    stacklevel=1,
                )

    def check_channels(self, channels: int, segment: int) -> None:
        """For the steps up to the next external one, which may change the number of channels."""
        for count, name in self._channel_needs[segment].items():
            if count is not None and count != channels:
                raise ValueError(
                    f"{name} has {count} values, one per channel, and the images have {channels}"
                )
            if count is None and channels not in (1, 3):
                hint = ". ar.read_image puts transparent images on white" if channels in (2, 4) else ""
                raise ValueError(f"{name} needs gray or RGB images, and these have {channels} channels{hint}")

    def plan(self, samples: Samples, external_sizes: Sequence[Sizes] | None = None) -> Plan:
        """With `external_sizes`, the stages end at the first external step whose output sizes are not among them."""
        # Steps see the targets only once the steps before them are settled.
        blind = samples._replace(regions=None) if samples.regions else samples
        draws, sizes_after = draw_all(self.slots, blind, self.class_names, external_sizes)
        classes, outcomes, guarded, relabels = samples.classes, None, None, None
        unsettled = samples.regions is not None
        if self.rules is not None:
            unsettled = unsettled or guarding.judges_sizes(draws)
            if self._mosaic_slot is None:
                enforced = guarding.enforce(self.rules, draws, samples)
            else:
                enforced, relabels = mosaic.enforce(self.rules, draws, samples, self._mosaic_slot)
            draws, classes, outcomes, guarded = enforced
        if unsettled:
            externals = [at for at, slot in enumerate(self.slots) if slot.traits.is_external]
            draws, sizes_after = regions.settled(
                draws, sizes_after, samples, externals[: len(external_sizes or ())]
            )
        filled = BatchDraws(samples, draws, sizes_after)
        segments = self._segments if external_sizes is None else self._segments[: len(external_sizes) + 1]
        stages = [stage for segment in segments for layout in segment for stage in layout.build(filled)]
        if relabels is not None:
            stages = [one._replace(relabels=relabels) if isinstance(one, Collage) else one for one in stages]
        if guarded is not None and self.reflects:
            stages = reflection.without_mirror_images(stages, guarded)
        classes, mislabeled = self._with_label_noise(classes, samples)
        history = DrawHistory(draws, len(samples.keys), mislabeled)
        sizes = filled.sizes_before(len(self.slots))
        return Plan(
            PlanData(tuple(stages), samples.sizes, sizes, classes, outcomes, self.class_names, history)
        )

    def _with_label_noise(
        self, classes: Classes | None, samples: Samples
    ) -> tuple[Classes | None, Bools | None]:
        if not self._label_noise:
            return classes, None
        assert classes is not None and samples.ids is not None and self.class_count
        labels = classes.indexes
        for corrupt, stream in self._label_noise:
            labels = corrupt(Stream(derive(digest(self.seed), samples.ids), stream), labels, self.class_count)
        return Classes(labels), labels != classes.indexes


def needs_classes(step: str) -> str:
    return f"{step} needs to know the classes: give the pipeline classes=dataset.classes, or a count"


def _channel_needs(slots: Sequence[Slot], fill_count: int) -> list[dict[int | None, str]]:
    """For each segment: the numbers of channels that are needed, and by whom. None is 1 or 3."""
    fill: dict[int | None, str] = {fill_count: "fill"} if fill_count > 1 else {}
    segments = [dict(fill)]
    given: int | None = None  # once a step has set the number, what later ones need is known to fit or not
    for slot in slots:
        traits = slot.traits
        needs: dict[int | None, str] = {}
        if traits.is_external:
            segments, given = [*segments, dict(fill)], None
        elif traits.sampling and (values := len(traits.sampling.fill or ())) > 1:
            needs = {None if values == 3 else values: f"{slot.name}'s fill"}
        elif traits.channels is not None or traits.needs_rgb:
            needs = {traits.channels: slot.name}
        elif given and traits.moves_pixels:
            needs = fill
        for count, name in needs.items():
            if given is None:
                segments[-1].setdefault(count, name)
            elif count not in (None, given):
                raise ValueError(f"{name} has {count} values, one per channel, and follows Channels({given})")
        given = traits.gives_channels or given
    return segments
