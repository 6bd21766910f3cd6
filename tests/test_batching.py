"""Outputs of mixed sizes, as a list or padded. The right answer is what each sample gives on its own."""

import pickle

import numpy as np
import pytest
import torch

import augreg as ar
from tests.support.strategies import pixels

SIZES = [(20, 30), (33, 17), (20, 30), (9, 40)]
IMAGES = [pixels((*size, 3)) for size in SIZES]
SAMPLES = [
    {
        "mask": image[..., 0] % 3,
        "depth": image[..., :2],
        "points": np.array([[3.0, 4.0], [8.0, 2.0]]),
        "objects": {"boxes": [[0.5, 0.5, 0.4, 0.6]], "labels": [1]},
    }
    for image in IMAGES
]
STEPS = [
    ar.RandomResize((0.7, 1.4), p=0.7),
    ar.Rotate(20),
    ar.ColorJitter(contrast=0.4),
    ar.Normalize(0.4, 0.2),
]
TARGETS = {
    "mask": ar.Segmentation(fill=7),
    "depth": ar.PairedImage(fill=(0.25, 0.5)),
    "points": ar.Keypoints(swap=[]),
    "objects": ar.Objects("yolo", "yolo"),
}


def run(**options):
    """The batch, and each sample on its own."""
    batching = {name: options.pop(name) for name in ("batching", "pad_multiple") if name in options}
    alone = ar.Pipeline(STEPS, seed=0, targets=TARGETS, **options)
    singles = [alone(*pair, ids=[n], epoch=0) for n, pair in enumerate(zip(IMAGES, SAMPLES, strict=True))]
    pipeline = pickle.loads(pickle.dumps(alone.changed(**batching)))
    return pipeline(IMAGES, SAMPLES, ids=range(len(IMAGES)), epoch=0), singles


@pytest.mark.parametrize("options", [{}, {"backend": "torch"}, {"channels_last": True}])
def test_a_list_holds_what_each_sample_gives_alone(options, two_threads):
    (images, targets), singles = run(batching="list", **options)
    assert isinstance(images, list) and isinstance(targets["mask"], list)
    for n, (image, own) in enumerate(singles):
        assert torch.equal(images[n], image) and images[n].stride() == image.stride()
        assert all(torch.equal(targets[key][n], own[key]) for key in ("mask", "depth", "points"))
        assert torch.equal(targets["objects"][n]["boxes"], own["objects"]["boxes"])


def test_padding_is_zeros_after_normalize_and_each_targets_fill():
    (batch, targets), singles = run(batching="pad", pad_multiple=16)
    largest = np.max([image.shape[1:] for image, _ in singles], axis=0)
    assert batch.pixels.shape == (4, 3, *(np.ceil(largest / 16) * 16)) and batch.mask.dtype == torch.bool
    for n, (image, own) in enumerate(singles):
        height, width = image.shape[1:]
        inside = batch.mask[n]
        assert inside[:height, :width].all() and inside.sum() == height * width
        assert (
            torch.equal(batch.pixels[n, :, :height, :width], image) and not batch.pixels[n][:, ~inside].any()
        )
        assert torch.equal(targets["mask"][n, :height, :width], own["mask"])
        assert (targets["mask"][n][~inside] == 7).all() and (targets["depth"][n, 1][~inside] == 0.5).all()
        assert torch.equal(targets["objects"][n]["boxes"], own["objects"]["boxes"])


def test_equal_sizes_single_images_and_empty_batches_keep_the_form():
    listed, padded = (ar.Pipeline([], batching=mode, targets=ar.Segmentation()) for mode in ("list", "pad"))
    images, masks = np.stack(IMAGES[::2]), np.zeros((2, 20, 30), np.uint8)
    assert [type(part) for part in listed(images, masks)] == [list, list]
    assert listed(images[0]).shape == (3, 20, 30) and listed(images[:0]) == []
    assert [part.shape for part in padded(images[0])] == [(3, 20, 30), (20, 30)]
    assert [part.shape for part in padded(images[:0])] == [(0, 3, 20, 30), (0, 20, 30)]


@pytest.mark.parametrize("mode", ["list", "pad"])
def test_clips_with_a_mask_for_each_frame(mode):
    clips = [np.stack([image, image[::-1]]) for image in IMAGES[:2]]
    pipeline = ar.Pipeline([ar.Flip(p=1)], clips=True, batching=mode, targets=ar.Segmentation())
    images, masks = pipeline(clips, [clip[..., 0] for clip in clips])
    for clip, frames, own in zip(clips, images if mode == "list" else images.pixels, masks, strict=True):
        _, height, width, _ = clip.shape
        np.testing.assert_array_equal(own[:, :height, :width], clip[:, :, ::-1, 0])
        np.testing.assert_allclose(frames[:, 0, :height, :width] * 255, clip[:, :, ::-1, 0], atol=1e-4)


def test_the_guard_relabels_masks_of_mixed_sizes():
    guard = ar.Guard.glyphs(relabel=True)
    pipeline = ar.Pipeline(
        [ar.Flip(p=1)], classes=["b", "d", "o"], guard=guard, batching="list", targets=ar.Segmentation()
    )
    _, masks = pipeline(IMAGES, [np.full(size, n % 3) for n, size in enumerate(SIZES)])
    assert [mask.unique().tolist() for mask in masks] == [[1], [0], [2], [1]]


def test_mistakes_name_the_argument():
    with pytest.raises(ValueError, match="batching='list'"):
        ar.Pipeline([])(IMAGES)
    with pytest.raises(ValueError, match="pad_multiple needs batching='pad'"):
        ar.Pipeline([], pad_multiple=32)
