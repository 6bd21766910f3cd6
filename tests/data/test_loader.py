import inspect
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data as stock

import augreg as ar
from tests.support.strategies import pixels

IMAGES, LABELS = pixels((14, 10, 10, 3)), np.arange(14)
DATA = ar.ArrayDataset(IMAGES, LABELS)
EQUAL = ar.ArrayDataset(IMAGES[[0] * 8], [0] * 8)


def noisy(seed=0):
    return ar.Pipeline([ar.Rotate(30), ar.GaussianNoise(0.1)], seed=seed)


def epochs(loader, count=2):
    """Each sample's label and bytes, in the order that they came."""
    return [
        [
            (int(y), x.numpy().tobytes())
            for images, labels in loader
            for x, y in zip(images, labels, strict=True)
        ]
        for _ in range(count)
    ]


def expected(epoch):
    images, _ = noisy()(IMAGES, LABELS, ids=LABELS, epoch=epoch)
    return [(n, image.numpy().tobytes()) for n, image in enumerate(images)]


class Transformed(stock.Dataset):
    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return self.transform(IMAGES[0]), 0


class Repeating(stock.IterableDataset):
    def __iter__(self):
        return iter([(IMAGES[0], 0)] * 4)


@pytest.mark.slow
@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("way", ["loader", "collate", "transform", "iterable"])
def test_equal_images_differ_across_workers_and_epochs_and_a_rerun_repeats(way, persistent):
    def run():
        torch.manual_seed(0)
        options = {"batch_size": 2, "num_workers": 2, "persistent_workers": persistent}
        if way in ("loader", "iterable"):
            return epochs(
                ar.DataLoader(EQUAL if way == "loader" else Repeating(), noisy(), train=True, **options)
            )
        if way == "collate":
            return epochs(stock.DataLoader(EQUAL, collate_fn=noisy().collate, **options))
        return epochs(stock.DataLoader(Transformed(noisy()), **options))

    first, second = results = run()
    assert len({*first, *second}) == 16 and results == run()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 4},
        {"batch_size": 7, "num_workers": 1},
        {"batch_size": 4, "num_workers": 2, "shuffle": True},
        {"batch_size": 7, "num_workers": 2, "persistent_workers": True},
        {"batch_size": 4, "num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"},
        {"batch_sampler": [[13, 0, 1], list(range(2, 13))]},
        {"batch_size": 4, "device": "cpu", "num_workers": 1},
    ],
    ids=str,
)
def test_a_sample_has_the_same_bytes_however_it_is_loaded(options):
    results = epochs(ar.DataLoader(DATA, noisy(), train=True, **options))
    assert [sorted(result) for result in results] == [expected(0), expected(1)]


@pytest.mark.parametrize(
    "dataset",
    [
        [(Image.fromarray(image), int(label)) for image, label in zip(IMAGES, LABELS, strict=True)],
        stock.TensorDataset(torch.from_numpy(IMAGES).permute(0, 3, 1, 2), torch.from_numpy(LABELS)),
        ar.ArrayDataset(torch.from_numpy(IMAGES).permute(0, 3, 1, 2), LABELS.astype(np.uint8)),
        stock.Subset(stock.Subset(DATA, range(13, -1, -1)), range(13, -1, -1)),
        stock.ConcatDataset([stock.Subset(DATA, range(5)), stock.Subset(DATA, range(5, 14))]),
    ],
)
def test_any_data_set_gives_those_bytes(dataset):
    assert epochs(ar.DataLoader(dataset, noisy(), train=True, batch_size=4), 1) == [expected(0)]


def test_oversampled_copies_differ():
    sampler = stock.WeightedRandomSampler([1] + [0] * 13, 12)
    assert len(set(*epochs(ar.DataLoader(DATA, noisy(), train=True, batch_size=5, sampler=sampler), 1))) == 12


def test_workers_fork_after_threads_have_run(two_threads):
    large = ar.ArrayDataset(pixels((16, 224, 224, 3)), range(16))
    alone = epochs(ar.DataLoader(large, noisy(), train=True, batch_size=8), 1)
    options = {"num_workers": 2, "timeout": 120, "worker_init_fn": lambda _: torch.set_num_threads(2)}
    assert (
        epochs(
            ar.DataLoader(
                large, noisy(), train=True, batch_size=8, multiprocessing_context="fork", **options
            ),
            1,
        )
        == alone
    )


def test_a_validation_split_is_never_augmented_or_smoothed():
    pipeline = ar.Pipeline([ar.Rotate(30), ar.Normalize(0, 0.5), ar.LabelSmoothing(0.1)], classes=14)
    _, held_out = stock.random_split(DATA, [9, 5])
    ((images, labels),) = ar.DataLoader(held_out, pipeline, train=False, batch_size=9)
    assert labels.tolist() == held_out.indices
    np.testing.assert_allclose(images.permute(0, 2, 3, 1), IMAGES[labels] / 255 * 2, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_set_epoch_replays_draws_and_order(workers):
    loader = ar.DataLoader(DATA, noisy(), train=True, batch_size=4, shuffle=True, num_workers=workers)
    results = epochs(loader, 3)
    assert len({tuple(label for label, _ in result) for result in results}) == 3
    loader.set_epoch(1)
    assert epochs(loader) == results[1:]


@pytest.mark.slow
@pytest.mark.parametrize("stop", [0, 2, 4])
@pytest.mark.parametrize("dataset", [DATA, Repeating()], ids=["indexed", "iterable"])
@pytest.mark.parametrize("workers", [0, 2])
def test_a_new_loader_resumes_in_the_middle_of_an_epoch(dataset, workers, stop):
    def make(seed):
        options = {"batch_size": 4, "shuffle": True} if dataset is DATA else {}
        return ar.DataLoader(dataset, noisy(seed), train=True, num_workers=workers, **options)

    unbroken, loader = [sample for epoch in epochs(make(0), 3) for sample in epoch], make(0)
    seen = len(*epochs(loader, 1)) + sum(len(batch[0]) for _, batch in zip(range(stop), loader, strict=False))
    resumed = make(seed=9)
    resumed.load_state_dict(pickle.loads(pickle.dumps(loader.state_dict())))
    rest = [sample for epoch in epochs(resumed, 2) for sample in epoch]
    assert (
        len(rest) >= len(unbroken) // 3 and rest[: len(unbroken) - seen] == unbroken[seen : seen + len(rest)]
    )


def test_a_distributed_sampler_advances_and_ranks_get_one_processs_bytes():
    samplers = [stock.DistributedSampler(DATA, 2, rank) for rank in (0, 1)]
    ranks = [epochs(ar.DataLoader(DATA, noisy(), train=True, batch_size=3, sampler=one)) for one in samplers]
    assert [sorted(a + b) for a, b in zip(*ranks, strict=True)] == [expected(0), expected(1)]
    assert {label for label, _ in ranks[0][0]} != {label for label, _ in ranks[0][1]}


def test_views_are_independent_and_the_first_is_the_usual_one():
    (((first, second), labels),) = ar.DataLoader(DATA, noisy(), train=True, batch_size=14, views=2)
    assert epochs([(first, labels)], 1) == [expected(0)] and (first != second).flatten(1).any(1).all()


def test_samples_keep_their_form():
    def load(samples, **keys):
        return next(iter(ar.DataLoader(samples, noisy(), train=True, batch_size=2, **keys)))

    assert load(list(IMAGES)).shape == (2, 3, 10, 10)
    _, targets, names, weights = load([(image, [0.5, 1.5], "a.png", 2) for image in IMAGES])
    assert (targets.tolist(), list(names), weights.tolist()) == ([[0.5, 1.5]] * 2, ["a.png"] * 2, [2, 2])
    batch = load([{"img": image, "y": 1, "id": None} for image in IMAGES], image_key="img", label_key="y")
    assert (batch["img"].shape, batch["y"].tolist(), batch["id"]) == ((2, 3, 10, 10), [1, 1], [None, None])


def test_a_guard_on_classes_in_another_order_is_refused():
    folders = ar.ArrayDataset(IMAGES, LABELS, classes=sorted(map(str, range(14))))
    with pytest.raises(ValueError, match="another order"):
        ar.DataLoader(
            stock.Subset(folders, [0]), ar.Pipeline([], classes=14, guard=ar.Guard(["6"])), train=True
        )


def test_it_looks_like_torchs_loader():
    loader = ar.DataLoader(DATA, noisy(), train=True, batch_size=4, drop_last=True)
    assert isinstance(loader, stock.DataLoader)
    assert (len(loader), len(list(loader)), loader.batch_size, len(loader.dataset)) == (3, 3, 4, 14)
    assert loader.dataset.classes == DATA.classes


def test_a_rebuilt_device_loader_is_an_error_and_never_raw_data():
    ours = ar.DataLoader(DATA, noisy(), train=True, batch_size=4, device="cpu")
    rebuilt = stock.DataLoader(ours.dataset, batch_sampler=ours.batch_sampler, collate_fn=ours.collate_fn)
    with pytest.raises(TypeError, match="not augmented yet"):
        for _images, _labels in rebuilt:
            pass


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "train"),
        ({"train": "no"}, "True or False"),
        ({"train": True, "collate_fn": list}, "collate_fn is refused"),
        ({"train": True, "shuffle": True, "sampler": [0]}, "sampler"),
        ({"train": True, "device": "gpu"}, "'gpu' can't be used"),
        ({"train": True, "batchsize": 3}, "batchsize"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ar.DataLoader(DATA, noisy(), **options)


@pytest.mark.slow
@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_reduced_decoding_changes_the_pixels_only_slightly(tmp_path, orientation, train):
    (tmp_path / "a").mkdir()
    exif = Image.Exif()
    exif[0x0112] = orientation
    for n, size in enumerate([(803, 605), (301, 402), (50, 40)]):
        photo = Image.fromarray(pixels((9, 9, 3), seed=n)).resize(size, Image.Resampling.BICUBIC)
        photo.save(tmp_path / "a" / f"{n}.jpg", quality=95, exif=exif)
    photo.resize((400, 300)).save(tmp_path / "a" / "3.png")
    pipeline = ar.Pipeline([ar.RandomResizedCrop(48, scale=(0.6, 1)), ar.Flip()], seed=0)
    whole, reduced = (
        next(
            iter(ar.DataLoader(ar.ImageFolder(tmp_path, reduce=reduce), pipeline, train=train, batch_size=4))
        )[0]
        for reduce in (False, True)
    )
    errors = (whole - reduced).abs().mean((1, 2, 3))
    assert (errors[:2] > 0).all() and (errors < 0.008).all() and (errors[2:] < 1e-6).all()


def labels_of(loader):
    return [label for _, labels in loader for label in labels.tolist()]


@pytest.mark.parametrize("form", [list, np.array, torch.tensor])
def test_a_subset_is_read_as_it_is_now(form):
    subset = stock.Subset(stock.Subset(DATA, range(2, 14)), form([0, 1, 2]))
    loader = ar.DataLoader(subset, noisy(), train=True, batch_size=2)
    assert labels_of(loader) == [2, 3, 4]
    subset.indices[0] = 9
    assert labels_of(loader) == [11, 3, 4]
    loader.dataset.indices = form([5, 4, 3, 2])
    assert labels_of(loader) == [7, 6, 5, 4]


@pytest.mark.parametrize(
    ("kind", "arguments"), [(ar.ArrayDataset, (IMAGES, LABELS)), (stock.Subset, (DATA, LABELS))]
)
def test_a_subclass_reads_batches_in_its_own_way(kind, arguments):
    class Own(kind):
        def __getitems__(self, indexes):
            return [(IMAGES[index], 100 + index) for index in indexes]

    subset = stock.Subset(Own(*arguments), [3, 1])
    assert labels_of(ar.DataLoader(subset, noisy(), train=True, batch_size=2)) == [103, 101]


@pytest.mark.parametrize("keys", [["a", "b", "a"], [(0, 16), (0, 32), (0, 16)], [2**70, 1, 2**70]], ids=str)
def test_indexes_need_not_be_integers(keys):
    def load(train=True, **options):
        samples = {key: (IMAGES[0], keys.index(key)) for key in keys}
        return ar.DataLoader(samples, noisy(), train=train, sampler=keys, **options)

    first, second = results = epochs(load(batch_size=2))
    assert [label for label, _ in first] == labels_of(load(train=False)) == [0, 1, 0]
    assert len({*first, *second}) == 6 and results == epochs(load(num_workers=1))


@pytest.mark.parametrize("workers", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_settings_take_effect_with_the_next_epoch(workers):
    loader = ar.DataLoader(DATA, noisy(1), train=True, batch_size=4, **workers)
    batches = iter(loader)
    first = [next(batches)]
    loader.pipeline = noisy()
    assert epochs([*first, *batches], 1) == epochs(ar.DataLoader(DATA, noisy(1), train=True), 1)
    assert epochs(loader, 1) == [expected(1)]
    loader.train = False
    assert epochs(loader, 1) == epochs(ar.DataLoader(DATA, noisy(), train=False), 1)
    with pytest.raises(TypeError, match="pipeline must be"):
        loader.pipeline = None
    loader.train = True
    assert epochs(loader, 1) == [expected(3)]


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"device": "cpu"}], ids=str)
def test_a_subclass_takes_rows_in_its_own_way(options):
    class Shifted(ar.ArrayDataset):
        def take(self, indexes):
            return self.images[indexes], self.labels[indexes] + 100

    loader = ar.DataLoader(Shifted(IMAGES, LABELS), noisy(), train=True, batch_size=4, **options)
    assert labels_of(loader) == (LABELS + 100).tolist()


def test_a_subclass_reads_files_in_its_own_way(tmp_path):
    class Black(ar.ImageFolder):
        def pixels(self, index):
            return 0 * super().pixels(index)

    (tmp_path / "a").mkdir()
    Image.fromarray(IMAGES[0]).save(tmp_path / "a" / "0.jpg")
    ((images, _),) = ar.DataLoader(Black(tmp_path, reduce=True), ar.Pipeline([]), train=True)
    assert images.shape == (1, 3, 10, 10) and not images.any()


@pytest.mark.parametrize("train", [True, False])
def test_a_pipeline_with_a_call_of_its_own_is_a_warning(train):
    class Doubled(ar.Pipeline):
        def __call__(self, *arguments):
            return 2 * super().__call__(*arguments)

    with pytest.warns(UserWarning, match="never calls Doubled.__call__"):
        ar.DataLoader(DATA, Doubled([]), train=train)


def test_a_collate_function_is_refused_when_it_is_set():
    loader = ar.DataLoader(DATA, noisy(), train=True, batch_size=14)
    with pytest.raises(ValueError, match="collate_fn is refused"):
        loader.collate_fn = list
    assert epochs(loader, 1) == [expected(0)]


def test_the_signature_shows_the_usual_arguments():
    assert {"batch_size", "shuffle", "num_workers"} <= set(inspect.signature(ar.DataLoader).parameters)


def test_a_pickle_keeps_a_users_attributes_and_has_a_version():
    loader = ar.DataLoader(DATA, noisy(), train=True, batch_size=4)
    loader.note = "mine"
    assert pickle.loads(pickle.dumps(loader)).note == "mine"
    state = loader.__getstate__()
    state["_saved"]["version"] += 1
    with pytest.raises(ValueError, match="Upgrade augreg"):
        object.__new__(ar.DataLoader).__setstate__(state)
