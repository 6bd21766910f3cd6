import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.sources import Data
from augreg.lab.training.splits import make_splits


def numbered(counts, start=0):
    """Sorted by class, with each image's number as its one pixel."""
    labels = np.repeat(np.arange(len(counts)), counts)
    images = np.arange(start, start + len(labels), dtype=np.uint16).reshape(-1, 1, 1)
    return ArrayDataset(images, labels, [f"c{index}" for index in range(len(counts))])


def split(counts, train_size=None, val=None, test=None):
    train = numbered(counts)
    return make_splits(Data(train, val, test, list(train.classes)), train_size)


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
