"""Data sets of masks, COCO files and YOLO labels, as people really have them."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import augreg as ar

MASK = np.arange(24 * 32).reshape(24, 32).astype(np.uint8) % 3


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path)


@pytest.fixture
def images(tmp_path):
    for name in ("a.jpg", "a_1.png", "deep/b.v2.JPG"):
        save(tmp_path / "images" / name, np.zeros((24, 32, 3), np.uint8))
    return tmp_path / "images"


def test_masks_of_any_integer_kind_are_paired_by_name(images, tmp_path):
    palette = Image.fromarray(MASK).convert("P")
    palette.putpalette([9, 200, 9, 0, 0, 0, 255, 0, 255])
    save(tmp_path / "masks/a_mask.png", palette)
    save(tmp_path / "masks/a_1.tif", MASK.astype(np.uint16) * 1000)
    save(tmp_path / "masks/deep/b.v2.png", np.dstack([MASK] * 3))
    (tmp_path / "classes.txt").write_bytes(b"\xef\xbb\xbfsky\r\nroad\r\ncar \r\n\r\n")
    dataset = ar.SegmentationFolder(images, tmp_path / "masks")
    assert dataset.classes == ["sky", "road", "car"]
    ((_, masks),) = ar.DataLoader(
        dataset, ar.Pipeline([], targets=ar.Segmentation()), train=False, batch_size=3
    )
    np.testing.assert_array_equal(masks, MASK * np.array([1, 1000, 1])[:, None, None])


def test_colors_and_white_foregrounds_need_a_mapping(images, tmp_path):
    colors = np.uint8([(0, 0, 0), (128, 64, 128), (0, 0, 142)])
    for name in ("a.png", "a_1.png", "deep/b.v2.png"):
        save(tmp_path / "colors" / name, colors[MASK])
        save(tmp_path / "white" / name, (MASK > 0) * np.uint8(255))
    mapping = {tuple(color): index for index, color in enumerate(colors.tolist())}
    assert (ar.SegmentationFolder(images, tmp_path / "colors", mapping=mapping)[0][1] == MASK).all()
    assert (ar.SegmentationFolder(images, tmp_path / "white", mapping={255: 1})[0][1] == (MASK > 0)).all()
    with pytest.raises(ValueError, match=r"a\.png holds colors.*mapping="):
        ar.SegmentationFolder(images, tmp_path / "colors")[0]
    with pytest.raises(ValueError, match=r"color \(128, 64, 128\)"):
        ar.SegmentationFolder(images, tmp_path / "colors", mapping={(0, 0, 0): 0})[0]
    with pytest.warns(UserWarning, match="255: 1"):
        ar.SegmentationFolder(images, tmp_path / "white")


def test_a_missing_broken_or_misfit_mask_is_named(images, tmp_path):
    save(tmp_path / "masks/a_1.png", MASK)
    save(tmp_path / "masks/a_2.png", MASK)
    save(tmp_path / "masks/deep/b.v2.png", MASK.T)
    with pytest.raises(FileNotFoundError, match=r"a\.jpg has no mask.*1 of 3"):
        ar.SegmentationFolder(images, tmp_path / "masks")
    (tmp_path / "masks/a.png").touch()
    dataset = ar.SegmentationFolder(images, tmp_path / "masks")
    with pytest.raises(OSError, match=r"masks/a\.png"):
        dataset[0]
    with pytest.raises(ValueError, match=r"b\.v2\.png is 32×24, and its image is 24×32"):
        dataset[2]


def coco():
    shapes = [
        [[2.5, 2, 20, 4.2, 12, 20.6], [22, 10, 30, 10, 30, 22, 22, 22], [1, 1, 2, 2]],
        {"counts": [100, 20, 4, 20, 624], "size": [24, 32]},
    ]
    return {
        "images": [{"id": 7, "file_name": "a.jpg", "height": 24, "width": 32}, {"id": 3, "file_name": "deep/b.v2.JPG"}],
        "categories": [{"id": 10, "name": "dog", "keypoints": ["left_ear", "right_ear"]}, {"id": 2, "name": "cat"}],
        "annotations": [
            {"id": 1, "image_id": 7, "category_id": 10, "bbox": [2.5, 2, 27.5, 20], "segmentation": shapes[0],
             "keypoints": [5, 6, 2, 0, 0, 0]},
            {"id": 2, "image_id": 7, "category_id": 2, "bbox": [4, 4, 2, 20], "segmentation": shapes[1], "iscrowd": 1},
        ],
    }  # fmt: skip


def load(images, document, encoding="utf-8", **options):
    (images.parent / "a.json").write_text(json.dumps(document), encoding)
    return ar.CocoDataset(images, images.parent / "a.json", **options)


@pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
def test_coco_gives_the_masks_of_its_own_tools(images):
    dataset = load(images, coco(), background=True)
    assert (dataset.classes[1:], dataset.category_ids) == (["cat", "dog"], [None, 2, 10])
    targets = ar.Objects(dataset.box_format, "xywh", keypoints=dataset.keypoint_names)
    ((_, (full, empty)),) = ar.DataLoader(
        dataset, ar.Pipeline([], targets=targets), train=False, batch_size=2
    )
    assert full["boxes"].tolist() == [one["bbox"] for one in coco()["annotations"]]
    assert (full["labels"].tolist(), full["iscrowd"].tolist(), full["image_id"]) == ([2, 1], [0, 1], 7)
    assert full["keypoints"].flatten(1).tolist() == [[5, 6, 2, 0, 0, 0], [0] * 6]
    reference = COCO(images.parent / "a.json")
    reference.anns[1]["segmentation"].pop()
    for mask, annotation in zip(full["masks"].numpy(), reference.anns.values(), strict=True):
        assert (mask != reference.annToMask(annotation)).sum() <= 0.02 * mask.sum()
    assert (empty["masks"].shape, empty["keypoints"].shape, empty["area"].shape) == (
        (0, 24, 32),
        (0, 2, 3),
        (0,),
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_untidy_coco_file_reads_like_a_clean_one(images, encoding):
    document = coco()
    document["images"][0] |= {"id": "7", "file_name": "C:\\Users\\me\\a.jpg", "height": 24.0}
    document["annotations"][0] |= {"category_id": 10.0, "bbox": [], "iscrowd": False}
    document["annotations"][0]["segmentation"].pop()
    document["annotations"][1]["bbox"] = ["4", "4", "2", "20"]
    clean, untidy = load(images, coco())[0][1], load(images, document, encoding)[0][1]
    for key in ("boxes", "labels", "iscrowd", "area", "keypoints"):
        np.testing.assert_array_equal(untidy[key], clean[key])


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("annotations", {"bbox": [1, 1, float("nan"), 2]}, "annotation 1 of a.jpg.*bbox"),
        ("annotations", {"bbox": [1, 1, -2, 2]}, "annotation 1 of a.jpg.*bbox"),
        ("annotations", {"category_id": 5}, "annotation 1 of a.jpg.*category 5"),
        ("annotations", {"keypoints": [1, 2]}, "annotation 1 of a.jpg.*keypoint"),
        ("images", {"file_name": "c.jpg"}, "c.jpg.*1 of 2"),
        ("images", {"height": 32, "width": 24}, "a.jpg is 24×32.*EXIF"),
        ("images", {"id": 3}, "two images"),
        ("categories", {"name": None}, "no 'name'"),
    ],
)
def test_a_bad_coco_entry_is_named(images, section, change, message):
    document = coco()
    document[section][0] |= change
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load(images, document)[0]


def test_polygons_give_the_same_boxes_without_being_rasterized(images):
    image, target = load(images, coco() | {"annotations": coco()["annotations"][:1]})[0]
    plain, full = (
        ar.Pipeline([], targets=ar.Objects("xywh", rasterize=rasterize))(image, target)[1]
        for rasterize in (False, True)
    )
    assert "masks" not in plain and len(full["masks"]) == 1
    assert plain["boxes"].tolist() == full["boxes"].tolist()


def yolo(images, text, **options):
    (images.parent / "labels/deep").mkdir(parents=True, exist_ok=True)
    (images.parent / "labels/deep/b.v2.txt").write_bytes(text.encode())
    return ar.YoloFolder(images, images.parent / "labels", **options)


def test_yolo_boxes_polygons_and_keypoints(images):
    (images.parent / "data.yaml").write_text("names:\n  0: no\n  1: yes\n")
    dataset = yolo(images, "\ufeff1 0.25 0.5 0.500001 0.5\r\n\r\n0.0\t0 0 .5 0 .5 1 \r\n", background=True)
    assert dataset.classes[1:] == ["no", "yes"]
    pipeline = ar.Pipeline([], targets=ar.Objects("yolo"))
    ((_, (empty, _, full)),) = ar.DataLoader(dataset, pipeline, train=False, batch_size=3)
    np.testing.assert_allclose(full["boxes"], [[0, 6, 16, 18], [0, 0, 16, 24]], atol=1e-4)
    assert full["labels"].tolist() == [2, 1] and int(full["masks"][1].sum()) == pytest.approx(192, abs=8)
    assert empty["boxes"].shape == (0, 4)
    posed = yolo(images, "0 0.5 0.5 1 1 0.25 0.5 1 0 0 0", keypoints=2)
    assert pipeline(*posed[2])[1]["keypoints"].tolist() == [[[8, 12, 1], [0, 0, 0]]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 16 12 8 8", "0..1"),
        ("0 0,5 0,5 0,1 0,1", "point"),
        ("0 .5 .5 .1", "4 numbers"),
        ("2 .5 .5 .1 .1", "class"),
    ],
)
def test_a_bad_yolo_line_is_named(images, line, message):
    with pytest.raises(ValueError, match=rf"b\.v2\.txt, line 2: .*{message}"):
        yolo(images, f"0 .5 .5 .1 .1\n{line}", classes=["a", "b"])
