"""What the data sets with masks or objects share."""

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from torch.utils.data import Dataset

from augreg.core.classes import class_names
from augreg.data.datasets import listing
from augreg.data.datasets.image_files import absolute
from augreg.io.images import FilePath, check_mode, read_image

BACKGROUND = "__background__"  # torchvision's name for it


class AnnotatedImages(Dataset[tuple[np.ndarray, Any]]):
    """Samples of (channels-last pixels, target). `paths` has one entry per image."""

    paths: list[str]

    def __init__(self, images: FilePath, mode: str | None) -> None:
        self.root, self.mode = existing_folder(images, "images"), check_mode(mode)

    def target(self, index: int, size: tuple[int, int]) -> Any:
        """For the image at `index`, which has this height and width."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[np.ndarray, Any]:
        index = range(len(self))[index]
        pixels = read_image(self.paths[index], self.mode)
        return pixels, self.target(index, (pixels.shape[0], pixels.shape[1]))

    def _listed_images(self, leaving_out: Iterable[str] = ()) -> list[str]:
        left_out = set(leaving_out)
        if not (paths := [path for path in listing.image_files(self.root) if path not in left_out]):
            raise ValueError(f"{self.root} has no images")
        return paths


def existing_folder(path: FilePath, holds: str) -> Path:
    if not (folder := absolute(path)).is_dir():
        problem = NotADirectoryError if folder.exists() else FileNotFoundError
        raise problem(f"{folder} is not a folder. Give the folder that holds the {holds}")
    return folder


def stem_under(root: Path, path: str) -> str:
    """What an image and its annotation have in common: the path below their folders, without the suffix."""
    return unicodedata.normalize("NFC", os.path.splitext(path[len(str(root)) :].lstrip(os.sep))[0])  # noqa: PTH122


def given_or_found_classes(classes: Any, folder: Path) -> list[str] | None:
    """From the argument, or else from a classes.txt or YOLO's data.yaml in `folder` or the two above it."""
    if classes is not None:
        return list(class_names(classes))
    for place in [folder, *folder.parents][:3]:
        if (file := place / "classes.txt").is_file():
            return [line.strip() for line in read_text(file).strip().splitlines()] or None
        if (file := place / "data.yaml").is_file():
            try:
                names = yaml.load(read_text(file), yaml.BaseLoader)[
                    "names"
                ]  # which keeps "no" and "007" as text
                return list(
                    class_names(
                        [names[str(n)] for n in range(len(names))] if isinstance(names, dict) else names
                    )
                )
            except (yaml.YAMLError, KeyError, TypeError, ValueError):
                raise ValueError(f"{file} has no list of class names under 'names:'. Give classes=") from None
    return None


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8") from None
