"""The workloads in the other libraries, each in its fastest form that gives every sample its own draw."""

from collections.abc import Callable
from typing import Any

import albumentations as A
import cv2
import kornia.augmentation as K
import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2

from bench.workloads import DEGREES, JITTER, NOISE, Workload

Run = Callable[[Any], torch.Tensor]
_TURN = (-DEGREES, DEGREES)


def albumentations_compose(work: Workload) -> A.Compose:
    """With no seed=, which would give all children the same draws."""
    noise = A.GaussNoise((NOISE, NOISE), p=1)
    steps = {
        "glyph": [A.Affine((0.9, 1.1), translate_px=(-2, 2), rotate=_TURN, keep_ratio=True, p=1), noise],
        "small": [A.Pad(4), A.RandomCrop(32, 32), A.HorizontalFlip()],
        "photo": [A.RandomResizedCrop((224, 224)), A.HorizontalFlip()],
    }[work.kind]
    if work.full:
        steps += [A.Affine(rotate=_TURN, p=1), A.ColorJitter(JITTER, JITTER, JITTER, 0, p=1), noise]
    return A.Compose([*steps, A.Normalize(work.mean, work.std)])


def albumentations(work: Workload) -> Run:
    compose = albumentations_compose(work)

    def run(images: np.ndarray) -> torch.Tensor:
        out = np.empty((len(images), len(work.mean), work.side, work.side), np.float32)
        for image, result in zip(images, out, strict=True):
            result[:] = np.atleast_3d(compose(image=image)["image"]).transpose(2, 0, 1)
        return torch.from_numpy(out)

    return run


def torchvision_parts(work: Workload) -> tuple[Run, Run]:
    """What must run on each image, since torchvision draws once per call, and what can run on the batch."""
    bilinear = v2.InterpolationMode.BILINEAR
    each = {
        "glyph": [v2.RandomAffine(DEGREES, (2 / 28, 2 / 28), (0.9, 1.1), interpolation=bilinear)],
        "small": [v2.RandomCrop(32, padding=4), v2.RandomHorizontalFlip()],
        "photo": [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()],
        "trivial": [v2.TrivialAugmentWide(interpolation=bilinear)],
    }[work.kind]
    if work.full:
        each += [v2.RandomRotation(DEGREES, bilinear), v2.ColorJitter(JITTER, JITTER, JITTER)]
    noise = [v2.GaussianNoise(sigma=NOISE, clip=False)] if work.full or work.kind == "glyph" else []
    together = [
        v2.ToDtype(torch.float32, scale=True),
        *noise,
        v2.Normalize(work.mean, work.std, inplace=True),
    ]
    return v2.Compose(each), v2.Compose(together)


def torchvision_tensors(work: Workload) -> Run:
    each, together = torchvision_parts(work)
    return lambda images: together(torch.stack([each(image) for image in _channels_first(images)]))


def torchvision_pillow(work: Workload) -> Run:
    each, together = torchvision_parts(work)

    def run(images: np.ndarray) -> torch.Tensor:
        done = np.stack([np.atleast_3d(each(Image.fromarray(image.squeeze()))) for image in images])
        return together(_channels_first(done).contiguous())

    return run


def kornia(work: Workload, cropping_mode: str = "slice") -> Run:
    noise = K.RandomGaussianNoise(std=NOISE, p=1)
    steps = {
        "glyph": [K.RandomAffine(DEGREES, (2 / 28, 2 / 28), (0.9, 1.1), p=1), noise],
        "small": [K.RandomCrop((32, 32), padding=4, cropping_mode=cropping_mode), K.RandomHorizontalFlip()],
        "photo": [K.RandomResizedCrop((224, 224), cropping_mode=cropping_mode), K.RandomHorizontalFlip()],
    }[work.kind]
    if work.full:
        steps += [K.RandomRotation(DEGREES, p=1), K.ColorJitter(JITTER, JITTER, JITTER, p=1), noise]
    module = torch.nn.Sequential(*steps, K.Normalize(work.mean, work.std))
    return lambda images: module(
        _channels_first(images).to(torch.float32, memory_format=torch.contiguous_format).div_(255)
    )


def _channels_first(images: Any) -> torch.Tensor:
    return images if isinstance(images, torch.Tensor) else torch.from_numpy(images).permute(0, 3, 1, 2)


def opencv(work: Workload) -> Run:
    """A tuned loop: one warp, one color matrix, and batched draws."""
    rng, side, channels = np.random.default_rng(0), work.side, len(work.mean)
    gain = (1 / (255 * np.float32(work.std)))[:, None, None]
    offset = (np.float32(work.mean) / np.float32(work.std))[:, None, None]
    luma, noise = np.array([0.299, 0.587, 0.114]), np.empty((channels * side, side), np.float32)

    def run(images: np.ndarray) -> torch.Tensor:
        out = np.empty((len(images), channels, side, side), np.float32)
        for image, result, u in zip(images, out, rng.random((len(images), 9)).tolist(), strict=True):
            left, top, width, height = _window(work, image, u)
            if work.full or work.kind == "glyph":
                zoom = 0.9 + 0.2 * u[6] if work.kind == "glyph" else 1
                back = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, DEGREES * (2 * u[5] - 1), 1 / zoom)
                if u[4] < 0.5 and work.kind != "glyph":
                    back[0] = (-back[0, 0], -back[0, 1], side - 1 - back[0, 2])
                back *= [[width / side], [height / side]]
                back[:, 2] += left, top
                image = cv2.warpAffine(
                    image, back, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
                )
            else:
                if work.kind == "small":
                    image, left, top = (
                        cv2.copyMakeBorder(image, 4, 4, 4, 4, cv2.BORDER_CONSTANT),
                        left + 4,
                        top + 4,
                    )
                image = image[top : top + height, left : left + width]
                image = cv2.resize(image, (side, side)) if work.kind == "photo" else image
                image = cv2.flip(image, 1) if u[4] < 0.5 else image
            if work.full:
                brightness, contrast, saturation = (1 + JITTER * (2 * value - 1) for value in u[6:])
                matrix = np.empty((3, 4))
                matrix[:, :3] = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * luma)
                matrix[:, 3] = brightness * (1 - contrast) * (luma @ cv2.mean(image)[:3])
                image = cv2.transform(image, matrix)
            result[:] = cv2.split(image)
            if work.full or work.kind == "glyph":
                result += cv2.randn(noise, 0, 255 * NOISE).reshape(result.shape)
            result *= gain
            result -= offset
        return torch.from_numpy(out)

    return run


def _window(work: Workload, image: np.ndarray, u: list[float]) -> tuple[int, int, int, int]:
    if work.kind != "photo":
        reach = 2 if work.kind == "glyph" else 4
        return int(u[0] * (2 * reach + 1)) - reach, int(u[1] * (2 * reach + 1)) - reach, work.side, work.side
    full_height, full_width = image.shape[:2]
    while True:
        area, aspect = (0.08 + 0.92 * u[2]) * full_height * full_width, (4 / 3) ** (2 * u[3] - 1)
        width, height = round((area * aspect) ** 0.5), round((area / aspect) ** 0.5)
        if width <= full_width and height <= full_height:
            return int(u[0] * (full_width - width + 1)), int(u[1] * (full_height - height + 1)), width, height
        u = [u[0], u[1], *np.random.random(2)]


def floor(work: Workload) -> Run:
    """Only turning as many bytes as the output has values into float32."""
    values = len(work.mean) * work.side**2
    return lambda images: torch.from_numpy(images.reshape(len(images), -1)[:, :values].astype(np.float32))
