"""`for_model`, against each library's own preprocessing."""

import pickle

import numpy as np
import pytest
import timm
import torch
import transformers
from torch import nn
from torchvision import models

import augreg as ar
from tests.support.photos import odd_photos
from tests.support.pretrained import skip_before_timm

PHOTOS = odd_photos()
SMALL = {"height": 64, "width": 64}


def assert_matches(source, transform, one_level):
    """`one_level` is what 1/255 of the input comes to in the output."""
    evaluation = ar.presets.for_model(source, "deit", classes=3).for_eval()
    for image in PHOTOS:
        ours, theirs = evaluation(image), transform(image)
        assert ours.shape == theirs.shape
        assert ((ours - theirs).abs() / torch.tensor(one_level).view(-1, 1, 1)).mean() < 0.5, image.size


def described_by(**config):
    model = nn.Identity()
    model.pretrained_cfg = {"input_size": (3, 64, 64)} | config
    return model


def tiny(name="test_resnet", **options):
    return timm.create_model(name, **options)


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
@pytest.mark.parametrize("size", [(64, 64), (48, 81)])
@pytest.mark.parametrize(
    ("fraction", "interpolation"), [(0.95, "bicubic"), (1.0, "bilinear"), (1.15, "bicubic")]
)
def test_timm_configs(mode, size, fraction, interpolation):
    if mode == "center" and size[0] != size[1] and interpolation != "bilinear":
        skip_before_timm("1.0.31", "resizes for an oblong center crop bilinearly, whatever the model says")
    model = described_by(
        input_size=(3, *size), crop_mode=mode, crop_pct=fraction, interpolation=interpolation
    )
    config = timm.data.resolve_model_data_config(model)
    assert_matches(model, timm.data.create_transform(**config), np.divide(1 / 255, config["std"]))


@pytest.mark.parametrize("wrap", [lambda model: model, nn.DataParallel, torch.optim.swa_utils.AveragedModel])
def test_a_timm_model_may_be_wrapped(wrap):
    config = timm.data.resolve_model_data_config(model := tiny())
    assert_matches(wrap(model), timm.data.create_transform(**config), np.divide(1 / 255, config["std"]))


def test_a_compiled_model_is_read_like_the_model():
    model = tiny()
    compiled = torch.compile(model, backend="eager")
    assert ar.presets.for_model(compiled, seed=0).spec == ar.presets.for_model(model, seed=0).spec


@pytest.mark.parametrize(
    ("options", "shape"),
    [({"img_size": 32, "dynamic_img_size": False}, (3, 32, 32)), ({"in_chans": 1}, (1, 160, 160))],
)
def test_a_model_made_for_other_input_gets_that_input(options, shape):
    model = tiny("test_vit", **options)
    pipeline = ar.presets.for_model(model)
    for form in (pipeline, pipeline.for_eval()):
        images = form([PHOTOS[0].convert("L" if shape[0] == 1 else "RGB")])
        assert images.shape[1:] == shape and model(images).isfinite().all()


def test_a_gray_model_that_does_not_state_its_channels_gets_gray_input():
    model = described_by()
    model.stem = nn.Conv2d(1, 4, 3)
    assert ar.presets.for_model(model).for_eval()(PHOTOS[0].convert("L")).shape == (1, 64, 64)


@pytest.mark.parametrize(
    "weights",
    [
        models.ResNet50_Weights.IMAGENET1K_V2,
        models.Swin_T_Weights.DEFAULT,
        models.segmentation.LRASPP_MobileNet_V3_Large_Weights.DEFAULT,
    ],
    ids=str,
)
def test_torchvision_weights(weights):
    assert_matches(weights, weights.transforms(), np.divide(1 / 255, weights.transforms().std))


def test_a_detector_does_its_own_preprocessing():
    weights = models.detection.SSD300_VGG16_Weights.DEFAULT
    torch.testing.assert_close(
        ar.presets.for_model(weights, "none")(PHOTOS[0]), weights.transforms()(PHOTOS[0])
    )
    with pytest.raises(ValueError, match="needs size="):
        ar.presets.for_model(weights)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["", "Pil"])
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("ViT", {"size": {"height": 48, "width": 80}}),
        ("ViT", {"size": SMALL, "do_normalize": False}),
        ("ViT", {"size": SMALL, "do_rescale": False, "image_mean": 127.5, "image_std": 127.5}),
        ("ViT", {"size": SMALL, "resample": 0}),
        ("Bit", {"size": {"shortest_edge": 75}, "crop_size": SMALL}),
        ("Bit", {"do_resize": False, "crop_size": {"height": 100, "width": 110}}),
        ("CLIP", {"size": {"shortest_edge": 64}, "do_center_crop": False}),
        ("DeiT", {"size": {"height": 75, "width": 75}, "crop_size": SMALL}),
        ("ConvNext", {"size": {"shortest_edge": 64}, "crop_pct": 0.85}),
        ("ConvNext", {}),
        ("Levit", {"size": {"shortest_edge": 66}, "crop_size": SMALL}),
        ("PoolFormer", {"size": SMALL, "crop_size": SMALL}),
        ("EfficientNet", {"size": SMALL, "rescale_factor": 1 / 127.5, "rescale_offset": True}),
        ("MobileNetV2", {"size": {"shortest_edge": 75}, "crop_size": SMALL}),
        ("Beit", {"size": SMALL, "do_center_crop": False}),
        ("Segformer", {"size": SMALL}),
    ],
)
def test_hugging_face_processors(family, options, suffix):
    if suffix and transformers.__version__.startswith("4."):
        pytest.skip("before transformers 5, the class without a suffix is the one for Pillow")
    processor = getattr(transformers, f"{family}ImageProcessor{suffix}")(**options)

    def transform(image):
        return processor(image, return_tensors="pt").pixel_values[0].float()

    black, white = (transform(np.full((256, 256, 3), value, np.uint8))[:, 30, 30] for value in (0, 255))
    assert_matches(processor, transform, ((white - black) / 255).tolist())


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (lambda: "resnet18", "timm.create_model"),
        (lambda: None, "must be a timm model"),
        (lambda: models.ResNet18_Weights, r"ResNet18_Weights\.DEFAULT"),
        (lambda: models.squeezenet1_1(), "Pass the weights"),
        (lambda: nn.Sequential(nn.Identity()), "Sequential"),
        (lambda: models.video.R3D_18_Weights.DEFAULT, "VideoClassification"),
        (lambda: described_by(interpolation="lanczos"), "lanczos"),
        (lambda: described_by(crop_mode="corner"), "corner"),
        (lambda: transformers.ViTImageProcessor(resample=1), "lanczos"),
        (lambda: transformers.ViTImageProcessor(do_pad=True), "do_pad"),
        (
            lambda: transformers.ViTImageProcessor(size={"shortest_edge": 8, "longest_edge": 9}),
            "longest_edge",
        ),
        (lambda: transformers.MobileViTImageProcessor(), "MobileViTImageProcessor has its own"),
        (
            lambda: type("Mine", (transformers.ViTImageProcessor,), {"resize": print})(),
            "Mine has its own resize",
        ),
    ],
)
def test_what_cannot_be_matched_is_refused_by_name(source, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        ar.presets.for_model(source())


@pytest.mark.parametrize("recipe", ["none", "light", "deit", "torchvision"])
@pytest.mark.parametrize("mode", ["center", "border"])
def test_a_recipe_trains_at_its_size_and_survives_a_file(recipe, mode, tmp_path):
    pipeline = ar.presets.for_model(described_by(crop_mode=mode), recipe, ["a", "b"], size=(24, 40))
    labels = [0, 1] * 3
    images, targets = pipeline(PHOTOS, labels, ids=range(6), epoch=0)
    assert images.shape == (6, 3, 24, 40) and pipeline.for_eval()(PHOTOS).shape == (6, 3, 64, 64)
    if recipe in ("deit", "torchvision"):
        assert targets.min() >= 0.05 - 1e-6 and targets.max() <= 0.95 + 1e-6 and targets.unique().numel() > 2
    else:
        assert targets.tolist() == labels
    pipeline.save(tmp_path / "pipeline.yaml")
    for copy in (ar.Pipeline.load(tmp_path / "pipeline.yaml"), pickle.loads(pickle.dumps(pipeline))):
        assert torch.equal(copy(PHOTOS, labels, ids=range(6), epoch=0)[0], images)
        assert torch.equal(copy.for_eval()(PHOTOS), pipeline.for_eval()(PHOTOS))


def test_no_recipe_is_the_evaluation_form():
    pipeline = ar.presets.for_model(described_by(), "none")
    assert torch.equal(pipeline(PHOTOS), pipeline.for_eval()(PHOTOS))
    assert ar.presets.for_model(described_by(), "none", size=64).steps[0] == pipeline.steps[0]


def test_wrong_recipes_are_refused():
    with pytest.raises(ValueError, match="deit"):
        ar.presets.for_model(described_by(), "diet")
    with pytest.raises(ValueError, match="needs classes="):
        ar.presets.for_model(described_by(), "deit")


def test_views_have_their_sizes_and_their_own_draws():
    first, second = (view(PHOTOS, ids=range(6), epoch=0) for view in ar.presets.simclr(16, seed=0))
    assert first.shape == second.shape == (6, 3, 16, 16) and (first != second).flatten(1).any(1).all()
    views = ar.presets.dino(seed=0)
    assert [view.plan(PHOTOS).sizes[0].tolist() for view in views] == [[224, 224]] * 2 + [[96, 96]] * 8
    assert len({view.seed for view in views}) == 10
    assert ar.presets.dino(seed=0)[5].spec == views[5].spec
