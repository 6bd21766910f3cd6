"""A new operation is one declaration and one step, and the general operations match SciPy and NumPy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from scipy import ndimage

import augreg as ar
from augreg.ops import color, filters
from augreg.ops.operation import operation
from augreg.steps.base import OperationStep
from tests.support.strategies import pixels

IMAGES = pixels((4, 9, 21, 3))
RNG = np.random.default_rng(0)
backends = pytest.mark.parametrize("backend", ["cpu", "torch"])


@operation(needs_unit_range=True)
def lift(images, black):
    return black + (1 - black) * images


@dataclass(frozen=True)
class Lift(OperationStep):
    p: float = 1.0
    operation = lift

    def parameters(self, rng, size):
        return {"black": rng.uniform(0.25, 0.25)}


def run(step, backend, images=IMAGES):
    """Between two fused operations, so that the step has to cut a pass or join it."""
    steps = [ar.Solarize(0), step, ar.Normalize(0, 0.5)]
    return ar.Pipeline(steps, backend=backend, seed=1)(255 - images).permute(0, 2, 3, 1).numpy() / 2


@backends
def test_an_operation_without_a_kernel_runs_its_own_code(backend):
    out = run(Lift(p=0.5), backend)
    lifted = np.isclose(out, 0.25 + 0.75 * IMAGES / 255, atol=1e-6).all((1, 2, 3))
    assert 0 < lifted.sum() < len(IMAGES)
    np.testing.assert_allclose(out[~lifted], IMAGES[~lifted] / 255, atol=1e-6)
    with pytest.raises(ValueError, match="can't follow Normalize"):
        ar.Pipeline([ar.Normalize(0, 1), Lift()])


@dataclass(frozen=True, eq=False)
class Given(OperationStep):
    operation: Any
    values: Any

    def parameters(self, rng, size):
        return {self.operation.parameters[0]: self.values}


@backends
@pytest.mark.parametrize("channels", [1, 3])
def test_a_color_matrix(backend, channels):
    matrices, images = RNG.uniform(-0.3, 0.7, (4, 3, 4)), IMAGES[..., :channels]
    rgb = np.broadcast_to(images / 255, IMAGES.shape)
    expected = (np.einsum("nij,nhwj->nhwi", matrices[..., :3], rgb) + matrices[:, None, None, :, 3]).clip(
        0, 1
    )
    expected = expected if channels == 3 else expected @ np.array([[0.299], [0.587], [0.114]])
    np.testing.assert_allclose(run(Given(color.color_matrix, matrices), backend, images), expected, atol=1e-5)


@backends
@pytest.mark.parametrize("shape", [(4, 2), (4, 256), (1, 7)])
def test_a_lookup_table(backend, shape):
    tables = RNG.random(shape)
    knots = np.linspace(0, 255, shape[1])
    expected = [np.interp(image, knots, tables[n % len(tables)]) for n, image in enumerate(IMAGES)]
    np.testing.assert_allclose(run(Given(color.lookup_table, tables), backend), expected, atol=1e-4)


@backends
@pytest.mark.parametrize("side", [1, 3, 7, 21])
def test_a_convolution(backend, side):
    weights = RNG.normal(size=(4, side, side)) / side
    expected = [
        ndimage.correlate(image / 255, one[..., None], mode="mirror")
        for image, one in zip(IMAGES, weights, strict=True)
    ]
    np.testing.assert_allclose(run(Given(filters.convolution, weights), backend), expected, atol=1e-5)
