"""The epoch and the position in it, held to torch's loader by a model."""

import copy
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


class Model:
    """torch's loader gives the order, and a direct call gives the draws."""

    def __init__(self, kind):
        options, self.sampler = arguments(kind)
        self.loader, self.epoch = stock.DataLoader(range(COUNT), **options), 0

    def batches(self):
        epoch, self.epoch, seen = self.epoch, self.epoch + 1, []
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(epoch)
        for ids in self.loader:
            seen += ids.tolist()
            images = noisy()(DATA.images[seen], ids=seen, epoch=epoch)
            yield ids.tolist(), images[-len(ids) :].tolist()


def play(kind, seed, moves, **workers):
    def build(seed):
        options, sampler = arguments(kind)
        options = {"shuffle": True, "batch_size": SIZE} if kind == "shuffle" else options
        loader = make(seed=seed, **options, **workers)
        return loader, loader.sampler if kind == "shuffle" else sampler

    def set_epoch(epoch):
        ways = [loader, loader.batch_sampler, loader.batch_sampler.sampler, sampler]
        chance.choice([way for way in ways if hasattr(way, "set_epoch")]).set_epoch(epoch)

    chance, model, (loader, sampler) = random.Random(seed), Model(kind), build(0)
    for _ in range(moves):
        move = chance.choice(["iterate", "peek", "break", "set_epoch", "repeat", "restore", "unused"])
        if move in ("set_epoch", "repeat"):
            model.epoch = chance.randrange(9) if move == "set_epoch" else max(model.epoch - 1, 0)
            set_epoch(model.epoch)
        elif move == "unused":
            iter(loader)
        else:
            stop = {"iterate": None, "peek": 1}.get(move, chance.randint(1, len(loader)))
            expected = model.batches()
            assert read(itertools.islice(loader, stop)) == list(itertools.islice(expected, stop))
            if move == "restore":
                state, finished = json.loads(json.dumps(loader.state_dict())), stop == len(loader)
                loader, sampler = build(seed=9)
                loader.load_state_dict(state)
                if chance.random() < 0.5:
                    set_epoch(state["epoch"])
                assert ([] if finished else read(loader)) == list(expected)
    assert read(loader) == list(model.batches())


@pytest.mark.parametrize("kind", SAMPLERS)
def test_any_sequence_of_moves_gives_torchs_samples_with_their_epochs_draws(kind):
    for seed in range(6):
        play(kind, seed, 14)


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
    play(kind, 0, 10, num_workers=workers, persistent_workers=persistent)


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
    ours, theirs = read(make(**options)), list(model.batches())
    assert [ids for ids, _ in ours] == [ids for ids, _ in theirs] and (kind == "hidden" or ours == theirs)
    sampler.set_epoch(5)
    assert read(make(**options)) == list(model.batches())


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
