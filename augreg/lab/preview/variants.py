"""Running a pipeline on the originals, and noting what it did to each variant."""

import itertools
import re
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from augreg import steps as st
from augreg.guard import Guard, glyphs
from augreg.io.images.pil import to_mode
from augreg.lab.preview.originals import Original, Originals
from augreg.lab.preview.overlay import Overlay
from augreg.lab.preview.text import legible
from augreg.ops.plan import GuardOutcome, Plan
from augreg.pipeline import Pipeline
from augreg.steps.base import Step
from augreg.targets import Target

SIDE, ANNOTATED_SIDE = 168, 320  # of a cell, in pixels
_SMALL_IMAGE = 64


class Cell(NamedTuple):
    image: Image.Image
    caption: list[str]
    verdict: GuardOutcome = GuardOutcome.FREE
    new_label: str | None = None  # from the guard or from label noise
    refused: Image.Image | None = None  # what the guard's first draw would have given
    file: str = ""


def default_pipeline(originals: Originals, seed: int, targets: Target | None = None) -> tuple[Pipeline, str]:
    """Steps that suit the images, and a sentence about them."""
    pixels = originals.pick(1, [], seed)[0].pixels
    height, width, channels = pixels.shape
    noise = st.GaussianNoise((0, 0.06))
    color = [st.ColorJitter(0.3, 0.3, 0.3 if channels == 3 else 0)] if channels in (1, 3) else []
    steps: list[Step]
    if targets is not None:
        steps = [st.RandomResizedCrop(ANNOTATED_SIDE, scale=(0.5, 1)), st.Flip(), st.Rotate(20), *color]
        pipeline = Pipeline(steps, classes=originals.classes, seed=seed, targets=targets)
        return pipeline, "With no --config, this shows common steps."
    if originals.classes and originals.labels.ndim == 1 and _are_glyphs(originals.classes):
        steps = [st.Rotate((180, 180), p=0.4), st.Rotate(15), st.Shift(fraction=0.07), noise]
        ground = float(Pipeline([], seed=0)(pixels).median().clamp(0, 1))
        pipeline = Pipeline(steps, classes=originals.classes, guard=Guard.glyphs(), seed=seed, fill=ground)
        return pipeline, "With no --config, this shows 180° rotations, to put the guard to work."
    if min(height, width) > _SMALL_IMAGE:
        steps = [st.RandomResizedCrop(224, scale=(0.35, 1)), st.Flip(), st.Rotate(12), *color]
    else:
        steps = [st.Flip(), st.Rotate(12), st.Shift(fraction=0.1), *color, noise]
    pipeline = Pipeline(steps, classes=originals.classes, seed=seed, border="reflect")
    return (
        pipeline,
        "With no --config, this shows common steps, unguarded. `augreg audit` tells whether flips are safe.",
    )


def _are_glyphs(classes: list[str]) -> bool:
    # Classes numbered 0 to 42 are not digits, though some of their names are.
    return all(len(name) == 1 for name in classes) and any(
        name.isascii() and name.isalnum() for name in classes
    )


def guarded_labels(pipeline: Pipeline) -> list[int]:
    """The guarded classes: first the pairs that swap, then those that some pose keeps, then the rest."""
    if pipeline.guard is None or pipeline.classes is None:
        return []
    table = pipeline.guard.to_config()["classes"]
    if not isinstance(table, dict):
        table = glyphs.table_for(pipeline.classes) if table == "glyphs" else {name: {} for name in table}
    entries = [(name, other) for name, poses in table.items() for other in poses.values()]
    entries.sort(key=lambda entry: entry[0] == entry[1])
    index = {name: label for label, name in enumerate(pipeline.classes)}
    return [index[name] for name in dict.fromkeys(itertools.chain(*entries, table))]


def rows_of(
    pipeline: Pipeline, originals: list[Original], variants: int, overlay: Overlay | None = None
) -> list[list[Cell]]:
    """Each original, and then what it becomes in the first epochs."""
    program = pipeline.route.program
    if len(program.sampling.fill) == 3 or program.first(lambda traits: traits.channels == 3):
        originals = [original._replace(pixels=to_mode(original.pixels, "RGB")) for original in originals]
    orient = [step for step in pipeline.steps if isinstance(step, st.Orient)]
    upright = Pipeline(orient, classes=pipeline.classes, targets=pipeline.spec.targets, seed=0)
    unguarded = pipeline.changed(guard=None)
    rows = []
    for original in originals:
        try:
            (image,), (target,) = upright([original.pixels], [original.label])
        except ValueError as error:
            raise ValueError(
                f"{original.file}: {str(error).removeprefix('sample 0 of the batch: ')}"
            ) from None
        rows.append(
            [Cell(_shown(image, overlay, target), [original.name] * bool(original.name), file=original.file)]
        )
    # Mixing needs a batch. Without it, images of different sizes need not agree on an output size.
    names = [original.name or f"row {row}" for row, original in enumerate(originals, 1)]
    everyone = list(range(len(originals)))
    batches = [everyone] if program.mixing_step else [[row] for row in everyone]
    for epoch, ids in itertools.product(range(variants), batches):
        images, labels = [originals[row].pixels for row in ids], [originals[row].label for row in ids]
        plan = pipeline.plan(images, labels, ids, epoch)
        outputs, targets = pipeline(images, labels, ids, epoch)
        blocked = np.isin(plan.outcomes, (GuardOutcome.REDRAWN, GuardOutcome.BLOCKED))
        drawn = unguarded(images, labels, ids, epoch)[0] if blocked.any() else outputs
        for at, row in enumerate(ids):
            verdict, new_label = GuardOutcome(plan.outcomes[at]), _new_label(plan, at, labels[at])
            refused = _shown(_denormalized(drawn[at], pipeline)) if blocked[at] else None
            # A plan names a mixing partner by its place in the batch.
            caption = [re.sub(r"#(\d+)", lambda m: names[int(m[1])], part) for part in plan.caption(at)]
            shown = _shown(_denormalized(outputs[at], pipeline), overlay, targets[at])
            rows[row].append(Cell(shown, caption, verdict, new_label, refused))
    return rows


def _new_label(plan: Plan, at: int, label: int) -> str | None:
    labels, names = plan.labels, plan.drawn.class_names
    return (
        legible(names[labels[at]], labels[at])
        if names and labels is not None and np.ndim(label) == 0 and labels[at] != label
        else None
    )


def _denormalized(image: torch.Tensor, pipeline: Pipeline) -> torch.Tensor:
    for step in reversed(pipeline.steps):
        if isinstance(step, st.Normalize):
            mean, std = torch.tensor(step.per_channel()).T[..., None, None]
            image = image * std + mean
    return image


def _shown(image: torch.Tensor, overlay: Overlay | None = None, target: Any = None) -> Image.Image:
    """Of two channels the first, and of four the first three."""
    channels = image[:3] if len(image) >= 3 else image[:1]
    pixels = channels.nan_to_num().clamp(0, 1).mul_(255).round_().byte().permute(1, 2, 0).squeeze(2)
    shown = Image.fromarray(pixels.numpy())
    if overlay is None:
        return fitted(shown, SIDE) if max(shown.size) > SIDE else shown
    return overlay.drawn(fitted(shown, ANNOTATED_SIDE), image.shape[1:], target)


def fitted(image: Image.Image, side: int) -> Image.Image:
    """Tiny images are enlarged into square pixels, as the model gets them."""
    scale = side / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return image.resize(size, Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.LANCZOS)
