"""Small cases whose right answers can be worked out by hand."""

import numpy as np
import pytest
import torch

import augreg as ar

FLIP = ar.Flip(p=1)
XYXY = ar.Objects("xyxy")


def run(steps, targets, target, size=(10, 10), **options):
    return ar.Pipeline(steps, targets=targets, seed=0, **options)(np.zeros(size, np.uint8), target)[1]


def one(box, **more):
    return {"boxes": [box], "labels": [1], **more}


def crop(x, y, height, width, of):
    """Keep the window whose top left corner is (x, y)."""
    across, down = (of[1] - width) // 2 - x, (of[0] - height) // 2 - y
    return [ar.Shift(x=(across, across), y=(down, down)), ar.CenterCrop((height, width))]


def test_a_mask_takes_the_pixel_under_each_center():
    mask = run([ar.Resize((1, 3))], ar.Segmentation(), np.arange(9)[None], size=(1, 9))
    assert mask.tolist() == [[1, 4, 7]] and mask.dtype == torch.int64


def test_two_warps_round_a_mask_only_once():
    steps = [ar.Resize((1, 3)), ar.ColorJitter(0.2), ar.Resize((1, 9))]
    assert run(steps, ar.Segmentation(), np.arange(9)[None], size=(1, 9)).tolist() == [list(range(9))]


@pytest.mark.parametrize(("border", "corner"), [("constant", 255), ("edge", 255), ("reflect", 7)])
def test_outside_the_source_a_mask_is_ignored_unless_the_image_is_reflected_there(border, corner):
    mask = run([ar.Rotate((45, 45))], ar.Segmentation(), np.full((10, 10), 7), border=border)
    assert (mask[0, 0], mask[-1, -1], mask[5, 5]) == (corner, corner, 7)


def test_a_large_mask_id_is_unchanged():
    mask = run([ar.Rotate((45, 45))], ar.Segmentation(ignore=-100), np.full((10, 10), 16_777_217))
    assert set(mask.unique().tolist()) == {16_777_217, -100}


def test_sided_classes_swap_in_a_mirror_image():
    targets, classes = ar.Segmentation(swap=[("L", "R")]), ["none", "L", "R"]
    mask = np.array([[1, 1, 0, 2]])
    assert run([FLIP], targets, mask, (1, 4), classes=classes).tolist() == [[1, 0, 2, 2]]
    assert run([FLIP, ar.Flip("vertical", p=1)], targets, mask, (1, 4), classes=classes).tolist() == [
        [2, 0, 1, 1]
    ]


def test_a_box_flips():
    assert run([FLIP], XYXY, one([2, 1, 5, 4]))["boxes"].tolist() == [[5, 1, 8, 4]]


@pytest.mark.parametrize("between", [[], [ar.ColorJitter(0.1)]])
@pytest.mark.parametrize("fit", ["ellipse", "corners"])
def test_a_box_is_moved_once(between, fit):
    steps = [ar.Rotate((45, 45)), *between, ar.Rotate((-45, -45))]
    boxes = run(steps, ar.Objects("xyxy", fit=fit), one([40, 40, 60, 60]), (100, 100))["boxes"]
    assert boxes.tolist() == [[40, 40, 60, 60]]


@pytest.mark.parametrize("degrees", [7, 30, 100])
def test_rotated_boxes_match_their_closed_forms(degrees):
    cos, sin = abs(np.cos(np.radians(degrees))), abs(np.sin(np.radians(degrees)))
    ellipse = np.hypot(30 * cos, 10 * sin), np.hypot(30 * sin, 10 * cos)
    for fit, half in [("ellipse", ellipse), ("corners", (30 * cos + 10 * sin, 30 * sin + 10 * cos))]:
        targets = ar.Objects("xyxy", "cxcywh", fit=fit)
        result = run([ar.Rotate((degrees, degrees))], targets, one([20, 40, 80, 60]), (100, 100))
        np.testing.assert_allclose(result["boxes"], [[50, 50, *np.multiply(half, 2)]], atol=1e-4)


def test_a_box_comes_from_the_clipped_polygon():
    target = one([0, 0, 10, 10], polygons=[[0, 0, 10, 0, 10, 10]], area=[50])
    result = run(crop(0, 0, 10, 4, of=(10, 10)), XYXY, target)
    assert result["boxes"].tolist() == [[0, 0, 4, 4]] and result["area"].tolist() == [8]
    above = np.triu(np.ones((10, 4)), 1) > 0
    assert result["masks"][0][above].all() and not result["masks"][0].tril(-1).any()


def test_a_concave_polygon_that_wraps_around_the_crop_does_not_inflate_its_box():
    # A frame around three sides of the window, with one tooth that reaches into it from the right.
    frame = [
        (0, 0),
        (20, 0),
        (20, 20),
        (0, 20),
        (0, 15),
        (15, 15),
        (15, 11),
        (12, 11),
        (12, 9),
        (15, 9),
        (15, 5),
        (0, 5),
    ]
    for turn in range(len(frame)):
        for way in (1, -1):
            target = one([0, 0, 20, 20], polygons=[(frame[turn:] + frame[:turn])[::way]])
            for side, box in [(10, [7, 4, 10, 6]), (8, [6, 3, 8, 5])]:
                assert run([ar.CenterCrop(side)], XYXY, target, (20, 20))["boxes"].tolist() == [box]


@pytest.mark.parametrize("shape", ["ellipse", "polygons", "masks"])
def test_visibility_is_measured_over_all_crops_and_drops_every_field(shape):
    masks = np.zeros((2, 20, 20), bool)
    masks[0, 10:, 10:], masks[1, 2:6, 2:6] = True, True
    target = {
        "boxes": [[10, 10, 20, 20], [2, 2, 6, 6]],
        "labels": [3, 4],
        "keypoints": [[[12, 12]], [[3, 3]]],
        "iscrowd": [1, 0],
        "track": ["a", "b"],
        "image_id": 17,
    }
    squares = [[10, 10, 20, 10, 20, 20, 10, 20], [2, 2, 6, 2, 6, 6, 2, 6]]
    target |= {"ellipse": {}, "polygons": {"polygons": squares}, "masks": {"masks": masks}}[shape]
    steps = [*crop(0, 0, 20, 16, of=(20, 20)), *crop(0, 0, 16, 16, of=(20, 16))]
    for least, rows in [(0.35, [0, 1]), (0.5, [1]), (1, [1])]:
        result = run(
            steps, ar.Objects("xyxy", fields=["iscrowd", "track"], min_visibility=least), target, (20, 20)
        )
        assert result["index"].tolist() == rows and result["image_id"] == 17
        for key in ("labels", "iscrowd", "track"):
            assert list(result[key]) == [target[key][row] for row in rows]
        assert result["keypoints"][:, 0, 0].tolist() == [[12, 3][row] for row in rows]
        assert shape == "ellipse" or result["masks"].sum((1, 2)).tolist() == [[36, 16][row] for row in rows]


def test_small_boxes_are_dropped():
    target = {"boxes": [[0, 0, 8, 8], [0, 0, 8, 3], [5, 5, 5, 9], [12, 0, 14, 4]], "labels": [0, 1, 2, 3]}
    assert run([ar.Resize(5)], ar.Objects("xyxy", min_size=2), target)["labels"].tolist() == [0]
    assert run([ar.Resize(5)], ar.Objects("xyxy", min_size=0), target)["labels"].tolist() == [0, 1]


def test_left_and_right_keypoints_swap():
    targets, points = ar.Keypoints(["left", "right"]), [[2, 3, 2], [7, 3, 1]]
    assert run([FLIP], targets, points).tolist() == [[3, 3, 1], [8, 3, 2]]
    assert run([FLIP, FLIP], targets, points).tolist() == points


def test_pixel_indexes_flip_about_the_middle_pixel():
    assert run([FLIP], ar.Keypoints(swap=[], origin="center"), [[0, 3]]).tolist() == [[9, 3, 2]]


def test_unlabeled_and_departed_keypoints_keep_their_rows():
    points = [[0, 0, 0], [np.nan, np.nan, 2], [8, 1, 2], [1, 1, 1]]
    result = run([ar.Shift(x=(3, 3), y=(2, 2))], ar.Keypoints(), points)
    assert result.tolist() == [[0, 0, 0], [0, 0, 0], [11, 3, 0], [4, 3, 1]]


def test_what_an_earlier_canvas_cut_away_stays_invisible():
    result = run([ar.CenterCrop(4), ar.Scale((0.25, 0.25))], ar.Keypoints(), [[1, 1], [5, 5]])
    assert result.tolist() == [[1, 1, 0], [2, 2, 2]]


def test_crop_around_frames_the_labeled_points_wherever_earlier_steps_put_them():
    points = [[0, 0, 0], [60, 50, 2], [80, 60, 1]]
    steps = [ar.CropAround(50, margin=1.25)]
    assert run(steps, ar.Keypoints(), points, (100, 100)).tolist() == [[0, 0, 0], [5, 15, 2], [45, 35, 1]]
    pipeline = ar.Pipeline(
        [ar.Flip(), ar.Rotate(180), ar.RandomResize(0.5), *steps],
        targets={"points": ar.Keypoints(swap=[])},
        guard=ar.Guard([0]),
        seed=0,
    )
    targets = {"points": [points] * 16, "label": [0, 1] * 8}
    for each in (pipeline, pipeline.for_eval()):
        moved = each(np.zeros((16, 100, 100, 1), np.uint8), targets)[1]["points"][:, 1:, :2]
        np.testing.assert_allclose(moved.mean(1), 25, atol=1e-3)
        np.testing.assert_allclose(moved.diff(dim=1).abs().amax((1, 2)), 40, atol=1e-3)


def test_crop_around_frames_boxes_and_shows_an_image_with_none_whole():
    pipeline = ar.Pipeline([ar.CropAround((20, 40), margin=2)], targets=XYXY, seed=0)
    images, targets = (
        np.zeros((2, 100, 100, 1), np.uint8),
        [one([10, 10, 20, 20]), {"boxes": [], "labels": []}],
    )
    assert pipeline(images, targets)[1][0]["boxes"].tolist() == [[15, 5, 25, 15]]
    np.testing.assert_allclose(pipeline.plan(images, targets).matrices[1] @ [100, 100, 1], [30, 20, 1])


def test_yolo_boxes_are_clipped_and_pixels_are_refused():
    result = run([], ar.Objects("yolo", "yolo"), one([0.25, 0.5, 0.500001, 1.000001]))
    np.testing.assert_allclose(result["boxes"], [[0.25, 0.5, 0.5, 1]], atol=1e-6)
    assert result["boxes"].max() <= 1
    with pytest.raises(ValueError, match=r"sample 0.*not in 0\.\.1"):
        run([], ar.Objects("yolo"), one([5, 5, 4, 4]))


@pytest.mark.parametrize("key", ["masks", "polygons"])
def test_no_objects(key):
    target = {"boxes": [], "labels": [], key: [], "keypoints": [], "iscrowd": [], "area": []}
    result = run([ar.Resize((6, 8)), FLIP], ar.Objects("xywh", keypoints=["l_ear", "r_ear"]), target)
    shapes = {name: tuple(value.shape) for name, value in result.items() if name != "polygons"}
    assert shapes == dict.fromkeys(["labels", "index", "iscrowd", "area"], (0,)) | {
        "boxes": (0, 4),
        "masks": (0, 6, 8),
        "keypoints": (0, 2, 3),
    }
    assert (result["boxes"].dtype, result["labels"].dtype) == (torch.float32, torch.int64)


def test_a_prediction_goes_back_through_a_letterbox():
    plan = ar.Pipeline([ar.Letterbox(320)], targets=XYXY).plan(np.zeros((480, 640, 3), np.uint8))
    prediction = {
        "boxes": torch.tensor([[100.0, 90, 200, 190], [0, 0, 9, 9]]),
        "scores": torch.tensor([0.9, 0.1]),
    }
    for result in (plan.to_source(prediction), plan.to_source([prediction])[0]):
        assert result["boxes"].tolist() == [[200, 100, 400, 300], [0, 0, 18, 0]]
        assert result["scores"] is prediction["scores"]


def test_an_undeclared_mask_is_untouched_with_a_warning():
    image, mask = np.zeros((6, 8, 3), np.uint8), np.arange(48).reshape(6, 8)
    pipeline = ar.Pipeline([FLIP])
    calls = [
        lambda: pipeline(image, mask)[1],
        lambda: pipeline.collate([(image, mask)])[1][0],
        lambda: pipeline.collate([(image, 0, mask)])[2][0],
        lambda: pipeline.collate([{"image": image, "mask": mask}])["mask"][0],
        lambda: pipeline.collate([(image, {"masks": mask[None]})])[1][0]["masks"][0],
        lambda: ar.Pipeline([FLIP], targets={"a": ar.Segmentation()})(image, {"a": mask, "b": mask})[1]["b"],
    ]
    for call in calls:
        with pytest.warns(UserWarning, match="targets="):
            np.testing.assert_array_equal(call(), mask)
