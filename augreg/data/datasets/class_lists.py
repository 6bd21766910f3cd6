"""The files in which annotation tools list their classes."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from augreg.core import limits
from augreg.core.classes import class_names
from augreg.data.datasets import yolo_yaml
from augreg.data.datasets.problems import Problems
from augreg.io.files import read_text

Color = tuple[int, int, int]
NAMES = (  # the most telling first
    *("labelmap.txt", "label_colors.txt", "label_color.txt", "class_dict.csv", "_classes.csv", "classes.txt"),
    *("class_names.txt", "label_list.txt", "obj.names", "classes.names", "_darknet.labels"),
)


class ClassList(NamedTuple):
    names: list[str]
    colors: Sequence[Color] = ()  # that stand for the classes in a mask


def near(folder: Path) -> list[Path]:
    """The folder and the two above it, where a data set keeps the files that describe it."""
    return [folder, *folder.parents][:3]


def given_or_found(classes: object, folders: Iterable[Path], problems: Problems) -> ClassList | None:
    """From the argument, or else from the first of the folders that has a list. YOLO's data.yaml is one."""
    found = None
    for folder in folders:
        try:
            found = found or listed_in(folder, problems, yolo_yaml.found_in(folder))
        except ValueError:
            if classes is None:
                raise
    if classes is None:
        return found
    names = list(class_names(classes))
    return ClassList(names, found.colors if found and len(found.colors) == len(names) else ())


def listed_in(folder: Path, problems: Problems, config: yolo_yaml.Config | None = None) -> ClassList | None:
    """What the folder's list says, unless `config` names the classes too."""
    file = next(iter(files_in(folder)), None)
    found = read(file) if file else None
    if config is None or (found and not config.named):
        return found
    if found and found.names != config.names:
        problems.doubt(f"lists of classes that disagree with {config.path}, whose names are used", file)
    return ClassList(config.names)


def files_in(folder: Path) -> list[Path]:
    try:
        present = {path.name.lower(): path for path in folder.glob("*.[tTcCnl]*") if is_list(path.name)}
    except OSError:
        return []
    return [present[name] for name in sorted(present, key=lambda name: (*NAMES, name).index(name))]


def is_list(name: str) -> bool:
    return name.lower() in NAMES or name.endswith(".names")


def read(path: Path) -> ClassList | None:
    lines = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    name = path.name.lower()
    try:
        if name == "labelmap.txt" and all(":" in line for line in lines if line[0] != "#"):  # name:r,g,b::
            rows = [line.split(":") for line in lines if line[0] != "#"]
            return _with_colors([(row[0], row[1].split(",") if row[1] else []) for row in rows])
        if name.startswith("label_color"):  # r g b name
            rows = [line.split(None, 3) for line in lines if line[0] != "#"]
            return _with_colors([(row[-1], row[:-1]) for row in rows])
        if name == "class_dict.csv":  # name,r,g,b
            return _with_colors([(row[0], row[1:4]) for row in csv.reader(lines[1:])])
        if name == "_classes.csv":
            return _by_pixel_value(lines)
    except (ValueError, IndexError, csv.Error) as error:
        raise ValueError(f"{path} can't be read as a list of classes ({error}). Give classes=") from None
    return ClassList(list(class_names(lines))) if lines else None


def _with_colors(rows: list[tuple[str, list[str]]]) -> ClassList:
    colors = [(int(color[0]), int(color[1]), int(color[2])) for _, color in rows if color]
    if not all(0 <= value <= 255 for color in colors for value in color):
        raise ValueError("a color is not in 0..255")
    names = list(class_names(name.strip() for name, _ in rows))
    return ClassList(names, colors if len(colors) == len(names) else ())


def _by_pixel_value(lines: list[str]) -> ClassList | None:
    """Roboflow's list for masks. For classification, a file of the same name holds the labels."""
    if not lines or not lines[0].lower().startswith("pixel value"):
        return None
    names = {int(row[0]): ",".join(row[1:]).strip() for row in csv.reader(lines[1:], skipinitialspace=True)}
    count = min(max(names) + 1, limits.MAX_CLASSES)
    return ClassList([names.get(value, str(value)) for value in range(count)])
