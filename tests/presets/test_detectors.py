"""The detection presets, against torchvision's transforms, Hugging Face's processors and painted objects."""

import numpy as np
import pytest
import torch
import transformers
from scipy.stats import ks_2samp
from torchvision import tv_tensors
from torchvision.transforms import v2

import augreg as ar
from tests.support.photos import odd_photos
from tests.targets.test_joins import SIZES, shapes
from tests.targets.test_paint import bounds

RECIPES = ["hflip", "multiscale", "lsj", "ssd", "detr", "yolo"]
NEAREST = {"interpolation": v2.InterpolationMode.NEAREST}


def preset(name, **options):
    return ar.presets.yolo(48, **options) if name == "yolo" else ar.presets.detection(name, **options)


def painted():
    images, samples = shapes(kind="boxes")
    return images, [{key: one["objects"][key] for key in ("boxes", "labels")} for one in samples]


@pytest.mark.parametrize("name", RECIPES)
def test_a_preset_keeps_boxes_on_their_paint_and_evaluates_on_the_whole_image(name, tmp_path):
    masks, objects = (one[:4] for one in painted())
    dataset = [
        (np.dstack([20 * mask] * 3), {"objects": one, "mask": mask})
        for mask, one in zip(masks, objects, strict=True)
    ]
    targets = {"objects": ar.Objects("xyxy", fit="corners"), "mask": ar.Segmentation(0)}
    preset(name, targets=targets, seed=0).save(tmp_path / "preset.yaml")
    pipeline = ar.Pipeline.load(tmp_path / "preset.yaml")
    for train in (True, False):
        ((images, moved),) = ar.DataLoader(dataset, pipeline, train=train, batch_size=4)
        assert type(images).__name__ == {"detr": "Padded", "yolo": "Tensor"}.get(name, "list")
        for image, mask, result in zip(getattr(images, "pixels", images), moved["mask"], moved["objects"]):  # noqa: B905
            assert image.shape[1:] == mask.shape and (image.min() < 0) == (name == "detr")
            assert train or len(result["boxes"]) == 2
            for box, label in zip(result["boxes"].numpy(), result["labels"], strict=True):
                assert np.abs(box - bounds((mask == label).numpy())).max() <= 1


def drawn(name, count):
    """Each draw's image size and boxes. No pixel is touched."""
    route, objects = preset(name, seed=0).route, painted()[1] * (count // len(SIZES))
    images = route.as_batch([np.zeros((*size, 3), np.uint8) for size in SIZES] * (count // len(SIZES)))
    prepared = route.prepare(images, objects, None)
    results = route.target.follow(prepared.targets, prepared.plan, False, torch.device("cpu"))
    return prepared.plan.sizes, [one["boxes"].numpy() for one in results]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "origin"),
    [
        ("multiscale", [v2.RandomShortestSize(range(480, 801, 32), 1333, **NEAREST)]),
        ("ssd", [v2.RandomZoomOut(), v2.RandomIoUCrop(trials=10)]),
    ],
)
def test_a_preset_draws_the_objects_that_torchvision_draws(name, origin):
    torch.manual_seed(0)
    transform, theirs = v2.Compose([*origin, v2.RandomHorizontalFlip()]), []
    for size, target in list(zip(SIZES, painted()[1], strict=True)) * 30:
        given = tv_tensors.BoundingBoxes(1.0 * target["boxes"], format="XYXY", canvas_size=size)
        _, boxes = transform(torch.zeros(1, *size, dtype=torch.uint8), given)
        theirs.append((boxes.canvas_size, boxes[boxes[:, 2] > boxes[:, 0]].numpy()))
    samples = []
    for sizes, boxes in (drawn(name, 1000), zip(*theirs, strict=True)):
        first = np.array([one[0] for one in boxes]).round(2)
        samples.append([*np.transpose(sizes), list(map(len, boxes)), *first.T, first[:, 2] - first[:, 0]])
    assert min(ks_2samp(*pair, method="asymp").pvalue for pair in zip(*samples, strict=True)) > 0.002


def test_large_scale_jitter_fits_the_longer_side():
    sizes, boxes = drawn("lsj", 500)
    heights = np.array([one[0, 3] - one[0, 1] for one in boxes[:: len(SIZES)]]) / 20 * 40 / 1024
    assert (sizes == 1024).all() and 0.099 < heights.min() < 0.2 and 1.8 < heights.max() <= 2


def test_yolo_closes_its_mosaic():
    images, _ = painted()
    dataset = [(image, {"boxes": [[0.5, 0.5, 1, 1]], "labels": [n]}) for n, image in enumerate(images)]
    loader = ar.DataLoader(dataset, ar.presets.yolo(48, close_mosaic=2, seed=0), train=True, batch_size=4)
    counts = [[len(one["labels"]) for _, targets in loader for one in targets] for _ in range(3)]
    assert min(map(sum, counts[:2])) > 10 and counts[2] == [1] * 5


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("Detr", {"size": {"shortest_edge": 60, "longest_edge": 77}}),
        ("Detr", {"size": {"max_height": 64, "max_width": 64}, "pad_size": {"height": 64, "width": 64}}),
        ("RTDetr", {"size": {"height": 48, "width": 64}}),
    ],
)
def test_for_model_gives_what_detrs_processor_gives(family, options):
    processor, photos = getattr(transformers, f"{family}ImageProcessor")(**options), odd_photos()
    boxes, labels, crowds = [[3, 4, 20, 10], [9, 2, 5, 30], [1, 1, 9, 9]], [5, 7, 2], [0, 1, 0]
    rows = zip(boxes, labels, crowds, strict=True)
    listed = [{"bbox": box, "category_id": label, "iscrowd": crowd, "area": 1} for box, label, crowd in rows]
    given = [{"boxes": boxes, "labels": labels, "iscrowd": crowds}] * len(photos)
    images, targets = ar.presets.for_model(processor).for_eval()(photos, given)
    theirs = processor(photos, return_tensors="pt")
    torch.testing.assert_close(getattr(images, "pixels", images), theirs.pixel_values, atol=0.05, rtol=0)
    assert family == "RTDetr" or torch.equal(images.mask, theirs.pixel_mask.bool())
    for photo, ours in zip(photos, targets, strict=True):
        annotations = {"image_id": 0, "annotations": listed}
        (alone,) = processor(photo, annotations=annotations, do_pad=False, return_tensors="pt").labels
        torch.testing.assert_close(
            *({key: one[key] for key in ("boxes", "class_labels")} for one in (ours, alone))
        )


def test_detrs_recipe_scales_with_its_processor():
    processor = transformers.DetrImageProcessor(size={"shortest_edge": 80, "longest_edge": 133})
    plan = ar.presets.for_model(processor, "detr", seed=0).plan(np.zeros((200, 30, 40, 3), np.uint8))
    assert plan.sizes.min() == 48 and plan.sizes.min(1).max() == 80 and plan.sizes.max() <= 133
    with pytest.raises(ValueError, match="no shortest_edge"):
        ar.presets.for_model(transformers.RTDetrImageProcessor(), "detr")


def test_segformers_reduced_labels_are_matched():
    processor = transformers.SegformerImageProcessor(size={"height": 8, "width": 8}, do_reduce_labels=True)
    image, mask = np.zeros((8, 8, 3), np.uint8), np.arange(64, dtype=np.uint8).reshape(8, 8)
    ours = ar.presets.for_model(processor, "none", targets=ar.Segmentation())(image, mask)[1]
    assert torch.equal(ours, processor(image, segmentation_maps=mask, return_tensors="pt").labels[0])
