"""`drop_in` takes and returns what the original does. The transforms here draw nothing, so results can be compared."""

import pickle
import warnings

import albumentations as A
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import augreg as ar
from tests.support.conversion import scene

SAMPLE = scene((24, 32))
IMAGE, MASK, BOXES, POINTS = SAMPLE.values()
MOVES = [A.HorizontalFlip(p=1), A.Crop(12, 0, 32, 22), A.Pad(2, fill=9), A.InvertImg(p=1)]


class OwnFlip(A.VerticalFlip):
    pass


def assert_alike(ours, theirs, path=""):
    assert type(ours) is type(theirs), path
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_alike(ours[key], theirs[key], key)
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), path
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair, path)
    elif isinstance(theirs, str | None):
        assert ours == theirs
    else:
        assert getattr(ours, "canvas_size", None) == getattr(theirs, "canvas_size", None)
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert ours.shape == theirs.shape and (ours.dtype == theirs.dtype or "bboxes" in path), path
        np.testing.assert_allclose(ours, theirs, atol=1e-4, err_msg=path)


@pytest.mark.parametrize(
    "ending", [[], [A.Normalize(0.5, 0.2), A.ToTensorV2()], [A.ToTensorV2(transpose_mask=True)]]
)
@pytest.mark.parametrize(
    "data",
    [
        {"image": IMAGE, "mask": MASK, "other": "kept"},
        {"image": IMAGE[..., 0], "mask": MASK / np.float32(3)},
        {"image": IMAGE[..., :1], "mask": np.stack([MASK, 300 * MASK.astype(np.int16)], -1)},
        {"image": IMAGE[:, ::-1, ::-1], "masks": [MASK, MASK[::-1]], "mask": None},
        {
            "image": IMAGE,
            "masks": np.stack([MASK, MASK]).astype(np.int32),
            "twin": 255 - IMAGE,
            "depth": MASK * 0.1,
        },
    ],
)
def test_images_and_masks_keep_their_types(data, ending):
    transform = A.Compose([*MOVES, *ending], additional_targets={"twin": "image", "depth": "mask"})
    assert_alike(ar.drop_in(transform)(**data), transform(**data))


def test_float_images_and_masks_with_several_fills():
    transform = A.Compose([A.Pad(1, fill=0.5, fill_mask=4), A.Pad(2, fill_mask=6)])
    data = {"image": IMAGE / np.float32(255), "mask": MASK / np.float32(7)}
    assert_alike(ar.drop_in(transform)(**data), transform(**data))


@pytest.mark.parametrize("between", [[], [OwnFlip(p=1)]], ids=["native", "wrapped"])
@pytest.mark.parametrize("remove_invisible", [True, False])
@pytest.mark.parametrize(
    "data",
    [
        {"bboxes": BOXES.tolist(), "names": ["a", "b", "c"], "keypoints": POINTS.tolist(), "ids": [4, 5, 6]},
        {
            "bboxes": np.column_stack([BOXES, [1, 2, 3]]),
            "names": np.arange(3),
            "keypoints": POINTS,
            "ids": (1, 2, 3),
        },
        {"bboxes": [], "names": [], "keypoints": [], "ids": []},
    ],
)
def test_boxes_keypoints_and_their_label_fields(data, remove_invisible, between):
    transform = A.Compose(
        [*MOVES[:2], *between, *MOVES[2:]],
        A.BboxParams("pascal_voc", ["names"], min_visibility=0.3),
        A.KeypointParams("xy", ["ids"], remove_invisible),
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        ours = ar.drop_in(transform)(image=IMAGE, **data)
    assert len(caught) == len(between)
    assert_alike(ours, transform(image=IMAGE, **data))


@pytest.mark.parametrize(
    "data",
    [
        {"image": IMAGE.astype(np.uint16)},
        {"images": IMAGE[None]},
        {"image": IMAGE, "keypoints": [(20, 5, 90)]},
    ],
)
def test_a_sample_with_no_native_form_goes_to_the_original_with_one_warning(data):
    transform = A.Compose(MOVES[:2], keypoint_params=A.KeypointParams("xya"))
    ours = ar.drop_in(transform)
    with pytest.warns(UserWarning, match="runs the original"):
        ours(**data)
    assert_alike(ours(**data), transform(**data))


def test_a_skipped_compose_returns_its_input_as_the_original_does():
    for transform in (A.Compose([A.Normalize()], p=0.5), A.Compose([A.Normalize(p=0.5)])):
        ours = ar.drop_in(transform, seed=0)
        assert 30 < sum(ours(image=IMAGE)["image"].dtype == np.uint8 for _ in range(100)) < 70
    assert (
        ar.drop_in(A.Compose([A.Normalize()], p=0))(image=IMAGE, force_apply=True)["image"].dtype
        == np.float32
    )


TENSOR = torch.from_numpy(IMAGE).permute(2, 0, 1)


@pytest.mark.parametrize(
    ("steps", "image"),
    [
        ([], Image.fromarray(IMAGE)),
        ([v1.ToTensor(), v1.Normalize(0.5, 0.2)], Image.fromarray(IMAGE[..., 0])),
        ([v1.Lambda(np.array), v1.ToTensor(), v1.Lambda(torch.flatten)], Image.fromarray(IMAGE)),
        ([v2.ToImage()], Image.fromarray(IMAGE)),
        ([v2.ToImage(), v2.ToDtype(torch.float16, scale=False), v2.ToPureTensor()], TENSOR),
        ([v2.ToDtype(torch.float32, scale=True)], tv_tensors.Image(TENSOR)),
        ([v1.ToPILImage()], TENSOR),
        ([], TENSOR / 255),
    ],
)
def test_torchvisions_types(steps, image):
    transform = v1.Compose([v2.RandomHorizontalFlip(1), v2.CenterCrop(20), *steps])
    with warnings.catch_warnings(record=True, action="always") as caught:
        ours = ar.drop_in(transform)(image)
    assert len(caught) == ("Lambda" in repr(transform))
    assert_alike(ours, transform(image))


def test_an_array_before_to_pil_image():
    transform = v1.Compose([v1.ToPILImage(), v1.RandomVerticalFlip(1), v1.PILToTensor()])
    assert_alike(ar.drop_in(transform)(IMAGE), transform(IMAGE))


@pytest.mark.parametrize(
    "ending", [[], [v2.ToDtype({tv_tensors.Mask: torch.int64, "others": None}), v2.ToPureTensor()]]
)
def test_tv_tensors_in_any_nest(ending):
    boxes = tv_tensors.BoundingBoxes([[0, 2, 4, 6], [12, 3, 9, 9]], format="XYWH", canvas_size=(24, 32))
    target = {
        "boxes": boxes,
        "labels": torch.tensor([1, 2]),
        "masks": tv_tensors.Mask(np.stack([MASK, MASK + 1])),
    }
    transform = v2.Compose(
        [v2.RandomVerticalFlip(1), v2.CenterCrop(20), v2.Pad(1, 3), v2.SanitizeBoundingBoxes(), *ending]
    )
    for inputs in (
        (tv_tensors.Image(TENSOR), target),
        (target | {"images": [Image.fromarray(IMAGE)] * 2, "id": "x"},),
    ):
        assert_alike(ar.drop_in(transform)(*inputs), transform(*inputs))


class Noisy(torch.utils.data.Dataset):
    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.transform(image=IMAGE)["image"]


@pytest.mark.parametrize("fill_mask", [None, 0])
def test_each_calls_mask_follows_its_image_when_sizes_alternate(fill_mask):
    steps = [A.RandomCrop(16, 16), A.HorizontalFlip(), A.VerticalFlip(), A.RandomRotate90()]
    holes = [] if fill_mask is None else [A.CoarseDropout(fill=0, fill_mask=fill_mask)]
    transform, rng, seen = ar.drop_in(A.Compose(steps + holes), seed=0), np.random.default_rng(0), set()
    for extra in rng.integers(0, 3, 60):
        image = rng.integers(1, 256, (20 + extra, 24 - extra, 3), np.uint8)
        result = transform(image=image, mask=image[..., 0].copy())
        np.testing.assert_array_equal(result["mask"], result["image"][..., 0])
        seen.add(result["mask"].all())
    assert len(seen) == 1 + len(holes)


def test_seeds_pickles_and_workers():
    transform = A.Compose([A.RandomBrightnessContrast(p=1), A.Rotate(p=1)], seed=5)
    state = transform.py_random.getstate()
    first, again = ar.drop_in(transform), ar.drop_in(transform, seed=5)
    assert np.array_equal(first(image=IMAGE)["image"], again(image=IMAGE)["image"])
    assert np.array_equal(
        pickle.loads(pickle.dumps(first))(image=IMAGE)["image"], first(image=IMAGE)["image"]
    )
    loader = torch.utils.data.DataLoader(Noisy(first), num_workers=2)
    assert len(torch.cat([*loader, *loader]).unique(dim=0)) == 8
    assert first.pipeline.steps == ar.convert(transform).steps and transform.py_random.getstate() == state


def test_a_pipeline_called_as_albumentations_is_names_drop_in():
    with pytest.raises(TypeError, match="drop_in"):
        ar.Pipeline([])(image=IMAGE, mask=MASK)
