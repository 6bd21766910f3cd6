import unicodedata

import numpy as np
import pytest
from PIL import Image

import augreg as ar
from augreg.core import limits
from augreg.data.datasets.folder import ImageFolder
from augreg.data.datasets.sources import load_data
from tests.support.folders import listed, make


def test_classes_sort_as_text(tmp_path):
    for number in range(12):
        make(tmp_path, f"{number}/a.png", color=number)
    dataset = ImageFolder(tmp_path, mode="L")
    assert dataset.classes.index("6") == 8
    pixels, label = dataset[8]
    assert (pixels.shape, pixels[0, 0, 0], label, type(label)) == ((3, 4, 1), 6, 8, int)
    assert dataset.labels.dtype == np.int64


def test_formats_scripts_and_nesting(tmp_path):
    names = ["猫/a b.JPG", "猫/deep/er/c.tiff", "big dog/é.webp", "big dog/x.bmp", "big dog/dir.png/y.gif"]
    make(tmp_path, *names)
    dataset = ImageFolder(str(tmp_path))
    assert listed(dataset) == {name: name.split("/")[0] for name in names}
    assert {pixels.shape for pixels, _ in dataset} == {(3, 4, 3)}


def test_class_names_are_as_a_person_would_type_them(tmp_path):
    make(tmp_path, unicodedata.normalize("NFD", "café") + "/a.png")
    assert ImageFolder(tmp_path).classes == ["café"]


def test_clutter_is_neither_a_class_nor_an_image(tmp_path):
    make(tmp_path, "a/1.png", "b/1.png", ".ipynb_checkpoints/1.png", "a/.ipynb_checkpoints/1.png")
    make(tmp_path, "__MACOSX/a/1.png", "b/__MACOSX/1.png", "loose.png")
    for name in (".DS_Store", "Thumbs.db", "a/Thumbs.db", "a/._a.jpg", "a/notes.txt"):
        (tmp_path / name).write_text("no image")
    dataset = ImageFolder(tmp_path)
    assert (dataset.classes, listed(dataset)) == (["a", "b"], {"a/1.png": "a", "b/1.png": "b"})


def test_links_are_followed_and_loops_end(tmp_path):
    root = tmp_path / "data"
    make(tmp_path, "data/a/1.png", "data/b/1.png", "elsewhere/2.png", "more/3.png")
    links = {"c": "../elsewhere", "a/4.png": "../../more/3.png", "a/more": "../../more", "again": "."}
    loops = {"a/here": ".", "a/up": "..", "a/top": "../..", "a/self": "self", "a/other": "../b"}
    for name, target in (links | loops).items():
        (root / name).symlink_to(target)
    assert list(listed(ImageFolder(root))) == ["a/1.png", "a/4.png", "a/more/3.png", "b/1.png", "c/2.png"]


def test_a_class_missing_from_test_keeps_the_indexes(tmp_path):
    make(tmp_path, "train/a/1.png", "train/b/1.png", "train/c/1.png", "test/c/1.png", "Valid/b/1.png")
    with pytest.warns(UserWarning, match=r"2 of the 3 classes are missing from the test set \('a' and 'b'\)"):
        data = load_data(tmp_path)
    assert data.classes == data.test.classes == ["a", "b", "c"]
    assert (data.val[0][1], data.test[0][1]) == (1, 2)
    assert ImageFolder(tmp_path / "test")[0][1] == 2


def test_a_class_missing_from_train_is_an_error(tmp_path):
    make(tmp_path, "train/cat/1.png", "train/dog/1.png", "test/Cat/1.png")
    with pytest.raises(ValueError, match=r"'Cat'.*Did you mean 'cat'"):
        load_data(tmp_path)


def test_train_can_be_a_class(tmp_path):
    make(tmp_path, "bus/1.png", "train/steam/1.png")
    assert load_data(tmp_path).classes == ["bus", "train"]


def test_unlabeled_test_images_and_folders_of_notes_are_left_out(tmp_path):
    make(tmp_path, "train/a/1.png", "train/z/1.png", "test/1.png")
    (tmp_path / "train/notes").mkdir()
    with pytest.warns(UserWarning, match="test has no images in class folders"):
        data = load_data(tmp_path)
    assert (data.classes, data.train.labels.tolist(), data.test) == (["a", "z"], [0, 1], None)


@pytest.mark.parametrize(
    ("names", "message"),
    [([], "no images"), (["1.png"], "not in subfolders"), (["train/a/1.png", "val/a/1.png"], "holds splits")],
)
def test_wrong_layouts_name_the_cause(tmp_path, names, message):
    make(tmp_path, *names)
    with pytest.raises(ValueError, match=message):
        ImageFolder(tmp_path)


def test_a_missing_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        ImageFolder(tmp_path / "nowhere")


def test_too_many_classes(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CLASSES", 2)
    make(tmp_path, "a/1.png", "b/1.png", "c/1.png")
    with pytest.raises(ValueError, match="3 class folders, over the limit of 2"):
        ImageFolder(tmp_path)


def test_a_folder_is_gray_only_if_no_image_has_color(tmp_path):
    make(tmp_path, "a/1.png", "b/1.gif")
    make(tmp_path, "b/2.png", mode="RGB", color=(7, 7, 7))
    assert {pixels.shape[2] for pixels, _ in load_data(tmp_path).train} == {1}
    make(tmp_path, "b/3.png", mode="RGB", color=(7, 7, 90))
    assert {pixels.shape[2] for pixels, _ in load_data(tmp_path).train} == {3}


def test_all_broken_files_are_listed_or_skipped(tmp_path):
    make(tmp_path, "train/a/1.png", "train/b/1.png", "test/b/1.png", "test/a/cut.jpg")
    (tmp_path / "test/a/cut.jpg").write_bytes((tmp_path / "test/a/cut.jpg").read_bytes()[:-8])
    (tmp_path / "train/a/empty.png").touch()
    (tmp_path / "train/a/gone.png").symlink_to("nowhere.png")
    (tmp_path / "train/b/phone.heic").write_text("not decoded")
    everything = r"(?s)empty\.png.*gone\.png.*phone\.heic: HEIC.*cut\.jpg"
    with pytest.raises(OSError, match=everything + ".*4 image files.*--skip-broken"):
        load_data(tmp_path)
    with pytest.warns(UserWarning, match=everything + "|missing from the test set") as caught:
        data = load_data(tmp_path, skip_broken=True)
    assert len(caught) == 2
    assert (listed(data.train), listed(data.test)) == ({"a/1.png": "a", "b/1.png": "b"}, {"b/1.png": "b"})


@pytest.mark.parametrize("value", [200.0, -1.0, float("nan")])
def test_a_float_image_outside_0_to_1_is_named(tmp_path, value):
    make(tmp_path, "a/good.tif", mode="F", color=0.5)
    make(tmp_path, "a/odd.tif", mode="F", color=value)
    with pytest.raises(OSError, match=r"(?s)odd\.tif.*black and white.*1 image file"):
        load_data(tmp_path)


def test_a_broken_file_is_named_through_a_worker(tmp_path):
    make(tmp_path, "a/1.png")
    (tmp_path / "a/bad.png").write_text("no image")
    loader = ar.DataLoader(ImageFolder(tmp_path), ar.Pipeline([]), train=True, num_workers=1)
    with pytest.raises(OSError, match=r"bad\.png"):
        list(loader)


@pytest.mark.slow
def test_max_side_shrinks_only_larger_images(tmp_path):
    make(tmp_path, "a/small.png")
    Image.linear_gradient("L").resize((60, 45)).save(tmp_path / "a/large.png")
    dataset = ImageFolder(tmp_path, "L", max_side=16)
    with Image.open(tmp_path / "a/large.png") as large:
        np.testing.assert_array_equal(
            dataset[0][0][..., 0], large.resize((16, 12), Image.Resampling.BILINEAR)
        )
    np.testing.assert_array_equal(dataset[1][0], ar.read_image(tmp_path / "a/small.png", "L"))
    assert load_data(tmp_path, max_side=16).train[0][0].shape == (12, 16, 1)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"max_side": 40}, {"mode": None}, {"mode": None, "max_side": 40}])
def test_reduce_gives_the_loader_the_same_images(tmp_path, options):
    (tmp_path / "a").mkdir()
    Image.radial_gradient("L").resize((400, 300)).save(tmp_path / "a/1.jpg", quality=95)
    pipeline = ar.Pipeline([ar.CenterCrop(24) if "max_side" in options else ar.Resize((24, 24))])
    whole, reduced = (
        next(iter(ar.DataLoader(ImageFolder(tmp_path, reduce=reduce, **options), pipeline, train=False)))[0]
        for reduce in (False, True)
    )
    assert whole.shape == reduced.shape == (1, 1 if "mode" in options else 3, 24, 24)
    assert 0 < (whole - reduced).abs().max() < 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decode": "gpu"}, "'cpu', 'device'"),
        ({"decode": "device", "cache": "unused"}, "cache= or decode='device'"),
        ({"reduce": True, "cache": "unused"}, "cache= or reduce=True"),
        ({"max_side": 0}, "max_side"),
        ({"mode": "rgb"}, "or None.*Did you mean 'RGB'"),
    ],
)
def test_wrong_options(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        ImageFolder(tmp_path, **options)


def test_indexing_decodes_on_the_cpu_whatever_decode_says(tmp_path):
    make(tmp_path, "a/1.jpg")
    dataset = ImageFolder(tmp_path, decode="device")
    assert (dataset.decode, ImageFolder(tmp_path).decode) == ("device", "cpu")
    np.testing.assert_array_equal(dataset[0][0], ar.read_image(tmp_path / "a/1.jpg"), strict=True)
