"""A data set of images and their masks."""

import contextlib
import functools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from augreg.data.datasets import class_lists, listing, mask_files, pairing
from augreg.data.datasets.annotated import AnnotatedImages, existing_folder
from augreg.data.datasets.frames import Size
from augreg.data.datasets.mask_files import MaskCache, MaskMapping
from augreg.data.datasets.pairing import Pairs
from augreg.data.datasets.problems import Problems, warn_now
from augreg.io.images import FilePath
from augreg.targets import Segmentation

_LOOKED_AT = 4  # masks, for signs of a wrong encoding
_ONLY_WHITE = (
    "masks that hold only 0 and 255, which ar.Segmentation takes as 'ignore'. If it is the foreground, give "
    "mapping={255: 1}, or use targets=ar.BinaryMasks()"
)
_LOSSY = (
    "masks saved as JPEG, which blurs class indexes. Save them as PNG, or give a mapping such as {255: 1}, and each "
    "pixel takes the nearest of its values"
)


class SegmentationFolder(AnnotatedImages):
    """Samples of (channels-last pixels, (H, W) class indexes), for `targets=ar.Segmentation()`.

    A mask is a palette or gray image. It has its image's name, with any file type, and may add an ending such as
    `_mask`. `mask_paths` has one entry per image.

    Args:
        images: The folder of images.
        masks: The folder of masks.
        classes: The classes' names. By default they come from a list such as classes.txt in the masks' folder or
            the two above it, or else are None. A list that gives colors, such as CVAT's labelmap.txt, also turns
            RGB masks into classes.
        mapping: From stored values or RGB colors to classes, as in `{255: 1}` or `{(128, 64, 128): 3}`.
        mode: As for `read_image`.
        cache: A folder for decoded images and masks, as for `ImageFolder`.
        max_side: Images with a longer side, in pixels, are shrunk to it, and their masks with them.

    Examples:
        >>> import pathlib, tempfile, PIL.Image
        >>> root = pathlib.Path(tempfile.mkdtemp())
        >>> for name, value in (("images", 90), ("masks", 255)):
        ...     (root / name).mkdir()
        ...     PIL.Image.new("L", (2, 1), value).save(root / name / "a.png")
        >>> ar.SegmentationFolder(root / "images", root / "masks", mapping={255: 1})[0][1].tolist()
        [[1, 1]]
    """

    # Pickles of earlier releases lack these.
    _colors: dict[int, int] | None = None
    _mask_cache: MaskCache | None = None
    _unchecked: set[int] = set()  # noqa: RUF012 (it only ever shrinks)
    _watches_white = False

    def __init__(
        self,
        images: FilePath | Pairs,
        masks: FilePath,
        *,
        classes: Sequence[str] | None = None,
        mapping: MaskMapping | None = None,
        mode: str | None = "RGB",
        cache: FilePath | None = None,
        max_side: int | None = None,
    ) -> None:
        super().__init__(images.root if isinstance(images, Pairs) else images, mode, cache, max_side)
        folder, problems = existing_folder(masks, "masks"), Problems()
        self._mapping, self._by_color = mask_files.checked_mapping(mapping or {})
        _, self.paths, files = images if isinstance(images, Pairs) else self._paired(folder, problems)
        self.mask_paths = list(map(str, files))
        found = class_lists.given_or_found(classes, class_lists.near(folder), problems)
        self.classes = found.names if found else None
        if found and found.colors and mapping is None:
            listed = list(enumerate(mask_files.packed(np.array(found.colors)).tolist()))
            self._colors = {mask_files.VOC_VOID: 255} | {color: label for label, color in reversed(listed)}
        if mapping is None:
            self._check_encoding(problems)
        self._unchecked = set(range(len(self)))
        problems.report()
        self._open_own_cache(folder)
        if self._cache_folder is not None:
            kind = "colors" if self._by_color else "indexes"
            source = repr((str(folder), self.mask_paths[:1]))
            self._mask_cache = MaskCache(self._cache_folder, source, self.mask_paths, kind, self.max_side)

    @functools.cached_property
    def targets(self) -> Segmentation:
        return Segmentation()

    def target(self, index: int, size: Size) -> np.ndarray:
        path, max_side = self.mask_paths[index], self.max_side if max(size) <= (self.max_side or 0) else None
        if self._mask_cache is not None and self._mask_cache.max_side == max_side:
            stored = self._mask_cache.read(index, path)
        else:
            stored = mask_files.read_stored(path, self._by_color, max_side)
        if (shape := stored.shape[:2]) != size:
            hint = " The image may have an EXIF rotation that its mask lacks." * (shape == size[::-1])
            hint += " Both are as max_side leaves them." * (max_side is not None)
            raise ValueError(
                f"the mask {path} is {shape[0]}×{shape[1]}, and its image is {size[0]}×{size[1]}.{hint}"
            )
        mask = self._classes_in(stored, path)
        if index in self._unchecked:
            self._unchecked.discard(index)
            self._check_values(mask, path)
        return mask

    def _classes_in(self, stored: np.ndarray, path: str) -> np.ndarray:
        colors = self._mapping if self._by_color else self._colors if stored.shape[2] >= 3 else None
        if colors:
            values = mask_files.packed(stored)
            if mask_files.is_lossy(path):
                values = mask_files.nearest(values, list(colors), are_colors=True)
            mask, known = mask_files.mapped(values, colors)
            if known.all():
                return mask
            if self._by_color or not mask_files.is_gray(stored):
                where = "mapping" if self._by_color else "the list of classes. Give mapping="
                color = tuple(int(values[~known][0]).to_bytes(3))
                raise ValueError(f"the mask {path} has the color {color}, which is not in {where}")
        mask = mask_files.plain_values(stored, path, opaque=255 if 255 in self._mapping else 1)
        if self._mapping and mask_files.is_lossy(path):
            mask = mask_files.nearest(mask, sorted({0, *self._mapping}), are_colors=False)
        return mask_files.mapped(mask, self._mapping)[0] if self._mapping else mask

    def _check_encoding(self, problems: Problems) -> None:
        if lossy := list(filter(mask_files.is_lossy, self.mask_paths)):
            problems.doubt(_LOSSY, *lossy)
            return
        values, white = set[int](), []
        for path in sorted(self.mask_paths, key=_file_size, reverse=True)[
            :_LOOKED_AT
        ]:  # an empty mask is small
            with contextlib.suppress(OSError, ValueError):  # reported when its sample is read
                own = mask_files.distinct(self._classes_in(mask_files.read_stored(path), path))
                values.update(own)
                white += [path] * (255 in own)
        if values <= {0, 255}:
            problems.doubt(_ONLY_WHITE, *white)
        self._watches_white = values <= {0}

    def _check_values(self, mask: np.ndarray, path: str) -> None:
        """What only a mask's own pixels can show. Each kind of doubt is reported once."""
        count = len(self.classes) if self.classes else 1 + max(self._mapping.values(), default=-1)
        if self._watches_white and mask.any():
            self._watches_white = False
            if set(mask_files.distinct(mask)) <= {0, 255}:
                warn_now(_ONLY_WHITE, path)
        # A mapping may leave values as they are, so without names only {255: 1} tells how many classes there are.
        if not (self.classes or self._mapping == {255: 1}) or mask.max() < count:
            return
        if odd := [value for value in mask_files.distinct(mask) if count <= value < 255]:
            kind = (
                f"masks with values past the {count} classes. Give classes= or a mapping= for them. If they lie on "
                "blurred edges, the masks were resized with interpolation"
            )
            if warn_now(kind, f"{path}, which has {odd[0]}"):
                self._unchecked.clear()

    def _paired(self, folder: Path, problems: Problems) -> Pairs:
        if folder.samefile(self.root):
            raise ValueError(
                f"images and masks are both {folder}. Put the masks in a folder of their own, or use ar.open_dataset"
            )
        files = list(listing.image_files(folder))
        images = self._listed_images(leaving_out=files if folder.is_relative_to(self.root) else ())
        found = pairing.mask_candidates(self.root, images, folder, sorted(set(files) - set(images)))
        missing = [path for path, own in zip(images, found, strict=True) if not own]
        more = (
            f" ({len(missing):,} of {len(images):,} images have none). Add it, or use ar.open_dataset, which leaves "
            "such images out"
        )
        for path in missing:
            example = folder / pairing.stem_under(self.root, path)
            problems.refuse(f"the image {path} has no mask such as {example}.png{more}", missing_file=True)
            more = ""
        return Pairs(self.root, *single_masks(images, found, problems))

    def __repr__(self) -> str:
        return f"SegmentationFolder({str(self.root)!r}: {len(self):,} images)"


def single_masks(
    images: list[str], found: list[list[str]], problems: Problems
) -> tuple[list[str], list[str | None]]:
    """The images that have exactly one mask, and their masks."""
    for path, own in zip(images, found, strict=True):
        if len(own) > 1:
            problems.refuse(
                f"the image {path} has several masks, {own[0]} and {own[1]}. Keep one in that folder"
            )
    kept = [at for at, own in enumerate(found) if len(own) == 1]
    return [images[at] for at in kept], [found[at][0] for at in kept]


def _file_size(path: str) -> int:
    try:
        return os.stat(path).st_size  # noqa: PTH116 (a Path costs more than the call)
    except OSError:
        return 0
