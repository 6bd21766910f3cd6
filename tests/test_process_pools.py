"""Copies of a pipeline in other processes never repeat each other's draws, and reruns still repeat."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

import augreg as ar
from tests.support.strategies import pixels

pytestmark = pytest.mark.slow

IMAGE = pixels((5, 5, 1))
FORK = multiprocessing.get_context("fork")


def noisy():
    return ar.Pipeline([ar.GaussianNoise(0.1)], seed=0)


INHERITED = noisy()


def as_bytes(pipeline, **keys):
    return pipeline(IMAGE, **keys).numpy().tobytes()


def with_the_inherited(_):
    return as_bytes(INHERITED)


def with_one_built_there(_):
    return as_bytes(noisy())


def with_ids(number):
    return as_bytes(INHERITED, ids=number, epoch=0)


@pytest.mark.parametrize("make_pool", [lambda: ProcessPoolExecutor(2, FORK), lambda: FORK.Pool(2)])
def test_calls_in_a_pool_all_differ_and_ids_repeat(make_pool):
    results = [as_bytes(INHERITED), as_bytes(INHERITED)]  # so that the next calls are planned already
    with make_pool() as pool:
        results += pool.map(as_bytes, [INHERITED] * 64)
        results += pool.map(with_the_inherited, range(16))
        results += pool.map(with_one_built_there, range(16))
        assert list(pool.map(with_ids, range(4))) == list(map(with_ids, range(4)))
    assert len({*results, as_bytes(INHERITED)}) == 2 + 64 + 16 + 16 + 1


def test_a_spawned_pool(monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert len(set(pool.map(as_bytes, [noisy()] * 64))) == 64


def in_processes(work, count=3):
    queue = FORK.SimpleQueue()
    for _ in range(count):
        process = FORK.Process(target=lambda: queue.put(work()))
        process.start()
        process.join()
    return {queue.get() for _ in range(count)}


def test_plain_processes_differ_with_a_copy_and_repeat_with_their_own():
    pickled = pickle.dumps(INHERITED)
    assert len(in_processes(lambda: as_bytes(INHERITED))) == 3
    assert len(in_processes(lambda: as_bytes(pickle.loads(pickled)))) == 3
    assert in_processes(lambda: as_bytes(noisy())) == {as_bytes(noisy())}


def test_copies_in_one_process_go_on_alike():
    pipeline = noisy()
    pipeline(IMAGE)
    copies = [copy.deepcopy(pipeline), pickle.loads(pickle.dumps(pipeline)), pipeline]
    assert len(set(map(as_bytes, copies))) == 1


def test_torchs_workers_differ_and_repeat_in_a_rerun():
    def run():
        generator = torch.Generator().manual_seed(0)
        loader = torch.utils.data.DataLoader(
            [IMAGE] * 8, 2, num_workers=2, collate_fn=noisy().collate, generator=generator
        )
        return [image.numpy().tobytes() for batch in loader for image in batch]

    assert run() == run() and len(set(run())) == 8
