"""Folders as they are downloaded, and as they look after a command has written into them."""

import shutil

import pytest
from PIL import Image

from augreg.data.datasets.folder import ImageFolder
from augreg.data.datasets.sources import load_data
from augreg.lab.preview import preview
from tests.support.folders import listed, make


def pets(root, *splits, classes=("cat", "dog")):
    make(root, *(f"{split}/{name}/1.png" for split in splits for name in classes))


def roots(root):
    return {name: split.root.relative_to(root).as_posix() for name, split in load_data(root).splits().items()}


@pytest.mark.parametrize(
    "splits",
    [
        {"train": "training_set", "test": "test_set"},
        {"train": "train", "test": "eval"},
        {"train": "train", "val": "eval", "test": "test"},
        {"train": "TrainData", "val": "dev", "test": "Test Images"},
        {"train": "trainset", "val": "validation_set", "test": "holdout"},
        {"train": "seg_train/seg_train", "test": "seg_test/seg_test"},
        {"train": "pets/train2017", "val": "pets/val2017"},
        {"train": "training/images", "test": "evaluation/images"},
    ],
    ids=lambda splits: splits["train"],
)
def test_splits_by_any_usual_name(tmp_path, splits):
    pets(tmp_path, *splits.values())
    assert roots(tmp_path) == splits
    assert load_data(tmp_path).classes == ["cat", "dog"]
    with pytest.raises((UserWarning, ValueError), match=r"holds? splits|one class only"):
        ImageFolder(tmp_path)


def test_a_folder_with_the_training_classes_is_the_test_split(tmp_path):
    pets(tmp_path, "train", "Prüfung")
    with pytest.warns(UserWarning, match="Prüfung has the classes of .*taken as the test split"):
        assert roots(tmp_path) == {"train": "train", "test": "Prüfung"}


def test_what_looks_like_splits_with_no_telling_names_gets_a_warning(tmp_path):
    pets(tmp_path, "part A", "part B")
    for read in (ImageFolder, load_data):
        with pytest.warns(
            UserWarning, match=r"same subfolders \(cat and dog\).*name them train, val and test"
        ):
            assert read(tmp_path).classes == ["part A", "part B"]


@pytest.mark.parametrize("splits", [("train", "test"), ("training_set", "test_set"), ("val", "test")])
def test_splits_with_no_class_folders_get_a_warning(tmp_path, splits):
    make(tmp_path, *(f"{split}/1.png" for split in splits))
    with pytest.warns(UserWarning, match="seems to hold splits.*one subfolder per class"):
        ImageFolder(tmp_path)


def test_images_beside_their_masks_are_classes_only_when_asked(tmp_path):
    pets(tmp_path, "train", "test", classes=("images", "masks"))
    with pytest.raises(ValueError, match=r"is segmentation data.*augreg preview.*--format folders"):
        load_data(tmp_path)
    with pytest.warns(UserWarning, match="images and masks .* are taken as classes"):
        load_data(tmp_path, format="folders")


def test_splits_inside_the_classes_get_a_warning(tmp_path):
    pets(tmp_path, "cat", "dog", classes=("train", "test"))
    with pytest.warns(UserWarning, match="splits .* are merged"):
        assert ImageFolder(tmp_path).classes == ["cat", "dog"]


@pytest.mark.parametrize(
    "names",
    [
        ["bullet_train/1.png", "test_tube/1.png"],
        ["freight train/old/1.png", "freight train/new/1.png", "test tube/full/1.png", "cat/1.png"],
        ["train/steam/1.png", "train/diesel/1.png", "bus/school/1.png", "bus/city/1.png"],
    ],
)
def test_classes_with_the_names_of_splits(tmp_path, names):
    make(tmp_path, *names)
    classes = sorted({name.split("/")[0] for name in names})
    assert ImageFolder(tmp_path).classes == load_data(tmp_path).classes == classes


def test_other_folders_beside_the_splits_are_named(tmp_path):
    pets(tmp_path, "training_set", "test_set")
    pets(tmp_path, "test_blurred", "test_rotated")
    make(tmp_path, "single_prediction/1.png")
    with pytest.warns(UserWarning, match="leaving out single_prediction, test_blurred and test_rotated"):
        assert roots(tmp_path) == {"train": "training_set", "test": "test_set"}


def test_unlabeled_images_beside_the_training_split_are_no_class(tmp_path):
    pets(tmp_path, "train")
    make(tmp_path, "unlabeled/1.png")
    with pytest.warns(UserWarning, match="leaving out unlabeled"):
        assert load_data(tmp_path).classes == ["cat", "dog"]


@pytest.mark.parametrize("inner", ["", "/{}"])
def test_a_split_that_lacks_a_class_keeps_the_training_indexes(tmp_path, inner):
    train, test = (name + inner.format(name) for name in ("seg_train", "seg_test"))
    pets(tmp_path, train, classes="abc")
    pets(tmp_path, test, classes="bc")
    assert ImageFolder(tmp_path / test).labels.tolist() == [1, 2]


def test_a_split_with_other_classes_gets_a_warning(tmp_path):
    pets(tmp_path, "train", classes="abc")
    pets(tmp_path, "val", classes="bcd")
    with pytest.warns(UserWarning, match=r"lacks \('d'\).*numbered differently"):
        assert listed(ImageFolder(tmp_path / "val")) == {f"{name}/1.png": name for name in "bcd"}


def test_a_split_whose_images_are_all_in_one_subfolder(tmp_path):
    make(tmp_path, "val/images/1.png", "val/images/2.png")
    with pytest.warns(UserWarning, match="only the subfolder 'images', so every image gets the same label"):
        ImageFolder(tmp_path / "val")
    pets(tmp_path, "train")
    with pytest.warns(UserWarning, match="only the subfolder 'images'"):
        ImageFolder(tmp_path / "val")
    with pytest.warns(UserWarning, match=r"only in images/\), so it is left out"):
        assert roots(tmp_path) == {"train": "train"}


def test_a_test_split_that_copies_the_training_split(tmp_path):
    pets(tmp_path, "train")
    shutil.copytree(tmp_path / "train", tmp_path / "test")
    make(tmp_path, "test/cat/new.png")
    with Image.open(tmp_path / "test/dog/1.png") as image:
        image.convert("RGB").save(tmp_path / "test/dog/renamed.bmp")
    (tmp_path / "test/dog/1.png").unlink()
    with pytest.warns(
        UserWarning, match=r"2 of the 3 test images are also in the training set .*test/cat/1\.png"
    ):
        load_data(tmp_path)


def test_jpegs_that_are_equal_only_when_shrunk_are_not_copies(tmp_path):
    for split, column in (("train", 0), ("test", 7)):
        for name, gray in (("a", 50), ("b", 200)):
            image = Image.new("L", (32, 32), gray)
            image.paste(128, (column, 0, column + 1, 8))
            (tmp_path / split / name).mkdir(parents=True)
            image.save(tmp_path / split / name / "1.jpg")
    assert list(roots(tmp_path)) == ["train", "test"]


def test_the_description_says_what_the_data_was_taken_to_be(tmp_path):
    pets(tmp_path, "training_set", "eval")
    make(tmp_path, "training_set/dog/2.png")
    assert load_data(tmp_path).describe().splitlines() == [
        "2 classes: cat and dog",
        f"train: 3 images (1 to 2 per class), from {tmp_path / 'training_set'}",
        f"test: 2 images (1 per class), from {tmp_path / 'eval'}",
    ]


OUTPUTS = {
    "train": ["metrics.json", "checkpoint.pt", "config.yaml", "curves.png"],
    "train, killed": ["config.yaml", "curves.png"],
    "study": ["results.json", "report.html", "best.yaml", "study-runs/study.json"],
    "study, killed": ["study-runs/study.json"],
    "audit": ["audit.json", "guard.yaml", "report.html"],
    "running": [".lock"],
}


@pytest.mark.slow
@pytest.mark.parametrize("out", ["a-run", "all-runs/first", "cat/run", "cat", "."])
@pytest.mark.parametrize("command", OUTPUTS)
def test_results_inside_the_data_are_never_data(tmp_path, command, out):
    pets(tmp_path, "train", "test")
    for name in OUTPUTS[command]:
        for path in (tmp_path / "train" / out / name, tmp_path / "run" / name):
            path.parent.mkdir(parents=True, exist_ok=True)
            make(path.parent, path.name) if name.endswith(".png") else path.touch()
    for dataset in (
        ImageFolder(tmp_path / "train"),
        ImageFolder(tmp_path / "test"),
        load_data(tmp_path).train,
    ):
        assert (dataset.classes, listed(dataset)) == (
            ["cat", "dog"],
            {"cat/1.png": "cat", "dog/1.png": "dog"},
        )


def test_previews_inside_the_data_are_never_data(tmp_path):
    pets(tmp_path, ".")
    for variants, out in enumerate(["a/look.png", "a/again.webp", "b/look.jpg", "cat/look.png"], 1):
        preview(tmp_path, tmp_path / out, rows=1, variants=variants)
    assert ImageFolder(tmp_path).classes == load_data(tmp_path).classes == ["cat", "dog"]
    assert len(ImageFolder(tmp_path)) == 2


def test_data_with_the_names_of_results_stays(tmp_path):
    make(tmp_path, "plots/curves.png", "tiles/grid.png", "notes/1.png")
    (tmp_path / "notes/config.yaml").touch()
    scan = Image.new("L", (680, 200), 255)
    scan.paste(201, (208, 20, 209, 200))
    (tmp_path / "scans").mkdir()
    scan.save(tmp_path / "scans/preview.png")
    assert len(ImageFolder(tmp_path)) == 4
