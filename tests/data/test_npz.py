import zipfile

import numpy as np
import pytest

from augreg.data.datasets.npz import read_npz
from augreg.data.datasets.sources import load_data

X = np.random.default_rng(0).integers(0, 256, (24, 6, 7, 3), np.uint8)
Y = np.arange(24) % 12
NAMES = np.array(list("lkjihgfedcba"))


@pytest.fixture
def read(tmp_path):
    def save_and_read(**arrays):
        arrays = {"x_train": X, "y_train": Y} | arrays
        np.savez(tmp_path / "a.npz", **{key: value for key, value in arrays.items() if value is not None})
        return read_npz(tmp_path / "a.npz")

    return save_and_read


IMAGES = {
    "channels first": X.transpose(0, 3, 1, 2),
    "fortran": np.asfortranarray(X),
    "int64": X.astype(np.int64),
    "big-endian": X.astype(">u2"),
    "float64 in 0..1": X / 255,
    "float16 in 0..1": (X / 255).astype(np.float16),
    "float32 in 0..255": X.astype(np.float32),
}
LABELS = {
    "uint8": Y.astype(np.uint8),
    "floats": Y.astype(float),
    "column": Y[:, None],
    "row": Y[None],
    "one-hot": np.eye(12)[Y],
    "one-hot bools": np.eye(12, dtype=bool)[Y],
    "strings": Y.astype(str),
    "bytes in a column": Y.astype("S")[:, None],
}


@pytest.mark.slow
@pytest.mark.parametrize("form", IMAGES)
def test_every_form_of_images_gives_the_same_bytes(read, form):
    splits, _ = read(x_train=IMAGES[form], x_test=X, y_test=Y)
    for images, _ in splits.values():
        np.testing.assert_array_equal(images, X, strict=True)


@pytest.mark.parametrize("form", LABELS)
def test_every_form_of_labels_gives_the_same_indexes(read, form):
    splits, classes = read(y_train=LABELS[form], x_test=X[:2], y_test=[11, 2])
    np.testing.assert_array_equal(splits["train"][1], Y, strict=True)
    assert (splits["test"][1].tolist(), classes) == ([11, 2], [str(n) for n in range(12)])


@pytest.mark.parametrize("labels", [Y, NAMES[Y], np.eye(12)[Y]])
def test_classes_fix_the_order(read, labels):
    splits, classes = read(y_train=labels, classes=NAMES)
    assert (splits["train"][1].tolist(), classes) == (Y.tolist(), NAMES.tolist())


def test_numbers_with_gaps_are_names(read):
    splits, classes = read(y_train=np.array([-1, 10**12, 9] * 8))
    assert (splits["train"][1][:3].tolist(), classes) == ([0, 2, 1], ["-1", "9", "1000000000000"])


@pytest.mark.parametrize("gray", [X[..., 0], X[..., :1], X[:, None, ..., 0]])
def test_gray_forms(read, gray):
    np.testing.assert_array_equal(read(x_train=gray)[0]["train"][0], X[..., :1], strict=True)


@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
def test_two_tone_images(read, dtype):
    np.testing.assert_array_equal(read(x_train=(X > 99).astype(dtype))[0]["train"][0], (X > 99) * 255)


def test_values_finer_than_bytes_are_kept(read):
    fine = np.random.default_rng(0).random(X.shape, np.float32)
    for saved in (fine, fine * 255):
        np.testing.assert_allclose(read(x_train=saved)[0]["train"][0], fine, atol=1e-6)
    deep = X.astype(np.uint16) * 200
    np.testing.assert_array_equal(read(x_train=deep)[0]["train"][0], deep, strict=True)


def test_a_dark_split_has_the_scale_of_the_others(read):
    assert read(x_test=X % 2, y_test=Y)[0]["test"][0].max() == 1


def test_capital_keys_and_a_validation_split(read):
    splits, _ = read(x_train=None, X_train=X, X_val=X[:3], y_val=Y[:3], notes=np.array([{}]))
    assert {name: len(images) for name, (images, _) in splits.items()} == {"train": 24, "val": 3}


@pytest.mark.parametrize(
    ("x", "y", "val"),
    [("{}_images", "{}_labels", "val"), ("{}X", "{}Y", "valid"), ("data_{}", "targets_{}", "validation")],
    ids=["MedMNIST", "camel case", "split last"],
)
def test_other_names_for_the_arrays(read, x, y, val):
    arrays = {"x_train": None, "y_train": None}
    for split, rows in (("train", slice(0, 12)), (val, slice(12, 15)), ("test", slice(15, 24))):
        arrays |= {x.format(split): X[rows], y.format(split): Y[rows, None].astype(np.uint8)}
    splits, _ = read(**arrays)
    assert list(splits) == ["train", "val", "test"]
    for at, whole in enumerate((X, Y)):
        np.testing.assert_array_equal(np.concatenate([split[at] for split in splits.values()]), whole)
    with pytest.raises(ValueError, match=f"{x.format('test')} has 9 images, but {y.format('test')} has 2"):
        read(**arrays | {y.format("test"): Y[:2]})


def test_images_and_labels_alone_are_the_training_split(read):
    splits, _ = read(x_train=None, y_train=None, images=X, labels=Y)
    np.testing.assert_array_equal(splits["train"][0], X)


def test_the_standard_names_win_and_unlabeled_extras_are_left_out(read):
    with pytest.warns(UserWarning, match="no y_test to go with test_images"):
        splits, _ = read(train_images=X[:2], images=X[:3], test_images=X)
    assert {name: len(images) for name, (images, _) in splits.items()} == {"train": 24}


def test_a_test_split_that_repeats_images_and_lacks_classes(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=X[:20], y_train=Y[:20], x_test=X[17:] / 255, y_test=Y[17:])
    with pytest.warns(UserWarning) as caught:
        load_data(tmp_path / "a.npz")
    missing, shared = (str(warning.message) for warning in caught)
    assert missing.startswith(
        "5 of the 12 classes are missing from the test set ('0', '1', '2', '3' and '4')"
    )
    assert (
        "3 of the 7 test images are also in the training set (test image 0 is the same as training image 17)"
        in shared
    )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x_train": None, "images": X}, r"no x_train among its arrays \(y_train, images\)"),
        ({"x_test": X}, "no y_test"),
        ({"x_train": None, "train_x": X, "train_images": X}, "train_x and train_images could both be"),
        ({"x_train": X[:0], "y_train": Y[:0]}, "no images"),
        ({"x_train": X.reshape(24, -1)}, "Reshape"),
        ({"x_train": X[:, :3]}, "which axis holds the channels"),
        ({"x_train": X / 64 - 2}, "before normalizing"),
        ({"x_train": X / 30}, "black and white are unknown"),
        ({"x_train": X * np.nan}, "NaN"),
        ({"x_train": X.astype(str)}, "not pixels"),
        ({"x_test": X[..., 0], "y_test": Y}, "x_test has 1 channels"),
        ({"y_train": Y[:5]}, "24 images, but y_train has 5 labels"),
        ({"y_train": 3}, "single value"),
        ({"y_train": Y / 2}, "0.5, which is no class"),
        ({"y_train": np.ones((24, 3))}, "not one-hot"),
        ({"y_train": np.ones((24, 3, 3))}, "one label per image"),
        ({"y_train": NAMES[Y].astype(object)}, r"pickled.*y_train\.astype\(str\)"),
        ({"y_train": Y + 1, "classes": NAMES}, "Subtract 1"),
        ({"y_train": Y - 1, "classes": NAMES}, "from -1 to 10"),
        ({"y_train": NAMES[Y], "classes": NAMES[1:]}, "'l', which is not in classes"),
        ({"y_train": np.eye(12)[Y], "classes": NAMES[1:]}, "12 columns"),
        ({"classes": ["a"] * 12}, "'a' more than once"),
    ],
)
def test_what_is_ambiguous_or_wrong_names_the_cause(read, arrays, message):
    with pytest.raises(ValueError, match=r"a\.npz: .*" + message):
        read(**arrays)


def test_a_truncated_file(tmp_path, read):
    read()
    (tmp_path / "cut.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:2000])
    with pytest.raises(OSError, match=r"cut\.npz is damaged"):
        read_npz(tmp_path / "cut.npz")


@pytest.mark.parametrize("shape", [(10**9, 32, 32, 3), (1, 50_000, 50_000)])
def test_a_bomb_is_refused_from_its_header(tmp_path, shape):
    np.savez(tmp_path / "bomb.npz", y_train=Y)
    with zipfile.ZipFile(tmp_path / "bomb.npz", "a") as archive, archive.open("x_train.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
    with pytest.raises(ValueError, match="over the limit"):
        read_npz(tmp_path / "bomb.npz")


def test_the_bundled_digits_are_balanced_and_disjoint():
    data = load_data(None)
    splits = (data.train, data.val, data.test)
    assert data.classes == list("0123456789")
    assert [np.bincount(split.labels).tolist() for split in splits] == [[100] * 10, [100] * 10, [500] * 10]
    assert len({image.tobytes() for split in splits for image in split.images}) == 7000
