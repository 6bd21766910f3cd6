"""docs/migrating.md, against the libraries that it describes."""

import re
import runpy
from pathlib import Path

import albumentations as A
import numpy as np
import pytest
import timm.data
import torch
import torch.nn.functional as F
from torchvision.transforms import v2

import augreg as ar

ROOT = Path(__file__).parents[1]


def test_the_table_is_the_converters():
    table = runpy.run_path(str(ROOT / "scripts" / "counterparts.py"))["table"]()
    assert "`A.RandomBrightnessContrast` | `BrightnessContrast`" in table
    assert (ROOT / "docs" / "migrating.md").read_text("utf-8").endswith(table), "run scripts/counterparts.py"


def test_random_affine_rotates_the_other_way():
    image = torch.rand(3, 9, 9, generator=torch.Generator().manual_seed(0))
    left, right = (ar.Pipeline([ar.Rotate((angle, angle))])(image) for angle in (90, -90))
    assert torch.equal(v2.RandomAffine((90, 90))(image), right)
    assert torch.equal(v2.RandomRotation((90, 90))(image), left)
    rotated = A.Rotate((90, 90), p=1)(image=image.permute(1, 2, 0).numpy())["image"]
    np.testing.assert_allclose(rotated, left.permute(1, 2, 0), atol=1e-5)


def test_how_far_the_elastic_transforms_move():
    """On a ramp, the change of a value is its displacement."""
    torch.manual_seed(0)
    ramp = (torch.arange(224.0) / 224).expand(1, 224, 224).contiguous()

    def distance(transform):
        return torch.stack([(transform() - ramp)[0, 30:-30, 30:-30] for _ in range(8)]).std().item()

    pipeline, theirs = (
        ar.Pipeline([ar.Elastic(40, 4)], seed=0),
        A.Compose([A.ElasticTransform(40, 4, p=1)], seed=0),
    )
    ours = distance(lambda: pipeline(ramp))
    assert distance(lambda: v2.ElasticTransform(40, 4)(ramp)) / ours == pytest.approx(0.5, abs=0.07)
    by_albumentations = distance(lambda: torch.from_numpy(theirs(image=ramp[0].numpy())["image"]))
    assert by_albumentations / ours == pytest.approx(0.4, abs=0.07)


@pytest.mark.parametrize(
    ("step", "degrees"), [(ar.RandAugment(2, 9), 9), (ar.RandAugment.from_timm("rand-m9"), 27)]
)
def test_how_far_a_magnitude_of_nine_rotates(step, degrees):
    plan = ar.Pipeline([step], seed=0).plan(np.zeros((200, 8, 8, 3), np.uint8))
    assert set(re.findall(r"rotate .(\d+)", str(plan))) == {str(degrees)}


def test_torch_and_timm_smooth_over_all_classes():
    labels, logits = torch.tensor([0, 2]), torch.tensor([[1.0, 2, 4], [0, 3, 1]])
    _, targets = ar.Pipeline([ar.LabelSmoothing(0.1, spread="all")], classes=3)(
        torch.zeros(2, 1, 2, 2), labels
    )
    torch.testing.assert_close(
        F.cross_entropy(logits, targets), F.cross_entropy(logits, labels, label_smoothing=0.1)
    )
    torch.testing.assert_close(targets, timm.data.mixup.mixup_target(labels, 3, smoothing=0.1))
