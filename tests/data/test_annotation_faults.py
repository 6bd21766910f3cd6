"""Annotations that were once lost or misread in silence, and annotated data sets that are shrunk or cached."""

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks

import augreg as ar
from tests.support.exports import OBJECTS, coco, colored, each, mask, voc, write, yolo

ONE = {"images/a.jpg": None}


def delivered(dataset, steps=(), index=0):
    return ar.Pipeline(steps, classes=dataset.classes, targets=dataset.targets)(*dataset[index])[1]


def yolo_folder(root, text, config=None, **options):
    write(root, ONE | {"labels/a.txt": text} | ({"data.yaml": config} if config else {}))
    return ar.YoloFolder(root / "images", root / "labels", **options)


def test_pose_is_declared_by_data_yaml(tmp_path):
    config = "names: [face]\nkpt_shape: [3, 2]\nflip_idx: [1, 0, 2]"
    dataset = yolo_folder(tmp_path, "0 .5 .5 .2 .2 .45 .45 .55 .4 .5 .55", config)
    np.testing.assert_allclose(dataset[0][1]["boxes"], [[0.5, 0.5, 0.2, 0.2]])
    flipped = delivered(dataset, [ar.Flip(p=1)])["keypoints"].numpy() / np.float32([64, 48, 1])
    np.testing.assert_allclose(flipped, [[[0.45, 0.4, 2], [0.55, 0.45, 2], [0.5, 0.55, 2]]], atol=1e-6)
    with pytest.raises(ValueError, match="no pairs are known"):
        delivered(yolo_folder(tmp_path, "0 .5 .5 .2 .2 .4 .4", "nc: 1\nkpt_shape: [1, 2]"), [ar.Flip()])


def test_points_near_the_corner_are_scaled_once(tmp_path):
    points = delivered(yolo_folder(tmp_path, "0 .5 .5 1 1 .02 .02 2", keypoints=1))["keypoints"]
    np.testing.assert_allclose(points, [[[1.28, 0.96, 2]]], atol=1e-6)
    boxes = delivered(yolo_folder(tmp_path, "0 0 0 .02 0 .02 .03 0 .03"))["boxes"]
    np.testing.assert_allclose(boxes, [[0, 0, 1.28, 1.44]], atol=1e-6)


def test_undeclared_pose_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="keypoints=2"):
        assert yolo_folder(tmp_path, "0 .5 .5 1 1 .2 .2 1 0 0 0")[0][1]["keypoints"].shape == (1, 2, 3)


BOX, SQUARE = "0 .5 .5 .5 .5", "0 .25 .25 .75 .25 .75 .75 .25 .75"


@pytest.mark.filterwarnings("ignore:lines taken to end in a confidence")
@pytest.mark.parametrize("extra", [" .93", " 7", " .93 1", " .93 12"])
@pytest.mark.parametrize(
    ("line", "config"), [(BOX, ""), (SQUARE, ""), (BOX + " .5 .5 .9", "nc: 1\nkpt_shape: [1, 3]")]
)
def test_a_confidence_and_a_track_id_are_left_out(tmp_path, line, config, extra):
    objects = delivered(yolo_folder(tmp_path, f"{line}{extra}\n{line}{extra.replace('1', '2')}", config))
    np.testing.assert_allclose(objects["boxes"], [[16, 12, 48, 36]] * 2)
    assert objects["polygons"].shape == (2, 4, 2) if line == SQUARE else "polygons" not in objects


def test_lists_of_classes(tmp_path):
    assert yolo_folder(tmp_path, BOX, "nc: 2").classes == ["class_0", "class_1"]
    write(tmp_path, {"labels/classes.txt": "\ncat\n\ndog\n"})
    assert yolo_folder(tmp_path, BOX).classes == ["cat", "dog"]
    with pytest.warns(UserWarning, match=r"disagree with .*data\.yaml.*classes\.txt"):
        assert yolo_folder(tmp_path, BOX, "names: [dog, cat]").classes == ["dog", "cat"]


ALIASES = (
    "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]\n" for n in range(9)) + "names: *a8"
)
ENTITIES = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 9 if n else "x"}">' for n in range(9))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("data.yaml", "nc: 2\nnames: [cat, dog\ntrain: images", r"data\.yaml, line 3: not valid YAML"),
        ("data.yaml", ALIASES, "500,000 values"),
        ("data.yaml", "names: " + "[" * 99, "32 levels"),
        ("images/a.xml", "<annotation>" + "<a>" * 99, "32 levels"),
        ("images/a.xml", "<annotation>" + " " * 2**23, "8 MiB"),
        ("images/a.xml", f"<!DOCTYPE annotation [{ENTITIES}]><annotation>&e8;</annotation>", "entities"),
        (
            "images/a.xml",
            '<!DOCTYPE annotation [<!ENTITY e SYSTEM "b.txt">]><annotation>&e;</annotation>',
            "entities",
        ),
        ("images/a.xml", "<annotation>\n<name>R&D</name>", r"a\.xml, line 2: not valid XML"),
    ],
    ids=range(8),
)
def test_yaml_and_xml_have_the_limits_of_a_config(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=message):
        ar.open_dataset(write(tmp_path, ONE | {name: text}))


def test_no_label_file_is_lost_in_silence(tmp_path):
    files = dict.fromkeys(["images/b/1.png", "images/IMG_2.png", "images/3.png"])
    files |= {
        "elsewhere/1.txt": BOX,
        "labels/img_2.txt": BOX,
        "labels/3.txt": "0 1.3 .5 .2 .2",
        "labels/4.txt": BOX,
    }
    (write(tmp_path, files) / "labels/b").symlink_to("../elsewhere")
    for read in (
        lambda: ar.YoloFolder(tmp_path / "images", tmp_path / "labels"),
        lambda: ar.open_dataset(tmp_path),
    ):
        with pytest.warns(UserWarning) as caught:
            assert [len(objects["boxes"]) for _, objects in read()] == [1, 1, 1]
        assert [str(one.message).rpartition("/")[2] for one in caught] == [
            "img_2.txt",
            "4.txt",
            "3.txt, line 1",
        ]


def test_all_problems_are_reported_at_once_or_skipped(tmp_path):
    files = each("images/{name}.jpg", "labels/{name}.txt", yolo)
    write(tmp_path, files | {"labels/a.txt": f"{BOX}\n0 1 2", "labels/c.txt": "cat .5 .5 .1 .1"})
    with pytest.raises(ValueError, match=r"(?s)2 problems.*c\.txt, line 1.*a\.txt, line 2"):
        ar.open_dataset(tmp_path)
    with pytest.warns(UserWarning, match=r"broken annotations.*Found 2"):
        assert [len(objects["boxes"]) for _, objects in ar.open_dataset(tmp_path, skip_broken=True)] == [
            1,
            1,
            0,
        ]


def coco_dataset(root, change, image=None, keypoints=(), **options):
    document = coco("b", "a.jpg")
    document["annotations"][0] |= change
    document["categories"][0]["keypoints"] = list(keypoints)
    write(root, ONE | {"a.json": document})
    if image:
        image(root / "images/a.jpg")
    return ar.CocoDataset(root / "images", root / "a.json", **options)


def test_coco_splits_with_other_categories(tmp_path):
    write(tmp_path, each("{name}.jpg") | {"train.json": coco("ab"), "val.json": coco("c", only_used=True)})
    with pytest.warns(UserWarning, match=r"classes=.*train\.json"):
        ar.CocoDataset(tmp_path, tmp_path / "val.json")
    assert ar.CocoDataset(tmp_path, tmp_path / "val.json", classes=["cat", "dog"])[0][1][
        "labels"
    ].tolist() == [1]
    with pytest.raises(ValueError, match="'dog' is not among the classes"):
        ar.CocoDataset(tmp_path, tmp_path / "val.json", classes=["cat"])


def test_cvats_rotated_boxes(tmp_path):
    dataset = coco_dataset(tmp_path, {"bbox": [15, 17, 30, 6], "attributes": {"rotation": 90}})
    assert delivered(dataset)["boxes"].tolist() == [[27, 5, 33, 35]]
    turned = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    write(tmp_path, {"images/a.xml": voc("c", turned)})
    np.testing.assert_allclose(
        ar.VocDataset(tmp_path / "images")[0][1]["boxes"], [[26, 14, 38, 46]], atol=0.5
    )


def rle(pixels):
    return {
        "counts": coco_masks.encode(np.asfortranarray(pixels))["counts"].decode(),
        "size": list(pixels.shape),
    }


def test_odd_forms_of_coco(tmp_path):
    with pytest.warns(UserWarning, match=r"polygons in 0\.\.1"):
        dataset = coco_dataset(tmp_path, {"segmentation": [[0, 0, 0.25, 0, 0.25, 0.25, 0, 0.25]]})
    assert delivered(dataset)["masks"].sum() == 16 * 12
    for names in ("abc", ""):
        with pytest.warns(UserWarning, match="no visibility"):
            dataset = coco_dataset(tmp_path, {"keypoints": [3, 4, 5, 6, 0, 0]}, keypoints=names)
        assert dataset[0][1]["keypoints"].tolist() == [[[3, 4, 2], [5, 6, 2], [0, 0, 0]]]
    dataset = coco_dataset(tmp_path, {"segmentation": [rle(np.uint8(mask("a") == n)) for n in (1, 2)]})
    np.testing.assert_array_equal(delivered(dataset)["masks"][0], mask("a") > 0)
    with pytest.warns(UserWarning, match="outside their image"):
        coco_dataset(tmp_path, {"bbox": [64, 0, 5, 5]})


def test_an_exif_rotation_that_the_stated_size_lacks(tmp_path):
    def sideways(path):
        (exif := Image.Exif())[0x0112] = 6
        Image.fromarray(mask("b") * 255).save(path, exif=exif, quality=100)

    tall = {"bbox": [0, 50, 10, 10]}
    with pytest.raises(ValueError, match="fit only the upright image, so give frame='upright'"):
        coco_dataset(tmp_path, tall, sideways)
    assert delivered(coco_dataset(tmp_path, tall, sideways, frame="upright"))["boxes"].tolist() == [
        [0, 50, 10, 60]
    ]
    with pytest.raises(ValueError, match="fit only the stored image"):
        coco_dataset(tmp_path, {"bbox": [50, 0, 10, 10]}, sideways)
    dataset = coco_dataset(tmp_path, {"segmentation": rle(mask("b"))}, sideways, frame="stored")
    assert dataset[0][1]["boxes"].tolist() == [[36, 0, 12, 16]]
    np.testing.assert_array_equal(delivered(dataset)["masks"][0], dataset[0][0][..., 0] > 127)


def test_an_image_that_was_resized_after_it_was_annotated(tmp_path):
    write(tmp_path, {"b.jpg": np.zeros((24, 32), np.uint8), "b.xml": voc("b")})
    with pytest.raises(ValueError, match=r"is 24×32.*says 48×64.*frame='resized'"):
        ar.VocDataset(tmp_path)
    assert ar.VocDataset(tmp_path, frame="resized")[0][1]["boxes"].tolist() == [[0, 0, 8, 6]]


def test_voc_counts_from_one_and_keeps_difficult_in_step(tmp_path):
    write(tmp_path, {"JPEGImages/a.jpg": None, "Annotations/a.xml": voc("a", size=(0, 0))})
    dataset = ar.VocDataset(tmp_path, background=True)
    objects = delivered(dataset, [ar.CenterCrop((48, 8))])
    assert (objects["labels"].tolist(), objects["difficult"].tolist()) == ([2], [1])
    assert ar.VocDataset(tmp_path, origin=0)[0][1]["boxes"][0].tolist() == [9, 7, 24, 30]


def masks(root, files, **options):
    write(
        root,
        {f"images/{name[:-4]}.jpg": None for name in files}
        | {f"masks/{name}": one for name, one in files.items()},
    )
    return ar.SegmentationFolder(root / "images", root / "masks", **options)


def test_masks_as_jpeg_or_in_the_alpha_band(tmp_path):
    disk = np.hypot(*(np.indices((48, 64)) - 20)) < 13
    white, black = disk * np.uint8(255), np.zeros((48, 64), np.uint8)
    files = {
        "a.jpg": white,
        "b.jpg": np.dstack([white] * 3),
        "c.png": np.dstack([black] * 3 + [white]),
        "d.png": np.dstack([~black, white]),
    }
    for _, target in masks(tmp_path, files, mapping={255: 1}):
        np.testing.assert_array_equal(target, disk)
    with pytest.warns(UserWarning, match=r"saved as JPEG.*Found 2"):
        np.testing.assert_array_equal(masks(tmp_path, files)[2][1], disk)


@pytest.mark.parametrize("suffix", ["png", "bmp"])
def test_white_masks_after_empty_ones_get_the_warning(tmp_path, suffix):
    files = {f"{n}.{suffix}": mask("b") * np.uint8(255 * (n == 5)) for n in range(6)}
    with pytest.warns(UserWarning, match=rf"255: 1.*5\.{suffix}") as caught:
        list(masks(tmp_path, files))
    assert len(caught) == 1


def test_values_past_the_classes_get_one_warning(tmp_path):
    with pytest.warns(UserWarning, match=r"past the 2 classes.*a\.png, which has 2") as caught:
        list(masks(tmp_path, {"a.png": mask("a"), "c.png": mask("c")}, classes=["background", "cat"]))
    assert len(caught) == 1


@pytest.mark.parametrize("format", ["coco", "yolo", "voc", "masks"])
def test_max_side_and_cache_scale_the_annotations(tmp_path, format, monkeypatch):
    document = coco("a")
    document["annotations"][0] |= {
        "segmentation": [[8, 6, 24, 6, 24, 30, 8, 30]],
        "keypoints": [10, 20, 2],
        "area": 384,
    }
    document["annotations"][1] |= {"segmentation": rle(np.uint8(mask("a") == 2))}
    files = {
        "a.json": document,
        "labels/a.txt": yolo("a"),
        "Annotations/a.xml": voc("a"),
        "masks/a.png": colored("a"),
    }
    write(
        tmp_path,
        ONE | files | {"masks/class_dict.csv": "name,r,g,b\nnone,0,0,0\ncat,250,50,83\ndog,51,221,255"},
    )
    for cache in (None, tmp_path / "cache", tmp_path / "cache"):
        dataset = ar.open_dataset(tmp_path, format=format, max_side=32, cache=cache)
        assert dataset[0][0].shape == (24, 32, 3)
        target = delivered(dataset)
        if format == "masks":
            np.testing.assert_array_equal(target, mask("a")[1::2, 1::2])
        else:
            np.testing.assert_allclose(target["boxes"] * 2, [box for _, box in OBJECTS["a"]], atol=1e-4)
        if format == "coco":
            assert (target["keypoints"][0].tolist(), dataset[0][1]["area"][0]) == ([[5, 10, 2]], 96)
        if cache:  # the next run decodes nothing
            monkeypatch.setattr("augreg.data.datasets.cache.read_shrunk", None)
            monkeypatch.setattr("augreg.data.datasets.mask_files.MaskCache._decode", None)


def test_a_voc_name_is_one_class_however_its_accents_are_spelled(tmp_path):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox>"
    for file, name in (("a", "caf\u00e9"), ("b", "cafe\u0301")):
        write(tmp_path, {f"{file}.png": None})
        text = f"<annotation><object><name>{name}</name>{box}</object></annotation>"
        (tmp_path / f"{file}.xml").write_text(text, "utf-8")
    assert ar.open_dataset(tmp_path).classes == ["caf\u00e9"]
    given = ar.open_dataset(tmp_path, classes=["tea", "cafe\u0301"])
    assert [given[n][1]["labels"].tolist() for n in (0, 1)] == [[1], [1]]


def test_a_damaged_annotation_file_is_named_and_its_folder_is_no_silent_class(tmp_path):
    write(tmp_path, ONE)
    (tmp_path / "instances.json").touch()
    with pytest.warns(UserWarning, match="instances.json is left out"):
        ar.open_dataset(tmp_path)
    (tmp_path / "Annotations").mkdir()
    (tmp_path / "Annotations" / "a.xml").touch()
    with pytest.raises(ValueError, match=r"a\.xml"):
        ar.open_dataset(tmp_path)
