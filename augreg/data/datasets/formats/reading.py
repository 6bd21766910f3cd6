"""What a format's reader says about a path."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from augreg.data.datasets.annotated import AnnotatedImages
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.image_files import ImageFiles
from augreg.data.datasets.problems import Problems

AnyDataset = ArrayDataset | ImageFiles | AnnotatedImages
SPLITS = ("train", "val", "test")


class Evidence(enum.IntEnum):
    """How sure a reading is. It gives way to one that is two steps surer, and between closer ones the user chooses."""

    REDUNDANT = -2  # a table that only repeats the class folders' names
    ANY_FOLDERS = -1
    CLASS_FOLDERS = 0  # whose names could be classes
    LAYOUT = 1  # annotations lie where the format has them
    LISTED = 2  # a file lists the images
    DECLARED = 3  # a file describes the whole data set


@dataclass
class Reading:
    """One way to read a path. `open` takes a split and the user's options."""

    format: str
    why: str  # a clause, such as "data.yaml describes it"
    evidence: Evidence
    splits: dict[str, str]  # where each one comes from
    open: Callable[..., Any]
    problems: Problems = field(default_factory=Problems)  # of the whole data set
    unusable: dict[str, str] = field(default_factory=dict)  # splits that are there, and why they are left out
    annotations: str | None = None  # what tells it from another reading of the same format

    def __post_init__(self) -> None:
        self.splits = {name: self.splits[name] for name in SPLITS if name in self.splits}
