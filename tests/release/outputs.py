"""Commands whose outputs are on record, with their inputs. All of it is in the working directory."""

import importlib
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
from click.testing import CliRunner
from PIL import Image

import augreg as ar
from augreg.cli import main
from tests.release.cases import exact_pictures

SHARED = """version: 1
model: {kind: mlp, width: 4}
training: {steps: 6, batch_size: 8}
steps: [{RandomResizedCrop: {size: 6, scale: [0.8, 1]}}, {Normalize: {mean: 0.5, std: 0.25}}]
"""
ARMS = """arms:
  none: {}
  moves: {steps: [{Shift: 1}, {Rotate: 10}, Flip, {ColorJitter: 0.2}, Blur, Erase]}
  decay: {training: {weight_decay: [0.001, 0.01]}}
"""
STUDY = ["study", "bars.npz", "--config", "study.yaml", "--out", "study", "--seeds", "2", "--jobs", "1"]


def command(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def bars():
    """A bar at the top, or at the bottom."""
    arrays = {}
    for seed, (split, count) in enumerate({"train": 24, "val": 12, "test": 12}.items()):
        images, labels = exact_pictures(count, 6, 6, 1, seed)[..., 0] // 3, np.arange(count) % 2
        images[labels == 0, :2] = images[labels == 1, -2:] = 255
        arrays |= {f"x_{split}": images, f"y_{split}": labels}
    return arrays


def stamps_by_name():
    """A cache knows its files by their inodes and times, which no copy keeps. Within this, it goes by names."""
    cache = importlib.import_module(ar.ImageFolder.__module__.rpartition(".")[0] + ".cache")
    return mock.patch.object(cache, "_stamp", lambda path: zlib.crc32(Path(path).name.encode()))


def write():
    np.savez_compressed("bars.npz", classes=["6", "9"], **bars())
    Path("train.yaml").write_text(SHARED)
    Path("study.yaml").write_text(SHARED + ARMS)
    for arguments in (
        STUDY,
        ["train", "bars.npz", "--config", "train.yaml", "--out", "run"],
        ["audit", "bars.npz", "--out", "audit", "--steps", "60"],
    ):
        result = command(*arguments)
        assert result.exit_code == 0, result.output
    for page in [*Path().rglob("*.html"), *Path().rglob("*.png")]:
        page.write_text("")  # large, and never read back
    ar.Guard({"6": {"rot180": "9"}, "b": {}}, 20, relabel=True).save("guard.yaml")

    Path("photos/a").mkdir(parents=True)
    for n, image in enumerate(exact_pictures(2, 5, 7)):
        Image.fromarray(image).save(f"photos/a/{n}.png")
    with stamps_by_name():
        list(ar.ImageFolder("photos", cache="cache"))
