"""Run another library's transform beside its conversion."""

import random

import albumentations as A
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors

import augreg as ar
from augreg.conversion.rules import RULES
from augreg.steps.libraries import is_albumentations, is_v2, members, name_of
from scripts.bench import two_sample
from tests.support.photos import photo

SIZE = (48, 64)


def scene(size=SIZE):
    """A photo, a mask of the classes 1 to 3, boxes and keypoints."""
    height, width = size
    y, x = np.indices(size)
    mask = (1 + (x > 0.3 * width) + ((x > 0.6 * width) & (y < 0.4 * height))).astype(np.uint8)
    boxes = np.array([[0.05, 0.1, 0.4, 0.5], [0.5, 0.3, 0.95, 0.7], [0.3, 0.75, 0.45, 0.9]]) * (
        (width, height) * 2
    )
    points = np.array([[0.1, 0.2], [0.55, 0.45], [0.8, 0.9]]) * (width, height)
    return {
        "image": np.array(photo(*size)),
        "mask": mask,
        "boxes": boxes.round(),
        "keypoints": points.round(),
    }


def original_outputs(transform, sample, count=1, form="pil"):
    """Dicts like `sample`, with the image as channels-last floats. `form` is for torchvision: "pil" or "tensor"."""
    torch.manual_seed(0), random.seed(0), np.random.seed(0)
    run = (
        _albumentations(transform, sample)
        if is_albumentations(transform)
        else _torchvision(transform, sample, form)
    )
    results = [run() for _ in range(count)]
    return [result | {"image": as_floats(result["image"])} for result in results]


def as_floats(image):
    image = image.permute(1, 2, 0).numpy() if isinstance(image, torch.Tensor) else np.atleast_3d(image)
    return image / np.float32(255) if image.dtype == np.uint8 else image


def _albumentations(transform, sample):
    options = {}
    if "boxes" in sample:
        options["bbox_params"] = A.BboxParams("pascal_voc")
    if "keypoints" in sample:
        options["keypoint_params"] = A.KeypointParams("xy")
    whole = A.Compose([transform, A.NoOp()], **options)  # or it warns that nothing takes the boxes
    whole.set_random_state(np.random.default_rng(0), random.Random(0))
    names = {key: key.replace("boxes", "bboxes") for key in sample}

    def run():
        result = whole(**{names[key]: value.copy() for key, value in sample.items()})
        return {key: result[name] for key, name in names.items()}

    return run


def _torchvision(transform, sample, form):
    image, size = sample["image"], sample["image"].shape[:2]
    image = (
        Image.fromarray(image) if form == "pil" else torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)
    )
    if len(sample) == 1:
        return lambda: {"image": transform(image if form == "pil" else image.clone())}
    assert is_v2(transform)
    if "keypoints" in sample:
        pytest.importorskip("torchvision", minversion="0.23")
    makers = {
        "mask": tv_tensors.Mask,
        "boxes": lambda boxes: tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=size),
        "keypoints": lambda points: tv_tensors.KeyPoints(points, canvas_size=size),
    }

    def run():
        result = transform(
            {"image": image} | {key: makers[key](sample[key]) for key in sample if key != "image"}
        )
        result = {key: value if key == "image" else value.numpy() for key, value in result.items()}
        if "boxes" in result:
            result["boxes"] = result["boxes"][(result["boxes"][:, 2:] > result["boxes"][:, :2]).all(1)]
        if "keypoints" in result:
            points, (height, width) = result["keypoints"], as_floats(result["image"]).shape[:2]
            result["keypoints"] = points[((points >= 0) & (points < (width, height))).all(1)]
        return result

    return run


def converted(transform, form="pil", **options):
    """`ar.convert`, which must need no wrapping, and must give a step that the table of counterparts names."""
    if form == "tensor":
        from torchvision.transforms import v2

        transform = v2.Compose([v2.ToImage(), transform])
    pipeline = ar.convert(transform, strict=True, seed=0, **options)
    text = repr(pipeline.steps)
    rule = RULES[name_of(transform)]
    if pipeline.steps and rule.becomes and members(transform) is None:
        assert any(f"{name}" in text for name in rule.becomes.split(", ")), (rule.becomes, text)
    names = {name: getattr(ar, name) for name in ar.steps.__all__}
    assert eval(text, names) == pipeline.steps
    return pipeline


def converted_outputs(transform, sample, count=1, form="pil"):
    kinds = {
        "mask": ar.Segmentation(),
        "boxes": ar.Objects("xyxy", fit="corners", min_size=0),
        "keypoints": ar.Keypoints(swap=[], origin="center"),
    }
    targets = {key: kind for key, kind in kinds.items() if key in sample}
    pipeline = converted(transform, form, targets=targets or None, batching="list")
    if not targets:
        return [{"image": as_floats(image)} for image in pipeline([sample["image"]] * count)]
    given = {key: sample[key] for key in targets}
    if "boxes" in given:
        given["boxes"] = {"boxes": sample["boxes"], "labels": np.zeros(len(sample["boxes"]), int)}
    images, moved = pipeline([sample["image"]] * count, [given] * count)
    readers = {
        "mask": lambda mask: mask.numpy(),
        "boxes": lambda objects: objects["boxes"].numpy(),
        "keypoints": lambda points: points[points[:, 2] > 0, :2].numpy(),
    }
    return [
        {"image": as_floats(image)} | {key: readers[key](moved[key][n]) for key in targets}
        for n, image in enumerate(images)
    ]


def sample_of(targets=(), size=SIZE):
    return {key: value for key, value in scene(size).items() if key == "image" or key in targets}


def assert_same_pixels(transform, size=SIZE, form="pil", levels=1.0):
    """For a transform that draws nothing: the mean difference is at most `levels` out of 255."""
    sample = sample_of((), size)
    (theirs,), (ours,) = (
        original_outputs(transform, sample, 1, form),
        converted_outputs(transform, sample, 1, form),
    )
    assert ours["image"].shape == theirs["image"].shape
    assert np.abs(ours["image"] - theirs["image"]).mean() * 255 <= levels


def differences(transform, targets=(), size=SIZE, count=200, form="pil", forgiven=None, ours=None):
    """What tells the conversion of `ours`, by default `transform` itself, from `transform`."""
    sample = sample_of(targets, size)
    theirs = original_outputs(transform, sample, count, form)
    ours = converted_outputs(transform if ours is None else ours, sample, count, form)
    described = ([two_sample.describe(**one) for one in side] for side in (theirs, ours))
    return two_sample.differences(*described, forgiven)


def assert_same_distribution(transform, targets=(), **options):
    """`targets` names some of "mask", "boxes" and "keypoints"."""
    assert differences(transform, targets, **options) == {}
