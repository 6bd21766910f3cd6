"""Mosaic, CopyPaste and MixUp: every pixel says which sample and place it shows, and the targets must agree."""

import numpy as np
import pytest
import torch
from PIL import Image

import augreg as ar
from tests.targets.test_paint import CUT, bounds

SIZES = [(30, 40), (44, 36), (40, 40), (24, 52), (37, 41)]
FILL = (0.0, 0.0, -1.0)
IDS = range(len(SIZES))
AROUND = {
    "alone": ([], []),
    "yolo": ([], [ar.Scale(0.5), ar.Shift(6), ar.Flip()]),
    "turned": ([ar.Flip(), ar.RandomResizedCrop(34)], [ar.Rotate(180), ar.Tilt(30), ar.Scale((0.6, 1.2))]),
    "bent": (
        [CUT, ar.Flip("vertical")],
        [ar.Scale((0.6, 1)), ar.Elastic(60, 8), CUT, ar.CenterCrop((40, 44))],
    ),
}


def ramps(sizes=SIZES):
    """Images of x, y and the sample's number."""
    grids = [np.mgrid[:height, :width][::-1] + 0.5 for height, width in sizes]
    return [np.dstack([*grid, np.full_like(grid[0], n)]).astype(np.float32) for n, grid in enumerate(grids)]


def shapes(sizes=SIZES, kind="polygons"):
    """Two rectangles in each image, with a keypoint each, and an image and a mask that show their labels."""
    images, samples = [], []
    for n, (height, width) in enumerate(sizes):
        boxes = np.array([[1 + n, 2, width // 2, height - 8], [width // 2 + 2, 6 - n, width - 2, height - 1]])
        image, labels = np.zeros((height, width), np.uint8), [2 * n + 1, 2 * n + 2]
        for (left, top, right, bottom), label in zip(boxes, labels, strict=True):
            image[top:bottom, left:right] = label
        sample = {
            "boxes": boxes,
            "labels": labels,
            "area": [0, 0],
            "name": labels[0] * 10,
            "tags": list(map(str, labels)),
        }
        sample["keypoints"] = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2
        if kind != "boxes":
            sample[kind] = (
                image == np.c_[labels][..., None] if kind == "masks" else boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]]
            )
        images.append(image)
        samples.append({"objects": sample, "mask": image})
    return images, samples


def mosaic(name, size=48, **options):
    before, after = AROUND[name]
    return ar.Pipeline([*before, ar.Mosaic(size), *after], seed=1, **options)


def test_a_mosaic_is_four_images_that_meet_at_a_point():
    images = list(np.random.default_rng(0).integers(0, 256, (5, 16, 20, 3), np.uint8))
    pipeline = ar.Pipeline([ar.Mosaic(20), ar.RandomCrop(60, padding=20)], classes=5, seed=0, fill=0.5)
    plan, (out, labels) = pipeline.plan(images, list(IDS)), pipeline(images, list(IDS))
    assert "in 1 pass" in str(plan)
    for n in IDS:
        partners = [int(word.strip("#,")) for word in plan.caption(n)[0].split() if "#" in word]
        a, b, c, d = (images[row] / 255 for row in (n, *partners))
        x, y, _ = (plan.matrices[n] @ [0, 0, 1]).round().astype(int)
        expected = np.full((60, 60, 3), 0.5)
        expected[y : y + 32, x : x + 40] = np.vstack([np.hstack([a, b]), np.hstack([c, d])])
        np.testing.assert_allclose(out[n].permute(1, 2, 0), expected, atol=1e-6)
        assert labels[n, [n, *partners]].tolist() == [0.25] * 4


@pytest.mark.parametrize("name", AROUND)
def test_masks_paired_images_and_labels_show_what_a_mosaic_shows(name):
    images = ramps()
    given = {"mask": [one[..., 2].astype(int) for one in images], "copy": images, "label": list(IDS)}
    given["odd"] = [one % 2 for one in given["mask"]]
    targets = {"mask": ar.Segmentation(-1), "copy": ar.PairedImage(fill=FILL), "odd": ar.BinaryMasks()}
    options = {"classes": 5, "targets": targets, "fill": FILL}
    out, moved = mosaic(name, **options)(images, given)
    other, their = mosaic(name, backend="torch", **options)(images, given)
    torch.testing.assert_close((other, their), (out, moved), atol=2e-3, rtol=0)
    torch.testing.assert_close(moved["copy"], out, atol=0.02, rtol=0)
    assert ((out[:, 2] - moved["mask"]).abs() < 1e-3).all() and len(moved["mask"].unique()) == 6
    assert (moved["odd"][:, 0] == (moved["mask"] > 0) * (moved["mask"] % 2)).all()
    areas = (moved["mask"][:, None] == torch.arange(5)[:, None, None]).sum((2, 3))
    torch.testing.assert_close(moved["label"], areas / areas.sum(1, keepdim=True), atol=0.03, rtol=0)


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_large_mosaics_which_go_piece_by_piece_have_no_gaps(backend):
    images = ramps([(60, 60)] * 5)
    steps = [ar.Mosaic(200), ar.OneOf([ar.Rotate(40), ar.Flip()])]
    pipeline = ar.Pipeline(steps, targets=ar.Segmentation(-1), fill=FILL, seed=0, backend=backend)
    out, masks = pipeline(images, [one[..., 2].astype(int) for one in images])
    assert ((out[:, 2] - masks).abs() < 1e-3).all() and (masks[:, 70:130, 70:130] >= 0).all()


@pytest.mark.parametrize("kind", ["boxes", "polygons", "masks"])
@pytest.mark.parametrize("name", AROUND)
def test_objects_fit_their_paint_in_a_mosaic(name, kind):
    images, given = shapes(kind=kind)
    objects = ar.Objects("xyxy", fit="corners", keypoints=ar.Keypoints(swap=[]), fields=["tags"])
    pipeline = mosaic(name, targets={"objects": objects, "mask": ar.Segmentation(0)}, interpolation="nearest")
    for entry in given:
        del entry["objects"]["area"]
    checked = check_objects(*pipeline(images, given))
    assert checked > 6


def check_objects(out, moved):
    checked = 0
    for n, (paint, result) in enumerate(
        zip((out[:, 0] * 255).round().numpy(), moved["objects"], strict=True)
    ):
        labels = result["labels"].tolist()
        assert (paint != moved["mask"][n].numpy()).mean() < 0.1
        paint = moved["mask"][n].numpy()
        assert (
            labels == (2 * result["source"] + result["index"] + 1).tolist() and result["name"] == 20 * n + 10
        )
        assert result["tags"] == list(map(str, labels))
        assert {label for label in np.unique(paint) if label and (paint == label).sum() > 30} <= set(labels)
        for at, label in enumerate(labels):
            (x, y, visibility), own = result["keypoints"][at, 0], paint == label
            assert (
                not visibility or own[max(int(y) - 1, 0) : int(y) + 2, max(int(x) - 1, 0) : int(x) + 2].any()
            )
            if own.sum() > 40:
                spare = (result["boxes"][at].numpy() - bounds(own)) * [-1, -1, 1, 1]
                assert spare.min() > -1.6 and np.median(spare) < 1.5
                assert "masks" not in result or (result["masks"][at].numpy() != own).sum() < 0.25 * own.sum()
                checked += 1
    return checked


@pytest.mark.parametrize("kind", ["polygons", "masks"])
@pytest.mark.parametrize(
    "steps",
    [
        [ar.Resize((40, 48)), ar.Shift(10), ar.CopyPaste()],
        [ar.Letterbox(48), ar.Rotate(90), ar.CopyPaste(1), ar.Flip(), ar.Scale(0.2)],
        [ar.Mosaic(48), ar.Scale((0.8, 1)), ar.CopyPaste(0.5), ar.Flip()],
    ],
    ids=["alone", "warped", "mosaic"],
)
def test_pasted_objects_and_what_they_cover_fit_their_paint(steps, kind):
    images, given = shapes(SIZES, kind)
    objects = ar.Objects("xyxy", keypoints=ar.Keypoints(swap=[]), fields=["tags", "area"])
    targets = {"objects": objects, "mask": ar.Segmentation(0)}
    pipeline = ar.Pipeline(steps, targets=targets, interpolation="nearest", seed=0)
    out, moved = pipeline(images, given, IDS, 0)
    assert torch.equal(pipeline.changed(backend="torch")(images, given, IDS, 0)[0], out)
    for paint, result in zip(moved["mask"], moved["objects"], strict=True):
        for label in result["labels"].unique():  # a picture may show an object twice
            own, painted = result["labels"] == label, paint == label
            assert (result["masks"][own].any(0) != painted).sum() <= 12 + 0.15 * painted.sum()
            assert abs(result["area"][own].sum() - painted.sum()) <= 15 + 0.15 * painted.sum()
    assert isinstance(steps[0], ar.Mosaic) or check_objects(out, moved) > 8


def test_copy_paste_takes_its_fraction_and_drops_what_is_hidden():
    squares = [[x, 0, x + 4, 0, x + 4, 8, x, 8] for x in range(0, 20, 4)]
    full = {"boxes": [[0, 0, 1, 1]] * 5, "labels": range(5), "polygons": squares, "iscrowd": [0, 0, 0, 0, 1]}
    boxes = {"boxes": [[1, 1, 15, 7], [10, 1, 18, 7]], "labels": [8, 9], "iscrowd": [0, 0]}
    images = np.zeros((2, 8, 20, 3), np.uint8)
    images[0] = 255
    out, (_, result) = ar.Pipeline([ar.CopyPaste(1)], targets=ar.Objects("xyxy"))(images, [full, boxes])
    assert result["labels"].tolist() == [9, 0, 1, 2, 3] and result["boxes"][0].tolist() == [16, 1, 18, 7]
    assert out[1, 0, 0].tolist() == [1] * 16 + [0] * 4 and out[0].all()
    _, (_, half) = ar.Pipeline([ar.CopyPaste(0.5)], targets=ar.Objects("xyxy"))(images, [full, boxes])
    assert (half["source"] == 0).sum() == 2
    with pytest.raises(ValueError, match="only boxes"):
        ar.Pipeline([ar.CopyPaste()], targets=ar.Objects("xyxy"))(images, [boxes, boxes])


def test_mixup_keeps_both_samples_objects():
    images, given = (
        np.zeros((2, 10, 10, 3), np.uint8),
        [{"boxes": [[n, 0, 5, 5]], "labels": [n]} for n in (1, 2)],
    )
    pipeline = ar.Pipeline([ar.MixUp(32), ar.Flip(p=1)], targets=ar.Objects("xyxy"))
    first, second = pipeline(images, given)[1]
    assert first["boxes"].tolist() == second["boxes"].flip(0).tolist() == [[5, 0, 9, 5], [5, 0, 8, 5]]
    assert pipeline(images[:1], given[:1])[1][0]["labels"].tolist() == [1]


@pytest.mark.parametrize("mixer", [ar.MixUp(4), ar.CutMix()], ids=["MixUp", "CutMix"])
def test_labels_weigh_the_pixels_of_a_mixed_mosaic(mixer):
    images = [np.broadcast_to(np.eye(5, dtype=np.float32)[n], (40, 40, 5)) for n in IDS]
    out, labels = ar.Pipeline([ar.Mosaic(40), mixer], classes=5, seed=0)(np.array(images), list(IDS))
    torch.testing.assert_close(labels, out.mean((2, 3)), atol=1e-4, rtol=0)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_small_batch_repeats_its_images(count):
    steps = [ar.Mosaic(8), ar.RandomCrop(24, padding=8)]
    labels = ar.Pipeline(steps, classes=3)(np.zeros((count, 8, 8, 3), np.uint8), list(range(count)))[1]
    assert (labels[:, :count] >= 0.25).all() and torch.allclose(labels.sum(1), torch.ones(count))


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_a_skipped_mosaic_is_a_letterbox(interpolation):
    images = [np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8) for size in SIZES]
    given, options = {"mask": shapes()[0]}, {"fill": 0.4, "interpolation": interpolation}
    options["targets"] = {"mask": ar.Segmentation()}
    expected = ar.Pipeline([ar.Letterbox((33, 50))], **options)(images, given)
    for step in [ar.Mosaic((33, 50), p=0), ar.Group([ar.Mosaic((33, 50)), ar.Scale(0.5)], epochs=(0, 2))]:
        out, moved = ar.Pipeline([step], **options)(images, given, IDS, 2)
        torch.testing.assert_close(
            (out, moved["mask"]), (expected[0], expected[1]["mask"]), atol=1e-4, rtol=0
        )


@pytest.mark.parametrize("relabel", [False, True])
def test_the_guard_judges_every_class_in_a_mosaic(relabel):
    images, classes = ramps([(20, 20)] * 12), [1] + [0] * 11
    given = {"mask": [np.full((20, 20), one) for one in classes], "label": classes}
    given["objects"] = [{"boxes": [[0, 0, 20, 20]], "labels": [one]} for one in classes]
    options = {
        "classes": ["o", "b", "d"],
        "guard": ar.Guard({"b": {"hflip": "d"}}, relabel=relabel),
        "seed": 0,
    }
    targets = {"mask": ar.Segmentation(), "objects": ar.Objects("xyxy")}
    steps = [ar.Mosaic(20), ar.RandomCrop(60, padding=20), ar.Flip(p=0.9)]
    pipeline = ar.Pipeline(steps, targets=targets, **options)
    mirrored = np.linalg.det(pipeline.plan(images, given).matrices) < 0
    out, moved = pipeline(images, given)
    has_b = np.array([0 in one["source"] for one in moved["objects"]])
    assert has_b.sum() > 1 and mirrored[~has_b].any() and mirrored[has_b].any() == relabel
    for n in np.flatnonzero(has_b):
        shown = 2 if mirrored[n] else 1
        assert moved["objects"][n]["labels"].max() == shown and moved["label"][n, shown] == 0.25
        assert (moved["mask"][n][(out[n, 2] == 0) & (out[n, 0] > 0)] == shown).all()


@pytest.mark.parametrize("options", [{"num_workers": 1}, {"device": "cpu"}, {"reduce": True}], ids=str)
def test_the_loader_gives_the_same_mosaics(options, tmp_path):
    for n, image in enumerate(ramps([(160, 200)] * 3 + [(200, 144)] * 3)):
        (tmp_path / str(n % 2)).mkdir(exist_ok=True)
        Image.fromarray((image * (1, 1, 40)).astype(np.uint8)).save(
            tmp_path / str(n % 2) / f"{n}.jpg", quality=98
        )
    pipeline, options = mosaic("yolo", 32, classes=2), dict(options)
    reduce, given = options.pop("reduce", False), {"train": True, "batch_size": 4}
    plain = list(ar.DataLoader(ar.ImageFolder(tmp_path), pipeline, **given))
    other = list(ar.DataLoader(ar.ImageFolder(tmp_path, reduce=reduce), pipeline, **given, **options))
    torch.testing.assert_close(other, plain, atol=0.03 if reduce else 1e-4, rtol=0)
    assert len(plain[1][0]) == 2 and not (reduce and torch.equal(other[0][0], plain[0][0]))


def test_arrays_clips_and_lists_give_the_same_mosaics():
    images, labels = np.random.default_rng(0).integers(0, 256, (10, 20, 24, 3), np.uint8), np.arange(10) % 2
    pipeline = mosaic("yolo", 24, classes=2)
    batches = list(ar.DataLoader(ar.ArrayDataset(images, labels), pipeline, train=True, batch_size=4))
    out, soft = pipeline(images[4:8], labels[4:8], range(4, 8), 0)
    torch.testing.assert_close(list(batches[1]), [out, soft])
    clips = pipeline.changed(clips=True)(
        np.stack([images[4:8], 255 - images[4:8]], 1), labels[4:8], range(4, 8), 0
    )[0]
    assert torch.equal(clips[:, 0], out) and not torch.equal(clips[:, 1], out)
    varied = pipeline.changed(steps=[ar.Mosaic(24), ar.RandomResize(0.4)], batching="list")
    listed = [varied.changed(backend=name)(images, labels, range(10), 0)[0] for name in ("cpu", "torch")]
    torch.testing.assert_close(*listed, atol=1e-4, rtol=0)
    assert len({one.shape for one in listed[0]}) > 2


@pytest.mark.parametrize(
    ("steps", "options", "message"),
    [
        ([ar.Mosaic(8)], {"targets": ar.Keypoints(swap=[])}, "Keypoints can't describe"),
        ([ar.Mosaic(8), ar.Mosaic(8)], {}, "only one Mosaic"),
        ([ar.CutMix(), ar.Mosaic(8)], {}, "Move CutMix after"),
        ([ar.Flip(), ar.Mosaic(8), ar.Rotate(9)], {"guard": ar.Guard([1])}, "Move Flip after Mosaic"),
        ([ar.CopyPaste()], {"targets": ar.Segmentation()}, r"ar\.Objects"),
        (
            [ar.CopyPaste(), ar.Flip()],
            {"targets": ar.Objects("xyxy"), "guard": ar.Guard([1])},
            "Move CopyPaste",
        ),
        ([ar.IoUCrop()], {"targets": ar.Segmentation()}, r"ar\.Objects"),
        ([ar.RandomCrop(8, foreground=1)], {}, "targets="),
    ],
)
def test_what_cannot_stay_true_is_refused(steps, options, message):
    with pytest.raises(ValueError, match=message):
        ar.Pipeline(steps, **options)
