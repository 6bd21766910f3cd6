"""An .npz file of images and their labels."""

from collections.abc import Iterator
from pathlib import Path

from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.formats.reading import Evidence, Reading
from augreg.data.datasets.formats.tree import Tree
from augreg.data.datasets.npz import read_npz


def readings(tree: Tree) -> Iterator[Reading]:
    """A folder is read as its .npz file only if it has no images, since reading the file takes a while."""
    files = tree.top_files(".npz")
    if len(files) == 1 and (tree.is_file or not tree.images):
        yield reading(files[0])


def reading(path: Path) -> Reading:
    arrays, classes = read_npz(path)

    def open_split(split: str) -> ArrayDataset:
        return ArrayDataset(*arrays[split], classes)

    return Reading(
        "npz", f"{path.name} holds arrays", Evidence.DECLARED, dict.fromkeys(arrays, str(path)), open_split
    )
