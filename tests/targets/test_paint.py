"""Paint each target into the image, run random pipelines, and find each target where its paint went."""

import numpy as np
import pytest
import torch
from matplotlib.path import Path
from PIL import Image, ImageDraw

import augreg as ar

HEIGHT, WIDTH, COUNT = 72, 88, 6
Y, X = np.mgrid[:HEIGHT, :WIDTH] + 0.5
CUT = ar.GaussianNoise(0)  # it changes no pixel, and ends a warp


def random_steps(rng, bent):
    choices = [
        ar.Flip(),
        ar.Flip("vertical"),
        ar.Rotate(180),
        ar.Rotate90(expand=False),
        ar.Scale((0.8, 1.3)),
        ar.Shear(20),
        ar.Shift(12),
        ar.Tilt(25),
        ar.RandomResize((0.9, 1.4)),
        ar.RandomResizedCrop(80, scale=(0.5, 1)),
        ar.RandomCrop(70, padding=8, pad_if_needed=True),
        ar.CenterCrop((66, 74)),
        ar.Letterbox((90, 84)),
        ar.OneOf([ar.Flip(p=1), ar.Rotate(40)]),
        CUT,
    ]
    steps = [choices[at] for at in rng.integers(0, len(choices), rng.integers(1, 5))]
    for _ in range(bent):
        steps.insert(rng.integers(0, len(steps) + 1), ar.Elastic(150, 14))
    return [ar.Orient("rot90")] * (rng.random() < 0.2) + [*steps, ar.CenterCrop((80, 84))]


def each_pipeline(targets, count, bent=0, **options):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        yield rng, ar.Pipeline(random_steps(rng, bent), targets=targets, seed=seed, **options)


def bounds(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.mark.parametrize(("bent", "tolerance"), [(0, 0.1), (1, 0.5), (2, 0.5)])
def test_keypoints_stay_on_their_blobs_and_sides(bent, tolerance):
    """A face: seen the right way round, its left eye, right eye and mouth go around in one direction."""
    checked = mirrored = 0
    for rng, pipeline in each_pipeline(ar.Keypoints(["l_eye", "r_eye", "mouth"]), 25, bent):
        points = (
            rng.uniform(-8, 8, (COUNT, 1, 2))
            + rng.uniform(-2, 2, (COUNT, 3, 2))
            + [(56, 26), (32, 26), (44, 48)]
        )
        x, y = points.transpose(2, 0, 1)[..., None, None]
        blobs = np.exp(-((X - x) ** 2 + (Y - y) ** 2) / (2 * 1.3**2)).astype(np.float32)
        images, moved = (each.numpy() for each in pipeline(torch.from_numpy(blobs), points))
        alone = pipeline.changed(targets=None)(torch.from_numpy(blobs))
        np.testing.assert_array_equal(images, alone)
        rows, columns = np.mgrid[: images.shape[2], : images.shape[3]] + 0.5
        # A blob is whole if a white image is still white all around it.
        ones = pipeline.changed(targets=None)(torch.ones(COUNT, 1, HEIGHT, WIDTH))[:, 0].numpy()
        ones[:, [0, -1]] = ones[:, :, [0, -1]] = 0
        for image, white, own in zip(images, ones, moved, strict=True):
            assert (own[:, 2] > 0).sum() >= (image.max((1, 2)) > 0.9).sum() - 1
            assert (own[:, 2] > 0).sum() <= (image.max((1, 2)) > 0.05).sum()
            if not all(paint.max() > 0.3 and white[paint > 0.003].min() > 0.999 for paint in image):
                continue
            image = (
                image**4 if bent else image
            )  # toward the peak, since a field's stretching biases a centroid
            found = np.array(
                [[(paint * columns).sum(), (paint * rows).sum()] / paint.sum() for paint in image]
            )
            if np.linalg.det(found[1:] - found[0]) > 0:  # the paint of the left eye now shows a right eye
                found, mirrored = found[[1, 0, 2]], mirrored + 1
            assert np.hypot(*(own[:, :2] - found).T).max() < tolerance, pipeline
            assert (own[:, 2] == 2).all()
            checked += 1
    assert checked > 60 and mirrored > 5


def test_keypoints_are_found_in_a_field_that_folds():
    pipeline = ar.Pipeline([ar.Elastic(150, 4)], targets=ar.Keypoints(), seed=0, border="edge")
    points = np.random.default_rng(0).uniform(25, 47, (COUNT, 200, 2))
    images = torch.from_numpy(np.stack([X, Y]).astype(np.float32)).expand(COUNT, -1, -1, -1)
    plan, (ramps, moved) = (
        pipeline.plan(images, ids=range(COUNT), epoch=0),
        pipeline(images, points, range(COUNT), 0),
    )
    grid = moved[:, None, :, :2] / torch.tensor([WIDTH, HEIGHT]) * 2 - 1
    shown = torch.nn.functional.grid_sample(ramps, grid, "bicubic", align_corners=False)[:, :, 0].mT
    assert np.abs(shown.numpy() - points).max() < 0.5
    np.testing.assert_allclose(plan.to_source(moved)[..., :2], points, atol=1e-3)


@pytest.mark.parametrize("bent", [0, 1])
@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_masks_and_paired_images_show_what_the_image_shows(bent, backend):
    targets = {"mask": ar.Segmentation(ignore=-1, swap=[(1, 2)]), "copy": ar.PairedImage()}
    for rng, pipeline in each_pipeline(targets, 12, bent, backend=backend):
        masks = rng.integers(0, 3, (COUNT, HEIGHT // 8, WIDTH // 8)).repeat(8, 1).repeat(8, 2)
        images = np.eye(3, dtype=np.float32)[masks]
        mirrored = np.linalg.det(pipeline.plan(images).matrices) < 0
        out, moved = pipeline(images, {"mask": masks, "copy": images})
        torch.testing.assert_close(moved["copy"], out)
        out[mirrored] = out[mirrored][:, [0, 2, 1]]
        paint, labels = out.max(1)
        pure = (paint > 0.9999) & (
            -torch.max_pool2d(-out.sum(1), 3, 1, 1) > 0.9999
        )  # and not at the source's edge
        assert (moved["mask"] == labels)[pure].all() and pure.float().mean() > 0.1, pipeline
        assert (moved["mask"] == -1)[paint < 1e-4].all(), pipeline


@pytest.mark.parametrize("bent", [0, 1])
@pytest.mark.parametrize("shape", ["ellipse", "corners", "polygons", "masks"])
def test_boxes_fit_their_paint(shape, bent):
    targets, spares = ar.Objects("xyxy", fit="corners" if shape == "corners" else "ellipse"), []
    for rng, pipeline in each_pipeline(targets, 12, bent, interpolation="nearest"):
        corners = rng.integers(0, 44, (COUNT, 3, 2))
        boxes = np.concatenate([corners, corners + rng.integers(14, 28, corners.shape)], axis=2)
        left, top, right, bottom = boxes.transpose(2, 0, 1)[..., None, None]
        u, v = (2 * X - left - right) / (right - left), (2 * Y - top - bottom) / (bottom - top)
        paint = u**2 + v**2 < 1 if shape == "ellipse" else np.maximum(abs(u), abs(v)) < 1
        samples = [{"boxes": own, "labels": [0, 1, 2], "area": [0, 0, 0]} for own in boxes]
        if shape in ("polygons", "masks"):  # an L, whose box is not that of the ellipse or the corners
            paint &= (left + 7 > X) | (top + 7 > Y)
            for sample, masks in zip(samples, paint, strict=True):
                ells = [
                    [a, b, c, b, c, b + 7, a + 7, b + 7, a + 7, d, a, d] for a, b, c, d in sample["boxes"]
                ]
                sample[shape] = masks if shape == "masks" else ells
        images, results = pipeline(torch.from_numpy(paint).float(), samples)
        for image, result in zip(images.numpy() > 0.5, results, strict=True):
            assert result["labels"].tolist() == result["index"].tolist()
            assert set(np.flatnonzero(image.sum((1, 2)) > 60)) <= set(result["index"].tolist())
            for at, row in enumerate(result["index"]):
                box, painted = result["boxes"][at].numpy(), image[row].sum()
                assert shape == "ellipse" or abs(result["area"][at] - painted) < 30 + 0.1 * painted
                if painted < 100:
                    continue
                # Pixels can miss a corner's tip or a sliver, so a few boxes are the larger, and none the smaller.
                spare = (box - bounds(image[row])) * [-1, -1, 1, 1]
                assert spare.min() > -1.6, pipeline
                if "masks" in result:
                    assert (result["masks"][at].numpy() != image[row]).sum() < 0.25 * painted
                    assert shape != "masks" or (box == bounds(result["masks"][at].numpy())).all()
                spares.append(spare.max())
    assert len(spares) > 120 and np.median(spares) < 1 and np.quantile(spares, 0.96) < 3


def test_the_boxes_of_random_concave_polygons_are_exact():
    """Against points placed densely along each edge, and the canvas's corners that the polygon covers."""
    rng, ids = np.random.default_rng(0), range(150)
    angles, radii = (
        np.sort(rng.uniform(0, 2 * np.pi, (len(ids), 12)), axis=1),
        rng.uniform(2, 35, (len(ids), 12, 1)),
    )
    polygons = np.stack([np.cos(angles), np.sin(angles)], axis=2) * radii + 36
    steps = [ar.Rotate(180), ar.Tilt(40), ar.RandomCrop(20)]
    pipeline = ar.Pipeline(steps, targets=ar.Objects("xyxy", min_size=0, rasterize=False), seed=0)
    images = np.zeros((len(ids), HEIGHT, WIDTH, 1), np.uint8)
    samples = [{"boxes": [[0, 0, 1, 1]], "labels": [0], "polygons": [polygon]} for polygon in polygons]
    matrices, results = pipeline.plan(images, ids=ids, epoch=0).matrices, pipeline(images, samples, ids, 0)[1]
    corners = np.array([(0, 0), (0, 20), (20, 0), (20, 20)])
    for polygon, matrix, result in zip(polygons, matrices, results, strict=True):
        moved = np.column_stack([polygon, np.ones(12)]) @ matrix.T
        moved = moved[:, :2] / moved[:, 2:]
        points = np.linspace(moved, np.roll(moved, 1, axis=0), 1000).reshape(-1, 2)
        points = np.concatenate(
            [points[(abs(points - 10) <= 10).all(1)], corners[Path(moved).contains_points(corners)]]
        )
        expected = [[*points.min(0), *points.max(0)]] if len(points) else np.zeros((0, 4))
        np.testing.assert_allclose(result["boxes"], expected, atol=0.08)
    assert 50 < sum(len(result["boxes"]) for result in results) < len(ids)


def test_returned_polygons_cover_the_returned_masks():
    parts = [[2, 2, 12, 2, 12, 12, 2, 12], [20, 20, 38, 22, 30, 38]]
    target = {
        "boxes": [[0, 0, 40, 40]] * 3,
        "labels": [0] * 3,
        "polygons": [parts, None, parts[1]],
        "area": [0] * 3,
    }
    pipeline = ar.Pipeline([ar.Rotate((20, 20)), ar.Resize(160)], targets=ar.Objects("xyxy"), seed=0)
    result = pipeline(np.zeros((40, 40), np.uint8), target)[1]
    assert not result["polygons"][1].any() and not result["masks"][1].any()
    for row in (0, 2):
        drawn = Image.new("1", (160, 160))
        ImageDraw.Draw(drawn).polygon(result["polygons"][row].flatten().tolist(), 1)
        x, y = result["polygons"][row].T
        assert abs(float(x @ y.roll(1) - y @ x.roll(1))) / 2 == pytest.approx(
            float(result["area"][row]), rel=1e-4
        )
        assert int(result["masks"][row].sum()) == pytest.approx(float(result["area"][row]), rel=0.01)
        assert (np.array(drawn) != result["masks"][row].numpy()).sum() < 0.12 * result["area"][row]


@pytest.mark.parametrize("bent", [0, 1])
def test_to_source_undoes_the_pipeline(bent):
    targets = {
        "mask": ar.Segmentation(swap=[(1, 2)]),
        "points": ar.Keypoints(swap=[(0, 1)]),
        "ramp": ar.PairedImage(),
    }
    for rng, pipeline in each_pipeline(targets, 6, bent):
        given = {
            "mask": rng.integers(0, 3, (2, 3, 4)).repeat(24, 1).repeat(22, 2),
            "points": rng.uniform(20, 60, (2, 4, 2)),
            "ramp": np.stack([X, Y]).astype(np.float32),
        }
        images = np.zeros((2, HEIGHT, WIDTH, 1), np.uint8)
        plan, moved = pipeline.plan(images, given), pipeline(images, given)[1]
        back = plan.to_source(moved)
        np.testing.assert_allclose(back["points"][..., :2], given["points"], atol=1e-3)
        seen = back["mask"].numpy() != 255
        assert seen.mean() > 0.2 and (back["mask"].numpy() == given["mask"])[seen].mean() > 0.95
        assert np.median(np.abs(back["ramp"][:, 0].numpy() - given["ramp"])[seen]) < 0.05
        scores = plan.to_source({"mask": torch.eye(256)[moved["mask"], :3].movedim(3, 1)})["mask"]
        assert (scores.argmax(1) == back["mask"])[seen].float().mean() > 0.97
