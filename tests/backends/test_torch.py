"""The tensor code: against Pillow and closed forms, and on a device that can't be read back."""

import numpy as np
import PIL.Image
import pytest
import torch

import augreg as ar
from augreg import backends
from augreg.ops.batch import Batch
from tests.support.strategies import pixels

IMAGES = pixels((4, 19, 23, 3))
MANY_STEPS = [
    *(ar.RandomResizedCrop(12), ar.Elastic(p=0.5), ar.ColorJitter(0.4, 0.4, 0.4, 0.1, 0.4), ar.Blur(p=0.5)),
    *(
        ar.RandAugment(),
        ar.GaussianNoise(0.1),
        ar.SaltAndPepper(),
        ar.Erase(),
        ar.CutMix(),
        ar.Normalize(0.5, 0.5),
    ),
]
WHO = {"labels": [0, 1, 2, 0], "ids": range(4), "epoch": 0}


def pipeline(steps, **options):
    return ar.Pipeline(steps, **{"seed": 0, "classes": 3, "backend": "torch"} | options)


def warp_masks(steps, masks, ignore=255, tables=None, **options):
    plan = pipeline(steps, **options).plan([np.zeros(mask.shape[1:], np.uint8) for mask in masks])
    return backends.load("torch").warp_masks(plan.warps, masks, ignore, tables=tables)


@pytest.mark.parametrize("size", [(7, 9), (40, 31), (5, 50)])
@pytest.mark.parametrize("interpolation", ["bicubic", "nearest"])
def test_a_resize_is_pillows(interpolation, size):
    image = pixels((19, 23), "float32")
    expected = PIL.Image.fromarray(image).resize(size[::-1], PIL.Image.Resampling[interpolation.upper()])
    out = pipeline([ar.Resize(size)], interpolation=interpolation)(image)
    np.testing.assert_allclose(out[0], expected, atol=2e-5)


@pytest.mark.parametrize("steps", [[ar.Resize((40, 41))], [ar.Rotate(30)]])
def test_bicubic_overshoots_only_floats(steps):
    edges, run = (IMAGES > 127).astype(np.uint8), pipeline(steps, interpolation="bicubic")
    integers, floats = run(edges * 255, **WHO)[0], run(edges.astype(np.float32), **WHO)[0]
    assert floats.max() > 1.05 and floats.min() < -0.05
    assert integers.min() == 0 and integers.max() == 1


def test_nearest_gives_only_source_values_and_the_fill_of_each_channel():
    fill = (-1.0, 0.5, 0.25)
    out = pipeline([ar.Scale((0.4, 0.6)), ar.Rotate(40), ar.Elastic()], interpolation="nearest", fill=fill)(
        IMAGES // 128 * 255
    )
    assert [set(out[:, c].unique().tolist()) for c in range(3)] == [{0, 1, value} for value in fill]


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest"])
def test_the_fill_is_never_nan(interpolation):
    out = pipeline([ar.Scale((0.5, 0.5))], fill=0.25, interpolation=interpolation)(np.full((12, 12), np.nan))[
        0
    ]
    assert out[3:9, 3:9].isnan().all() and (out == 0.25).sum() == 144 - 36


def test_negative_strides_give_what_a_copy_gives():
    gray = IMAGES[..., :1]
    for view in (gray[..., ::-1], gray[0, ::-1, ::-1, 0], gray[:1][::-1]):
        assert torch.equal(pipeline([ar.Rotate(20)])(view), pipeline([ar.Rotate(20)])(view.copy()))


@pytest.mark.parametrize(
    ("default", "interpolation"), [(torch.float64, "bicubic"), (torch.float16, "nearest")]
)
def test_torchs_defaults_change_nothing(default, interpolation):
    run, images = pipeline(MANY_STEPS, interpolation=interpolation), IMAGES * np.uint16(257)
    expected = run(images, **WHO)[0]
    torch.set_default_dtype(default)
    try:
        with torch.device("meta"), torch.autocast("cpu"):
            out = run(images, **WHO)[0]
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(out, expected, atol=0, rtol=0)


@pytest.mark.parametrize("interpolation", ["bicubic", "nearest"])
def test_nothing_is_read_back_from_the_device(interpolation):
    """A meta tensor has no values, so any code that would wait for them raises."""
    batch = Batch(
        [torch.empty((9, 3, 19, 23), dtype=torch.uint8, device="meta")],
        np.array([(19, 23)] * 4),
        indexes=np.array([8, 0, -1, 3]),
    )
    out, _ = pipeline(MANY_STEPS, interpolation=interpolation, dtype=torch.bfloat16, channels_last=True)(
        batch, **WHO
    )
    assert out.is_meta and out.shape == (4, 3, 12, 12) and out.dtype == torch.bfloat16
    assert out.is_contiguous(memory_format=torch.channels_last)
    with pytest.raises(IndexError, match="index 9 is out of range for 9 samples"):
        pipeline([])(batch._replace(indexes=np.array([8, 0, 9, 3])))


@pytest.mark.parametrize("interpolation", ["bicubic", "nearest"])
def test_the_frames_of_a_clip_share_their_draws(interpolation):
    steps = [
        ar.RandomResizedCrop(12),
        ar.Rotate(20, p=0.5),
        ar.ColorJitter(0.4),
        ar.Blur(p=0.5),
        ar.CutMix(),
        ar.Erase(),
    ]
    clips = pixels((4, 3, 19, 23, 3))
    out, _ = pipeline(steps, interpolation=interpolation, clips=True)(clips, **WHO)
    frames = [pipeline(steps, interpolation=interpolation)(clips[:, t], **WHO)[0] for t in range(3)]
    torch.testing.assert_close(out, torch.stack(frames, 1))


def test_a_mask_takes_the_pixel_under_each_center():
    assert warp_masks([ar.Resize((1, 3))], [np.arange(9).reshape(1, 1, 9)]).tolist() == [[[1, 4, 7]]]


@pytest.mark.parametrize(
    ("dtype", "value"), [("bool", 1), ("uint16", 65535), ("int32", 16_777_217), ("int64", 2**62 + 1)]
)
def test_a_mask_keeps_any_id_and_is_ignored_outside(dtype, value):
    out = warp_masks(
        [ar.Rotate((45, 45))], [np.full((count, 9, 9), value, dtype) for count in (2, 0, 1)], ignore=-100
    )
    assert (
        out.shape == (3, 9, 9)
        and out[:, 4, 4].tolist() == [value] * 3
        and out[:, 0, 0].tolist() == [-100] * 3
    )


def test_tables_change_only_their_own_samples_listed_ids():
    mask, tables = np.array([[[-1, 0, 1, 2]]]), np.array([[1, 0], [7, 8]])
    out = warp_masks([ar.Shift((1, 1), y=0)], [np.pad(mask, ((0, 0), (0, 0), (0, 1)))] * 2, 0, tables)
    assert out[:, 0].tolist() == [[0, -1, 1, 0, 2], [0, -1, 7, 8, 2]]
