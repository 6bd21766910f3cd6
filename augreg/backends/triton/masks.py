"""Warp all masks of a batch through all of a plan's warps, with one upload and one launch."""

# Triton reads annotations as its own types, and its values are not Python's.
# mypy: ignore-errors

import numpy as np
import torch
import triton.language as tl

from augreg.backends import plain, sampling
from augreg.backends.torch.nearest import empty_masks, mask_tensors
from augreg.backends.triton import launching
from augreg.backends.triton.common import entry_point
from augreg.backends.triton.constants import BLOCK, GEOMETRY_COLUMNS
from augreg.backends.triton.lowering import geometry_rows
from augreg.backends.triton.sources import members, offsets_from_first
from augreg.backends.triton.warp import nearest_index, nearest_point

DTYPES = (torch.uint8, torch.int32, torch.int64)


def warp_masks(warps, masks, ignore, dtype, tables):
    """As `Backend.warp_masks`."""
    masks = [mask.view(torch.uint8) if mask.dtype == torch.bool else mask for mask in mask_tensors(masks)]
    out = empty_masks(warps, masks, dtype)
    if not len(out):
        return out
    # A row for each sample and warp: the source's height and width, the geometry, and waves padded with zeros.
    waves = max(warp.waves.shape[1] for warp in warps)
    geometry = np.zeros((len(masks), len(warps), 2 + sampling.COLUMNS + 5 * waves))
    sizes = [mask.shape[1:] for mask in masks]
    for at, warp in enumerate(sampling.lower_for_masks(warps)):
        rows = geometry_rows(warp)
        geometry[:, at, :2], geometry[:, at, 2 : 2 + rows.shape[1]], sizes = sizes, rows, warp.sizes

    samples = np.flatnonzero([len(mask) for mask in masks])
    masks = [masks[sample] for sample in samples]
    if masks[0].dtype not in DTYPES or len({mask.dtype for mask in masks}) > 1:
        masks = [mask.long() for mask in masks]
    owners, within = members([len(mask) for mask in masks])
    strides = np.array([mask.stride() for mask in masks], np.int64)[owners]
    offsets = offsets_from_first(masks)[owners] + within * strides[:, 0]
    planes = np.column_stack([samples[owners], offsets, strides[:, 1:]])

    ids = 0 if tables is None else tables.shape[1]
    arrays = plain.upload_all([planes, geometry, tables.astype(np.int64) if ids else planes[:1]], out.device)
    height, width = out.shape[1:]
    blocks = -(-height * width // BLOCK.value)
    launching.launch(
        sample_masks,
        len(out) * blocks,
        masks[0],
        *arrays,
        ids,
        len(warps),
        waves,
        out,
        height,
        width,
        blocks,
        int(ignore),
    )
    return out


@entry_point
def sample_masks(
    source, planes, geometry, tables, ids, warps, waves, out, height, width, blocks, ignore: tl.int64
):
    index = (tl.program_id(0) // blocks).to(tl.int64)
    pixel = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    plane, columns = planes + 4 * index, 2 + GEOMETRY_COLUMNS + 5 * waves
    sample = tl.load(plane)
    first = geometry + sample * warps * columns

    x, y, inside = (pixel % width).to(tl.float64), (pixel // width).to(tl.float64), pixel >= 0
    for done in range(warps):
        row = first + (warps - 1 - done) * columns
        x, y, within = nearest_point(row + 2, waves, x, y, tl.load(row), tl.load(row + 1))
        inside = inside & within
    line, column = nearest_index(y, tl.load(first)), nearest_index(x, tl.load(first + 1))
    value = tl.load(
        source + (tl.load(plane + 1) + line * tl.load(plane + 2) + column * tl.load(plane + 3))
    ).to(tl.int64)

    listed = (value >= 0) & (value < ids)
    value = tl.where(listed, tl.load(tables + (sample * ids + value), listed, 0), value)
    value = tl.where(inside, value, ignore)
    tl.store(out + index * height * width + pixel, value.to(out.dtype.element_ty), pixel < height * width)
