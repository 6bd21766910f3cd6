"""A data set of images and their masks, in two folders."""

import collections
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from augreg.core.checks import integer, is_number, show
from augreg.data.datasets import listing
from augreg.data.datasets.annotated import (
    AnnotatedImages,
    existing_folder,
    given_or_found_classes,
    stem_under,
)
from augreg.io.images import FilePath, pil
from augreg.steps.arguments import several
from augreg.targets.values import mask_from_pil

_LOOKED_AT = 4  # masks, for signs of a wrong encoding


class SegmentationFolder(AnnotatedImages):
    """Samples of (channels-last pixels, (H, W) class indexes), for `targets=ar.Segmentation()`.

    A mask has its image's name, with any file type, and may add an ending such as `_mask`. It is a palette or gray
    image. `mapping` turns stored values or RGB colors into classes, as in `{255: 1}` or `{(128, 64, 128): 3}`.
    `classes` holds the names that are given or found in a classes.txt, or else is None.
    """

    def __init__(
        self,
        images: FilePath,
        masks: FilePath,
        *,
        classes: Sequence[str] | None = None,
        mapping: Mapping[int | tuple[int, int, int], int] | None = None,
        mode: str | None = "RGB",
    ) -> None:
        super().__init__(images, mode)
        folder = existing_folder(masks, "masks")
        if folder.samefile(self.root):
            raise ValueError(f"images and masks are both {folder}. Put the masks in a folder of their own")
        self._mapping, self._by_color = _checked_mapping(mapping or {})
        files = list(listing.image_files(folder))
        self.paths = self._listed_images(leaving_out=files if folder.is_relative_to(self.root) else ())
        self.mask_paths = _paired(self.root, self.paths, folder, sorted(set(files) - set(self.paths)))
        self.classes = given_or_found_classes(classes, folder)
        if mapping is None:
            self._warn_of_encoding(folder)

    def target(self, index: int, size: tuple[int, int]) -> np.ndarray:
        path = self.mask_paths[index]
        mask = self._mapped(_read(path, self._by_color), path)
        if mask.shape != size:
            hint = " The image may have an EXIF rotation that its mask lacks." * (mask.shape == size[::-1])
            raise ValueError(
                f"the mask {path} is {mask.shape[0]}×{mask.shape[1]}, and its image is {size[0]}×{size[1]}.{hint}"
            )
        return mask

    def _mapped(self, mask: np.ndarray, path: str) -> np.ndarray:
        if self._by_color:
            mask = mask.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
        elif mask.ndim == 3:
            if (mask[..., 1:3] != mask[..., :1]).any():
                raise ValueError(
                    f"the mask {path} holds colors, not class indexes. Give mapping={{(red, green, blue): index, …}}"
                )
            mask = np.ascontiguousarray(mask[..., 0])
        if mask.dtype.kind == "f":
            raise ValueError(f"the mask {path} holds floats, and class indexes are integers")
        if not self._mapping:
            return mask
        stored, indexes = np.array(sorted(self._mapping.items())).T
        places = stored.searchsorted(mask).clip(max=len(stored) - 1)
        known = stored[places] == mask
        if self._by_color and not known.all():
            color = tuple(int(mask[~known][0]).to_bytes(3))
            raise ValueError(f"the mask {path} has the color {color}, which is not in mapping")
        return np.where(known, indexes[places], mask)

    def _warn_of_encoding(self, folder: Path) -> None:
        if lossy := next(
            (path for path in self.mask_paths if path.lower().endswith((".jpg", ".jpeg"))), None
        ):
            warnings.warn(
                f"{lossy} is a JPEG, which blurs class indexes. Save the masks as PNG", stacklevel=3
            )
            return
        try:
            values = {
                value for path in self.mask_paths[:_LOOKED_AT] for value in np.unique(_read(path)).tolist()
            }
        except OSError:  # reported when its sample is read
            return
        if values == {0, 255}:
            warnings.warn(
                f"the first masks in {folder} hold only 0 and 255, and ar.Segmentation takes 255 as 'ignore'. "
                "If it is the foreground, give mapping={255: 1}",
                stacklevel=3,
            )

    def __repr__(self) -> str:
        return f"SegmentationFolder({str(self.root)!r}: {len(self):,} images)"


def _read(path: str, as_colors: bool = False) -> np.ndarray:
    try:
        with Image.open(path) as image:
            pil.check_size(image.height, image.width)
            return mask_from_pil(image.convert("RGB") if as_colors else image)
    except Exception as error:  # Pillow raises a dozen types on damaged input
        raise OSError(f"can't read the mask {path}: {error}") from error


def _checked_mapping(mapping: Mapping[int | tuple[int, int, int], int]) -> tuple[dict[int, int], bool]:
    """With each color as one number, and whether the keys are colors."""
    if not isinstance(mapping, Mapping) or len(kinds := {is_number(key) for key in mapping}) > 1:
        raise TypeError(f"mapping must have only values or only RGB colors as its keys, not {show(mapping)}")
    checked = {}
    for key, index in mapping.items():
        color = () if is_number(key) else several("a color in mapping", key, 0, 255, integer)
        if not is_number(key) and len(color) != 3:
            raise ValueError(f"a color in mapping must be (red, green, blue), not {show(key)}")
        stored = int.from_bytes(color) if color else integer("a value in mapping", key)
        checked[stored] = integer("a class in mapping", index)
    return checked, kinds == {False}


def _paired(root: Path, paths: list[str], folder: Path, masks: list[str]) -> list[str]:
    stems = [stem_under(root, path) for path in paths]
    exact, longer, wanted = collections.defaultdict(list), collections.defaultdict(list), set(stems)
    for mask in masks:
        exact[stem := stem_under(folder, mask)].append(mask)
        starts = [stem[: match.start()] for match in re.finditer(r"[-_. ](?=[^/\\]*$)", stem)]
        # It belongs to the longest name that it starts with, and a number at the end is part of another name.
        owner = next((start for start in reversed(starts) if start in wanted), None)
        if stem not in wanted and owner is not None and not stem[len(owner) + 1 :][:1].isdigit():
            longer[owner].append(mask)
    found = [exact.get(stem) or longer.get(stem) or [] for stem in stems]
    if missing := [path for path, own in zip(paths, found, strict=True) if not own]:
        raise FileNotFoundError(
            f"the image {missing[0]} has no mask such as {folder / stem_under(root, missing[0])}.png "
            f"({len(missing):,} of {len(paths):,} images have none). Add it, or remove the image"
        )
    for path, own in zip(paths, found, strict=True):
        if len(own) > 1:
            raise ValueError(
                f"the image {path} has several masks, {own[0]} and {own[1]}. Keep one in that folder"
            )
    return [own[0] for own in found]
