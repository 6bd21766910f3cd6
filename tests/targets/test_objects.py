"""The formats, names and shapes of objects, against torchvision, pycocotools and closed forms."""

import itertools
import pickle
import tracemalloc

import cv2
import numpy as np
import pytest
import torch
from pycocotools import mask as coco
from torchvision import tv_tensors
from torchvision.ops import box_convert
from torchvision.transforms.v2 import functional as F

import augreg as ar
from tests.targets.test_cases import FLIP, XYXY, one, run

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


@pytest.mark.parametrize(
    ("name", "box"),
    [("pascal_voc", [2, 1, 5, 4]), ("coco", [2, 1, 3, 3]), ("albumentations", [0.2, 0.1, 0.5, 0.4])],
)
def test_albumentations_names_for_formats(name, box):
    np.testing.assert_allclose(run([FLIP], ar.Objects(name), one(box))["boxes"], [[5, 1, 8, 4]])
    np.testing.assert_allclose(run([], ar.Objects("xyxy", name), one([2, 1, 5, 4]))["boxes"], [box])


def test_least_sides_areas_and_crowds():
    target = {"boxes": [[0, 0, 8, 2], [0, 0, 2, 8], [0, 0, 3, 3]], "labels": [0, 1, 2], "iscrowd": [0, 1, 0]}
    for options, kept in [
        ({"min_size": (3, 0)}, [1, 2]),
        ({"min_size": (0, 3)}, [0, 2]),
        ({"min_area": 16}, [0, 1]),
        ({"drop_crowds": True}, [0, 2]),
    ]:
        assert run([], ar.Objects("xyxy", **options), target)["labels"].tolist() == kept


@pytest.mark.parametrize("between", [[], [ar.GaussianNoise(0), ar.Flip("vertical", p=1)]])
def test_a_cut_ellipse_gets_its_whole_extent_clipped(between):
    steps, target = [ar.Shift(x=(-90, -90)), *between], one([0, 0, 100, 100])
    np.testing.assert_allclose(run(steps, XYXY, target, (100, 100))["boxes"], [[0, 0, 10, 100]], atol=1e-4)
    assert not len(run(steps, ar.Objects("xyxy", min_visibility=0.06), target, (100, 100))["boxes"])
    steps = [ar.CenterCrop((100, 20)), *between, ar.Scale((0.5, 0.5))]  # what the crop cut stays away
    boxes = run(steps, XYXY, one([50, 0, 100, 100]), (100, 100))["boxes"]
    np.testing.assert_allclose(boxes, [[10, 25, 15, 75]], atol=1e-4)


def test_the_users_own_keys(tmp_path):
    targets = ar.Objects("coco", keys={"boxes": "bbox", "labels": "category"}, fields=["id"])
    given = {"bbox": [[20, 1, 3, 3], [2, 1, 3, 3]], "category": [7, 8], "id": [1, 2], "labels": "indoor"}
    result = run([FLIP], targets, given)
    assert result.pop("labels") == "indoor"
    expected = {"bbox": [[5, 1, 8, 4]], "category": [8], "id": [2], "index": [1]}
    assert {key: value.tolist() for key, value in result.items()} == expected
    both = run([FLIP], targets, one([2, 1, 3, 3]))
    assert both["boxes"].tolist() == both["bbox"].tolist() == [[5, 1, 8, 4]]
    pipeline = ar.Pipeline([ar.Resize(20)], targets=targets)
    back = pipeline.plan(np.zeros((10, 10), np.uint8)).to_source({"bbox": [[4, 2, 10, 8]]})
    assert back["bbox"].tolist() == [[2, 1, 3, 3]]
    pipeline.save(tmp_path / "a.yaml")
    assert (
        ar.Pipeline.load(tmp_path / "a.yaml").spec
        == pickle.loads(pickle.dumps(pipeline)).spec
        == pipeline.spec
    )
    with pytest.raises(ValueError, match=r"Write keys=\{'boxes': 'bbox'\}"):
        ar.Objects("xyxy", keys={"bbox": "boxes"})


def test_an_unlisted_entry_that_falls_out_of_step_gets_a_warning():
    target = {"boxes": [[0, 0, 2, 2], [6, 6, 9, 9]], "labels": [0, 1], "difficult": [0, 1], "size": [10, 10]}
    run([FLIP], XYXY, target)
    with pytest.warns(UserWarning, match="'difficult' has a row for each box") as caught:
        run([ar.CenterCrop(6)], XYXY, target)
    assert len(caught) == 1


def test_undeclared_boxes_get_a_warning():
    image, pipeline = np.zeros((6, 8, 3), np.uint8), ar.Pipeline([FLIP])
    boxes = tv_tensors.BoundingBoxes([[0, 0, 2, 2]], format="XYXY", canvas_size=(6, 8))
    for call in [
        lambda: pipeline(image, one([0, 0, 2, 2])),
        lambda: pipeline(image, boxes),
        lambda: pipeline.collate([(image, one([0, 0, 2, 2]))]),
        lambda: pipeline.collate([{"image": image, "objects": {"bbox": [[0, 0, 2, 2]]}}]),
    ]:
        with pytest.warns(UserWarning, match=r"moves only the image.*ar\.Objects"):
            call()


ROTATED = torch.tensor([[50.0, 40, 30, 10, 20], [20, 60, 8, 24, -70], [95, 50, 30, 10, 0]])


@pytest.mark.parametrize("name", ["cxcywhr", "xyxyxyxy"])
def test_oriented_boxes_move_as_torchvisions_do(name):
    pytest.importorskip("torchvision", minversion="0.23")
    boxes = tv_tensors.BoundingBoxes(
        box_convert(ROTATED, "cxcywhr", name), format=name.upper(), canvas_size=(80, 100), clamping_mode=None
    )
    for step, function in [
        (FLIP, F.horizontal_flip),
        (ar.Flip("vertical", p=1), F.vertical_flip),
        (ar.Rotate((25, 25)), lambda boxes: F.rotate(boxes, 25)),
        (ar.Resize(160), lambda boxes: F.resize(boxes, [160, 200])),
    ]:
        pipeline, image = ar.Pipeline([step], targets=ar.Objects(name)), np.zeros((80, 100), np.uint8)
        result = pipeline(image, {"boxes": boxes, "labels": [0, 1, 2]})[1]
        np.testing.assert_allclose((result["boxes"] - function(boxes) + 180) % 360, 180, atol=1e-3)
        back = pipeline.plan(image, ids=[0], epoch=0).to_source(result)
        np.testing.assert_allclose(back["boxes"], boxes, atol=1e-3)


def test_a_sheared_oriented_box_is_the_smallest_rectangle_around_it():
    pytest.importorskip("torchvision", minversion="0.23")
    pipeline = ar.Pipeline(
        [ar.Flip(), ar.Shear(50), ar.Tilt(30)], targets=ar.Objects("cxcywhr", "xyxyxyxy"), seed=0
    )
    images, targets = np.zeros((30, 80, 100, 1), np.uint8), [one(ROTATED[0])] * 30
    corners = box_convert(ROTATED[:1], "cxcywhr", "xyxyxyxy").reshape(1, 4, 2).numpy()
    for matrix, result in zip(pipeline.plan(images).matrices, pipeline(images, targets)[1], strict=True):
        quad, found = cv2.perspectiveTransform(corners, matrix)[0], result["boxes"].reshape(4, 2).numpy()
        assert cv2.contourArea(found, oriented=True) == pytest.approx(
            np.prod(cv2.minAreaRect(quad)[1]), rel=1e-4
        )
        assert all(cv2.pointPolygonTest(found, point.tolist(), True) > -1e-3 for point in quad)


def test_an_oriented_box_keeps_its_shape_at_the_border():
    steps, target = [ar.Shift(x=(6, 6))], one([5, 5, 8, 2, 0], area=[0])
    result = run(steps, ar.Objects("cxcywhr", min_visibility=0.3), target)
    assert result["boxes"].tolist() == [[11, 5, 8, 2, 0]] and result["area"].tolist() == [6]
    assert run(steps, ar.Objects("cxcywhr", min_visibility=0.4), target)["boxes"].shape == (0, 5)
    for formats in [("cxcywhr", "xyxy"), ("xyxy", "xyxyxyxy")]:
        with pytest.raises(ValueError, match="both be oriented"):
            ar.Objects(*formats)


def coco_mask(polygon, height, width):
    """COCO's own drawing, of the transposed picture."""
    return coco.decode(coco.frPyObjects([polygon[:, ::-1].ravel().tolist()], width, height))[..., 0].T


@pytest.mark.parametrize("stride", [1, 4])
def test_polygons_are_drawn_as_pycocotools_draws_them(stride):
    rng = np.random.default_rng(0)
    polygons = [rng.uniform(0.01, (62, 47), (count, 2)) for count in rng.integers(3, 12, 100)]
    polygons += [rng.integers(1, (124, 94), (6, 2)) / 2 for _ in range(100)]  # with many ties
    target = {"boxes": [[0, 0, 9, 9]] * 200, "labels": [0] * 200, "polygons": polygons}
    result = run([], ar.Objects("xyxy", mask_stride=stride), target, (47, 62))
    assert len(result["index"]) == 200
    for polygon, mask in zip(polygons, result["masks"], strict=True):
        np.testing.assert_array_equal(mask, coco_mask(polygon / stride, -(-47 // stride), -(-62 // stride)))


def test_masks_at_a_stride_are_sampled_at_their_centers_and_boxes_are_not():
    mask = np.zeros((1, 16, 16), np.uint8)
    mask[0, 1:10, 3:11] = 1
    result = run([], ar.Objects("xyxy", mask_stride=4), one([0, 0, 1, 1], masks=mask), (16, 16))
    assert result["boxes"].tolist() == [[3, 1, 11, 10]]
    np.testing.assert_array_equal(result["masks"], mask[:, 2::4, 2::4])


@pytest.mark.parametrize(
    ("polygon", "area"),
    [
        ([0, 0, 20, 20, 20, 0, 0, 20], 200),
        ([0, 0, 20, 20, 20, 0, 0, 21], 205),
        ([[0, 0, 12, 0, 12, 12, 0, 12], [6, 6, 18, 6, 18, 18, 6, 18]], 252),
    ],
)
def test_the_area_of_a_polygon_that_crosses_or_overlaps_itself_is_its_masks(polygon, area):
    target = one([0, 0, 9, 9], polygons=[polygon], area=[0])
    result = run([FLIP], XYXY, target, (24, 24))
    assert float(result["area"]) == pytest.approx(area, rel=0.01)
    assert int(result["masks"].sum()) == pytest.approx(area, abs=12)
    half = run([ar.Shift(x=(-10, -10))], ar.Objects("xyxy", min_visibility=0.4), target, (24, 24))
    assert float(half["area"]) == pytest.approx(int(half["masks"].sum()), abs=10)


def test_each_sample_pads_its_polygons_alone_up_to_a_limit():
    triangle, targets = [1, 1, 8, 1, 8, 8], ar.Objects("xyxy", rasterize=False)
    many = {"boxes": [[1, 1, 8, 8]] * 3000, "labels": [0] * 3000, "polygons": [triangle] * 3000}
    parts = one([1, 1, 8, 8], polygons=[[triangle] * 3000])
    results = ar.Pipeline([], targets=targets)(np.zeros((2, 10, 10, 1), np.uint8), [many, parts])[1]
    assert [result["polygons"].shape for result in results] == [(3000, 3, 2), (1, 14999, 2)]
    with pytest.raises(ValueError, match="past the limit"):
        run([], targets, {key: many[key] + parts[key] for key in many})


def test_too_many_masks_are_refused_before_any_is_decoded():
    images = np.broadcast_to(np.uint8(0), (16, 1024, 1024, 1))
    rles = [{"counts": [5, 4, 2**20 - 9], "size": [1024, 1024]}] * 300
    for key in ("masks", "polygons"):
        with pytest.raises(ValueError, match=r"4,800 masks.*past the limit"):
            ar.Pipeline([], targets=XYXY)(
                images, [{"boxes": [[0, 0, 9, 9]] * 300, "labels": [0] * 300, key: rles}] * 16
            )


def test_predictions_at_a_stride_go_back_with_little_memory():
    plan = ar.Pipeline([ar.Resize((64, 128))], targets=ar.Segmentation()).plan(
        np.zeros((700, 1400), np.uint8)
    )
    logits = torch.randn(1, 2, 16, 32, generator=torch.Generator().manual_seed(0))
    tracemalloc.start()
    back = plan.to_source(logits)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected = torch.nn.functional.interpolate(logits, (700, 1400), mode="bilinear")
    torch.testing.assert_close(back, expected, atol=1e-4, rtol=0)
    assert peak < 2 * back.nbytes
    assert plan.to_source(logits.argmax(1)).shape == (1, 700, 1400)
    with pytest.raises(ValueError, match="prediction is 16×16"):
        plan.to_source(logits[..., :16])


PLANES = np.random.default_rng(0).random((10, 12, 6)) > 0.5


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_binary_masks_in_every_form_give_the_same_floats(backend):
    steps = [ar.Rotate((30, 30)), FLIP]
    expected = np.stack(
        [run(steps, ar.Segmentation(0), plane, (10, 12)) for plane in PLANES.transpose(2, 0, 1)]
    )
    values = [PLANES, PLANES.astype(np.uint8), PLANES * 255, PLANES * 1.0, PLANES * np.float32(255)]
    for planes, border in itertools.product(values, ["constant", "edge"]):
        for given, count in [
            (planes, 6),
            (torch.from_numpy(planes).permute(2, 0, 1), 6),
            (planes[..., 0], 1),
        ]:
            result = run(steps, ar.BinaryMasks(), given, (10, 12), backend=backend, border=border, fill=0.5)
            assert result.dtype == torch.float32
            np.testing.assert_array_equal(result, expected[:count])


def test_class_indexes_and_binary_planes_are_not_taken_for_each_other():
    for indexes in (PLANES.sum(2), np.where(PLANES[..., 0], 255, PLANES[..., 1])):
        with pytest.raises(ValueError, match=r"ar\.Segmentation"):
            run([], ar.BinaryMasks(), indexes, (10, 12))
    with pytest.raises(ValueError, match=r"ar\.BinaryMasks"):
        run([], ar.Segmentation(), PLANES, (10, 12))
