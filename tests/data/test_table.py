import unicodedata

import numpy as np
import pytest
import torch

import augreg as ar
from augreg.data.datasets.sources import load_data
from tests.support.folders import listed, make

CLEAN = "image,label\nx/1.png,dog\nx/2.png,cat\ncafé.png,dog\n"
LISTED = {"x/1.png": "dog", "x/2.png": "cat", "café.png": "dog"}


@pytest.fixture
def write(tmp_path):
    make(tmp_path, *LISTED)

    def save(text, name="labels.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


FORMS = {
    "clean": CLEAN,
    "Excel's UTF-8": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "quotes and spaces": '"image", "label"\n"x/1.png", "dog"\n x/2.png , cat \ncafé.png,dog',
    "title": "Pets, spring batch\n\n" + CLEAN,
    "empty rows and columns": CLEAN.replace("\n", ",,\n,,,\n\n"),
    "capitals": CLEAN.replace("image,label", "Image , LABEL"),
    "pandas": ',label,note,image\n0,dog,"a,\nb",x/1.png\n1,cat,,x/2.png\n2,dog,,café.png\n',
    "Windows paths": CLEAN.replace("/", "\\"),
    "decomposed names": unicodedata.normalize("NFD", CLEAN),
    "no suffixes": CLEAN.replace(".png", ""),
    "joined tables": CLEAN.replace("café", "image,label\ncafé"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_reads_alike(write, form):
    table = ar.ImageTable(write(FORMS[form]))
    assert (table.classes, listed(table), table.labels.tolist()) == (["cat", "dog"], LISTED, [1, 0, 1])


def test_samples_and_batches(write, tmp_path):
    path = write("file,kind\n2.png,cat\n1.png,dog\n")
    table = ar.ImageTable(path, tmp_path / "x", "file", "kind", mode="L", cache=tmp_path / "cache")
    expected = np.stack([ar.read_image(tmp_path / "x" / name, "L") for name in ("2.png", "1.png")])
    np.testing.assert_array_equal(table[1][0], expected[1], strict=True)
    assert (table[1][1], type(table[1][1])) == (1, int)
    images, labels = next(iter(ar.DataLoader(table, ar.Pipeline([]), train=False, batch_size=2)))
    torch.testing.assert_close(images, torch.from_numpy(expected).permute(0, 3, 1, 2) / 255)
    assert labels.tolist() == [0, 1]


def test_numbers_sort_as_numbers_however_they_are_written(write):
    table = ar.ImageTable(write("image;label\nx/1.png;1.0E+01\nx/2.png;2.0\ncafé.png;2,00\n"))
    assert (table.classes, table.labels.tolist()) == (["2", "10"], [1, 0, 0])


def test_a_test_table_keeps_the_training_indexes(write):
    only_dogs = "image,label\nx/1.png,dog\n"
    assert ar.ImageTable(write(only_dogs), classes=["dog", "ant"]).classes == ["dog", "ant"]
    write(CLEAN, "train_labels.csv")
    assert ar.ImageTable(write(only_dogs, "test_labels.csv")).labels.tolist() == [1]
    with pytest.warns(UserWarning, match=r"lacks \('eel'\).*classes="):
        ar.ImageTable(write(only_dogs.replace("dog", "eel"), "val.csv"))
    with pytest.raises(ValueError, match="line 3: the label 'cat' is not among the classes"):
        ar.ImageTable(write(CLEAN), classes=["dog"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("image,label\n", "lists no images"),
        (
            CLEAN.replace("label", "labels"),
            "no column 'label': its header is 'image', 'labels'.*Did you mean",
        ),
        ("Pets\nfile;class\n1.png;dog", "no column 'image': its header is 'file', 'class'"),
        (CLEAN.replace("label", "label,Label"), "two columns are named 'label'"),
        (CLEAN.replace("cat", ""), "line 3: x/2.png has no label"),
        (CLEAN.replace("cat", "#N/A"), "line 3: x/2.png has no label"),
        (CLEAN.replace("cat", "NaN"), "line 3: x/2.png has no label"),
        (CLEAN.replace("x/2.png", ""), "line 3: the column 'image' is empty"),
        (CLEAN.replace("cat", "cat,tabby"), "line 3: there are 3 cells"),
        (CLEAN.replace("cat", '"cat'), "line 3: .*quotes"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("2.png", "3.png"), r"line 3: there is no file .*3\.png \(1 of 3"),
        (CLEAN.replace("x/", ""), r"line 2: .*Did you mean root='.*x'"),
    ],
)
def test_a_mistake_is_named(write, text, message):
    with pytest.raises((ValueError, FileNotFoundError), match=rf"labels\.csv.*{message}"):
        ar.ImageTable(write(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("cat", "Dog"), "'Dog' and 'dog'"),
        (CLEAN.replace("cat", "dog."), "'dog' and 'dog.'"),
        (CLEAN.replace("cat", "NA"), "the label 'NA'"),
        ("image;label\nx/1.png;1\nx/2.png;2\ncafé.png;1,200", "the label '1,200'"),
        (CLEAN + "x/1.png,cat", "line 2 and as 'cat' on line 5"),
    ],
)
def test_doubtful_labels_get_a_warning(write, text, message):
    with pytest.warns(UserWarning, match=message):
        ar.ImageTable(write(text))


def test_the_commands_take_a_table_with_its_splits(write, tmp_path):
    make(tmp_path, "x/3.png")
    rows = "1.png,dog,train\n2.png,cat,Train\n3.png,cat,valid\n3.png,cat,test\ngone.png,dog,test\n"
    path = write("image,label,split\n" + rows)
    with pytest.raises(OSError, match=r"(?s)gone\.png.*--skip-broken"):
        load_data(path)
    with pytest.warns(UserWarning) as caught:
        data = load_data(path, skip_broken=True)
    skipped, missing, shared = (str(warning.message) for warning in caught)
    assert "gone.png" in skipped and "test set ('dog')" in missing and "also in the validation set" in shared
    assert [split.labels.tolist() for split in data.splits().values()] == [[1, 0], [0], [0]]
    assert f"from the valid rows of {path}, with the files in {tmp_path / 'x'}" in data.describe()
    with pytest.raises(ValueError, match="line 4: the split is 'spare'"):
        load_data(write("image,label,split\n" + rows.replace("valid", "spare")))
    assert listed(load_data(write(CLEAN)).train) == LISTED


def test_a_column_for_each_class(write):
    one_hot = "filename, late, early\nx/1.png, 0, 1\nx/2.png, 1, 0\n"
    table = ar.ImageTable(write(one_hot), image="filename")
    assert (table.classes, table.labels.tolist()) == (["late", "early"], [1, 0])
    table = ar.ImageTable(path := write(one_hot + "café.png, 1, 1\n"))
    ((_, labels),) = ar.DataLoader(table, ar.Pipeline([], classes=table.classes), train=False, batch_size=3)
    assert (labels.tolist(), labels.dtype) == ([[0, 1], [1, 0], [1, 1]], torch.float32)
    with pytest.raises(ValueError, match="exactly one class"):
        load_data(path)


def test_several_labels_in_a_cell(write):
    path = write("image,labels\nx/1.png,scab\nx/2.png,rust\ncafé.png,scab rust\n")
    with pytest.warns(UserWarning, match="'scab rust'.*separator=' '"):
        assert len(ar.open_dataset(path).classes) == 3
    table = ar.open_dataset(path, separator=" ")
    assert (table.classes, table[0][1].tolist(), table[2][1].tolist()) == (["rust", "scab"], [0, 1], [1, 1])
