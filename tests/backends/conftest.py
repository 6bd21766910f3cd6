import pytest
import torch

import augreg as ar
from augreg.ops.batch import as_batch, to_tensor

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(scope="session", params=["cpu", "torch", pytest.param("cuda", marks=needs_gpu)])
def run_on(request):
    """Build a pipeline and call it on one back end. Results come back to the host."""

    def run(images, labels=None, ids=None, epoch=None, **arguments):
        pipeline = ar.Pipeline(**arguments, backend="cpu" if request.param == "cpu" else "torch")
        if request.param != "cuda":
            return pipeline(images, labels, ids, epoch)
        batch = as_batch(images)
        result = pipeline(
            batch._replace(stacks=[to_tensor(s).cuda() for s in batch.stacks]), labels, ids, epoch
        )
        assert (result if labels is None else result[0]).is_cuda
        return result.cpu() if labels is None else tuple(part.cpu() for part in result)

    return run
