"""Steps that change the canvas, and what people bring from other libraries."""

import numpy as np
import pytest
import torch

import augreg as ar
from tests.support.strategies import pixels

IMAGE = pixels((12, 18, 3))


def test_padding_does_not_show_what_a_crop_has_cut():
    out = ar.Pipeline([ar.RandomResizedCrop(8, scale=(0.1, 0.2)), ar.Pad(2)], seed=0)(
        np.ones((40, 40), np.float32)
    )
    np.testing.assert_allclose(out[0], np.pad(np.ones((8, 8)), 2), atol=1e-6)


def test_later_steps_get_the_size_that_the_guard_has_settled_on():
    steps = [ar.Rotate90(expand=True), ar.Flip("diagonal"), ar.RandomCrop(10), ar.Pad(size=(10, 10))]
    guard = ar.Guard([0])
    images, _ = ar.Pipeline(steps[:2], classes=2, guard=guard, batching="list", seed=0)(
        [IMAGE] * 16, [0, 1] * 8
    )
    upright = ar.Pipeline([])(IMAGE)
    assert all(torch.equal(image, upright) for image in images[::2])
    assert {image.shape[1:] for image in images[1::2]} == {(12, 18), (18, 12)}
    crops, _ = ar.Pipeline(steps, classes=2, guard=guard, fill=-1, seed=0)([IMAGE] * 64, [0] * 64)
    windows = upright.unfold(1, 10, 1).unfold(2, 10, 1).permute(1, 2, 0, 3, 4).flatten(0, 1)
    assert all((windows == crop).flatten(1).all(1).any() for crop in crops)


def test_a_box_safe_crop_keeps_every_box_whole_and_sizes_what_follows():
    objects = {"boxes": [[3, 2, 8, 6], [9, 5, 14, 9]], "labels": [0, 1]}
    steps = [ar.Flip(), ar.BoxSafeCrop(), ar.Pad(1)]
    pipeline = ar.Pipeline(steps, targets=ar.Objects("xyxy", output_format="xywh"), batching="list", seed=0)
    images, moved = pipeline([np.ones((12, 18), np.float32)] * 30, [objects] * 30)
    assert all(one["boxes"][:, 2:].tolist() == [[5, 4], [5, 4]] for one in moved)
    assert len({image.shape for image in images}) > 9
    assert all(image.sum() == (image.shape[1] - 2) * (image.shape[2] - 2) for image in images)


@pytest.mark.parametrize(
    "kind", [ar.Resize, ar.CenterCrop, ar.RandomResizedCrop, ar.Letterbox, ar.BoxSafeCrop]
)
def test_a_height_and_a_width_as_two_arguments_are_refused(kind):
    for args, kwargs in (((224, 256), {}), ((), {"height": 224, "width": 256})):
        with pytest.raises(TypeError, match=rf"{kind.__name__}\(\(224, 256\)\)"):
            kind(*args, **kwargs)


def test_a_padding_that_looks_like_a_width_warns():
    with pytest.warns(UserWarning, match=r"padding of 224.*\(224, 224\)"):
        ar.RandomCrop(224, 224)
    with pytest.warns(UserWarning, match=r"\(256, 128\)\)"):
        ar.RandomCrop(256, 128)
    assert ar.RandomCrop(32, 4).padding == 4 and ar.RandomCrop(224, padding=224).padding == 224


def test_a_fill_in_levels_warns():
    pipeline = ar.Pipeline([ar.Letterbox(16)], fill=114)
    with pytest.warns(UserWarning, match="114 / 255"):
        pipeline(IMAGE)
    assert pipeline(IMAGE.astype(np.float32))[0, 0, 0] == 114


def test_a_quarter_turn_warns_where_it_crops_unless_told():
    with pytest.warns(UserWarning, match="expand=True"):
        ar.Pipeline([ar.Rotate90()])(IMAGE)
    ar.Pipeline([ar.Rotate90(expand=False)])(IMAGE)
    ar.Pipeline([ar.Resize((9, 9)), ar.Rotate90()])(IMAGE)
