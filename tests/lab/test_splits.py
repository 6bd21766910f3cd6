import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from augreg.data.datasets.arrays import ArrayDataset
from augreg.lab.studies.folds import make_folds
from augreg.lab.training.splits import make_splits


def numbered(counts, start=0):
    """Sorted by class, with each image's number as its one pixel."""
    labels = np.repeat(np.arange(len(counts)), counts)
    images = np.arange(start, start + len(labels), dtype=np.uint16).reshape(-1, 1, 1)
    return ArrayDataset(images, labels, [f"c{index}" for index in range(len(counts))])


def split(counts, train_size=None, val=None, test=None):
    train = numbered(counts)
    given = {name: one for name, one in {"train": train, "val": val, "test": test}.items() if one is not None}
    return make_splits(given, train.classes, train_size)


def numbers(dataset):
    return dataset.images.ravel().tolist()


@given(st.lists(st.integers(1, 40), min_size=2, max_size=8).filter(lambda counts: max(counts) > 1))
def test_every_image_is_in_one_split_with_its_label_and_every_class_is_trained_on(counts):
    splits, source = split(counts), numbered(counts)
    parts = splits.present().values()
    assert sorted(number for part in parts for number in numbers(part)) == numbers(source)
    assert all((source.labels[numbers(part)] == part.labels).all() for part in parts)
    assert set(splits.train.labels) == set(range(len(counts)))
    assert len(splits.test)


def test_splits_keep_the_proportions_of_unbalanced_classes():
    splits = split([800, 150, 50])
    assert np.bincount(splits.test.labels).tolist() == [160, 30, 10]
    assert np.bincount(splits.val.labels).tolist() == [96, 18, 6]


def test_a_handful_of_images_gives_each_split_every_class():
    assert all(set(part.labels) == {0, 1, 2, 3} for part in split([4] * 4).present().values())


def test_train_size_counts_the_images_trained_on_and_the_rest_validates():
    test = numbered([5, 5], start=1000)
    splits = split([60, 40], train_size=10, test=test)
    assert np.bincount(splits.train.labels).tolist() == [6, 4]
    assert sorted(numbers(splits.train) + numbers(splits.val)) == list(range(100))
    assert splits.test is test
    assert split([60, 40], train_size=100, test=test).val is None


def test_a_lone_validation_split_serves_as_the_test_set_only():
    val = numbered([5, 5], start=1000)
    splits = split([20, 20], val=val)
    assert splits.test is val
    assert max(numbers(splits.val)) < 1000


@pytest.mark.parametrize(
    ("counts", "train_size", "message"),
    [
        ([9], None, "two classes"),
        ([1, 1], None, "one image"),
        ([50, 50], 81, "to 80"),
        ([5, 5, 5], 2, "from 3"),
    ],
)
def test_impossible_splits_are_named(counts, train_size, message):
    with pytest.raises(ValueError, match=message):
        split(counts, train_size)


def test_classes_that_a_carved_test_set_lacks_are_named():
    splits = split([600, 1, 2])
    assert (
        "2 of the 3 classes are missing from the test set ('c1' and 'c2')"
        in make_folds(splits, 1).warnings()[0]
    )
    assert "missing from the test set of some folds ('c1' and 'c2')" in make_folds(splits, None).warnings()[0]
    assert not make_folds(split([60, 60]), 1).warnings() and not make_folds(split([60, 60]), None).warnings()


@pytest.mark.parametrize("has_test_split", [False, True])
def test_each_image_validates_one_fold_and_a_given_test_split_is_never_trained_on(has_test_split):
    test = numbered([5, 5], start=1000) if has_test_split else None
    folds = make_folds(split([103, 50], val=numbered([10, 10], start=153), test=test), None)
    each = [folds.splits(fold) for fold in range(5)]
    everything = [*range(173), *range(1000, 1010 if has_test_split else 0)]
    for splits in each:
        assert sorted(number for part in splits.present().values() for number in numbers(part)) == everything
        assert np.bincount(splits.val.labels)[1] == 12
    assert sorted(number for splits in each for number in numbers(splits.val)) == everything[:173]
    tested = np.array([[number for splits in each for number in numbers(splits.test)]])
    assert sorted(folds.per_image("test", tested)[0]) == (everything[173:] or everything)
    assert folds.tests_on_validation_images != has_test_split


def test_only_a_few_hundred_images_are_cross_validated_unless_asked():
    assert [len(make_folds(split([count, count]), None)) for count in (40, 50, 499, 500)] == [1, 5, 5, 1]
    assert len(make_folds(split([10, 10]), 4)) == 4
    with pytest.raises(ValueError, match="20 images can't make 2 folds"):
        make_folds(split([10, 10]), 2)
