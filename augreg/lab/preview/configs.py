"""A config's pipeline, adapted to what the preview's images and annotations allow."""

from collections.abc import Iterable
from dataclasses import replace

from augreg import steps as st
from augreg.engine.spec import PipelineSpec
from augreg.lab.preview.originals import Originals
from augreg.pipeline import Pipeline
from augreg.planning.slots import flatten
from augreg.steps.base import Step
from augreg.targets import Target


def configured(
    spec: PipelineSpec, originals: Originals, targets: Target | None, seed: int, variants: int
) -> tuple[Pipeline, list[str]]:
    """`targets` are the annotations'. The notes say where the picture differs from training."""
    notes, classes = [], originals.classes
    if spec.clips:
        notes.append("Each image is shown as one frame. The frames of a clip share what is drawn.")
    if spec.targets is not None and targets is None:
        notes.append(
            "These images have no annotations, so the config's targets are not drawn. See --annotations."
        )
    slots = flatten(spec.steps)
    if targets is None and (framer := next((slot.name for slot in slots if slot.traits.needs_regions), None)):
        raise ValueError(
            f"{framer} frames keypoints or boxes, and these images have none. Give --annotations"
        )
    if late := [
        slot.step.epochs[0]
        for slot in slots
        if isinstance(slot.step, st.Group) and slot.step.epochs and slot.step.epochs[0] >= variants
    ]:
        notes.append(
            f"The variants are epochs 0 to {variants - 1}, so a group from epoch {min(late)} is not shown."
        )
    spec = replace(spec, targets=targets, dtype="float32", channels_last=False, clips=False, eval_steps=None)
    # Each image is shown at its own size, as a list would give it.
    spec = replace(spec, batching="stack" if spec.batching == "stack" else "list", pad_multiple=1)
    if targets is not None or classes is not None:
        return Pipeline.from_spec(spec, classes, seed), notes
    if spec.guard:
        notes.append("These images have no classes, so the guard is off. Give a folder of classes to see it.")
    if any(slot.traits.reads_classes for slot in slots):
        notes.append("These images have no classes, so every group is applied to all of them.")
    # Mixing steps stay, and take every image for one class.
    return Pipeline.from_spec(replace(spec, steps=_unlabeled(spec.steps), guard=None), 2, seed), notes


def _unlabeled(steps: Iterable[Step]) -> tuple[Step, ...]:
    kept = []
    for step in steps:
        if isinstance(step, st.Group):
            step = replace(step, steps=_unlabeled(step.steps), classes=None)
        elif isinstance(step, st.OneOf):
            step = replace(step, steps=_unlabeled(step.steps))
        if not isinstance(step, st.LabelNoise | st.LabelSmoothing):
            kept.append(step)
    return tuple(kept)
