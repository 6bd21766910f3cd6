"""Each release's seeds keep their pixels and targets."""

import pytest
import torch

from tests.release.cases import CASES, exact_pictures
from tests.release.stored import FIRST, each


@pytest.mark.parametrize(("release", "name"), each(lambda release: release.cases.CASES))
def test_a_seed_gives_what_it_gave(release, name):
    results = release.cases.CASES[name](exact_pictures)
    release.assert_as_recorded(name, results)
    for images, targets in results if release is FIRST else ():
        assert images.dtype == torch.float32
        assert targets is None or targets.dtype == (torch.int64 if targets.ndim == 1 else torch.float32)


def test_a_small_change_is_noticed():
    ((images, targets),) = CASES["Rotate_0"](exact_pictures)
    spotted = images.clone()
    spotted[3, 1, 7, 7] += 0.2
    for wrong in [(images + 2e-4, targets), (spotted, targets), (images, targets.roll(1))]:
        with pytest.raises(AssertionError, match="off by"):
            FIRST.assert_as_recorded("Rotate_0", [wrong])
