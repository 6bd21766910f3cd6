"""What only a GPU can show. The other tests in this folder run on one too."""

import pytest
import torch

import augreg as ar
from augreg import backends
from augreg.backends.triton import fallback
from augreg.ops.batch import as_batch
from tests.support.strategies import pixels

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

STEPS = [
    ar.RandomResizedCrop(24),
    ar.Flip(),
    ar.Elastic(),
    ar.ColorJitter(0.4, 0.4, 0.4, 0.1, 0.4),
    ar.Blur(),
    ar.AutoContrast(p=0.5),
    ar.GaussianNoise(0.1),
    ar.Erase(),
    ar.CutMix(),
    ar.Normalize(0.5, 0.5),
    ar.LabelSmoothing(0.1),
]
IMAGES, LABELS = pixels((12, 30, 40, 3)), [0, 1, 2] * 4


@pytest.fixture(params=["triton", "tensor code"])
def pipeline(request, monkeypatch):
    failed = set() if request.param == "triton" else {torch.device("cuda", torch.cuda.current_device())}
    monkeypatch.setattr(fallback, "failed_devices", failed)
    return ar.Pipeline(STEPS, classes=3, guard=ar.Guard([1]), seed=0)


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_a_batch_never_waits_for_the_cuda_device(pipeline):
    images = torch.from_numpy(IMAGES).permute(0, 3, 1, 2).cuda()
    pipelines = (pipeline, ar.Pipeline([ar.TrivialAugment()], interpolation="nearest", dtype=torch.bfloat16))
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = [one(images, LABELS, ids=range(12), epoch=0) for one in pipelines]
        with pytest.raises(RuntimeError, match="synchroniz"):
            results[0][0].sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    expected, targets = pipeline(IMAGES, LABELS, ids=range(12), epoch=0)
    torch.testing.assert_close(results[0][0].cpu(), expected, atol=1e-3, rtol=0)
    assert torch.equal(results[0][1].cpu(), targets)


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "pin_memory": True}])
def test_a_cuda_loader_gives_the_cpus_batches(pipeline, options):
    data = ar.ArrayDataset(IMAGES, LABELS)
    there = ar.DataLoader(data, pipeline, train=True, batch_size=5, shuffle=True, device="cuda", **options)
    here = ar.DataLoader(data, pipeline, train=True, batch_size=5, shuffle=True)
    for (images, targets), (expected, expected_targets) in zip(there, here, strict=True):
        assert images.is_cuda and targets.is_cuda
        torch.testing.assert_close(images.cpu(), expected, atol=1e-3, rtol=0)
        assert torch.equal(targets.cpu(), expected_targets)


def test_one_plan_runs_on_different_streams(pipeline):
    images, keys = torch.from_numpy(IMAGES).permute(0, 3, 1, 2).cuda(), {"ids": range(12), "epoch": 0}
    plan, backend = pipeline.plan(images, LABELS, **keys), backends.choose(None, images.device)
    expected, _ = pipeline(images, LABELS, **keys)
    torch.cuda.synchronize()
    results = []
    for stream in (torch.cuda.Stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            results.append(backends.render(backend, plan, as_batch(images), backends.Output()))
    torch.cuda.synchronize()
    assert all(torch.equal(result, expected) for result in results)


def test_tables_outlive_a_busy_queue(pipeline):
    """The host runs far ahead of the device here, so a staging buffer that was reused too early would show."""
    images = torch.from_numpy(IMAGES).permute(0, 3, 1, 2).cuda()
    expected = [pipeline(images, LABELS, ids=range(12), epoch=epoch)[0].cpu() for epoch in range(20)]
    torch.cuda._sleep(10**9)
    results = [pipeline(images, LABELS, ids=range(12), epoch=epoch)[0] for epoch in range(20)]
    assert all(torch.equal(result.cpu(), one) for result, one in zip(results, expected, strict=True))
