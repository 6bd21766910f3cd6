import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageColor

import augreg as ar
from augreg.cli import main
from augreg.data.datasets.sources import DIGITS
from augreg.lab.preview.grid import draw_grid
from augreg.lab.preview.originals import Original, Originals
from augreg.lab.preview.overlay import LEFT, RIGHT
from augreg.lab.preview.variants import default_pipeline, guarded_labels, rows_of
from augreg.ops.plan import GuardOutcome

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "samples"
PIXELS = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
ORANGE, GREEN = (0xC2, 0x41, 0x0C), (0x0B, 0x7A, 0x62)


def run(*arguments):
    return CliRunner().invoke(main, ["preview", *map(str, arguments)], catch_exceptions=False)


def colors(path):
    with Image.open(path) as picture:
        return {color for _, color in picture.getcolors(2**24)}


def test_by_default_the_guard_is_at_work_on_6_and_9():
    originals = Originals(ar.open_dataset(DIGITS), None, skip_broken=False)
    pipeline, _ = default_pipeline(originals, seed=0)
    rows = rows_of(pipeline, originals.pick(2, guarded_labels(pipeline), seed=0), 7)
    assert [row[0].caption for row in rows] == [["6"], ["9"]]
    for row in rows:
        assert any(cell.refused for cell in row)
        assert not any("180" in part for cell in row for part in cell.caption)


def test_cells_show_what_the_captions_and_marks_say():
    guard = ar.Guard({"b": {"hflip": "d"}, "6": {}}, relabel=True)
    steps = [ar.Flip(p=1), ar.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.1))]
    pipeline = ar.Pipeline(steps, classes=["b", "d", "6", "o"], guard=guard, seed=0)
    originals = [Original(PIXELS, name, pipeline.classes.index(name)) for name in "b6o"]
    (_, b), (_, six), (original, o) = rows_of(pipeline, originals, 1)
    assert (b.verdict, b.new_label, b.caption) == (GuardOutcome.RELABELED, "d", ["hflip"])
    assert (six.verdict, six.new_label, six.caption) == (GuardOutcome.BLOCKED, None, [])
    assert (o.verdict, o.refused) == (GuardOutcome.FREE, None)
    for image in (original.image, six.image):
        np.testing.assert_array_equal(image, PIXELS)
    for image in (b.image, six.refused, o.image):
        np.testing.assert_array_equal(image, PIXELS[:, ::-1])


def test_a_mixed_variant_names_its_partner():
    pipeline = ar.Pipeline([ar.MixUp(1)], classes=["cat", "dog"], seed=0)
    (_, cat), (_, dog) = rows_of(pipeline, [Original(PIXELS, "cat", 0), Original(PIXELS, "dog", 1)], 1)
    assert cat.caption[0].endswith("of dog") and dog.caption[0].endswith("of cat")


@pytest.mark.parametrize("batching", ["stack", "list", "pad"])
def test_normalizing_is_undone_for_any_batching(tmp_path, batching):
    for name, steps in {"plain": [], "normalized": [ar.Normalize(0.4, 0.2)]}.items():
        ar.Pipeline([ar.Flip(), *steps], batching=batching, seed=0).save(tmp_path / "config.yaml")
        run(
            SAMPLES / "blood",
            "--config",
            tmp_path / "config.yaml",
            "--rows",
            1,
            "--out",
            tmp_path / f"{name}.png",
        )
    plain, normalized = (ar.read_image(tmp_path / f"{name}.png") for name in ("plain", "normalized"))
    np.testing.assert_array_equal(plain, normalized)


def test_tiny_images_are_enlarged_without_blurring():
    picture = np.asarray(draw_grid(rows_of(ar.Pipeline([], seed=0), [Original(PIXELS, "$猫\n" * 99, 0)], 1)))
    assert (picture == PIXELS[3, 4]).all(-1).sum() >= 2 * 20 * 20


def test_marks_appear_only_where_the_guard_acted(tmp_path):
    run(SAMPLES / "letters", "--config", SAMPLES / "configs/letters.yaml", "--out", tmp_path / "a.png")
    run("--config", SAMPLES / "configs/digits.yaml", "--out", tmp_path / "b.png")
    assert {ORANGE, GREEN} <= colors(tmp_path / "a.png")
    assert not {ORANGE, GREEN} & colors(tmp_path / "b.png")


@pytest.mark.parametrize("config", [None, "digits", "photos"])
@pytest.mark.parametrize("source", ["photos", "photos/camera.jpg", "letters"])
def test_every_kind_of_source(tmp_path, source, config):
    options = ["--config", SAMPLES / f"configs/{config}.yaml"] if config else []
    result = run(SAMPLES / source, *options, "--rows", 2, "--variants", 2, "--out", tmp_path / "new/a.png")
    assert result.exit_code == 0, result.output
    assert ("guard is off" in result.output) == (config == "digits" and source != "letters")
    assert len(colors(tmp_path / "new/a.png")) > 50


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_an_npz_with_mixing_and_label_noise(tmp_path, channels):
    images = np.random.default_rng(0).random((6, 5, 40, channels))
    np.savez(tmp_path / "a.npz", x_train=images, y_train=["cat", "dog"] * 3)
    ar.Pipeline([ar.MixUp(1), ar.LabelNoise(0.9)], classes=2).save(tmp_path / "mix.yaml")
    assert run(tmp_path / "a.npz", "--out", tmp_path / "a.jpg").exit_code == 0
    assert (
        run(tmp_path / "a.npz", "--config", tmp_path / "mix.yaml", "--out", tmp_path / "b.png").exit_code == 0
    )
    assert (0x7C, 0x3A, 0xED) in colors(tmp_path / "b.png")


def test_the_seed_decides_the_picture(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run("--rows", 1, "--seed", seed, "--out", tmp_path / f"{name}.png")
    a, b, c = ((tmp_path / f"{name}.png").read_bytes() for name in "abc")
    assert a == b != c


def test_nothing_is_overwritten_unasked(tmp_path):
    out = tmp_path / "a.png"
    Image.fromarray(PIXELS).save(out)
    before = out.read_bytes()
    assert "--overwrite" in run("--out", out).stderr
    assert "the image itself" in run(out, "--out", out, "--overwrite").stderr
    assert out.read_bytes() == before
    assert run("--rows", 1, "--out", out, "--overwrite").exit_code == 0
    assert out.read_bytes() != before
    assert os.listdir(tmp_path) == ["a.png"]  # noqa: PTH208


def test_broken_files(tmp_path):
    (tmp_path / "data").mkdir()
    Image.fromarray(PIXELS).save(tmp_path / "data/good.png")
    (tmp_path / "data/bad.png").touch()
    refused = run(tmp_path / "data", "--out", tmp_path / "a.png")
    assert refused.exit_code == 2
    assert "bad.png" in refused.stderr and "--skip-broken" in refused.stderr
    skipped = run(tmp_path / "data", "--out", tmp_path / "a.png", "--skip-broken")
    assert skipped.exit_code == 0
    assert skipped.stderr.count("bad.png") == 1


def test_each_file_is_named(tmp_path):
    for name in ("cat/1.png", "dog/deep/2.png"):
        (tmp_path / "data" / name).parent.mkdir(parents=True)
        Image.fromarray(PIXELS).save(tmp_path / "data" / name)
    (tmp_path / "list.csv").write_text("image,label\ndata/cat/1.png,cat\ndata/dog/deep/2.png,dog\n")
    np.savez(tmp_path / "a.npz", x_train=[PIXELS] * 2, y_train=[0, 1])
    expected = {
        "data": ["cat/1.png", "dog/deep/2.png"],
        "data/cat": ["1.png"],
        "data/cat/1.png": ["1.png"],
        "list.csv": ["data/cat/1.png", "data/dog/deep/2.png"],
        "a.npz": ["x_train[0]", "x_train[1]"],
    }
    for source, files in expected.items():
        output = run(tmp_path / source, "--variants", 1, "--out", tmp_path / "a.png", "--overwrite").output
        assert sorted(line.split(": ")[1] for line in output.splitlines() if line.startswith("Row")) == files
    a, b = (
        draw_grid(rows_of(ar.Pipeline([]), [Original(PIXELS, "cat", 0, "x" * 300 + end)], 1)) for end in "12"
    )
    assert a.size == b.size and a != b


@pytest.mark.parametrize("source", ["letters", "photos/camera.jpg"])
def test_options_of_the_output_and_groups(tmp_path, source):
    steps = [
        ar.Resize((20, 20)),
        ar.Group([ar.Flip()], classes=["b"]),
        ar.Group([ar.Invert()], epochs=(5, None)),
    ]
    options = {"dtype": "bfloat16", "channels_last": True, "clips": True, "interpolation": "bicubic"}
    pipeline = ar.Pipeline(
        steps, classes=["b"], fill=(1, 0, 0), eval_steps=steps[:1], targets=ar.Segmentation(), **options
    )
    pipeline.save(tmp_path / "a.yaml")
    result = run(
        SAMPLES / source,
        "--config",
        tmp_path / "a.yaml",
        "--rows",
        1,
        "--variants",
        2,
        "--out",
        tmp_path / "a.png",
    )
    assert result.exit_code == 0, result.output
    assert "from epoch 5 is not shown" in result.output and "targets are not drawn" in result.output


def columns_of(path, color):
    """The mean x of this color in the original and in the first variant, from each one's left side."""
    with Image.open(path) as picture:
        x = np.nonzero((np.array(picture)[54:374] == ImageColor.getrgb(color)).all(-1))[1]
    return x[x < 350].mean() - 24, x[x > 350].mean() - 376


def test_left_and_right_keypoints_have_their_own_colors_and_swap(tmp_path):
    (tmp_path / "coco/images").mkdir(parents=True)
    Image.new("L", (100, 100), 60).save(tmp_path / "coco/images/a.png")
    face = {"image_id": 1, "category_id": 1, "bbox": [5, 5, 90, 90], "keypoints": [10, 50, 2, 40, 70, 2]}
    categories = [{"id": 1, "name": "face", "keypoints": ["r", "l"]}]
    document = {"images": [{"id": 1, "file_name": "a.png"}], "categories": categories, "annotations": [face]}
    (tmp_path / "coco/faces.json").write_text(json.dumps(document))
    ar.Pipeline([ar.Flip(p=1)]).save(tmp_path / "flip.yaml")
    options = [
        "--config",
        tmp_path / "flip.yaml",
        "--variants",
        1,
        "--out",
        tmp_path / "a.png",
        "--overwrite",
    ]
    for source in (
        ["coco"],
        ["coco/faces.json"],
        ["coco/images", "--annotations", tmp_path / "coco/faces.json"],
    ):
        result = run(tmp_path / source[0], *source[1:], *options)
        assert result.exit_code == 0, result.output
        assert columns_of(tmp_path / "a.png", LEFT) == pytest.approx((128, 288), abs=3)
        assert columns_of(tmp_path / "a.png", RIGHT) == pytest.approx((32, 192), abs=3)


def test_masks_and_yolo_labels_are_drawn(tmp_path):
    for name in ("train/images", "train/masks", "labels"):
        (tmp_path / name).mkdir(parents=True)
    Image.new("L", (40, 40)).save(tmp_path / "train/images/a.jpg")
    Image.fromarray(np.uint8([[0] * 10 + [255] * 29 + [1]] * 40)).save(tmp_path / "train/masks/a.png")
    (tmp_path / "labels/a.txt").write_text("0 0.125 0.5 0.25 1")
    ar.Pipeline([ar.Flip(p=1)]).save(tmp_path / "flip.yaml")
    options = [
        "--config",
        tmp_path / "flip.yaml",
        "--variants",
        1,
        "--out",
        tmp_path / "train/a.png",
        "--overwrite",
    ]
    images, tinted, solid = tmp_path / "train/images", "#0e3651", "#1f77b4"
    for source, color in [
        ([tmp_path], tinted),
        ([images, "--masks", tmp_path / "train/masks"], tinted),
        ([images, "--annotations", tmp_path / "labels"], solid),
    ]:
        result = run(*source, *options)
        assert result.exit_code == 0, result.output
        assert columns_of(tmp_path / "train/a.png", color) == pytest.approx((40, 280), abs=3)


def test_the_script(tmp_path):
    command = [sys.executable, ROOT / "scripts/preview.py", "--rows", "1", "--out", tmp_path / "a.png"]
    subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": str(ROOT)})
    assert ORANGE in colors(tmp_path / "a.png")
