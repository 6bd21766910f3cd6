"""`augreg check`, and what the other commands make of annotated data."""

import re

import numpy as np
import pytest
from click.testing import CliRunner

import augreg as ar
from augreg.cli import main
from augreg.lab.preview import text
from augreg.lab.studies.folds import make_folds
from augreg.lab.training.inputs import open_splits
from tests.support.exports import each, write, yolo
from tests.support.photos import photo

YOLO = each("{split}/images/{name}.png", "{split}/labels/{name}.txt", yolo) | {
    "data.yaml": "train: ../train/images\nval: ../val/images\nnames: [cat, dog]\n"
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_it_counts_by_split_and_class(tmp_path):
    result = run("check", write(tmp_path / "data", YOLO))
    assert result.exit_code == 0 and "read as 'yolo'" in result.output
    assert re.findall(r"^  (\w+) +(\d+) +(\d+)$", result.output, re.M) == [
        ("cat", "2", "0"),
        ("dog", "1", "1"),
    ]


def test_it_lists_every_broken_file_at_once(tmp_path):
    broken = {"train/images/b.png": b"not a picture", "val/labels/c.txt": "1 0.5 half 0.2 0.2\n"}
    result = run("check", write(tmp_path / "data", YOLO | broken))
    assert result.exit_code == 1 and "b.png" in result.output and "c.txt" in result.output


def test_it_counts_the_objects_that_a_pipeline_drops(tmp_path):
    (tmp_path / "crop.yaml").write_text("version: 1\nsteps: [{Crop: {box: [0, 0, 14, 48]}}]")
    result = run("check", write(tmp_path / "data", YOLO), "--config", "crop.yaml")
    assert re.search(r"cat +0 of 2 .*\n +dog +1 of 1 +1 of 1", result.output)


def test_the_same_shot_a_moment_later_is_a_near_duplicate(tmp_path):
    scene = np.asarray(photo(150, 200))
    later = (scene[3:, 4:] * 0.93 + 5).astype(np.uint8)
    files = {"train/a/first.jpg": scene[:-3, :-4], "train/b/noise.png": None, "test/b/other.png": None}
    result = run("check", write(tmp_path / "data", files | {"test/a/later.jpg": later}), "--out", "pairs.png")
    assert result.exit_code == 0 and "1 of the 2 test images: a near-duplicate" in result.output
    assert (
        re.search(r"later\.jpg and .*first\.jpg", result.output) and ar.read_image("pairs.png").shape[1] > 400
    )


@pytest.mark.parametrize("command", ["audit", "study", "tune", "train"])
def test_segmentation_data_is_not_taken_for_two_classes(command, tmp_path):
    files = each("images/{name}.png", "masks/{name}.png", lambda name: np.ones((48, 64), np.uint8))
    result = run(command, write(tmp_path / "data", files), "--out", "out")
    assert result.exit_code == 2 and "segmentation data" in result.output and "preview" in result.output


def test_a_group_stays_in_one_split_and_one_fold(tmp_path):
    rows = [f"{n}.png,{'ab'[n // 3 % 2]},patient {n // 3}" for n in range(60)]
    files = {f"{n}.png": np.full((4, 4), n, np.uint8) for n in range(60)}
    root = write(tmp_path / "data", files | {"rows.csv": "\n".join(["image,label,group", *rows])})
    splits = open_splits(root / "rows.csv", None).splits
    for parts in (splits.present().values(), make_folds(splits, 4).parts):
        patients = [{int(part[at][0].max()) // 3 for at in range(len(part))} for part in parts]
        assert len(patients) >= 3 and sum(map(len, patients)) == 20


def test_a_scan_that_looks_like_a_preview_is_an_image_and_a_preview_is_not(tmp_path):
    scan = np.full((300, 680, 3), 255, np.uint8)
    scan[:, 208] = 200
    root = write(tmp_path / "data", {"scans/grid.png": scan, "photos/a.png": None})
    assert run("preview", root, "--out", root / "photos" / "b.png").exit_code == 0
    assert ar.ImageFolder(root).labels.tolist() == [0, 1]


def test_a_name_that_no_font_can_draw_becomes_its_index():
    assert text.legible("Größe", 3) == "Größe" and text.legible("\U0010fffd", 3) == "3"
