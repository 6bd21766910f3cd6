import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import stats

import augreg as ar


def blank(count):
    return np.zeros((count, 2, 2, 1), np.uint8)


def test_smoothing_spreads_over_the_other_classes():
    _, targets = ar.Pipeline([ar.LabelSmoothing(0.1)], classes=4)(blank(1), [0])
    torch.testing.assert_close(targets, torch.tensor([[0.9, 0.1 / 3, 0.1 / 3, 0.1 / 3]]))


def test_smoothing_over_all_classes_is_torchs():
    labels, logits = torch.tensor([0, 3, 1]), torch.randn(3, 4, generator=torch.Generator().manual_seed(0))
    _, targets = ar.Pipeline([ar.LabelSmoothing(0.1, "all")], classes=4)(blank(3), labels)
    torch.testing.assert_close(targets[0], torch.tensor([0.925, 0.025, 0.025, 0.025]))
    torch.testing.assert_close(
        F.cross_entropy(logits, targets), F.cross_entropy(logits, labels, label_smoothing=0.1)
    )


def test_smoothing_is_a_target_transform():
    torch.testing.assert_close(ar.LabelSmoothing(0.2, classes=3)(1), torch.tensor([0.1, 0.8, 0.1]))


@pytest.mark.parametrize(("label", "message"), [(-100, "-100"), (4, "label 4"), (0.5, "integer class")])
def test_a_label_that_is_no_class_is_named(label, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ar.Pipeline([ar.LabelSmoothing(0.1)], classes=4)(blank(2), [0, label])


@pytest.mark.parametrize(("classes", "message"), [(1, "one class only"), (None, "classes=")])
def test_smoothing_needs_classes(classes, message):
    with pytest.raises(ValueError, match=message):
        ar.Pipeline([ar.LabelSmoothing(0.1)], classes=classes)


@pytest.mark.parametrize(
    "targets", [torch.rand(3, 5, dtype=torch.float64), torch.ones(3, 2, dtype=torch.bool)]
)
def test_other_targets_pass_untouched(targets):
    result = ar.Pipeline([ar.Flip()])(blank(3), targets)[1]
    assert result.dtype == targets.dtype and torch.equal(result, targets)


def test_label_noise_is_one_mistake_per_sample_for_good():
    pipeline, ids = ar.Pipeline([ar.LabelNoise(0.3)], classes=4, seed=0), np.arange(6000)
    labels = pipeline(blank(6000), ids * 0 + 2, ids=ids, epoch=0)[1]
    np.testing.assert_allclose(labels.bincount() / 6000, [0.1, 0.1, 0.7, 0.1], atol=0.015)
    again = [5, 5, 5, *range(99, 0, -1)]
    assert torch.equal(pipeline(blank(102), [2] * 102, ids=again, epoch=7)[1], labels[again])
    with pytest.raises(ValueError, match="needs ids"):
        pipeline(blank(2), [0, 1])


@pytest.mark.parametrize("mixer", [ar.MixUp(0.8), ar.CutMix(), ar.OneOf([ar.MixUp(), ar.CutMix()], p=0.7)])
def test_mixed_labels_weigh_what_the_pixels_hold(mixer):
    labels = np.arange(60) % 3
    images = np.eye(3, dtype=np.float32)[labels][:, None, None].repeat(13, 1).repeat(17, 2)
    out, targets = ar.Pipeline([mixer], classes=3, seed=0)(images, labels)
    torch.testing.assert_close(out.mean((2, 3)), targets)
    assert len(targets.amax(1).unique()) > 15
    _, smoothed = ar.Pipeline([ar.LabelSmoothing(0.3, "all"), mixer], classes=3, seed=0)(images, labels)
    torch.testing.assert_close(smoothed, 0.7 * targets + 0.1)


@pytest.mark.parametrize("alpha", [0.3, 1, 8])
def test_mixup_weights_are_beta_distributed(alpha):
    _, targets = ar.Pipeline([ar.MixUp(alpha)], classes=2000, seed=0)(blank(2000), np.arange(2000))
    assert stats.kstest(targets.diagonal(), stats.beta(alpha, alpha).cdf).pvalue > 0.01


def test_a_batch_of_one_is_not_mixed():
    assert ar.Pipeline([ar.CutMix()], classes=2)(blank(1), [1])[1].tolist() == [[0, 1]]
