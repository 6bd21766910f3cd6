"""Batches with masks or boxes, and clips, in memory on one thread.

Each peer runs in its fastest form that gives every sample its own draw, and keeps its own rules for the targets.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import albumentations as A
import cv2
import kornia.augmentation as K
import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import augreg as ar
from bench.measure import best_forms, check_same_job, figure, interleaved, print_table
from bench.workloads import JITTER, read_photos

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIDE, SCALE, DEGREES, CLIP_SIDE = 256, (0.25, 1.0), 10, 112
LIBRARIES = ("albumentations", "torchvision", "kornia")
Job = Callable[[], tuple[torch.Tensor, Any]]

_to_float = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)])


def _ours(*geometry: Any, **options: Any) -> ar.Pipeline:
    color = [ar.ColorJitter(JITTER, JITTER, JITTER), ar.Normalize(MEAN, STD)]
    return ar.Pipeline([*geometry, *color], seed=0, **options)


def _ours_with(targets: ar.Target) -> ar.Pipeline:
    return _ours(ar.RandomResizedCrop(SIDE, SCALE), ar.Flip(), ar.Rotate(DEGREES), targets=targets)


def _albumentations(side: int, scale: tuple[float, float], rotate: bool, **options: Any) -> A.Compose:
    steps = [A.RandomResizedCrop((side, side), scale), A.HorizontalFlip()]
    if rotate:
        steps.append(
            A.Affine(rotate=(-DEGREES, DEGREES), fill_mask=255, mask_interpolation=cv2.INTER_NEAREST, p=1)
        )
    return A.Compose(
        [*steps, A.ColorJitter(JITTER, JITTER, JITTER, 0, p=1), A.Normalize(MEAN, STD)], **options
    )


def _torchvision(*after: Any) -> v2.Compose:
    rotate = v2.RandomRotation(
        DEGREES, v2.InterpolationMode.BILINEAR, fill={tv_tensors.Mask: 255, "others": 0}
    )
    geometry = [v2.RandomResizedCrop(SIDE, SCALE), v2.RandomHorizontalFlip(), rotate]
    return v2.Compose([*geometry, v2.ColorJitter(JITTER, JITTER, JITTER), *after])


def _torchvision_forms(
    images: np.ndarray, each: Callable[[Any, int], Any], join: Callable[[Any], Any]
) -> Any:
    def run(as_pillow: bool) -> tuple[torch.Tensor, Any]:
        given = map(Image.fromarray, images) if as_pillow else torch.from_numpy(images).permute(0, 3, 1, 2)
        done, targets = zip(*(each(image, n) for n, image in enumerate(given)), strict=True)
        batch = (
            torch.from_numpy(np.stack(done)).permute(0, 3, 1, 2).contiguous()
            if as_pillow
            else torch.stack(done)
        )
        return _to_float(batch), join(targets)

    return {
        "torchvision/tensors": functools.partial(run, False),
        "torchvision/pillow": functools.partial(run, True),
    }


def _kornia(mode: str, key: str) -> K.AugmentationSequential:
    return K.AugmentationSequential(
        K.RandomResizedCrop((SIDE, SIDE), SCALE, cropping_mode=mode),
        K.RandomHorizontalFlip(),
        K.RandomRotation(DEGREES, p=1),
        K.ColorJitter(JITTER, JITTER, JITTER, p=1),
        K.Normalize(MEAN, STD),
        data_keys=["input", key],
    )


def _floats(images: np.ndarray) -> torch.Tensor:
    planar = torch.from_numpy(images).movedim(-1, -3)
    return planar.to(torch.float32, memory_format=torch.contiguous_format).div_(255)


def segment(images: np.ndarray) -> dict[str, Job]:
    masks = np.ascontiguousarray(images[..., 1] // 16)
    compose, transform = _albumentations(SIDE, SCALE, True), _torchvision()

    def albumentations() -> tuple[torch.Tensor, Any]:
        out, targets = (
            np.empty((len(images), 3, SIDE, SIDE), np.float32),
            np.empty((len(images), SIDE, SIDE), np.int64),
        )
        for n, image in enumerate(images):
            result = compose(image=image, mask=masks[n])
            out[n], targets[n] = result["image"].transpose(2, 0, 1), result["mask"]
        return torch.from_numpy(out), torch.from_numpy(targets)

    def kornia(module: K.AugmentationSequential) -> tuple[torch.Tensor, Any]:
        out, targets = module(_floats(images), torch.from_numpy(masks)[:, None].float())
        return out, targets[:, 0].long()

    return {
        "augreg": functools.partial(_ours_with(ar.Segmentation()), images, masks),
        "albumentations": albumentations,
        **_torchvision_forms(
            images,
            lambda image, n: transform(image, tv_tensors.Mask(masks[n])),
            lambda done: torch.stack(done).long(),
        ),
        **{
            f"kornia/{mode}": functools.partial(kornia, _kornia(mode, "mask"))
            for mode in ("slice", "resample")
        },
    }


def detect(images: np.ndarray) -> dict[str, Job]:
    size, rng = images.shape[1:3], np.random.default_rng(0)
    corners = rng.uniform(0, 0.6, (len(images), 8, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(0.05, 0.4, corners.shape)], axis=2) * (
        size[::-1] * 2
    )
    boxes, labels = boxes.astype(np.float32), rng.integers(0, 80, (len(images), 8))
    compose = _albumentations(SIDE, SCALE, True, bbox_params=A.BboxParams("pascal_voc"))
    labeled = np.concatenate(
        [boxes, labels[..., None]], axis=2, dtype=np.float32
    )  # faster than label_fields=
    transform = _torchvision(v2.SanitizeBoundingBoxes())

    def albumentations() -> tuple[torch.Tensor, Any]:
        out, targets = np.empty((len(images), 3, SIDE, SIDE), np.float32), []
        for n, image in enumerate(images):
            result = compose(image=image, bboxes=labeled[n])
            out[n], rows = (
                result["image"].transpose(2, 0, 1),
                torch.from_numpy(result["bboxes"]).reshape(-1, 5),
            )
            targets.append({"boxes": rows[:, :4], "labels": rows[:, 4].long()})
        return torch.from_numpy(out), targets

    def torchvision(image: Any, n: int) -> Any:
        own = tv_tensors.BoundingBoxes(boxes[n], format="XYXY", canvas_size=size)
        return transform(image, {"boxes": own, "labels": torch.from_numpy(labels[n])})

    def kornia(module: K.AugmentationSequential) -> tuple[torch.Tensor, Any]:
        return module(_floats(images), torch.from_numpy(boxes))  # it neither clips nor filters

    samples = [{"boxes": boxes[n], "labels": labels[n]} for n in range(len(images))]
    return {
        "augreg": functools.partial(_ours_with(ar.Objects("xyxy")), images, samples),
        "albumentations": albumentations,
        **_torchvision_forms(images, torchvision, list),
        **{
            f"kornia/{mode}": functools.partial(kornia, _kornia(mode, "bbox_xyxy"))
            for mode in ("slice", "resample")
        },
    }


def clip(clips: np.ndarray) -> dict[str, Job]:
    pipeline = _ours(ar.RandomResizedCrop(CLIP_SIDE), ar.Flip(), clips=True)
    compose = _albumentations(CLIP_SIDE, (0.08, 1.0), False)
    geometry, color = A.Compose(compose.transforms[:2]), A.Compose(compose.transforms[2:])
    transform = v2.Compose(
        [v2.RandomResizedCrop(CLIP_SIDE), v2.RandomHorizontalFlip(), v2.ColorJitter(JITTER, JITTER, JITTER)]
    )
    video = K.VideoSequential(
        K.RandomResizedCrop((CLIP_SIDE, CLIP_SIDE)),
        K.RandomHorizontalFlip(),
        K.ColorJitter(JITTER, JITTER, JITTER, p=1),
        K.Normalize(MEAN, STD),
        data_format="BTCHW",
    )

    def albumentations(as_one_image: bool) -> tuple[torch.Tensor, Any]:
        out = np.empty((*clips.shape[:2], 3, CLIP_SIDE, CLIP_SIDE), np.float32)
        for n, frames in enumerate(clips):
            if as_one_image:  # color on the frames piled up, which also shares the contrast's mean
                piled = geometry(images=frames)["images"].reshape(-1, CLIP_SIDE, 3)
                done = color(image=piled)["image"].reshape(-1, CLIP_SIDE, CLIP_SIDE, 3)
            else:
                done = compose(images=frames)["images"]
            out[n] = done.transpose(0, 3, 1, 2)
        return torch.from_numpy(out), None

    planar = torch.from_numpy(clips).movedim(-1, 2)
    return {
        "augreg": lambda: (pipeline(clips), None),
        "albumentations/frames": functools.partial(albumentations, False),
        "albumentations/piled": functools.partial(albumentations, True),
        "torchvision": lambda: (_to_float(torch.stack([transform(frames) for frames in planar])), None),
        "kornia": lambda: (video(_floats(clips)), None),
    }


def workloads(photos: Path) -> dict[str, dict[str, Job]]:
    images = np.stack(read_photos(photos, 16, (500, 375)))
    small = read_photos(photos, 8, (272, 196))
    clips = np.stack([[photo[t : t + 180, 2 * t : 2 * t + 240] for t in range(16)] for photo in small])
    return {"segment": segment(images), "detect": detect(images), "clip": clip(clips)}


def run(photos: Path, rounds: int) -> None:
    rows = []
    for name, jobs in workloads(photos).items():
        check_same_job({form: lambda job=job: job()[0] for form, job in jobs.items()}, calls=12)
        times = best_forms(interleaved(dict(jobs), rounds))
        row = {"workload": name} | {who: figure(1e3 * value) for who, value in times.items()}
        rows.append(
            row | {"× fastest library": figure(min(times[who] for who in LIBRARIES) / times["augreg"])}
        )
    print_table("With targets, and clips, in memory on one thread: ms per batch, planning included", rows)
