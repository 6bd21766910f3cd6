"""What `convert` promises of a whole pipeline: scales, evaluation, targets, and that it can be printed and stored."""

import pickle
import re
import runpy
import sys
from pathlib import Path

import albumentations as A
import numpy as np
import pytest
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

import augreg as ar
from tests.support.conversion import as_floats, scene

ROOT = Path(__file__).parents[2]
SAMPLE = scene((24, 32))
IMAGE = SAMPLE["image"]
TRAIN = A.Compose([A.Resize(20, 20), A.Rotate(30, p=1), A.CLAHE(), A.Normalize(), A.ToTensorV2()])


@pytest.mark.parametrize(
    ("steps", "image"),
    [
        ([A.Normalize()], IMAGE),
        ([A.Normalize()], IMAGE.astype(np.float32)),
        ([A.Normalize((120, 110, 100), (60, 50, 40), max_pixel_value=1)], IMAGE),
        ([A.Normalize(0.5, 0.2, max_pixel_value=1)], IMAGE / np.float32(255)),
        ([A.Normalize(0.5, 0.2, max_pixel_value=4095)], IMAGE.astype(np.uint16) * 16),
        ([A.ToFloat(), A.Normalize(0.5, 0.2, max_pixel_value=1)], IMAGE),
        ([A.ToFloat(255), A.InvertImg(p=1), A.Normalize(max_pixel_value=1)], IMAGE),
        ([A.ToFloat(100)], IMAGE),
    ],
)
def test_values_are_scaled_as_in_the_original_for_any_type_of_input(steps, image):
    expected = A.Compose(steps)(image=image)["image"]
    pipeline = ar.convert(A.Compose(steps), strict=True)
    for own in (pipeline, pipeline.changed(backend="torch"), pipeline.for_eval()):
        np.testing.assert_allclose(as_floats(own(image)), expected, atol=1e-4)


@pytest.mark.parametrize("scale", [True, False])
def test_to_dtype_scales_only_if_asked_and_sets_the_outputs_type(scale):
    transform = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float16, scale=scale), v2.Normalize([0.5], [2])])
    torch.testing.assert_close(ar.convert(transform)(IMAGE), transform(IMAGE).data, atol=2e-3, rtol=2e-3)


def test_it_prints_as_python_and_is_stored_without_the_other_library(tmp_path):
    names = [f"class {n}" for n in range(40)]
    pipeline = ar.convert(TRAIN, targets=ar.Segmentation(), classes=names)
    pipeline.save(tmp_path / "pipeline.yaml")
    stored = pickle.dumps(pipeline)
    assert b"albumentations" not in stored
    printed = eval(str(pipeline), {name: getattr(ar, name) for name in ar.__all__})
    for copy in (printed, pickle.loads(stored), ar.Pipeline.load(tmp_path / "pipeline.yaml")):
        results = [one(IMAGE, SAMPLE["mask"], ids=[1], epoch=0) for one in (copy, pipeline)]
        assert all(map(torch.equal, *results)) and list(copy.classes) == names


@pytest.mark.parametrize(
    ("fills", "declared", "expected"),
    [((0, 0), None, {0}), ((7, 7), None, {7}), ((7, 9), None, {7, 9}), ((7, 9), 255, {255})],
)
def test_a_masks_corners_get_the_originals_fill_unless_the_target_has_one(fills, declared, expected):
    transform = A.Compose([A.Rotate((30, 30), fill_mask=fills[0], p=1), A.Pad(2, fill_mask=fills[1])])
    _, mask = ar.convert(transform, targets=ar.Segmentation(fill=declared))(IMAGE, SAMPLE["mask"])
    assert set(mask.unique().tolist()) - {1, 2, 3} == expected


def test_evaluation_keeps_what_is_deterministic():
    kept = [A.Resize(20, 20), A.ToGray(p=1), A.Normalize()]
    train = A.Compose(
        [kept[0], A.HorizontalFlip(), A.CenterCrop(9, 9, p=0.5), kept[1], A.GaussNoise(p=1), kept[2]]
    )
    expected = A.Compose(kept)(image=IMAGE)["image"]
    assert np.abs(as_floats(ar.convert(train).for_eval()(IMAGE)) - expected).mean() < 0.02


def test_eval_is_converted_too():
    test = A.Compose([A.CenterCrop(20, 20), A.Normalize()])
    np.testing.assert_allclose(
        as_floats(ar.convert(TRAIN, eval=test).for_eval()(IMAGE)), test(image=IMAGE)["image"], atol=1e-4
    )
    with pytest.warns(UserWarning, match="random steps.*Flip"):
        ar.convert(TRAIN, eval=A.Compose([A.HorizontalFlip(), A.Normalize()]))
    with pytest.warns(UserWarning, match="lacks Normalize"):
        assert ar.convert(TRAIN, eval=A.Compose([A.Resize(20, 20)])).for_eval()(IMAGE).min() >= 0


@pytest.mark.parametrize("last", [[], [A.Normalize(0, 0.5)]])
def test_a_compose_that_can_skip_its_preprocessing_always_gets_it(last):
    with pytest.warns(UserWarning, match=r"A.Compose\(p=0.5\) can skip its preprocessing"):
        pipeline = ar.convert(A.Compose([A.CenterCrop(8, 8), A.InvertImg(p=1), *last], p=0.5), seed=0)
    corners = pipeline(np.zeros((200, 12, 12, 3), np.uint8))[:, 0, 0, 0]
    assert set(corners.tolist()) == {0, 1 + len(last)} and 70 < corners.count_nonzero() < 130


@pytest.mark.parametrize("box_format", ["pascal_voc", "coco", "yolo", "albumentations"])
def test_bbox_params_become_objects(box_format):
    corners = A.core.bbox_utils.normalize_bboxes(SAMPLE["boxes"], (24, 32))
    convert = A.core.bbox_utils.convert_bboxes_from_albumentations
    boxes = corners if box_format == "albumentations" else convert(corners, box_format, (24, 32))
    parameters = A.BboxParams(box_format, ["labels", "names"], min_area=30, min_visibility=0.5)
    transform = A.Compose([A.HorizontalFlip(p=1), A.Crop(12, 0, 32, 24)], parameters)
    expected = transform(image=IMAGE, bboxes=boxes, labels=[4, 5, 6], names=["a", "b", "c"])
    _, result = ar.convert(transform)(IMAGE, {"boxes": boxes, "labels": [4, 5, 6], "names": ["a", "b", "c"]})
    np.testing.assert_allclose(result["boxes"], expected["bboxes"], atol=1e-4)
    assert result["labels"].tolist() == expected["labels"] == [4] and result["names"] == ["a"]


def test_keypoints_keep_their_origin_and_are_not_swapped():
    transform = A.Compose([A.HorizontalFlip(p=1)], keypoint_params=A.KeypointParams("xy"))
    with pytest.warns(UserWarning, match="left and right don't trade places"):
        pipeline = ar.convert(transform)
    expected = transform(image=IMAGE, keypoints=SAMPLE["keypoints"])["keypoints"]
    np.testing.assert_allclose(pipeline(IMAGE, SAMPLE["keypoints"])[1][:, :2], expected)


def test_a_reflected_border_with_boxes_runs_with_a_warning():
    with pytest.warns(UserWarning, match="mirror images of the objects"):
        pipeline = ar.convert(A.Compose([A.Rotate(border_mode=4)], A.BboxParams("pascal_voc")))
    assert pipeline(IMAGE, {"boxes": SAMPLE["boxes"], "labels": [0, 1, 2]})[0].shape == (3, 24, 32)


def test_a_guard_judges_the_converted_steps():
    pipeline = ar.convert(v1.RandomVerticalFlip(1), classes=["6", "8"], guard=ar.Guard(["6"]))
    out, _ = pipeline([IMAGE] * 2, [0, 1])
    assert torch.equal(out[0], out[1].flip(1))


@pytest.mark.parametrize("wrong", [[A.Blur()], A.Blur, ar.Flip(), None])
def test_only_a_built_transform_is_taken(wrong):
    for function in (ar.convert, ar.drop_in):
        with pytest.raises(TypeError, match="not a built transform"):
            function(wrong)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["drop_in", "convert"])
def test_scripts_written_for_albumentations_train(way, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", way])
    for task in ("segmentation", "detection"):
        runpy.run_path(str(ROOT / "examples" / f"switch_{task}.py"))
    output = capsys.readouterr().out
    assert float(re.search(r"IoU (\S+)", output)[1]) > 0.85 and float(re.search(r"by (\S+)", output)[1]) < 4
