import collections
import sys

import albumentations as A
import numpy as np
import pytest
import torch

import augreg as ar
from tests.support.strategies import pixels

IMAGES = pixels((6, 20, 24, 3))
PLAIN = ar.Pipeline([])(IMAGES)


def build(transform, *after, **options):
    return ar.Pipeline([ar.Albumentations(transform), *after], seed=0, **options)


@pytest.mark.parametrize("transform", [A.InvertImg(p=1), A.Transpose(p=1), A.Resize(7, 9)])
def test_it_gives_what_albumentations_gives(transform):
    expected = np.stack([transform(image=image)["image"] for image in IMAGES])
    assert torch.equal(build(transform, eval_steps=[])(IMAGES), ar.Pipeline([])(expected))


@pytest.mark.parametrize("transform", [A.Resize(7, 9), A.Compose([A.Blur(), A.PadIfNeeded(30, 30)])])
def test_preprocessing_that_would_vanish_in_evaluation_gets_a_warning(transform):
    with pytest.warns(UserWarning, match=r"A\.\w+ is preprocessing.* off in evaluation"):
        build(transform)


def test_our_steps_run_before_and_after_it_at_its_sizes():
    steps = [
        ar.Flip(p=1),
        ar.Albumentations(A.Crop(0, 0, 10, 12)),
        ar.CenterCrop(8),
        ar.Albumentations(A.InvertImg(p=1)),
    ]
    torch.testing.assert_close(ar.Pipeline(steps, eval_steps=[])(IMAGES), 1 - PLAIN.flip(3)[..., 2:10, 1:9])


@pytest.mark.parametrize("seed", [None, 1])
def test_its_children_draw_apart(seed):
    flips = A.Compose([A.HorizontalFlip(), A.VerticalFlip()], seed=seed)
    out = build(flips)(np.arange(4, dtype=np.float32).reshape(1, 2, 2, 1).repeat(600, axis=0) / 4)
    counts = collections.Counter(out[:, 0, 0, 0].tolist())
    assert len(counts) == 4 and all(115 < count < 185 for count in counts.values())


def test_it_is_the_same_for_any_workers():
    pipeline = build(A.Compose([A.OneOf([A.GaussNoise(), A.ISONoise()], p=1), A.Rotate(), A.CoarseDropout()]))
    data = ar.ArrayDataset(IMAGES[[0] * 6], [0] * 6)
    runs = [
        torch.cat(
            [x for x, _ in ar.DataLoader(data, pipeline, train=True, batch_size=size, num_workers=workers)]
        )
        for size, workers in ((4, 0), (1, 2))
    ]
    assert torch.equal(*runs) and len(runs[0].unique(dim=0)) == 6


def test_a_guarded_class_skips_only_what_may_turn():
    transform = A.Compose([A.OneOf([A.HorizontalFlip()], p=1), A.InvertImg(p=1), A.Crop(0, 0, 9, 9)])
    out, _ = build(transform, guard=ar.Guard([0]), eval_steps=[])(IMAGES[:2], [0, 1])
    torch.testing.assert_close(out, 1 - torch.stack([PLAIN[0], PLAIN[1].flip(2)])[..., :9, :9])


def test_a_file_names_transforms(tmp_path):
    path = tmp_path / "pipeline.yaml"
    path.write_text("version: 1\nsteps:\n  - Albumentations:\n      - VerticalFlip: {p: 1}\n      - NoOp\n")
    assert torch.equal(ar.Pipeline.load(path)(IMAGES), PLAIN.flip(2))


@pytest.mark.parametrize(
    "entry",
    ["Lambda: {image: print}", "os.system", "load: {filepath_or_buffer: x}", "TextImage", "Blur: {limit: 3}"],
)
def test_a_file_names_nothing_else(tmp_path, entry):
    path = tmp_path / "pipeline.yaml"
    path.write_text(f"version: 1\nsteps:\n  - Albumentations:\n      - {entry}\n")
    with pytest.raises(ValueError, match=r"line 4: .*(not an albumentations transform|no argument)"):
        ar.Pipeline.load(path)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ar.Pipeline([A.Blur()]), r"Wrap it in ar\.Albumentations"),
        (lambda: build(A.Compose([A.Normalize()])), r"ar\.Normalize"),
        (lambda: build(A.Blur(), backend="torch"), "CPU only"),
        (lambda: build(print), "an albumentations transform"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()


def test_without_the_library_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "albumentations", None)
    with pytest.raises(ImportError, match="pip install albumentations"):
        ar.Albumentations(None)
