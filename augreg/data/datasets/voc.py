"""A data set of images whose objects are listed in Pascal VOC's XML files."""

import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from augreg.core.checks import flag, integer, suggest
from augreg.core.classes import class_names
from augreg.data.datasets import class_lists, listing, pairing, voc_files
from augreg.data.datasets.annotated import (
    BACKGROUND,
    OUTSIDE,
    PixelObjects,
    existing_folder,
    too_many_objects,
)
from augreg.data.datasets.frames import Size
from augreg.data.datasets.npz_labels import in_order
from augreg.data.datasets.pairing import Pairs
from augreg.data.datasets.problems import Problems
from augreg.data.datasets.voc_files import VocFile
from augreg.io.images import FilePath
from augreg.targets import Objects

_NO_FILE = VocFile(None, [], [])


class VocDataset(PixelObjects):
    """Samples of (channels-last pixels, dict of objects) from Pascal VOC's XML files, as labelImg writes them too.

    The dict has `boxes` as x1, y1, x2, y2, `labels` and `difficult`, and `polygons` if the files have any. `targets`
    is what a pipeline needs to move them. `ar.open_dataset` also reads the splits in ImageSets/.

    Args:
        images: The folder of images, or the one that holds JPEGImages/ and Annotations/.
        annotations: The folder with an .xml file for each image. By default they lie beside the images.
        background: Put a background class at 0, as torchvision's detectors need.
        classes: The classes' names in the order of their labels. By default they come from a list such as
            labelmap.txt, or else are the objects' names, sorted.
        origin: The number of the first pixel. VOC counts from 1 and includes both ends, so xmin=1 and xmax=640 span
            an image 640 pixels wide. With 0, the numbers are taken as they are.
        frame: As for `CocoDataset`.
        mode: As for `read_image`.
        cache: A folder for decoded pixels, as for `ImageFolder`.
        max_side: Images with a longer side, in pixels, are shrunk to it, and their annotations with them.

    Examples:
        >>> cells = ar.VocDataset("samples/blood")
        >>> cells.classes
        ['Platelets', 'RBC', 'WBC']
    """

    box_format = "xyxy"

    def __init__(
        self,
        images: FilePath | Pairs,
        annotations: FilePath | Callable[[str], VocFile] | None = None,
        background: bool = False,
        *,
        classes: Sequence[str] | None = None,
        origin: int = 1,
        frame: str | None = None,
        mode: str | None = "RGB",
        cache: FilePath | None = None,
        max_side: int | None = None,
    ) -> None:
        super().__init__(images.root if isinstance(images, Pairs) else images, mode, cache, max_side)
        self._set_frame(frame)
        self._origin, problems = integer("origin", origin, 0, 1), Problems()
        read: Callable[[str], VocFile] = voc_files.read
        folder = self.root
        if callable(annotations):  # open_dataset has read them already, to find every split's classes
            read = annotations
        elif annotations is not None:
            folder = existing_folder(annotations, "XML files")
        elif (self.root / "JPEGImages").is_dir() and (self.root / "Annotations").is_dir():
            self.root, folder = self.root / "JPEGImages", self.root / "Annotations"
        _, self.paths, self._files = images if isinstance(images, Pairs) else self._paired(folder, problems)
        self._contents = [read(file) if file else _NO_FILE for file in self._files]
        names = (
            found_classes(folder, self._contents, problems) if classes is None else list(class_names(classes))
        )
        first = int(flag("background", background))
        self.classes = [BACKGROUND] * (first and names[:1] != [BACKGROUND]) + names
        self._labels = {voc_files.composed(name): label for label, name in enumerate(self.classes)}
        self._contents = [self._checked(at, problems) for at in range(len(self))]
        self._has_polygons = any(one.polygon for own in self._contents for one in own.objects)
        misfits = self._misfits(problems)
        kept = [at for at, own in enumerate(self._contents) if own.readable and at not in misfits]
        self.paths, self._files = [self.paths[at] for at in kept], [self._files[at] for at in kept]
        self._contents = [self._contents[at] for at in kept]
        problems.report()
        self._open_own_cache(folder)

    @functools.cached_property
    def targets(self) -> Objects:
        return Objects("xyxy", fields=("difficult",))

    def _stated(self, index: int) -> tuple[Size | None, str]:
        return self._contents[index].size, str(self._files[index])

    def _as_annotated(self, index: int) -> dict[str, Any]:
        objects = self._contents[index].objects
        boxes = np.array([one.box for one in objects], np.float32).reshape(-1, 4)
        boxes[:, :2] = np.maximum(boxes[:, :2] - self._origin, 0)
        target: dict[str, Any] = {
            "boxes": np.maximum(boxes, 0),
            "labels": np.array([self._labels[one.name] for one in objects], np.int64),
            "difficult": np.array([one.difficult for one in objects], np.int64),
        }
        if self._has_polygons:
            target["polygons"] = [[one.polygon] if one.polygon else [] for one in objects]
        return target

    def _paired(self, folder: Path, problems: Problems) -> Pairs:
        images = self._listed_images()
        if not any(
            found := pairing.by_name(self.root, images, folder, listing.files(folder, (".xml",)), problems)
        ):
            raise FileNotFoundError(
                f"none of the images has an XML file, such as {folder / pairing.stem_under(self.root, images[0])}.xml"
            )
        return Pairs(self.root, images, found)

    def _checked(self, index: int, problems: Problems) -> VocFile:
        file, contents = self._files[index], self._contents[index]
        if file is None:
            problems.doubt("images with no XML file, which are taken to have no objects", self.paths[index])
        for error in contents.errors:
            problems.refuse(error)
        if too_many_objects(str(file), contents.objects, problems):
            return contents._replace(readable=False)
        for one in contents.objects:
            if one.name not in self._labels:
                problems.refuse(
                    f"{file}: {one.name!r} is not among the classes.{suggest(one.name, self.classes)}"
                )
            height, width = contents.size if contents.size and self._frame != "upright" else (np.inf, np.inf)
            left, top, right, bottom = one.box
            if min(right, width) <= max(left - self._origin, 0) or min(bottom, height) <= max(
                top - self._origin, 0
            ):
                problems.doubt(OUTSIDE, f"{one.name!r} in {file}")
        return contents._replace(objects=[one for one in contents.objects if one.name in self._labels])

    def __repr__(self) -> str:
        objects = sum(len(own.objects) for own in self._contents)
        return f"VocDataset({str(self.root)!r}: {objects:,} objects in {len(self):,} images)"


def found_classes(folder: Path, files: Iterable[VocFile], problems: Problems) -> list[str]:
    """Those of a list near the folder, and then any others that the files use."""
    used = {one.name for file in files for one in file.objects}
    found = class_lists.given_or_found(None, class_lists.near(folder), problems)
    # The lists of CVAT and labelme start with a class for masks.
    listed = [
        name
        for name in (found.names if found else [])
        if name in used or name.strip("_") not in ("background", "ignore")
    ]
    others = in_order(used - set(map(voc_files.composed, listed)))
    if listed:
        problems.doubt("names that the list of classes lacks, which are added at its end", *map(repr, others))
    spellings = {name.casefold(): name for name in sorted(used)}
    problems.doubt(
        "names that differ only in letter case, and are taken as two classes",
        *(
            f"{name!r} and {other!r}"
            for name in sorted(used)
            if len(name) > 1 and (other := spellings[name.casefold()]) != name
        ),
    )
    return listed + others or ["object"]
