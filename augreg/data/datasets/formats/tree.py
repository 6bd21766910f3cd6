"""The files under a path, listed once for all the readers, and what the folders' names say about them."""

import collections
import functools
import re
from collections.abc import Iterable
from pathlib import Path

from augreg.data.datasets import layout, listing
from augreg.data.datasets.finding import Finder, base_name, folded, stem

_IMAGE_WORD = re.compile("(jpe?g|png)?(images?|imgs?)|jpe?g|photos?|pictures?|frames|inputs?")
_ANNOTATION_WORD = re.compile(
    "masks?|labels?|annotations?|annot?|anns?|gts?|ground|truths?|groundtruth|segmentations?|segs?|"
    "segmentationclass|semantic|trimaps?|xmls?|txts?"
)
_FILLER_WORD = re.compile("dir|files|data|png|class|obj")
_SPELLINGS = [
    (re.compile("leftImg8bit|imgsFine", re.I), "images"),
    (re.compile("gt(Fine|Coarse)", re.I), "gt"),
    (re.compile("(?<=[a-z])annot$"), "_annot"),  # CamVid's trainannot
]
_DEPTH = 6
_NAMES_TRIED = 20
_MOST_TOP_FILES = 50


class Tree:
    """`path` is what the user gave. The tree around a file starts in its folder, or above annotations/."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_file = path, not path.is_dir()
        self.root = path.parent if self.is_file else path
        if self.is_file and any(map(_ANNOTATION_WORD.fullmatch, _words(self.root.name))):
            self.root = self.root.parent

    @functools.cached_property
    def _listing(self) -> tuple[dict[Path, list[str]], dict[Path, list[str]]]:
        images, others = {}, {}
        for folder, entries in listing.folders_under(
            self.root, depth=_DEPTH // 2 if self.is_file else _DEPTH
        ):
            if own := listing.images_among(entries):
                images[Path(folder)] = own
            if len(own) < len(entries):
                others[Path(folder)] = [
                    one.path for one in entries if not one.name.lower().endswith(listing.EXTENSIONS)
                ]
        return images, others

    @property
    def images(self) -> dict[Path, list[str]]:
        """By folder."""
        return self._listing[0]

    def files(self, *suffixes: str) -> dict[Path, list[str]]:
        """By folder. If the user gave a file, it is the only one."""
        every = {self.path.parent: [str(self.path)]} if self.is_file else self._listing[1]
        found = {
            folder: [one for one in own if one.lower().endswith(suffixes)] for folder, own in every.items()
        }
        return {folder: own for folder, own in found.items() if own}

    def top_files(self, *suffixes: str) -> list[Path]:
        """Those that may describe many images: not one for each image, and not deep down."""
        found: list[Path] = []
        for folder, own in self.files(*suffixes).items():
            if len(own) > _MOST_TOP_FILES:
                images = set(map(stem, self.images.get(folder, ())))
                own = [one for one in own if stem(one) not in images]
            if len(self.parts(folder)) <= 3 and len(own) <= _MOST_TOP_FILES:
                found += map(Path, own)
        return found

    def parts(self, path: Path) -> tuple[str, ...]:
        return path.parts[len(self.root.parts) :]

    def name(self, path: Path) -> str:
        """For a message."""
        return "/".join(self.parts(path)) or path.name if path.is_relative_to(self.root) else str(path)

    def key(self, folder: Path) -> tuple[str, ...]:
        """Equal for a folder of images and that of their annotations: images/train2017 and train2017_labels."""
        words = (word for part in self.parts(folder) for word in _words(part))
        return tuple(layout.role_of(word) or word for word in words if not _is_structure(word))

    def annotation_words(self, folder: Path) -> int:
        return sum(
            bool(_ANNOTATION_WORD.fullmatch(word)) for part in self.parts(folder) for word in _words(part)
        )

    def is_named_for_images(self, folder: Path) -> bool:
        return any(_IMAGE_WORD.fullmatch(word) for part in self.parts(folder) for word in _words(part))

    def role(self, path: Path) -> str | None:
        """The split that the last telling part of the path names, or "eval"."""
        return next(filter(None, map(layout.role_of, reversed(self.parts(path)))), None)

    def folders_with(self, names: list[str], near: Path, role: str | None) -> list[Path]:
        """The folders that an annotation file's names may be relative to, the likeliest first."""
        names = names[:: max(1, len(names) // _NAMES_TRIED)]
        if all(map(Finder(near).find, names)):
            return [near]
        wanted = collections.defaultdict(list)
        for name in names:
            wanted[folded(base_name(name))].append(name.replace("\\", "/").split("/")[:-1])
        hits = collections.Counter[Path]()
        for folder, images in self.images.items():
            for name in (folded(image[len(str(folder)) + 1 :]) for image in images):
                for parents in wanted.get(name) or wanted.get(name.rpartition(".")[0]) or ():
                    hits[_without_ending(folder, parents)] += 1

        def rank(folder: Path) -> tuple[object, ...]:
            own = self.role(folder)
            other_split = role is not None and own is not None and own != role
            return (
                other_split,
                own != role,
                self.annotation_words(folder),
                -hits[folder],
                not self.is_named_for_images(folder),
            )

        ranked = sorted(hits, key=rank)
        return [folder for folder in ranked if rank(folder)[:3] == rank(ranked[0])[:3]]


def final_roles(roles: Iterable[str | None]) -> dict[str | None, str]:
    """The split for each role. What names none is the training split, unless there is one."""
    present = set(roles)
    final: dict[str | None, str] = {role: role for role in ("train", "val", "test") if role in present}
    if "eval" in present and not {"val", "test"} <= present:
        final["eval"] = "val" if "test" in present else "test"
    return final | ({None: "train"} if None in present and "train" not in present else {})


def could_be_classes(names: list[str]) -> bool:
    """Not if the folders' names say what kind of files they have. A lone train/ or mask/ may be a class."""
    words = list(map(_words, names))
    if any(
        _IMAGE_WORD.fullmatch(word) or word in ("val", "valid", "validation") for own in words for word in own
    ):
        return False
    plain = [[word for word in own if not word.isdecimal()] for own in words]
    structural = [
        own for own in plain if own and all(_is_structure(word) or layout.role_of(word) for word in own)
    ]
    return len(names) > 1 and len(structural) < 2


@functools.lru_cache(4096)
def _words(name: str) -> list[str]:
    for pattern, plain in _SPELLINGS:
        name = pattern.sub(plain, name)
    return [word.lower() for word in re.findall(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", name)]


def _is_structure(word: str) -> bool:
    return any(kind.fullmatch(word) for kind in (_IMAGE_WORD, _ANNOTATION_WORD, _FILLER_WORD))


def _without_ending(folder: Path, parents: list[str]) -> Path:
    for part in reversed(parents):
        if folded(part) != folded(folder.name):
            break
        folder = folder.parent
    return folder
