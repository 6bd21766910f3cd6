"""Images as users give them, checked and seen as (N, C, H, W) without a copy."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
import torch

from augreg.core import limits
from augreg.core.checks import show
from augreg.core.rng import Ints
from augreg.io.images import from_pil
from augreg.ops.packing import Packing
from augreg.ops.stages import Sizes

Stack = Any  # an (N, C, H, W) NumPy array or tensor

_INTEGERS = {torch.uint8, torch.uint16, *map(np.dtype, ("u1", "<u2", ">u2"))}
_WORTH_STACKING = 50_000  # values; below this, copying an image costs less than a call of its own
_ROUNDING = 1e-4


class Batch(NamedTuple):
    stacks: list[Stack]  # each of one or more samples, with any strides
    sizes: Sizes  # a row for each sample
    single: bool = False
    frames: int = 1  # consecutive images that are one sample, a clip, and share one row of a plan
    indexes: Ints | None = None  # if set, the samples are these rows of the only stack
    packing: Packing | None = None  # if set, the only stack is a flat buffer that holds all samples

    def unpacked(self) -> Batch:
        """With views in place of a packed buffer. Nothing is copied."""
        if self.packing is None:
            return self
        return self._replace(stacks=self.packing.views(self.stacks[0], self.sizes, self.frames), packing=None)

    def gathered(self) -> Batch:
        """As plain stacks, for code that can't read packed or indexed samples where they are."""
        if self.indexes is None:
            return self.unpacked()
        (stack,) = self.stacks
        rows = (self.indexes[:, None] * self.frames + np.arange(self.frames)).ravel()
        return self._replace(stacks=[stack[rows]], indexes=None)

    def samples(self) -> list[Batch]:
        """A batch for each sample. Nothing is copied."""
        frames, stacks = self.frames, self.unpacked().stacks
        if self.indexes is None:
            views = [stack[at : at + frames] for stack in stacks for at in range(0, len(stack), frames)]
        else:
            views = [stacks[0][at * frames :][:frames] for at in self.indexes.tolist()]
        return [Batch([view], self.sizes[n : n + 1], frames=frames) for n, view in enumerate(views)]

    @property
    def holds_integers(self) -> bool:
        return any(map(_holds_integers, self.stacks))

    @property
    def white(self) -> float:
        """The stored value that means 1."""
        first = self.stacks[0]
        return 256.0**first.itemsize - 1 if _holds_integers(first) else 1.0

    @property
    def channels(self) -> int:
        return self.stacks[0].shape[1] if self.packing is None else self.packing.channels

    @property
    def device(self) -> torch.device | None:
        """Where the images are, or None for the host."""
        first = self.stacks[0]
        return None if isinstance(first, np.ndarray) or first.is_cpu else first.device

    def check_unit_range(self, step: str) -> None:
        if self.device is not None or all(map(_holds_integers, self.stacks)):
            return
        for stack in self.gathered().stacks:
            if not _holds_integers(stack) and len(stack):
                low, high = float(stack.min()), float(stack.max())
                if not (low >= -_ROUNDING and high <= 1 + _ROUNDING):
                    cause = (
                        "They look normalized already: leave that to ar.Normalize, at the pipeline's end"
                        if low < 0
                        else "If they run to 255, pass them as uint8 or divide by 255"
                    )
                    cause = cause if np.isfinite([low, high]).all() else "Remove the NaN or infinite values"
                    raise ValueError(
                        f"{step} needs values in 0..1, and these floats span {low:g}..{high:g}. {cause}"
                    )


def as_batch(images: Any, in_loader: bool = False) -> Batch:
    """From one image, a stacked batch or a list. A loader's samples are surely images, with any channels."""
    if isinstance(images, Batch):
        return images
    if not isinstance(images, (list, tuple)):
        stack, single = _view(images, any_channels=False)
        return of_stacks([stack], single)
    if not images:
        raise ValueError("the list of images is empty, so the output's shape is unknown")
    if _alike(images):
        _view(images[0], in_loader)
        stacked = torch.stack(images) if isinstance(images[0], torch.Tensor) else np.array(images)
        if stacked.ndim == 3:
            stacked = stacked[:, None] if isinstance(stacked, torch.Tensor) else stacked[..., None]
        return of_stacks([_view(stacked, in_loader)[0]])
    views = [_view(image, in_loader) for image in images]
    if not all(single for _, single in views):
        raise ValueError("a list must hold single images, and this one holds a 4-D batch")
    return of_stacks(_checked_alike([stack for stack, _ in views]))


def _checked_alike(stacks: list[Stack]) -> list[Stack]:
    if len(channels := {stack.shape[1] for stack in stacks}) > 1:
        raise ValueError(
            f"the images have different numbers of channels, {sorted(channels)}. "
            "Read them in one mode, as ar.read_image(path, mode='RGB') does"
        )
    if len(devices := {str(stack.device) for stack in stacks}) > 1:
        raise ValueError(f"the images are on different devices: {', '.join(sorted(devices))}")
    return stacks


def as_clips(clips: Any, in_loader: bool = False) -> Batch:
    """From one clip of four axes, a stacked batch of five, or a list of clips. A clip may be a list of frames."""
    if isinstance(clips, Batch):
        return clips
    listed = isinstance(clips, list | tuple)
    if not listed and getattr(clips, "ndim", None) == 5:
        count, frames = clips.shape[:2]
        stack = _view(clips.reshape(count * frames, *clips.shape[2:]), in_loader)[0]
        stacks, single = [stack], False
    else:
        if listed and not clips:
            raise ValueError("the list of clips is empty, so the output's shape is unknown")
        single = not listed or (not isinstance(clips[0], list | tuple) and getattr(clips[0], "ndim", 3) < 4)
        if single and in_loader:  # a loader's images would otherwise pass for the frames of one clip
            raise _not_a_clip(clips[0])
        stacks = _checked_alike([_clip(clip, in_loader) for clip in ([clips] if single else clips)])
        if len(lengths := sorted({len(stack) for stack in stacks})) > 1:
            raise ValueError(
                f"the clips have different numbers of frames, {lengths}. Sample the same number from each"
            )
        frames = lengths[0]
    if not frames:
        raise ValueError("a clip has no frames")
    check_size(1, frames * stacks[0].shape[1], *stacks[0].shape[2:])
    return Batch(stacks, np.ascontiguousarray(of_stacks(stacks).sizes[::frames]), single, frames)


def _clip(clip: Any, in_loader: bool) -> Stack:
    frames = as_batch(clip, in_loader)
    if frames.single:
        raise _not_a_clip(clip)
    if len({(stack.shape[1:], stack.dtype) for stack in frames.stacks}) > 1:
        raise ValueError("the frames of a clip must all have one size and one dtype")
    if len(frames.stacks) == 1:
        return frames.stacks[0]
    return (torch.cat if isinstance(frames.stacks[0], torch.Tensor) else np.concatenate)(frames.stacks)


def _not_a_clip(given: Any) -> ValueError:
    return ValueError(
        f"with clips=True, a clip has 4 axes and a batch has 5, but this has the shape {tuple(np.shape(given))}. "
        "A gray clip needs a channel axis"
    )


def of_buffer(buffer: Stack, sizes: Sizes, packing: Packing, frames: int = 1) -> Batch:
    """From a flat array or tensor. Kernels read it unchecked, so every sample must lie inside it."""
    ends = packing.offsets + sizes.prod(1) * (frames * packing.channels)
    if buffer.ndim != 1 or (len(ends) and (packing.offsets.min() < 0 or ends.max() > len(buffer))):
        raise ValueError(f"the packed images do not lie inside a buffer of the shape {tuple(buffer.shape)}")
    return Batch([buffer], sizes, frames=frames, packing=packing)


def of_stacks(stacks: list[Any], single: bool = False) -> Batch:
    if len(stacks) == 1:
        shape = stacks[0].shape
        sizes = np.array([shape[2:]], np.int64)
        sizes = sizes if shape[0] == 1 else sizes.repeat(shape[0], axis=0)
    else:
        shapes = np.array([stack.shape for stack in stacks], np.int64)
        sizes = shapes[:, 2:].repeat(shapes[:, 0], axis=0)
    return Batch(stacks, sizes, single)


def to_tensor(stack: Any) -> torch.Tensor:
    """An (N, C, H, W) array as a tensor, which has no negative strides and can't be read-only."""
    if isinstance(stack, torch.Tensor):
        return stack
    dtype: Any = np.float32 if stack.dtype.kind == "f" else stack.dtype.newbyteorder("=")
    pixels = np.require(stack.transpose(0, 2, 3, 1), dtype, ["C", "W", "A"])
    # NumPy calls an array contiguous whatever the stride of an axis of length 1 is, and reshape resets those.
    return torch.from_numpy(pixels.reshape(-1).reshape(pixels.shape)).permute(0, 3, 1, 2)


def check_size(count: int, channels: int, height: int, width: int) -> None:
    values = channels * height * width
    if (
        height * width > limits.MAX_IMAGE_PIXELS
        or max(height, width) > limits.MAX_SIDE
        or values > limits.MAX_IMAGE_VALUES
    ):
        raise ValueError(
            f"an image of {height}×{width}×{channels} is past the limit of {limits.MAX_IMAGE_PIXELS:,} pixels, "
            f"{limits.MAX_SIDE:,} a side and {limits.MAX_IMAGE_VALUES:,} values"
        )
    if count * values > limits.MAX_BATCH_VALUES:
        raise ValueError(
            f"an output of {count}×{channels}×{height}×{width} is past the limit of {limits.MAX_BATCH_VALUES:,} "
            "values in a batch. Use smaller batches"
        )


def _alike(images: Any) -> bool:
    first = images[0]
    if not isinstance(first, np.ndarray | torch.Tensor) or first.ndim not in (2, 3) or len(images) == 1:
        return False
    if np.prod(first.shape) > _WORTH_STACKING or not all(type(image) is type(first) for image in images):
        return False
    return len({(image.shape, image.dtype, image.device) for image in images}) == 1


def _holds_integers(array: Any) -> bool:
    return array.dtype in _INTEGERS


def _view(image: Any, any_channels: bool) -> tuple[Any, bool]:
    """The image or batch as (N, C, H, W), and whether it was a single image."""
    if isinstance(image, PIL.Image.Image):
        image = from_pil(image)
    is_array = isinstance(image, np.ndarray)
    if not is_array and not isinstance(image, torch.Tensor):
        hint = (
            " Read a file with ar.read_image(path)."
            if isinstance(image, str) or hasattr(image, "__fspath__")
            else ""
        )
        raise TypeError(f"an image is a NumPy array, a tensor or a PIL image, not {show(image)}.{hint}")
    if not (_holds_integers(image) or (image.dtype.kind == "f" if is_array else image.is_floating_point())):
        raise TypeError(
            f"images must be uint8, uint16 or floating point, not {image.dtype}, whose range is unknown. "
            "Convert 0..255 to uint8, or 0..1 to float32"
        )
    shape, single = tuple(image.shape), image.ndim < 4
    if not 2 <= len(shape) <= 4:
        raise ValueError(
            f"an image has 2 or 3 axes and a batch has 4, but this has the shape {shape}"
            + ". For video, pass clips=True" * (len(shape) == 5)
        )
    if len(shape) == 2:
        stack = image[None, None]
    else:
        stack = image[None] if single else image
        stack = stack.transpose(0, 3, 1, 2) if is_array else stack
    _, channels, height, width = stack.shape
    if channels > 4:
        # Nobody has images 1 or 3 pixels high and 8 wide with 8 channels: that is the other layout.
        other_end, middle = (height, width) if is_array else (width, height)
        if (single and not any_channels) or (other_end in (1, 3) and min(channels, middle) >= 8):
            layout, axis = (
                ("NumPy arrays are channels-last", "[..., None]")
                if is_array
                else ("Tensors are channels-first", "[:, None]")
            )
            hint = (
                f" For a batch of gray images, add a channel axis: images{axis}. "
                "For one image with that many channels, add a batch axis: image[None]."
            )
            raise ValueError(f"the shape {shape} has {channels} channels. {layout}.{hint if single else ''}")
    if not channels * height * width:
        raise ValueError(f"the image has no pixels: its shape is {shape}")
    check_size(1, channels, height, width)
    if not is_array and stack.requires_grad:
        if torch.is_grad_enabled():
            warnings.warn(
                "the images require gradients, and none flow through a pipeline. Detach them, or for "
                "differentiable preprocessing use pipeline.to_module()",
                stacklevel=1,
            )
        stack = stack.detach()
    return stack, single
