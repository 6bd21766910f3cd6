"""How much of an output is reflection, against counting pixels, and which way it is mirrored."""

import numpy as np
import pytest

import augreg as ar
from augreg.planning.reflection import mirrorings, reflected_fractions

WHITE = np.ones((24, 60, 80, 1), np.float32)


@pytest.mark.parametrize(
    "steps",
    [
        [ar.Shift(50), ar.Rotate(180), ar.Scale(0.5)],
        [ar.Tilt(60), ar.Shift(30), ar.CenterCrop(50), ar.Shear(40), ar.Shift(20)],
    ],
)
def test_the_fraction_is_what_a_constant_border_would_fill(steps):
    plan = ar.Pipeline(steps, border="reflect", seed=0).plan(WHITE)
    filled = 1 - ar.Pipeline(steps, seed=0)(WHITE).mean((1, 2, 3))
    np.testing.assert_allclose(reflected_fractions(plan.warps), filled, atol=0.025)


def shift(x, y=0):
    return ar.Shift(x=(x, x), y=(y, y))


@pytest.mark.parametrize(
    ("steps", "signs"),
    [
        ([shift(16)], (1, 1)),
        ([shift(17)], (-1, 1)),
        ([shift(31, 31)], (-1, -1)),
        ([shift(31), ar.Rotate((90, 90))], (1, -1)),
        ([shift(12), ar.Blur(), shift(19)], (-1, 1)),
    ],
)
def test_the_mirroring_that_takes_the_subjects_place(steps, signs):
    plan = ar.Pipeline(steps, border="reflect").plan(np.zeros((32, 32), np.uint8))
    np.testing.assert_allclose(mirrorings(plan)[0], np.diag(signs), atol=1e-9)
