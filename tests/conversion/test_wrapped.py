"""Transforms with no native form: they get their own types, move the targets, and draw reproducibly."""

import pickle
import random

import albumentations as A
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

import augreg as ar
from tests.support.conversion import as_floats, scene

SAMPLE = scene((24, 32))
IMAGE = SAMPLE["image"]


class OwnCrop(A.Crop):
    pass


class OwnFlip(v2.RandomHorizontalFlip):
    pass


def add_noise(image):
    return image + torch.rand(()) + random.random() + np.random.rand()


def convert(transform, **options):
    with pytest.warns(UserWarning, match="no native form") as caught:
        pipeline = ar.convert(transform, seed=0, **options)
    assert len(caught) == 1
    return pipeline


def test_one_warning_names_them_and_strict_refuses():
    transform = A.Compose([OwnCrop(0, 0, 9, 9), A.HorizontalFlip(), A.Normalize(normalization="min_max")])
    with pytest.warns(
        UserWarning, match=r"OwnCrop has no.*A.Normalize has no.*leaves out OwnCrop, which.*eval="
    ):
        pipeline = ar.convert(transform)
    assert pipeline(IMAGE).shape == (3, 9, 9)
    evaluated = pipeline.for_eval()(IMAGE)
    assert evaluated.shape == (3, 24, 32) and evaluated.max() == pytest.approx(1, abs=1e-3)
    with pytest.raises(ValueError, match="OwnCrop has no native form"):
        ar.convert(transform, strict=True)


def test_a_lambda_stays_in_evaluation_through_eval():
    transform = v1.Compose([v1.ToTensor(), v1.Lambda(torch.neg)])
    assert convert(transform).for_eval()(IMAGE).min() >= 0
    assert convert(transform, eval=transform).for_eval()(IMAGE).max() <= 0


def test_each_gets_the_type_that_it_had():
    seen = []

    def look(image, **_):
        seen.append(
            (type(image).__name__, str(getattr(image, "mode" if isinstance(image, Image.Image) else "dtype")))
        )
        return image

    flip, half = v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, scale=True)
    convert(v2.Compose([look, flip, look, v2.ToImage(), flip, look, half, v2.ToPureTensor(), flip, look]))(
        IMAGE
    )
    convert(A.Compose([A.HorizontalFlip(), A.Lambda(look), A.Normalize(), A.Lambda(look)]))(IMAGE)
    assert seen == [("Image", "RGB")] * 2 + [("Image", "torch.uint8"), ("Tensor", "torch.float32")] + [
        ("ndarray", "uint8"),
        ("ndarray", "float32"),
    ]


def test_one_hands_its_result_straight_to_the_next():
    transform = v1.Compose([v1.FiveCrop(8), v1.Lambda(lambda crops: crops[1]), v1.ToTensor()])
    assert torch.equal(convert(transform)(IMAGE), transform(Image.fromarray(IMAGE)))
    with pytest.raises(TypeError, match=r"FiveCrop.*must each return one image"):
        convert(v1.FiveCrop(8))(IMAGE)


def test_color_after_normalize_runs_as_in_the_original():
    transform = A.Compose([A.Normalize(), A.RandomBrightnessContrast((0.2, 0.2), (0.1, 0.1), p=1)])
    np.testing.assert_allclose(
        as_floats(convert(transform)(IMAGE)), transform(image=IMAGE)["image"], atol=1e-4
    )


def test_draws_are_keyed_and_leave_the_global_generators_alone():
    pipeline = convert(v1.Compose([v1.ToTensor(), add_noise]))
    before = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()
    whole = pipeline([IMAGE] * 3, ids=[0, 1, 2], epoch=0)
    assert before == (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist())
    assert len(whole.unique(dim=0)) == 3
    assert torch.equal(pickle.loads(pickle.dumps(pipeline))(IMAGE, ids=[2], epoch=0), whole[2])


def test_as_the_pick_of_a_one_of_it_always_runs_and_a_guarded_class_skips_it():
    transform = A.OneOf([type("OwnMirror", (A.VerticalFlip,), {})(p=0.01)], p=1)
    out, _ = convert(transform, guard=ar.Guard([0]))([IMAGE] * 4, [0, 1, 1, 1])
    assert torch.equal(out[0], ar.Pipeline([])(IMAGE)) and all(
        torch.equal(one.flip(1), out[0]) for one in out[1:]
    )


TARGETS = {
    "mask": ar.Segmentation(),
    "planes": ar.BinaryMasks(),
    "points": ar.Keypoints(swap=[]),
    "objects": ar.Objects(
        "xyxy", "cxcywh", ["nose"], fields=["names"], fit="corners", keys={"boxes": "bbox"}
    ),
}
GIVEN = {
    "mask": SAMPLE["mask"],
    "planes": np.stack([SAMPLE["mask"] == 1, SAMPLE["mask"] == 3], -1),
    "points": SAMPLE["keypoints"] + 0.5,
    "objects": {
        "bbox": SAMPLE["boxes"],
        "labels": [7, 8, 9],
        "names": ["a", "b", "c"],
        "keypoints": SAMPLE["boxes"][:, None, :2] + 1.5,
    },
    "label": 3,
}


@pytest.mark.parametrize(
    ("wrapped", "native"),
    [
        ([OwnCrop(15, 2, 32, 24), A.VerticalFlip(p=1)], [A.Crop(15, 2, 32, 24), A.VerticalFlip(p=1)]),
        (
            [A.Pad(3), OwnCrop(0, 0, 30, 28), A.Pad(1), OwnCrop(2, 17, 28, 30)],
            [A.Pad(3), A.Crop(0, 0, 30, 28), A.Pad(1), A.Crop(2, 17, 28, 30)],
        ),
        ([v2.CenterCrop(20), OwnFlip(1)], [v2.CenterCrop(20), v2.RandomHorizontalFlip(1)]),
    ],
)
def test_it_moves_the_targets_as_its_native_twin_does(wrapped, native):
    compose = A.Compose if isinstance(native[0], A.BasicTransform) else v2.Compose
    if compose is v2.Compose:
        pytest.importorskip("torchvision", minversion="0.23")  # for keypoints
    targets = TARGETS | {
        "objects": ar.Objects(**vars(TARGETS["objects"]) | {"keypoints": ar.Keypoints(swap=[])})
    }
    pipelines = convert(compose(wrapped), targets=targets), ar.convert(compose(native), targets=targets)
    for inputs in ((IMAGE, GIVEN), ([IMAGE] * 2, [GIVEN] * 2)):
        results = [pipeline(*inputs) for pipeline in pipelines]
        for _, moved in results:  # where a point is not visible, its place is left open
            for objects in moved["objects"] if isinstance(moved["objects"], list) else [moved["objects"]]:
                objects["names"] = list(map(ord, objects["names"]))
                objects["keypoints"] = objects["keypoints"] * (objects["keypoints"][..., 2:] > 0)
            moved["points"] = moved["points"] * (moved["points"][..., 2:] > 0)
        torch.testing.assert_close(*results, atol=1e-4, rtol=0)


def test_code_that_takes_no_targets_is_named_and_must_keep_the_size():
    with pytest.warns(UserWarning, match="gets the image alone"):
        pipeline = ar.convert(
            v1.Compose([v1.Lambda(lambda image: image.crop((0, 0, 9, 9)))]), targets=ar.Segmentation()
        )
    with pytest.raises(ValueError, match="changed an image's size"):
        pipeline(IMAGE, SAMPLE["mask"])


def test_albumentations_own_transforms_can_be_saved(tmp_path):
    pipeline = convert(A.Compose([A.HorizontalFlip(), A.PlasmaShadow(p=1)]))
    pipeline.save(tmp_path / "saved.yaml")
    loaded = ar.Pipeline.load(tmp_path / "saved.yaml")
    assert torch.equal(*(one(IMAGE, ids=[0], epoch=0) for one in (loaded, pipeline)))
    with pytest.raises(ValueError, match="can't be saved"):
        convert(v1.Lambda(abs)).save(tmp_path / "saved.yaml")
