"""What is in a batch: views, modes, clips and targets, and that planning ahead changes none of it."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data as stock

import augreg as ar
from augreg.data.loading import schedule
from augreg.planning.program import Program
from tests.support.strategies import pixels

IMAGES, LABELS = pixels((23, 12, 12, 3)), np.arange(23) % 4
DATA = ar.ArrayDataset(IMAGES, LABELS)
WAYS = [{}, {"num_workers": 1}, {"device": "cpu"}, {"device": "cpu", "num_workers": 1}]


def load(dataset, pipeline, **options):
    return ar.DataLoader(dataset, pipeline, **{"train": True, "batch_size": 5} | options)


def same(actual, expected, atol=0):
    torch.testing.assert_close(actual, expected, atol=atol, rtol=0)


@pytest.mark.parametrize("dataset", [DATA, list(DATA)], ids=["arrays", "samples"])
@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ([ar.RandAugment(), ar.Erase(), ar.GaussianNoise(0.1)], {}),
        ([ar.OneOf([ar.MixUp(), ar.CutMix()]), ar.LabelSmoothing(0.1)], {}),
        ([ar.CutMix(), ar.RandomResizedCrop(8)], {"channels_last": True, "dtype": torch.bfloat16}),
        ([ar.Flip(), ar.Rotate(180), ar.LabelNoise(0.3)], {"guard": ar.Guard.glyphs(relabel=True)}),
        ([ar.Group([ar.Rotate(30)], epochs=(1, 2)), ar.Group([ar.Flip()], classes=["b"])], {}),
    ],
)
def test_planning_ahead_gives_what_a_call_for_each_batch_gives(monkeypatch, dataset, steps, options):
    monkeypatch.setattr(schedule, "_SAMPLES_IN_A_PLAN", (20, 20))
    monkeypatch.setattr(schedule, "_VALUES_IN_A_JOB", (11 * IMAGES[0].size,) * 2)
    pipeline = ar.Pipeline(steps, classes=list("bdpq"), seed=0, **options)
    order = np.random.default_rng(0).permutation(23).tolist()
    loader, batches = load(dataset, pipeline, sampler=order), [order[at : at + 5] for at in range(0, 23, 5)]
    for epoch in range(2):
        same(list(loader), [pipeline(IMAGES[ids], LABELS[ids], ids, epoch) for ids in batches], 1e-6)


@pytest.mark.parametrize("dataset", [stock.Subset(DATA, range(20)), list(DATA)], ids=["arrays", "samples"])
def test_an_epoch_takes_one_plan(monkeypatch, dataset):
    plans, plan = [], Program.plan
    monkeypatch.setattr(Program, "plan", lambda self, samples: plans.append(samples) or plan(self, samples))
    list(load(dataset, ar.Pipeline([ar.Flip()]), shuffle=True))
    assert len(plans) == 1


def test_few_samples_are_planned_ahead_if_their_plans_are_large(monkeypatch):
    plans, plan = [], Program.plan
    monkeypatch.setattr(Program, "plan", lambda self, samples: plans.append(samples) or plan(self, samples))
    list(load(DATA, ar.Pipeline([ar.GridDistortion()]), sampler=[0] * 150, batch_size=10))
    assert [len(samples.sizes) for samples in plans] == [60, 60, 30]


def test_images_of_another_size_than_expected_are_planned_again():
    samples = [(image[: 12 - n // 7], 0) for n, image in enumerate(IMAGES)]
    pipeline = ar.Pipeline([ar.RandomCrop(6)], seed=0)
    expected = pipeline([image for image, _ in samples], ids=range(23), epoch=0)
    same(torch.cat([images for images, _ in load(samples, pipeline)]), expected)


@pytest.mark.parametrize("options", [{}, {"device": "cpu"}])
def test_a_sampler_that_reacts_to_the_training_is_not_read_ahead(options):
    def sampler():
        while len(seen) < 4:
            yield len(seen)

    seen = []
    for _, labels in load(DATA, ar.Pipeline([]), sampler=sampler(), batch_size=1, **options):
        seen.append(labels.item())
    assert seen == [0, 1, 2, 3]


@pytest.mark.parametrize("options", [{}, {"device": "cpu"}], ids=str)
@pytest.mark.parametrize("bad", ["label 9", "NaN"])
def test_a_bad_sample_costs_only_its_own_batch(bad, options):
    images, labels = IMAGES / np.float32(255), LABELS.copy()
    pipeline = ar.Pipeline([ar.LabelNoise(0.1), ar.Solarize(), ar.MixUp()], classes=4, seed=0)
    expected = list(load(ar.ArrayDataset(images, labels), pipeline))
    images[7], labels[7] = (np.nan, 0) if bad == "NaN" else (0, 9)
    batches = iter(load(ar.ArrayDataset(images, labels), pipeline, **options))
    first = next(batches)
    with pytest.raises(ValueError, match=bad):
        next(batches)
    same([first, *batches], [expected[0], *expected[2:]], 1e-6)


@pytest.mark.parametrize("options", [{}, {"device": "cpu"}], ids=str)
@pytest.mark.parametrize("guard", [None, ar.Guard(["0"])])
def test_an_image_and_its_label_are_read_together(monkeypatch, guard, options):
    def fill(labels):
        """An image's left half holds its label, and its right half is white."""
        dataset.labels[:], dataset.images[:, :, 6:] = labels, 255
        dataset.images[:, :, :6] = labels[:, None, None, None]

    monkeypatch.setattr(schedule, "_VALUES_IN_A_JOB", (5 * IMAGES[0].size,) * 2)
    dataset, seen = ar.ArrayDataset(IMAGES.copy(), LABELS.copy()), []
    fill(LABELS)
    pipeline = ar.Pipeline([ar.Flip(p=1)], classes=4, guard=guard)
    for images, labels in load(dataset, pipeline, batch_size=2, **options):
        assert (255 * images.amin((1, 2, 3))).round().tolist() == labels.tolist()
        flipped = images[:, 0, 0, 0] == 1  # the guard must have judged the label that is delivered
        assert flipped.tolist() == [guard is None or label != 0 for label in labels]
        seen += labels.tolist()
        fill((LABELS + 1) % 4)
    assert seen[-10:] == ((LABELS + 1) % 4)[-10:].tolist()


@pytest.mark.parametrize("way", ["calls", "arrays", "device"])
def test_a_users_draw_is_not_run_ahead(way):
    @dataclass(frozen=True)
    class Lift(ar.PixelStep):
        def draw(self, rng, size):
            return (np.full(len(rng), strength),)

        def apply(self, images, amount):
            return 0 * images + amount.view(-1, 1, 1, 1)

    pipeline = ar.Pipeline([Lift()])
    loader = load(DATA, pipeline, batch_size=1, device="cpu" if way == "device" else None)
    results = map(pipeline, IMAGES) if way == "calls" else (images for images, _ in loader)
    for step in range(len(IMAGES)):
        strength = step / 32
        assert next(results).mean() == strength


@pytest.mark.slow
@pytest.mark.parametrize("options", WAYS, ids=str)
@pytest.mark.parametrize("batching", ["list", "pad"])
def test_listed_and_padded_images_come_as_from_a_call(batching, options):
    mixed = [(image[: 12 - n % 3], label) for n, (image, label) in enumerate(DATA)]
    pipeline = ar.Pipeline([ar.Flip(), ar.GaussianNoise(0.1)], batching=batching, seed=0)
    for dataset in (DATA, mixed):
        batches = list(load(dataset, pipeline, views=2, **options))
        assert len(batches) == 5
        for start, ((first, second), labels) in zip(range(0, 23, 5), batches, strict=True):
            ids = range(23)[start : start + 5]
            expected, _ = pipeline([dataset[n][0] for n in ids], labels, ids, 0)
            same((first, labels), (expected, torch.from_numpy(LABELS[ids])))
            assert type(first) is type(second) is type(expected)


@pytest.mark.parametrize("options", WAYS[2:], ids=str)
def test_external_steps_run_on_the_host_before_the_transfer(options):
    import albumentations

    dropout = ar.Albumentations(albumentations.PixelDropout(0.3, p=1))
    pipeline = ar.Pipeline([ar.Flip(), dropout, ar.RandomCrop(8)], seed=0)
    same(list(load(list(DATA), pipeline, views=2, **options)), list(load(DATA, pipeline, views=2)))


def test_labels_that_are_no_numbers_pass():
    names = np.array([f"n{n}" for n in range(23)])
    batches = list(load(ar.ArrayDataset(IMAGES, names), ar.Pipeline([])))
    assert [list(labels) for _, labels in batches] == [list(names[at : at + 5]) for at in range(0, 23, 5)]


@pytest.mark.parametrize("options", WAYS, ids=str)
def test_a_list_of_pipelines_gives_independent_views_of_any_size(options):
    large, small = (
        ar.Pipeline([ar.RandomResizedCrop(size), ar.GaussianNoise(0.1)], seed=0) for size in (8, 4)
    )
    for ((first, second, third), labels), plain in zip(
        load(DATA, [large, large, small], **options), load(DATA, large), strict=True
    ):
        same((first, labels), plain)
        assert (first != second).flatten(1).any(1).all() and third.shape[1:] == (3, 4, 4)
    (first, second), _ = next(iter(load(DATA, [large, small], train=False, **options)))
    same([first, second], [one.for_eval()(IMAGES[:5]) for one in (large, small)])


def test_a_list_of_pipelines_resumes_with_its_seeds():
    loader, resumed = (load(DATA, [ar.Pipeline([ar.Rotate(30)]) for _ in "ab"], shuffle=True) for _ in "ab")
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    same(list(resumed), list(batches))


def test_a_loader_that_accelerate_has_built_takes_a_new_pipeline():
    ours = load(DATA, ar.Pipeline([]))
    rebuilt = stock.DataLoader(ours.dataset, batch_sampler=ours.batch_sampler, collate_fn=ours.collate_fn)
    ours.pipeline = ar.Pipeline([ar.CenterCrop(4)])
    assert next(iter(rebuilt))[0].shape == (5, 3, 4, 4)


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("form", [lambda image: image, np.array, lambda image: tensor(np.array(image))])
def test_a_mode_converts_each_image_as_pillow_shows_it(mode, form):
    rgba = Image.fromarray(pixels((12, 12, 4)))
    images = [rgba.convert(kind) for kind in ("RGBA", "L", "RGB", "LA")]
    white = Image.new("RGBA", rgba.size, "white")
    shown = [Image.alpha_composite(white, image.convert("RGBA")).convert(mode) for image in images]
    expected = torch.stack([tensor(np.array(image)) for image in shown]) / 255
    same(next(iter(load(list(map(form, images)), ar.Pipeline([]), mode=mode))), expected, 1.01 / 255)


def tensor(image):
    return torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)


@pytest.mark.parametrize("options", WAYS[:3], ids=str)
def test_a_three_channel_normalize_takes_gray_images(options):
    gray, pipeline = IMAGES[..., 0], ar.Pipeline([ar.Normalize((0.1, 0.2, 0.3), 0.5)])
    expected = pipeline(gray[:5, ..., None].repeat(3, -1))
    mixed = [(Image.fromarray(image).convert("RGB" if n % 2 else "L"), 0) for n, image in enumerate(gray)]
    for dataset in (ar.ArrayDataset(gray, LABELS), ar.ArrayDataset(torch.from_numpy(gray), LABELS), mixed):
        same(next(iter(load(dataset, pipeline, **options)))[0], expected)


@pytest.mark.parametrize(
    ("dataset", "pipeline", "options", "message"),
    [
        (DATA, [], {}, "or a list"),
        (DATA, [ar.Pipeline([])] * 2, {"views": 2}, "not both"),
        (DATA, [ar.Pipeline([]), ar.Pipeline([ar.MixUp()], classes=4)], {}, "share one target"),
        (DATA, ar.Pipeline([]), {"mode": "rgb"}, "mode"),
        ([pixels((9, 9, 6))], ar.Pipeline([]), {"mode": "RGB"}, "6 channels"),
        (ar.ArrayDataset(pixels((2, 9, 9, 6)), [0, 0]), ar.Pipeline([]), {"mode": "L"}, "6 channels"),
        (DATA, ar.Pipeline([], clips=True), {}, "a clip has 4 axes"),
    ],
)
def test_mistakes_are_named(dataset, pipeline, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        list(load(dataset, pipeline, **options))


@pytest.mark.parametrize("options", WAYS[1:], ids=str)
def test_a_users_step_sees_only_real_images(options):
    shapes = []

    @dataclass(frozen=True)
    class Spy(ar.PixelStep):
        def apply(self, images):
            shapes.append(images.shape[1:])
            return images

    assert len(list(load(DATA, ar.Pipeline([Spy()]), **options))) == 5 and set(shapes) <= {(3, 12, 12)}


@pytest.mark.parametrize("options", WAYS, ids=str)
def test_a_default_dtype_of_float64_changes_nothing(options):
    pipeline = ar.Pipeline([ar.Rotate(20), ar.MixUp()], classes=4, seed=0)
    expected = list(load(DATA, pipeline))
    torch.set_default_dtype(torch.float64)
    try:
        same(list(load(list(DATA), pipeline, **options)), expected)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("options", WAYS, ids=str)
def test_clips(options):
    clips, pipeline = (
        pixels((4, 3, 130, 140, 3)),
        ar.Pipeline([ar.RandomCrop(8), ar.Flip()], clips=True, seed=0),
    )
    expected = pipeline(clips, LABELS[:4], range(4), 0)
    for dataset in (ar.ArrayDataset(clips, LABELS[:4]), [(list(clip), n) for n, clip in enumerate(clips)]):
        same(list(load(dataset, pipeline, **options)), [expected])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_batches_of_one_run_may_be_kept_and_changed(dtype):
    (first, _), (second, _), *_ = load(DATA, ar.Pipeline([], dtype=dtype))
    weight, before = torch.ones((), requires_grad=True), first.clone()
    loss = (weight * first).sum()
    second.zero_()
    loss.backward()
    assert torch.equal(first, before)
    assert dtype == torch.bfloat16 or first.untyped_storage().nbytes() == first.nbytes


def annotated(n):
    image = pixels((140 + n, 150, 3), seed=n)
    objects = {"boxes": np.array([[20, 30, 100 + n, 120]]), "labels": np.array([n])}
    return {"image": image, "mask": image[..., 0] // 32, "objects": objects, "name": n}


def with_targets(targets, size=16):
    return ar.Pipeline([ar.RandomResizedCrop(size), ar.Flip(), ar.Rotate(20)], targets=targets, seed=0)


@pytest.mark.parametrize("options", WAYS, ids=str)
def test_declared_targets_follow_as_in_a_direct_call(options):
    samples, kinds = (
        list(map(annotated, range(4))),
        {"mask": ar.Segmentation(), "objects": ar.Objects("xyxy")},
    )
    columns, expected = {key: [sample[key] for sample in samples] for key in samples[0]}, {}
    for key, kind in kinds.items():
        expected["image"], expected[key] = with_targets(kind)(columns["image"], columns[key], range(4), 0)
        pairs = list(zip(columns["image"], columns[key], strict=True))
        same(list(load(pairs, with_targets(kind), **options)), [(expected["image"], expected[key])], 1e-4)
    same(list(load(samples, with_targets(kinds), **options)), [expected | {"name": torch.arange(4)}], 1e-4)


@pytest.mark.parametrize("options", [{}, {"device": "cpu"}], ids=str)
@pytest.mark.parametrize("kind", ["arrays", "pairs", "dicts"])
def test_each_view_has_its_own_mask(kind, options):
    masks = IMAGES[..., 0] // 2
    arrays, targets = ar.ArrayDataset(masks, masks), ar.Segmentation()
    dataset = {"arrays": arrays, "pairs": list(arrays), "dicts": [{"image": x, "mask": x} for x in masks]}[
        kind
    ]
    targets = {"mask": targets} if kind == "dicts" else targets
    pipelines = [ar.Pipeline([ar.RandomCrop(size), ar.Flip()], targets=targets) for size in (8, 5)]
    for batch in load(dataset, pipelines, shuffle=True, **options):
        images, masks = (batch["image"], batch["mask"]) if kind == "dicts" else batch
        same([(255 * view[:, 0]).round().long() for view in images], masks)


@pytest.mark.slow
@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("options", [{}, {"device": "cpu", "num_workers": 1}], ids=str)
def test_a_bad_annotation_is_named_by_its_index(train, options):
    samples = [(IMAGES[n], np.zeros((5, 5) if n == 17 else (12, 12), np.uint8)) for n in range(23)]
    with pytest.raises(ValueError, match=r"\b17\b"):
        list(load(samples, with_targets(ar.Segmentation()), train=train, **options))
