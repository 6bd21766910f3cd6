"""`ar.open_dataset` on the layouts of real exporters, which must all give the same data."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import augreg as ar
from augreg.data.datasets.sources import load_data
from tests.support.exports import (
    CLASSES,
    OBJECTS,
    SPLITS,
    coco,
    colored,
    corners,
    each,
    mask,
    palette,
    voc,
    write,
    yolo,
)

NAMES = "names: [cat, dog]\n"
LISTS = {
    "train.txt": "a\nb\n",
    "val.txt": "c\n",
    "trainval.txt": "a\nb\nc\n",
    "cat_train.txt": "a  1\nb -1\n",
}
ULTRALYTICS = each("images/{split}/{name}.jpg", "labels/{split}/{name}.txt", yolo)
ROBOFLOW = each("{split}/images/{name}.jpg", "{split}/labels/{name}.txt", yolo, val="valid")


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def windows(files):
    """With byte-order marks, CRLF and backslashes."""
    return {
        name: "\ufeff" + text.replace("\n", "\r\n").replace("/", "\\" if name.endswith(".txt") else "/")
        if isinstance(text, str)
        else text
        for name, text in files.items()
    }


DETECTION = {
    "Roboflow YOLO": ROBOFLOW
    | {
        "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n\nnc: 2\n" + NAMES,
        "README.roboflow.txt": "Pets are annotated in YOLOv8 format.",
        "../train/images/other.jpg": None,
    },
    "Roboflow darknet": each("{split}/{name}.jpg", "{split}/{name}.txt", yolo, val="valid")
    | dict.fromkeys(["train/_darknet.labels", "valid/_darknet.labels"], "cat\ndog"),
    "Roboflow COCO": each("{split}/{name}.jpg", val="valid")
    | {"train/_annotations.coco.json": coco("ab"), "valid/_annotations.coco.json": coco("c")},
    "Roboflow VOC": each("{split}/{name}.jpg", "{split}/{name}.xml", voc, val="valid"),
    "ultralytics": ULTRALYTICS
    | {
        "pets.yaml": "path: ../datasets/pets\ntrain: images/train\nval: [images/val]\ntest:\nnames:\n  0: cat\n  1: dog"
    },
    "a moved data.yaml": ROBOFLOW
    | {"dataset.yml": "train: C:\\Users\\me\\train\\images\nval: /content/pets/valid/images\n" + NAMES},
    "YOLO with no data.yaml": under("unpacked", ULTRALYTICS | {"classes.txt": "cat\n\ndog\n\n"}),
    "YOLO lists": each("images/{name}.jpg", "labels/{name}.txt", yolo)
    | {"one.txt": "./images/a.jpg\nimages/b.jpg\n", "two.txt": "/home/me/images/c.jpg"}
    | {"data.yaml": "train: one.txt\nval: two.txt\n" + NAMES},
    "CVAT ultralytics": each(
        "images/{split}/{name}.jpg", "labels/{split}/{name}.txt", yolo, "Train", "Validation"
    )
    | {
        "Train.txt": "data/images/Train/a.jpg\ndata/images/Train/b.jpg\n",
        "Validation.txt": "data/images/Validation/c.jpg",
    }
    | {"data.yaml": "Train: Train.txt\nValidation: Validation.txt\npath: .\n" + NAMES},
    "CVAT darknet": each("obj_{split}_data/{name}.PNG", "obj_{split}_data/{name}.txt", yolo, val="valid")
    | {
        "train.txt": "data/obj_train_data/a.PNG\ndata/obj_train_data/b.PNG\n",
        "valid.txt": "data/obj_valid_data/c.PNG\n",
    }
    | {"obj.names": "cat\ndog\n", "obj.data": "classes = 2\nnames = data/obj.names\n"},
    "CVAT COCO": each("images/{split}/{name}.jpg", train="default", val="Validation")
    | {"annotations/instances_default.json": coco("ab"), "annotations/instances_Validation.json": coco("c")},
    "CVAT VOC": each("JPEGImages/{name}.jpg", "Annotations/{name}.xml", voc)
    | {"ImageSets/Main/default.txt": "a\nb\n", "ImageSets/Main/Validation.txt": "c\n"}
    | {"labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncat:1,2,3::\ndog:4,5,6::\n"},
    "VOCdevkit": under(
        "VOCdevkit/VOC2007",
        each(
            "JPEGImages/{name}.jpg",
            "Annotations/{name}.xml",
            lambda name: voc(name, "<part><name>head</name><bndbox/></part>"),
        )
        | under("ImageSets/Main", LISTS),
    ),
    "VOC files apart from the splits": each("{split}/{name}.jpg", "xml/{name}.xml", voc),
    "COCO 2017": each("{split}2017/{name}.jpg")
    | {
        "annotations/instances_train2017.json": coco("ab"),
        "annotations/instances_val2017.json": coco("c", only_used=True),
    }
    | {
        "annotations/person_keypoints_train2017.json": coco("a"),
        "annotations/captions_val2017.json": coco("c") | {"categories": []},
    },
    "Label Studio COCO": each("images/{name}.jpg")
    | {
        "train.json": coco("ab", "/data/upload/1/{}.jpg"),
        "val.json": coco("c", "images\\{}.JPG", ids=(9, 0), only_used=True),
    },
    "labelme COCO": each(
        "{split}/JPEGImages/{name}.jpg", "{split}/Visualization/{name}.jpg", lambda name: None
    )
    | {
        "train/annotations.json": coco("ab", "JPEGImages/{}.jpg"),
        "val/annotations.json": coco("c", "JPEGImages/{}.jpg"),
    },
}
DETECTION |= {
    f"{name}, on Windows": windows(DETECTION[name]) for name in ("YOLO lists", "CVAT VOC", "CVAT darknet")
}


def names_of(dataset):
    return "".join(Path(path).name[0] for path in dataset.paths)


@pytest.mark.parametrize("export", DETECTION)
def test_every_export_gives_the_same_objects(tmp_path, export):
    (tmp_path / "export").mkdir()
    root = write(tmp_path / "export", DETECTION[export])
    for split, names in SPLITS.items():
        dataset = pickle.loads(pickle.dumps(ar.open_dataset(root, split)))
        assert (dataset.classes, names_of(dataset)) == (CLASSES, names)
        pipeline = ar.Pipeline([], classes=dataset.classes, targets=dataset.targets)
        for name, sample in zip(names, dataset, strict=True):
            objects = pipeline(*sample)[1]
            assert [CLASSES[label] for label in objects["labels"]] == [kind for kind, _ in OBJECTS[name]]
            np.testing.assert_allclose(objects["boxes"], [box for _, box in OBJECTS[name]], atol=1e-4)
    assert names_of(ar.open_dataset(root)) == "ab"
    with pytest.raises(ValueError, match=r"no test split\. Give split='train' or 'val'"):
        ar.open_dataset(root, "test")
    with pytest.raises(ValueError, match="is detection data"):
        load_data(root)


LISTED = ["background", *CLASSES]
SEGMENTATION = {
    "two folders": each("{split}/images/{name}.jpg", "{split}/masks/{name}.png", palette)
    | {"classes.txt": "\n".join(LISTED)},
    "Roboflow": each("{split}/{name}.rf.1.jpg", "{split}/{name}.rf.1_mask.png", mask, val="valid")
    | dict.fromkeys(
        ["train/_classes.csv", "valid/_classes.csv"], "Pixel Value, Class\n0, background\n1, cat\n2, dog"
    ),
    "CVAT": each("JPEGImages/{name}.jpg", "SegmentationClass/{name}.png", colored)
    | each("SegmentationObject/{name}.png")
    | under("ImageSets/Segmentation", LISTS)
    | {
        "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncat:250,50,83::\ndog:51,221,255::\n"
    },
    "CamVid": each("{split}/{name}.png", "{split}annot/{name}_L.png", colored)
    | {"label_colors.txt": "0 0 0 background\n250 50 83\t\tcat\n51 221 255 dog\n"},
    "labelme": each("{split}/JPEGImages/{name}.jpg", "{split}/SegmentationClass/{name}.png", palette)
    | each("{split}/SegmentationClassVisualization/{name}.jpg")
    | {"train/class_names.txt": "\n".join(LISTED)},
    "mmsegmentation": each("img_dir/{split}/{name}_img.jpg", "ann_dir/{split}/{name}_mask.png", mask),
    "Kaggle": each("{split}_images/{name}.jpg", "{split}_masks/{name}_mask.tif", palette),
    "ISIC": each(
        "Task1-2_{split}_Input/{name}.jpg",
        "Task1_{split}_GroundTruth/{name}_segmentation.png",
        mask,
        "Training",
        "Validation",
    ),
    "Cityscapes": each(
        "leftImg8bit/{split}/ulm/{name}_leftImg8bit.png",
        "gtFine/{split}/ulm/{name}_gtFine_labelIds.png",
        mask,
    )
    | each(
        "gtFine/{split}/ulm/{name}_gtFine_color.png",
        "gtFine/{split}/ulm/{name}_gtFine_instanceIds.png",
        colored,
    ),
}


@pytest.mark.parametrize("export", SEGMENTATION)
def test_every_export_gives_the_same_masks(tmp_path, export):
    write(tmp_path, SEGMENTATION[export])
    for split, names in SPLITS.items():
        dataset = ar.open_dataset(tmp_path, split)
        assert (names_of(dataset), dataset.targets) == (names, ar.Segmentation())
        np.testing.assert_array_equal([target for _, target in dataset], list(map(mask, names)))
        if export == "Cityscapes":
            assert (len(dataset.classes), dataset.classes[7], dataset.classes[26]) == (34, "road", "car")
        else:
            assert dataset.classes == (None if export in ("mmsegmentation", "Kaggle", "ISIC") else LISTED)
    with pytest.raises(ValueError, match="is segmentation data"):
        load_data(tmp_path)


CLASSIFICATION = {
    "folders": dict.fromkeys(["train/cat/a.jpg", "train/dog/b.jpg", "valid/dog/c.jpg"]),
    "folders, and a table of them": dict.fromkeys(["train/cat/a.jpg", "train/dog/b.jpg", "valid/dog/c.jpg"])
    | {"all.csv": "filepaths,labels\ntrain/cat/a.jpg,cat\n"},
    "Roboflow": each("{split}/{name}.jpg", val="valid")
    | {
        "train/_classes.csv": "filename, cat, dog\na.jpg, 1, 0\nb.jpg, 0, 1\n",
        "valid/_classes.csv": "filename, dog\nc.jpg, 1\n",
    },
    "Kaggle": each("{split}_images/{name}.png")
    | {"train.csv": "id_code,diagnosis\na,cat\nb,dog\n", "val.csv": "id_code,diagnosis\nc,dog\n"}
    | {
        "test.csv": "id_code\nd\n",
        "sample_submission.csv": "id_code,diagnosis\nd,cat\n",
        "test_images/d.png": None,
    },
    "one table for several folders": dict.fromkeys(
        ["images_part_1/a.jpg", "images_part_2/b.jpg", "images_part_2/c.jpg"]
    )
    | {"meta.csv": "lesion_id,image_id,dx,age,split\n1,a,cat,5,train\n2,b,dog,5,train\n3,c,dog,5,dev\n"},
    "paths from another machine": each("{split}/{name}.jpg")
    | {
        "x.csv": "path;kind;split\n/content/train/a.jpg;cat;train\n/content/train/b.jpg;dog;train\n"
        "/content/val/c.jpg;dog;val"
    },
}


@pytest.mark.parametrize("export", CLASSIFICATION)
def test_every_export_gives_the_same_labels(tmp_path, export):
    write(tmp_path, CLASSIFICATION[export])
    train, val = ar.open_dataset(tmp_path), ar.open_dataset(tmp_path, "val")
    assert (train.classes, val.classes, train.targets) == (CLASSES, CLASSES, None)
    assert (names_of(train), names_of(val), train.labels.tolist(), val.labels.tolist()) == (
        "ab",
        "c",
        [0, 1],
        [1],
    )
    with pytest.warns(UserWarning, match="missing from the validation set"):
        assert load_data(tmp_path).val.labels.tolist() == [1]


def test_an_npz_file(tmp_path):
    images = np.zeros((2, 4, 4), np.uint8)
    np.savez(tmp_path / "a.npz", x_train=images, y_train=CLASSES, x_test=images[:1], y_test=["dog"])
    dataset = ar.open_dataset(tmp_path / "a.npz", "test")
    assert (dataset.classes, dataset.labels.tolist(), dataset.targets) == (CLASSES, [1], None)


@pytest.mark.parametrize("export", ["Roboflow YOLO", "Roboflow COCO", "Roboflow VOC", "Roboflow darknet"])
def test_a_split_by_itself_keeps_the_numbering(tmp_path, export):
    files = DETECTION[export] | (
        {"valid/_annotations.coco.json": coco("c", only_used=True)} if "COCO" in export else {}
    )
    (tmp_path / "export").mkdir()
    dataset = ar.open_dataset(write(tmp_path / "export", files) / "valid")
    assert (dataset.classes, dataset[0][1]["labels"].tolist()) == (CLASSES, [1])


def test_unnamed_classes_are_counted_over_all_splits(tmp_path):
    write(tmp_path, ULTRALYTICS | {"labels/val/c.txt": "4 .5 .5 .1 .1"})
    assert ar.open_dataset(tmp_path).classes == list("01234")


def test_two_readings_are_named_and_format_chooses(tmp_path):
    write(
        tmp_path,
        DETECTION["CVAT VOC"]
        | {"SegmentationClass/a.png": palette("a"), "ImageSets/Segmentation/train.txt": "a"},
    )
    with pytest.raises(
        ValueError, match=r"(?s)2 ways.*format='voc', since Annotations.*format='masks', since"
    ):
        ar.open_dataset(tmp_path)
    assert type(ar.open_dataset(tmp_path, format="voc")) is ar.VocDataset
    assert names_of(ar.open_dataset(tmp_path, format="masks")) == "a"
    with pytest.raises(ValueError, match="no data set in the format 'coco'"):
        ar.open_dataset(tmp_path, format="coco")
    (tmp_path / "ImageSets/Segmentation/train.txt").unlink()
    with pytest.warns(UserWarning, match=r"other annotations.*format='masks'"):
        assert type(ar.open_dataset(tmp_path)) is ar.VocDataset
    with pytest.warns(UserWarning, match=r"no mask.*Found 2: .*b\.jpg"):
        assert names_of(ar.open_dataset(tmp_path, format="masks")) == "a"


def test_annotations_chooses_among_coco_files(tmp_path):
    write(tmp_path, DETECTION["COCO 2017"])
    for chosen in (
        "person_keypoints",
        "person_keypoints_train2017.json",
        tmp_path / "annotations/person_keypoints_train2017.json",
    ):
        assert names_of(ar.open_dataset(tmp_path, annotations=chosen)) == "a"
    val = ar.open_dataset(tmp_path / "annotations/instances_val2017.json")
    assert (names_of(val), val.category_ids) == ("c", [1, 3])
    (tmp_path / "annotations/instances_train2017.json").rename(tmp_path / "annotations/boxes_train2017.json")
    with pytest.raises(
        ValueError, match=r"(?s)annotations='annotations/boxes_train.*annotations='annotations/person"
    ):
        ar.open_dataset(tmp_path)


@pytest.mark.parametrize(
    "says",
    [
        {"README.roboflow.txt": "Pets are annotated in YOLOv8 Oriented Object Detection format."},
        {"data.yaml": NAMES + "task: obb"},
        {},
    ],
)
def test_four_points_are_polygons_unless_something_says_otherwise(tmp_path, says):
    write(tmp_path, each("{split}/images/{name}.jpg", "{split}/labels/{name}.txt", corners) | says)
    assert ("polygons" in ar.open_dataset(tmp_path)[0][1]) == (not says)
    assert "polygons" in ar.open_dataset(tmp_path, format="yolo")[0][1]
    dataset = ar.open_dataset(tmp_path, "val", format=None if says else "yolo-obb", max_side=32)
    objects = ar.Pipeline([], targets=dataset.targets)(*dataset[0])[1]
    np.testing.assert_allclose(objects["boxes"], [[8, 12, 24, 12, 24, 18, 8, 18]], atol=1e-4)


def test_annotations_outside_the_splits_are_reported(tmp_path):
    write(tmp_path / "voc", DETECTION["CVAT VOC"] | {"ImageSets/Main/default.txt": "a\ngone\n"})
    with pytest.warns(UserWarning) as caught:
        ar.open_dataset(tmp_path / "voc")
    assert [str(one.message).rpartition("/")[2] for one in caught] == ["default.txt, line 2", "b.jpg"]
    write(tmp_path / "yolo", ULTRALYTICS | {"data.yaml": "train: images/train\n" + NAMES})
    with pytest.warns(UserWarning, match=r"belong to no split.*labels/val"):
        ar.open_dataset(tmp_path / "yolo")


def test_a_list_of_images_reads_no_other_file(tmp_path):
    files = {"secret.txt": "hunter2", "data.yaml": "train: [list.txt, secret.txt]\n" + NAMES}
    write(
        tmp_path,
        each("images/{name}.jpg", "labels/{name}.txt", yolo)
        | files
        | {"list.txt": "images/a.jpg\nsecret.txt"},
    )
    with pytest.warns(UserWarning) as caught:
        assert names_of(ar.open_dataset(tmp_path)) == "a"
    assert "list.txt, line 2" in str(caught[0].message) and "hunter2" not in str(caught[0].message)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": {"shapes": [], "imagePath": "a.jpg"}}, "labelme2coco"),
        ({"annotations.xml": "<annotations><image/></annotations>"}, "CVAT's own XML"),
        (
            {"_annotations.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,1,1,cat,0,0,1,1"},
            "lists boxes",
        ),
        ({"_annotations.txt": "a.jpg 1,2,3,4,0 5,6,7,8,1\n"}, "v4 PyTorch"),
        (
            {"_annotations.createml.json": [{"image": "a.jpg", "annotations": [{"coordinates": {}}]}]},
            "CreateML",
        ),
        ({"labelTxt/a.txt": "1.5 2 3 4 5 6 7 8 cat 0\n"}, "DOTA"),
        ({"a.csv": "image,age,sex\na.jpg,5,f\n"}, "'age' or 'sex'.*label="),
    ],
)
def test_a_format_with_no_reader_is_named(tmp_path, files, message):
    with pytest.raises(ValueError, match=message):
        ar.open_dataset(write(tmp_path, under("train", files | {"a.jpg": None}) | {"valid/b.jpg": None}))


@pytest.mark.parametrize(
    ("name", "content"),
    [("brain.nii.gz", b"\x1f\x8b"), ("1.dcm", bytes(128) + b"DICM"), ("a.nrrd", b"NRRD0004")],
)
def test_volumes_are_named_as_such(tmp_path, name, content):
    write(tmp_path, {f"images/{name}": content, f"masks/{name}": content})
    file = tmp_path / "images" / name
    for read, path in [
        (ar.read_image, file),
        (load_data, file),
        (ar.open_dataset, tmp_path),
        (ar.ImageFolder, tmp_path),
    ]:
        with pytest.raises((OSError, ValueError), match=r"(NIfTI|DICOM|NRRD) file.*MONAI or TorchIO"):
            read(path)


def test_class_folders_with_annotations_among_them_still_train(tmp_path):
    write(tmp_path, {"mask/1.jpg": None, "no_mask/1.jpg": None, "mask/1.txt": "a caption"})
    assert ar.open_dataset(tmp_path).classes == ["mask", "no_mask"]
    write(tmp_path, {"mask/1.xml": voc("a")})
    with pytest.warns(UserWarning, match=r"read as class folders, though .*Pascal VOC"):
        assert load_data(tmp_path).classes == ["mask", "no_mask"]
