"""The epoch and the position in it, held to torch's loader by a model."""

import copy
import dataclasses
import inspect
import itertools
import json
import pickle
import random

import numpy as np
import pytest
import torch
from torch.utils import data as stock

import augreg as ar
from augreg.core import rng

COUNT, SIZE = 12, 3
DATA = ar.ArrayDataset(np.zeros((COUNT, 2, 2), np.uint8), range(COUNT))


def noisy(seed=0):
    return ar.Pipeline([ar.GaussianNoise(0.1)], seed=seed)


def make(dataset=DATA, seed=0, **options):
    return ar.DataLoader(dataset, noisy(seed), train=True, **options)


def read(batches):
    return [(labels.tolist(), images.tolist()) for images, labels in batches]


class Hidden:
    """It keeps its epoch where no one can guess, and reads it lazily."""

    __slots__ = ("offset",)

    def __init__(self):
        self.offset = 0

    def set_epoch(self, epoch):
        self.offset = epoch

    def __iter__(self):
        return ((5 * n + self.offset) % COUNT for n in range(COUNT - 1))

    def __len__(self):
        return COUNT - 1


class Counting(stock.DistributedSampler):
    """As Accelerate's SeedableRandomSampler, it moves to the next epoch by itself."""

    def __iter__(self):
        yield from super().__iter__()
        self.set_epoch(self.epoch + 1)


class Buckets:
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        order = np.random.default_rng(self.epoch).permutation(COUNT)
        return iter(np.split(order, [2, 7]))

    def __len__(self):
        return 3


class ReleasedShuffle(Buckets):
    def __iter__(self):
        keys = rng.derive(rng.digest("order", rng.digest(0), self.epoch), np.arange(COUNT))
        return iter(keys.argsort().reshape(-1, SIZE))


def seeded():
    return torch.Generator().manual_seed(1)


SAMPLERS = {
    "sequential": lambda: {"sampler": stock.SequentialSampler(DATA)},
    "shuffle": lambda: {"batch_sampler": ReleasedShuffle()},
    "rank 0": lambda: {"sampler": stock.DistributedSampler(DATA, 2, 0)},
    "rank 1": lambda: {"batch_sampler": stock.BatchSampler(stock.DistributedSampler(DATA, 2, 1), 2, True)},
    "weighted": lambda: {"sampler": stock.WeightedRandomSampler(range(COUNT), 14, generator=seeded())},
    "random": lambda: {"sampler": stock.RandomSampler(DATA, generator=seeded())},
    "hidden": lambda: {"sampler": Hidden()},
    "counting": lambda: {"sampler": Counting(DATA, 1, 0)},
    "buckets": lambda: {"batch_sampler": Buckets()},
    "list": lambda: {"sampler": [3, 3, 1, 0, 3, 7, 7]},
}


def arguments(kind):
    options = SAMPLERS[kind]()
    source = next(iter(options.values()))
    return options | ({"batch_size": SIZE} if "sampler" in options else {}), getattr(
        source, "sampler", source
    )


class Shelf(stock.Dataset):
    """Samples that change during the training, of which one can't be read."""

    def __init__(self):
        self.version, self.broken = 0, 5

    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        if index == self.broken:
            raise OSError(f"sample {index} is broken")
        value = (COUNT * self.version + int(index)) % 256
        return np.full((2, 2, 1), value, np.uint8), value


class Model:
    """torch's loader reads the samples, and a direct call gives the draws."""

    def __init__(self, kind, dataset=DATA):
        options, self.sampler = arguments(kind)
        self.loader = stock.DataLoader(self, collate_fn=self.augmented, **options)
        self.dataset, self.epoch = dataset, 0

    def __getitems__(self, ids):
        self.seen += map(int, ids)
        return [self.dataset[index] for index in ids]

    def augmented(self, samples):
        # A call counts how often an id has occurred, so it gets the epoch's earlier ids too.
        images = [DATA.images[0]] * (len(self.seen) - len(samples)) + [image for image, _ in samples]
        images = noisy()(images, ids=self.seen, epoch=self.running)[-len(samples) :]
        return images, torch.tensor([label for _, label in samples])

    def batches(self):
        self.running, self.epoch, self.seen = self.epoch, self.epoch + 1, []
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(self.running)
        return iter(self.loader)


def outcome(batches):
    try:
        return read([next(batches)])
    except (OSError, StopIteration) as error:
        return type(error)


def play(kind, seed, moves, dataset=DATA, **workers):
    def build(seed):
        options, sampler = arguments(kind)
        options = {"shuffle": True, "batch_size": SIZE} if kind == "shuffle" else options
        loader = make(dataset, seed, **options, **workers)
        return loader, loader.sampler if kind == "shuffle" else sampler

    def set_epoch(epoch):
        ways = [loader, loader.batch_sampler, loader.batch_sampler.sampler, sampler]
        chance.choice([way for way in ways if hasattr(way, "set_epoch")]).set_epoch(epoch)

    def compare(ours, theirs, steps):
        for _ in range(steps):
            assert outcome(ours) == outcome(theirs)
            if isinstance(dataset, Shelf) and not loader.num_workers and chance.random() < 0.4:
                dataset.version, dataset.broken = dataset.version + 1, chance.randrange(2 * COUNT)

    chance, model, (loader, sampler) = random.Random(seed), Model(kind, dataset), build(0)
    everything = len(loader) + 1
    for _ in range(moves):
        move = chance.choice(["iterate", "peek", "break", "set_epoch", "repeat", "restore", "unused"])
        if move in ("set_epoch", "repeat"):
            model.epoch = chance.randrange(9) if move == "set_epoch" else max(model.epoch - 1, 0)
            set_epoch(model.epoch)
        elif move == "unused":
            iter(loader)
        else:
            stop = {"iterate": everything, "peek": 1}.get(move, chance.randint(1, len(loader)))
            compare(iter(loader), expected := model.batches(), stop)
            if move == "restore":
                state = json.loads(json.dumps(loader.state_dict()))
                loader, sampler = build(seed=9)
                loader.load_state_dict(state)
                if chance.random() < 0.5:
                    set_epoch(state["epoch"])
                compare(iter(loader if stop < len(loader) else ()), expected, everything - stop)
    compare(iter(loader), model.batches(), everything)


@pytest.mark.slow
@pytest.mark.parametrize("kind", SAMPLERS)
def test_any_sequence_of_moves_gives_torchs_samples_with_their_epochs_draws(kind):
    for seed in range(6):
        play(kind, seed, 14, Shelf() if seed % 2 else DATA)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "workers", "persistent"),
    [
        ("shuffle", 2, True),
        ("rank 0", 1, False),
        ("rank 1", 2, True),
        ("weighted", 1, True),
        ("counting", 1, True),
    ],
)
def test_the_same_with_workers(kind, workers, persistent):
    play(kind, 0, 10, Shelf(), num_workers=workers, persistent_workers=persistent)


def test_the_released_order_of_shuffle():
    loader = make(shuffle=True, batch_size=COUNT)
    assert [read(loader)[0][0] for _ in range(2)] == [
        [10, 9, 6, 4, 11, 0, 5, 3, 1, 7, 2, 8],
        [8, 1, 0, 2, 3, 4, 7, 10, 11, 5, 6, 9],
    ]


def test_a_peek_on_one_rank_leaves_the_shards_apart():
    samplers = [stock.DistributedSampler(DATA, 2, rank) for rank in (0, 1)]
    loaders = [make(sampler=sampler, batch_size=6) for sampler in samplers]
    next(iter(loaders[0]))
    for epoch in range(3):
        for sampler in samplers:
            sampler.set_epoch(epoch)
        assert sorted(n for loader in loaders for n in read(loader)[0][0]) == list(range(COUNT))


def test_a_peek_with_no_set_epoch_is_a_warning_in_a_process_group(monkeypatch):
    loader = make(sampler=stock.DistributedSampler(DATA, 2, 0))
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 0)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    next(iter(loader))
    loader.set_epoch(0)
    next(iter(loader))
    with pytest.warns(UserWarning, match="shards now overlap"):
        next(iter(loader))


@pytest.mark.parametrize("kind", ["rank 0", "hidden", "buckets"])
def test_an_epoch_that_was_set_before_the_loader_was_built_stands(kind):
    (options, sampler), model = arguments(kind), Model(kind)
    sampler.set_epoch(4)
    model.epoch = 4
    ours, theirs = read(make(**options)), read(model.batches())
    assert [ids for ids, _ in ours] == [ids for ids, _ in theirs] and (kind == "hidden" or ours == theirs)
    sampler.set_epoch(5)
    assert read(make(**options)) == read(model.batches())


def test_the_users_sampler_stays_theirs():
    sampler = stock.DistributedSampler(DATA, 2, 0)
    before, loader = dict(vars(sampler)), make(sampler=sampler)
    assert loader.sampler is sampler and vars(sampler) == before
    for other in (copy.copy(sampler), copy.deepcopy(sampler), pickle.loads(pickle.dumps(sampler))):
        other.set_epoch(7)
        assert type(other) is stock.DistributedSampler and loader.state_dict()["epoch"] == 0
    sampler.epoch = 3
    assert loader.state_dict()["epoch"] == 3


@pytest.mark.parametrize("kind", SAMPLERS)
def test_a_pickled_loader_goes_on_by_itself(kind):
    loader = make(**arguments(kind)[0])
    read(loader)
    other = pickle.loads(pickle.dumps(loader))
    assert read(other) == read(loader)
    other.batch_sampler.sampler.set_epoch(7)
    assert (other.state_dict()["epoch"], loader.state_dict()["epoch"]) == (7, 2)


def test_a_sampler_on_the_global_generator_resumes_and_leaves_it_alone():
    def build():
        return make(sampler=stock.WeightedRandomSampler(range(COUNT), 20), batch_size=4)

    loader, resumed = build(), build()
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    before = torch.get_rng_state()
    assert read(resumed) == read(batches) and torch.equal(before, torch.get_rng_state())


def test_an_order_that_cannot_be_restored_is_a_warning():
    class Unseeded:
        chance = random.Random(0)

        def __iter__(self):
            return iter(self.chance.sample(range(COUNT), COUNT))

    loader = make(sampler=Unseeded(), batch_size=4)
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    with pytest.warns(UserWarning, match="order of Unseeded"):
        read(loader)
    with pytest.warns(UserWarning, match="order of RandomSampler"):
        make(sampler=stock.RandomSampler(DATA)).load_state_dict(
            {"version": 1, "seed": 0, "epoch": 0, "batch": 1}
        )


def test_a_state_within_an_epoch_out_of_order_is_a_warning():
    loader = make(batch_size=4, num_workers=2, in_order=False)
    batches = iter(loader)
    next(batches)
    with pytest.warns(UserWarning, match="in_order=False"):
        loader.state_dict()
    list(batches)
    assert loader.state_dict()["epoch"] == 1


class Stream(stock.IterableDataset):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return ((DATA.images[0], self.epoch) for _ in range(4))


@pytest.mark.slow
@pytest.mark.parametrize("workers", [{}, {"num_workers": 1}, {"num_workers": 1, "persistent_workers": True}])
def test_an_iterable_data_set_takes_its_epoch_from_anyone(workers):
    stream = Stream()
    loader = make(stream, batch_size=4, **workers)
    plain = [read(loader) for _ in range(3)]
    assert [epoch[0][0][0] for epoch in plain] == [0, 1, 2]
    for epoch, way in [(1, stream), (1, stream), (0, loader), (1, loader.batch_sampler.sampler)]:
        way.set_epoch(epoch)
        assert read(loader) == plain[epoch]
    assert read(loader) == plain[2]


def test_a_pickled_loader_of_an_iterable_data_set_takes_its_epoch():
    loader = pickle.loads(pickle.dumps(make(Stream(), batch_size=4)))
    loader.batch_sampler.sampler.set_epoch(7)
    assert read(loader)[0][0] == [7] * 4


@pytest.mark.parametrize("kind", ["shuffle", "rank 1", "weighted"])
def test_the_same_with_a_device(kind):
    play(kind, 1, 10, device="cpu")
    play(kind, 2, 10, Shelf(), device="cpu")


@dataclasses.dataclass
class Rotating(stock.Sampler):
    offset: int = 0

    def set_epoch(self, n):
        self.offset = n

    def __iter__(self):
        return iter(np.roll(range(COUNT), -self.offset))


def test_a_sampler_is_as_if_no_loader_had_seen_it():
    sampler, unseen = Rotating(), Rotating()
    loader = make(sampler=sampler, batch_size=COUNT)
    sampler.set_epoch(n=2)
    unseen.set_epoch(n=5)
    assert loader.state_dict()["epoch"] == 2 and read(loader)[0][0][0] == 2
    assert type(sampler) is Rotating and sampler == Rotating(2) and vars(sampler) == {"offset": 2}
    assert list(inspect.signature(sampler.set_epoch).parameters) == ["n"]
    assert pickle.dumps(sampler) == pickle.dumps(Rotating(2))


def test_two_loaders_around_one_sampler_count_for_themselves():
    sampler = stock.DistributedSampler(DATA, 2, 0)
    first, second, alone = make(sampler=sampler), make(sampler=sampler), Model("rank 0")
    for _ in range(3):
        expected = [label for ids, _ in read(alone.batches()) for label in ids]
        assert [[ids[0] for ids, _ in read(loader)] for loader in (first, second)] == [expected] * 2


def resumed_labels(batches, saved, loaded):
    loader, resumed = make(shuffle=True, batch_size=saved), make(shuffle=True, batch_size=loaded)
    first = read(itertools.islice(loader, batches))
    resumed.load_state_dict(loader.state_dict())
    return sorted(label for labels, _ in first + read(resumed) for label in labels)


def test_a_state_resumes_at_another_batch_size():
    assert resumed_labels(2, 2, 4) == resumed_labels(1, 6, 3) == list(range(COUNT))
    with pytest.warns(UserWarning, match="saved with batches of 2, and this loader has 4"):
        assert set(resumed_labels(3, 2, 4)) == set(range(COUNT))


def test_a_state_for_another_number_of_ranks_is_a_warning():
    two, three = (make(sampler=stock.DistributedSampler(DATA, ranks, 0)) for ranks in (2, 3))
    next(iter(two))
    with pytest.warns(UserWarning, match="6 batches in an epoch, and this loader has 4"):
        three.load_state_dict(two.state_dict())


def test_a_stream_goes_on_after_an_error_if_its_iterator_does():
    class Reader(stock.IterableDataset):
        def __iter__(self):
            return map(Shelf().__getitem__, range(COUNT))

    def labels(loader):
        batches = iter(loader)
        return [one if isinstance(one := outcome(batches), type) else one[0][0] for _ in range(6)]

    expected = [[0, 1, 2], OSError, [6, 7, 8], [9, 10, 11], StopIteration, StopIteration]
    assert labels(make(Reader(), batch_size=3)) == labels(stock.DataLoader(Reader(), 3)) == expected
