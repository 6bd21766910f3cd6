"""Every way in which a batch can hold its images gives the same pixels."""

import numpy as np
import pytest
import torch

import augreg as ar
from augreg.ops.batch import as_clips, of_buffer
from augreg.ops.packing import Packing, pack
from tests.support.strategies import pixels

SIZES = np.array([(9, 14), (9, 14), (20, 7), (9, 14)])
IMAGES = [pixels((4, *size, 3))[n] for n, size in enumerate(SIZES)]
STEPS = [ar.RandomResizedCrop(8), ar.ColorJitter(0.4, 0.4)]


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_a_packed_batch_gives_the_pixels_of_the_list(run_on, planar, kind):
    packing, length = pack(SIZES, 3, planar=planar)
    buffer = np.concatenate([(image.transpose(2, 0, 1) if planar else image).ravel() for image in IMAGES])
    assert len(buffer) == length
    batch = of_buffer(kind(buffer), SIZES, packing)
    assert [len(stack) for stack in batch.unpacked().stacks] == [2, 1, 1]
    torch.testing.assert_close(run_on(batch, steps=STEPS, seed=0), run_on(IMAGES, steps=STEPS, seed=0))


def test_what_lies_between_packed_images_is_never_read(run_on):
    images = [image.astype(np.float32) / 255 for image in IMAGES]
    buffer, offsets = np.full(2000, np.nan, np.float32), np.array([1500, 1000, 501, 3])
    for image, offset in zip(images, offsets, strict=True):
        buffer[offset : offset + image.size] = image.ravel()
    batch = of_buffer(buffer, SIZES, Packing(offsets, 3))
    torch.testing.assert_close(run_on(batch, steps=STEPS, seed=0), run_on(images, steps=STEPS, seed=0))


def test_a_buffer_that_is_too_short_is_refused():
    packing, length = pack(SIZES, 3)
    with pytest.raises(ValueError, match="inside a buffer"):
        of_buffer(np.zeros(length - 1, np.uint8), SIZES, packing)


@pytest.mark.parametrize("samples", [pixels((4, 8, 8, 3)), list(pixels((4, 8, 8, 3)))])
def test_a_loaders_images_never_pass_for_one_clip(samples):
    assert as_clips(samples).frames == 4
    with pytest.raises(ValueError, match=r"a clip has 4 axes.*\(8, 8, 3\)"):
        as_clips(samples, in_loader=True)
