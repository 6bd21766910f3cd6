"""Batches whose images differ in size: as a list, or padded to one size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from augreg.backends import Lowered, Output, shapes
from augreg.backends.numba import buffer_pool
from augreg.backends.plain import upload
from augreg.core.threads import parallel_for, threads_for
from augreg.ops.batch import Batch
from augreg.ops.stages import Sizes, all_equal

MODES = ("stack", "list", "pad")


class Padded(NamedTuple):
    """A batch from `batching="pad"`."""

    pixels: Tensor  # (N, C, H, W), with each image at the top left, and zeros around it
    mask: Tensor  # (N, H, W) bools, true on the image


Images = Tensor | list[Tensor] | Padded


class Batching(NamedTuple):
    mode: str = "stack"
    multiple: int = 1

    def canvas(self, sizes: Sizes) -> tuple[int, int]:
        """The height and width that a padded batch of these sizes has."""
        height, width = (-(-sizes.max(0, initial=0) // self.multiple) * self.multiple).tolist()
        return height, width


def render_each(lowered: Lowered, batch: Batch, rows: slice, sizes: Sizes, output: Output) -> list[Tensor]:
    """A (frames, C, H, W) tensor for each sample. `sizes` are theirs."""
    if all_equal(sizes):
        return list(lowered.run(batch, rows, output).split(batch.frames))
    if joined := getattr(
        lowered, "joined", None
    ):  # it brings in the partners, so that each sample can run alone
        (lowered, batch), rows = joined(batch, rows), slice(0, len(sizes))
    samples = batch.samples()

    def render(n: int, into: Tensor | None = None) -> Tensor:
        return lowered.run(samples[n], slice(rows.start + n, rows.start + n + 1), output._replace(into=into))

    results = [render(0)]  # it shows how many channels there are
    if not results[0].is_cpu:
        return results + [render(n) for n in range(1, len(samples))]
    results += _in_one_block(sizes[1:], results[0], output)

    def work(n: int) -> None:
        with torch.inference_mode(results[0].is_inference()):
            results[n] = render(n, results[n])

    parallel_for(work, range(1, len(samples)), threads_for(len(samples), results[0].numel()))
    return results


def _in_one_block(sizes: Sizes, like: Tensor, output: Output) -> list[Tensor]:
    """Empty images in memory from the pool, because new memory for each costs more than augmenting it."""
    frames, channels = like.shape[:2]
    ends = (-(-sizes.prod(1) * frames * channels // 64) * 64).cumsum().tolist()  # each starts on a cache line
    shapes.check_total(ends[-1])
    step = 2 ** max(
        ends[-1].bit_length() - 3, 0
    )  # few lengths, so that the next batch finds a block to reuse
    block = buffer_pool.empty((-(-ends[-1] // step) * step,), output.dtype, shared=output.shared)
    images = []
    for start, (height, width) in zip([0, *ends], sizes.tolist(), strict=False):
        strides = (1, width * channels, channels) if output.channels_last else (height * width, width, 1)
        images.append(
            block.as_strided((frames, channels, height, width), (channels * height * width, *strides), start)
        )
    return images


def padded(images: Sequence[Tensor], sizes: Sizes, canvas: tuple[int, int], output: Output) -> Padded:
    """From `render_each`'s images."""
    (frames, channels), device = images[0].shape[:2], images[0].device
    shape = shapes.output_shape(np.array([canvas] * len(images)), channels, frames)
    if device.type == "cpu":
        pixels = buffer_pool.empty(shape, output.dtype, output.channels_last, output.shared)
    else:
        layout = torch.channels_last if output.channels_last else torch.contiguous_format
        pixels = torch.empty(shape, dtype=output.dtype, device=device, memory_format=layout)
    for own, image in zip(pixels.split(frames), images, strict=True):
        height, width = image.shape[2:]
        own[..., :height, :width] = image
        own[..., :height, width:].zero_()
        own[..., height:, :].zero_()
    heights, widths = upload(sizes, device).T[..., None, None]
    down, across = (torch.arange(side, device=device) for side in canvas)
    return Padded(pixels, (down[:, None] < heights) & (across < widths))
