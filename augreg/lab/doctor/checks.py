"""Each back end beside the operations' own torch code, and its warps beside torch's interpolation in float64."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from augreg import backends, steps
from augreg.backends import plain
from augreg.backends.triton import fallback
from augreg.ops.batch import as_batch
from augreg.ops.stages import Effect
from augreg.pipeline import Pipeline
from augreg.steps.base import Step

_SIDE, _SAMPLES = 48, 4
_TOLERANCE, _MOST_DIFFERENT = 2e-3, 0.01  # a few values lie on a threshold, and may fall either way
_EDGE = 12  # pixels that are left out of a comparison of warps, since torch's borders follow other rules

_VALUE_STEPS: list[Step] = [
    *(steps.ColorJitter(0.4, 0.4, 0.4, 0.2), steps.BrightnessContrast(), steps.HSVJitter(0.2, 0.2, 0.2)),
    *(
        steps.Gamma(),
        steps.Solarize(),
        steps.Posterize(),
        steps.AutoContrast(),
        steps.Equalize(),
        steps.CLAHE(),
    ),
    *(steps.Grayscale(), steps.Blur(), steps.MotionBlur(), steps.MedianBlur(), steps.JPEG(), steps.Holes()),
    *(steps.GaussianNoise(0.1), steps.SaltAndPepper(), steps.Erase(), steps.Normalize(0.5, 0.25)),
]


def _rotated(images: Tensor, mode: str) -> Tensor:
    cosine, sine = np.cos(np.radians(30)), np.sin(np.radians(30))
    matrices = torch.tensor([[[cosine, -sine, 0], [sine, cosine, 0]]]).expand(len(images), 2, 3)
    return F.grid_sample(
        images, F.affine_grid(matrices, list(images.shape), False), mode, align_corners=False
    )


_WARPS: list[tuple[Step, str, Callable[[Tensor], Tensor]]] = [
    (steps.Flip(p=1), "bilinear", lambda images: images.flip(3)),
    (steps.Resize(31), "bilinear", lambda images: F.interpolate(images, 31, mode="bilinear", antialias=True)),
    (
        steps.Resize(70),
        "bicubic",
        lambda images: F.interpolate(images, 70, mode="bicubic", antialias=True).clamp(0, 1),
    ),
    (steps.Rotate((30, 30)), "bilinear", lambda images: _rotated(images, "bilinear")),
    (steps.Rotate((30, 30)), "nearest", lambda images: _rotated(images, "nearest")),
]
COUNT = len(_VALUE_STEPS) + len(_WARPS) + 1


def back_ends(accelerator: torch.device | None) -> Iterator[tuple[str, backends.Backend, torch.device]]:
    cpu = torch.device("cpu")
    yield "CPU kernels (Numba)", backends.load("cpu"), cpu
    yield "tensor code on cpu", backends.load("torch"), cpu
    if accelerator is not None:
        yield f"tensor code on {accelerator.type}", backends.load("torch"), accelerator
        if accelerator.type in backends.TRITON_DEVICES:
            yield "Triton kernels", backends.load("triton"), accelerator


def faults(backend: backends.Backend, device: torch.device) -> Iterator[str]:
    pixels = torch.from_numpy(
        np.random.default_rng(0).integers(0, 256, (_SAMPLES, _SIDE, _SIDE, 3), np.uint8)
    )
    images = pixels.permute(0, 3, 1, 2)
    batch = as_batch(images.to(device))

    def fault(name: str, run: Callable[[], Tensor], expected: Tensor, edge: int = 0) -> list[str]:
        try:
            result = run().cpu()
        except Exception as error:  # whatever a driver or a compiler raises belongs in the report
            return [f"{name}: {type(error).__name__}: {error}"]
        errors = (result - expected).abs()[..., edge : -edge or None, edge : -edge or None]
        wrong = float((~(errors <= _TOLERANCE)).float().mean())
        return [f"{name}: {wrong:.0%} of the values differ, by up to {errors.max():.3g}"] * (
            wrong > _MOST_DIFFERENT
        )

    for step in _VALUE_STEPS:
        plan, expected = Pipeline([step], seed=0).plan(images), images / 255
        for effect in (stage for stage in plan.stages if isinstance(stage, Effect)):
            plain.apply_effect(effect, expected)
        yield from fault(
            repr(step), partial(backends.render, backend, plan, batch, backends.Output()), expected
        )
    for step, interpolation, reference in _WARPS:
        plan = Pipeline([step], seed=0, interpolation=interpolation).plan(images)
        render = partial(backends.render, backend, plan, batch, backends.Output())
        yield from fault(f"{step!r}, {interpolation}", render, reference(images.double() / 255), _EDGE)
    masks = partial(backend.warp_masks, plan.warps, list(images[:, :1].contiguous().to(device)), 0)
    yield from fault("masks", masks, _rotated(images[:, :1].double(), "nearest")[:, 0], _EDGE)
    if backend is backends.load("triton") and fallback.failed_devices:
        yield "they failed and gave way to tensor code: see the warning below"
