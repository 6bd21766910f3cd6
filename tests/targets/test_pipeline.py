"""Declared targets with the guard, mixing, clips, loaders and files, and what is refused."""

import pickle
import pickletools
from dataclasses import dataclass

import albumentations as A
import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco_masks
from torchvision import tv_tensors

import augreg as ar
from augreg.steps.base import Move
from augreg.targets.sides import pairs_in

FLIP, XYXY = ar.Flip(p=1), ar.Objects("xyxy")
IMAGES = np.random.default_rng(0).integers(0, 256, (4, 12, 16, 3), np.uint8)
MASKS = (IMAGES[..., 0] // 64).astype(np.uint8)


@dataclass(frozen=True)
class Steering(ar.Target):
    gain: float = 1.0

    def apply(self, values, geometry):
        return np.where(geometry.mirrored, -values, values) * self.gain


def sample(n):
    count = n % 3
    boxes = np.array([[1, 2, 9, 10], [6, 1, 15, 7]], np.float32)[:count]
    objects = {"boxes": boxes, "labels": np.arange(count), "masks": MASKS[:count] > 1, "name": f"image {n}"}
    entries = {
        "mask": MASKS[n],
        "objects": objects,
        "points": [[n, 3], [9, 9]],
        "depth": IMAGES[n, ..., 1],
        "angle": 0.5,
    }
    return {"image": IMAGES[n], "id": n, **entries}


ALL_KINDS = {
    "mask": ar.Segmentation(ignore=-100, swap=[("6", 1)]),
    "objects": ar.Objects("xyxy", "cxcywh", ar.Keypoints(["l_ear", "r_ear"]), min_visibility=0.1),
    "points": ar.Keypoints(swap=[(0, 1)], origin="center"),
    "depth": ar.PairedImage("nearest", fill=-1),
    "angle": Steering(2),
}
STEPS = [ar.RandomResizedCrop(10), ar.Flip(), ar.Elastic(), ar.ColorJitter(0.3)]


def everything(**options):
    return ar.Pipeline(STEPS, classes=["a", "b", "c", "6"], targets=ALL_KINDS, seed=0, **options)


def assert_same(got, expected):
    for batch in (got, expected):
        assert [one.pop("name") for one in batch["objects"]] == [f"image {n}" for n in range(4)]
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"num_workers": 1, "device": "cpu"}], ids=str)
@pytest.mark.parametrize("train", [True, False])
def test_the_loader_gives_what_a_direct_call_gives(options, train):
    samples = list(map(sample, range(4)))
    pipeline = everything(backend="torch" if "device" in options else None)
    (batch,) = ar.DataLoader(samples, pipeline, train=train, batch_size=4, **options)
    direct = everything() if train else everything().for_eval()
    images, targets = direct(
        IMAGES, [{k: v for k, v in one.items() if k != "image"} for one in samples], range(4), 0
    )
    assert_same(batch, {"image": images, **targets})


def test_collate_takes_dicts_and_pairs_and_a_dict_can_be_called_whole():
    samples = list(map(sample, range(4)))
    columns = {key: [one[key] for one in samples] for key in samples[0]} | {"id": torch.arange(4)}
    assert_same(everything().collate(samples), everything()(columns))
    images, targets = everything().collate([(one.pop("image"), one) for one in samples])
    assert_same({"image": images, **targets}, everything()(columns))
    assert everything()(sample(1))["mask"].shape == (10, 10)
    with pytest.raises(ValueError, match="label_key="):
        ar.Pipeline([FLIP], targets=ar.Segmentation()).collate([{"image": IMAGES[0], "mask": MASKS[0]}])


def test_each_view_has_its_own_targets():
    pipeline = ar.Pipeline([ar.RandomCrop(8), ar.Flip()], targets=ar.Segmentation(), seed=0)
    dataset = list(zip(IMAGES, MASKS, strict=True))
    ((views, masks),) = ar.DataLoader(dataset, pipeline, train=True, batch_size=4, views=2)
    for view, mask in zip(views, masks, strict=True):
        assert ((view[:, 0] * 255).round() // 64 == mask).all()
    assert not torch.equal(*masks)


@pytest.mark.parametrize("train", [True, False])
def test_the_loader_names_a_bad_sample_by_its_index(train):
    dataset = [(IMAGES[0], MASKS[0, : 11 if n == 6 else 12]) for n in range(8)]
    with pytest.raises(ValueError, match="sample 6: its mask is 11×16, and must be 12×16"):
        list(ar.DataLoader(dataset, ar.Pipeline([], targets=ar.Segmentation()), train=train, batch_size=4))


def test_targets_save_and_pickle(tmp_path):
    for pipeline in [everything(), *(everything().changed(targets=one) for one in ALL_KINDS.values())]:
        pipeline.save(tmp_path / "a.yaml")
        assert (
            ar.Pipeline.load(tmp_path / "a.yaml").spec
            == pipeline.spec
            == pickle.loads(pickle.dumps(pipeline)).spec
        )
        assert pipeline.for_eval().spec.targets == pipeline.spec.targets
    built_in = everything().changed(targets={key: one for key, one in ALL_KINDS.items() if key != "angle"})
    assert not any(
        str(value).startswith("augreg.") for _, value, _ in pickletools.genops(pickle.dumps(built_in))
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Segmentation", ar.Segmentation()),
        ("{Objects: yolo}", ar.Objects("yolo")),
        (
            "{Objects: {box_format: xywh, keypoints: {names: [a, b]}}}",
            ar.Objects("xywh", keypoints=["a", "b"]),
        ),
        ("{Objects: {box_format: xywh, keypoints: [a, b]}}", ar.Objects("xywh", keypoints=["a", "b"])),
        ("{segmentation: Segmentation}", {"segmentation": ar.Segmentation()}),
        ("{Segmentaton: {ignore: 0}}", "line 2.*Did you mean 'Segmentation'"),
        ("{Segmentation: {ignor: 0}}", "line 2.*Did you mean 'ignore'"),
        ("Objects", "box_format"),
    ],
)
def test_targets_as_people_type_them(tmp_path, text, expected):
    (tmp_path / "a.yaml").write_text(f"version: 1\ntargets: {text}\n")
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            ar.Pipeline.load(tmp_path / "a.yaml")
    else:
        assert ar.Pipeline.load(tmp_path / "a.yaml").spec.targets == expected


def test_the_guard_judges_every_class_of_a_sample():
    classes, table = ["ground", "b", "d", "6"], {"b": {"hflip": "d"}, "6": {}}
    masks = np.array([[[0, 1, 2, 2]], [[0, 1, 3, 3]], [[0, 0, 0, 255]]])
    objects = [
        {"boxes": [[0, 0, 1, 1]] * len(labels), "labels": labels} for labels in ([0, 1, 2], [1, 3], [])
    ]
    for relabel in (False, True):
        options = {"classes": classes, "guard": ar.Guard(table, relabel=relabel)}
        images = np.zeros((3, 1, 4, 1), np.uint8)
        # The pair is in swap too, and must not be swapped twice.
        moved = ar.Pipeline([FLIP], targets=ar.Segmentation(swap=[("b", "d")]), **options)(images, masks)[1]
        assert moved[:, 0].tolist() == [
            [1, 1, 2, 0] if relabel else [0, 1, 2, 2],
            [0, 1, 3, 3],
            [255, 0, 0, 0],
        ]
        targets = {"mask": ar.Segmentation(), "objects": XYXY}
        given = {"objects": objects, "mask": masks, "label": [1, 0, 0]}
        both = ar.Pipeline([FLIP], targets=targets, **options)(images, given)[1]
        assert torch.equal(both["mask"], moved) and both["label"].tolist() == [1 + relabel, 0, 0]
        assert [one["labels"].tolist() for one in both["objects"]] == [
            [0, 2, 1] if relabel else [0, 1, 2],
            [1, 3],
            [],
        ]
        assert [one["boxes"][0, 0] for one in both["objects"][:2]] == [3 * relabel, 0]


def test_a_group_of_classes_reads_the_masks():
    pipeline = ar.Pipeline([ar.Group([FLIP], classes=[2])], targets=ar.Segmentation())
    assert pipeline(np.zeros((2, 1, 2, 1), np.uint8), [[[0, 2]], [[0, 1]]])[1].tolist() == [
        [[2, 0]],
        [[0, 1]],
    ]


def test_cutmix_pastes_masks_and_erase_leaves_them_alone():
    steps = [ar.Flip(), ar.CutMix(), ar.Flip(), ar.RandomCrop(10)]
    targets = {"mask": ar.Segmentation(swap=[(1, 2)]), "copy": ar.PairedImage()}
    # Red rises to the right, and green says which sample a pixel is from.
    images = np.zeros((8, 12, 16, 3), np.uint8)
    images[..., 0], images[..., 1] = np.arange(16), np.arange(8)[:, None, None]
    given = {"mask": np.ones((8, 12, 16), int), "copy": images}
    out, moved = ar.Pipeline(steps, targets=targets, seed=0)(images, given)
    red, green, _ = (out * 255).round().diff().unbind(1)
    assert (green != 0).any() and torch.equal(out, moved["copy"])
    assert (moved["mask"][..., 1:] == 1 + (red < 0))[green == 0].all()
    erased, same = ar.Pipeline([*steps, ar.Erase(p=1)], targets=targets, seed=0)(images, given)
    assert not torch.equal(erased, out)
    torch.testing.assert_close(same, moved)


def test_a_clips_targets_are_for_each_frame_or_for_all():
    clips, masks = IMAGES.reshape(2, 2, 12, 16, 3), MASKS.reshape(2, 2, 12, 16)
    boxes = [{"boxes": [[n, 0, 16, 12]], "labels": [n]} for n in range(4)]
    targets = {"masks": ar.Segmentation(), "first": ar.Segmentation(), "copy": ar.PairedImage()}
    given = {"masks": masks, "first": masks[:, 0], "copy": clips}
    pipeline = ar.Pipeline([ar.RandomCrop(8), ar.Flip(), ar.CutMix()], targets=targets, clips=True, seed=1)
    out, moved = pipeline(clips, given)
    assert ((out[:, :, 0] * 255).round() // 64 == moved["masks"]).all()
    assert torch.equal(moved["first"], moved["masks"][:, 0]) and torch.equal(moved["copy"], out)
    pipeline = ar.Pipeline([FLIP], targets={"objects": XYXY, "points": ar.Keypoints(swap=[])}, clips=True)
    moved = pipeline(clips, {"objects": [boxes[:2], boxes[2:]], "points": np.arange(8).reshape(2, 2, 1, 2)})[
        1
    ]
    assert [[frame["boxes"][0, 2] for frame in clip] for clip in moved["objects"]] == [[16, 15], [14, 13]]
    assert moved["points"][..., 0, 0].tolist() == [[16, 14], [12, 10]]
    with pytest.raises(ValueError, match=r"sample 1.*2 frames, and targets for 1"):
        pipeline(clips, {"objects": [boxes[:2], boxes[2:3]], "points": np.zeros((2, 1, 2))})


def test_tv_tensors_pil_images_and_rle_are_taken():
    image, mask = tv_tensors.Image(IMAGES[0].transpose(2, 0, 1)), MASKS[0]
    palette = Image.fromarray(mask).convert("P")
    palette.putpalette([200, 9, 9] * 256)
    for given in (
        tv_tensors.Mask(mask),
        tv_tensors.Mask(mask[None]),
        palette,
        mask[..., None],
        mask.astype(">u2"),
    ):
        moved = ar.Pipeline([FLIP], targets=ar.Segmentation())(image, given)[1]
        assert type(moved) is torch.Tensor and moved.tolist() == mask[:, ::-1].tolist()
    shape = mask > 1
    boxes = tv_tensors.BoundingBoxes([[0, 0, 16, 12]], format="XYWH", canvas_size=(12, 16))
    runs = np.diff(
        np.flatnonzero(np.diff(shape.ravel("F"), prepend=False)), prepend=0, append=shape.size
    ).tolist()
    for more in (
        {"masks": tv_tensors.Mask(shape[None])},
        {"masks": [shape * np.uint8(255)]},
        {"masks": [coco_masks.encode(np.asfortranarray(shape))]},
        {"polygons": [{"counts": runs, "size": [12, 16]}]},
    ):
        target = {"boxes": boxes, "labels": torch.tensor([3]), **more}
        result = ar.Pipeline([FLIP], targets=ar.Objects("xywh"))(image, target)[1]
        assert result["masks"].dtype == torch.uint8 and result["masks"][0].tolist() == shape[:, ::-1].tolist()
    with pytest.raises(ValueError, match="format XYWH, and box_format is 'xyxy'"):
        ar.Pipeline([], targets=XYXY)(image, target)
    with pytest.raises(ValueError, match="canvas is 12×16, and must be 12×8"):
        ar.Pipeline([], targets=ar.Objects("xywh"))(image[..., :8], {"boxes": boxes, "labels": [3]})
    assert ar.Pipeline([], targets=XYXY)(image, {"image_id": 5})[1]["boxes"].shape == (0, 4)


@pytest.mark.parametrize(
    "pair",
    [
        *(
            "left_eye right_eye",
            "leftear rightear",
            "l_hip r_hip",
            "LShoulder RShoulder",
            "eye_l eye_r",
            "lank rank",
        ),
        *(
            "LEFT-EYE RIGHT-EYE",
            "earLeft earRight",
            "lower_l_leg lower_r_leg",
            "Hand.L Hand.R",
            "L1 R1",
            "l r",
        ),
    ],
)
def test_pairs_are_found_in_names(pair):
    left, right = pair.split()
    assert pairs_in(["lip", right, "upright", left, "tail"]) == (((1, 3),), [])


@dataclass(frozen=True)
class SwapAxes(ar.GeometricStep):
    def draw(self, rng, size):
        return np.array([[0, 1], [1, 0]])


@pytest.mark.parametrize(
    ("steps", "targets", "options", "message"),
    [
        ([FLIP], ar.Keypoints(), {}, r"Flip can mirror.*swap=\[\]"),
        ([ar.OneOf([SwapAxes()])], ar.Keypoints(["a", "b"]), {}, "SwapAxes can mirror"),
        ([ar.Orient("hflip")], ar.Objects("xyxy", keypoints=["a"]), {}, "Orient can mirror"),
        ([FLIP], ar.Keypoints(["l_ear", "r_ear", "left_eye"]), {}, "'left_eye' has no partner"),
        ([], XYXY, {"border": "reflect"}, "reflect"),
        ([], ar.Segmentation(swap=[(1, 2)]), {"border": "reflect"}, "reflect"),
        ([], ar.Segmentation(), {"border": "reflect", "guard": ar.Guard([1])}, "reflect"),
        ([], ar.Keypoints(["l_ear", "r_ear"]), {"border": "reflect"}, "reflect"),
        *[
            ([ar.MixUp()], one, {}, "MixUp")
            for one in (ar.Segmentation(), ar.PairedImage(), {"a": Steering()})
        ],
        *[([ar.CutMix()], one, {}, "CutMix") for one in (XYXY, ar.Keypoints(), Steering())],
        (
            [ar.Albumentations(A.Compose([A.Blur(), A.RandomCrop(4, 4)]))],
            ar.Segmentation(),
            {},
            "may move pixels",
        ),
        ([ar.LabelSmoothing(0.1)], ar.Segmentation(), {"classes": 3}, "LabelSmoothing needs a class label"),
        ([ar.LabelNoise(0.1)], XYXY, {"classes": 3}, "LabelNoise"),
        ([], ar.Keypoints(), {"guard": ar.Guard([1])}, "the guard needs a class label"),
        ([ar.CropAround(8)], None, {}, "targets="),
        ([ar.CropAround(8)], ar.Segmentation(), {}, "targets="),
        ([], ar.Segmentation(swap=[("L", "R")]), {}, "classes="),
        ([], ar.Segmentation(swap=[(1, 2), (2, 3)]), {}, "2 twice"),
        ([], ar.Segmentation, {}, "Call it"),
    ],
)
def test_what_cannot_stay_true_is_refused_when_built(steps, targets, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ar.Pipeline(steps, targets=targets, **options)


def test_steps_that_do_not_declare_that_they_mirror_never_do():
    steps = [
        ar.Rotate(720),
        ar.Rotate90(expand=False),
        ar.Shear(85),
        ar.Tilt(80),
        ar.TrivialAugment(),
        ar.Orient("rot90"),
    ]
    for step in [*steps, ar.RandAugment.from_timm("rand-m9")]:
        pipeline = ar.Pipeline([step], targets=ar.Keypoints(), seed=0)
        assert any(Move in slot.traits.actions for slot in pipeline.route.program.slots)
        assert (np.linalg.det(pipeline.plan(np.zeros((200, 4, 4, 3), np.uint8)).matrices) > 0).all()


def test_albumentations_may_change_colors_between_warps():
    steps = [ar.RandomCrop(8), ar.Albumentations(A.InvertImg(p=1)), ar.Flip()]
    images, masks = ar.Pipeline(steps, targets=ar.Segmentation(), seed=0)(IMAGES, MASKS)
    assert (((1 - images[:, 0]) * 255).round() // 64 == masks).all()


GOOD = {"boxes": [[1, 1, 5, 5]], "labels": [0]}


@pytest.mark.parametrize(
    ("targets", "good", "bad", "message"),
    [
        (XYXY, GOOD, GOOD | {"boxes": [[1, 1, np.nan, 5]]}, "not finite"),
        (XYXY, GOOD, GOOD | {"boxes": [[6, 1, 5, 5]]}, "x2 < x1.*xywh"),
        (ar.Objects("xywh"), GOOD, GOOD | {"boxes": [[6, 1, -5, 5]]}, "negative"),
        (XYXY, GOOD, GOOD | {"boxes": [[1, 1, 5, 5, 0]]}, r"\(objects, 4\)"),
        (XYXY, GOOD, GOOD | {"labels": [0, 1]}, "1 boxes and 2 labels"),
        (XYXY, GOOD, GOOD | {"labels": ["cat"]}, "numbers"),
        (XYXY, GOOD, GOOD | {"iscrowd": [0, 0]}, "2 rows of 'iscrowd'"),
        (XYXY, GOOD, GOOD | {"masks": np.ones((1, 16, 12))}, "16×12"),
        (XYXY, GOOD, GOOD | {"masks": [{"counts": [5, 5], "size": [12, 16]}]}, "do not add up"),
        (XYXY, GOOD, GOOD | {"polygons": [[1, 1, 5, 1, 5]]}, "odd number"),
        (XYXY, GOOD, GOOD | {"polygons": [[1, 1, 5, 1, 5, np.inf]]}, "not finite"),
        (XYXY, GOOD, GOOD | {"keypoints": [[[1, 1]]]}, "left and right"),
        (XYXY, GOOD, {"bboxes": [], "labels": []}, "'boxes'"),
        (XYXY, GOOD, {"boxes": np.ones((10_001, 4)), "labels": []}, "limit of 10,000"),
        (ar.Segmentation(), MASKS[0], MASKS[0].T, "16×12"),
        (ar.Segmentation(), MASKS[0], MASKS[0] / 255, "PairedImage"),
        (ar.Segmentation(), MASKS[0], IMAGES[0], "one class index"),
        (ar.Segmentation(), MASKS[0], None, "numbers"),
        (ar.Keypoints(["l", "r"]), [[1, 1], [2, 2]], [[1, 1]], "2 names"),
        (ar.Keypoints(swap=[]), [[1, 1], [2, 2]], [[1, 1]], "NaN"),
        (ar.PairedImage(), IMAGES[0], IMAGES[0, 1:], "11×16"),
        (ar.PairedImage(), IMAGES[0], IMAGES[0].astype(int), "int64"),
        ({"a": ar.Segmentation()}, {"a": MASKS[0]}, {"b": MASKS[0]}, "no entry 'a'"),
    ],
)
def test_a_bad_annotation_gets_an_error_that_names_its_sample(targets, good, bad, message):
    with pytest.raises(ValueError, match=f"sample 41: .*{message}"):
        ar.Pipeline([FLIP], targets=targets)(IMAGES[:2], [good, bad], ids=[40, 41], epoch=0)


def test_fractions_given_as_pixels_get_a_warning():
    with pytest.warns(UserWarning, match="yolo"):
        ar.Pipeline([], targets=XYXY)(IMAGES[0], {"boxes": [[0.1, 0.1, 0.5, 0.6]], "labels": [0]})


def test_the_callers_targets_are_never_changed():
    given = sample(2)
    before = pickle.dumps(given)
    ar.Pipeline([], classes=["a", "b", "c", "6"], targets=ALL_KINDS)(given)["mask"].zero_()
    everything()(given)
    assert pickle.dumps(given) == before
