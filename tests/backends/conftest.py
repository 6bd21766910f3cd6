import pytest
import torch

import augreg as ar
from tests.support import triton_on_cpu
from tests.support.devices import DEVICE, on_device

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(scope="session", params=["cpu", "torch", pytest.param("cuda", marks=needs_gpu)])
def run_on(request):
    """Build a pipeline and call it on one back end. Results come back to the host."""

    def run(images, labels=None, ids=None, epoch=None, **arguments):
        pipeline = ar.Pipeline(**arguments, backend="cpu" if request.param == "cpu" else "torch")
        if request.param != "cuda":
            return pipeline(images, labels, ids, epoch)
        result = pipeline(on_device(pipeline.route.as_batch(images)), labels, ids, epoch)
        assert (result if labels is None else result[0]).is_cuda
        return result.cpu() if labels is None else tuple(part.cpu() for part in result)

    return run


@pytest.fixture
def counts():
    """The Triton back end runs on `DEVICE`, and its uploads and launches are counted."""
    with triton_on_cpu.counted() if DEVICE == "cuda" else triton_on_cpu.interpreted() as counts:
        yield counts
