"""Seeded programs for what the second release added. They use its public interface only.

Each case takes `pictures`, a maker of images, and returns a list of `(images, targets)`.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

import augreg as ar
from tests.release import cases
from tests.release.cases import CLASSES, JITTER, MOVES, NORMALIZE, RELABEL, build, keyed, labels

CASES = {}
NEED_IDS = ("every_step", "pipeline_file")
POINTS = ["nose", "left_eye", "right_eye"]


@dataclass(frozen=True)
class Heading(ar.Target):
    gain: float = 1.0

    def apply(self, angles, geometry):
        return self.gain * np.where(geometry.mirrored, -angles, angles)


def add(name, *steps, **options):
    cases.add(name, *steps, into=CASES, **options)


def case(function):
    CASES[function.__name__] = function
    return function


def numbers(targets):
    """All the numbers in nested targets, as one row. An object's polygons are left out: their padding is free."""
    if isinstance(targets, dict):
        targets = [targets[key] for key in sorted(targets) if key != "polygons"]
    if isinstance(targets, list | tuple):
        return np.concatenate([[len(targets)], *map(numbers, targets)])
    return np.asarray(targets, np.float64).ravel()


def masks(count, height=20, width=24):
    n, y, x = np.indices((count, height, width))
    return ((x + n) // 7 + (y + 2 * n) // 9).astype(np.uint8) % len(CLASSES)


def keypoints(count):
    n, k = np.indices((count, len(POINTS)))
    return np.stack([5.25 + 5 * k + n % 3, 4.5 + (7 * n + 3 * k) % 11, (n + k) % 2 + 1], -1)


def objects(count, *entries):
    """Up to two objects an image, near its middle."""
    samples = []
    for n in range(count):
        rows = np.arange((n + 2) % 3)
        x, y = 7 + 3 * rows + n % 2, 6 + rows + n % 3
        boxes = np.stack([x, y, x + 6, y + 5], 1).astype(np.float32)
        planes = np.zeros((len(rows), 20, 24), np.uint8)
        for plane, (left, top, right, bottom) in zip(planes, boxes.astype(int), strict=True):
            plane[top:bottom, left : left + 2] = plane[bottom - 2 : bottom, left:right] = 1
        more = {
            "masks": planes,
            "polygons": [[a, b, c, b + 1, a + 2, d] for a, b, c, d in boxes.tolist()],
            "keypoints": keypoints(len(rows)),
            "iscrowd": rows % 2,
            "area": np.full(len(rows), 30.0),
        }
        samples.append({"boxes": boxes, "labels": (n + rows) % len(CLASSES)} | {k: more[k] for k in entries})
    return samples


def followed(pipeline, images, targets):
    images, moved = pipeline(images, targets, ids=np.arange(len(images)) * 3 + 1, epoch=2)
    return images, numbers(moved)


def add_target(name, declared, targets, *steps, **options):
    def run(pictures):
        return [followed(build(steps, targets=declared, **options), pictures(6), targets)]

    assert name not in CASES
    CASES[name] = run


for step in [
    *(ar.ChannelGain(0.3), ar.ChannelGain((0.5, 2), clip=True, p=0.6), ar.Gamma(), ar.Gamma((0.4, 2.5), p=0.6)),
    *(ar.Invert(0.5), ar.Letterbox(16), ar.Letterbox((31, 20)), ar.MotionBlur(), ar.MotionBlur(5, 0, p=0.6)),
    *(ar.PoissonNoise(), ar.PoissonNoise((3, 40), clip=True, p=0.6), ar.SpeckleNoise()),
    *(ar.SpeckleNoise((0.1, 0.6), clip=True, p=0.6), ar.CenterCrop(13, "floor"), ar.CenterCrop(27, "trunc")),
    *(ar.RandomCrop(26, pad_if_needed=True), ar.Erase(value="random"), ar.Erase(count=3, p=0.7)),
    *(ar.Group([ar.Grayscale(), ar.Rotate(30)], p=0.5), ar.Group([ar.Flip(p=1)], classes=["b", 2])),
    *(ar.Group([ar.Invert()], epochs=(0, 2)), ar.Group([ar.RandomResizedCrop(12)], p=0.5, epochs=(2, None))),
]:  # fmt: skip
    kind = type(step).__name__
    add(f"{kind}_{sum(name.split('_')[0] == kind for name in CASES)}", step)

add("RandomResize", ar.RandomResize((0.5, 2)), ar.RandomCrop(18, pad_if_needed=True))
for config in ("rand-m9-mstd0.5-inc1", "rand-m5-n3-p0.8", "rand-m7-t3aw"):
    add(config, ar.RandomResizedCrop(16), ar.RandAugment.from_timm(config), NORMALIZE, count=32, fill=0.5)
for way in ("nearest", "bicubic"):
    for border in ("constant", "reflect", "edge"):
        options = {"interpolation": way, "border": border, "fill": (0.1, 0.5, 0.9)}
        add(f"{way}_{border}_warp", *MOVES, ar.Tilt(20), **options)
        add(f"{way}_{border}_resize", ar.RandomResizedCrop(11), ar.Shift(2), ar.Flip(), **options)
add("eval_steps", ar.RandomCrop(12), eval_steps=[ar.Resize(14), ar.CenterCrop(12)], evaluate=True)
add("eval_letterbox", ar.Letterbox(16), ar.Flip(), NORMALIZE, fill=0.4, channels_last=True, evaluate=True)

GENTLE = (ar.Flip(), ar.Rotate(20), ar.Scale(0.1), ar.Shift(1))  # no object reaches the border
CROPS = (ar.RandomResizedCrop(14, (0.2, 1)), ar.Flip())
PEOPLE = ar.Objects("xyxy", "cxcywh", keypoints=ar.Keypoints(POINTS))
add_target("mask_warp", ar.Segmentation(), masks(6), *MOVES, ar.Flip(), JITTER)
add_target("mask_crop", ar.Segmentation(100, swap=[("b", "d")]), masks(6), *CROPS, ar.CutMix())
add_target("mask_reflect", ar.Segmentation(), masks(6), *MOVES, ar.Elastic(60, 5), border="reflect")
add_target("mask_edge", ar.Segmentation(), masks(6), ar.Shift(5), ar.Letterbox((16, 12)), border="edge")
add_target("boxes_ellipse", ar.Objects("xyxy"), objects(6, "iscrowd", "area"), *GENTLE)
add_target("boxes_corners", ar.Objects("xyxy", "yolo", fit="corners", min_visibility=0.3), objects(6), *CROPS)
add_target("boxes_guard", ar.Objects("xyxy", "xywh"), objects(6), *GENTLE, guard=RELABEL)
add_target("object_masks", ar.Objects("xyxy"), objects(6, "masks", "area"), *MOVES, *CROPS)
add_target("object_polygons", ar.Objects("xyxy"), objects(6, "polygons", "area"), *MOVES, *CROPS)
add_target("object_keypoints", PEOPLE, objects(6, "keypoints"), *GENTLE, ar.Letterbox(16))
add_target("keypoints", ar.Keypoints(POINTS), keypoints(6), *MOVES, ar.Tilt(20), *CROPS)
add_target("keypoints_center", ar.Keypoints(swap=[(0, 2)], origin="center"), keypoints(6), *CROPS)
add_target("CropAround", ar.Keypoints(POINTS), keypoints(6), ar.CropAround((12, 10)), *GENTLE)
add_target(
    "paired", ar.PairedImage(), cases.exact_pictures(6, channels=1), ar.Rotate(20), ar.Resize(6), JITTER
)
add_target("own_target", Heading(), np.arange(6.0), *CROPS)


@case
def clips(pictures):
    frames = pictures(12).reshape(4, 3, 20, 24, 3)
    steps = [*CROPS, ar.Rotate(15), JITTER, ar.AutoContrast(0.5), ar.GaussianNoise(0.05), ar.Erase()]
    per_frame = build(CROPS, clips=True, targets=ar.Segmentation())
    return [
        keyed(build([*steps, ar.MixUp(1.0)], clips=True), frames),
        followed(per_frame, frames, masks(12).reshape(4, 3, 20, 24)),
    ]


@case
def soft_targets(pictures):
    targets = (np.arange(24).reshape(8, 3) % 5 / 4).astype(np.float32)
    return [followed(build([ar.OneOf([ar.MixUp(1.0), ar.CutMix()])], classes=None), pictures(8), targets)]


@case
def back_to_the_source(pictures):
    plan = build([ar.Letterbox(16), ar.Flip()], targets=ar.Keypoints(POINTS)).plan(
        pictures(4), ids=range(4), epoch=0
    )
    return [(torch.as_tensor(plan.matrices), numbers(plan.to_source(keypoints(4) * (0.5, 0.5, 1))))]


@case
def presets_of_views(pictures):
    views = [*ar.presets.simclr(12, seed=1), *ar.presets.dino(12, 8, 2, seed=2)]
    loader = ar.DataLoader(cases.arrays(pictures, 6), views, train=True, batch_size=6)
    return [(view, None) for view in next(iter(loader))[0]]


@case
def presets_for_a_model(pictures):
    from torchvision.models import EfficientNet_B0_Weights

    pipelines = [
        ar.presets.for_model(EfficientNet_B0_Weights.IMAGENET1K_V1, recipe, CLASSES, size=16, seed=3)
        for recipe in ("light", "deit", "torchvision")
    ]
    return [keyed(pipeline, pictures(8)) for pipeline in (*pipelines, pipelines[0].for_eval())]


@case
def loader_with_targets(pictures):
    samples = [
        {"image": image, "mask": mask, "points": points, "label": int(label)}
        for image, mask, points, label in zip(pictures(5), masks(5), keypoints(5), labels(5), strict=True)
    ]
    pipeline = build(CROPS, targets={"mask": ar.Segmentation(), "points": ar.Keypoints(POINTS)})
    loader = ar.DataLoader(samples, pipeline, train=True, batch_size=3, shuffle=True, mode="L")
    return [(batch.pop("image"), numbers(batch)) for batch in (*loader, *loader)]


def shuffled_loader(pictures, seed=7, **options):
    """With two views, and a sampler whose order comes from its generator."""
    sampler = torch.utils.data.WeightedRandomSampler(
        range(1, 15), 14, generator=torch.Generator().manual_seed(2)
    )
    views = [build(CROPS, seed=seed), build([ar.Rotate(30), ar.Resize((14, 14))], seed=seed and seed + 1)]
    return ar.DataLoader(cases.arrays(pictures), views, train=True, batch_size=4, sampler=sampler, **options)


def stored_pipelines(folder):
    first = cases.stored_pipelines(folder)
    Path(folder, "pipeline.yaml").write_text(
        "version: 1\nsteps:\n  - Letterbox: 18\n  - TimmRandAugment: rand-m9-mstd0.5-inc1\n"
        "  - Group: {steps: [Invert], classes: [b], epochs: [0, null]}\nclasses: [b, d, o, 6, 9, cat]\n"
        "seed: 0\nfill: [0.1, 0.2, 0.3]\ninterpolation: bicubic\nchannels_last: true\n"
    )
    new = [
        *(ar.RandomResize(0.3), ar.RandomCrop(22, pad_if_needed=True), ar.Letterbox(20), ar.CenterCrop(17, "floor")),
        *(ar.Group([ar.Invert(), ar.Gamma(0.3)], p=0.5), ar.MotionBlur(p=0.5), ar.ChannelGain(clip=True)),
        *(ar.PoissonNoise(p=0.3), ar.SpeckleNoise(), NORMALIZE, ar.Erase(value="random", count=2)),
    ]  # fmt: skip
    every_target = {
        "mask": ar.Segmentation(100, swap=[("b", "d")]),
        "people": PEOPLE,
        "points": ar.Keypoints(POINTS, origin="center"),
        "depth": ar.PairedImage("nearest", 0.5),
        "heading": Heading(2.0),
    }
    return {
        **{name: first[name] for name in ("every_step", "evaluation", "torch_backend", "albumentations")},
        "new_steps": build(new, eval_steps=[ar.Resize((17, 17)), NORMALIZE]),
        "pipeline_file": ar.Pipeline.load(Path(folder, "pipeline.yaml")),
        "own_steps": build([cases.Squeeze(0.3), cases.Tint(0.4, p=0.8), ar.Blur()], guard=ar.Guard(["b"])),
        "targets": build([*GENTLE, ar.Resize(10)], targets=every_target),
    }


def run_stored(pipeline, pictures):
    if pipeline.spec.targets is None:
        return cases.run_stored(pipeline, pictures)
    columns = masks(4), objects(4, "keypoints"), keypoints(4), cases.exact_pictures(4, channels=1), range(4)
    rows = [dict(zip(pipeline.spec.targets, row, strict=True)) for row in zip(*columns, strict=True)]
    return [followed(pipeline, pictures(4), rows)]


def run_loader(batches):
    return cases.joined([(torch.cat(views, -1), targets) for views, targets in batches])
