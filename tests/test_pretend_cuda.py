"""Pipelines, targets and exported modules on a card that only pretends to be one."""

import threading

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import augreg as ar
from tests.release import cases_v2
from tests.release.cases import exact_pictures
from tests.steps import test_contract as contract
from tests.support.pretend_cuda import CARDS, pretend_cuda

KEYS = {"ids": range(6), "epoch": 0}
IMAGES = torch.from_numpy(exact_pictures(6)).permute(0, 3, 1, 2)


@pytest.fixture
def cuda():
    with pretend_cuda() as cuda:
        yield cuda


def uploaded(tensor):
    return tensor.pin_memory().to("cuda", non_blocking=True)


def test_it_refuses_what_a_card_refuses(cuda):
    there = torch.ones(3, device="cuda")
    assert (there * 2)[1:].device == CARDS[1] and (there + torch.tensor(1)).is_cuda and there.cpu().is_cpu
    for other in (torch.ones(3), torch.ones(3, device="cuda:0")):
        with pytest.raises(RuntimeError, match="same device"):
            torch.cat([there, other])
    for convert in (np.asarray, torch.Tensor.numpy):
        with pytest.raises(TypeError, match="to numpy"):
            convert(there)


@pytest.mark.parametrize(
    "call",
    [
        lambda there: there.sum().item(),
        lambda there: bool(there.any()),
        lambda there: there.cpu(),
        lambda there: there[there > 0],
        lambda there: there[np.array([0, 1])],
        lambda there: torch.tensor([1, 2], device=there.device),
        lambda there: torch.ones(3).to(there.device, non_blocking=True),  # from memory that is not pinned
        lambda there: there.copy_(torch.ones(3)),
        lambda there: torch.cuda.current_stream().synchronize(),
    ],
)
def test_it_counts_waits_on_any_thread(cuda, call):
    there = uploaded(torch.ones(3))
    assert not cuda.waits
    call(there)
    (thread := threading.Thread(target=call, args=(there,))).start()
    thread.join()
    assert [wait.on_main_thread for wait in cuda.waits] == [True, False]


def on_both(cuda, pipeline, images, targets):
    """The card's results have the CPU's values, and the host has not waited for them."""
    expected = pipeline(images, targets, **KEYS)
    results = pipeline(uploaded(images), targets, **KEYS)
    assert not cuda.waits
    moved = (
        results if pipeline.route.declared else results[0]
    )  # labels that no step changes stay as they were given
    tensors = [one for one in tree_leaves(moved) if isinstance(one, torch.Tensor)]
    assert {one.device for one in tensors} == {CARDS[1]}
    results = tree_map_only(torch.Tensor, torch.Tensor.cpu, results)
    torch.testing.assert_close(results[1], expected[1])
    assert ((results[0] - expected[0]).abs() > 1e-3).float().mean() < 0.02  # a few values lie on thresholds


@pytest.mark.slow
@pytest.mark.parametrize("kind", contract.KINDS, ids=lambda kind: kind.__name__)
def test_every_step_runs_on_the_card(cuda, kind):
    pipeline = contract.build(kind(*contract.ARGUMENTS.get(kind.__name__, ())))
    if pipeline.route.program.external_step:
        pytest.skip("it runs on the CPU")
    targets = contract.targets_of(pipeline)
    on_both(cuda, pipeline, torch.from_numpy(contract.IMAGES).permute(0, 3, 1, 2), targets)


TARGETS = {
    "mask": (ar.Segmentation(swap=[(0, 1)]), cases_v2.masks(6)),
    "boxes": (ar.Objects("xyxy"), cases_v2.objects(6, "iscrowd", "area")),
    "masks": (ar.Objects("xyxy"), cases_v2.objects(6, "masks")),
    "polygons": (cases_v2.PEOPLE, cases_v2.objects(6, "polygons", "keypoints")),
    "keypoints": (ar.Keypoints(cases_v2.POINTS), cases_v2.keypoints(6)),
    "paired": (ar.PairedImage(), exact_pictures(6, channels=1)),
    "own": (cases_v2.Heading(), np.arange(6.0)),
}


@pytest.mark.parametrize("name", TARGETS)
def test_targets_follow_on_the_card(cuda, name):
    declared, targets = TARGETS[name]
    steps = [ar.Rotate(20), ar.Flip(), ar.Elastic(), ar.RandomResizedCrop(12)]
    on_both(cuda, ar.Pipeline(steps, targets=declared, seed=0), IMAGES, targets)


def test_the_module_never_waits_for_the_card(cuda):
    pipeline = ar.Pipeline([ar.Resize(9), ar.CenterCrop(12), ar.Normalize((0.1, 0.2, 0.3), 0.5)], fill=0.5)
    result = pipeline.to_module()(uploaded(IMAGES))
    assert result.device == CARDS[1] and not cuda.waits
    torch.testing.assert_close(result.cpu(), pipeline(IMAGES), atol=1e-4, rtol=0)
