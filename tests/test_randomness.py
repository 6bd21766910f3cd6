"""A sample's draws depend on the seed, the epoch and who it is, and on nothing else."""

import collections
import pickle
import random

import numpy as np
import pytest
import torch
from scipy import stats

import augreg as ar
from augreg.core.rng import Stream, derive
from tests.support.strategies import pixels

NOISY = [ar.Rotate(30), ar.ColorJitter(0.3, 0.3), ar.GaussianNoise(0.1)]
EQUAL = pixels((1, 9, 9, 3)).repeat(8, axis=0)


def distinct(images):
    return len({image.numpy().tobytes() for image in images})


def test_a_stacked_batch_of_equal_images_gets_a_draw_each():
    pipeline = ar.Pipeline([ar.Rotate(30)], seed=0)
    assert distinct([*pipeline(EQUAL), *pipeline(EQUAL), pipeline(EQUAL[0]), pipeline(EQUAL[0])]) == 18


def test_two_flips_are_independent():
    pipeline = ar.Pipeline([ar.Flip("horizontal"), ar.Flip("vertical")], seed=0)
    out = pipeline(np.arange(4, dtype=np.float32).reshape(1, 2, 2, 1).repeat(4000, axis=0))
    counts = collections.Counter(out[:, 0, 0, 0].tolist())
    assert len(counts) == 4 and all(900 < count < 1100 for count in counts.values())


def test_seeds_epochs_and_ids_are_not_offsets_of_each_other():
    outs = [
        ar.Pipeline(NOISY, seed=seed)(EQUAL, ids=range(8), epoch=epoch)
        for seed in range(3)
        for epoch in range(3)
    ]
    assert distinct(torch.cat(outs)) == 72


def test_a_sample_does_not_depend_on_its_batch():
    images = pixels((9, 20, 20, 3))
    steps = [ar.RandomResizedCrop(12), ar.TrivialAugment(), ar.Flip(), ar.Blur(p=0.5), *NOISY]
    pipeline = ar.Pipeline(steps, guard=ar.Guard([0]), seed=3)
    whole, _ = pipeline(images, [0] * 9, ids=range(9), epoch=2)
    for ids in ([8, 1, 4], [5], [2, 0]):
        assert torch.equal(pipeline(images[ids], [0] * len(ids), ids=ids, epoch=2)[0], whole[ids])
    assert torch.equal(pipeline(images[7], 0, ids=7, epoch=2)[0], whole[7])


def test_threads_change_no_byte(two_threads):
    images = pixels((9, 260, 300, 3))
    pipeline = ar.Pipeline([ar.RandomResizedCrop(224), ar.Blur(p=0.5), *NOISY], seed=0)
    threaded = pipeline(images, ids=range(9), epoch=0)
    torch.set_num_threads(1)
    assert torch.equal(threaded, pipeline(images, ids=range(9), epoch=0))


def test_single_calls_draw_what_one_batch_would():
    images = pixels((200, 6, 6, 3))
    one_by_one = ar.Pipeline(NOISY, seed=0)
    assert torch.equal(
        torch.stack([one_by_one(image) for image in images]), ar.Pipeline(NOISY, seed=0)(images)
    )


def test_a_repeated_id_gets_another_draw():
    assert distinct(ar.Pipeline(NOISY, seed=0)(EQUAL, ids=[3] * 8, epoch=0)) == 8


def test_adding_a_step_leaves_the_other_draws_alone():
    plain = ar.Pipeline([ar.Rotate(30)], seed=0)(EQUAL, ids=range(8), epoch=0)
    more = ar.Pipeline([ar.Shift(0), ar.GaussianNoise(0), ar.Rotate(30)], seed=0)(
        EQUAL, ids=range(8), epoch=0
    )
    torch.testing.assert_close(more, plain)


def test_ranks_differ_without_ids(monkeypatch):
    outs = []
    for rank in "010":
        monkeypatch.setenv("RANK", rank)
        outs.append(ar.Pipeline(NOISY, seed=0)(EQUAL))
    assert torch.equal(outs[0], outs[2]) and distinct(torch.cat(outs)) == 16


def test_no_seed_takes_one_from_torch_once():
    torch.manual_seed(5)
    first, second = ar.Pipeline(NOISY), ar.Pipeline(NOISY)
    torch.manual_seed(5)
    assert ar.Pipeline(NOISY).seed == first.seed != second.seed


def test_global_generators_are_left_alone():
    def states():
        return pickle.dumps((torch.get_rng_state().tolist(), np.random.get_state(), random.getstate()))

    before = states()
    pipeline = ar.Pipeline([*NOISY, ar.MixUp()], classes=2, seed=0)
    list(ar.DataLoader(ar.ArrayDataset(EQUAL, [0, 1] * 4), pipeline, train=True, batch_size=4, shuffle=True))
    assert states() == before


def test_looking_at_a_plan_uses_up_no_draws():
    pipeline = ar.Pipeline(NOISY, seed=0)
    assert str(pipeline.plan(EQUAL)) == str(pipeline.plan(EQUAL))
    assert torch.equal(pipeline(EQUAL), ar.Pipeline(NOISY, seed=0)(EQUAL))


def test_draws_are_uniform_and_unrelated():
    keys = derive(0, np.arange(20_000))
    draws = np.concatenate([Stream(keys, stream).block(3) for stream in (0, 1)])
    assert min(stats.kstest(row, "uniform").pvalue for row in draws) > 1e-3
    neighbors = np.corrcoef(np.concatenate([draws[:, 1:], draws[:, :-1]]))
    assert np.abs(neighbors - np.eye(12)).max() < 0.03


@pytest.mark.parametrize("who", [{"ids": range(8)}, {"epoch": 0}])
def test_ids_and_epoch_go_together(who):
    with pytest.raises(ValueError, match="go together"):
        ar.Pipeline(NOISY)(EQUAL, **who)
